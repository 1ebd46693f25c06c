//! The async client of one workspace, which is in this process or saved in a home.

use std::sync::Arc;

use parking_lot::Mutex;
use sandfs_core::{
    Error, ErrorKind, NewMapping, Result, Workspace, blocking, boxed, caller, with_caller,
};
use sandfs_sources::RemoteRef;
use tokio::sync::watch;

use super::{Client, Connector, Pool, delete_workspace, unexport_workspace};
use crate::{
    api::*,
    host::{Session, map_sources},
    platform::{Home, program},
};

/// A saved workspace or one of its snapshots. Clones share its name, and so all learn of a rename.
#[derive(Clone)]
pub struct SavedWorkspace(Arc<(Home, Mutex<WorkspaceRef>)>);

impl SavedWorkspace {
    /// Names a workspace without checking that it exists.
    pub fn new(home: Home, reference: WorkspaceRef) -> Self {
        Self(Arc::new((home, Mutex::new(reference))))
    }

    /// Returns its home.
    pub fn home(&self) -> &Home {
        &self.0.0
    }

    /// Returns the reference by which requests name it.
    pub fn reference(&self) -> WorkspaceRef {
        self.0.1.lock().clone()
    }

    /// Returns the name that users know it by, as of the last request that described it.
    pub fn name(&self) -> String {
        self.reference().without_id().to_string()
    }

    fn update_name(&self, summary: &Summary) {
        let mut reference = self.0.1.lock();
        *reference = summary.reference().at(reference.snapshot());
    }
}

#[derive(Clone)]
pub(super) enum Target {
    InProcess(Workspace),
    Saved(SavedWorkspace),
}

/// Sends requests about one workspace to whichever host has it. Clones are cheap.
#[derive(Clone)]
pub struct WorkspaceClient {
    pub(super) connector: Arc<Connector>,
    pub(super) target: Target,
}

/// A session of its own, for several requests that belong together.
pub struct Channel {
    handler: Box<dyn Handler>,
    /// Dropping it tells an in-process session that its client has gone.
    _presence: Option<watch::Sender<()>>,
}

impl Channel {
    /// Sends a request, and waits for its reply.
    pub async fn request<R: Request>(&mut self, request: R) -> Result<R::Reply> {
        request.run(&mut *self.handler).await
    }
}

/// Runs work in a task of its own, so that it completes even if its caller gives up.
pub async fn uncancellable<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let ended = |cause| Error::new(ErrorKind::Io, format!("a background task ended: {cause}"));
    // Boxed, so that tokio's task is compiled once for each result and not for each future.
    let work: BoxFuture<'static, Result<T>> = Box::pin(work);
    tokio::spawn(with_caller(caller(), work)).await.map_err(ended)?
}

/// Finding a workspace, and sending requests.
impl WorkspaceClient {
    /// Returns the client of a workspace that lives in this process.
    pub fn in_process(connector: &Arc<Connector>, workspace: Workspace) -> Self {
        Self { connector: connector.clone(), target: Target::InProcess(workspace) }
    }

    /// Returns the client of a saved workspace, without checking that it exists.
    pub fn saved(connector: &Arc<Connector>, workspace: SavedWorkspace) -> Self {
        Self { connector: connector.clone(), target: Target::Saved(workspace) }
    }

    /// Finds the saved workspace or snapshot that has this name now. The client stays with it
    /// through renames, and never moves to a later workspace of the same name. For a published
    /// workspace, it stays with the present commit.
    pub async fn open(connector: &Arc<Connector>, home: Home, name: &str) -> Result<Self> {
        if RemoteRef::is_remote(name) {
            let name = RemoteRef::parse(name)?.to_string();
            let (exact, _) = connector.pool(&home).request(ResolveRemote { name }).await?;
            return Ok(Self::saved(
                connector,
                SavedWorkspace::new(home, WorkspaceRef::parse(&exact)),
            ));
        }
        let reference = WorkspaceRef::parse(name);
        let describe = Describe { name: reference.at(None).to_string() };
        let summary = connector.pool(&home).request(describe).await?;
        let client = Self::saved(connector, SavedWorkspace::new(home, summary.reference()));
        match reference.snapshot() {
            Some(label) => client.at(label).await,
            None => Ok(client),
        }
    }

