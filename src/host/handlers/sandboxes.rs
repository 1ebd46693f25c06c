//! Requests about sandboxes, and the host's side of the MCP tool `run`.

use async_trait::async_trait;
use sandfs_core::{CheckoutResult, ErrorKind, Progress, Result, Workspace};
use sandfs_mcp::{Background, Profile, RunOutcome, RunRequest, Runner};
use tokio::sync::OwnedRwLockReadGuard;

use crate::{
    api::*,
    exec::{Job, SandboxHost, Streams, execute, prepare},
    host::{Host, Session},
};

/// The most bytes that are kept of each stream for a tool, which shows fewer still.
const MAX_OUTPUT: usize = 1 << 20;

impl Host {
    /// Delays the deletion of a saved workspace until the result is dropped.
    pub(super) async fn lock_for_use(
        &self,
        workspace: &Workspace,
    ) -> Option<OwnedRwLockReadGuard<()>> {
        Some(self.saved.as_ref()?.deletions.lock_for_use(workspace.id()).await)
    }

    /// Returns whether a workspace has a copy directory.
    pub(super) fn has_copy(&self, workspace: &Workspace) -> bool {
        !self.sandboxes.copies.dirs_of(|other| other.is(workspace)).is_empty()
    }
}

/// A workspace of this process's host, in which this process runs commands as its own children.
pub(in crate::host) struct HostedWorkspace {
    host: Host,
    workspace: Workspace,
}

impl HostedWorkspace {
    pub fn new(host: &Host, workspace: &Workspace) -> Self {
        Self { host: host.clone(), workspace: workspace.clone() }
    }
}

#[async_trait]
impl SandboxHost for HostedWorkspace {
    async fn begin(&self, options: SandboxOptions) -> Result<Result<ReadySandbox, Unsupported>> {
        let _in_use = self.host.lock_for_use(&self.workspace).await;
        let sandboxes = self.host.sandboxes.clone();
        let workspace = self.workspace.clone();
        uncancellable(
            async move { sandboxes.begin(&workspace, options, Progress::default()).await },
        )
        .await
    }

    async fn end(&self, EndRun { id }: EndRun) -> Result<CheckoutResult> {
        let sandboxes = self.host.sandboxes.clone();
        uncancellable(async move { sandboxes.end(&id, true).await }).await
    }
}

/// Runs work in a task of its own, so that it completes even if its caller gives up.
async fn uncancellable<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await.unwrap_or(Err(ErrorKind::Io.into()))
}

fn job_for_tool(workspace: &Workspace, request: &RunRequest<'_>) -> Result<Job> {
    let name = workspace.name().map(|name| ("SANDFS_WORKSPACE".into(), name.into()));
    let variables = request.profile.run_with.iter().flatten().cloned().chain(name);
    Ok(Job {
        command: request.command.iter().map(Into::into).collect(),
        environment: Some(variables.collect()),
        time_limit: Some(request.time_limit),
        limits: request.profile.policy()?.globs(),
        streams: Streams::Gathered { stdin: <_>::default(), limit: MAX_OUTPUT },
        // This is the usual umask. The daemon's own is stricter, to keep its files private.
        umask: Some(0o022),
        ..Job::default()
    })
}

/// Starts real programs for an agent's tool calls.
pub(super) struct ToolRunner<'a>(pub &'a Host);

#[async_trait]
impl Runner for ToolRunner<'_> {
    async fn run(&self, workspace: &Workspace, request: RunRequest<'_>) -> Result<RunOutcome> {
        let job = job_for_tool(workspace, &request)?;
        let outcome =
            execute(self.0.home(), &HostedWorkspace::new(self.0, workspace), &job).await?;
        Ok(RunOutcome {
            status: outcome.ending.status(),
            timed_out: outcome.ending == Termination::TimedOut,
            output: outcome.output,
            returned: outcome.returned,
            notes: outcome.notes,
        })
    }

    async fn start(
        &self,
        workspace: &Workspace,
        request: RunRequest<'_>,
    ) -> Result<(String, Vec<String>)> {
        let job = job_for_tool(workspace, &request)?;
        let start = Start { purpose: Purpose::Detached, ..Start::default() };
        let hosted = HostedWorkspace::new(self.0, workspace);
        let mut prepared = prepare(self.0.home(), &hosted, &job, start).await?;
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
            self.0.sandboxes.output(Some(workspace), Some(&limits), id, offset).await?;
        Ok(Background { output: bytes, skipped, next, status: state.status() })
    }

    async fn stop(&self, workspace: &Workspace, profile: &Profile, id: &str) -> Result<()> {
        let limits = profile.policy()?.globs();
        self.0.sandboxes.stop_process(Some(workspace), Some(&limits), id).await.map(drop)
    }
}

impl Handles<BeginRun> for Session {
    async fn handle(&mut self, request: BeginRun) -> Result<Result<ReadySandbox, Unsupported>> {
        let BeginRun { name, terms: options } = request;
        let workspace = self.workspace(&name).await?;
        let _in_use = self.host.lock_for_use(&workspace).await;
        let progress = Progress::default();
        let progress_id = options.start.meter;
        let begin = self.host.sandboxes.begin(&workspace, options, progress.clone());
        self.host.with_progress(progress_id, &progress, begin).await
    }
}

impl Handles<EndRun> for Session {
    async fn handle(&mut self, EndRun { id }: EndRun) -> Result<CheckoutResult> {
        self.host.sandboxes.end(&id, true).await
    }
}

impl Handles<ListSandboxes> for Session {
    async fn handle(&mut self, ListSandboxes { name }: ListSandboxes) -> Result<Vec<SandboxInfo>> {
        let workspace = self.workspace_if_named(name).await?;
        Ok(self.host.sandboxes.list(workspace.as_ref()).await)
    }
}

impl Handles<StopSandboxes> for Session {
    async fn handle(&mut self, StopSandboxes { name, discards }: StopSandboxes) -> Result<Stopped> {
        let workspace = self.workspace(&name).await?;
        self.host.sandboxes.stop(&workspace, discards).await
    }
}

impl Handles<StopProcess> for Session {
    async fn handle(&mut self, StopProcess { name, id }: StopProcess) -> Result<Stopped> {
        let workspace = self.workspace_if_named(name).await?;
        self.host.sandboxes.stop_process(workspace.as_ref(), None, &id).await
    }
}

impl Handles<ReadOutput> for Session {
    async fn handle(&mut self, ReadOutput { name, id, offset }: ReadOutput) -> Result<Output> {
        let workspace = self.workspace_if_named(name).await?;
        self.host.sandboxes.output(workspace.as_ref(), None, &id, offset).await
    }
}
