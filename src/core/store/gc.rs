//! Collection: marks what workspaces refer to and sweeps the rest, while they stay in use.
//!
//! Only addresses from before the start are swept. Such content can reach a state later in two
//! ways: from another state, by a fork or an import, or from a pin in the index. The first is
//! witnessed, and pins are either marked or forgotten. After a wait for the operations that began
//! earlier, nothing that is unmarked can be reached.

use std::{
    collections::{BTreeMap, HashSet},
    ops::Range,
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
};

use imbl::{OrdMap, ordmap::DiffItem};
use serde::{Deserialize, Serialize};

use super::Keeper;
use crate::{
    Error, ErrorKind, Result,
    index::Index,
    storage::{Blob, Chain, ChainId, Journal, Window},
    tree::{Backing, Body, Content, Extent, Layer, Slot, State},
};

/// The length of the store's files around a collection, in bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Collected {
    /// Before it.
    pub before: u64,
    /// After it.
    pub after: u64,
}

#[derive(Default)]
struct Marks {
    ranges: HashSet<Range<u64>>,
    /// The blobs that some file has whole.
    whole: HashSet<u64>,
    /// The layers marked last. Forks share most of theirs, so only differences are gone through.
    last: [Layer; 2],
    generations: BTreeMap<ChainId, Arc<Index>>,
}

fn content(slot: &Slot) -> Option<&Content> {
    if let Body::File(content) = &slot.0.as_ref()?.body { Some(content) } else { None }
}

/// The values of `new` that `old` lacks, each with the one that it replaces.
fn additions<'a, K: Ord, V: PartialEq>(
    old: &'a OrdMap<K, V>,
    new: &'a OrdMap<K, V>,
) -> impl Iterator<Item = (Option<&'a V>, &'a V)> {
    old.diff(new).filter_map(|item| match item {
        DiffItem::Add(_, new) => Some((None, new)),
        DiffItem::Update { old, new } => Some((Some(old.1), new.1)),
        DiffItem::Remove(..) => None,
    })
}

impl Marks {
    fn state(&mut self, state: &State) {
        self.generations.insert(state.index.id, state.index.clone());
        let layers = [state.tree.base.clone(), state.tree.live.clone()];
        let (last, none) = (std::mem::replace(&mut self.last, layers.clone()), OrdMap::new());
        for (old, new) in last.iter().zip(&layers).flat_map(|(old, new)| additions(old, new)) {
            let Some(new) = content(new) else { continue };
            let old = old.and_then(content).map_or(&none, |old| &old.later);
            let later = additions(old, &new.later).map(|(_, &extent)| extent);
            new.first().into_iter().chain(later).for_each(|extent| self.extent(extent));
        }
    }

    fn pins(&mut self) {
        for index in self.generations.values().cloned().collect::<Vec<_>>() {
            let facts = index.known().facts;
            facts.values().filter_map(|f| f.pin).for_each(|pin| self.extent(Extent::whole(pin.1)));
        }
    }

