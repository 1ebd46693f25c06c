//! Collection: marks what workspaces refer to and sweeps the rest, while they stay in use.
//!
//! Only addresses and index entries from before the start are swept. Such content can reach a state later in two
//! ways: from another state, by a fork or an import, or from a pin in the index. The first is
//! witnessed, and pins are either marked or forgotten. After a wait for the operations that began
//! earlier, nothing that is unmarked can be reached.

use std::{
    collections::HashSet,
    ops::Range,
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
};

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::{Keeper, marks::Marks, points::Lineages};
use crate::{
    Error, ErrorKind, Ino, Result, Workspace,
    index::Index,
    storage::{Blob, Chain, ChainId, Journal, Span, Window},
    tree::{Bases, Moment, State, Taken, Txn},
};

/// The length of the store's files around a collection, in bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Collected {
    /// Before it.
    pub before: u64,
    /// After it.
    pub after: u64,
    /// About how much of that only automatic snapshots keep.
    pub for_undo: u64,
}

/// A workspace that is deleted meanwhile needs nothing.
fn unless_deleted<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Stale => Ok(None),
        other => other.map(Some),
    }
}

/// What finds no room for its record is kept until the next collection.
fn unless_full<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NoSpace => Ok(None),
        other => other.map(Some),
    }
}

/// Nobody can tell what a damaged workspace refers to, so nothing is freed while it exists.
fn advise(error: Error, journal: &Journal, id: ChainId) -> Error {
    match journal.chain(id).ok().and_then(|chain| chain.about) {
        Some(about) if error.kind() == ErrorKind::Damaged => advice(&error, &about.name),
        _ => error,
    }
}

fn advice(error: &Error, name: &str) -> Error {
    let advice = format!("nothing is freed that {name} might need, so delete {name} first");
    Error::new(ErrorKind::Damaged, format!("{error}; {advice}"))
}

impl Keeper {
    /// Blocks. The caller holds no guard.
    pub fn collect(self: &Arc<Self>) -> Result<Collected> {
        let _turn = self.collecting.lock();
        let before = self.storage.size()?;
        self.states.clear();
        let outcome = self.fold_wasteful().and_then(|()| {
            let churn = self.storage.churn.swap(0, Relaxed);
            self.storage.room.ran_out.store(false, Relaxed);
            let outcome = match self.mark_and_sweep() {
                Err(error) if error.kind() == ErrorKind::Damaged => {
                    self.rewrite_damaged().and_then(|()| self.mark_and_sweep())
                }
                outcome => outcome,
            };
            outcome.inspect_err(|_| _ = self.storage.churn.fetch_add(churn, Relaxed))
        });
        *self.witnessed.lock() = None;
        self.states.clear();
        let for_undo = outcome.map_err(|error| error.within("cannot free space"))?;
        if self.storage.journal.is_some() {
            self.storage.room.restock();
        }
        let after = self.storage.size()?;
        self.upkeep.measured(after, self.storage.written());
        Ok(Collected { before, after, for_undo: for_undo.min(after) })
    }

    fn workspace_ids(&self) -> Vec<ChainId> {
        match &self.storage.journal {
            Some(journal) => {
                journal.chains().into_iter().filter(|c| c.1.about.is_some()).map(|c| c.0).collect()
            }
            None => self.loaded_ids(),
        }
    }

    fn loaded_indexes(&self) -> Vec<Arc<Index>> {
        self.indexes.lock().values().filter_map(Weak::upgrade).collect()
    }

    /// A fold that cannot be made is left out.
    fn fold_wasteful(self: &Arc<Self>) -> Result<()> {
        let Some(journal) = &self.storage.journal else { return Ok(()) };
        let is_due = |id| journal.chain(id).is_ok_and(|chain| chain.is_wasteful());
        for id in self.workspace_ids().into_iter().filter(|&id| is_due(id)) {
            let _ = self.load(id).and_then(|loaded| self.fold_if(&loaded, Chain::is_wasteful));
        }
        for index in self.loaded_indexes().into_iter().filter(|index| is_due(index.id)) {
            let _ = self.prepare_fold(&journal.chain(index.id)?).and_then(|()| index.fold(journal));
        }
        Ok(())
    }

    /// Saves again what is damaged on disk and still whole in memory.
    fn rewrite_damaged(&self) -> Result<()> {
        let Some(journal) = &self.storage.journal else { return Ok(()) };
        let is_damaged = |chain: &Chain| journal.read_back(chain.head, |_| None::<()>).is_err();
        for workspace in self.loaded_ids().into_iter().filter_map(|id| self.loaded(id)) {
            unless_deleted(self.fold_if(&workspace, is_damaged))?;
        }
        for index in self.loaded_indexes() {
            let chain = journal.chain(index.id)?;
            if is_damaged(&chain) {
                self.prepare_fold(&chain).and_then(|()| index.fold(journal))?;
            }
        }
        Ok(())
    }

