//! Gets sandboxes from a workspace's host, for commands that this process starts.

use async_trait::async_trait;
use sandfs_core::{CheckoutResult, ErrorKind, Result};

use super::{Pool, WorkspaceClient, workspace::Target};
use crate::{
    api::{BeginRun, EndRun, ReadySandbox, SandboxOptions, Start, Unsupported},
    exec::{Job, Prepared, SandboxHost, prepare},
};

/// A saved workspace, by the connections to its daemon and its name.
#[async_trait]
impl SandboxHost for (&Pool, &str) {
    async fn begin(&self, options: SandboxOptions) -> Result<Result<ReadySandbox, Unsupported>> {
        let &(pool, name) = self;
        pool.request(BeginRun { name: name.into(), terms: options }).await
    }

    async fn end(&self, request: EndRun) -> Result<CheckoutResult> {
        let &(pool, _) = self;
        match pool.request(request.clone()).await {
            // The daemon may have died during the request. The next one goes on from there.
            Err(error) if error.kind() == ErrorKind::Io => pool.request(request).await,
            outcome => outcome,
        }
    }
}

#[async_trait]
impl SandboxHost for WorkspaceClient {
    async fn begin(&self, options: SandboxOptions) -> Result<Result<ReadySandbox, Unsupported>> {
        match &self.target {
            Target::InProcess(workspace) => {
                self.connector.host()?.sandbox_host(workspace).begin(options).await
            }
            Target::Saved(saved) => {
                (&*self.pool(saved), &*self.request_name()).begin(options).await
            }
        }
    }

    async fn end(&self, request: EndRun) -> Result<CheckoutResult> {
        match &self.target {
            Target::InProcess(workspace) => {
                self.connector.host()?.sandbox_host(workspace).end(request).await
            }
            Target::Saved(saved) => (&*self.pool(saved), &*self.request_name()).end(request).await,
        }
    }
}

impl WorkspaceClient {
    /// Finds or makes a sandbox for `job`. See [`prepare`].
    pub async fn prepare(&self, job: &Job, start: Start) -> Result<Prepared> {
        prepare(self.home()?, self, job, start).await
    }

    /// Returns the home that holds the files of the workspace's commands and copies.
    pub fn home(&self) -> Result<&crate::Home> {
        match &self.target {
            Target::InProcess(_) => Ok(self.connector.host()?.home()),
            Target::Saved(saved) => Ok(saved.home()),
        }
    }
}
