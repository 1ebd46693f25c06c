//! The tree: persistent maps of changed nodes over the source index, and the operations on them.
//!
//! Nothing here waits. An operation that needs something of a source stops and says what; its
//! caller fetches that with no lock held, and runs the operation again.

mod access_checks;
mod by_path;
mod content;
mod databases;
mod files;
mod graft;
mod leaf;
mod mapping;
mod names;
mod node;
mod read;
mod records;
mod state;
mod txn;
mod view;
mod walk;

pub use self::{
    by_path::WriteOptions,
    files::MAX_FILE_SIZE,
    names::{MAX_LINKS, MAX_TARGET, NewNode, NewNodeKind},
    records::Snapshot,
};
pub(crate) use self::{
    content::{Backing, Content, Extent},
    leaf::{Leaf, Leaves},
    node::{Body, Dir, Entry, Link, Meta, Node, Place},
    records::{ApplyRecord, Dispute, ExtraRoots, History, HistoryEdit, Moment, Taken},
    state::{Edit, Layer, NodeEdit, Side, Slot, State, Tree},
    txn::{Bases, Txn},
    view::{OpenDir, View},
    walk::{Last, Walk},
};
use crate::{Error, ErrorKind, Ino, WorkspacePath, index::Want};

/// Why an operation did not finish.
pub(crate) enum Stop {
    /// It needs the listings of these source directories.
    Listings(Vec<Ino>),
    /// It needs the basis of these files.
    Bases(Vec<Ino>, Want),
    Failed(Error),
}

pub(crate) type Step<T> = Result<T, Stop>;

impl Stop {
    /// Has a failure name `path`.
    pub fn at(self, path: &WorkspacePath) -> Self {
        if let Self::Failed(error) = self { error.at(path).into() } else { self }
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<ErrorKind> for Stop {
    fn from(kind: ErrorKind) -> Self {
        Self::Failed(kind.into())
    }
}
