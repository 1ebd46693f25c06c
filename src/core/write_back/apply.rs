//! `apply`: merges a workspace's changes with what a folder has now, and writes the result there.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{IfOpen, record::leaves, reviewed::check_reviewed, tasks::Writer};
use crate::{
    Changes, Conflict, ConflictKind, Error, ErrorKind, FileMerger, Kind, Pick, Pinning, Progress,
    Result, Scope, Source, Workspace, WorkspacePath, boxed,
    change_set::{Picked, filter_for, keep_picked},
    delta::Filter,
    merge::{Database, Incoming, MergeMode, Plan, PlannedConflict, outgoing},
    path::is_in_git,
    probe::{SourceProbe, Targets},
    refresh::RebaseCause,
    review::{IgnoredChanges, Selection, check_filters},
    sqlite::SHM,
    tree::{ApplyRecord, ExtraRoots, HistoryEdit, Leaf, Side, State},
};

/// How often an apply is tried when the folder changes before anything was put in place.
pub(super) const ATTEMPTS: usize = 3;

/// Returns the merge mode for an apply, or its undoing, from `state`.
pub(super) fn merge_mode(state: &State) -> MergeMode {
    if state.tree.history.temp_files.is_some() { MergeMode::ResumedApply } else { MergeMode::Apply }
}

/// What [`Workspace::apply`] writes, and where.
#[derive(Clone, Default)]
pub struct ApplyOptions {
    /// A folder that stands for the workspace's root, in place of its sources. The workspace then
    /// keeps its changes, and no conflict is saved.
    pub to: Option<Arc<dyn Source>>,
    /// Limits the apply to what is at or under one of these, unless there is none.
    pub paths: Vec<WorkspacePath>,
    /// Whether the paths that git would ignore are included. `.git` is never applied.
    pub with_ignored: bool,
    /// Whether the apply only reports what it would do.
    pub dry_run: bool,
    /// Counts the bytes that are written.
    pub progress: Progress,
}

/// What [`Workspace::apply_chosen`] takes beyond the [`ApplyOptions`].
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ApplyChoice {
    /// Limits the apply to these hunks and files of [`Workspace::change_set`], in place of the
    /// options' paths. The other hunks stay changes.
    pub picks: Option<Vec<Pick>>,
    /// A snapshot or a checkpoint. If the changes to apply are not those that it has, the apply
    /// fails with [`ErrorKind::GuardFailed`] and writes nothing.
    pub reviewed: Option<Workspace>,
    /// What happens to files that are open.
    pub if_open: IfOpen,
    /// Whether a dry run saves its conflicts too, so that they can be resolved.
    pub saves_conflicts: bool,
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
    /// The conflicts. If there is any, nothing was written.
    pub conflicts: Vec<Conflict>,
    /// If the apply that was undone went to a folder other than the sources, that folder.
    pub elsewhere: Option<String>,
}

impl Applied {
    pub(super) fn of(plan: &Plan) -> Self {
        let conflict = |planned: &PlannedConflict| Conflict {
            path: planned.path.clone(),
            kind: planned.kind.mirrored(),
            with: None,
            has_markers: false,
        };
        if !plan.conflicts.is_empty() {
            return Self {
                conflicts: plan.conflicts.iter().map(conflict).collect(),
                ..Self::default()
            };
        }
        let changes = Changes { changes: plan.changes(), ..Changes::default() };
        let kept = plan.kept.iter().rev().cloned().collect();
        Self { changes, merged: plan.merged.clone(), kept, ..Self::default() }
    }
}

/// Adds the unchanged files of the applied databases, which must follow the source with the others.
fn add_rest_of_databases(plan: &Plan, applied: &mut Vec<Incoming>) {
    for database in &plan.databases {
        for (position, file) in database.files.iter().enumerate() {
            let matters = position != SHM || plan.edits.contains_key(&file.path);
            if matters && !database.is_incoming[position] {
                applied.push(file.clone());
            }
        }
    }
    applied.sort_by(|a, b| a.path.cmp(&b.path));
}

