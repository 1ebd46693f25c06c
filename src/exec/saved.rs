//! What sandboxes need from the store of a daemon.

use std::path::PathBuf;

use async_trait::async_trait;
use sandfs_core::{Result, Timestamp, Workspace};

use crate::mount::live::SavedBaselines;

/// The saved workspaces of the host, with their shares. An in-process host has none.
#[async_trait]
pub(crate) trait SavedWorkspaces: SavedBaselines {
    /// Deletes a workspace that no user was told of.
    fn discard(&self, id: u64) -> Result<()>;

    /// Returns when the oldest of a workspace and its ancestors was made.
    fn family_created(&self, workspace: &Workspace) -> Timestamp;

    /// Returns a folder in which a workspace is mounted for writing. With `checkpoint`, it returns
    /// where the checkpoint of that owner will appear once it is
    /// [exported](Self::export_checkpoint).
    fn writable_mount(&self, workspace: &Workspace, checkpoint: Option<&str>) -> Option<PathBuf>;

    /// Makes a checkpoint a folder in the mounts of all workspaces, for an ephemeral sandbox.
    async fn export_checkpoint(&self, checkpoint: &Workspace) -> Result<()>;

    /// Deletes the checkpoint that the sandbox `owner` has worked in, if it had one.
    async fn delete_checkpoint(&self, workspace: &Workspace, owner: &str) -> Result<()>;
}
