//! Remembers the branches that were made from a workspace.

use gix::ObjectId;
use sandfs_core::{Error, ErrorKind, Result, Workspace, WorkspacePath};
use serde::{Deserialize, Serialize};

/// The key of the workspace's annotation. The number is that of the format.
const KEY: &str = "branches-1";

/// An object's id in the form in which it is saved.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(in crate::git) struct SavedId(String);

impl SavedId {
    pub fn get(&self) -> Option<ObjectId> {
        ObjectId::from_hex(self.0.as_bytes()).ok()
    }

    pub fn is(&self, id: ObjectId) -> bool {
        self.get() == Some(id)
    }
}

impl From<ObjectId> for SavedId {
    fn from(id: ObjectId) -> Self {
        Self(id.to_string())
    }
}

/// The record of a branch that `apply --branch` made: what it was last set to. It is saved with the
/// workspace.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::git) struct MadeBranch {
    /// The top of its repository in the workspace.
    pub top: WorkspacePath,
    /// Its full name.
    pub name: String,
    /// The commits of the workspace that it builds on.
    pub parents: Vec<SavedId>,
    /// The workspace's files, as a tree.
    pub tree: SavedId,
    /// Its commit in the source's repository.
    pub commit: SavedId,
}

impl MadeBranch {
    /// Returns whether the branch was built on exactly these commits of the workspace.
    pub fn has_parents(&self, parents: &[ObjectId]) -> bool {
        self.parents.iter().map(SavedId::get).eq(parents.iter().copied().map(Some))
    }

    /// Returns the first commit that the branch was built on, and the tree that it got.
    pub fn parent_and_tree(&self) -> Option<(ObjectId, ObjectId)> {
        self.parents.first()?.get().zip(self.tree.get())
    }
}

/// Returns the records of all branches that were made from the workspace.
pub(in crate::git) fn read(workspace: &Workspace) -> Result<Vec<MadeBranch>> {
    let Some(bytes) = workspace.annotation(KEY)? else { return Ok(Vec::new()) };
    postcard::from_bytes(&bytes).map_err(|cause| {
        Error::new(ErrorKind::Damaged, format!("its list of branches cannot be read: {cause}"))
    })
}

/// Records a branch, in place of an earlier record of the same repository and name.
pub(super) async fn add(workspace: &Workspace, made: MadeBranch) -> Result<()> {
    let mut all = read(workspace)?;
    all.retain(|old| (&old.top, &old.name) != (&made.top, &made.name));
    all.push(made);
    let bytes = postcard::to_stdvec(&all)
        .map_err(|cause| Error::new(ErrorKind::Invalid, cause.to_string()))?;
    // A snapshot is read-only, so a branch that is made from one is not recorded.
    if workspace.check_current().is_err() {
        return Ok(());
    }
    workspace.annotate(KEY, bytes.into()).await
}
