//! A workspace's state, and the edits that lead from one state to the next.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use super::{
    Body, Dentry, EntryOverride, Extent, History, HistoryEdit, Layer, Meta, Node, Slot, StateRef,
    StoredConflict, View,
};
use crate::{
    CommitRef, Error, Ino, Name, Policy, Result, Timestamp, WorkspacePath,
    index::Index,
    storage::{ChainId, Span, Usage},
};

/// One of the two layers of a tree.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Side {
    /// What changes are measured against: the mappings, and the versions that writes began from.
    Base,
    /// What users see.
    Live,
}

/// Everything that is saved of one state. Its maps are persistent, so a clone copies only pointers.
#[derive(Clone, Default)]
pub(crate) struct Tree {
    pub index: ChainId,
    /// The root of the source at each path.
    pub mappings: OrdMap<WorkspacePath, Ino>,
    pub base: Layer,
    pub live: Layer,
    /// The files that were changed after their source had replaced the version that was first read.
    pub stale_bases: OrdSet<Ino>,
    /// Names that keep removed files alive for a client. No listing shows them.
    pub held: OrdMap<Dentry, Ino>,
    /// The amount of stored content in each layer.
    pub bytes: Usage,
    /// The total of stored bytes that the live layer has stopped referring to.
    pub released: u64,
    pub stored_conflicts: OrdMap<WorkspacePath, Arc<StoredConflict>>,
    /// For each other workspace, the latest state of it that went into this one.
    pub lineage: OrdMap<ChainId, StateRef>,
    /// For each line of published commits, the latest one that was merged into this state.
    pub merged_commits: OrdMap<u64, CommitRef>,
    pub history: History,
    pub policy: Policy,
    /// When the policy last changed.
    pub policy_time: Timestamp,
    /// The number of commits since loading that changed nodes and did not come from a `nocto` mount.
    /// It is not saved.
    pub external_commits: u64,
}

/// One immutable version of a workspace: a tree, and the index that it refers to.
#[derive(Clone)]
pub(crate) struct State {
    pub tree: Tree,
    pub index: Arc<Index>,
    /// A record at which replaying gives this tree.
    pub at: Option<Span>,
}

crate::send_and_sync!(State { tree, index, at });

impl State {
    pub fn view(&self, side: Side) -> View<'_> {
        let layer = if side == Side::Base { &self.tree.base } else { &self.tree.live };
        View { layer, index: &self.index, rules: Default::default() }
    }

    pub fn live(&self) -> View<'_> {
        self.view(Side::Live)
    }
}

/// One change to a [`Tree`], as the journal holds it. Applying one consults no source, index or
/// clock.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Edit {
    /// Replaces a node. With `None` the node is again what the index has, if anything.
    Slot(Side, Ino, Option<Slot>),
    Node(Side, Ino, NodeEdit),
    /// Gives the second file the content of the first, without copying it.
    Share(Ino, Ino),
    Index(ChainId),
    Mapping(WorkspacePath, Option<Ino>),
    StaleBase(Ino, bool),
    Held(Dentry, Option<Ino>),
    /// Makes the base layer share the live layer's node, so that comparing them costs nothing.
    Mirror(Ino),
    Released(u64),
    StoredConflict(WorkspacePath, Option<Arc<StoredConflict>>),
    Lineage(ChainId, Option<StateRef>),
    History(HistoryEdit),
    Policy(Policy, Timestamp),
    MergedCommit(u64, Option<CommitRef>),
}

/// One change to a node that a layer already has.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum NodeEdit {
    Meta(Meta),
    Body(Body),
    AddDentry(Dentry),
    RemoveDentry(Dentry),
    EntryOverride(Name, Option<EntryOverride>),
    Lower(Option<Ino>),
    Write(u64, Extent),
    Resize(u64),
}

impl Tree {
    pub fn apply(&mut self, edit: Edit) -> Result<()> {
        let mismatch =
            |ino: Ino| Error::damaged(format_args!("a record does not fit node {}", ino.0));
        let stored =
            |slot: Option<&Slot>| slot.and_then(|s| s.0.as_ref()).map_or(0, |n| n.stored());
        match edit {
            Edit::Slot(side, ino, slot) => {
                let after = stored(slot.as_ref());
                let old = put(self.layer(side).for_editing(ino), ino, slot);
                self.count(side, stored(old.as_ref()), after, after);
            }
            Edit::Node(side, ino, edit) => {
                let node = self.layer(side).for_editing(ino).get_mut(&ino);
                let node = node.and_then(|slot| slot.0.as_mut());
                let node = Arc::make_mut(node.ok_or_else(|| mismatch(ino))?);
                let before = node.stored();
                let (written, is_new) = match edit {
                    NodeEdit::Write(_, extent) => (extent.len, false),
                    _ => (0, matches!(edit, NodeEdit::Body(_))),
                };
                node.apply(edit).ok_or_else(|| mismatch(ino))?;
                let after = node.stored();
                self.count(side, before, after, if is_new { after } else { written });
            }
            Edit::Share(from, to) => {
                let node = self.live.get(&from).and_then(|slot| slot.0.as_ref());
                let body = node.ok_or_else(|| mismatch(from))?.body.clone();
                self.apply(Edit::Node(Side::Live, to, NodeEdit::Body(body)))?;
            }
            Edit::Index(id) => self.index = id,
            Edit::Mapping(at, root) => drop(put(&mut self.mappings, at, root)),
            Edit::StaleBase(ino, true) => drop(self.stale_bases.insert(ino)),
            Edit::StaleBase(ino, false) => drop(self.stale_bases.remove(&ino)),
            Edit::Held(dentry, ino) => drop(put(&mut self.held, dentry, ino)),
            Edit::Mirror(ino) => {
                self.apply(Edit::Slot(Side::Base, ino, self.live.get(&ino).cloned()))?
            }
            Edit::Released(bytes) => self.released = bytes,
            Edit::StoredConflict(path, stored_conflict) => {
                drop(put(&mut self.stored_conflicts, path, stored_conflict))
            }
            Edit::Lineage(id, state_ref) => drop(put(&mut self.lineage, id, state_ref)),
            Edit::MergedCommit(line, commit) => drop(put(&mut self.merged_commits, line, commit)),
            Edit::Policy(policy, time) => {
                self.policy = policy;
                self.policy_time = time;
            }
            Edit::History(edit) => self.history.apply(edit),
        }
        Ok(())
    }

