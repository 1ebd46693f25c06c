//! Carries out the commands that need the workspace itself: its changes, snapshots and patches.

use bytes::Bytes;
use sandfs_core::{ChangeQuery, DiffOptions, Result, Scope, TextStyle, Workspace, WorkspacePath};

use super::{Files, ScriptTransaction};
use crate::{
    report,
    shell::{
        MAX_FILE, output_too_large,
        protocol::{LastSymlink, PatchRequest, WorkspaceCommand},
    },
    text::{PatchOptions, apply_patch},
    tool_result::invalid,
    tools::history::with_snapshot_names,
};

fn lines(lines: impl IntoIterator<Item = String>) -> Bytes {
    String::from_iter(lines.into_iter().map(|line| line + "\n")).into()
}

fn reviewable() -> ChangeQuery {
    ChangeQuery { scope: Scope::Reviewable, ..ChangeQuery::default() }
}

async fn snapshot_named(transaction: &ScriptTransaction, label: &str) -> Result<Workspace> {
    transaction
        .workspace
        .at(label)
        .await
        .map_err(|error| with_snapshot_names(&transaction.workspace, label, error))
}

async fn in_workspace(files: &Files<'_>, path: &str, last: LastSymlink) -> Result<WorkspacePath> {
    let at = files.resolve(path, last).await?;
    if at.is_scratch {
        return Err(invalid("it is no part of the workspace; copy it there first").at(&at.path));
    }
    Ok(at.path)
}

pub(super) async fn run(
    transaction: &ScriptTransaction,
    files: &Files<'_>,
    command: WorkspaceCommand,
) -> Result<Bytes> {
    let workspace = &transaction.workspace;
    match command {
        WorkspaceCommand::Status => status(transaction).await,
        WorkspaceCommand::Snapshot { name } => {
            Ok(lines([transaction.commit_then(workspace.snapshot(name.as_deref())).await?.label()]))
        }
        WorkspaceCommand::Snapshots => {
            Ok(lines(workspace.snapshots()?.into_iter().filter_map(|snapshot| snapshot.name)))
        }
        WorkspaceCommand::Restore { name } => {
            snapshot_named(transaction, &name).await?;
            let kept = transaction.commit_then(workspace.restore(&name)).await?.kept;
            Ok(lines(
                kept.iter()
                    .map(|path| format!("a policy kept {}", transaction.resolver.show(path))),
            ))
        }
        WorkspaceCommand::DiffSnap { from, to, paths } => {
            let mut query = reviewable();
            for path in paths {
                query.paths.push(in_workspace(files, &path, LastSymlink::Keep).await?);
            }
            if let Some(label) = from {
                query.since = Some(snapshot_named(transaction, &label).await?);
            }
            let later = match to {
                Some(label) => snapshot_named(transaction, &label).await?,
                None => transaction.view().await?,
            };
            diff(&later, &query).await
        }
        WorkspaceCommand::Patch(args) => patch(transaction, files, args).await,
    }
}

async fn diff(later: &Workspace, query: &ChangeQuery) -> Result<Bytes> {
    let mut reader = later.read_diff(query, DiffOptions::default()).await?;
    let mut patch = Vec::new();
    while reader.next_file().await?.is_some() {
        while let Some(chunk) = reader.next_piece().await? {
            patch.extend(chunk);
            if patch.len() as u64 > MAX_FILE {
                return Err(output_too_large());
            }
        }
    }
    Ok(patch.into())
}

async fn status(transaction: &ScriptTransaction) -> Result<Bytes> {
    let found = transaction.view().await?.changes(&reviewable()).await?;
    let mut shown = Vec::new();
    for change in &found.changes {
        shown.push(format!("{} {}", change.kind.letter(), transaction.resolver.show(&change.path)));
    }
    if found.ignored > 0 {
        shown.push(format!("# left out {}", report::count(found.ignored, "ignored file")));
    }
    let mut policy = transaction.workspace.policy().globs();
    // The globs of hidden paths would reveal what they hide.
    policy.hide.clear();
    if !policy.is_empty() {
        shown.push(format!("# policy: {policy}"));
    }
    Ok(lines(shown))
}

async fn patch(
    transaction: &ScriptTransaction,
    files: &Files<'_>,
    args: PatchRequest,
) -> Result<Bytes> {
    let target = match &args.target {
        Some(path) => Some(in_workspace(files, path, LastSymlink::Keep).await?),
        None => None,
    };
    let resolver = &transaction.resolver;
    let dir = in_workspace(files, &args.dir, LastSymlink::Follow).await?;
    let options = PatchOptions { resolver, dir, strip: args.strip, target, reverse: args.reverse };
    let trial = transaction.view().await?.transaction().await?;
    let patched = apply_patch(&trial, &TextStyle::default().decode(&args.diff), &options).await?;
    if !args.dry_run {
        transaction.perform(trial.into_changes()).await?;
    }
    let verb = if args.dry_run { "checking" } else { "patching" };
    Ok(lines(patched.changes.iter().map(|it| format!("{verb} file {}", resolver.show(&it.path)))))
}
