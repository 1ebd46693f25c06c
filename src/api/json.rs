//! The JSON form of replies. Users' programs read it, so a field is never renamed or removed.
//!
//! A path that is not UTF-8 also gets a field with its bytes; see [`set_path`].

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sandfs_core::{
    Applied, Attempt, Change, ChangeKind, Comparison, Conflict, FileStat, Globs, LogEntry, Origin,
    Overlap, Refreshed, Snapshot, Timestamp, Transferred, WorkspacePath,
};
use sandfs_formats::{FileMerge, RichFile};
use sandfs_mcp::report;
pub(crate) use sandfs_mcp::report::set_path;
use sandfs_sources::{BranchReport, ListedRef, Published, RemoteCollected, RepositoryRefresh};
use serde_json::{Value, json};

use super::{MergeReport, Output, ProcessInfo, SandboxInfo, Stopped};

/// The kinds of change, in the order in which their counts are shown.
pub(crate) const CHANGE_KINDS: [ChangeKind; 3] =
    [ChangeKind::Added, ChangeKind::Modified, ChangeKind::Deleted];

/// Counts the changes of one kind.
pub(crate) fn count_kind(changes: &[Change], kind: ChangeKind) -> usize {
    changes.iter().filter(|change| change.kind == kind).count()
}

fn system_time(time: Timestamp) -> SystemTime {
    UNIX_EPOCH + Duration::from_nanos(time.0.max(0) as u64)
}

/// Formats a time as RFC 3339, in UTC and to the second.
pub(crate) fn time(time: Timestamp) -> String {
    humantime::format_rfc3339_seconds(system_time(time)).to_string()
}

pub(crate) fn paths<'a>(paths: impl IntoIterator<Item = &'a WorkspacePath>) -> Value {
    paths.into_iter().map(|path| String::from_utf8_lossy(path.as_bytes())).collect()
}

pub(crate) fn policy(policy: &Globs) -> Value {
    policy.lists().into_iter().map(|(flag, globs)| (flag.replace('-', "_"), globs)).collect()
}

fn set_workspace_path(object: &mut Value, key: &str, path: &WorkspacePath) {
    set_path(object, key, path.as_bytes());
}

pub(crate) fn changes(all: &[Change]) -> Value {
    all.iter().map(|change| report::change(change, &set_workspace_path)).collect()
}

pub(crate) fn file_stat(file: &FileStat) -> Value {
    report::file_stat(file, &set_workspace_path)
}

pub(crate) fn rich_file(file: &RichFile) -> Value {
    let mut object = report::change(&file.file.change, &set_workspace_path);
    for (key, value) in file.diff.to_json() {
        object[key] = value;
    }
    object
}

/// Adds the field `file_merges` to the result of a merge, an apply or a refresh, if there are any.
pub(crate) fn with_file_merges(mut object: Value, merges: &[FileMerge]) -> Value {
    let describe = |merge: &FileMerge| {
        let mut object = json!({});
        set_workspace_path(&mut object, "path", &merge.path);
        object["method"] = merge.method.as_str().into();
        object["problem"] = json!(merge.problem);
        object
    };
    if !merges.is_empty() {
        object["file_merges"] = merges.iter().map(describe).collect();
    }
    object
}

fn conflict(conflict: &Conflict) -> Value {
    let mut object = json!({});
    set_path(&mut object, "path", conflict.path.as_bytes());
    object["kind"] = conflict.kind.name().into();
    object["with"] = json!(conflict.with);
    object["markers"] = conflict.has_markers.into();
    object["reason"] = conflict.to_string().into();
    object
}

pub(crate) fn conflicts(all: &[Conflict]) -> Value {
    all.iter().map(conflict).collect()
}

/// `others` are the names of the workspaces that were to be merged.
pub(crate) fn merge(report: &MergeReport, others: &[String]) -> Value {
    json!({
        "changes": changes(&report.changes.changes),
        "merged": paths(&report.merged),
        "conflicts": conflicts(&report.conflicts),
        "not_merged": others[report.completed..],
    })
}

/// Describes an apply. The fields about commits are added only for an apply to a `branch`.
pub(crate) fn apply(report: &BranchReport, branch: Option<&str>, dry_run: bool) -> Value {
    let Applied { changes: changed, merged, kept, conflicts: conflicting, .. } =
        &report.branch.applied;
    let mut object = json!({
        "changes": changes(&changed.changes),
        "merged": paths(merged),
        "kept": paths(kept),
        "conflicts": conflicts(conflicting),
        "dry_run": dry_run,
        "branch": branch,
        "commit": report.branch.commit,
    });
    if branch.is_some() {
        object["commits"] = report.branch.carried.into();
        object["previous"] = json!(report.previous);
        object["taken_along"] = paths(&report.taken_along);
        object["dropped"] = paths(&report.dropped);
        object["submodules"] = paths(&report.submodules);
    }
    object
}