    /// Like [`Self::apply`], for an edit that was just decoded. A node and its directory then share
    /// the memory of each name, as they did when the edit was made.
    pub fn replay(&mut self, mut edit: Edit) -> Result<()> {
        match &mut edit {
            Edit::Slot(side, _, Some(Slot(Some(node)))) => {
                let layer = self.layer(*side);
                let node = Arc::make_mut(node);
                for Dentry { dir, name } in &mut node.dentries {
                    if let Some(Node { body: Body::Dir(dir), .. }) =
                        layer.get(dir).and_then(|it| it.0.as_deref())
                    {
                        dir.share_name(name);
                    }
                }
                if let Body::Dir(dir) = &mut node.body {
                    dir.share_names();
                }
            }
            Edit::Node(side, _, NodeEdit::EntryOverride(name, Some(EntryOverride::Link(link)))) => {
                let node = self.layer(*side).get(&link.ino).and_then(|slot| slot.0.as_ref());
                if let Some(own) =
                    node.and_then(|it| it.dentries.first()).filter(|it| it.name == *name)
                {
                    *name = own.name.clone();
                }
            }
            _ => {}
        }
        self.apply(edit)
    }

    fn layer(&mut self, side: Side) -> &mut Layer {
        if side == Side::Base { &mut self.base } else { &mut self.live }
    }

    /// Updates the byte counts after a node's stored bytes went from `before` to `after`, of which
    /// `new` are new.
    fn count(&mut self, side: Side, before: u64, after: u64, new: u64) {
        if side == Side::Live {
            self.released =
                self.released.saturating_add(before.saturating_sub(after.saturating_sub(new)));
        }
        let bytes = if side == Side::Base { &mut self.bytes.base } else { &mut self.bytes.live };
        *bytes = bytes.saturating_sub(before).saturating_add(after);
    }

    /// Returns the edits that build this tree from nothing.
    pub fn edits(&self) -> impl Iterator<Item = Edit> {
        let live =
            self.live.iter().map(|(&ino, slot)| Edit::Slot(Side::Live, ino, Some(slot.clone())));
        let base = self.base.iter().map(|(&ino, slot)| match self.live.get(&ino) == Some(slot) {
            true => Edit::Mirror(ino),
            false => Edit::Slot(Side::Base, ino, Some(slot.clone())),
        });
        std::iter::once(Edit::Index(self.index))
            .chain(self.mappings.iter().map(|(at, &root)| Edit::Mapping(at.clone(), Some(root))))
            .chain(self.stale_bases.iter().map(|&ino| Edit::StaleBase(ino, true)))
            .chain(self.held.iter().map(|(dentry, &ino)| Edit::Held(dentry.clone(), Some(ino))))
            .chain(live)
            .chain(base)
            .chain([
                Edit::Released(self.released),
                Edit::Policy(self.policy.clone(), self.policy_time),
            ])
            .chain(
                self.stored_conflicts
                    .iter()
                    .map(|(at, it)| Edit::StoredConflict(at.clone(), Some(it.clone()))),
            )
            .chain(
                self.lineage
                    .iter()
                    .map(|(&id, state_ref)| Edit::Lineage(id, Some(state_ref.clone()))),
            )
            .chain(self.merged_commits.values().map(|it| Edit::MergedCommit(it.line, Some(*it))))
            .chain(self.history.edits().map(Edit::History))
    }
}

/// Inserts `value`, or removes the key if it is `None`. Returns the old value.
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
    /// Applies an edit. Returns `None` if it does not fit this kind of node.
    fn apply(&mut self, edit: NodeEdit) -> Option<()> {
        match (edit, &mut self.body) {
            (NodeEdit::Meta(meta), _) => self.meta = meta,
            (NodeEdit::Body(new), body) => *body = new,
            (NodeEdit::AddDentry(dentry), _) => self.dentries.push(dentry),
            (NodeEdit::RemoveDentry(dentry), _) => self.dentries.retain(|other| *other != dentry),
            (NodeEdit::EntryOverride(name, entry), Body::Dir(dir)) => dir.set(name, entry),
            (NodeEdit::Lower(lower), Body::Dir(dir)) => dir.lower = lower,
            (NodeEdit::Write(at, extent), Body::File(content)) => content.write(at, extent),
            (NodeEdit::Resize(size), Body::File(content)) => content.resize(size),
            _ => return None,
        }
        Some(())
    }
}
