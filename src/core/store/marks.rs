//! What a garbage collection has found to be in use: stored content, index entries and records.

use std::{
    any::Any,
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use imbl::{OrdMap, ordmap::DiffItem};

use crate::{
    Ino,
    index::Index,
    storage::{Blob, BlobRange, ChainId, Span},
    tree::{Backing, Body, Content, Extent, Layer, Leaves, Slot, State, Tree},
};

/// The result of the mark phase so far.
#[derive(Default)]
pub(super) struct Marks {
    /// The stored content that is in use. Only the first `sorted` ranges are sorted and distinct.
    ranges: Vec<BlobRange>,
    sorted: usize,
    /// The files that are in the store but not in one blob, by their size and their first extent.
    pub fragmented: HashMap<(u64, Option<BlobRange>), Content>,
    /// The entries of an index that a node names.
    pub entries: HashSet<Ino>,
    /// The entries that a file only began as. Their paths are needed, but not their content.
    origins: HashSet<Ino>,
    /// The last records of the states that are no chain's head.
    pub heads: HashSet<Span>,
    pub indexes: BTreeMap<ChainId, Arc<Index>>,
    /// For each index, the frozen entries that no state so far shows through a listing.
    hidden: HashMap<ChainId, HashSet<Ino>>,
    /// The layers that were marked last. Forks share most of their nodes, so only the differences
    /// are visited.
    last: [Layer; 2],
    /// The index of those layers.
    last_index: Option<ChainId>,
    /// The parts that many states share and that are marked already, by their address. Holding each
    /// one keeps its address from being used again.
    shared: HashMap<*const (), Arc<dyn Any>>,
}

/// Returns the values of `new` that `old` lacks, each with the one that it replaces.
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

/// Returns the numbers that `old` has and `new` lacks.
fn removals<'a>(old: &'a Layer, new: &'a Layer) -> impl Iterator<Item = Ino> {
    old.diff(new).filter_map(|item| match item {
        DiffItem::Remove(&ino, _) => Some(ino),
        _ => None,
    })
}

fn body(slot: &Slot) -> Option<&Body> {
    slot.0.as_ref().map(|node| &node.body)
}

impl Marks {
    /// Returns whether this is the first call for a shared part.
    fn is_first_visit<T: Any>(&mut self, part: &Arc<T>) -> bool {
        self.shared.insert(Arc::as_ptr(part).cast(), part.clone()).is_none()
    }

    /// Marks a workspace's present state, without its snapshots.
    pub fn state(&mut self, state: &State) {
        self.past(state);
        let history = &state.tree.history;
        if let Some(record) = &history.applied
            && self.is_first_visit(record)
        {
            self.entries.extend(record.targets.values());
            [&record.before, &record.after].into_iter().for_each(|leaves| self.leaves(leaves));
        }
        if let Some(extra) = &history.extra_roots
            && self.is_first_visit(extra)
        {
            self.entries.extend(&extra.sources);
            extra.leaves.iter().for_each(|leaves| self.leaves(leaves));
        }
        self.entries
            .extend(history.temp_files.iter().flat_map(|all| all.iter().map(|(root, _)| *root)));
    }

    /// Marks a state that was just made or loaded, together with its record, which still exists.
    pub fn in_use(&mut self, state: &State) {
        self.heads.extend(state.at);
        self.state(state);
    }

    /// Marks an earlier state, whose own history no longer counts.
    pub fn past(&mut self, state: &State) {
        for merge_base in state.tree.lineage.values().filter_map(|it| it.state.as_ref()) {
            if self.is_first_visit(merge_base) {
                self.tree(merge_base);
            }
        }
        self.tree(state);
    }

    fn tree(&mut self, State { tree, index, .. }: &State) {
        self.indexes.insert(index.id, index.clone());
        self.reveal(tree, index);
        self.entries.extend(tree.mappings.values());
        for stored in tree.stored_conflicts.values() {
            if self.is_first_visit(stored) {
                stored.ours.iter().chain([&stored.theirs]).for_each(|leaves| self.leaves(leaves));
            }
        }
        let layers = [tree.base.clone(), tree.live.clone()];
        let last = std::mem::replace(&mut self.last, layers.clone());
        for (old, new) in last.iter().zip(&layers).flat_map(|(old, new)| additions(old, new)) {
            if let Some(new) = body(new) {
                self.body(new, old.and_then(body));
            }
        }
    }

