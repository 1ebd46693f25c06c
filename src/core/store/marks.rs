//! What a garbage collection has found to be in use: stored content, index entries and records.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use imbl::{OrdMap, ordmap::DiffItem};

use crate::{
    Ino,
    index::Index,
    storage::{Blob, BlobRange, ChainId, Span},
    tree::{Backing, Body, Content, Extent, Layer, Leaves, Slot, State},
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
    hidden: HashMap<ChainId, Vec<Ino>>,
    /// The layers that were marked last. Forks share most of their nodes, so only the differences
    /// are visited.
    last: [Layer; 2],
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

fn body(slot: &Slot) -> Option<&Body> {
    slot.0.as_ref().map(|node| &node.body)
}

impl Marks {
    /// Marks a workspace's present state, without its snapshots.
    pub fn state(&mut self, state: &State) {
        self.past(state);
        let history = &state.tree.history;
        if let Some(record) = &history.applied {
            self.entries.extend(record.targets.values());
            [&record.before, &record.after].into_iter().for_each(|leaves| self.leaves(leaves));
        }
        if let Some(extra) = &history.extra_roots {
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
        let merge_bases =
            state.tree.lineage.values().filter_map(|merge_base| merge_base.state.as_deref());
        merge_bases.chain([state]).for_each(|state| self.tree(state));
    }

    fn tree(&mut self, State { tree, index, .. }: &State) {
        self.indexes.insert(index.id, index.clone());
        let frozen = || {
            let status = index.data().status.into_iter();
            status
                .filter(|(_, status)| status.frozen && status.pin.is_some())
                .map(|(ino, _)| ino)
                .collect()
        };
        self.hidden.entry(index.id).or_insert_with(frozen).retain(|ino| {
            let is_covered = tree.base.contains_key(ino) && tree.live.contains_key(ino);
            is_covered || !index.find(*ino).is_ok_and(|found| found.listed_in().is_some())
        });
        self.entries.extend(tree.mappings.values());
        for stored in tree.stored_conflicts.values() {
            stored.ours.iter().chain([&stored.theirs]).for_each(|leaves| self.leaves(leaves));
        }
        let layers = [tree.base.clone(), tree.live.clone()];
        let last = std::mem::replace(&mut self.last, layers.clone());
        for (old, new) in last.iter().zip(&layers).flat_map(|(old, new)| additions(old, new)) {
            if let Some(new) = body(new) {
                self.body(new, old.and_then(body));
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
