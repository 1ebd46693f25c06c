//! Garbage collection: marks what workspaces refer to and sweeps the rest, while they stay in use.
//!
//! Only addresses and index entries from before the start are swept. Such content can reach a state
//! later in two ways. It can come from another state, by a fork or an import, which
//! [`StoreState::gc_barrier`] reports. Or it can come from a pin in the index, and pins are either
//! marked or forgotten. After a wait for the operations that began earlier, nothing that is
//! unmarked can be reached.

use std::{
    collections::{BTreeMap, HashSet},
    ops::Range,
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
};

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::{StoreState, duplicates, marks::Marks, merge_bases::Lineages};
use crate::{
    Error, ErrorKind, Ino, Result, Workspace,
    index::Index,
    storage::{BlobRange, Chain, ChainId, Journal, ReadWindow, Span},
    tree::{BaseVersions, Mutation, SnapshotRecord, State, StateRef},
};

/// The length of the store's files before and after a garbage collection, in bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Collected {
    /// The length before.
    pub before: u64,
    /// The length after.
    pub after: u64,
    /// About how much of `after` only automatic snapshots keep.
    pub for_undo: u64,
}

/// Ignores the error for a workspace that was deleted meanwhile, which needs nothing kept.
fn unless_deleted<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Stale => Ok(None),
        other => other.map(Some),
    }
}

/// Ignores a full disk. What could not be recorded as dropped is kept until the next collection.
fn unless_full<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NoSpace => Ok(None),
        other => other.map(Some),
    }
}

/// Adds the advice to delete a damaged workspace. Nothing is freed while it exists, because what it
/// refers to is unknown.
fn advise_deletion(error: Error, journal: &Journal, id: ChainId) -> Error {
    match journal.chain(id).ok().and_then(|chain| chain.info) {
        Some(info) if error.kind() == ErrorKind::Damaged => advice(&error, &info.name),
        _ => error,
    }
}

fn advice(error: &Error, name: &str) -> Error {
    let advice = format!("nothing is freed that {name} might need, so delete {name} first");
    Error::new(ErrorKind::Damaged, format!("{error}; {advice}"))
}

impl StoreState {
    /// Collects garbage. It blocks, and waits for all guards, so the caller must hold none.
    pub fn collect(self: &Arc<Self>) -> Result<Collected> {
        let _lock = self.collecting.lock();
        let before = self.storage.size()?;
        self.states.clear();
        let outcome = self.compact_wasteful().and_then(|()| {
            let garbage_bytes = self.storage.garbage_bytes.swap(0, Relaxed);
            self.storage.space_budget.ran_out.store(false, Relaxed);
            let outcome = match self.mark_and_sweep() {
                Err(error) if error.kind() == ErrorKind::Damaged => {
                    self.rewrite_damaged().and_then(|()| self.mark_and_sweep())
                }
                outcome => outcome,
            };
            if outcome.is_err() {
                self.storage.garbage_bytes.fetch_add(garbage_bytes, Relaxed);
            }
            outcome
        });
        *self.barrier_states.lock() = None;
        self.states.clear();
        let for_undo = outcome.map_err(|error| error.within("cannot free space"))?;
        if self.storage.journal.is_some() {
            self.storage.space_budget.restore_reserve();
        }
        let after = self.storage.size()?;
        self.maintenance.collected(&self.storage, after);
        Ok(Collected { before, after, for_undo: for_undo.min(after) })
    }

    fn workspace_ids(&self) -> Vec<ChainId> {
        match &self.storage.journal {
            Some(journal) => {
                journal.chains().into_iter().filter(|c| c.1.info.is_some()).map(|c| c.0).collect()
            }
            None => self.loaded_ids(),
        }
    }

    fn loaded_indexes(&self) -> Vec<Arc<Index>> {
        self.indexes.lock().values().filter_map(Weak::upgrade).collect()
    }

    /// Compacts the chains that are mostly their own records. One that cannot be compacted is
    /// skipped.
    fn compact_wasteful(self: &Arc<Self>) -> Result<()> {
        let Some(journal) = &self.storage.journal else { return Ok(()) };
        let is_due = |id| journal.chain(id).is_ok_and(|chain| chain.is_wasteful());
        for id in self.workspace_ids().into_iter().filter(|&id| is_due(id)) {
            let _ = self.load(id).and_then(|loaded| self.compact_if(&loaded, Chain::is_wasteful));
        }
        for index in self.loaded_indexes().into_iter().filter(|index| is_due(index.id)) {
            let _ = self
                .prepare_compaction(&journal.chain(index.id)?)
                .and_then(|()| index.compact(journal));
        }
        Ok(())
    }

