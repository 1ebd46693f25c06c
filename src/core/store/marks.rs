//! What a collection has found to be in use: stored content, index entries and records.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Range,
    sync::Arc,
};

use imbl::{OrdMap, ordmap::DiffItem};

use crate::{
    Ino,
    index::Index,
    storage::{ChainId, Span},
    tree::{Backing, Body, Extent, Layer, Leaves, Slot, State},
};

#[derive(Default)]
pub(super) struct Marks {
    pub ranges: HashSet<Range<u64>>,
    /// The blobs that some file has whole.
    pub whole: HashSet<u64>,
    /// The entries of an index that a node names.
    pub entries: HashSet<Ino>,
    /// Those that a file only began as, which needs their paths and not their content.
    origins: HashSet<Ino>,
    /// The last records of the states that are no chain's head.
    pub heads: HashSet<Span>,
    pub indexes: BTreeMap<ChainId, Arc<Index>>,
    /// For each index, the frozen entries that show by themselves in no state so far.
    hidden: HashMap<ChainId, Vec<Ino>>,
    /// The layers marked last. Forks share most of theirs, so only differences are gone through.
    last: [Layer; 2],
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

fn body(slot: &Slot) -> Option<&Body> {
    slot.0.as_ref().map(|node| &node.body)
}

impl Marks {
    /// A workspace's present state, without its snapshots.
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
            .extend(history.drafts.iter().flat_map(|all| all.iter().map(|(root, _)| *root)));
    }

    /// A state that was just made or recalled, so that its record is still there.
    pub fn in_use(&mut self, state: &State) {
        self.heads.extend(state.at);
        self.state(state);
    }

    /// An earlier state, whose own history no longer counts.
    pub fn past(&mut self, state: &State) {
        let points = state.tree.lineage.values().filter_map(|point| point.state.as_deref());
        points.chain([state]).for_each(|state| self.tree(state));
    }

    fn tree(&mut self, State { tree, index, .. }: &State) {
        self.indexes.insert(index.id, index.clone());
        let frozen = || {
            let facts = index.known().facts.into_iter();
            facts
                .filter(|(_, facts)| facts.frozen && facts.pin.is_some())
                .map(|(ino, _)| ino)
                .collect()
        };
        self.hidden.entry(index.id).or_insert_with(frozen).retain(|ino| {
            let is_covered = tree.base.contains_key(ino) && tree.live.contains_key(ino);
            is_covered || !index.find(*ino).is_ok_and(|found| found.home().is_some())
        });
        self.entries.extend(tree.mappings.values());
        for dispute in tree.disputes.values() {
            dispute.ours.iter().chain([&dispute.theirs]).for_each(|leaves| self.leaves(leaves));
        }
        let layers = [tree.base.clone(), tree.live.clone()];
        let last = std::mem::replace(&mut self.last, layers.clone());
        for (old, new) in last.iter().zip(&layers).flat_map(|(old, new)| additions(old, new)) {
            body(new).into_iter().for_each(|new| self.body(new, old.and_then(body)));
        }
    }

    fn leaves(&mut self, leaves: &Leaves) {
        leaves.values().for_each(|leaf| self.body(&leaf.body, None));
    }

    /// `marked` is a body that is marked already.
    fn body(&mut self, body: &Body, marked: Option<&Body>) {
        match body {
            Body::Follows(entry) => drop(self.entries.insert(*entry)),
            Body::Dir(dir) => self.entries.extend(dir.lower),
            Body::File(new) => {
                let none = OrdMap::new();
                let old = if let Some(Body::File(old)) = marked { &old.later } else { &none };
                let later = additions(old, &new.later).map(|(_, &extent)| extent);
                new.first().into_iter().chain(later).for_each(|extent| self.extent(extent));
                self.origins.extend(new.origin);
            }
            Body::Symlink(_) | Body::Special(..) => {}
        }
    }

    /// For each index, the frozen entries whose content no state can show.
    pub fn unfollowed(&mut self) -> Vec<(Arc<Index>, Vec<Ino>)> {
        let spare = |(id, index): (&ChainId, &Arc<Index>)| {
            let hidden = self.hidden.get(id).into_iter().flatten().copied();
            (index.clone(), hidden.filter(|ino| !self.entries.contains(ino)).collect())
        };
        let all = self.indexes.iter().map(spare).collect();
        self.entries.extend(self.origins.drain());
        all
    }

    pub fn pins(&mut self, with_frozen: bool) {
        for index in self.indexes.values().cloned().collect::<Vec<_>>() {
            let facts = index.known().facts;
            let pins =
                facts.values().filter(|it| with_frozen || !it.frozen).filter_map(|it| it.pin);
            pins.for_each(|pin| self.extent(Extent::whole(pin.1)));
        }
    }

    fn extent(&mut self, extent: Extent) {
        match extent.backing {
            Backing::Source(entry, _) => drop(self.entries.insert(entry)),
            Backing::Stored(blob) => {
                self.ranges.extend(blob.footprint(extent.offset, extent.len));
                if extent.len == blob.len {
                    self.whole.insert(blob.address);
                }
            }
        }
    }
}
