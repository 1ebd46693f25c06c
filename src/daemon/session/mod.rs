//! Carries out one client's requests about workspaces, which a daemon keeps or the client lends.

mod copies;
mod diffs;
mod files;
mod history;
mod landing;
mod review;
mod running;
mod sources;
mod tools;

use std::sync::Arc;

use sandfs_core::{Actor, Error, ErrorKind, Feed, OpenFile, Result, Workspace};
use sandfs_mcp::{Profile, Shell, Toolbox};
use tokio::sync::watch;

pub(crate) use self::{running::Launcher, sources::Sources};
use super::{
    request::{Introduce, Lend},
    run::Runs,
    service::Service,
};

/// What lasts from one request of a client to the next.
pub struct Session {
    service: Option<Arc<Service>>,
    sources: Sources,
    runs: Arc<Runs>,
    actor: Actor,
    /// Unsaved workspaces, by the names that requests give them.
    lent: Vec<(String, Workspace)>,
    /// The last one in use, which so stays loaded.
    held: Option<Workspace>,
    /// Closed once nobody waits for an answer.
    client: watch::Receiver<()>,
    toolbox: Option<(String, Profile, Toolbox)>,
    shell: Shell,
    feed: Option<Feed>,
    diff: Option<diffs::OpenDiff>,
    file: Option<OpenFile>,
    step: Option<history::Attempt>,
    passing: Option<running::Passing>,
}

/// The error for a request that goes on with something which was never begun.
fn out_of_turn(what: &str) -> Error {
    Error::new(ErrorKind::Invalid, format!("this connection has no {what}"))
}

impl Session {
    /// Dropping the second result says that the client has gone.
    pub(crate) fn new(
        service: Option<Arc<Service>>,
        runs: Arc<Runs>,
        actor: Actor,
    ) -> (Self, watch::Sender<()>) {
        let (presence, client) = watch::channel(());
        let (lent, held, toolbox, shell, feed, step, passing) = Default::default();
        let sources = runs.live.sources.clone();
        (
            Self {
                service,
                sources,
                runs,
                actor,
                lent,
                held,
                client,
                toolbox,
                shell,
                feed,
                diff: None,
                file: None,
                step,
                passing,
            },
            presence,
        )
    }

    /// Has requests find an unsaved workspace under `name`.
    pub fn lend(&mut self, name: &str, workspace: &Workspace) {
        self.lent.push((name.into(), workspace.clone()));
    }

    /// Who carries out the requests that only a daemon can.
    pub(super) fn home(&self) -> Result<&Service> {
        let unsaved = || Error::new(ErrorKind::Invalid, "only a saved workspace can do that");
        self.service.as_deref().ok_or_else(unsaved)
    }

    /// Who carries out all others.
    pub(super) fn own(&mut self) -> Result<&mut Self> {
        Ok(self)
    }

    pub(super) async fn introduce(&mut self, Introduce { actor }: Introduce) -> Result<()> {
        self.actor = actor;
        Ok(())
    }

    pub(super) async fn lend_keys(&mut self, Lend { environment }: Lend) -> Result<()> {
        self.sources.opener.offer_credentials(&environment);
        Ok(())
    }

    async fn workspace(&mut self, name: &str) -> Result<Workspace> {
        let (owner, label) = name.split_once('@').map_or((name, None), |it| (it.0, Some(it.1)));
        let workspace = match self.lent.iter().find(|(lent, _)| lent == owner) {
            Some((_, workspace)) => workspace.clone(),
            None => self.home()?.workspace(owner).await?,
        };
        let workspace = self.held.insert(workspace).with_actor(self.actor.clone());
        match label {
            Some(label) => workspace.at(label).await,
            None => Ok(workspace),
        }
    }

    async fn workspaces(&mut self, names: &[String]) -> Result<Vec<Workspace>> {
        let mut all = Vec::new();
        for name in names {
            all.push(self.workspace(name).await?);
        }
        Ok(all)
    }

    /// Ends when the client has gone.
    fn abandoned(&self) -> impl Future<Output = ()> + use<> {
        let mut client = self.client.clone();
        async move { drop(client.changed().await) }
    }
}
