//! What a program needs to do with its own, unsaved workspaces all that a daemon does with saved ones.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use sandfs_core::{Actor, Error, Result, Workspace, check_workspace_name};
use sandfs_nfs::{Admission, Backend, Server, ShareOptions, ShareRecord};
use tokio::sync::{OnceCell, watch};

use super::{
    Home, Session, cannot,
    live::{copies::Unmount, venv},
    mounts::{MountWatch, guard_port},
    process::{helper::Helpers, supervise::listen},
    request::{Offer, Share},
    run::{Job, Outcome, Runs, Venue, execute},
    service::MountCache,
    session::{Launcher, Sources},
    system,
};

/// The exported workspaces with their names. A share's id is its position, from 1.
#[derive(Default)]
struct Shares(Mutex<Vec<Option<(String, Workspace)>>>);

#[async_trait]
impl Backend for Shares {
    async fn open(&self, id: u64) -> Result<Workspace> {
        let share = self.0.lock().get(id.wrapping_sub(1) as usize).cloned().flatten();
        share.map(|(_, workspace)| workspace).ok_or_else(|| sandfs_core::ErrorKind::Stale.into())
    }

    fn save(&self, _: u64, _: &ShareRecord) -> Result<()> {
        Ok(())
    }
}

/// Carries out requests on unsaved workspaces, and serves them over NFS from the first export on.
pub struct Local {
    sources: Sources,
    runs: Arc<Runs>,
    address: Arc<OnceLock<SocketAddr>>,
    server: OnceCell<Arc<Server>>,
    shares: Arc<Shares>,
    helpers: Arc<Helpers>,
}

impl Local {
    /// Opens no socket and starts no thread.
    pub fn new() -> Result<Self> {
        let home = Home::from_env().or_else(|_| Home::at(std::env::temp_dir().join("sandfs")))?;
        Self::at(home)
    }

    /// The same, with its cache and its commands' files in `home`.
    pub fn at(home: Home) -> Result<Self> {
        let address = Arc::new(OnceLock::new());
        let known = address.clone();
        let watch = MountWatch::of(&home, move || Vec::from_iter(known.get().copied()))?;
        let (helpers, (server, shares)) = (Arc::new(Helpers::new(&home)), Default::default());
        let sources = Sources::new(home, watch)?;
        Ok(Self { runs: Runs::new(sources.clone()), sources, address, server, shares, helpers })
    }

    /// A session, to [lend](Session::lend) workspaces to. Dropping the second result says that
    /// nobody waits for its answers any more.
    pub fn session(&self, actor: Actor) -> (Session, watch::Sender<()>) {
        self.look_at_mounts();
        Session::new(None, self.runs.clone(), actor)
    }

    /// Runs a command in an unsaved workspace. See [`execute`].
    pub async fn run(&self, workspace: &Workspace, job: &Job) -> Result<Outcome> {
        execute(self.home(), &self.venue(workspace), job).await
    }

    /// The home that takes its commands' files.
    pub fn home(&self) -> &Home {
        &self.sources.home
    }

    /// What [`prepare`](super::run::prepare) needs to run a command in an unsaved workspace.
    pub fn venue(&self, workspace: &Workspace) -> impl Venue + Send + use<> {
        self.look_at_mounts();
        (Launcher { service: None, runs: self.runs.clone() }, workspace.clone())
    }

    /// Ends the sandboxes and removes the copy directories of a workspace that its owner is done
    /// with.
    pub async fn release(&self, workspace: &Workspace) -> Result<()> {
        for dir in self.runs.copies.dirs_of(|it| it.is(workspace)) {
            self.runs.copies.unmount(&dir, Unmount::Forced).await?;
        }
        self.runs.release(workspace).await
    }

    /// Removes what it keeps for later commands, as the process ends. Blocks.
    pub fn close(&self) {
        self.runs.copies.clear_all();
        self.runs.close();
    }

