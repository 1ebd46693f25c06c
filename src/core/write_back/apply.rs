//! `apply`: merges a workspace's changes with what a folder has now, and writes the result there.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{IfOpen, journal::leaves, work::Writer};
use crate::{
    Changes, Conflict, ConflictKind, Error, ErrorKind, Kind, Pinning, Progress, Result, Scope,
    Source, Workspace, WorkspacePath,
    delta::Filter,
    merge::{Clash, Database, Incoming, MergeMode, Plan},
    path::is_in_git,
    probe::{Probe, Targets},
    refresh::Occasion,
    review::{IgnoredChanges, Selection, check_filters},
    sqlite::SHM,
    tree::{ApplyRecord, ExtraRoots, HistoryEdit, Leaf, Side, State},
};

/// How often an apply starts again when the folder changes before anything was put in place.
pub(super) const ATTEMPTS: usize = 3;

/// How an apply, or its undoing, merges from `state`.
pub(super) fn merge_mode(state: &State) -> MergeMode {
    if state.tree.history.drafts.is_some() { MergeMode::ResumedApply } else { MergeMode::Apply }
}

/// What [`Workspace::apply`] writes, and where.
#[derive(Clone, Default)]
pub struct ApplyOptions {
    /// A folder that stands for the workspace's root, in place of its sources. The workspace then
    /// keeps its changes, and no conflict is saved.
    pub to: Option<Arc<dyn Source>>,
    /// Only what is at or under one of these, unless there is none.
    pub paths: Vec<WorkspacePath>,
    /// Includes the paths that git would ignore. `.git` is never applied.
    pub with_ignored: bool,
    /// Only says what it would do.
    pub dry_run: bool,
    /// Counts the bytes that are written.
    pub progress: Progress,
}

/// What an apply, or its undoing, did to the folder.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Applied {
    /// What it changed there, and how many changes it left out.
    pub changes: Changes,
    /// The files in which it kept edits that were made there meanwhile.
    pub merged: Vec<WorkspacePath>,
    /// Deleted directories that stay, for files that only the folder has.
    pub kept: Vec<WorkspacePath>,
    /// If there is any, nothing was written.
    pub conflicts: Vec<Conflict>,
    /// For the undoing of an apply to another folder than the sources: that folder.
    pub elsewhere: Option<String>,
}

impl Applied {
    pub(super) fn of(plan: &Plan) -> Self {
        let conflict = |clash: &Clash| Conflict {
            path: clash.path.clone(),
            kind: clash.kind.mirrored(),
            with: None,
            has_markers: false,
        };
        if !plan.clashes.is_empty() {
            return Self {
                conflicts: plan.clashes.iter().map(conflict).collect(),
                ..Self::default()
            };
        }
        let changes = Changes { changes: plan.changes(), ..Changes::default() };
        let kept = plan.kept.iter().rev().cloned().collect();
        Self { changes, merged: plan.merged.clone(), kept, ..Self::default() }
    }
}

/// The chosen changes, with the new directories above them.
async fn outgoing(state: &State, selection: &Selection) -> Result<Vec<Incoming>> {
    let (base, live) = (state.view(Side::Base), state.live());
    let mut paths: BTreeSet<_> =
        selection.entries.iter().map(|(delta, _)| delta.path.clone()).collect();
    let mut all = Vec::new();
    for (delta, _) in &selection.entries {
        let mut one = delta.incoming([base, live]).await?;
        one.is_unsafe =
            one.before.as_ref().is_some_and(|it| state.tree.unsafe_bases.contains(&it.ino));
        if let Some(own) = state.file_before_markers(&delta.path).await? {
            one.after = Some(own);
        }
        // A base that still follows its source has moved on with it, and the workspace has not.
        one.before = one.before.map(|leaf| leaf.as_first_seen(&state.index)).transpose()?;
        for dir in delta.path.ancestors().skip(1).filter(|_| delta.after.is_some()) {
            if !paths.insert(dir.clone()) {
                break;
            }
            let before = base.leaf_at(&dir).await?;
            if !before.as_ref().is_some_and(Leaf::is_dir) {
                all.push(Incoming::new(dir.clone(), before, live.leaf_at(&dir).await?));
            }
        }
        all.push(one);
    }
    all.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(all)
}

