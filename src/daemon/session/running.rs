//! Requests that run real programs, for a client or for an agent's tool.

use std::sync::Arc;

use async_trait::async_trait;
use sandfs_core::{CheckoutResult, Progress, Result, Workspace};
use sandfs_mcp::{Background, Profile, RunOutcome, RunRequest, Runner};
use tokio::sync::OwnedRwLockReadGuard;

use super::Session;
use crate::daemon::{
    request::*,
    run::{
        Ending, Job, Output, Purpose, Runs, SandboxInfo, Stage, Start, Stopped, Streams, Terms,
        Unfit, Venue, execute, prepare,
    },
    service::Service,
};

/// What is kept of each stream for a tool, which shows less still.
const MAX_OUTPUT: usize = 1 << 20;

/// Runs commands as children of this very process.
#[derive(Clone)]
pub(crate) struct Launcher {
    pub service: Option<Arc<Service>>,
    pub runs: Arc<Runs>,
}

impl Launcher {
    /// Holds off the deletion of a saved workspace until the result is dropped.
    pub(super) async fn keep(&self, workspace: &Workspace) -> Option<OwnedRwLockReadGuard<()>> {
        Some(self.service.as_ref()?.deletions.keep(workspace.id()).await)
    }
}

#[async_trait]
impl Venue for (Launcher, Workspace) {
    async fn begin(&self, terms: Terms) -> Result<Result<Stage, Unfit>> {
        let (service, runs, workspace) =
            (self.0.service.clone(), self.0.runs.clone(), self.1.clone());
        let _kept = self.0.keep(&workspace).await;
        let progress = Progress::default();
        whole(async move { runs.begin(service.as_ref(), &workspace, terms, progress).await }).await
    }

    async fn end(&self, EndRun { id }: EndRun) -> Result<CheckoutResult> {
        let (service, runs) = (self.0.service.clone(), self.0.runs.clone());
        whole(async move { runs.end(service.as_ref(), &id, true).await }).await
    }
}

/// Has work go on to its end, also if its caller gives up.
async fn whole<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await.unwrap_or(Err(sandfs_core::ErrorKind::Io.into()))
}

fn job_of(workspace: &Workspace, launch: &RunRequest<'_>) -> Result<Job> {
    let name = workspace.name().map(|name| ("SANDFS_WORKSPACE".into(), name.into()));
    Ok(Job {
        command: launch.command.iter().map(Into::into).collect(),
        environment: Some(launch.profile.run_with.iter().flatten().cloned().chain(name).collect()),
        time_limit: Some(launch.time_limit),
        limits: launch.profile.policy()?.globs(),
        streams: Streams::Gathered { stdin: <_>::default(), limit: MAX_OUTPUT },
        // The usual umask. The daemon's own is stricter, to keep its files private.
        umask: Some(0o022),
        ..Job::default()
    })
}

#[async_trait]
impl Runner for Launcher {
    async fn run(&self, workspace: &Workspace, launch: RunRequest<'_>) -> Result<RunOutcome> {
        let outcome = execute(
            self.runs.home(),
            &(self.clone(), workspace.clone()),
            &job_of(workspace, &launch)?,
        )
        .await?;
        let (status, timed_out) = (outcome.ending.status(), outcome.ending == Ending::TimedOut);
        Ok(RunOutcome {
            status,
            timed_out,
            output: outcome.output,
            returned: outcome.returned,
            notes: outcome.notes,
        })
    }

    async fn start(
        &self,
        workspace: &Workspace,
        launch: RunRequest<'_>,
    ) -> Result<(String, Vec<String>)> {
        let job = job_of(workspace, &launch)?;
        let start = Start { purpose: Purpose::Detached, ..Start::default() };
        let mut prepared =
            prepare(self.runs.home(), &(self.clone(), workspace.clone()), &job, start).await?;
        let mut notes = std::mem::take(&mut prepared.notes);
        notes.extend(prepared.port().map(|port| format!("$SANDFS_PORT is {port}")));
        Ok((prepared.detach(&job).await?, notes))
    }

    async fn read(
        &self,
        workspace: &Workspace,
        profile: &Profile,
        id: &str,
        offset: u64,
    ) -> Result<Background> {
        let limits = profile.policy()?.globs();
        let Output { skipped, bytes, next, state } =
            self.runs.output(Some(workspace), Some(&limits), id, offset).await?;
        Ok(Background { output: bytes, skipped, next, status: state.status() })
    }

    async fn stop(&self, workspace: &Workspace, profile: &Profile, id: &str) -> Result<()> {
        self.runs
            .stop_process(Some(workspace), Some(&profile.policy()?.globs()), id)
            .await
            .map(drop)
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
        let (workspace, progress) = (self.workspace(&name).await?, Progress::default());
        let _kept = self.launcher().keep(&workspace).await;
        let meter = terms.meter();
        self.metered(
            meter,
            &progress,
            self.runs.begin(self.service.as_ref(), &workspace, terms, progress.clone()),
        )
        .await
    }

    pub(crate) async fn end_run(&mut self, EndRun { id }: EndRun) -> Result<CheckoutResult> {
        self.runs.end(self.service.as_ref(), &id, true).await
    }

    async fn workspace_if_named(&mut self, name: Option<String>) -> Result<Option<Workspace>> {
        Ok(self.workspaces(name.as_slice()).await?.pop())
    }

    pub(crate) async fn list_sandboxes(
        &mut self,
        ListSandboxes { name }: ListSandboxes,
    ) -> Result<Vec<SandboxInfo>> {
        let workspace = self.workspace_if_named(name).await?;
        Ok(self.runs.list(workspace.as_ref()).await)
    }

    pub(crate) async fn stop_sandboxes(
        &mut self,
        StopSandboxes { name, discards }: StopSandboxes,
    ) -> Result<Stopped> {
        let workspace = self.workspace(&name).await?;
        self.runs.stop(self.service.as_ref(), &workspace, discards).await
    }

    pub(crate) async fn stop_process(
        &mut self,
        StopProcess { name, id }: StopProcess,
    ) -> Result<Stopped> {
        let workspace = self.workspace_if_named(name).await?;
        self.runs.stop_process(workspace.as_ref(), None, &id).await
    }

    pub(crate) async fn read_output(
        &mut self,
        ReadOutput { name, id, offset }: ReadOutput,
    ) -> Result<Output> {
        let workspace = self.workspace_if_named(name).await?;
        self.runs.output(workspace.as_ref(), None, &id, offset).await
    }
}
