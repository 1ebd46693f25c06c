//! The state that the host keeps for one client between its requests.

use std::sync::Arc;

use sandfs_core::{Actor, Error, ErrorKind, Feed, OpenFile, Result, Workspace, boxed};
use sandfs_formats::FormatMerger;
use sandfs_mcp::Shell;
use sandfs_sources::{Environment, RemoteRef};
use tokio::sync::watch;

use super::{
    Host,
    handlers::{CachedToolbox, ClientStep, DeleteOnDrop, OpenDiff, OpenRichDiff},
};
use crate::api::{AnyReply, AnyRequest, BoxFuture, Handler, WorkspaceRef};

/// One client's connection to a [`Host`]. Pass it to [`Request::run`](crate::api::Request::run).
pub struct Session {
    pub(super) host: Host,
    /// Whom the audit log names for this client's requests.
    pub(super) actor: Actor,
    /// Where this client's requests find the settings and the credentials of remotes.
    environment: Option<Environment>,
    /// In-process workspaces, with the names that requests give them.
    registered: Vec<(String, Workspace)>,
    /// The workspace that was used last. Holding it keeps it loaded.
    last_used: Option<Workspace>,
    /// Closed once the client has gone.
    client: watch::Receiver<()>,
    /// Merges the files whose lines conflict, and remembers how.
    pub(super) file_merger: Arc<FormatMerger>,
    pub(super) open: OpenItems,
}

/// What one request has begun and a later one goes on with. All of it ends with the session.
#[derive(Default)]
pub(super) struct OpenItems {
    pub toolbox: Option<CachedToolbox>,
    pub shell: Shell,
    pub feed: Option<Feed>,
    pub diff: Option<OpenDiff>,
    pub rich_diff: Option<OpenRichDiff>,
    pub file: Option<OpenFile>,
    pub step: Option<ClientStep>,
    pub temporary_workspace: Option<DeleteOnDrop>,
}

/// Returns the error for a request that goes on with something which was never begun.
pub(super) fn not_open(what: &str) -> Error {
    Error::new(ErrorKind::Invalid, format!("this connection has no {what}"))
}

impl Session {
    pub(super) fn new(host: Host, actor: Actor) -> (Self, watch::Sender<()>) {
        let (presence, client) = watch::channel(());
        let open = OpenItems::default();
        let file_merger = Arc::new(FormatMerger::new(&host.formats));
        (
            Self {
                host,
                actor,
                environment: None,
                registered: Vec::new(),
                last_used: None,
                client,
                file_merger,
                open,
            },
            presence,
        )
    }

    /// Lets this session's requests find an in-process workspace under `name`.
    pub fn register(&mut self, name: &str, workspace: &Workspace) {
        self.registered.push((name.into(), workspace.clone()));
    }

    /// Makes this session reach remotes with `environment`, in place of this process's own.
    pub fn set_environment(&mut self, environment: Environment) {
        self.environment = Some(environment);
    }

    pub(super) fn environment(&self) -> Environment {
        self.environment.clone().unwrap_or_else(Environment::current)
    }

    /// Returns the workspace, the snapshot or the published workspace that a request names, as a
    /// handle for this client.
    #[boxed]
    pub(super) async fn workspace(&mut self, name: &str) -> Result<Workspace> {
        let reference = WorkspaceRef::parse(name);
        let owner = reference.at(None);
        let text = owner.to_string();
        let workspace = match self.registered.iter().find(|(name, _)| *name == text) {
            Some((_, workspace)) => workspace.clone(),
            None if RemoteRef::is_remote(name) => {
                let Host { views, sources, .. } = &self.host;
                views.open(&RemoteRef::parse(name)?, &self.environment(), &sources.opener).await?
            }
            None => self.host.saved()?.workspace(&owner).await?,
        };
        let workspace = self.last_used.insert(workspace).with_actor(self.actor.clone());
        let workspace = workspace.with_file_merger(self.file_merger.clone());
        match reference.snapshot() {
            Some(label) => workspace.at(label).await,
            None => Ok(workspace),
        }
    }

    pub(super) async fn workspaces(&mut self, names: &[String]) -> Result<Vec<Workspace>> {
        let mut all = Vec::new();
        for name in names {
            all.push(self.workspace(name).await?);
        }
        Ok(all)
    }

    pub(super) async fn workspace_if_named(
        &mut self,
        name: Option<String>,
    ) -> Result<Option<Workspace>> {
        Ok(self.workspaces(name.as_slice()).await?.pop())
    }

    /// Returns a future that completes when the client has gone.
    pub(super) fn client_gone(&self) -> impl Future<Output = ()> + use<> {
        let mut client = self.client.clone();
        async move { drop(client.changed().await) }
    }
}

impl Handler for Session {
    fn handle_any(&mut self, request: AnyRequest) -> BoxFuture<'_, Result<AnyReply>> {
        request.dispatch(self)
    }
}