/// Adds the unchanged files of the applied databases, which must follow the source with the others.
fn add_rest_of_databases(plan: &Plan, applied: &mut Vec<Incoming>) {
    for database in &plan.databases {
        for (position, file) in database.files.iter().enumerate() {
            let matters = position != SHM || plan.steps.contains_key(&file.path);
            if matters && !database.is_incoming[position] {
                applied.push(file.clone());
            }
        }
    }
    applied.sort_by(|a, b| a.path.cmp(&b.path));
}

/// The saved conflicts at the paths that an apply would write.
async fn blocking_conflicts(
    state: &State,
    options: &ApplyOptions,
    filter: &Filter,
) -> Result<Vec<Conflict>> {
    let is_chosen = |path: &WorkspacePath| {
        filter.wants(path) || options.paths.iter().any(|it| it.starts_with(path))
    };
    let is_home = options.to.is_none();
    // A real apply has dropped these already.
    let obsolete =
        if is_home && options.dry_run { state.obsolete_conflicts().await? } else { Vec::new() };
    let mut ignored = IgnoredChanges::new(state, [state.view(Side::Base), state.live()], filter);
    let mut blocking = Vec::new();
    for (path, dispute) in &state.tree.disputes {
        let matters =
            is_home || dispute.conflict.with.is_some() || state.needs_editing(dispute).await?;
        if !matters
            || is_in_git(path)
            || obsolete.binary_search(path).is_ok()
            || !dispute.paths.iter().any(is_chosen)
        {
            continue;
        }
        let leaf = state.live().leaf_at(path).await?;
        let is_dir = leaf.as_ref().is_some_and(Leaf::is_dir);
        if options.with_ignored || !ignored.leaves_out_path(path, is_dir, leaf.is_none()).await? {
            blocking.push(dispute.conflict.clone());
        }
    }
    Ok(blocking)
}

impl Workspace {
    /// Writes the changes to the source folders, merged with what was done there meanwhile.
    ///
    /// With any conflict it touches nothing, and the conflicts stay until [`Self::resolve`].
    /// Each file is replaced in one step, and what it held is kept: forks go on seeing that, and
    /// [`Self::undo_apply`] puts it back. Afterwards the applied paths are no longer changes.
    /// It refuses to replace a database or a document that is [open](IfOpen).
    pub async fn apply(&self, options: &ApplyOptions) -> Result<Applied> {
        self.apply_with(options, IfOpen::Refuse).await
    }

    /// Like [`Self::apply`], with a choice about files that are open.
    pub async fn apply_with(&self, options: &ApplyOptions, if_open: IfOpen) -> Result<Applied> {
        let _command = self.command("apply").await?;
        let (guard, state) = self.guarded_state()?;
        check_filters([state.view(Side::Base), state.live()], &options.paths).await?;
        let targets = match &options.to {
            None => state.tree.mappings.clone(),
            Some(folder) => folder_target(&state, folder.clone()).await?,
        };
        let roots = ExtraRoots { sources: targets.values().copied().collect(), leaves: Vec::new() };
        let _retained = self.retain(&state, Some(roots), &guard);
        drop(guard);
        let probe = Probe { index: &state.index, targets: &targets };
        let _alone = self.0.keeper.destinations.lock(probe).await?;
        if options.to.is_none() && !options.dry_run {
            self.drop_obsolete_in_turn().await?;
        }
        let is_blank = options.to.is_some() && probe.list(&WorkspacePath::root()).await?.is_empty();
        let mut attempts = 1;
        loop {
            match self.apply_round(options, &targets, is_blank, if_open).await {
                Err(error) if error.kind() == ErrorKind::SourceChanged && attempts < ATTEMPTS => {
                    attempts += 1
                }
                Err(error) if error.kind() == ErrorKind::SourceChanged => {
                    let advice = "nothing was written: try again, or if it is lost remove it here";
                    return Err(error.with_advice(advice));
                }
                outcome => return outcome,
            }
        }
    }

