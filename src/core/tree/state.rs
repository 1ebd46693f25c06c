//! All that a workspace is at one instant, and the edits that lead from one instant to the next.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use super::{Body, Dispute, Entry, Extent, History, HistoryEdit, Meta, Moment, Node, Place, View};
use crate::{
    Error, Ino, Name, Policy, Result, Timestamp, WorkspacePath,
    index::Index,
    storage::{ChainId, Span, Usage},
};

/// A changed node, or `None` for a source's node that was deleted.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Slot(pub Option<Arc<Node>>);

/// By identity, so that comparing two layers never looks inside a node.
impl PartialEq for Slot {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

/// The nodes that are not as the index has them.
pub(crate) type Layer = OrdMap<Ino, Slot>;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Side {
    /// What changes are measured against: the mappings, and the versions that writes began from.
    Base,
    /// What users see.
    Live,
}

#[derive(Clone, Default)]
pub(crate) struct Tree {
    pub index: ChainId,
    /// The root of the source at each path.
    pub mappings: OrdMap<WorkspacePath, Ino>,
    pub base: Layer,
    pub live: Layer,
    /// Files whose source had moved on from the version first read when they were changed.
    pub unsafe_bases: OrdSet<Ino>,
    /// Names that keep removed files alive for a client. No listing shows them.
    pub held: OrdMap<Place, Ino>,
    pub bytes: Usage,
    /// The stored bytes that the live layer has let go of so far.
    pub released: u64,
    pub disputes: OrdMap<WorkspacePath, Arc<Dispute>>,
    /// For each other workspace, the latest state of it that went into this one.
    pub lineage: OrdMap<ChainId, Moment>,
    pub history: History,
    pub policy: Policy,
    /// When the policy last changed.
    pub policy_time: Timestamp,
}

/// A tree with the index that it rests on.
#[derive(Clone)]
pub(crate) struct State {
    pub tree: Tree,
    pub index: Arc<Index>,
    /// A record at which replaying gives this tree.
    pub at: Option<Span>,
}

impl State {
    pub fn view(&self, side: Side) -> View<'_> {
        let layer = if side == Side::Base { &self.tree.base } else { &self.tree.live };
        View { layer, index: &self.index, rules: Default::default() }
    }

    pub fn live(&self) -> View<'_> {
        self.view(Side::Live)
    }
}

/// What the journal holds. Applying one consults neither a source, the index nor a clock.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Edit {
    /// With `None` the node is again what the index has, if anything.
    Slot(Side, Ino, Option<Slot>),
    Node(Side, Ino, NodeEdit),
    /// Gives the second file the content of the first.
    Share(Ino, Ino),
    Index(ChainId),
    Mapping(WorkspacePath, Option<Ino>),
    UnsafeBase(Ino, bool),
    Held(Place, Option<Ino>),
    /// Gives the base the very node that the live layer has, which makes comparing them free.
    Mirror(Ino),
    Released(u64),
    Dispute(WorkspacePath, Option<Arc<Dispute>>),
    Lineage(ChainId, Option<Moment>),
    History(HistoryEdit),
    Policy(Policy, Timestamp),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum NodeEdit {
    Meta(Meta),
    Body(Body),
    AddPlace(Place),
    RemovePlace(Place),
    Entry(Name, Option<Entry>),
    Lower(Option<Ino>),
    Write(u64, Extent),
    Resize(u64),
}

