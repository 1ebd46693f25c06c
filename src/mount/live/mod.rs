//! Live directories: directories of the host that show a workspace as real files, and are kept in
//! step with it both ways.
//!
//! A [`Directory`] is either a full copy, or the upper folder of an overlay over shared
//! [layers](layers). The directories of one workspace form a [`Group`], which the core calls before
//! an operation reads and after it writes.

mod access;
pub(crate) mod copies;
mod directory;
mod export;
mod group;
mod layers;
mod populate;
pub(crate) mod reserve;
mod scan;
mod source_watch;
mod stats;
pub(crate) mod venv;
mod watch;

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use sandfs_core::{Result, Workspace};

pub(crate) use self::{
    directory::{Directory, Layout, Setup},
    group::{Group, Handle},
    layers::{LIFETIME as LAYER_LIFETIME, Layer, Layers, RootFolder},
    populate::Populated,
    source_watch::{Followed, measure},
};
use self::{source_watch::SourceWatches, watch::Watcher};
use crate::{mount::nfs::MountWatch, platform::Home};

/// A workspace's family and id, which together are unique in this process.
pub(crate) type WorkspaceKey = (u64, u64);

pub(crate) fn key_of(workspace: &Workspace) -> WorkspaceKey {
    (workspace.family(), workspace.id())
}

/// The saved workspaces of a daemon, from which it takes over the directories of an earlier one.
#[async_trait]
pub(crate) trait SavedBaselines: Send + Sync {
    /// Returns the workspace with this id, unless it was deleted.
    async fn find(&self, id: u64) -> Result<Option<Workspace>>;

    /// Returns the baselines that were saved for a sandbox or a copy directory, the latest last.
    async fn baselines(&self, owner: &str) -> Result<Vec<Workspace>>;
}

/// What all live directories of one process share.
pub(crate) struct Live {
    pub home: Home,
    pub mounts: Arc<MountWatch>,
    /// The most bytes that unused layers may take.
    pub layer_limit: u64,
    pub layers: Layers,
    watcher: Arc<Watcher>,
    source_watches: SourceWatches,
    groups: Mutex<HashMap<WorkspaceKey, Arc<Group>>>,
}

impl Live {
    pub fn new(home: Home, mounts: Arc<MountWatch>, layer_limit: u64) -> Arc<Self> {
        Arc::new(Self {
            home,
            mounts,
            layer_limit,
            layers: Layers::default(),
            watcher: Arc::default(),
            source_watches: SourceWatches::default(),
            groups: Mutex::default(),
        })
    }

    /// The directories of a workspace, if it has any.
    pub fn group(&self, workspace: &Workspace) -> Option<Arc<Group>> {
        self.groups.lock().get(&key_of(workspace)).cloned()
    }
}

/// Runs a future to its end, on a thread that may block.
fn wait<F: Future>(future: F) -> F::Output {
    tokio::runtime::Handle::current().block_on(future)
}
