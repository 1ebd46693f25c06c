//! Takes the last apply back, with the checks of an apply.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    Applied, IfOpen,
    apply::{ATTEMPTS, merge_mode},
    work::{Task, Writer},
};
use crate::{
    Error, ErrorKind, Progress, Result, Workspace, WorkspacePath,
    index::Want,
    merge::{Database, Incoming, same},
    probe::Probe,
    sqlite::MAIN,
    tree::{ApplyRecord, Edit, HistoryEdit, Leaf, Side, State},
};

impl ApplyRecord {
    fn paths(&self) -> BTreeSet<&WorkspacePath> {
        self.before.keys().chain(self.after.keys()).collect()
    }
}

/// Whether the workspace has nothing of its own in any file of a database.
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
    /// Puts back what the last apply overwrote, also one that was cut off, and keeps the edits
    /// made in the folder since. With any conflict it touches nothing. Afterwards the workspace
    /// has its changes again.
    pub async fn undo_apply(&self, dry_run: bool, progress: &Progress) -> Result<Applied> {
        self.undo_apply_with(dry_run, progress, IfOpen::Refuse).await
    }

    /// Like [`Self::undo_apply`], with a choice about files that are open.
    pub async fn undo_apply_with(
        &self,
        dry_run: bool,
        progress: &Progress,
        if_open: IfOpen,
    ) -> Result<Applied> {
        let _command = self.command("apply --undo").await?;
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
        let probe = Probe { index: &state.index, targets: &record.targets };
        let _alone = self.0.keeper.destinations.lock(probe).await?;
        let mut writer = Writer::new(probe, progress, true, if_open);
        if !dry_run {
            for path in record.paths().into_iter().filter(|_| record.is_home) {
                // What is listed now stays in view, whatever comes back to the folder.
                state.live().leaf_at(path).await?;
            }
            // They would keep a directory from going.
            writer.discard(state.tree.history.drafts.as_deref().unwrap_or_default()).await?;
        }
        let mut attempts = 1;
        loop {
            match self.undo_round(&mut writer, &mut incoming, &record, dry_run).await {
                Err(error) if error.kind() == ErrorKind::SourceChanged && attempts < ATTEMPTS => {
                    attempts += 1
                }
                outcome => return outcome,
            }
        }
    }

    /// Gives up undoing the last apply, so that a collection frees what it overwrote. One that
    /// was cut off is kept.
    pub async fn forget_apply(&self) -> Result<()> {
        // One that is being written is kept too, so there is no need to wait for it.
        if self.is_applying()? {
            return Ok(());
        }
        let _turn = self.0.turn.lock().await;
        let history = self.state()?.tree.history.clone();
        if history.applied.is_none() || history.drafts.is_some() {
            return Ok(());
        }
        self.change(|txn| {
            txn.frees = true;
            Ok(txn.push(Edit::History(HistoryEdit::Applied(None)))?)
        })
        .await
    }

    async fn undo_round(
        &self,
        writer: &mut Writer<'_>,
        incoming: &mut [Incoming],
        record: &Arc<ApplyRecord>,
        dry_run: bool,
    ) -> Result<Applied> {
        let (guard, state) = self.guarded_state()?;
        let databases = Database::candidates(&state.index, incoming);
        let plan = writer.plan(incoming, databases, merge_mode(&state), false).await?;
        if plan.clashes.is_empty() {
            let mut tasks = writer.tasks(&plan).await?;
            if !dry_run {
                writer.pin(&plan, &mut tasks).await?;
                let _retained =
                    self.land(writer, &tasks, record.clone(), &plan.blobs, guard).await?;
                self.unsettle(record, &tasks, &plan.databases).await?;
                self.sync().await?;
            }
        }
        let root = record.targets.values().next().filter(|_| !record.is_home);
        let elsewhere = root.map(|&root| writer.probe.index.find(root)).transpose()?;
        Ok(Applied {
            elsewhere: elsewhere.map(|found| found.root.label.clone()),
            ..Applied::of(&plan)
        })
    }

    /// Moves the base back wherever it is still what the apply made it, and forgets the apply.
    async fn unsettle(
        &self,
        record: &ApplyRecord,
        tasks: &[Task],
        databases: &[Database],
    ) -> Result<()> {
        let (_guard, state) = self.guarded_state()?;
        let (base, mut paths, mut modes) = (state.view(Side::Base), Vec::new(), Vec::new());
        let (mut restored, tasks) = (
            record.before.clone(),
            HashMap::<_, _>::from_iter(tasks.iter().map(|it| (&it.path, it))),
        );
        for path in record.paths().into_iter().filter(|_| record.is_home) {
            let (now, before) = (base.leaf_at(path).await?, record.before.get(path));
            match (now, record.after.get(path)) {
                // Only of a file whose mode alone changed does the record keep no content.
                (Some(now), Some(after)) if after.entry().is_some() => {
                    let before = before.filter(|_| now.meta.mode == after.meta.mode);
                    modes.extend(before.map(|before| (now.ino, before.meta.mode)));
                }
                (Some(now), Some(after)) if same(&state.index, &now, after, false).await? => {
                    paths.push(path)
                }
                (None, None) => paths.push(path),
                // It had followed a later edit, which the folder has kept.
                (Some(now), _) => {
                    let Some(Task { before: Some(old), after: Some(new), .. }) = tasks.get(path)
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
        self.change_guarded(|txn| {
            txn.imports = true;
            txn.is_rebase = true;
            for database in &applied_again {
                if database.paths().any(|it| txn.check_untouched(it, &state.tree.live).is_err()) {
                    continue;
                }
                for path in database.paths() {
                    match record.after.get(path) {
                        Some(leaf) => _ = txn.graft(path, leaf, true)?,
                        None => txn.prune(path)?,
                    }
                }
            }
            txn.is_rebase = false;
            let files =
                paths.iter().filter_map(|path| txn.view().at(path).ok()?).collect::<Vec<_>>();
            txn.require_bases(files.iter().copied(), Want::Small)?;
            for ino in files {
                if txn.view().followed(ino)?.is_some_and(|found| found.facts.frozen) {
                    txn.own_content(ino, Want::Small)?;
                }
            }
            (txn.side, txn.is_rebase) = (Side::Base, true);
            for path in
                paths.iter().rev().filter(|path| !restored.get(path).is_some_and(Leaf::is_dir))
            {
                let view = txn.view();
                // A directory stays for the files that the folder has got since.
                if view
                    .at(path)?
                    .is_none_or(|ino| view.dir(ino).ok().is_none_or(|dir| dir.is_empty()))
                {
                    txn.prune(path)?;
                }
            }
            for (path, leaf) in paths.iter().filter_map(|path| restored.get_key_value(path)) {
                txn.graft_base(path, leaf, path)?;
            }
            modes.iter().try_for_each(|&(ino, mode)| txn.stamp(ino, |meta| meta.mode = mode))?;
            txn.push(Edit::History(HistoryEdit::Applied(None)))?;
            Ok(txn.push(Edit::History(HistoryEdit::Drafts(None)))?)
        })
        .await
    }
}
