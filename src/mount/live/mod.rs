//! Copies and overlays: host directories that show a workspace as real files, and are kept in sync
//! with it in both directions.
//!
//! A [`LiveDirectory`] is either a full copy, or the upper folder of an overlay over shared
//! [`layers`]. The directories of one workspace form a [`DirectoryGroup`], which the core calls
//! before an operation reads and after it writes.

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
mod stat;
mod stat_cache;
pub(crate) mod venv;

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use sandfs_core::{Result, Workspace};

use self::source_watch::SourceWatches;
pub(crate) use self::{
    directory::{DirectoryConfig, DirectoryLayout, LiveDirectory},
    group::{DirectoryGroup, DirectoryHandle},
    layers::{LIFETIME as LAYER_LIFETIME, Layer, Layers, RootFolder},
    populate::Populated,
    source_watch::{SourceCursor, measure},
};
use super::watch::{self, Watcher};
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

/// What all live directories of one process share: the layer cache, the file watcher and the
/// groups.
pub(crate) struct LiveContext {
    pub home: Home,
    pub mounts: Arc<MountWatch>,
    /// The most bytes that unused layers may take.
    pub layer_limit: u64,
    pub layers: Layers,
    watcher: Arc<Watcher>,
    source_watches: SourceWatches,
    groups: Mutex<HashMap<WorkspaceKey, Arc<DirectoryGroup>>>,
}

sandfs_core::send_and_sync!(LiveContext {
    home,
    mounts,
    layer_limit,
    layers,
    watcher,
    source_watches,
    groups
});

impl LiveContext {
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

    /// Returns the live directories of a workspace, if it has any.
    pub fn group(&self, workspace: &Workspace) -> Option<Arc<DirectoryGroup>> {
        self.groups.lock().get(&key_of(workspace)).cloned()
    }
}

/// Runs a future to completion. Call it only on a thread that may block.
fn block_on<F: Future>(future: F) -> F::Output {
    tokio::runtime::Handle::current().block_on(future)
}
