//! The `refresh` operation, and its report of what the sources changed.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{RebaseCause, scan::SourceScan};
use crate::{
    Change, ChangeKind, Conflict, Error, ErrorKind, Kind, Name, Result, Source, Workspace,
    WorkspacePath, boxed,
    merge::{Incoming, same_leaf},
    probe::SourceProbe,
    tree::{Edit, Leaf, Mutation, Side},
};

/// How [`Workspace::refresh`] looks. By default it goes through every directory listed so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RefreshOptions {
    /// Whether each file is hashed too, to find an edit that left its size and times as they were.
    pub verify: bool,
    /// Whether this is a watcher's refresh, which leaves the workspace's changed files alone and
    /// makes no undo step.
    pub unattended: bool,
    /// Limits the refresh to the direct entries of these directories.
    pub dirs: Option<Vec<WorkspacePath>>,
}

/// What [`Workspace::refresh`] found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Refreshed {
    /// What the sources added, changed and removed, sorted by path.
    pub changes: Vec<Change>,
    /// Where that conflicts with the workspace's own changes, which stay as they are.
    pub conflicts: Vec<Conflict>,
    /// Each directory that was looked at, with its [address](crate::Source::address).
    pub dirs: Vec<(WorkspacePath, Vec<u8>)>,
}

type Report = BTreeMap<WorkspacePath, (ChangeKind, Kind)>;

/// Adds the files in a new directory to the report. The workspace itself has not listed it yet.
async fn report_new_dir(probe: SourceProbe<'_>, top: &WorkspacePath, report: &mut Report) {
    let mut pending = vec![(top.clone(), Kind::Dir)];
    while let Some((path, kind)) = pending.pop() {
        if probe.is_private(&path).unwrap_or(false) {
            continue;
        }
        let entries = if kind == Kind::Dir {
            probe.list(&path).await.unwrap_or_default()
        } else {
            Vec::new()
        };
        pending.extend(entries.iter().map(|(name, meta)| (path.join(name), meta.kind)));
        if entries.is_empty() {
            report.entry(path).or_insert((ChangeKind::Added, kind));
        }
    }
}

/// Returns whether users are told of a change. A private `.git` is not listed, and neither is a
/// frozen file that was only written again with the same bytes, as a checkout or a stash does.
async fn is_reported(probe: SourceProbe<'_>, change: &Incoming) -> Result<bool> {
    if probe.is_private(&change.origin)? {
        return Ok(false);
    }
    let Some((before, after)) = change.before.as_ref().zip(change.after.as_ref()) else {
        return Ok(true);
    };
    if before.is_dir() {
        return Ok(true);
    }
    let entry = before.entry().map(|it| probe.index.find(it));
    let is_frozen = entry.transpose()?.is_some_and(|it| it.root.mutable && !it.is_following());
    let is_rewritten = is_frozen
        && before.meta.mode == after.meta.mode
        && before.meta.version != after.meta.version
        && same_leaf(probe.index, before, after, false).await?;
    Ok(!is_rewritten)
}

/// Adds the incoming changes to the report, as users see them.
async fn report(probe: SourceProbe<'_>, incoming: Vec<&Incoming>, report: &mut Report) {
    // The order is reversed, so that a directory comes after its entries.
    for Incoming { origin: path, before, after, .. } in incoming.into_iter().rev() {
        let is_implied = |leaf: &Leaf| leaf.is_dir() && report.range(path.below()).next().is_some();
        let before = before.as_ref().filter(|leaf| !is_implied(leaf));
        let change = match (before, after) {
            (Some(before), Some(after)) if before.is_dir() || !after.is_dir() => {
                (ChangeKind::Modified, after.kind())
            }
            (None, Some(after)) if is_implied(after) => continue,
            (before, Some(after)) if after.is_dir() => {
                let deleted = before.map(|file| (ChangeKind::Deleted, file.kind()));
                report.extend(deleted.map(|change| (path.clone(), change)));
                report_new_dir(probe, path, report).await;
                continue;
            }
            (_, Some(after)) => (ChangeKind::Added, after.kind()),
            (Some(before), None) => (ChangeKind::Deleted, before.kind()),
            (None, None) => continue,
        };
        report.insert(path.clone(), change);
    }
}

