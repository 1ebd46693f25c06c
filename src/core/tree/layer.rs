//! A layer: the nodes that differ from what the index has.

use std::{ops::Deref, sync::Arc};

use imbl::OrdMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Node;
use crate::{Ino, WorkspacePath};

/// A shorter path is walked as quickly as it is looked up in a [`DirChain`].
const MIN_CACHED_LEN: usize = 64;

/// A changed node, or `None` for a source's node that was deleted.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Slot(pub Option<Arc<Node>>);

/// Compares by identity, so that comparing two layers never looks inside a node.
impl PartialEq for Slot {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

/// The nodes that differ from what the index has, in a persistent map.
#[derive(Default)]
pub(crate) struct Layer {
    nodes: OrdMap<Ino, Slot>,
    /// The directories of the last long path that was walked. An operation on a tree walks each of
    /// its paths, and would otherwise cost the square of the tree's depth.
    last_walk: Mutex<Option<Box<DirChain>>>,
}

/// The directories that lead from the root along one path.
#[derive(Default)]
pub(super) struct DirChain {
    /// The path of the last directory, which is empty for the root.
    path: Vec<u8>,
    /// Each directory below the root, with the length of its path.
    dirs: Vec<(usize, Ino)>,
}

impl DirChain {
    /// Keeps the directories that lead to `path`. Returns the last of them, and the rest of `path`.
    pub fn seek<'a>(&mut self, path: &'a WorkspacePath) -> (Ino, &'a [u8]) {
        let path = path.as_bytes();
        let leads_there = |&(len, _): &(usize, Ino)| {
            matches!(path.strip_prefix(&self.path[..len]), Some([] | [b'/', ..]))
        };
        self.truncate(self.dirs.partition_point(leads_there));
        (self.dirs.last().map_or(Ino::ROOT, |it| it.1), &path[self.path.len()..])
    }

    pub fn push(&mut self, name: &[u8], dir: Ino) {
        self.path.push(b'/');
        self.path.extend_from_slice(name);
        self.dirs.push((self.path.len(), dir));
    }

    fn truncate(&mut self, count: usize) {
        self.dirs.truncate(count);
        self.path.truncate(self.dirs.last().map_or(0, |it| it.0));
    }
}

impl Layer {
    /// Returns the map, for a change to the node `ino` alone.
    pub(super) fn for_editing(&mut self, ino: Ino) -> &mut OrdMap<Ino, Slot> {
        // The node is still reached in the same way, but its entries may change.
        if let Some(chain) = self.last_walk.get_mut() {
            match chain.dirs.iter().rposition(|it| it.1 == ino) {
                Some(position) => chain.truncate(position + 1),
                None if ino == Ino::ROOT => chain.truncate(0),
                None => {}
            }
        }
        &mut self.nodes
    }

    /// Runs a walk to `path`. For a long path it gets the directories of an earlier walk, and adds
    /// its own.
    pub(super) fn walk<T>(
        &self,
        path: &WorkspacePath,
        walk: impl FnOnce(Option<&mut DirChain>) -> T,
    ) -> T {
        let is_long = path.as_bytes().len() >= MIN_CACHED_LEN;
        let mut lock = if is_long { self.last_walk.try_lock() } else { None };
        walk(lock.as_mut().map(|chain| &mut **chain.get_or_insert_default()))
    }
}

impl Clone for Layer {
    fn clone(&self) -> Self {
        Self { nodes: self.nodes.clone(), last_walk: Mutex::default() }
    }
}

impl Deref for Layer {
    type Target = OrdMap<Ino, Slot>;

    fn deref(&self) -> &Self::Target {
        &self.nodes
    }
}