impl Tree {
    pub fn apply(&mut self, edit: Edit) -> Result<()> {
        let misfit = |ino: Ino| Error::damaged(format_args!("a record misfits node {}", ino.0));
        let stored =
            |slot: Option<&Slot>| slot.and_then(|s| s.0.as_ref()).map_or(0, |n| n.stored());
        match edit {
            Edit::Slot(side, ino, slot) => {
                let after = stored(slot.as_ref());
                let old = put(self.layer(side), ino, slot);
                self.count(side, stored(old.as_ref()), after, after);
            }
            Edit::Node(side, ino, edit) => {
                let node = self.layer(side).get_mut(&ino).and_then(|slot| slot.0.as_mut());
                let node = Arc::make_mut(node.ok_or_else(|| misfit(ino))?);
                let before = node.stored();
                let (written, is_new) = match edit {
                    NodeEdit::Write(_, extent) => (extent.len, false),
                    _ => (0, matches!(edit, NodeEdit::Body(_))),
                };
                node.apply(edit).ok_or_else(|| misfit(ino))?;
                let after = node.stored();
                self.count(side, before, after, if is_new { after } else { written });
            }
            Edit::Share(from, to) => {
                let node = self.live.get(&from).and_then(|slot| slot.0.as_ref());
                let body = node.ok_or_else(|| misfit(from))?.body.clone();
                self.apply(Edit::Node(Side::Live, to, NodeEdit::Body(body)))?;
            }
            Edit::Index(id) => self.index = id,
            Edit::Mapping(at, root) => drop(put(&mut self.mappings, at, root)),
            Edit::UnsafeBase(ino, true) => drop(self.unsafe_bases.insert(ino)),
            Edit::UnsafeBase(ino, false) => drop(self.unsafe_bases.remove(&ino)),
            Edit::Held(place, ino) => drop(put(&mut self.held, place, ino)),
            Edit::Mirror(ino) => {
                self.apply(Edit::Slot(Side::Base, ino, self.live.get(&ino).cloned()))?
            }
            Edit::Released(bytes) => self.released = bytes,
            Edit::Dispute(path, dispute) => drop(put(&mut self.disputes, path, dispute)),
            Edit::Lineage(id, moment) => drop(put(&mut self.lineage, id, moment)),
            Edit::Policy(policy, time) => (self.policy, self.policy_time) = (policy, time),
            Edit::History(edit) => self.history.apply(edit),
        }
        Ok(())
    }

    fn layer(&mut self, side: Side) -> &mut Layer {
        if side == Side::Base { &mut self.base } else { &mut self.live }
    }

    /// A node's stored bytes went from `before` to `after`, of which `new` are new.
    fn count(&mut self, side: Side, before: u64, after: u64, new: u64) {
        if side == Side::Live {
            self.released =
                self.released.saturating_add(before.saturating_sub(after.saturating_sub(new)));
        }
        let bytes = if side == Side::Base { &mut self.bytes.base } else { &mut self.bytes.live };
        *bytes = bytes.saturating_sub(before).saturating_add(after);
    }

    /// The edits that build this tree from nothing.
    pub fn edits(&self) -> impl Iterator<Item = Edit> {
        let live =
            self.live.iter().map(|(&ino, slot)| Edit::Slot(Side::Live, ino, Some(slot.clone())));
        let base = self.base.iter().map(|(&ino, slot)| match self.live.get(&ino) == Some(slot) {
            true => Edit::Mirror(ino),
            false => Edit::Slot(Side::Base, ino, Some(slot.clone())),
        });
        std::iter::once(Edit::Index(self.index))
            .chain(self.mappings.iter().map(|(at, &root)| Edit::Mapping(at.clone(), Some(root))))
            .chain(self.unsafe_bases.iter().map(|&ino| Edit::UnsafeBase(ino, true)))
            .chain(self.held.iter().map(|(place, &ino)| Edit::Held(place.clone(), Some(ino))))
            .chain(live)
            .chain(base)
            .chain([
                Edit::Released(self.released),
                Edit::Policy(self.policy.clone(), self.policy_time),
            ])
            .chain(self.disputes.iter().map(|(at, it)| Edit::Dispute(at.clone(), Some(it.clone()))))
            .chain(self.lineage.iter().map(|(&id, moment)| Edit::Lineage(id, Some(moment.clone()))))
            .chain(self.history.edits().map(Edit::History))
    }
}

pub(super) fn put<K: Ord + Clone, V: Clone>(
    map: &mut OrdMap<K, V>,
    key: K,
    value: Option<V>,
) -> Option<V> {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    }
}

impl Node {
    fn apply(&mut self, edit: NodeEdit) -> Option<()> {
        match (edit, &mut self.body) {
            (NodeEdit::Meta(meta), _) => self.meta = meta,
            (NodeEdit::Body(new), body) => *body = new,
            (NodeEdit::AddPlace(place), _) => {
                self.places.reserve_exact(1);
                self.places.push(place);
            }
            (NodeEdit::RemovePlace(place), _) => self.places.retain(|other| *other != place),
            (NodeEdit::Entry(name, entry), Body::Dir(dir)) => dir.set(name, entry),
            (NodeEdit::Lower(lower), Body::Dir(dir)) => dir.lower = lower,
            (NodeEdit::Write(at, extent), Body::File(content)) => content.write(at, extent),
            (NodeEdit::Resize(size), Body::File(content)) => content.resize(size),
            _ => return None,
        }
        Some(())
    }
}
