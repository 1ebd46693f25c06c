//! Takes the last apply back, with the checks of an apply.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    Applied, IfOpen,
    apply::{ATTEMPTS, merge_mode},
    tasks::{Task, Writer},
};
use crate::{
    Error, ErrorKind, Progress, Result, Workspace, WorkspacePath, boxed,
    index::PinLevel,
    merge::{Database, Incoming, same_leaf},
    probe::SourceProbe,
    sqlite::MAIN,
    tree::{ApplyRecord, Edit, HistoryEdit, Leaf, Side, State},
};

impl ApplyRecord {
    fn paths(&self) -> BTreeSet<&WorkspacePath> {
        self.before.keys().chain(self.after.keys()).collect()
    }
}

/// Returns whether the workspace has nothing of its own in any file of a database.
async fn only_follows(state: &State, database: &Database) -> Result<bool> {
    for path in database.paths() {
        let base = state.view(Side::Base).leaf_at(path).await?.map(|leaf| leaf.entry());
        let live = state.live().leaf_at(path).await?.map(|leaf| leaf.entry());
        if live != base || live == Some(None) {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Workspace {
    /// Puts back what the last apply overwrote, also one that was interrupted, and keeps the edits
    /// made in the folder since. With any conflict it touches nothing. Afterwards the workspace has
    /// its changes again.
    pub async fn undo_apply(&self, dry_run: bool, progress: &Progress) -> Result<Applied> {
        self.undo_apply_with(dry_run, progress, IfOpen::Refuse).await
    }

    /// Like [`Self::undo_apply`], with a choice about files that are open.
    #[boxed]
    pub async fn undo_apply_with(
        &self,
        dry_run: bool,
        progress: &Progress,
        if_open: IfOpen,
    ) -> Result<Applied> {
        let _operation = self.begin_operation("apply --undo").await?;
        let (guard, state) = self.guarded_state()?;
        let _retained = self.retain(&state, None, &guard);
        drop(guard);
        let record = state.tree.history.applied.clone();
        let record =
            record.ok_or_else(|| Error::new(ErrorKind::NotFound, "there is no apply to undo"))?;
        let back = |path: &WorkspacePath| {
            Incoming::new(
                path.clone(),
                record.after.get(path).cloned(),
                record.before.get(path).cloned(),
            )
        };
        let mut incoming: Vec<_> = record.paths().into_iter().map(back).collect();
        let probe = SourceProbe { index: &state.index, targets: &record.targets };
        let _destination_lock = self.0.store.destinations.lock(probe).await?;
        let mut writer = Writer::new(probe, progress, true, if_open);
        writer.file_merger = self.file_merger();
        if !dry_run {
            if record.is_to_sources {
                for path in record.paths() {
                    // Listing the directories now keeps the workspace's view as it is, whatever
                    // comes back to the folder.
                    state.live().leaf_at(path).await?;
                }
            }
            // Leftover temporary files would keep a directory from being removed.
            writer.discard(state.tree.history.temp_files.as_deref().unwrap_or_default()).await?;
        }
        let mut attempts = 1;
        loop {
            match self.try_undo_apply(&mut writer, &mut incoming, &record, dry_run).await {
                Err(error) if error.kind() == ErrorKind::SourceChanged && attempts < ATTEMPTS => {
                    attempts += 1
                }
                outcome => return outcome,
            }
        }
    }

    /// Gives up the means to undo the last apply, so that garbage collection frees what it
    /// overwrote. An interrupted apply is kept.
    #[boxed]
    pub async fn forget_apply(&self) -> Result<()> {
        // An apply in progress is kept too, so there is no need to wait for it.
        if self.is_applying()? {
            return Ok(());
        }
        let _lock = self.0.operation_lock.lock().await;
        let history = self.state()?.tree.history.clone();
        if history.applied.is_none() || history.temp_files.is_some() {
            return Ok(());
        }
        self.change(|mutation| {
            mutation.frees = true;
            Ok(mutation.push(Edit::History(HistoryEdit::Applied(None)))?)
        })
        .await
    }

    /// Plans and writes the undoing once.
    async fn try_undo_apply(
        &self,
        writer: &mut Writer<'_>,
        incoming: &mut [Incoming],
        record: &Arc<ApplyRecord>,
        dry_run: bool,
    ) -> Result<Applied> {
        let (guard, state) = self.guarded_state()?;
        let databases = Database::candidates(&state.index, incoming);
        let plan = writer.plan(incoming, databases, merge_mode(&state), false).await?;
        if plan.conflicts.is_empty() {
            let mut tasks = writer.tasks(&plan).await?;
            if !dry_run {
                writer.pin(&plan, &mut tasks).await?;
                let _retained =
                    self.write_recorded(writer, &tasks, record.clone(), &plan.blobs, guard).await?;
                self.rewind_base(record, &tasks, &plan.databases).await?;
                self.sync().await?;
            }
        }
        let root = if record.is_to_sources { None } else { record.targets.values().next() };
        let elsewhere = root.map(|&root| writer.probe.index.find(root)).transpose()?;
        Ok(Applied {
            elsewhere: elsewhere.map(|found| found.root.label.clone()),
            ..Applied::of(&plan)
        })
    }

    /// Moves the base back wherever it is still what the apply made it, and forgets the apply.
    async fn rewind_base(
        &self,
        record: &ApplyRecord,
        tasks: &[Task],
        databases: &[Database],
    ) -> Result<()> {
        let (_guard, state) = self.guarded_state()?;
        let base = state.view(Side::Base);
        let mut paths = Vec::new();
        let mut modes = Vec::new();
        let mut restored = record.before.clone();
        let tasks = HashMap::<_, _>::from_iter(tasks.iter().map(|it| (&it.path, it)));
        if record.is_to_sources {
            for path in record.paths() {
                let now = base.leaf_at(path).await?;
                let before = record.before.get(path);
                match (now, record.after.get(path)) {
                    // The record keeps no content for a file whose mode alone changed.
                    (Some(now), Some(after)) if after.entry().is_some() => {
                        if now.meta.mode == after.meta.mode
                            && let Some(before) = before
                        {
                            modes.push((now.ino, before.meta.mode));
                        }
                    }
                    (Some(now), Some(after))
                        if same_leaf(&state.index, &now, after, false).await? =>
                    {
                        paths.push(path)
                    }
                    (None, None) => paths.push(path),
                    // The base had followed a later edit, which the folder has kept.
                    (Some(now), _) => {
                        let Some(Task { before: Some(old), after: Some(new), .. }) =
                            tasks.get(path)
                        else {
                            continue;
                        };
                        if !now.is_dir() && now.meta.version == old.meta.version {
                            restored.insert(path.clone(), new.clone());
                            paths.push(path);
                        }
                    }
                    _ => {}
                }
            }
        }
        // The files of a database move back together, however a reader has rearranged them.
        let mut applied_again = Vec::new();
        for database in databases {
            if !paths.contains(&&database.files[MAIN].path) {
                continue;
            }
            for path in database.paths() {
                restored.remove(path);
                restored.extend(record.before.get(path).map(|leaf| (path.clone(), leaf.clone())));
                paths.push(path);
            }
            if only_follows(&state, database).await? {
                applied_again.push(database);
            }
        }
        paths.sort();
        paths.dedup();
        self.change_guarded(|mutation| {
            mutation.imports = true;
            mutation.is_rebase = true;
            for database in &applied_again {
                if database
                    .paths()
                    .any(|it| mutation.check_untouched(it, &state.tree.live).is_err())
                {
                    continue;
                }
                for path in database.paths() {
                    match record.after.get(path) {
                        Some(leaf) => _ = mutation.put_leaf(path, leaf, true)?,
                        None => mutation.remove_tree(path)?,
                    }
                }
            }
            mutation.is_rebase = false;
            let files =
                paths.iter().filter_map(|path| mutation.view().at(path).ok()?).collect::<Vec<_>>();
            mutation.require_bases(files.iter().copied(), PinLevel::Small)?;
            for ino in files {
                if mutation.view().followed(ino)?.is_some_and(|found| found.status.frozen) {
                    mutation.own_content(ino, PinLevel::Small)?;
                }
            }
            mutation.side = Side::Base;
            mutation.is_rebase = true;
            for path in
                paths.iter().rev().filter(|path| !restored.get(path).is_some_and(Leaf::is_dir))
            {
                let view = mutation.view();
                // A directory stays for the files that the folder has got since.
                if view
                    .at(path)?
                    .is_none_or(|ino| view.dir(ino).ok().is_none_or(|dir| dir.is_empty()))
                {
                    mutation.remove_tree(path)?;
                }
            }
            for (path, leaf) in paths.iter().filter_map(|path| restored.get_key_value(path)) {
                mutation.put_base_leaf(path, leaf, path)?;
            }
            modes
                .iter()
                .try_for_each(|&(ino, mode)| mutation.update_meta(ino, |meta| meta.mode = mode))?;
            mutation.push(Edit::History(HistoryEdit::Applied(None)))?;
            Ok(mutation.push(Edit::History(HistoryEdit::TempFiles(None)))?)
        })
        .await
    }
}