    /// Takes the frozen entries that `tree` shows through a listing out of the hidden ones.
    fn reveal(&mut self, tree: &Tree, index: &Index) {
        let frozen = || {
            let status = index.data().status.into_iter();
            status
                .filter(|(_, status)| status.frozen && status.pin.is_some())
                .map(|(ino, _)| ino)
                .collect()
        };
        let is_shown = |ino: &Ino| {
            let is_covered = tree.base.contains_key(ino) && tree.live.contains_key(ino);
            !is_covered && index.find(*ino).is_ok_and(|found| found.listed_in().is_some())
        };
        let hidden = self.hidden.entry(index.id).or_insert_with(frozen);
        if self.last_index.replace(index.id) != Some(index.id) {
            hidden.retain(|ino| !is_shown(ino));
        } else if !hidden.is_empty() {
            // The last layers covered all listed entries that are still hidden.
            let layers = self.last.iter().zip([&tree.base, &tree.live]);
            for ino in layers.flat_map(|(old, new)| removals(old, new)) {
                if hidden.contains(&ino) && is_shown(&ino) {
                    hidden.remove(&ino);
                }
            }
        }
    }

    fn leaves(&mut self, leaves: &Leaves) {
        leaves.values().for_each(|leaf| self.body(&leaf.body, None));
    }

    /// Marks a node's content. What it shares with `marked`, which is marked already, is skipped.
    fn body(&mut self, body: &Body, marked: Option<&Body>) {
        match body {
            Body::Follows(entry) => drop(self.entries.insert(*entry)),
            Body::Dir(dir) => self.entries.extend(dir.lower),
            Body::File(new) => {
                let old =
                    if let Some(Body::File(old)) = marked { old.later() } else { OrdMap::new() };
                let later = new.later();
                let added = additions(&old, &later).map(|(_, &extent)| extent);
                new.first().into_iter().chain(added).for_each(|extent| self.extent(extent));
                self.origins.extend(new.origin);
                if new.stored() > 0 && new.stored() == new.used() && new.as_blob().is_none() {
                    let first = new.extents().next().and_then(|(_, extent)| extent.stored());
                    self.fragmented.insert((new.size, first), new.clone());
                }
            }
            Body::Symlink(_) | Body::Special(..) => {}
        }
    }

    /// Returns, for each index, the frozen entries whose content no state can show.
    pub fn unfollowed(&mut self) -> Vec<(Arc<Index>, Vec<Ino>)> {
        let spare = |(id, index): (&ChainId, &Arc<Index>)| {
            let hidden = self.hidden.get(id).into_iter().flatten().copied();
            (index.clone(), hidden.filter(|ino| !self.entries.contains(ino)).collect())
        };
        let all = self.indexes.iter().map(spare).collect();
        self.entries.extend(self.origins.drain());
        all
    }

    /// Marks the pins of all indexes. Those of frozen files count only `with_frozen`.
    pub fn pins(&mut self, with_frozen: bool) {
        for index in self.indexes.values().cloned().collect::<Vec<_>>() {
            let status = index.data().status;
            let pins =
                status.values().filter(|it| with_frozen || !it.frozen).filter_map(|it| it.pin);
            pins.for_each(|pin| self.extent(Extent::whole(pin.1)));
        }
    }

    fn extent(&mut self, extent: Extent) {
        match extent.backing {
            Backing::Source(entry, _) => drop(self.entries.insert(entry)),
            Backing::Stored(_) => self.ranges.extend(extent.stored()),
        }
        if self.ranges.len() > (2 * self.sorted).max(1 << 16) {
            self.sort();
        }
    }

    fn sort(&mut self) {
        if self.sorted < self.ranges.len() {
            self.ranges.sort_unstable();
            self.ranges.dedup();
            self.sorted = self.ranges.len();
        }
    }

    /// Returns a test for whether some file that is marked so far uses a blob in full.
    pub fn whole_blobs(&mut self) -> impl Fn(Blob) -> bool {
        self.sort();
        |blob| self.ranges.binary_search(&blob.range(0, blob.len)).is_ok()
    }

    /// Returns the stored content that is in use, sorted by address.
    pub fn take_ranges(&mut self) -> Vec<BlobRange> {
        self.sort();
        self.sorted = 0;
        std::mem::take(&mut self.ranges)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Workspace;

    #[tokio::test]
    async fn forks_that_write_in_turns_during_a_collection_are_marked_once_for_each_write() {
        const FILES: usize = 100;
        let base = Workspace::new();
        base.write("shared", "content").await.unwrap();
        let forks = [base.fork().await.unwrap(), base.fork().await.unwrap()];
        let store = &base.0.store;
        *store.barrier_states.lock() = Some(BTreeMap::new());
        for number in 0..FILES {
            for fork in &forks {
                fork.write(format!("{number}"), "content").await.unwrap();
                store.gc_barrier(fork.id(), &fork.state().unwrap());
            }
        }

        let mut marks = Marks::default();
        let states = store.barrier_states.lock().take().unwrap();
        states.values().flatten().for_each(|state| marks.in_use(state));
        assert_eq!(marks.ranges.len(), 2 * FILES + 1);
    }
}