/// Returns the saved conflicts at the paths that an apply would write.
async fn blocking_conflicts(
    state: &State,
    options: &ApplyOptions,
    filter: &Filter,
    file_merger: Option<&dyn FileMerger>,
) -> Result<Vec<Conflict>> {
    let is_chosen = |path: &WorkspacePath| {
        filter.wants(path) || options.paths.iter().any(|it| it.starts_with(path))
    };
    let is_to_sources = options.to.is_none();
    // An apply that is not a dry run has dropped the obsolete conflicts already.
    let obsolete = if is_to_sources && options.dry_run {
        state.obsolete_conflicts(file_merger).await?
    } else {
        Vec::new()
    };
    let mut ignored = IgnoredChanges::new(state, [state.view(Side::Base), state.live()], filter);
    let mut blocking = Vec::new();
    for (path, stored) in &state.tree.stored_conflicts {
        let matters =
            is_to_sources || stored.conflict.with.is_some() || state.needs_editing(stored).await?;
        if !matters
            || is_in_git(path)
            || obsolete.binary_search(path).is_ok()
            || !stored.paths.iter().any(is_chosen)
        {
            continue;
        }
        let leaf = state.live().leaf_at(path).await?;
        let is_dir = leaf.as_ref().is_some_and(Leaf::is_dir);
        if options.with_ignored || !ignored.leaves_out_path(path, is_dir, leaf.is_none()).await? {
            blocking.push(stored.conflict.clone());
        }
    }
    Ok(blocking)
}

impl Workspace {
    /// Writes the changes to the source folders, merged with what was done there meanwhile.
    ///
    /// With any conflict it touches nothing, and the conflicts stay until [`Self::resolve`]. Each
    /// file is replaced atomically, and its old content is kept: forks go on seeing that, and
    /// [`Self::undo_apply`] puts it back. Afterwards the applied paths are no longer changes. It
    /// refuses to replace a database or a document that is [open](IfOpen).
    ///
    /// ```
    /// use sandfs_core::{ApplyOptions, Workspace};
    /// use sandfs_sources::FolderSource;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> sandfs_core::Result<()> {
    /// # let temporary = tempfile::tempdir().unwrap();
    /// # let folder = temporary.path();
    /// let workspace = Workspace::new();
    /// workspace.map("/", FolderSource::open(folder)?).await?;
    /// workspace.write("new.txt", "hello").await?;
    /// assert!(!folder.join("new.txt").exists());
    ///
    /// workspace.apply(&ApplyOptions::default()).await?;
    /// assert_eq!(std::fs::read_to_string(folder.join("new.txt")).unwrap(), "hello");
    /// # Ok(())
    /// # }
    /// ```
    pub async fn apply(&self, options: &ApplyOptions) -> Result<Applied> {
        self.apply_with(options, IfOpen::Refuse).await
    }

    /// Like [`Self::apply`], with a choice about files that are open.
    pub async fn apply_with(&self, options: &ApplyOptions, if_open: IfOpen) -> Result<Applied> {
        self.apply_chosen(options, &ApplyChoice { if_open, ..ApplyChoice::default() }).await
    }