    /// Takes in every mount and unmount that happened before this call.
    pub fn look_at_mounts(&self) {
        self.sources.watch.catch_up();
    }

    async fn start(&self) -> Result<Arc<Server>> {
        let open = || {
            let listener = listen((Ipv4Addr::LOCALHOST, 0).into())?;
            listener.set_nonblocking(true)?;
            Ok((listener.local_addr()?, tokio::net::TcpListener::from_std(listener)?))
        };
        let (address, listener) = open().map_err(cannot::<std::io::Error>("listen"))?;
        let overview = ShareRecord::new(ShareOptions::default())?;
        let server = Server::new(system::owner(), overview, self.shares.clone());
        sandfs_core::blocking(move || guard_port(address.port())).await?;
        let _ = self.address.set(address);
        self.sources.watch.follow(|| ())?;
        tokio::spawn(server.clone().serve(listener, Admission::LOCAL));
        if cfg!(windows) {
            // Its client finds the port in no other way. Others can do without.
            let _ =
                super::service::serve_portmap(&server, address).map(|mut tasks| tasks.detach_all());
        }
        Ok(server)
    }

    fn find(&self, workspace: &Workspace) -> Option<(u64, String)> {
        let shares = self.shares.0.lock();
        let mut all = (1..).zip(shares.iter()).filter_map(|(id, it)| Some((id, it.as_ref()?)));
        all.find(|(_, it)| it.1.is(workspace)).map(|(id, it)| (id, it.0.clone()))
    }

    /// Whether a workspace is exported.
    pub fn is_exported(&self, workspace: &Workspace) -> bool {
        self.find(workspace).is_some()
    }

    /// Offers a workspace on the loopback address, under `name` or one like it. Options add to
    /// those that its share has.
    pub async fn export(
        &self,
        workspace: &Workspace,
        name: &str,
        options: ShareOptions,
    ) -> Result<Share> {
        check_workspace_name(name)?;
        let server = self.server.get_or_try_init(|| self.start()).await?;
        if options.read_only {
            workspace.flush_all().await?;
        }
        venv::relocate(&self.runs.live, workspace).await;
        let mut shares = self.shares.0.lock();
        let position =
            shares.iter().position(|it| it.as_ref().is_some_and(|it| it.1.is(workspace)));
        let position = position.unwrap_or_else(|| {
            let is_taken = shares.iter().flatten().any(|(other, _)| other == name);
            let name = if is_taken { format!("{name}+{}", shares.len()) } else { name.into() };
            let (watch, helpers) = (self.sources.watch.clone(), self.helpers.clone());
            workspace.set_kernel_cache(Some(Arc::new(MountCache {
                name: name.clone(),
                watch,
                helpers,
            })));
            shares.push(Some((name, workspace.clone())));
            shares.len() - 1
        });
        let (id, name) = (position as u64 + 1, shares[position].as_ref().map(|it| it.0.clone()));
        let options = server.options(id).unwrap_or_default().and(options);
        server.export(id, name.as_deref().unwrap_or_default(), options)?;
        let ticket = (options.ticket || Admission::LOCAL == Admission::Tickets)
            .then(|| server.issue_ticket(id))
            .transpose()?;
        let address = *self.address.get().ok_or_else(|| Error::from(sandfs_core::ErrorKind::Io))?;
        Ok(Share { name, address, offer: Offer { options, ..Offer::default() }, ticket })
    }

    /// Ends a workspace's share, if it has one, and makes its handles stale.
    pub async fn unexport(&self, workspace: &Workspace) -> Result<()> {
        let Some((server, (id, _))) = self.server.get().zip(self.find(workspace)) else {
            return Ok(());
        };
        workspace.flush_all().await?;
        server.unexport(id);
        self.shares.0.lock()[id as usize - 1] = None;
        workspace.set_kernel_cache(None);
        workspace.nodes().release_all().await
    }
}
