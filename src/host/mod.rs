//! Carries out [requests](crate::api), on saved and on in-process workspaces alike.
//!
//! A [`Host`] has what all clients of one process share. Each client talks to its own [`Session`],
//! and the `handlers` folder implements every request on that.

mod deletion_locks;
mod handlers;
mod published;
mod saved;
mod session;
mod shares;
mod sources;
mod suppliers;

use std::{collections::HashMap, net::SocketAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use sandfs_core::{Actor, Error, ErrorKind, Progress, Result, Store, Workspace, boxed};
use sandfs_formats::Formats;
use sandfs_nfs::{Server, ShareOptions};
use tokio::sync::watch;

pub(crate) use self::handlers::{map_sources, read_only_rule};
pub use self::session::Session;

use self::{
    handlers::HostedWorkspace,
    published::{Views, is_template},
    saved::SavedStore,
    shares::Shares,
    sources::Sources,
};
use crate::{
    api::{ExportOptions, ProgressId, Share},
    exec::{Job, Outcome, SandboxHost, Sandboxes, execute},
    mount::{
        live::{LiveContext, copies::UnmountMode, venv},
        nfs::MountWatch,
    },
    platform::{Home, await_removals, log_failure},
};

/// The sources, sandboxes, live directories and NFS shares of one process. Clones share them.
///
/// The daemon's host also has the home's store. A host from [`Host::new`] has none, and works on
/// the workspaces that its caller [registers](Session::register) with a session.
#[derive(Clone)]
pub struct Host {
    sources: Arc<Sources>,
    formats: Arc<Formats>,
    sandboxes: Arc<Sandboxes>,
    shares: Arc<Shares>,
    saved: Option<Arc<SavedStore>>,
    views: Arc<Views>,
    /// The progress of the long requests that are running.
    progress: Arc<Mutex<HashMap<ProgressId, Progress>>>,
}

impl Host {
    /// Makes a host for in-process workspaces. It opens no socket and starts no thread.
    pub fn new() -> Result<Self> {
        let home = Home::from_env().or_else(|_| Home::at(std::env::temp_dir().join("sandfs")))?;
        Self::at(home)
    }

    /// Like [`Self::new`], with the cache and the files of commands in `home`.
    pub fn at(home: Home) -> Result<Self> {
        let shares = Shares::in_memory(&home)?;
        let sources = Sources::new(home, shares.watch().clone())?;
        Self::assemble(sources, shares, None)
    }

    /// Makes the daemon's host. It opens the store, and restores the shares that were saved there.
    /// `address` is where the daemon listens for NFS.
    pub(crate) async fn open(home: &Home, address: SocketAddr) -> Result<Self> {
        let watch = MountWatch::new(home)?;
        let sources = Sources::new(home.clone(), watch.clone())?;
        let store = open_store(home, &sources).await?;
        log_failure(handlers::finish_interrupted_rename(home, &store).await);
        let shares = Shares::restore(home, &store, watch, address)?;
        let saved = SavedStore::new(store, shares.clone());
        Self::assemble(sources, shares, Some(saved))
    }

    fn assemble(
        sources: Sources,
        shares: Arc<Shares>,
        saved: Option<Arc<SavedStore>>,
    ) -> Result<Self> {
        let live =
            LiveContext::new(sources.home.clone(), sources.watch.clone(), sources::layer_limit()?);
        let sandboxes = Sandboxes::new(live, saved.clone().map(|saved| saved as _));
        let formats =
            Arc::new(Formats::new(sources::parser_limits()?, Some(sources.opener.clone())));
        Ok(Self {
            sources: Arc::new(sources),
            formats,
            sandboxes,
            shares,
            saved,
            views: Arc::default(),
            progress: Arc::default(),
        })
    }

    /// Returns the home.
    pub fn home(&self) -> &Home {
        &self.sources.home
    }

    /// Starts a session for one client. Dropping the second result tells the session that the
    /// client has gone, which ends requests that only wait.
    pub fn session(&self, actor: Actor) -> (Session, watch::Sender<()>) {
        self.reload_mounts();
        Session::new(self.clone(), actor)
    }

    /// Makes the host aware of every mount and unmount that happened before this call.
    pub fn reload_mounts(&self) {
        self.sources.watch.reload_if_changed();
    }

    /// Returns the store, or the error for a request that needs one.
    fn saved(&self) -> Result<&Arc<SavedStore>> {
        let unsaved = || Error::new(ErrorKind::Invalid, "only a saved workspace can do that");
        self.saved.as_ref().ok_or_else(unsaved)
    }

    /// Runs `work`, and lets other connections read `progress` meanwhile.
    async fn with_progress<T>(
        &self,
        id: ProgressId,
        progress: &Progress,
        work: impl Future<Output = T>,
    ) -> T {
        self.progress.lock().insert(id, progress.clone());
        let outcome = work.await;
        self.progress.lock().remove(&id);
        outcome
    }
}

/// What only the owner of an in-process workspace calls.
impl Host {
    /// Runs a command in a workspace. See [`execute`].
    pub async fn run(&self, workspace: &Workspace, job: &Job) -> Result<Outcome> {
        execute(self.home(), &self.sandbox_host(workspace), job).await
    }

    /// Returns what [`prepare`](crate::exec::prepare) needs to run a command in a workspace.
    pub fn sandbox_host(&self, workspace: &Workspace) -> impl SandboxHost + Send + use<> {
        self.reload_mounts();
        HostedWorkspace::new(self, workspace)
    }

    /// Shares a workspace over NFS on the loopback address, under `name` or a name like it. The
    /// options add to those that its share has. The first call starts the NFS server.
    #[boxed]
    pub async fn export(
        &self,
        workspace: &Workspace,
        name: &str,
        options: ShareOptions,
    ) -> Result<Share> {
        sandfs_core::check_workspace_name(name)?;
        self.shares.start().await?;
        if options.read_only {
            workspace.flush_all().await?;
        }
        venv::relocate(&self.sandboxes.live, workspace).await;
        let (id, name) = self.shares.add_unsaved(workspace, name);
        let options = ExportOptions { options, ..ExportOptions::default() };
        self.shares.export(id, Some(name), options, false).await
    }

    /// Ends a workspace's share, if it has one, and makes its file handles stale.
    #[boxed]
    pub async fn unexport(&self, workspace: &Workspace) -> Result<()> {
        let Some(id) = self.shares.id_of(workspace) else { return Ok(()) };
        workspace.flush_all().await?;
        self.shares.end(id).await?;
        workspace.set_kernel_cache(None);
        workspace.nodes().release_all().await
    }

    /// Returns whether a workspace has an NFS share.
    pub fn is_exported(&self, workspace: &Workspace) -> bool {
        self.shares.id_of(workspace).is_some()
    }

    /// Returns whether this host has started its NFS server.
    pub fn is_serving(&self) -> bool {
        self.shares.server().is_ok()
    }

    /// Ends the sandboxes and removes the copy directories of a workspace that its owner is done
    /// with.
    #[boxed]
    pub async fn release(&self, workspace: &Workspace) -> Result<()> {
        let copies = &self.sandboxes.copies;
        for dir in copies.dirs_of(|other| other.is(workspace)) {
            copies.unmount(&dir, UnmountMode::Forced).await?;
        }
        self.sandboxes.release(workspace).await
    }

    /// Removes what the host keeps for later commands. Call it as the process ends. It blocks.
    pub fn close(&self) {
        self.sandboxes.copies.clear_all();
        self.sandboxes.close();
    }
}

/// What only the daemon calls.
impl Host {
    pub(crate) fn nfs_server(&self) -> Result<Arc<Server>> {
        self.shares.server().cloned()
    }

    /// Takes over the copy directories and the sandboxes that an earlier serving process had, and
    /// deletes the checkpoints, the temporary workspaces and the templates that nothing owns any
    /// more.
    pub(crate) async fn resume(&self) {
        let Some(saved) = &self.saved else { return };
        let mut owners = self.sandboxes.copies.resume(&**saved).await;
        owners.extend(self.sandboxes.resume(&**saved).await);
        owners.extend(handlers::recent_steps(saved));
        let unowned = saved.delete_internal_forks(|reference| {
            let is_unowned = |owner| !owners.iter().any(|id| id == owner);
            reference.checkpoint_owner().is_some_and(is_unowned) && !is_template(reference.name())
        });
        log_failure(unowned.await);
        self.delete_abandoned_workspaces().await;
        log_failure(saved.templates.delete_unused(&saved.store).await);
    }

    /// Returns whether the system has any mount of the home's shares.
    pub(crate) fn is_mounted(&self) -> bool {
        !self.sources.watch.table().mounts.is_empty()
    }

    /// Closes the store, and returns once it is durable. Later writes fail.
    pub(crate) async fn shut_down(&self) -> Result<()> {
        let saved = self.saved()?;
        saved.begin_closing();
        self.shares.close_listeners().await;
        let closed = saved.store.clone().close();
        self.sandboxes.close();
        await_removals().await;
        closed
    }
}

/// Opens the store of `home`, and waits up to five seconds if another process has it open. The
/// serving process of a daemon that was killed can hold the store longer than its supervisor holds
/// the home, for example during a sync.
async fn open_store(home: &Home, sources: &Sources) -> Result<Store> {
    for attempt in 0..500 {
        match Store::open(home.store(), sources.clone()) {
            Err(error) if error.kind() == ErrorKind::Busy => {
                if attempt == 0 {
                    tracing::info!("waiting: {error}");
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            outcome => return outcome,
        }
    }
    Store::open(home.store(), sources.clone())
}