    /// Like [`Self::apply`], for single hunks or for a state that was reviewed.
    #[boxed]
    pub async fn apply_chosen(
        &self,
        options: &ApplyOptions,
        choice: &ApplyChoice,
    ) -> Result<Applied> {
        let _operation = self.begin_operation("apply").await?;
        let (guard, state) = self.guarded_state()?;
        let mut options = options.clone();
        match &choice.picks {
            Some(picks) => options.paths = picks.iter().map(|pick| pick.path.clone()).collect(),
            None => check_filters([state.view(Side::Base), state.live()], &options.paths).await?,
        }
        let targets = match &options.to {
            None => state.tree.mappings.clone(),
            Some(folder) => folder_target(&state, folder.clone()).await?,
        };
        let roots = ExtraRoots { sources: targets.values().copied().collect(), leaves: Vec::new() };
        let _retained = self.retain(&state, Some(roots), &guard);
        drop(guard);
        let probe = SourceProbe { index: &state.index, targets: &targets };
        let _destination_lock = self.0.store.destinations.lock(probe).await?;
        if options.to.is_none() && !options.dry_run {
            self.drop_obsolete_locked().await?;
        }
        let is_empty_folder =
            options.to.is_some() && probe.list(&WorkspacePath::root()).await?.is_empty();
        let mut attempts = 1;
        loop {
            match self.try_apply(&options, choice, &targets, is_empty_folder).await {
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

    /// Plans and writes once. `is_empty_folder` says that the destination is an empty folder other
    /// than the sources.
    async fn try_apply(
        &self,
        options: &ApplyOptions,
        choice: &ApplyChoice,
        targets: &Targets,
        is_empty_folder: bool,
    ) -> Result<Applied> {
        let (guard, state) = self.guarded_state()?;
        let is_to_sources = options.to.is_none();
        let filter = Filter::within(&options.paths);
        let conflicts = blocking_conflicts(&state, options, &filter, self.file_merger()).await?;
        if !conflicts.is_empty() {
            return Ok(Applied { conflicts, ..Applied::default() });
        }
        let scope = if options.with_ignored { Scope::WithIgnored } else { Scope::Reviewable };
        let views = [state.view(Side::Base), self.visible(&state)];
        let filter = match &choice.picks {
            Some(picks) => filter_for(picks, views).await?,
            None => filter,
        };
        let selection = Selection::new(&state, views, &filter, scope).await?;
        if let Some(reviewed) = &choice.reviewed {
            check_reviewed(&state, &selection, reviewed, (&filter, scope)).await?;
        }
        let mut incoming = outgoing(&state, &selection).await?;
        let mut picked = Picked::default();
        if let Some(picks) = &choice.picks {
            picked = keep_picked(views, &selection.changes().changes, &mut incoming, picks).await?;
        }
        let mut databases = Database::candidates(&state.index, &incoming);
        for database in &mut databases {
            database.complete(views[0]).await?;
            database.note_stale_bases(&state);
        }
        if is_empty_folder {
            // An empty folder must not be taken for a copy of the source from which everything was
            // deleted.
            for change in
                incoming.iter_mut().chain(databases.iter_mut().flat_map(|it| &mut it.files))
            {
                change.before = None;
                change.has_stale_base = false;
            }
        }
        let probe = SourceProbe { index: &state.index, targets };
        let mut writer = Writer::new(probe, &options.progress, true, choice.if_open);
        writer.file_merger = self.file_merger();
        let mut plan = writer.plan(&mut incoming, databases, merge_mode(&state), false).await?;
        plan.blobs.extend(picked.blobs);
        let mut applied = Applied::of(&plan);
        applied.changes.ignored = selection.ignored;
        applied.changes.in_git = selection.in_git;
        applied.changes.hidden = selection.hidden;
        if !plan.conflicts.is_empty() {
            if is_to_sources && (!options.dry_run || choice.saves_conflicts) {
                let is_lasting = |it: &&PlannedConflict| {
                    !matches!(it.kind, ConflictKind::BadName | ConflictKind::Device)
                };
                let lasting = plan.conflicts.iter().filter(is_lasting);
                let lasting: Vec<_> = lasting
                    .map(|it| PlannedConflict { kind: it.kind.mirrored(), ..it.clone() })
                    .collect();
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
        let partial_files = ExtraRoots { sources: Vec::new(), leaves: vec![picked.leaves] };
        let _retained = self.retain(&state, Some(partial_files), &guard);
        let history = &state.tree.history;
        if !tasks.is_empty() || history.temp_files.is_some() {
            writer.pin(&plan, &mut tasks).await?;
            let is_continued = |it: &&ApplyRecord| {
                history.temp_files.is_some() && it.is_to_sources == is_to_sources
            };
            let [before, after] = leaves(&tasks, history.applied.as_deref().filter(is_continued));
            let record = ApplyRecord { targets: targets.clone(), is_to_sources, before, after };
            self.write_recorded(&mut writer, &tasks, Arc::new(record), &plan.blobs, guard).await?;
        }
        if is_to_sources {
            add_rest_of_databases(&plan, &mut incoming);
            let settled = self.follow_applied_paths(&state, &incoming).await;
            let advice =
                "the folder was written, but the workspace still lists the changes; apply again";
            settled.map_err(|error| Error::new(ErrorKind::Io, format!("{advice} ({error})")))?;
        }
        if self.is_applying()? {
            self.commit_history(vec![HistoryEdit::TempFiles(None)], &[]).await?;
        }
        self.sync().await.map(|()| applied)
    }

    /// Makes the applied paths follow their sources again. `state` is what was applied.
    async fn follow_applied_paths(&self, state: &State, applied: &[Incoming]) -> Result<()> {
        let guard = self.storage().epoch.enter();
        let paths: Vec<_> = applied.iter().map(|change| change.path.clone()).collect();
        let mut found = SourceProbe::of(state).only(&paths).await?;
        let back = |change: &Incoming| {
            Incoming::new(change.path.clone(), change.after.clone(), found.remove(&change.path))
        };
        self.flush_all().await?;
        self.rebase(state.live(), applied.iter().map(back).collect(), RebaseCause::Applied, &guard)
            .await
            .map(drop)
    }
}

/// Makes `folder` the one destination of a whole workspace.
pub(super) async fn folder_target(state: &State, folder: Arc<dyn Source>) -> Result<Targets> {
    let root = state.index.add_root(folder, Pinning::OnWrite).await?;
    if root.meta().kind != Kind::Dir {
        return Err(Error::new(ErrorKind::NotDir, format!("{} is not a folder", root.root.label)));
    }
    Ok(Targets::unit(WorkspacePath::root(), root.ino))
}
