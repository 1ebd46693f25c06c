//! Carries out the commands that need the workspace itself: its changes, snapshots and patches.

use bytes::Bytes;
use sandfs_core::{ChangeQuery, DiffOptions, Result, Scope, TextStyle, Workspace, WorkspacePath};

use super::{Files, Stage};
use crate::{
    answer::invalid,
    report,
    shell::{
        MAX_FILE, output_too_large,
        protocol::{Last, Patch, WorkspaceCommand},
    },
    text::{PatchOptions, apply_patch},
    tools::history::with_snapshots,
};

fn lines(lines: impl IntoIterator<Item = String>) -> Bytes {
    String::from_iter(lines.into_iter().map(|line| line + "\n")).into()
}

fn reviewable() -> ChangeQuery {
    ChangeQuery { scope: Scope::Reviewable, ..ChangeQuery::default() }
}

async fn snapshot_named(stage: &Stage, label: &str) -> Result<Workspace> {
    stage.real.at(label).await.map_err(|error| with_snapshots(&stage.real, label, error))
}

async fn in_workspace(files: &Files<'_>, path: &str, last: Last) -> Result<WorkspacePath> {
    let at = files.resolve(path, last).await?;
    if at.is_scratch {
        return Err(invalid("it is no part of the workspace; copy it there first").at(&at.path));
    }
    Ok(at.path)
}

pub(super) async fn run(
    stage: &Stage,
    files: &Files<'_>,
    command: WorkspaceCommand,
) -> Result<Bytes> {
    let real = &stage.real;
    match command {
        WorkspaceCommand::Status => status(stage).await,
        WorkspaceCommand::Snapshot { name } => {
            Ok(lines([stage.commit_then(real.snapshot(name.as_deref())).await?.label()]))
        }
        WorkspaceCommand::Snapshots => {
            Ok(lines(real.snapshots()?.into_iter().filter_map(|snapshot| snapshot.name)))
        }
        WorkspaceCommand::Restore { name } => {
            snapshot_named(stage, &name).await?;
            let kept = stage.commit_then(real.restore(&name)).await?.kept;
            Ok(lines(kept.iter().map(|path| format!("a policy kept {}", stage.places.show(path)))))
        }
        WorkspaceCommand::DiffSnap { from, to, paths } => {
            let mut query = reviewable();
            for path in paths {
                query.paths.push(in_workspace(files, &path, Last::Keep).await?);
            }
            if let Some(label) = from {
                query.since = Some(snapshot_named(stage, &label).await?);
            }
            let later = match to {
                Some(label) => snapshot_named(stage, &label).await?,
                None => stage.view().await?,
            };
            diff(&later, &query).await
        }
        WorkspaceCommand::Patch(args) => patch(stage, files, args).await,
    }
}

async fn diff(later: &Workspace, query: &ChangeQuery) -> Result<Bytes> {
    let mut reader = later.read_diff(query, DiffOptions::default()).await?;
    let mut patch = Vec::new();
    while reader.next_file().await?.is_some() {
        while let Some(piece) = reader.next_piece().await? {
            patch.extend(piece);
            if patch.len() as u64 > MAX_FILE {
                return Err(output_too_large());
            }
        }
    }
    Ok(patch.into())
}

async fn status(stage: &Stage) -> Result<Bytes> {
    let found = stage.view().await?.changes(&reviewable()).await?;
    let mut shown = Vec::new();
    for change in &found.changes {
        shown.push(format!("{} {}", change.kind.letter(), stage.places.show(&change.path)));
    }
    if found.ignored > 0 {
        shown.push(format!("# left out {}", report::count(found.ignored, "ignored file")));
    }
    let mut policy = stage.real.policy().globs();
    // Its globs would name what it hides.
    policy.hide.clear();
    if !policy.is_empty() {
        shown.push(format!("# policy: {policy}"));
    }
    Ok(lines(shown))
}

async fn patch(stage: &Stage, files: &Files<'_>, args: Patch) -> Result<Bytes> {
    let target = match &args.target {
        Some(path) => Some(in_workspace(files, path, Last::Keep).await?),
        None => None,
    };
    let places = &stage.places;
    let dir = in_workspace(files, &args.dir, Last::Follow).await?;
    let options = PatchOptions { places, dir, strip: args.strip, target, reverse: args.reverse };
    let trial = stage.view().await?.transaction().await?;
    let patched = apply_patch(&trial, &TextStyle::default().decode(&args.diff), &options).await?;
    if !args.dry_run {
        stage.perform(trial.into_changes()).await?;
    }
    let verb = if args.dry_run { "checking" } else { "patching" };
    Ok(lines(patched.changes.iter().map(|it| format!("{verb} file {}", places.show(&it.path)))))
}
