//! One atomic change: edits made to a private copy of a state, to be saved as one record.

use std::{collections::HashMap, sync::Arc};

use super::{Edit, Meta, Node, NodeEdit, Side, Slot, State, TreeResult, View};
use crate::{
    Ino, Kind, Policy, Result, Timestamp, Transition,
    access::AccessRules,
    index::BaseVersion,
    storage::{self, Blob, Storage},
};

/// The base versions that were fetched for an operation so far, by entry.
pub(crate) type BaseVersions = HashMap<Ino, BaseVersion>;

/// The nanoseconds for which an NFS client's changes of attributes and links leave a file's ctime as
/// it is. POSIX allows a clock this coarse, and no coarser.
pub(super) const CTIME_TICK: i64 = 1_000_000_000;

/// Who makes a change or reads a node.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Client {
    /// Anything but an NFS client.
    Other,
    /// An NFS client that asks for a file's attributes at each `open`.
    Nfs,
    /// A mount that trusts its cache at `open`, and so must be told of every other change.
    NoctoMount,
}

/// One atomic change in the making: a private copy of a state, and the edits made to it so far.
pub(crate) struct Mutation<'a> {
    pub state: State,
    /// The layer that operations read and change.
    pub side: Side,
    pub now: Timestamp,
    pub(super) bases: &'a BaseVersions,
    /// The edits so far, encoded.
    pub body: Vec<u8>,
    /// The content that was written for the edits.
    pub blobs: Vec<Blob>,
    /// The live nodes that the edits changed. A node may appear more than once.
    pub touched: Vec<Ino>,
    /// Whether the edits refer to stored content that the state did not refer to before.
    pub imports: bool,
    /// Whether the edits free space, and so may use the disk's reserve.
    pub frees: bool,
    /// Whether any edit is to something other than the [`History`](super::History).
    pub is_edited: bool,
    /// Whether the edits belong to an undo step.
    pub is_step: bool,
    /// Whether the edits bring in what a source did. The caller then sets the base layer itself.
    pub is_rebase: bool,
    /// How the edits reach the workspace.
    pub client: Client,
    /// Turns on [`Self::kept_ctime`]. It is set for an NFS client while the workspace is mounted.
    pub keeps_ctime: bool,
    /// Turns on policy checks. It is the handle's policy, which holds beside the state's own.
    pub limits: Option<Policy>,
}

impl<'a> Mutation<'a> {
    pub fn new(state: State, bases: &'a BaseVersions) -> Self {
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
            client: Client::Other,
            keeps_ctime: false,
            limits: None,
        }
    }

    pub fn view(&self) -> View<'_> {
        let rules =
            self.limits.as_ref().map(|it| AccessRules::new(&self.state.tree.policy, Some(it)));
        View { rules: rules.unwrap_or_default(), ..self.state.view(self.side) }
    }

    /// Returns whether an edit now makes the workspace differ from its base.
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

    /// Applies an edit to the private state, and adds it to the record.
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

    /// Changes a node, which is first copied into the layer if only the index has it.
    pub fn edit(&mut self, ino: Ino, edit: NodeEdit) -> Result<()> {
        if self.view().own(ino)?.is_none() {
            let node = self.view().node(ino)?.into_owned();
            if self.is_change()
                && node.kind() == Kind::File
                && !self.state.tree.base.contains_key(&ino)
            {
                // Without this, a later chmod in the source would make this copy's mode look like a
                // change.
                self.push(Edit::Slot(Side::Base, ino, Some(Slot(Some(Arc::new(node.clone()))))))?;
            }
            self.put(ino, node)?;
        }
        self.push(Edit::Node(self.side, ino, edit))
    }

    /// Removes a node, so that its number becomes stale.
    pub fn discard(&mut self, ino: Ino) -> Result<()> {
        let tombstone = self
            .state
            .index
            .find(ino)
            .is_ok_and(|it| it.listed_in().is_some())
            .then_some(Slot(None));
        self.push(Edit::Slot(self.side, ino, tombstone))
    }

    /// Advances a node's ctime, and then lets `change` edit its other attributes.
    pub fn update_meta(&mut self, ino: Ino, change: impl FnOnce(&mut Meta)) -> Result<()> {
        let mut meta = self.view().node(ino)?.meta;
        if let Some(found) = self.view().followed(ino)? {
            meta = meta.following(found.meta());
        }
        meta.ctime = self.now.after(meta.ctime);
        change(&mut meta);
        self.edit(ino, NodeEdit::Meta(meta))
    }

    /// Returns the ctime that a node keeps through a change which leaves its content alone.
    ///
    /// Linux's NFS client drops a file's cached content at each new ctime, even one that its own call
    /// caused. In a mount, a file with content therefore keeps a ctime that is younger than
    /// `tick`, or with `None` any ctime.
    pub(super) fn kept_ctime(&self, ino: Ino, tick: Option<i64>) -> Result<Option<Timestamp>> {
        if !self.keeps_ctime {
            return Ok(None);
        }
        let attr = self.view().attr(ino)?;
        let is_due = tick.is_some_and(|tick| self.now.0.saturating_sub(attr.ctime.0) >= tick);
        Ok((attr.kind == Kind::File && attr.size > 0 && !is_due).then_some(attr.ctime))
    }

    /// Gives a node a new mtime and a new version, after its content or entries changed.
    pub fn modified(&mut self, ino: Ino) -> Result<()> {
        let version = self.storage().new_version();
        self.update_meta(ino, |meta| {
            meta.mtime = meta.ctime;
            meta.version = version;
        })
    }

    /// Runs `operation`, and returns its result with the attributes of `ino` before and after it.
    pub fn with_transition<T>(
        &mut self,
        ino: Ino,
        operation: impl FnOnce(&mut Self) -> TreeResult<T>,
    ) -> TreeResult<(T, Transition)> {
        let before = self.view().attr(ino)?;
        let value = operation(self)?;
        Ok((value, Transition { before, after: self.view().attr(ino)? }))
    }
}
