//! `refresh`: taking in what the sources have done.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Occasion, survey::Survey};
use crate::{
    Change, ChangeKind, Conflict, Error, ErrorKind, Kind, Name, Result, Source, Workspace,
    WorkspacePath,
    merge::{Incoming, same},
    probe::Probe,
    tree::{Edit, Leaf, Side, Txn},
};

/// How [`Workspace::refresh`] looks. By default it goes through every directory listed so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RefreshOptions {
    /// Also hashes each file, to find an edit that left its size and times as they were.
    pub verify: bool,
    /// For a watcher: leaves the files that the workspace has changed alone, and is no step.
    pub unattended: bool,
    /// Looks only at these directories' own entries.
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

/// Names the files in a new directory, of which the workspace itself lists nothing yet.
async fn report_new_dir(probe: Probe<'_>, top: &WorkspacePath, report: &mut Report) {
    let mut ahead = vec![(top.clone(), Kind::Dir)];
    while let Some((path, kind)) = ahead.pop() {
        if probe.is_private(&path).unwrap_or(false) {
            continue;
        }
        let entries = if kind == Kind::Dir {
            probe.list(&path).await.unwrap_or_default()
        } else {
            Vec::new()
        };
        ahead.extend(entries.iter().map(|(name, meta)| (path.join(name), meta.kind)));
        if entries.is_empty() {
            report.entry(path).or_insert((ChangeKind::Added, kind));
        }
    }
}

/// Whether users are told of a change. A private `.git` is not listed, and neither is a frozen file
/// that was only written again with the same bytes, as a checkout or a stash does.
async fn is_news(probe: Probe<'_>, one: &Incoming) -> Result<bool> {
    if probe.is_private(&one.origin)? {
        return Ok(false);
    }
    let Some((before, after)) = one.before.as_ref().zip(one.after.as_ref()) else {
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
        && same(probe.index, before, after, false).await?;
    Ok(!is_rewritten)
}

async fn report(probe: Probe<'_>, incoming: Vec<&Incoming>, report: &mut Report) {
    // From the end, so that a directory comes after what is in it.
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
    /// Lists again what this workspace's sources have listed so far, and takes in what changed,
    /// as one step. A file that both changed is merged by its lines. Forks are not affected.
    pub async fn refresh(&self, options: &RefreshOptions) -> Result<Refreshed> {
        self.check_current()?;
        let (_turn, _step) = match options.unattended {
            true => (self.0.turn.lock().await, self.call("refresh")),
            false => self.command("refresh").await?,
        };
        self.take_in(options).await
    }

    /// Puts another source in place of the one mapped at `at`, and refreshes, as one step. The
    /// entry `renewed` of its top is not merged: it becomes the new source's, whatever it held.
    pub async fn move_to(
        &self,
        at: &WorkspacePath,
        source: Arc<dyn Source>,
        renewed: Option<Name>,
    ) -> Result<Refreshed> {
        let _command = self.command("refresh").await?;
        let ((_guard, state), options) = (self.guarded_state()?, RefreshOptions::default());
        let unmapped = || Error::new(ErrorKind::NotFound, "no source is mapped there").at(at);
        let old = state.index.find(*state.tree.mappings.get(at).ok_or_else(unmapped)?)?;
        if let Some(open) = state.tree.disputes.values().find(|it| it.conflict.with.is_none()) {
            let message = "it has a conflict with the present source; resolve that first";
            return Err(Error::new(ErrorKind::Busy, message).at(&open.conflict.path));
        }
        let root = state.index.add_root(source, old.root.pinning).await?.ino;
        let targets = state.tree.mappings.update(at.clone(), root);
        let probe = Probe { index: &state.index, targets: &targets };
        let renewed = probe.only(&Vec::from_iter(renewed.map(|name| at.join(&name)))).await?;
        let switch = |txn: &mut Txn<'_>| {
            (txn.is_rebase, txn.imports) = (true, true);
            txn.push(Edit::Mapping(at.clone(), Some(root)))?;
            for side in [Side::Base, Side::Live] {
                txn.side = side;
                renewed
                    .iter()
                    .try_for_each(|(path, leaf)| txn.graft(path, leaf, false).map(drop))?;
            }
            Ok(())
        };
        // A source that cannot be reached fails here, with nothing changed.
        probe.list(at).await?;
        self.change_guarded(switch).await?;
        self.describe_sources()?;
        let advice = "the workspace has moved in part; refresh it again";
        self.take_in(&options).await.map_err(|error| error.with_advice(advice))
    }

    /// The caller holds the workspace's turn.
    async fn take_in(&self, options: &RefreshOptions) -> Result<Refreshed> {
        let guard = self.storage().epoch.enter();
        let occasion = if options.unattended { Occasion::Unattended } else { Occasion::Asked };
        if !options.unattended {
            self.drop_obsolete_in_turn().await?;
        }
        let (mut found, mut changes) = (Refreshed::default(), Report::new());
        // A directory that both sides made takes one more round for what is in it.
        for _ in 0..crate::MAX_DEPTH {
            let mut state = self.state()?;
            let mut survey = Survey::run(&state, options).await?;
            if options.unattended && survey.has_news() {
                // What a mount still holds must not land on top of the new version.
                self.flush_all().await?;
                drop(survey);
                state = self.state()?;
                survey = Survey::run(&state, options).await?;
            }
            let (probe, incoming) = (Probe::of(&state), survey.incoming()?);
            let mut news = Vec::new();
            for one in incoming.iter().filter(|one| !survey.thawed.contains(&one.origin)) {
                if is_news(probe, one).await? {
                    news.push(one);
                }
            }
            report(probe, news, &mut changes).await;
            found.dirs.clear();
            for dir in survey.dirs {
                if let Some((root, below)) = probe.locate(&dir)? {
                    found.dirs.push((dir, state.index.source(&root)?.address(&below)));
                }
            }
            let rebased = self.rebase(state.view(Side::Base), incoming, occasion, &guard).await?;
            found.conflicts.extend(rebased.conflicts);
            rebased.skipped.iter().for_each(|path| _ = changes.remove(path));
            if !rebased.is_partial {
                break;
            }
        }
        let change =
            |(path, (kind, file_type))| Change { kind, path, file_type, renamed_from: None };
        Ok(Refreshed { changes: changes.into_iter().map(change).collect(), ..found })
    }
}
