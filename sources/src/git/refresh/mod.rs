//! `refresh` for a work tree: the files are merged, and each `.git` is updated as by a pull.

mod fetch;
mod head;
mod index;

use std::{collections::HashSet, fs, io, path::Path};

use gix::{ObjectId, bstr::ByteSlice, index::State};
use sandfs_core::{
    Amendment, ChangeQuery, Error, ErrorKind, RefreshOptions, Refreshed, Result, Scope, Workspace,
    WorkspacePath, blocking,
};
use serde::{Deserialize, Serialize};

pub(super) use self::fetch::DIVERGED;
pub use self::head::HeadMove;
use self::head::{NewHead, RefStates};
use super::{
    SourceState, Split,
    inside::{Objects, wait},
    pair::{Context, Pair, rev_list, under},
    remote::Scratch,
    staged, trees,
};
use crate::{
    Opener, WorkTreeSource,
    error::{other_error, source_error},
};

/// How often a repository is planned anew because a program used git in the workspace meanwhile.
const ATTEMPTS: usize = 4;
/// The entries of a git directory that show that an operation is under way, each with its name.
const OPERATIONS: [(&str, &str); 6] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("BISECT_LOG", "bisect"),
    ("MERGE_HEAD", "merge"),
];

/// What a refresh did to one repository in the workspace.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RepositoryRefresh {
    /// The top of its work tree.
    pub top: WorkspacePath,
    /// How many commits the source's `HEAD` has that the workspace's did not.
    pub commits: u64,
    /// What became of the workspace's `HEAD`.
    pub head: HeadMove,
    /// The refs that were made, moved or deleted, by their full names.
    pub refs: Vec<String>,
}

/// The new state of one git directory.
struct Update {
    planned_on: Workspace,
    git_dir: WorkspacePath,
    amendments: Vec<Amendment>,
    report: RepositoryRefresh,
    /// Whether the source has begun to track a path that the workspace ignores.
    tracks_ignored: bool,
    /// It holds the amendments' files.
    _scratch: Scratch,
}

/// The files under the folder `dir` of this machine, by their paths from `top`.
fn host_files(top: &Path, dir: &Path, found: &mut Vec<WorkspacePath>) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.is_dir() {
            host_files(top, &path, found)?;
        } else {
            found.push(
                WorkspacePath::from_host(path.strip_prefix(top).unwrap_or(&path))
                    .map_err(other_error)?,
            );
        }
    }
    Ok(())
}

/// What git has changed in the scratch copy of the git directory.
fn amendments(pair: &Pair, git_dir: &WorkspacePath) -> io::Result<Vec<Amendment>> {
    let dir = pair.inside_dir();
    let mut files = Vec::new();
    fs::remove_file(dir.join("config"))?;
    host_files(&dir, &dir, &mut files)?;
    let amendment = |path: &WorkspacePath, file| Amendment {
        path: git_dir.append(path),
        file,
        is_base_only: false,
    };
    let mut all = Vec::new();
    for path in pair.loaded.keys().filter(|it| it.under(&dir).is_ok_and(|file| !file.is_file())) {
        all.push(amendment(path, None));
    }
    for path in files {
        let file = path.under(&dir)?;
        if pair.loaded.get(&path).is_none_or(|old| fs::read(&file).ok().as_deref() != Some(old)) {
            all.push(amendment(&path, Some(file)));
        }
    }
    Ok(all)
}

/// Where `HEAD` goes. It fails if it would have to move under an operation that git has begun.
fn decide(sides: &RefStates<'_>, git_dir: &WorkspacePath, index: &State) -> Result<NewHead> {
    let RefStates { pair, old, new, .. } = sides;
    let is_there = |name: &str| wait(pair.cx.state.lstat(under(git_dir, name))).is_ok();
    let operation = OPERATIONS.iter().find(|it| is_there(it.0)).map(|it| it.1);
    let operation = operation.or(staged::first_unmerged(index).map(|_| "merge"));
    let Some(operation) = operation else { return sides.new_head().map_err(source_error) };
    if old.head == new.head {
        return Ok(NewHead { how: HeadMove::None, commit: sides.own.head, index_change: None });
    }
    if let Some((old, new)) = old.head.zip(new.head)
        && pair.is_merge_from_refresh()
        && pair.merge_head() == Some(old)
        && sides.contains(new, old).map_err(source_error)?
    {
        return sides.unfinished_merge().map_err(source_error);
    }
    let message = format!(
        "a git {operation} is under way in the workspace, and the source has another commit now; \
         finish or abort the {operation} there, and refresh again"
    );
    let error = Error::new(ErrorKind::Busy, message);
    Err(if pair.top.is_root() { error } else { error.at(&pair.top) })
}

