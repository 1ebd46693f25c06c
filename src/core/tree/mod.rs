//! The tree: persistent maps of changed nodes over the source index, and the operations on them.
//!
//! A [`Mutation`] never waits. If it needs something from a source, it returns a [`Stop`] that says
//! what. Its caller fetches that with no lock held, and runs it again.

mod access_checks;
mod by_path;
mod content;
mod databases;
mod entries;
mod files;
mod layer;
mod leaf;
mod mapping;
mod mutation;
mod node;
mod put;
mod read;
mod records;
mod state;
mod view;
mod walk;

pub use self::{
    by_path::WriteOptions,
    entries::{MAX_LINKS, MAX_TARGET, NewNode, NewNodeKind},
    files::{MAX_FILE_SIZE, PreparedWrite},
    records::Snapshot,
};
pub(crate) use self::{
    content::{Backing, Content, Extent},
    layer::{Layer, Slot},
    leaf::{Leaf, Leaves},
    mutation::{BaseVersions, Client, Mutation},
    node::{Body, Dentries, Dentry, Dir, EntryOverride, Link, Meta, Node},
    records::{
        ApplyRecord, ExtraRoots, History, HistoryEdit, SnapshotRecord, StateRef, StoredConflict,
    },
    state::{Edit, NodeEdit, Side, State, Tree},
    view::{OpenDir, View},
    walk::{LastSymlink, Walk},
};
use crate::{Error, ErrorKind, Ino, WorkspacePath, index::PinLevel};

/// Why an operation did not finish.
pub(crate) enum Stop {
    /// It needs the listings of these source directories.
    NeedsListings(Vec<Ino>),
    /// It needs the base versions of these files, pinned at this level.
    NeedsBases(Vec<Ino>, PinLevel),
    Failed(Error),
}

/// The result of an operation on the tree, which may have to be repeated after a fetch.
pub(crate) type TreeResult<T> = Result<T, Stop>;

impl Stop {
    /// Adds `path` to a failure.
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
