//! The input of a merge, and the plan that comes out of it.

use std::collections::{BTreeMap, HashMap};

use super::Database;
use crate::{
    Change, ChangeKind, ConflictKind, FileMerger, Ino, Result, WorkspacePath,
    delta::Delta,
    probe::SourceProbe,
    storage::Blob,
    tree::{Leaf, Leaves, View},
};

/// One path that the other side changed.
#[derive(Clone)]
pub(crate) struct Incoming {
    /// Its path on the other side and in the ancestor.
    pub origin: WorkspacePath,
    /// Its path on our side, which may have moved it or a directory above it.
    pub path: WorkspacePath,
    pub before: Option<Leaf>,
    pub after: Option<Leaf>,
    /// Whether `after` may be based on a version older than `before`.
    pub has_stale_base: bool,
    /// Whether our side moved it, and the other side's move or deletion would undo that.
    pub is_moved: bool,
}

impl Incoming {
    pub fn new(path: WorkspacePath, before: Option<Leaf>, after: Option<Leaf>) -> Self {
        Self { origin: path.clone(), path, before, after, has_stale_base: false, is_moved: false }
    }

    /// Returns whether the change removes a directory, so that the merge must know all entries of
    /// ours.
    pub fn removes_dir(&self) -> bool {
        self.before.as_ref().is_some_and(Leaf::is_dir)
            && !self.after.as_ref().is_some_and(Leaf::is_dir)
    }
}

impl Delta {
    /// Converts the difference to the input of a merge.
    pub async fn incoming(&self, [before, after]: [View<'_>; 2]) -> Result<Incoming> {
        let new = match self.after {
            Some(item) => Some(after.fresh_leaf(item.ino).await?),
            None => None,
        };
        let old = self.before.map(|item| before.leaf(item.ino)).transpose()?;
        Ok(Incoming::new(self.path.clone(), old, new))
    }
}

/// The operation that a merge serves. It decides how files that both sides changed are treated.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MergeMode {
    /// Another workspace or a checkout is merged into a workspace.
    Workspace,
    /// The sources are merged into a workspace.
    Refresh,
    /// Like `Refresh`, but for a watcher, which leaves what the workspace changed alone.
    UnattendedRefresh,
    /// A workspace's changes are merged into a folder or a bucket, or taken out of it again.
    Apply,
    /// Like `Apply`, after an interrupted one that may have left the destination half written.
    ResumedApply,
    /// Files are copied into a folder.
    Pull,
    /// Nothing is written. The merge only shows whether a stored conflict still holds.
    ConflictCheck,
}

impl MergeMode {
    /// Returns whether files that both sides changed are merged by their lines.
    pub fn merges_lines(self) -> bool {
        !matches!(self, Self::UnattendedRefresh | Self::Pull)
    }

    /// Returns whether lines that conflict are written between markers.
    pub fn writes_markers(self) -> bool {
        self == Self::Workspace
    }

    /// Returns whether bytes are compared even where a source reports the same version.
    pub fn is_strict(self) -> bool {
        !matches!(self, Self::Workspace | Self::Pull)
    }

    /// Returns whether the other side is a source, which our files follow again where they can.
    pub fn is_from_source(self) -> bool {
        matches!(self, Self::Refresh | Self::UnattendedRefresh)
    }

    /// Returns whether our side is a folder or a bucket, and not a workspace.
    pub fn is_to_folder(self) -> bool {
        matches!(self, Self::Apply | Self::ResumedApply | Self::Pull)
    }
}

/// What a merge works with, apart from the changes.
#[derive(Clone, Copy)]
pub(crate) struct MergeContext<'a> {
    pub mode: MergeMode,
    /// The sources at our side's paths, and the index that all leaves refer to.
    pub sources: SourceProbe<'a>,
    /// What merges the files that cannot be merged by their lines.
    pub file_merger: Option<&'a dyn FileMerger>,
}

/// A conflict, seen from our side.
#[derive(Clone)]
pub(crate) struct PlannedConflict {
    pub path: WorkspacePath,
    pub kind: ConflictKind,
    /// The other end of a move.
    pub also: Option<WorkspacePath>,
    /// For a database: the paths of its other files, whether they exist or not.
    pub companions: Vec<WorkspacePath>,
    pub has_markers: bool,
}

impl PlannedConflict {
    pub fn new(path: &WorkspacePath, kind: ConflictKind) -> Self {
        Self { path: path.clone(), kind, also: None, companions: Vec::new(), has_markers: false }
    }

    pub fn paths(&self) -> Vec<WorkspacePath> {
        [&self.path].into_iter().chain(&self.also).chain(&self.companions).cloned().collect()
    }
}

/// The result of a merge: the edits to make to our side, and the conflicts.
#[derive(Default)]
pub(crate) struct Plan {
    /// What our side has at each affected path, above it, and in each directory that is to be
    /// removed.
    pub ours: Leaves,
    /// What each changed path is to hold. `None` removes it.
    pub edits: BTreeMap<WorkspacePath, Option<Leaf>>,
    pub conflicts: Vec<PlannedConflict>,
    /// The files that were merged by their lines, or by a [`FileMerger`].
    pub merged: Vec<WorkspacePath>,
    /// The content that was written for merged files.
    pub blobs: Vec<Blob>,
    /// The directories that the other side deleted, and that stay because our side has entries in
    /// them.
    pub kept: Vec<WorkspacePath>,
    /// Entries of a source that were found to have the bytes of a blob.
    pub proven: HashMap<Ino, Blob>,
    /// The databases that were merged as units.
    pub databases: Vec<Database>,
    /// Further paths that the plan depends on: those of everything that might have been a database.
    pub consulted: Vec<WorkspacePath>,
}

impl Plan {
    /// Returns what is at a path once the edits are made.
    pub fn result(&self, path: &WorkspacePath) -> Option<&Leaf> {
        self.edits.get(path).map_or_else(|| self.ours.get(path), Option::as_ref)
    }

    /// Returns the edits as users see them. A directory is implied by the changes in it.
    pub fn changes(&self) -> Vec<Change> {
        let vacated = self.edits.iter().filter(|(_, new)| new.is_none());
        let vacated: HashMap<_, _> =
            vacated.filter_map(|(path, _)| Some((self.ours.get(path)?.ino, path))).collect();
        let change = |(path, new): (&WorkspacePath, &Option<Leaf>)| {
            let is_implied = self.edits.range(path.below()).next().is_some();
            let shown = |leaf: &&Leaf| !(leaf.is_dir() && is_implied);
            let (kind, leaf) = match (self.ours.get(path).filter(shown), new.as_ref().filter(shown))
            {
                (Some(_), Some(new)) => (ChangeKind::Modified, new),
                (None, Some(new)) => (ChangeKind::Added, new),
                (old, None) => (ChangeKind::Deleted, old?),
            };
            let from = if kind == ChangeKind::Added { vacated.get(&leaf.ino) } else { None };
            let path = path.clone();
            let renamed_from = from.copied().cloned();
            Some(Change { kind, path, file_type: leaf.kind(), renamed_from })
        };
        self.edits.iter().filter_map(change).collect()
    }
}