/// Whether a watcher can move `HEAD`. It merges no file that the workspace has changed, so such a
/// file would seem to take the source's commit back.
fn is_safe_unattended(sides: &RefStates<'_>, head: &NewHead) -> Result<bool> {
    if !matches!(head.how, HeadMove::None | HeadMove::Followed | HeadMove::Merged) {
        return Ok(false);
    }
    let Some(trees) = head.index_change else { return Ok(true) };
    let moved = trees::differences(sides.work, trees).map_err(source_error)?;
    let query = ChangeQuery { scope: Scope::WithIgnored, ..ChangeQuery::default() };
    let changes = wait(sides.pair.cx.state.changes(&query))?.changes;
    Ok(!changes
        .iter()
        .filter_map(|it| it.path.strip_prefix(&sides.pair.top))
        .any(|it| moved.contains_key(&it)))
}

/// Writes the workspace's new index, unless it stays. Returns the blobs that are new in it.
fn update_index(
    sides: &RefStates<'_>,
    head: &NewHead,
    [own, source]: [State; 2],
    was_staged: ObjectId,
) -> io::Result<Vec<ObjectId>> {
    let known = HashSet::<ObjectId>::from_iter(own.entries().iter().map(|it| it.id));
    let is_as_source = staged::digest(&own)? == was_staged
        && (sides.own.head, head.commit) == (sides.old.head, sides.new.head);
    let index = match head.index_change {
        _ if is_as_source && staged::first_unmerged(&source).is_none() => source,
        Some(trees) => {
            let marks_conflicts = head.how == HeadMove::MergeUnfinished;
            index::carry_over(sides.work, own, &source, trees, marks_conflicts)?
        }
        None => return Ok(Vec::new()),
    };
    let blobs =
        index.entries().iter().filter(|it| !it.mode.is_submodule() && !known.contains(&it.id));
    let blobs = blobs.map(|it| it.id).collect();
    staged::write(index, &sides.pair.inside_dir().join("index")).map(|()| blobs)
}

/// Works out the update of the repository at `top`. The result is `None` if it needs none. Blocks.
fn plan(cx: &Context, top: &WorkspacePath, is_unattended: bool) -> Result<Option<Update>> {
    let mut pair = Pair::open(cx, top)?;
    let real = pair.real.as_ref().map(|it| (it.location.clone(), it.objects.object_hash()));
    let Some(((real, hash), git_dir)) = real.zip(pair.git_dir.clone()) else { return Ok(None) };
    // A linked work tree inside the source has its refs and objects from the outer repository. A
    // source that is no work tree any longer has no `HEAD` of its own.
    if pair.git_file("commondir").is_some() || (top.is_root() && real.top == real.git_dir) {
        return Ok(None);
    }
    let Some(old) = pair.source_state()? else { return Ok(None) };
    let real_refs = pair.real_refs().map_err(source_error)?;
    let source_index =
        staged::read(&real.git_dir.join("index"), hash, &real.prefix).map_err(source_error)?;
    let digest = staged::digest(&source_index).map_err(source_error)?;
    if (&old.real, old.staged) == (&real_refs, digest) {
        return Ok(None);
    }

    let mut work = pair.load(Objects::All)?;
    work.object_cache_size(16 << 20);
    let inside = match pair.subfolder() {
        Some(prefix) => {
            Split::new(&work, &work.objects, &real_refs, prefix).map_err(source_error)?.refs
        }
        None => real_refs.clone(),
    };
    let new = SourceState { inside, real: real_refs, staged: digest };
    let dir = pair.inside_dir();
    let own = pair.inside_refs().map_err(source_error)?;
    let own_index =
        staged::read(&dir.join("index"), hash, &WorkspacePath::root()).map_err(source_error)?;
    let sides =
        RefStates { pair: &pair, work: &work, old: &old.inside, new: &new.inside, own: &own };
    let head = match decide(&sides, &git_dir, &own_index) {
        Err(error) if is_unattended && error.kind() == ErrorKind::Busy => return Ok(None),
        head => head?,
    };
    if is_unattended && !is_safe_unattended(&sides, &head)? {
        return Ok(None);
    }
    let paths = source_index.entries().iter().map(|it| it.path(&source_index));
    let new_paths = paths.filter(|path| own_index.entry_index_by_path(path).is_err());
    let new_paths = new_paths.filter_map(|path| Some(top.append(&WorkspacePath::new(path).ok()?)));
    let tracks_ignored = !wait(cx.state.ignored(new_paths.collect()))?.is_empty();
    let write = || {
        // The base gets the source's index, which says what is tracked there.
        let base_index = pair.scratch.0.path().join("source-index");
        staged::write(source_index.clone(), &base_index)?;
        let blobs = update_index(&sides, &head, [own_index, source_index], old.staged)?;
        let edits = sides.ref_edits(&head)?;
        sides.update_refs(&edits, &head)?;
        if let Some(id) = new.inside.head
            && head.how == HeadMove::MergeUnfinished
        {
            fs::write(dir.join("MERGE_HEAD"), format!("{id}\n"))?;
            fs::write(dir.join("MERGE_MSG"), sides.merge_message())?;
        }
        let tips = edits.values().flatten().copied().chain(head.commit).chain(new.inside.head);
        sides.pack(tips.collect(), blobs, &dir)?;
        fs::write(dir.join(SourceState::FILE), new.encode())?;
        let mut all = amendments(&pair, &git_dir)?;
        all.push(Amendment {
            path: under(&git_dir, "index"),
            file: Some(base_index),
            is_base_only: true,
        });
        let commits = rev_list(
            pair.git_inside(),
            &[],
            new.inside.head,
            own.head.into_iter().chain(old.inside.head),
        );
        let refs = edits.keys().map(|name| name.to_str_lossy().into()).collect();
        Ok((
            all,
            RepositoryRefresh {
                top: top.clone(),
                commits: commits?.len() as u64,
                head: head.how.clone(),
                refs,
            },
        ))
    };
    let (amendments, report) = write().map_err(source_error)?;
    Ok(Some(Update {
        planned_on: cx.state.clone(),
        git_dir,
        amendments,
        report,
        tracks_ignored,
        _scratch: pair.scratch,
    }))
}