/// `names` are those of the compared workspaces, in the order of the request.
pub(crate) fn comparison(comparison: &Comparison, names: &[String]) -> Value {
    let attempt = |(name, attempt): (&String, &Attempt)| {
        let changes = &attempt.changes.changes;
        let mut object = json!({ "name": name, "files": changes.len() });
        for kind in CHANGE_KINDS {
            object[kind.name()] = count_kind(changes, kind).into();
        }
        object["lines_added"] = attempt.added.into();
        object["lines_removed"] = attempt.removed.into();
        object
    };
    let overlap = |overlap: &Overlap| {
        let mut object = json!({});
        set_path(&mut object, "path", overlap.path.as_bytes());
        object["workspaces"] = overlap.attempts.iter().map(|&index| &*names[index]).collect();
        object["identical"] = overlap.is_identical.into();
        object
    };
    json!({
        "attempts": names.iter().zip(&comparison.attempts).map(attempt).collect::<Value>(),
        "overlaps": comparison.overlaps.iter().map(overlap).collect::<Value>(),
    })
}

pub(crate) fn refresh(refreshed: &Refreshed, repositories: &[RepositoryRefresh]) -> Value {
    let paths_of = |kind| {
        let changes = refreshed.changes.iter().filter(|change| change.kind == kind);
        paths(changes.map(|change| &change.path))
    };
    let mut object = json!({
        "added": paths_of(ChangeKind::Added),
        "changed": paths_of(ChangeKind::Modified),
        "removed": paths_of(ChangeKind::Deleted),
        "conflicts": conflicts(&refreshed.conflicts),
    });
    let repository = |one: &RepositoryRefresh| {
        let mut object =
            json!({ "commits": one.commits, "head": one.head.name(), "refs": one.refs });
        set_path(&mut object, "path", one.top.as_bytes());
        object
    };
    if !repositories.is_empty() {
        object["repositories"] = repositories.iter().map(repository).collect();
    }
    object
}

pub(crate) fn published(it: &Published, dry_run: bool) -> Value {
    let mut object = json!({
        "ref": it.reference,
        "entries": it.entries,
        "bytes": it.bytes,
        "new_files": it.new_files,
        "sent": it.sent,
        "unchanged": it.is_unchanged,
        "outside": it.outside,
        "dry_run": dry_run,
    });
    if dry_run {
        object["new_paths"] = paths(&it.new_paths);
    }
    object
}

/// `remote` is written `remote:PLACE`.
pub(crate) fn listed_ref(remote: &str, it: &ListedRef) -> Value {
    if let Some(problem) = &it.problem {
        return json!({ "name": it.name, "problem": problem });
    }
    json!({
        "name": it.name,
        "ref": format!("{remote}#{}@{}", it.name, it.commit),
        "time": time(it.time),
        "entries": it.entries,
        "bytes": it.bytes,
        "message": it.message,
    })
}

pub(crate) fn remote_collection(it: &RemoteCollected) -> Value {
    json!({ "deleted": it.deleted, "waiting": it.waiting, "kept": it.kept, "warnings": it.warnings })
}

pub(crate) fn origin(origin: &Origin) -> Value {
    let mut object = json!({});
    set_path(&mut object, "path", origin.path.as_bytes());
    set_path(&mut object, "original", &origin.original);
    object
}

pub(crate) fn transferred(&Transferred { files, bytes, reflinked }: &Transferred) -> Value {
    json!({ "files": files, "bytes": bytes, "reflinked": reflinked })
}

pub(crate) fn snapshot(snapshot: &Snapshot) -> Value {
    json!({
        "number": snapshot.number,
        "name": snapshot.name,
        "automatic": snapshot.name.is_none(),
        "created": time(snapshot.time),
        "before": Some(&snapshot.step).filter(|step| !step.is_empty()),
        "bytes": snapshot.bytes,
    })
}

pub(crate) fn log_entry(entry: &LogEntry) -> Value {
    json!({
        "number": entry.number,
        "time": humantime::format_rfc3339_micros(system_time(entry.time)).to_string(),
        "duration_ms": entry.duration.as_micros() as f64 / 1e3,
        "door": entry.actor.door.to_string(),
        "client": *entry.actor.client,
        "step": entry.step,
        "changes": changes(&entry.changes),
        "reads": paths(&entry.reads),
        "refused": entry.refused,
    })
}

pub(crate) fn process(sandbox: &SandboxInfo, process: &ProcessInfo) -> Value {
    json!({
        "id": process.id,
        "workspace": sandbox.workspace,
        "command": process.command,
        "state": process.state.name(),
        "status": process.state.status(),
        "started": time(process.started),
        "detached": process.is_detached,
        "port": sandbox.port,
    })
}

pub(crate) fn sandbox(sandbox: &SandboxInfo) -> Value {
    let processes = sandbox.processes.iter().map(|one| process(sandbox, one));
    let mut object = json!({
        "via": sandbox.via.name(),
        "port": sandbox.port,
        "lasting": sandbox.is_lasting,
        "processes": processes.collect::<Value>(),
    });
    set_path(&mut object, "root", sandbox.root.as_encoded_bytes());
    object
}

/// Describes a part of the output of the detached command `id`.
pub(crate) fn output(id: &str, output: &Output) -> Value {
    json!({
        "id": id,
        "output": String::from_utf8_lossy(&output.bytes),
        "skipped": output.skipped,
        "state": output.state.name(),
        "status": output.state.status(),
    })
}

pub(crate) fn stopped(Stopped { sandboxes, processes, refused }: &Stopped) -> Value {
    json!({ "sandboxes": sandboxes, "processes": processes, "refused": refused })
}
