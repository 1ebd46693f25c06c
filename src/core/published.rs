//! The contract with a source that is a workspace which was published to a remote.
//!
//! Such a source shows the tree that the workspace's users saw. This trait adds what a plain source
//! cannot say: the workspace's base, its hard links and holes, the identity of each node, and its
//! ancestors.

use std::{any::Any, io, ops::Range, sync::Arc};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

use crate::{Policy, Source, Timestamp, Version, WorkspacePath};

/// The identity of a node on every machine. It survives writes and renames, as an
/// [`Ino`](crate::Ino) does within one store.
///
/// It only serves to find renames. If two nodes get the same id, a merge may miss a rename or
/// report a conflict, but it loses nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub u64);

impl NodeId {
    /// The id of every workspace's root.
    pub const ROOT: Self = Self(0);

    /// Derives an id from something that names the node, such as its [address](Source::address).
    pub fn of(name: &[u8]) -> Self {
        Self(Sha1::digest(name)[..8].iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }
}

/// One published state of a workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommitRef {
    /// The id of the remote that has it.
    pub remote: u64,
    /// A random number that all commits of one workspace in that remote share.
    pub line: u64,
    /// When it was published. That is later than the time of each of its parents.
    pub time: Timestamp,
    /// Its name in the remote.
    pub hash: [u8; 32],
}

/// The commits that a state of a workspace contains.
#[derive(Clone, Debug, Default)]
pub struct Ancestry {
    /// The latest commit of each line, the newest first.
    pub latest: Vec<CommitRef>,
    /// Every commit that was made of this state or of its local ancestors. That includes those
    /// whose publish may have failed.
    pub published_here: Vec<CommitRef>,
}

/// An identifier for one content of a workspace's file, which is known without reading the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint {
    pub(crate) version: Version,
    pub(crate) size: u64,
    /// The ctime of a file that the store holds. Relocating a venv changes a file and keeps its
    /// version.
    pub(crate) rewritten: Option<i64>,
}

/// What a commit says about its workspace.
#[derive(Clone, Debug)]
pub struct CommitInfo {
    /// The commit itself.
    pub this: CommitRef,
    /// The latest commit of each line that it contains.
    pub parents: Vec<CommitRef>,
    /// The workspace's policy.
    pub policy: Policy,
    /// The rules whose hidden paths the commit lacks, although the workspace did not delete them.
    /// The first [`Self::applied_rules`] were applied to this commit, and the rest are inherited.
    pub left_out: Vec<Policy>,
    /// See [`Self::left_out`].
    pub applied_rules: usize,
    /// The paths at which the workspace had a source. Each has ignore rules of its own.
    pub mappings: Vec<WorkspacePath>,
}

impl CommitInfo {
    /// Returns the commit itself, and the latest commit of each other line that it contains.
    pub fn latest(&self) -> Vec<CommitRef> {
        let others = self.parents.iter().filter(|parent| parent.line != self.this.line);
        [&self.this].into_iter().chain(others).copied().collect()
    }

    /// Returns whether the commit may lack `path` because it was hidden or excluded.
    pub fn leaves_out(&self, path: &WorkspacePath, is_dir: bool) -> bool {
        self.left_out.iter().any(|rule| rule.hides(path, is_dir))
    }
}

/// The facts about a published tree that its listings do not show.
#[derive(Clone, Debug, Default)]
pub struct TreeDetails {
    /// The paths of each file that has several.
    pub links: Vec<Vec<WorkspacePath>>,
    /// The files that have holes.
    pub sparse: Vec<WorkspacePath>,
    /// The files of the base whose change may be based on an outdated read.
    pub stale: Vec<WorkspacePath>,
    /// Whether any node has another path than in the base.
    pub has_moves: bool,
}

/// One of the two trees of a published workspace. The version of a directory covers everything
/// under it.
#[async_trait]
pub trait PublishedTree: Any + Send + Sync {
    /// Describes the commit that the tree belongs to.
    fn commit(&self) -> &CommitInfo;

    /// Returns the tree that the workspace's changes are measured against.
    fn base(&self) -> Arc<dyn Source>;

    /// Returns the details of the tree that the workspace's users saw.
    async fn details(&self) -> io::Result<TreeDetails>;

    /// Returns the id of the node at `path`.
    async fn node_id(&self, path: &WorkspacePath) -> io::Result<NodeId>;

    /// Returns the ranges of a file that are not holes, in order.
    async fn data_ranges(&self, path: &WorkspacePath) -> io::Result<Vec<Range<u64>>>;

    /// Returns the latest commit that `ours` contains and that one of `theirs` is or builds on, of
    /// those that this tree's remote still has. `theirs` has at most one commit of each line.
    async fn common_ancestor(
        &self,
        ours: &Ancestry,
        theirs: &[CommitRef],
    ) -> io::Result<Option<Arc<dyn Source>>>;

    /// Returns whether this machine knows that the file at `path` equals one that it has published.
    async fn is_copy_of(&self, path: &WorkspacePath, file: Fingerprint) -> bool;
}