async fn plan_now(
    workspace: &Workspace,
    top: &WorkspacePath,
    is_unattended: bool,
    opener: &Opener,
) -> Result<Option<Update>> {
    let cx = Context {
        state: workspace.checkpoint().await?,
        environment: opener.environment(),
        opener: opener.clone(),
    };
    let top = top.clone();
    blocking(move || plan(&cx, &top, is_unattended)).await
}

/// The tops of the work trees that have a private `.git`, outer ones first.
fn work_trees(workspace: &Workspace, opener: &Opener) -> Result<Vec<WorkspacePath>> {
    let mut tops = Vec::new();
    for mapping in workspace.mappings()? {
        let snapshot = mapping.spec.as_ref().and_then(|it| WorkTreeSource::snapshot_in(it, opener));
        tops.extend(
            snapshot.iter().flat_map(|it| it.work_trees()).map(|top| mapping.at.append(&top)),
        );
    }
    Ok(tops)
}

/// Like [`Workspace::refresh`], but it also updates the private `.git` of each work tree, in the same
/// step. The source's new commits and refs come in, and the workspace's own commits stay.
///
/// It fails with [`ErrorKind::Busy`], and changes nothing, if `HEAD` would have to move while a rebase
/// or a like operation is under way in the workspace.
pub async fn refresh_with_git(
    workspace: &Workspace,
    options: &RefreshOptions,
    opener: &Opener,
) -> Result<(Refreshed, Vec<RepositoryRefresh>)> {
    workspace.check_current()?;
    let tops = if options.dirs.is_none() { work_trees(workspace, opener)? } else { Vec::new() };
    // The refs are read before the files, so that no commit comes in whose files did not.
    let mut updates = Vec::new();
    for top in tops {
        updates.extend(plan_now(workspace, &top, options.unattended, opener).await?);
    }
    let _step = (!updates.is_empty()).then(|| workspace.call("refresh"));
    let mut refreshed = workspace.refresh(options).await?;
    let tracks_ignored = updates.iter().any(|it| it.tracks_ignored);
    let mut reports = Vec::new();
    for update in updates {
        let mut next = Some(update);
        let mut attempts = 1;
        while let Some(Update { planned_on, git_dir, amendments, report, _scratch, .. }) =
            next.take()
        {
            match workspace.amend(&planned_on, &git_dir, amendments, !options.unattended).await {
                Err(error) if error.kind() == ErrorKind::Busy && attempts < ATTEMPTS => {
                    attempts += 1;
                    next = plan_now(workspace, &report.top, options.unattended, opener).await?;
                }
                Err(error) => {
                    return Err(
                        error.with_advice("the files were refreshed, but git's history was not")
                    );
                }
                Ok(()) => reports.push(report),
            }
        }
    }
    // An ignored path makes no conflict, so one that is tracked now needs a second look.
    if tracks_ignored {
        let more = workspace.refresh(options).await?;
        refreshed.conflicts.extend(more.conflicts);
        refreshed.changes.extend(more.changes);
        refreshed.changes.sort_by(|a, b| a.path.cmp(&b.path));
        refreshed.changes.dedup_by(|a, b| a.path == b.path);
    }
    Ok((refreshed, reports))
}
