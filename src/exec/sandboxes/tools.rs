//! Finds the [tool state](crate::exec::tool_state) of each workspace.

use sandfs_core::{Result, Workspace};

use super::Sandboxes;
use crate::exec::{sandbox::TOOLS, tool_state::ToolState};

impl Sandboxes {
    /// Returns the tool state for a workspace. It is in the home if the workspace is saved, and
    /// otherwise in a folder that is removed when this process ends.
    pub(in crate::exec) fn tool_state(&self, workspace: &Workspace) -> Result<ToolState> {
        Ok(ToolState::new(match workspace.name() {
            Some(_) => self.home().tools(),
            None => self.live.layers.folder(&self.live)?.join(TOOLS),
        }))
    }

    /// Returns the key of the tool state of the workspace `id`, which is in the family of
    /// `workspace`.
    pub(in crate::exec) fn tool_key(&self, workspace: &Workspace, id: u64) -> String {
        workspace
            .name()
            .map_or_else(|| format!("of-{}-{id}", workspace.family()), |_| format!("of-{id}"))
    }

    /// Gives a saved fork what its parent's commands have written in the home directory.
    pub fn inherit_tool_state(&self, parent: &Workspace, fork: u64) {
        let parents = [self.tool_key(parent, parent.id())];
        ToolState::new(self.home().tools()).inherit(&self.tool_key(parent, fork), parents);
    }

    /// Drops what a deleted workspace's commands have written in the home directory.
    pub fn remove_tool_state(&self, id: u64) {
        ToolState::new(self.home().tools()).forget(&format!("of-{id}"));
    }
}
