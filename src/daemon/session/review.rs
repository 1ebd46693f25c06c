//! Requests about what workspaces have changed. Each is one call of the core.

use sandfs_core::{ChangeQuery, Changes, Comparison, Diff, Origin, Result, Workspace};

use super::Session;
use crate::daemon::{live::copies, request::*};

impl Session {
    pub(super) async fn query(
        &mut self,
        Query { name, since, paths, scope }: Query,
    ) -> Result<(Workspace, ChangeQuery)> {
        let since = self.workspaces(since.as_slice()).await?.pop();
        let workspace = self.workspace(&name).await?;
        let paths = workspace.unaliased(paths).await?;
        Ok((workspace, ChangeQuery { since, paths, scope }))
    }

    pub(crate) async fn examine(&mut self, Examine { name }: Examine) -> Result<Condition> {
        let workspace = self.workspace(&name).await?;
        let mut problems = Vec::new();
        if let Some(directories) = self.runs.live.group(&workspace) {
            problems.extend(workspace.flush_all().await.err().map(|error| error.to_string()));
            problems.extend(directories.problems().await);
        }
        problems.extend(self.service.as_ref().and_then(|service| service.share_problem(&name)));
        let lost = copies::records(self.runs.home()).into_iter().filter(|it| it.is_lost);
        problems.extend(
            lost.filter(|it| Some(&it.name) == workspace.name().as_ref()).map(|it| it.note()),
        );
        // A source that cannot be read now leaves the conflicts as they are.
        let _ = workspace.drop_obsolete_conflicts().await;
        let (mappings, conflicts) = (workspace.mappings()?, workspace.conflicts()?);
        let (is_applying, policy) = (workspace.is_applying()?, workspace.policy().globs());
        let bytes = workspace.bytes();
        let warnings = [workspace.warnings()?, problems].concat();
        Ok(Condition { mappings, conflicts, is_applying, policy, bytes, warnings })
    }

    pub(crate) async fn changes(&mut self, ListChanges { query }: ListChanges) -> Result<Changes> {
        let (workspace, query) = self.query(query).await?;
        workspace.changes(&query).await
    }

    pub(crate) async fn diff(&mut self, MakeDiff { query, options }: MakeDiff) -> Result<Diff> {
        let (workspace, query) = self.query(query).await?;
        workspace.diff(&query, options).await
    }

    pub(crate) async fn compare(
        &mut self,
        Compare { names, scope }: Compare,
    ) -> Result<Comparison> {
        Workspace::compare(&self.workspaces(&names).await?, scope).await
    }

    pub(crate) async fn origins(
        &mut self,
        Origins { name, paths }: Origins,
    ) -> Result<Vec<Origin>> {
        self.workspace(&name).await?.origins(&paths).await
    }
}
