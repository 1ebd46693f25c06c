//! Who uses a handle, and what it may see.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::Workspace;
use crate::{
    FileMerger, Policy,
    access::AccessRules,
    tree::{Mutation, State, View},
};

/// The interface through which a workspace is used, as the audit log records it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Interface {
    /// A Rust program.
    #[default]
    Library,
    /// The `sandfs` command.
    Command,
    /// A mount, or another NFS client.
    Nfs,
    /// An MCP tool.
    Mcp,
    /// The built-in shell.
    Shell,
    /// The Python package.
    Python,
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Library => "library",
            Self::Command => "command",
            Self::Nfs => "nfs",
            Self::Mcp => "mcp",
            Self::Shell => "shell",
            Self::Python => "python",
        })
    }
}

/// Who the audit log names for what a handle does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Actor {
    /// The interface that they use.
    pub door: Interface,
    /// The name that they give themselves. It is not verified.
    pub client: Arc<str>,
}

/// What distinguishes the handles to one workspace.
#[derive(Clone, Default)]
pub(crate) struct Role {
    actor: Actor,
    /// For a guest, the policy that holds beside the workspace's own.
    limits: Option<Policy>,
    /// Whether the handle works for the live directories, and so must not wait for them.
    is_importer: bool,
    file_merger: Option<Arc<dyn FileMerger>>,
}

impl Workspace {
    fn with_role(&self, change: impl FnOnce(&mut Role)) -> Self {
        let mut role = self.1.as_deref().cloned().unwrap_or_default();
        change(&mut role);
        Self(self.0.clone(), Some(Arc::new(role)))
    }

    /// Returns a handle for `actor`. What it does is not part of another handle's
    /// [call](Self::call).
    pub fn with_actor(&self, actor: Actor) -> Self {
        self.with_role(|role| role.actor = actor)
    }

    /// Returns a handle for a guest, such as an agent, to whom `limits` apply beside the
    /// workspace's policy. A guest's restore leaves protected paths alone, and cannot bring back a
    /// mapping.
    pub fn for_guest(&self, limits: Policy) -> Self {
        self.with_role(|role| role.limits = Some(limits))
    }

    /// Returns a handle whose merges, refreshes and applies try `file_merger` on each file that
    /// they cannot merge by its lines. The import of a live directory never does.
    pub fn with_file_merger(&self, file_merger: Arc<dyn FileMerger>) -> Self {
        self.with_role(|role| role.file_merger = Some(file_merger))
    }

    pub(crate) fn file_merger(&self) -> Option<&dyn FileMerger> {
        self.1.as_ref()?.file_merger.as_deref()
    }

    /// Returns a handle for the [`LiveDirectories`](super::LiveDirectories) to work with. Its
    /// operations do not call them.
    #[doc(hidden)]
    pub fn for_import(&self) -> Self {
        self.with_role(|role| role.is_importer = true)
    }

    /// Returns a handle to this workspace with the actor and the policy of `other`.
    #[doc(hidden)]
    pub fn with_role_of(&self, other: &Self) -> Self {
        Self(self.0.clone(), other.1.clone())
    }

    pub(super) fn is_importer(&self) -> bool {
        self.1.as_ref().is_some_and(|role| role.is_importer)
    }

    /// Returns who uses this handle.
    pub fn actor(&self) -> Actor {
        self.1.as_ref().map(|role| role.actor.clone()).unwrap_or_default()
    }

    pub(crate) fn is_for(&self, actor: &Actor) -> bool {
        self.1.as_ref().map_or_else(|| *actor == Actor::default(), |role| role.actor == *actor)
    }

    /// Returns a number that is the same for a handle and its clones.
    pub(crate) fn role_id(&self) -> usize {
        self.1.as_ref().map_or(0, |role| Arc::as_ptr(role) as usize)
    }

    pub(crate) fn limits(&self) -> Option<&Policy> {
        self.1.as_ref()?.limits.as_ref()
    }

    /// Returns the live layer as this handle sees it.
    pub(crate) fn visible<'a>(&'a self, state: &'a State) -> View<'a> {
        View { rules: AccessRules::new(&state.tree.policy, self.limits()), ..state.live() }
    }

    /// Turns on policy checks for this mutation.
    pub(crate) fn enforce_policies(&self, mutation: &mut Mutation<'_>) {
        mutation.limits = Some(self.limits().cloned().unwrap_or_default());
    }
}
