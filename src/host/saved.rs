//! Finds the saved workspaces that requests name.
//!
//! Beside the users' workspaces, the store holds two kinds of *internal fork*, whose names no user
//! can give to a workspace:
//!
//! - `NAME@SNAPSHOT` stands for a snapshot that has a share or a copy directory, since those need a
//!   workspace with an id of its own.
//! - `NAME@.OWNER` is a checkpoint. It keeps a state through a restart for a sandbox, a copy
//!   directory or a step.
//!
//! It also holds the [templates](super::published) of published workspaces, which are named like
//! checkpoints.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use sandfs_core::{Error, ErrorKind, Globs, Result, Store, Timestamp, Workspace, WorkspaceInfo};
use sandfs_nfs::ShareOptions;
use sandfs_sources::RemoteRef;

use super::{
    deletion_locks::DeletionLocks,
    published::{Templates, is_template},
    shares::{ShareNote, Shares},
};
use crate::{
    api::{Summary, WorkspaceRef},
    exec::SavedWorkspaces,
    mount::live::SavedBaselines,
};

/// The home's store, as the daemon's host uses it.
pub(super) struct SavedStore {
    pub store: Store,
    pub deletions: DeletionLocks,
    pub templates: Templates,
    shares: Arc<Shares>,
    is_closing: AtomicBool,
}

pub(super) fn summary(info: WorkspaceInfo) -> Summary {
    let WorkspaceInfo { id, name, parent, created, sources, policy, bytes, note } = info;
    let offer = ShareNote::decode(&note).and_then(|note| note.export_options());
    let parent = parent.filter(|name| !is_template(name));
    Summary { id, name, parent, sources, policy, offer, bytes, created }
}

impl SavedStore {
    pub fn new(store: Store, shares: Arc<Shares>) -> Arc<Self> {
        let deletions = DeletionLocks::default();
        Arc::new(Self {
            store,
            deletions,
            templates: Templates::default(),
            shares,
            is_closing: AtomicBool::new(false),
        })
    }

    pub fn begin_closing(&self) {
        self.is_closing.store(true, Relaxed);
    }

    /// Returns whether the daemon is stopping. Connections then end although their clients remain.
    pub fn is_closing(&self) -> bool {
        self.is_closing.load(Relaxed)
    }

    /// Lists everything in the store but the checkpoints.
    pub fn list(&self) -> Vec<WorkspaceInfo> {
        let mut all = self.store.list();
        all.retain(|info| !WorkspaceRef::parse(&info.name).is_checkpoint());
        all
    }

    /// Looks up the workspace or the internal fork that has exactly this name in the store.
    pub fn info(&self, name: &str) -> Result<WorkspaceInfo> {
        self.store.info(name).map_err(|error| {
            if RemoteRef::is_remote(name) {
                let message = "a published workspace can only be read; fork it first";
                return Error::new(ErrorKind::Invalid, message);
            }
            Error::new(ErrorKind::NotFound, format!("{error}; see \"sandfs list\""))
        })
    }

    /// Looks up the workspace of a reference, by its id if it has one. A snapshot is ignored.
    pub fn owner_info(&self, reference: &WorkspaceRef) -> Result<WorkspaceInfo> {
        let Some(id) = reference.id() else { return self.info(reference.name()) };
        self.store.info_by_id(id).map_err(|_| {
            Error::new(ErrorKind::Stale, format!("the workspace {} was deleted", reference.name()))
        })
    }

    /// Loads the workspace with this id, connected with the kernel's cache of its mounts.
    pub async fn open(&self, id: u64) -> Result<Workspace> {
        self.shares.open(id).await
    }

    /// Loads the workspace or the snapshot that a reference names.
    pub async fn workspace(&self, reference: &WorkspaceRef) -> Result<Workspace> {
        let workspace = self.open(self.owner_info(reference)?.id).await?;
        match reference.snapshot() {
            Some(label) => workspace.at(label).await,
            None => Ok(workspace),
        }
    }

    /// Like [`Self::workspace`], but returns the internal fork for a snapshot.
    pub async fn mountable(&self, reference: &WorkspaceRef) -> Result<Workspace> {
        if !reference.is_snapshot() {
            return self.workspace(reference).await;
        }
        self.ensure_snapshot_fork(reference).await?;
        self.open(self.info(&reference.to_string())?.id).await
    }