    /// Returns the workspace itself, if it lives in this process.
    pub fn as_in_process(&self) -> Option<&Workspace> {
        if let Target::InProcess(workspace) = &self.target { Some(workspace) } else { None }
    }

    /// Returns the workspace's home and name, if it is saved.
    pub fn as_saved(&self) -> Option<&SavedWorkspace> {
        if let Target::Saved(saved) = &self.target { Some(saved) } else { None }
    }

    /// Returns the name by which a request refers to the workspace.
    pub fn request_name(&self) -> String {
        self.request_name_at(0)
    }

    /// Returns that name for a request that is sent through another workspace's client. `position`
    /// is this workspace's place among the `others` of [`Self::request_with`], counted from 1.
    pub fn request_name_at(&self, position: usize) -> String {
        match &self.target {
            Target::InProcess(_) => format!("workspace-{position}"),
            Target::Saved(saved) => saved.reference().to_string(),
        }
    }

    /// Returns whether this is a published workspace, which can only be read and forked.
    pub fn is_published(&self) -> bool {
        self.as_saved().is_some_and(|saved| RemoteRef::is_remote(saved.reference().name()))
    }

    /// Returns whether a request to this workspace can name `other` too. Both must have the same
    /// host, unless `other` is published.
    pub fn shares_host_with(&self, other: &Self) -> bool {
        let home = |client: &Self| client.as_saved().map(|saved| saved.home().dir().to_owned());
        home(self) == home(other) || other.is_published()
    }

    pub(super) fn pool(&self, saved: &SavedWorkspace) -> Arc<Pool> {
        self.connector.pool(saved.home())
    }

    /// Starts a session on the in-process host, in which requests can name `others` too.
    fn session(&self, others: &[Self]) -> Result<(Session, watch::Sender<()>)> {
        let (mut session, presence) =
            self.connector.host()?.session(self.connector.actor().clone());
        session.set_environment(self.connector.environment());
        for (position, client) in [self].into_iter().chain(others).enumerate() {
            if let Some(workspace) = client.as_in_process() {
                session.register(&client.request_name_at(position), workspace);
            }
        }
        Ok((session, presence))
    }

    /// Opens a channel, on which requests can name this workspace and `others`.
    pub async fn channel(&self, others: &[Self]) -> Result<Channel> {
        let Some(saved) = self.as_saved() else {
            let (session, presence) = self.session(others)?;
            return Ok(Channel { handler: Box::new(session), _presence: Some(presence) });
        };
        Ok(Channel { handler: Box::new(self.pool(saved).connect().await?), _presence: None })
    }

    /// Sends the request that `request` makes of the workspace's [name](Self::request_name). Once
    /// a request has begun, it completes even if the future is dropped.
    pub async fn request<R: Request>(&self, request: impl FnOnce(String) -> R) -> Result<R::Reply> {
        self.request_with(&[], request(self.request_name())).await
    }

    /// Like [`Self::request`], for a request that names `others` too.
    pub async fn request_with<R: Request>(&self, others: &[Self], request: R) -> Result<R::Reply> {
        reply_to::<R>(self.request_any(others, request.into_any()).await?)
    }

    fn request_any<'a>(
        &'a self,
        others: &'a [Self],
        request: AnyRequest,
    ) -> BoxFuture<'a, Result<AnyReply>> {
        Box::pin(async move {
            if let Some(saved) = self.as_saved() {
                return self.pool(saved).request_any(request).await;
            }
            let (mut session, _presence) = self.session(others)?;
            uncancellable(async move { session.handle_any(request).await }).await
        })
    }
}

/// The operations that take other steps for a saved workspace than for one in this process.
impl WorkspaceClient {
    /// Describes a saved workspace, and learns its present name. Fails if it was deleted.
    pub async fn summary(&self) -> Result<Summary> {
        let summary = self.request(|name| DescribeExact { name }).await?;
        if let Some(saved) = self.as_saved() {
            saved.update_name(&summary);
        }
        Ok(summary)
    }

    /// Returns all that a status shows, and learns a saved workspace's present name.
    pub async fn status(&self) -> Result<Status> {
        if self.as_saved().is_some() && !self.is_published() {
            self.summary().await?;
        }
        self.request(|name| GetStatus { name }).await
    }

