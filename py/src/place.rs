//! Where a workspace is, in this process or with a daemon, and how a request gets there.

use std::sync::Arc;

use parking_lot::Mutex;
use sandfs::daemon::{
    Connection, Home, Session,
    request::{DescribeExact, Request, Summary, plain_name},
};
use sandfs_core::{Error, ErrorKind, Result, Workspace, caller, with_caller};
use tokio::sync::watch;

use crate::process::Process;

/// A workspace, or a snapshot of it, in a home.
pub struct Saved {
    pub home: Home,
    /// The exact name, which no later workspace answers to.
    name: Mutex<String>,
}

#[derive(Clone)]
pub enum Place {
    Here(Workspace, &'static Process),
    Saved(Arc<Saved>, &'static Process),
}

/// A way to make several requests that belong together.
pub enum Line {
    Here(
        Box<Session>,
        #[expect(dead_code, reason = "it tells by being dropped")] watch::Sender<()>,
    ),
    Saved(Connection),
}

impl Line {
    pub async fn ask<R: Request>(&mut self, request: R) -> Result<R::Reply> {
        match self {
            Self::Here(session, _) => request.run(session).await,
            Self::Saved(connection) => connection.ask(request).await,
        }
    }
}

impl Saved {
    pub fn new(home: Home, exact_name: String) -> Arc<Self> {
        Arc::new(Self { home, name: exact_name.into() })
    }

    pub fn of(home: Home, summary: &Summary) -> Arc<Self> {
        Self::new(home, summary.exact_name())
    }

    /// Its exact name.
    pub fn name(&self) -> String {
        self.name.lock().clone()
    }

    /// The name that the command knows it by, as of the last [`Self::summary`] or rename.
    pub fn shown(&self) -> String {
        let name = self.name();
        format!("{}{}", plain_name(&name), snapshot_suffix(&name))
    }

    /// Takes on the name in a description of the same workspace.
    pub fn update_name(&self, summary: &Summary) {
        let mut name = self.name.lock();
        *name = summary.exact_name() + snapshot_suffix(&name);
    }

    /// Describes the workspace and takes on its present name. Fails if it was deleted.
    pub async fn summary(&self, process: &Process) -> Result<Summary> {
        let found = process.pool(&self.home).ask(DescribeExact { name: self.name() }).await?;
        self.update_name(&found);
        Ok(found)
    }
}

/// The `@SNAPSHOT` at the end of a name, or nothing.
fn snapshot_suffix(name: &str) -> &str {
    name.find('@').map_or("", |sign| &name[sign..])
}

impl Place {
    /// What a request calls it.
    pub fn name(&self) -> String {
        self.name_among(0)
    }

    /// What a request calls it, where it is the one at `index` among the workspaces concerned.
    pub fn name_among(&self, index: usize) -> String {
        match self {
            Self::Here(..) => format!("workspace-{index}"),
            Self::Saved(saved, _) => saved.name(),
        }
    }

    /// Whether one request can name both.
    pub fn is_beside(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Saved(ours, _), Self::Saved(theirs, _)) => ours.home.dir() == theirs.home.dir(),
            (ours, theirs) => matches!((ours, theirs), (Self::Here(..), Self::Here(..))),
        }
    }

    fn session(&self, process: &Process, others: &[Self]) -> Result<(Session, watch::Sender<()>)> {
        let (mut session, presence) = process.local()?.session(process.actor.clone());
        for (index, place) in [self].into_iter().chain(others).enumerate() {
            if let Self::Here(workspace, _) = place {
                session.lend(&place.name_among(index), workspace);
            }
        }
        Ok((session, presence))
    }

    pub async fn line(&self) -> Result<Line> {
        self.line_with(&[]).await
    }

    /// A line on which requests can name `others` too.
    pub async fn line_with(&self, others: &[Self]) -> Result<Line> {
        match self {
            Self::Here(_, process) => {
                self.session(process, others).map(|it| Line::Here(it.0.into(), it.1))
            }
            Self::Saved(saved, process) => {
                process.pool(&saved.home).connect().await.map(Line::Saved)
            }
        }
    }

    /// Once it has begun, a request goes on to its end, also if its caller gives up.
    pub async fn ask_with<R: Request>(&self, others: &[Self], request: R) -> Result<R::Reply> {
        match self {
            Self::Saved(saved, process) => process.pool(&saved.home).ask(request).await,
            Self::Here(_, process) => {
                let (mut session, _presence) = self.session(process, others)?;
                to_its_end(async move { request.run(&mut session).await }).await
            }
        }
    }

    pub async fn ask<R: Request>(&self, request: impl FnOnce(String) -> R) -> Result<R::Reply> {
        self.ask_with(&[], request(self.name())).await
    }
}

/// Runs work in a task of its own, which goes on if its caller gives up.
pub async fn to_its_end<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let ended = |cause| Error::new(ErrorKind::Io, format!("a background task ended: {cause}"));
    tokio::spawn(with_caller(caller(), work)).await.map_err(ended)?
}