    /// Makes the internal fork for a reference to a snapshot, unless it exists.
    pub async fn ensure_snapshot_fork(&self, reference: &WorkspaceRef) -> Result<()> {
        let Some(label) = reference.snapshot() else { return Ok(()) };
        if self.info(&reference.to_string()).is_ok() {
            return Ok(());
        }
        match self.workspace(&reference.at(None)).await?.fork_snapshot(label).await {
            Err(error) if error.kind() != ErrorKind::Exists => Err(error),
            _ => Ok(()),
        }
    }

    /// Gives the internal forks of the workspace `owner` its new policy.
    pub async fn propagate_policy(&self, owner: &str, globs: &Globs) -> Result<()> {
        for info in self.store.list() {
            let reference = WorkspaceRef::parse(&info.name);
            // A baseline must keep the policy by which its directory was written.
            let is_baseline = reference.is_checkpoint() && self.shares.options(info.id).is_none();
            if reference.is_snapshot() && reference.name() == owner && !is_baseline {
                self.open(info.id).await?.set_policy(globs.clone()).await?;
            }
        }
        Ok(())
    }

    /// Deletes the internal forks that `is_chosen` accepts, and ends their shares. Returns whether
    /// there were any.
    pub async fn delete_internal_forks(
        &self,
        is_chosen: impl Fn(&WorkspaceRef) -> bool,
    ) -> Result<bool> {
        let mut all = self.store.list();
        all.retain(|info| {
            let reference = WorkspaceRef::parse(&info.name);
            reference.is_snapshot() && is_chosen(&reference)
        });
        for info in &all {
            let delete = || self.store.delete(info.id);
            if self.shares.options(info.id).is_some() {
                self.shares.end_with(info.id, delete).await?;
            } else {
                delete()?;
            }
        }
        Ok(!all.is_empty())
    }
}

#[async_trait]
impl SavedBaselines for SavedStore {
    async fn find(&self, id: u64) -> Result<Option<Workspace>> {
        match self.store.info_by_id(id) {
            Ok(_) => self.open(id).await.map(Some),
            Err(_) => Ok(None),
        }
    }

    async fn baselines(&self, owner: &str) -> Result<Vec<Workspace>> {
        let mut saved = self.store.list();
        saved.retain(|info| WorkspaceRef::parse(&info.name).checkpoint_owner() == Some(owner));
        saved.sort_unstable_by_key(|info| info.id);
        let mut all = Vec::new();
        for info in saved {
            all.push(self.store.workspace_by_id(info.id).await?);
        }
        Ok(all)
    }
}

#[async_trait]
impl SavedWorkspaces for SavedStore {
    fn discard(&self, id: u64) -> Result<()> {
        self.store.delete(id)
    }

    fn family_created(&self, workspace: &Workspace) -> Timestamp {
        let ids = workspace.ancestors().into_iter().chain([workspace.id()]);
        let times = ids.filter_map(|id| Some(self.store.info_by_id(id).ok()?.created));
        times.min().unwrap_or(Timestamp(0))
    }

    fn writable_mount(&self, workspace: &Workspace, checkpoint: Option<&str>) -> Option<PathBuf> {
        let table = self.shares.watch().table();
        let name = workspace.name()?;
        let mounts = match checkpoint {
            Some(owner) => table.folders(&WorkspaceRef::checkpoint(&name, owner).to_string()),
            None if self.shares.options(workspace.id())?.read_only => return None,
            None => table.distinct_mounts(&name),
        };
        mounts.into_iter().find(|mount| mount.top.is_root()).map(|mount| mount.dir)
    }

    async fn export_checkpoint(&self, checkpoint: &Workspace) -> Result<()> {
        let name = checkpoint.name().unwrap_or_default();
        self.shares.server()?.export(checkpoint.id(), &name, ShareOptions::default())?;
        self.shares.revalidate_overviews().await;
        Ok(())
    }

    async fn delete_checkpoint(&self, workspace: &Workspace, owner: &str) -> Result<()> {
        let checkpoint = WorkspaceRef::checkpoint(&workspace.name().unwrap_or_default(), owner);
        let name = checkpoint.to_string();
        if self.store.info(&name).is_ok() {
            self.delete_internal_forks(|other| other.to_string() == name).await?;
        }
        Ok(())
    }
}