    async fn apply_round(
        &self,
        options: &ApplyOptions,
        targets: &Targets,
        is_blank: bool,
        if_open: IfOpen,
    ) -> Result<Applied> {
        let (guard, state) = self.guarded_state()?;
        let is_home = options.to.is_none();
        let filter = Filter::within(&options.paths);
        let conflicts = blocking_conflicts(&state, options, &filter).await?;
        if !conflicts.is_empty() {
            return Ok(Applied { conflicts, ..Applied::default() });
        }
        let scope = if options.with_ignored { Scope::WithIgnored } else { Scope::Reviewable };
        let views = [state.view(Side::Base), self.seen(&state)];
        let selection = Selection::new(&state, views, &filter, scope).await?;
        let mut incoming = outgoing(&state, &selection).await?;
        let mut databases = Database::candidates(&state.index, &incoming);
        for database in &mut databases {
            database.complete(views[0]).await?;
            database.note_unsafe_bases(&state);
        }
        if is_blank {
            // An empty folder is no copy of the source from which everything was deleted.
            for one in incoming.iter_mut().chain(databases.iter_mut().flat_map(|it| &mut it.files))
            {
                (one.before, one.is_unsafe) = (None, false);
            }
        }
        let probe = Probe { index: &state.index, targets };
        let mut writer = Writer::new(probe, &options.progress, true, if_open);
        let plan = writer.plan(&mut incoming, databases, merge_mode(&state), false).await?;
        let mut applied = Applied::of(&plan);
        (applied.changes.ignored, applied.changes.in_git) = (selection.ignored, selection.in_git);
        applied.changes.hidden = selection.hidden;
        if !plan.clashes.is_empty() {
            if is_home && !options.dry_run {
                let is_lasting =
                    |it: &&Clash| !matches!(it.kind, ConflictKind::BadName | ConflictKind::Device);
                let lasting = plan.clashes.iter().filter(is_lasting);
                let lasting: Vec<_> =
                    lasting.map(|it| Clash { kind: it.kind.mirrored(), ..it.clone() }).collect();
                for saved in self.record_conflicts(&lasting, &guard).await? {
                    if let Ok(at) =
                        applied.conflicts.binary_search_by(|it| it.path.cmp(&saved.path))
                    {
                        applied.conflicts[at] = saved;
                    }
                }
            }
            return Ok(applied);
        }
        let mut tasks = writer.tasks(&plan).await?;
        if options.dry_run {
            return Ok(applied);
        }
        let _retained = self.retain(&state, None, &guard);
        let history = &state.tree.history;
        if !tasks.is_empty() || history.drafts.is_some() {
            writer.pin(&plan, &mut tasks).await?;
            let is_continued =
                |it: &&ApplyRecord| history.drafts.is_some() && it.is_home == is_home;
            let [before, after] = leaves(&tasks, history.applied.as_deref().filter(is_continued));
            let record = ApplyRecord { targets: targets.clone(), is_home, before, after };
            self.land(&mut writer, &tasks, Arc::new(record), &plan.blobs, guard).await?;
        }
        if is_home {
            add_rest_of_databases(&plan, &mut incoming);
            let settled = self.settle(&state, &incoming).await;
            let advice =
                "the folder was written, but the workspace still lists the changes; apply again";
            settled.map_err(|error| Error::new(ErrorKind::Io, format!("{advice} ({error})")))?;
        }
        if self.is_applying()? {
            self.journal(vec![HistoryEdit::Drafts(None)], &[]).await?;
        }
        self.sync().await.map(|()| applied)
    }

    /// Has the applied paths follow their sources again. `state` is what was applied.
    async fn settle(&self, state: &State, applied: &[Incoming]) -> Result<()> {
        let guard = self.storage().epoch.enter();
        let paths: Vec<_> = applied.iter().map(|one| one.path.clone()).collect();
        let mut found = Probe::of(state).only(&paths).await?;
        let back = |one: &Incoming| {
            Incoming::new(one.path.clone(), one.after.clone(), found.remove(&one.path))
        };
        self.flush_all().await?;
        self.rebase(state.live(), applied.iter().map(back).collect(), Occasion::Applied, &guard)
            .await
            .map(drop)
    }
}

/// A folder as the one destination of a whole workspace.
pub(super) async fn folder_target(state: &State, folder: Arc<dyn Source>) -> Result<Targets> {
    let root = state.index.add_root(folder, Pinning::OnWrite).await?;
    if root.meta().kind != Kind::Dir {
        return Err(Error::new(ErrorKind::NotDir, format!("{} is not a folder", root.root.label)));
    }
    Ok(Targets::unit(WorkspacePath::root(), root.ino))
}