    /// Forks the workspace. The fork of a saved one is saved, as `to` or else under a free name.
    pub async fn fork(&self, to: Option<String>) -> Result<Self> {
        match &self.target {
            Target::InProcess(workspace) => {
                Ok(Self::in_process(&self.connector, workspace.fork().await?))
            }
            Target::Saved(saved) => {
                let summary = self.request(|name| ForkOne { name, to }).await?;
                let fork = SavedWorkspace::new(saved.home().clone(), summary.reference());
                Ok(Self::saved(&self.connector, fork))
            }
        }
    }

    /// Returns the client of a snapshot, which can be read and forked.
    pub async fn at(&self, label: &str) -> Result<Self> {
        match &self.target {
            Target::InProcess(workspace) => {
                Ok(Self::in_process(&self.connector, workspace.at(label).await?))
            }
            Target::Saved(saved) => {
                let reference = saved.reference().at(Some(label));
                let snapshot = SavedWorkspace::new(saved.home().clone(), reference);
                let client = Self::saved(&self.connector, snapshot);
                client.request(|name| Inspect { name }).await?;
                Ok(client)
            }
        }
    }

    /// Gives a saved workspace the free name `to`.
    pub async fn rename(&self, to: String) -> Result<()> {
        let summary = self.request(|name| Rename { name, to }).await?;
        if let Some(saved) = self.as_saved() {
            saved.update_name(&summary);
        }
        Ok(())
    }

    /// Maps a source that is an object of this process. Fails for a saved workspace.
    #[boxed]
    pub async fn map_object(&self, mapping: NewMapping, read_only: bool) -> Result<()> {
        let Some(workspace) = self.as_in_process() else {
            let message = "a saved workspace cannot map a source that lives in this process";
            return Err(Error::new(ErrorKind::Invalid, message));
        };
        map_sources(workspace, vec![mapping], read_only).await
    }

    /// Shares the workspace over NFS. An in-process one gets `name` or a name like it, and is
    /// shared on the loopback address only.
    #[boxed]
    pub async fn export(&self, name: Option<&str>, offer: ExportOptions) -> Result<Share> {
        match &self.target {
            Target::InProcess(workspace) => {
                let name = name.unwrap_or("workspace");
                self.connector.host()?.export(workspace, name, offer.options).await
            }
            Target::Saved(saved) => {
                self.summary().await?;
                self.request(|_| Export { name: Some(saved.name()), offer, for_mount: false }).await
            }
        }
    }

    /// Ends the workspace's share. A saved workspace is unmounted first.
    #[boxed]
    pub async fn unexport(&self) -> Result<()> {
        match &self.target {
            Target::InProcess(workspace) => self.connector.host()?.unexport(workspace).await,
            Target::Saved(saved) => self.with_blocking_client(saved, unexport_workspace).await,
        }
    }

    /// Ends what an in-process workspace has open: its log feeds, sandboxes, copies and share. It
    /// does nothing for a saved workspace.
    #[boxed]
    pub async fn close(&self) -> Result<()> {
        let Some(workspace) = self.as_in_process() else { return Ok(()) };
        workspace.end_feeds();
        let Some(host) = self.connector.host_if_started() else { return Ok(()) };
        host.release(workspace).await?;
        host.unexport(workspace).await
    }

    /// Unmounts and deletes a saved workspace. One with changes needs `force`. An in-process
    /// workspace is [closed](Self::close).
    #[boxed]
    pub async fn delete(&self, force: bool) -> Result<()> {
        let Some(saved) = self.as_saved() else { return self.close().await };
        if self.is_published() {
            return self.request(|name| Delete { name, force }).await;
        }
        let delete = move |client: &mut Client, name: &str| {
            if !force {
                client.request(CheckUnchanged { name: name.into() })?;
            }
            delete_workspace(client, name, force)
        };
        self.with_blocking_client(saved, delete).await
    }

    /// Calls `work` with the workspace's present name, on a thread that may block.
    async fn with_blocking_client(
        &self,
        saved: &SavedWorkspace,
        work: impl FnOnce(&mut Client, &str) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.summary().await?;
        let saved = saved.clone();
        blocking(move || work(&mut Client::open(saved.home(), &program())?, &saved.name())).await
    }
}
