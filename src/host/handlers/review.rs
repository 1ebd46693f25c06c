//! Requests that report what workspaces have changed, and what state they are in.

use sandfs_core::{
    ChangeQuery, Changes, Comparison, Diff, ErrorKind, Origin, Result, Scope, Workspace,
};
use sandfs_sources::{Commits, RemoteRef, commits};

use crate::{
    api::*,
    host::{
        Host, Session,
        saved::{SavedStore, summary},
    },
    mount::copy_records,
};

impl Session {
    /// Returns the workspace that a query names, and the query in the core's form.
    pub(super) async fn resolve_query(&mut self, query: Query) -> Result<(Workspace, ChangeQuery)> {
        let Query { name, since, paths, scope } = query;
        let since = self.workspace_if_named(since).await?;
        let workspace = self.workspace(&name).await?;
        let paths = workspace.unaliased(paths).await?;
        Ok((workspace, ChangeQuery { since, paths, scope }))
    }
}

impl Host {
    /// Describes what is wrong with a workspace's live directories and with its share.
    async fn problems(&self, workspace: &Workspace, reference: &WorkspaceRef) -> Vec<String> {
        let mut problems = Vec::new();
        if let Some(directories) = self.sandboxes.live.group(workspace) {
            problems.extend(workspace.flush_all().await.err().map(|error| error.to_string()));
            problems.extend(directories.problems().await);
        }
        if let Some(saved) = &self.saved
            && let Ok(info) = stored_info(saved, reference)
            && let Err(error) = self.shares.note(info.id)
        {
            problems.push(error.to_string());
        }
        for record in copy_records::read_all(self.home()) {
            if record.is_lost && Some(&record.name) == workspace.name().as_ref() {
                problems.push(record.lost_message());
            }
        }
        problems
    }
}

/// Looks up a workspace, or for a snapshot its internal fork.
fn stored_info(saved: &SavedStore, reference: &WorkspaceRef) -> Result<sandfs_core::WorkspaceInfo> {
    let owner = saved.owner_info(reference)?;
    if !reference.is_snapshot() {
        return Ok(owner);
    }
    saved.info(&WorkspaceRef::parse(&owner.name).at(reference.snapshot()).to_string())
}

/// Describes a workspace or a snapshot. A snapshot that is not shared or copied has no entry in the
/// store, so it takes the summary of its workspace.
fn summary_of(saved: &SavedStore, reference: &WorkspaceRef) -> Result<Summary> {
    if let Ok(info) = stored_info(saved, reference) {
        return Ok(summary(info));
    }
    let owner = summary(saved.owner_info(reference)?);
    let name = WorkspaceRef::parse(&owner.name).at(reference.snapshot()).to_string();
    Ok(Summary { name, offer: None, ..owner })
}

impl Handles<Inspect> for Session {
    async fn handle(&mut self, Inspect { name }: Inspect) -> Result<Details> {
        let workspace = self.workspace(&name).await?;
        let problems = self.host.problems(&workspace, &WorkspaceRef::parse(&name)).await;
        // If a source cannot be read now, the conflicts stay as they are.
        let _ = workspace.drop_obsolete_conflicts().await;
        Ok(Details {
            mappings: workspace.mappings()?,
            conflicts: workspace.conflicts()?,
            is_applying: workspace.is_applying()?,
            policy: workspace.policy().globs(),
            bytes: workspace.bytes(),
            warnings: [workspace.warnings()?, problems].concat(),
        })
    }
}

impl Handles<GetStatus> for Session {
    async fn handle(&mut self, GetStatus { name }: GetStatus) -> Result<Status> {
        let details = self.handle(Inspect { name: name.clone() }).await?;
        let workspace = self.workspace(&name).await?;
        let query = ChangeQuery { scope: Scope::Reviewable, ..ChangeQuery::default() };
        let changes = match workspace.changes(&query).await {
            // The warnings in the details say what could not be imported.
            Err(error) if error.kind() == ErrorKind::NoSpace => None,
            changes => Some(changes?),
        };
        let commits = if changes.as_ref().is_some_and(|changes| changes.in_git > 0) {
            commits(&workspace, &self.host.sources.opener).await.ok()
        } else {
            Some(Commits::default())
        };
        let summary = match &self.host.saved {
            Some(saved) if !RemoteRef::is_remote(&name) => {
                Some(summary_of(saved, &WorkspaceRef::parse(&name))?)
            }
            _ => None,
        };
        let is_exported = match &summary {
            Some(summary) => summary.offer.is_some(),
            None => self.host.is_exported(&workspace),
        };
        Ok(Status { summary, is_exported, details, changes, commits })
    }
}

impl Handles<CountCommits> for Session {
    async fn handle(&mut self, CountCommits { name }: CountCommits) -> Result<Commits> {
        commits(&self.workspace(&name).await?, &self.host.sources.opener).await
    }
}

impl Handles<ListChanges> for Session {
    async fn handle(&mut self, ListChanges { query }: ListChanges) -> Result<Changes> {
        let (workspace, query) = self.resolve_query(query).await?;
        workspace.changes(&query).await
    }
}

impl Handles<MakeDiff> for Session {
    async fn handle(&mut self, MakeDiff { query, options }: MakeDiff) -> Result<Diff> {
        let (workspace, query) = self.resolve_query(query).await?;
        workspace.diff(&query, options).await
    }
}

impl Handles<Compare> for Session {
    async fn handle(&mut self, Compare { names, scope }: Compare) -> Result<Comparison> {
        Workspace::compare(&self.workspaces(&names).await?, scope).await
    }
}

impl Handles<Origins> for Session {
    async fn handle(&mut self, Origins { name, paths }: Origins) -> Result<Vec<Origin>> {
        self.workspace(&name).await?.origins(&paths).await
    }
}