    /// Rewrites the chains that are damaged on disk and still intact in memory.
    fn rewrite_damaged(&self) -> Result<()> {
        let Some(journal) = &self.storage.journal else { return Ok(()) };
        let is_damaged = |chain: &Chain| journal.read_back(chain.head, |_| None::<()>).is_err();
        for workspace in self.loaded_ids().into_iter().filter_map(|id| self.loaded(id)) {
            unless_deleted(self.compact_if(&workspace, is_damaged))?;
        }
        for index in self.loaded_indexes() {
            let chain = journal.chain(index.id)?;
            if is_damaged(&chain) {
                self.prepare_compaction(&chain).and_then(|()| index.compact(journal))?;
            }
        }
        Ok(())
    }

    /// Marks what is in use and frees the rest. Returns about how much content only automatic
    /// snapshots keep.
    fn mark_and_sweep(self: &Arc<Self>) -> Result<u64> {
        let storage = &self.storage;
        let journal = self.storage.journal.as_ref();
        *self.barrier_states.lock() = Some(BTreeMap::new());
        let (data_end, log_end) = {
            let _no_compaction_in_progress = self.compacting.lock();
            (storage.data.seal(), journal.map_or(0, |journal| journal.log.seal()))
        };
        let newest = Ino(storage.numbers(0));
        let merge_bases = journal.map(Journal::merge_bases);
        storage.epoch.wait_for_guards()?;

        let mut marks = Marks::default();
        let chains = journal.map(Journal::chains);
        let mut lineages = Lineages::default();
        let mut for_undo = 0u64;
        for id in self.workspace_ids() {
            let workspace = match journal {
                Some(journal) => {
                    unless_deleted(self.load(id).map_err(|e| advise_deletion(e, journal, id)))?
                }
                None => self.loaded(id),
            };
            let Some(workspace) = workspace else { continue };
            // The lock waits for a fork in progress, which the barrier then reports.
            let state = workspace.0.state.upgradable_read().clone();
            self.mark_snapshots(&workspace, &state, &mut marks)?;
            marks.state(&state);
            lineages.add(id, &state);
            for_undo = for_undo.saturating_add(workspace.undo_bytes());
        }
        let views: Vec<_> = self.views.lock().iter().filter_map(Weak::upgrade).collect();
        views.iter().for_each(|view| marks.in_use(&view.state.read()));
        if let Some((journal, merge_bases)) = journal.zip(merge_bases) {
            let barrier_states = self.barrier_states.lock().clone().unwrap_or_default();
            let unneeded = lineages.unneeded(merge_bases, barrier_states.values().flatten());
            unless_full(storage.with_reserve(|| journal.set_merge_bases(unneeded.clone(), false)))?;
        }
        self.mark_merge_bases(&mut marks)?;
        forget_unused_pins(&mut marks, data_end)?;
        marks.pins(false);
        storage.epoch.wait_for_guards()?;

        let barrier_states = self.barrier_states.lock().take().unwrap_or_default();
        barrier_states.values().flatten().for_each(|state| marks.in_use(state));
        self.mark_merge_bases(&mut marks)?;
        for (index, unfollowed) in marks.unfollowed() {
            let mut unneeded = unfollowed.into_iter();
            unless_full(
                unneeded
                    .try_for_each(|ino| index.update_status(ino, None, |status| status.pin = None)),
            )?;
            unless_full(index.drop_unused(&marks.entries, newest))?;
        }
        marks.pins(true);
        if let Some((journal, mut chains)) = journal.zip(chains) {
            for id in self.remove_unused_indexes(journal, &chains, &marks)? {
                chains.remove(&id);
            }
            let records = reachable(journal, &chains, &marks.heads)?;
            // After this sync, no power cut can lead back to a state that needs what is swept.
            storage.sync_for_sweep()?;
            journal.log.sweep(records, log_end)?;
        }
        self.sweep_content(marks, data_end).map(|()| for_undo)
    }

    /// Frees the content below `data_end` that is not marked, or that is a copy of other content.
    fn sweep_content(&self, mut marks: Marks, data_end: u64) -> Result<()> {
        // Later content is left alone. It may not be durable, so no alias may lead to it.
        let is_sealed = |range: &BlobRange| range.address() < data_end;
        let mut live = marks.take_ranges();
        live.retain(is_sealed);
        let mut files = Vec::from_iter(std::mem::take(&mut marks.fragmented).into_values());
        files.retain(|file| file.extents().all(|it| it.1.stored().as_ref().is_some_and(is_sealed)));
        drop(marks);
        let aliases = duplicates::find(&self.storage, &live, files, self.examined.load(Relaxed))?;
        if self.storage.sweep(live, aliases, data_end)? {
            self.examined.store(data_end, Relaxed);
        }
        Ok(())
    }

