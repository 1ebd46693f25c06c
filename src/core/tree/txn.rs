//! One atomic change: edits made to a private copy of a state, to be saved as one record.

use std::{collections::HashMap, sync::Arc};

use super::{Edit, Meta, Node, NodeEdit, Side, Slot, State, Step, View};
use crate::{
    Ino, Kind, Policy, Result, Timestamp, Transition,
    access::Rules,
    index::Basis,
    storage::{self, Blob, Storage},
};

/// The bases that were fetched for an operation so far.
pub(crate) type Bases = HashMap<Ino, Basis>;

pub(crate) struct Txn<'a> {
    pub state: State,
    /// The layer that operations read and change.
    pub side: Side,
    pub now: Timestamp,
    pub(super) bases: &'a Bases,
    /// The edits so far, encoded.
    pub body: Vec<u8>,
    /// The content written for them.
    pub blobs: Vec<Blob>,
    /// The live nodes that they changed, some more than once.
    pub touched: Vec<Ino>,
    /// Whether they refer to stored content that the state did not refer to before.
    pub imports: bool,
    /// Whether they may use the disk's last room.
    pub frees: bool,
    /// Whether any of them is to the tree, and not just to what is recorded about it.
    pub is_edited: bool,
    /// Whether `undo` takes them back.
    pub is_step: bool,
    /// Whether they bring in what a source did, so that the caller sets the base itself.
    pub is_rebase: bool,
    /// If policies bind them: the one that holds beside the state's own.
    pub limits: Option<Policy>,
}

impl<'a> Txn<'a> {
    pub fn new(state: State, bases: &'a Bases) -> Self {
        Self {
            state,
            side: Side::Live,
            now: Timestamp::now(),
            bases,
            body: Vec::new(),
            blobs: Vec::new(),
            touched: Vec::new(),
            imports: false,
            frees: false,
            is_edited: false,
            is_step: true,
            is_rebase: false,
            limits: None,
        }
    }

    pub fn view(&self) -> View<'_> {
        let rules = self.limits.as_ref().map(|it| Rules::new(&self.state.tree.policy, Some(it)));
        View { rules: rules.unwrap_or_default(), ..self.state.view(self.side) }
    }

    /// Whether an edit now makes the workspace differ from its base.
    pub(super) fn is_change(&self) -> bool {
        self.side == Side::Live && !self.is_rebase
    }

    pub fn storage(&self) -> &Storage {
        &self.state.index.storage
    }

    /// Returns the size of the content that was written for the edits.
    pub fn written_bytes(&self) -> u64 {
        self.blobs.iter().map(|blob| blob.len).sum()
    }

    pub fn push(&mut self, edit: Edit) -> Result<()> {
        if self.storage().journal.is_some() {
            self.body = storage::encode_onto(std::mem::take(&mut self.body), &edit)?;
        }
        if let Edit::Slot(Side::Live, ino, _) | Edit::Node(Side::Live, ino, _) = edit
            && self.touched.last() != Some(&ino)
        {
            self.touched.push(ino);
        }
        self.is_edited |= !matches!(edit, Edit::History(_));
        self.state.tree.apply(edit)
    }

    pub fn put(&mut self, ino: Ino, node: Node) -> Result<()> {
        self.push(Edit::Slot(self.side, ino, Some(Slot(Some(Arc::new(node))))))
    }

    /// Changes a node, which is first copied into the overlay if the index alone has it.
    pub fn edit(&mut self, ino: Ino, edit: NodeEdit) -> Result<()> {
        if self.view().own(ino)?.is_none() {
            let node = self.view().node(ino)?.into_owned();
            if self.is_change()
                && node.kind() == Kind::File
                && !self.state.tree.base.contains_key(&ino)
            {
                // Else a later chmod in the source would make this copy's mode look like a change.
                self.push(Edit::Slot(Side::Base, ino, Some(Slot(Some(Arc::new(node.clone()))))))?;
            }
            self.put(ino, node)?;
        }
        self.push(Edit::Node(self.side, ino, edit))
    }

    /// Makes a node's number stale.
    pub fn discard(&mut self, ino: Ino) -> Result<()> {
        let tombstone =
            self.state.index.find(ino).is_ok_and(|it| it.home().is_some()).then_some(Slot(None));
        self.push(Edit::Slot(self.side, ino, tombstone))
    }

    /// Moves a node's ctime, then lets `change` alter the rest.
    pub fn stamp(&mut self, ino: Ino, change: impl FnOnce(&mut Meta)) -> Result<()> {
        let mut meta = self.view().node(ino)?.meta;
        if let Some(found) = self.view().followed(ino)? {
            meta = meta.following(found.meta());
        }
        meta.ctime = self.now.after(meta.ctime);
        change(&mut meta);
        self.edit(ino, NodeEdit::Meta(meta))
    }

    /// Marks a change of content or entries.
    pub fn modified(&mut self, ino: Ino) -> Result<()> {
        let version = self.storage().new_version();
        self.stamp(ino, |meta| (meta.mtime, meta.version) = (meta.ctime, version))
    }

    /// Runs `operation`, and gives the attributes of `ino` around it.
    pub fn watching<T>(
        &mut self,
        ino: Ino,
        operation: impl FnOnce(&mut Self) -> Step<T>,
    ) -> Step<(T, Transition)> {
        let before = self.view().attr(ino)?;
        let value = operation(self)?;
        Ok((value, Transition { before, after: self.view().attr(ino)? }))
    }
}