impl Workspace {
    /// Lists again what this workspace's sources have listed so far, and merges what changed, as
    /// one step. A file that both changed is merged by its lines. Forks are not affected.
    #[boxed]
    pub async fn refresh(&self, options: &RefreshOptions) -> Result<Refreshed> {
        self.check_current()?;
        let (_lock, _step) = match options.unattended {
            true => (self.0.operation_lock.lock().await, self.call("refresh")),
            false => self.begin_operation("refresh").await?,
        };
        self.run_refresh(options).await
    }

    /// Replaces the source that is mapped at `at`, and refreshes, as one step. The entry `renewed`
    /// in the source's root is not merged: it becomes the new source's, whatever it held.
    #[boxed]
    pub async fn move_to(
        &self,
        at: &WorkspacePath,
        source: Arc<dyn Source>,
        renewed: Option<Name>,
    ) -> Result<Refreshed> {
        let _operation = self.begin_operation("refresh").await?;
        let (_guard, state) = self.guarded_state()?;
        let options = RefreshOptions::default();
        let unmapped = || Error::new(ErrorKind::NotFound, "no source is mapped there").at(at);
        let old = state.index.find(*state.tree.mappings.get(at).ok_or_else(unmapped)?)?;
        if let Some(open) =
            state.tree.stored_conflicts.values().find(|it| it.conflict.with.is_none())
        {
            let message = "it has a conflict with the present source; resolve that first";
            return Err(Error::new(ErrorKind::Busy, message).at(&open.conflict.path));
        }
        let root = state.index.add_root(source, old.root.pinning).await?.ino;
        let targets = state.tree.mappings.update(at.clone(), root);
        let probe = SourceProbe { index: &state.index, targets: &targets };
        let renewed = probe.only(&Vec::from_iter(renewed.map(|name| at.join(&name)))).await?;
        let switch = |mutation: &mut Mutation<'_>| {
            mutation.is_rebase = true;
            mutation.imports = true;
            mutation.push(Edit::Mapping(at.clone(), Some(root)))?;
            for side in [Side::Base, Side::Live] {
                mutation.side = side;
                renewed
                    .iter()
                    .try_for_each(|(path, leaf)| mutation.put_leaf(path, leaf, false).map(drop))?;
            }
            Ok(())
        };
        // A source that cannot be reached fails here, with nothing changed.
        probe.list(at).await?;
        self.change_guarded(switch).await?;
        self.describe_sources()?;
        let advice = "the workspace has moved in part; refresh it again";
        self.run_refresh(&options).await.map_err(|error| error.with_advice(advice))
    }

    /// Carries out a refresh. The caller must hold the operation lock.
    async fn run_refresh(&self, options: &RefreshOptions) -> Result<Refreshed> {
        let guard = self.storage().epoch.enter();
        let cause =
            if options.unattended { RebaseCause::Unattended } else { RebaseCause::Requested };
        if !options.unattended {
            self.drop_obsolete_locked().await?;
        }
        let mut found = Refreshed::default();
        let mut changes = Report::new();
        // A directory that both sides made takes one more round for what is in it.
        for _ in 0..crate::MAX_DEPTH {
            let mut state = self.state()?;
            let mut scan = SourceScan::run(&state, options).await?;
            if options.unattended && scan.has_changes() {
                // What a mount still holds must not be written on top of the new version.
                self.flush_all().await?;
                drop(scan);
                state = self.state()?;
                scan = SourceScan::run(&state, options).await?;
            }
            let probe = SourceProbe::of(&state);
            let incoming = scan.incoming()?;
            let mut news = Vec::new();
            for change in incoming.iter().filter(|change| !scan.unfrozen.contains(&change.origin)) {
                if is_reported(probe, change).await? {
                    news.push(change);
                }
            }
            report(probe, news, &mut changes).await;
            found.dirs.clear();
            for dir in scan.dirs {
                if let Some((root, below)) = probe.locate(&dir)? {
                    found.dirs.push((dir, state.index.source(&root)?.address(&below)));
                }
            }
            let rebased = self.rebase(state.view(Side::Base), incoming, cause, &guard).await?;
            found.conflicts.extend(rebased.conflicts);
            for path in rebased.skipped.iter() {
                let _ = changes.remove(path);
            }
            if !rebased.is_partial {
                break;
            }
        }
        let change =
            |(path, (kind, file_type))| Change { kind, path, file_type, renamed_from: None };
        Ok(Refreshed { changes: changes.into_iter().map(change).collect(), ..found })
    }
}
