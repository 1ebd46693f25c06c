//! `refresh` for a work tree: the files are merged, and each `.git` is updated as by a pull.

mod fetch;
mod head;
mod index;
mod update;

use sandfs_core::{
    ErrorKind, RefreshOptions, Refreshed, Result, Workspace, WorkspacePath, blocking, boxed,
};
use serde::{Deserialize, Serialize};

pub(super) use self::fetch::DIVERGED_PREFIX;
pub use self::head::HeadMove;
use self::update::{Update, plan};
use super::pair::GitContext;
use crate::{Opener, WorkTreeSource};

/// How often a repository's update is tried while programs keep using git in the workspace.
const ATTEMPTS: usize = 4;
/// What a refresh did to one repository in the workspace.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RepositoryRefresh {
    /// The top of its work tree.
    pub top: WorkspacePath,
    /// How many commits the source's `HEAD` has that the workspace's did not.
    pub commits: u64,
    /// What became of the workspace's `HEAD`.
    pub head: HeadMove,
    /// The refs that were made, moved or deleted, by their full names.
    pub refs: Vec<String>,
}

impl RepositoryRefresh {
    /// Reports that the repository whose work tree is at `top` was left as it is.
    #[doc(hidden)]
    pub fn left(top: WorkspacePath) -> Self {
        Self { top, commits: 0, head: HeadMove::Left, refs: Vec::new() }
    }
}

/// Plans a repository's update on a new checkpoint.
async fn plan_now(
    workspace: &Workspace,
    top: &WorkspacePath,
    is_unattended: bool,
    opener: &Opener,
) -> Result<Option<Update>> {
    let cx = GitContext {
        state: workspace.checkpoint().await?,
        environment: opener.environment(),
        opener: opener.clone(),
    };
    let top = top.clone();
    blocking(move || plan(&cx, &top, is_unattended)).await
}

/// Returns the tops of the work trees that have a private `.git`, outer ones first.
fn work_trees(workspace: &Workspace, opener: &Opener) -> Result<Vec<WorkspacePath>> {
    let mut tops = Vec::new();
    for mapping in workspace.mappings()? {
        let repository_copy =
            mapping.spec.as_ref().and_then(|it| WorkTreeSource::repository_copy_in(it, opener));
        tops.extend(
            repository_copy
                .iter()
                .flat_map(|it| it.work_trees())
                .map(|top| mapping.at.append(&top)),
        );
    }
    Ok(tops)
}

/// Refreshes like [`Workspace::refresh`], and in the same step updates the private `.git` of each
/// work tree. The source's new commits and refs come in, and the workspace's own commits stay.
///
/// It fails with [`ErrorKind::Busy`], and changes nothing, if `HEAD` would have to move while a
/// rebase or a similar operation is under way in the workspace.
#[boxed]
pub async fn refresh_with_git(
    workspace: &Workspace,
    options: &RefreshOptions,
    opener: &Opener,
) -> Result<(Refreshed, Vec<RepositoryRefresh>)> {
    workspace.check_current()?;
    let tops = if options.dirs.is_none() { work_trees(workspace, opener)? } else { Vec::new() };
    // The refs are read before the files, so that no commit comes in without its files.
    let mut updates = Vec::new();
    for top in tops {
        updates.extend(plan_now(workspace, &top, options.unattended, opener).await?);
    }
    // While this guard lives, the files and the git directories change in one undo step.
    let _step = if updates.is_empty() { None } else { Some(workspace.call("refresh")) };
    let mut refreshed = workspace.refresh(options).await?;
    let tracks_ignored = updates.iter().any(|it| it.tracks_ignored);
    let mut reports = Vec::new();
    for update in updates {
        let mut next = Some(update);
        let mut attempts = 1;
        while let Some(Update { planned_on, git_dir, amendments, report, _scratch, .. }) =
            next.take()
        {
            match workspace.amend(&planned_on, &git_dir, amendments, !options.unattended).await {
                Err(error) if error.kind() == ErrorKind::Busy && attempts < ATTEMPTS => {
                    attempts += 1;
                    next = plan_now(workspace, &report.top, options.unattended, opener).await?;
                }
                Err(error) => {
                    return Err(
                        error.with_advice("the files were refreshed, but git's history was not")
                    );
                }
                Ok(()) => reports.push(report),
            }
        }
    }
    // An ignored path causes no conflict, so one that is tracked now needs a second refresh.
    if tracks_ignored {
        let more = workspace.refresh(options).await?;
        refreshed.conflicts.extend(more.conflicts);
        refreshed.changes.extend(more.changes);
        refreshed.changes.sort_by(|a, b| a.path.cmp(&b.path));
        refreshed.changes.dedup_by(|a, b| a.path == b.path);
    }
    Ok((refreshed, reports))
}
