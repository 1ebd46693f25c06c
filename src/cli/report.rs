//! Prints changes, conflicts and the notes that several commands share.

use std::io;

use clap::builder::styling::AnsiColor;
use sandfs_core::{Change, ChangeKind, Changes, Conflict, Snapshot, Transferred};
use sandfs_formats::FileMerge;
use sandfs_sources::RemoteRef;

use super::{Context, output};
use crate::api::{CountCommits, Describe, Snapshots, Summary, json};

/// Formats each change as a line such as `M src/app.py`.
pub(super) fn change_lines(changes: &[Change]) -> impl Iterator<Item = String> {
    let [added, modified, deleted] =
        [AnsiColor::Green, AnsiColor::Yellow, AnsiColor::Red].map(output::colour);
    changes.iter().map(move |change| {
        let style = match change.kind {
            ChangeKind::Added => added,
            ChangeKind::Modified => modified,
            ChangeKind::Deleted => deleted,
        };
        format!("{style}{}{style:#} {}", change.kind.letter(), output::relative(&change.path))
    })
}

/// Prints how many hidden and ignored changes were left out.
pub(super) fn note_left_out(&Changes { ignored, hidden, .. }: &Changes) {
    if hidden > 0 {
        output::note(format_args!(
            "left out {} that the policy hides",
            output::count(hidden, "change")
        ));
    }
    if ignored > 0 {
        let files = output::count(ignored, "ignored file");
        output::note(format_args!("left out {files}; --all includes ignored files"));
    }
}

/// Returns whether a workspace is published, or was forked from one that is.
fn has_published_root(cx: &mut Context, name: &str) -> bool {
    let is_fork = |summary: Summary| summary.sources.first().is_some_and(RemoteRef::is_remote);
    RemoteRef::is_remote(name) || cx.request(Describe { name: name.into() }).is_ok_and(is_fork)
}

/// Prints a note if the workspace has commits that its source lacks, or lacks commits of the
/// source. A list of changed files shows neither.
pub(super) fn note_commits(cx: &mut Context, name: &str, found: &Changes) {
    if found.in_git == 0 {
        return;
    }
    // A repository that git cannot read must not fail the command that only lists files.
    let commits = cx.request(CountCommits { name: name.into() }).unwrap_or_default();
    if commits.made > 0 && commits.unlanded > 0 {
        let (was, it) = if commits.made == 1 { ("was", "it") } else { ("were", "them") };
        let how = if has_published_root(cx, name) {
            format!("to get {it}, mount it and run \"git fetch\" from that folder")
        } else {
            format!("\"sandfs apply {name} --branch NAME\" keeps {it}")
        };
        let count = output::count(commits.made, "commit");
        output::note(format_args!("{count} {was} made in {name}; {how}"));
    }
    if commits.behind > 0 && !found.changes.is_empty() {
        output::note(format_args!(
            "the commit that {name} has checked out lacks {} of the source, so these changes may \
             undo your own work; \"git merge\" there brings it back",
            output::count(commits.behind, "commit")
        ));
    }
}

/// Prints each conflict to stdout as `C path`, except under `--json`, and its reason to stderr.
pub(super) fn show_conflicts(cx: &Context, conflicts: &[Conflict]) -> io::Result<()> {
    let style = output::colour(AnsiColor::Magenta);
    let line = |it: &Conflict| format!("{style}C{style:#} {}", output::relative(&it.path));
    if !cx.json {
        output::lines(conflicts.iter().map(line))?;
    }
    for conflict in conflicts {
        let markers = if conflict.has_markers { "; it has both between markers" } else { "" };
        output::note(format_args!("{}: {conflict}{markers}", output::relative(&conflict.path)));
    }
    Ok(())
}

/// Prints how the files whose lines conflicted were merged, or why that failed too.
pub(super) fn note_file_merges(merges: &[FileMerge]) {
    for FileMerge { path, method, problem, .. } in merges {
        let path = output::relative(path);
        output::note(match problem {
            None => format!("{path}: merged by {method}"),
            Some(problem) => format!("{path}: cannot be merged by {method}: {problem}"),
        });
    }
}

/// Prints what putting paths back has changed. `target` names the state that they have now.
pub(super) fn put_back(
    cx: &Context,
    name: &str,
    changes: &Changes,
    target: &str,
) -> io::Result<()> {
    if !cx.json {
        output::lines(change_lines(&changes.changes))?;
    }
    note_left_out(changes);
    output::note(match changes.changes.len() {
        0 => format!("nothing there differs from {target}"),
        _ => format!("those paths are as in {target}; \"sandfs undo {name}\" takes that back"),
    });
    Ok(())
}

/// Returns advice on how to resolve these conflicts of the workspace `name`.
pub(super) fn how_to_resolve(name: &str, conflicts: &[Conflict]) -> String {
    let resolve = format!("\"sandfs resolve {name} --ours|--theirs|--done PATH\"");
    let with_folder = Vec::from_iter(conflicts.iter().filter(|conflict| conflict.with.is_none()));
    if with_folder.is_empty() {
        format!("see \"sandfs diff {name} -- PATH\", then {resolve}")
    } else if with_folder.iter().all(|conflict| conflict.has_markers) {
        format!("edit the markers out in {name} or choose a side, with {resolve}")
    } else {
        format!(
            "compare each file with the folder's own, then {resolve}. After --ours or --done, the \
             next apply replaces the folder's whole file"
        )
    }
}

/// Prints a note if there was an apply after `snapshot`. Going back to the snapshot does not undo
/// what that apply wrote to the source.
pub(super) fn note_applies_since(
    cx: &mut Context,
    name: &str,
    snapshot: &Snapshot,
) -> anyhow::Result<()> {
    let all = cx.request(Snapshots { name: name.into() })?;
    if all.iter().any(|it| it.number >= snapshot.number && it.step == "apply") {
        output::note(format_args!(
            "the folder keeps what was applied since; \"sandfs apply {name} --undo\" puts its files back"
        ));
    }
    Ok(())
}

/// Prints how much a pull or a push has copied.
pub(super) fn transferred(
    cx: &Context,
    done: Transferred,
    to: impl std::fmt::Display,
) -> io::Result<()> {
    let Transferred { files, bytes, reflinked } = done;
    if cx.json {
        return output::json(json::transferred(&done));
    }
    let shared = if reflinked > 0 { format!(", {reflinked} by reflink") } else { String::new() };
    let files = output::count(files, "file");
    let bytes = output::size(bytes);
    output::lines([format_args!("copied {files} ({bytes}{shared}) to {to}")])
}