    /// Marks the states of a workspace's snapshots. A damaged automatic snapshot is dropped, but a
    /// damaged named one is an error, because only its user may give it up.
    fn mark_snapshots(
        &self,
        workspace: &Workspace,
        state: &State,
        marks: &mut Marks,
    ) -> Result<()> {
        for SnapshotRecord { info, state_ref, .. } in
            state.tree.history.snapshots.values().map(|it| &**it)
        {
            match (self.mark_state_ref(state_ref, marks), &info.name) {
                (Err(error), None) if error.kind() == ErrorKind::Damaged => {
                    tracing::warn!("dropping an automatic snapshot: {error}");
                    let mut expire =
                        |mutation: &mut Mutation<'_>| Ok(mutation.drop_snapshot(info.number, 0)?);
                    workspace
                        .try_mutate(None, &mut expire, &BaseVersions::new())
                        .map_err(|_| error)?;
                }
                (Err(error), Some(name)) if error.kind() == ErrorKind::Damaged => {
                    return Err(advice(
                        &error,
                        &format!("{}@{name}", workspace.name().unwrap_or_default()),
                    ));
                }
                (outcome, _) => outcome?,
            }
        }
        Ok(())
    }

    fn mark_state_ref(&self, state_ref: &StateRef, marks: &mut Marks) -> Result<()> {
        if state_ref.at.is_none_or(|at| !marks.heads.contains(&at)) {
            marks.past(&*self.load_state(state_ref)?);
            marks.heads.extend(state_ref.at);
        }
        Ok(())
    }

    /// Marks the merge bases. A damaged one is dropped, and a merge then starts from an earlier
    /// one.
    fn mark_merge_bases(&self, marks: &mut Marks) -> Result<()> {
        let Some(journal) = &self.storage.journal else { return Ok(()) };
        for at in journal.merge_bases() {
            match self
                .mark_state_ref(&StateRef { order: at.address, at: Some(at), state: None }, marks)
            {
                Err(error) if error.kind() == ErrorKind::Damaged => {
                    self.storage.with_reserve(|| journal.set_merge_bases(vec![at], false))?;
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// Removes the chains of the indexes that no state uses, and returns their ids.
    fn remove_unused_indexes(
        &self,
        journal: &Journal,
        chains: &OrdMap<ChainId, Chain>,
        marks: &Marks,
    ) -> Result<Vec<ChainId>> {
        self.states.clear();
        let mut loaded = self.indexes.lock();
        loaded.retain(|_, index| index.strong_count() > 0);
        let is_used = |id| marks.indexes.contains_key(id) || loaded.contains_key(id);
        let unused = chains.iter().filter(|(id, chain)| chain.info.is_none() && !is_used(*id));
        let remove =
            |id| unless_full(self.storage.with_reserve(|| journal.remove(id)).map(|()| id));
        unused.filter_map(|(&id, _)| remove(id).transpose()).collect()
    }
}

/// Forgets each pin below `data_end` that no marked file uses in full.
fn forget_unused_pins(marks: &mut Marks, data_end: u64) -> Result<()> {
    let indexes = Vec::from_iter(marks.indexes.values().cloned());
    let is_used_in_full = marks.whole_blobs();
    for index in indexes {
        unless_full(index.forget_pins(|pin| pin.address >= data_end || is_used_in_full(pin)))?;
    }
    Ok(())
}

/// Returns the records of all chains, and those that lead to `heads`.
fn reachable(
    journal: &Journal,
    chains: &OrdMap<ChainId, Chain>,
    heads: &HashSet<Span>,
) -> Result<Vec<Range<u64>>> {
    let mut records = HashSet::new();
    let mut window = ReadWindow::default();
    let chains = chains.iter().map(|(&id, chain)| (id, chain.head));
    for (id, mut next) in chains.chain(heads.iter().map(|&head| (0, Some(head)))) {
        while let Some(span) = next.filter(|&span| records.insert(span)) {
            next = journal
                .previous(span, &mut window)
                .map_err(|error| advise_deletion(error, journal, id))?;
        }
    }
    Ok(records.into_iter().map(|span| span.address..span.address + span.len).collect())
}
