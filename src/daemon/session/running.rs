//! Requests that run real programs, for a client or for an agent's tool.

use std::sync::Arc;

use async_trait::async_trait;
use sandfs_core::{Result, Returned, Workspace};
use sandfs_mcp::{Launch, Ran, Runner};

use super::Session;
use crate::daemon::{
    request::{BeginRun, Delete, DeleteLater, EndRun},
    run::{Ending, Job, Runs, Stage, Streams, Terms, Unfit, Venue, execute},
    service::Service,
};

/// What is kept of each stream for a tool, which shows less still.
const MAX_OUTPUT: usize = 1 << 20;

/// Runs commands as children of this very process.
pub(crate) struct Launcher {
    pub service: Option<Arc<Service>>,
    pub runs: Arc<Runs>,
}

#[async_trait]
impl Venue for (&Launcher, &Workspace) {
    async fn begin(&self, terms: Terms) -> Result<Result<Stage, Unfit>> {
        let (service, runs, workspace) =
            (self.0.service.clone(), self.0.runs.clone(), self.1.clone());
        whole(async move { runs.begin(service.as_ref(), &workspace, terms).await }).await
    }

    async fn end(&self, EndRun { id }: EndRun) -> Result<Returned> {
        let (service, runs) = (self.0.service.clone(), self.0.runs.clone());
        whole(async move { runs.end(service.as_deref(), &id, true).await }).await
    }
}

/// Has work go on to its end, also if its caller gives up.
async fn whole<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await.unwrap_or(Err(sandfs_core::ErrorKind::Io.into()))
}

#[async_trait]
impl Runner for Launcher {
    async fn run(&self, workspace: &Workspace, launch: Launch<'_>) -> Result<Ran> {
        let name = workspace.name().map(|name| ("SANDFS_WORKSPACE".into(), name.into()));
        let job = Job {
            command: launch.command.iter().map(Into::into).collect(),
            environment: Some(
                launch.profile.run_with.iter().flatten().cloned().chain(name).collect(),
            ),
            time_limit: Some(launch.time_limit),
            limits: launch.profile.policy()?.globs(),
            streams: Streams::Gathered { stdin: <_>::default(), limit: MAX_OUTPUT },
            // Not the daemon's, which keeps its own files private.
            umask: Some(0o022),
            ..Job::default()
        };
        let outcome = execute(&self.runs.sources.home, &(self, workspace), &job).await?;
        let (status, timed_out) = (outcome.ending.status(), outcome.ending == Ending::TimedOut);
        Ok(Ran {
            status,
            timed_out,
            output: outcome.output,
            returned: outcome.returned,
            notes: outcome.notes,
        })
    }
}

/// Deletes a workspace when it is dropped.
pub(super) struct Passing(Arc<Service>, String);

impl Drop for Passing {
    fn drop(&mut self) {
        let (service, name) = (self.0.clone(), std::mem::take(&mut self.1));
        tokio::spawn(async move { service.delete(Delete { name, force: true }).await });
    }
}

impl Session {
    pub(crate) async fn delete_later(&mut self, DeleteLater { name }: DeleteLater) -> Result<()> {
        self.passing = self.service.clone().map(|service| Passing(service, name));
        Ok(())
    }

    pub(super) fn launcher(&self) -> Launcher {
        Launcher { service: self.service.clone(), runs: self.runs.clone() }
    }

    pub(crate) async fn begin_run(
        &mut self,
        BeginRun { name, terms }: BeginRun,
    ) -> Result<Result<Stage, Unfit>> {
        let workspace = self.workspace(&name).await?;
        self.runs.begin(self.service.as_ref(), &workspace, terms).await
    }

    pub(crate) async fn end_run(&mut self, EndRun { id }: EndRun) -> Result<Returned> {
        self.runs.end(self.service.as_deref(), &id, true).await
    }
}