    fn extent(&mut self, extent: Extent) {
        if let Backing::Stored(blob) = extent.backing {
            self.ranges.extend(blob.footprint(extent.offset, extent.len));
            if extent.len == blob.len {
                self.whole.insert(blob.address);
            }
        }
    }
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
        Some(about) if error.kind() == ErrorKind::Damaged => {
            let name = &about.name;
            let advice = format!("nothing is freed that {name} might need, so delete {name} first");
            Error::new(ErrorKind::Damaged, format!("{error}; {advice}"))
        }
        _ => error,
    }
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
        outcome.map_err(|error| error.within("cannot free space"))?;
        if self.storage.journal.is_some() {
            self.storage.room.restock();
        }
        let after = self.storage.size()?;
        self.upkeep.measured(after, self.storage.written());
        Ok(Collected { before, after })
    }

    fn workspace_ids(&self) -> Vec<ChainId> {
        match &self.storage.journal {
            Some(journal) => {
                journal.chains().into_iter().filter(|c| c.1.about.is_some()).map(|c| c.0).collect()
            }
            None => self.loaded_ids(),
        }
    }

    fn loaded_generations(&self) -> Vec<Arc<Index>> {
        self.generations.lock().values().filter_map(Weak::upgrade).collect()
    }

    /// A fold that cannot be made is left out.
    fn fold_wasteful(self: &Arc<Self>) -> Result<()> {
        let Some(journal) = &self.storage.journal else { return Ok(()) };
        let is_due = |id| journal.chain(id).is_ok_and(|chain| chain.is_wasteful());
        for id in self.workspace_ids().into_iter().filter(|&id| is_due(id)) {
            let _ = self.load(id).and_then(|loaded| self.fold_if(&loaded, Chain::is_wasteful));
        }
        for index in self.loaded_generations().into_iter().filter(|index| is_due(index.id)) {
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
        for index in self.loaded_generations() {
            let chain = journal.chain(index.id)?;
            if is_damaged(&chain) {
                self.prepare_fold(&chain).and_then(|()| index.fold(journal))?;
            }
        }
        Ok(())
    }

    fn mark_and_sweep(self: &Arc<Self>) -> Result<()> {
        let (storage, journal) = (&self.storage, self.storage.journal.as_ref());
        *self.witnessed.lock() = Some(Vec::new());
        let (data_end, log_end) = {
            let _no_fold_straddles = self.folding.lock();
            (storage.data.seal(), journal.map_or(0, |journal| journal.log.seal()))
        };
        storage.epoch.outwait()?;

        let (mut marks, chains) = (Marks::default(), journal.map(Journal::chains));
        for id in self.workspace_ids() {
            let workspace = match journal {
                Some(journal) => unless_deleted(self.load(id).map_err(|e| advise(e, journal, id)))?,
                None => self.loaded(id),
            };
            // Waits for a fork that is being taken, which is then witnessed.
            let state = workspace.map(|workspace| workspace.0.state.upgradable_read().clone());
            state.inspect(|state| marks.state(state));
        }
        for index in marks.generations.values() {
            let is_wanted =
                |pin: Blob| pin.address >= data_end || marks.whole.contains(&pin.address);
            unless_full(index.forget_pins(is_wanted))?;
        }
        marks.pins();
        storage.epoch.outwait()?;

        let witnessed = self.witnessed.lock().take();
        witnessed.iter().flatten().for_each(|state| marks.state(state));
        marks.pins();
        if let Some((journal, mut chains)) = journal.zip(chains) {
            for id in self.remove_unused_generations(journal, &chains, &marks)? {
                chains.remove(&id);
            }
            let records = reachable(journal, &chains)?;
            // No power cut may now lead back to a state that needs what is swept.
            storage.sync()?;
            journal.log.sweep(records, log_end)?;
        }
        storage.data.sweep(marks.ranges.into_iter().collect(), data_end)
    }

    fn remove_unused_generations(
        &self,
        journal: &Journal,
        chains: &OrdMap<ChainId, Chain>,
        marks: &Marks,
    ) -> Result<Vec<ChainId>> {
        self.states.clear();
        let mut loaded = self.generations.lock();
        loaded.retain(|_, index| index.strong_count() > 0);
        let is_used = |id| marks.generations.contains_key(id) || loaded.contains_key(id);
        let unused = chains.iter().filter(|(id, chain)| chain.about.is_none() && !is_used(*id));
        let remove = |id| unless_full(self.storage.insist(|| journal.remove(id)).map(|()| id));
        unused.filter_map(|(&id, _)| remove(id).transpose()).collect()
    }
}

/// The records of all chains.
fn reachable(journal: &Journal, chains: &OrdMap<ChainId, Chain>) -> Result<Vec<Range<u64>>> {
    let (mut records, mut window) = (HashSet::new(), Window::default());
    for (&id, chain) in chains {
        let mut next = chain.head;
        while let Some(span) = next.filter(|&span| records.insert(span)) {
            next = journal.read(span, &mut window).map_err(|error| advise(error, journal, id))?.1;
        }
    }
    Ok(records.into_iter().map(|span| span.address..span.address + span.len).collect())
}
