//! Finds the work in a workspace that is in no commit.

use sandfs_core::{ChangeQuery, Kind, Result, Scope, Workspace, WorkspacePath, blocking, boxed};

use super::{
    branch::{
        plan::{Plan, Request},
        record::{self, MadeBranch},
    },
    commit_count::branches_in_source,
    pair::{GitContext, RepositoryPair},
    workspace_files::wait,
};
use crate::Opener;

/// Returns whether a plan's files are those of a commit in the workspace, or of a branch in the
/// source.
fn is_committed(plan: &Plan, made: &[MadeBranch]) -> Result<bool> {
    if !plan.conflicts.is_empty() || !plan.left_out.is_empty() {
        return Ok(false);
    }
    Ok(!plan.has_uncommitted
        || branches_in_source(&plan.pair, made)?.iter().any(|it| it.tree.is(plan.tree)))
}

/// How a workspace's files and index relate to its commits.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Uncommitted {
    /// Whether all changes are in its commits, or on a branch that was made from it and that the
    /// source still has. [`commits`](crate::commits) says whether the source has those commits.
    pub is_empty: bool,
    /// The paths whose staged content is neither in a file nor in the last commit.
    pub only_staged: Vec<WorkspacePath>,
}

/// Finds out what a workspace has that is in no commit.
#[boxed]
pub async fn uncommitted(workspace: &Workspace, opener: &Opener) -> Result<Uncommitted> {
    let made = record::read(workspace)?;
    let cx = GitContext {
        state: workspace.checkpoint_without_markers().await?,
        environment: opener.environment(),
        opener: opener.clone(),
    };
    blocking(move || {
        let query = ChangeQuery { scope: Scope::Reviewable, ..ChangeQuery::default() };
        let mut found = wait(cx.state.changes(&query))?;
        let mappings = cx.state.mappings()?;
        let count = found.changes.len();
        found.changes.retain(|change| {
            matches!(change.file_type, Kind::File | Kind::Symlink | Kind::Dir)
                && !mappings.iter().any(|it| !it.at.is_root() && change.path.starts_with(&it.at))
        });
        let root = WorkspacePath::root();
        let pair = RepositoryPair::open(&cx, &root)?;
        if pair.source.is_none() && pair.commit.is_none() {
            return Ok(Uncommitted::default());
        }
        let request = Request {
            name: None,
            message: "",
            changes: &found.changes,
            paths: &[],
            made_branches: &made,
            source_conflicts: &[],
        };
        let plan = Plan::new(&cx, &root, &request)?;
        let mut all =
            Uncommitted { is_empty: found.changes.len() == count, only_staged: Vec::new() };
        for part in plan.all() {
            all.is_empty &= is_committed(part, &made)?;
            all.only_staged.extend(part.only_staged.iter().cloned());
        }
        Ok(all)
    })
    .await
}
