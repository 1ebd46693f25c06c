//! Requests about what workspaces have changed. Each is one call of the core.

use sandfs_core::{ChangeQuery, Changes, Comparison, Diff, Origin, Result, Workspace};

use super::Service;
use crate::daemon::request::*;

impl Service {
    async fn query(
        &self,
        Query { name, since, paths, scope }: Query,
    ) -> Result<(Workspace, ChangeQuery)> {
        let since = self.workspaces(since.as_slice()).await?.pop();
        Ok((self.workspace(&name).await?, ChangeQuery { since, paths, scope }))
    }

    pub(super) async fn workspaces(&self, names: &[String]) -> Result<Vec<Workspace>> {
        let mut all = Vec::new();
        for name in names {
            all.push(self.workspace(name).await?);
        }
        Ok(all)
    }

    pub async fn changes(&self, ListChanges { query }: ListChanges) -> Result<Changes> {
        let (workspace, query) = self.query(query).await?;
        workspace.changes(&query).await
    }

    pub async fn diff(&self, MakeDiff { query, options }: MakeDiff) -> Result<Diff> {
        let (workspace, query) = self.query(query).await?;
        workspace.diff(&query, options).await
    }

    pub async fn compare(&self, Compare { names, scope }: Compare) -> Result<Comparison> {
        Workspace::compare(&self.workspaces(&names).await?, scope).await
    }

    pub async fn origins(&self, Origins { name, paths }: Origins) -> Result<Vec<Origin>> {
        self.workspace(&name).await?.origins(&paths).await
    }
}