    /// Returns about how much content only automatic snapshots keep.
    fn mark_and_sweep(self: &Arc<Self>) -> Result<u64> {
        let (storage, journal) = (&self.storage, self.storage.journal.as_ref());
        *self.witnessed.lock() = Some(Vec::new());
        let (data_end, log_end) = {
            let _no_fold_straddles = self.folding.lock();
            (storage.data.seal(), journal.map_or(0, |journal| journal.log.seal()))
        };
        let (newest, points) = (Ino(storage.numbers(0)), journal.map(Journal::points));
        storage.epoch.outwait()?;

        let (mut marks, chains) = (Marks::default(), journal.map(Journal::chains));
        let (mut lineages, mut for_undo) = (Lineages::default(), 0u64);
        for id in self.workspace_ids() {
            let workspace = match journal {
                Some(journal) => unless_deleted(self.load(id).map_err(|e| advise(e, journal, id)))?,
                None => self.loaded(id),
            };
            let Some(workspace) = workspace else { continue };
            // Waits for a fork that is being taken, which is then witnessed.
            let state = workspace.0.state.upgradable_read().clone();
            self.mark_snapshots(&workspace, &state, &mut marks)?;
            marks.state(&state);
            lineages.add(id, &state);
            for_undo = for_undo.saturating_add(workspace.undo_bytes());
        }
        let views: Vec<_> = self.views.lock().iter().filter_map(Weak::upgrade).collect();
        views.iter().for_each(|view| marks.in_use(&view.state.read()));
        if let Some((journal, points)) = journal.zip(points) {
            let witnessed = self.witnessed.lock().clone();
            let spare = lineages.spare(points, witnessed.iter().flatten());
            unless_full(storage.insist(|| journal.set_points(spare.clone(), false)))?;
        }
        self.mark_points(&mut marks)?;
        for index in marks.indexes.values() {
            let is_wanted =
                |pin: Blob| pin.address >= data_end || marks.whole.contains(&pin.address);
            unless_full(index.forget_pins(is_wanted))?;
        }
        marks.pins(false);
        storage.epoch.outwait()?;

        let witnessed = self.witnessed.lock().take();
        witnessed.iter().flatten().for_each(|state| marks.in_use(state));
        self.mark_points(&mut marks)?;
        for (index, unfollowed) in marks.unfollowed() {
            let mut spare = unfollowed.into_iter();
            unless_full(
                spare.try_for_each(|ino| index.learn(ino, None, |facts| facts.pin = None)),
            )?;
            unless_full(index.drop_unused(&marks.entries, newest))?;
        }
        marks.pins(true);
        if let Some((journal, mut chains)) = journal.zip(chains) {
            for id in self.remove_unused_indexes(journal, &chains, &marks)? {
                chains.remove(&id);
            }
            let records = reachable(journal, &chains, &marks.heads)?;
            // No power cut may now lead back to a state that needs what is swept.
            storage.sync()?;
            journal.log.sweep(records, log_end)?;
        }
        storage.data.sweep(marks.ranges.into_iter().collect(), data_end).map(|()| for_undo)
    }

    /// An automatic snapshot that is damaged expires. A named one is for its user to give up.
    fn mark_snapshots(
        &self,
        workspace: &Workspace,
        state: &State,
        marks: &mut Marks,
    ) -> Result<()> {
        for Taken { about, moment, .. } in state.tree.history.snapshots.values().map(|it| &**it) {
            match (self.mark_moment(moment, marks), &about.name) {
                (Err(error), None) if error.kind() == ErrorKind::Damaged => {
                    tracing::warn!("dropping an automatic snapshot: {error}");
                    let mut expire = |txn: &mut Txn<'_>| Ok(txn.drop_snapshot(about.number, 0)?);
                    workspace.attempt(None, &mut expire, &Bases::new()).map_err(|_| error)?;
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

    fn mark_moment(&self, moment: &Moment, marks: &mut Marks) -> Result<()> {
        if moment.at.is_none_or(|at| !marks.heads.contains(&at)) {
            marks.past(&*self.recall(moment)?);
            marks.heads.extend(moment.at);
        }
        Ok(())
    }

    /// A point that is damaged is given up, and a merge then starts from an earlier one.
    fn mark_points(&self, marks: &mut Marks) -> Result<()> {
        let Some(journal) = &self.storage.journal else { return Ok(()) };
        for at in journal.points() {
            match self.mark_moment(&Moment { order: at.address, at: Some(at), state: None }, marks)
            {
                Err(error) if error.kind() == ErrorKind::Damaged => {
                    self.storage.insist(|| journal.set_points(vec![at], false))?;
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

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
        let unused = chains.iter().filter(|(id, chain)| chain.about.is_none() && !is_used(*id));
        let remove = |id| unless_full(self.storage.insist(|| journal.remove(id)).map(|()| id));
        unused.filter_map(|(&id, _)| remove(id).transpose()).collect()
    }
}

/// The records of all chains, and those that lead to `heads`.
fn reachable(
    journal: &Journal,
    chains: &OrdMap<ChainId, Chain>,
    heads: &HashSet<Span>,
) -> Result<Vec<Range<u64>>> {
    let (mut records, mut window) = (HashSet::new(), Window::default());
    let chains = chains.iter().map(|(&id, chain)| (id, chain.head));
    for (id, mut next) in chains.chain(heads.iter().map(|&head| (0, Some(head)))) {
        while let Some(span) = next.filter(|&span| records.insert(span)) {
            next = journal.read(span, &mut window).map_err(|error| advise(error, journal, id))?.1;
        }
    }
    Ok(records.into_iter().map(|span| span.address..span.address + span.len).collect())
}
