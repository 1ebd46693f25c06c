//! `apply --branch`: turns a workspace's work into commits on a branch of its source.

mod clean;
mod files;
mod path_groups;
pub(super) mod plan;
mod prior_changes;
mod publish;
pub(super) mod record;
mod submodule;
mod uncommitted;
mod workspace_index;

use sandfs_core::{
    Applied, ChangeQuery, Changes, Conflict, Error, ErrorKind, Result, Scope, Workspace,
    WorkspacePath, blocking, boxed, quote,
};
use serde::{Deserialize, Serialize};

use self::{
    plan::{Plan, Request},
    publish::Publication,
};
use super::{pair::GitContext, refs::BRANCHES, workspace_files::wait};
use crate::{Environment, Opener};

/// What [`apply_to_branch`] commits, and as what.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BranchOptions {
    /// The branch's name. The branch must be new, or made by an earlier call from the same
    /// workspace.
    pub branch: String,
    /// The message of the commit that holds what was not committed inside the workspace.
    pub message: String,
    /// Restricts the changes to those at or under one of these paths. An empty list means all.
    pub paths: Vec<WorkspacePath>,
    /// Includes the paths that git would ignore.
    pub with_ignored: bool,
    /// Only reports what it would do.
    pub dry_run: bool,
}

/// What [`apply_to_branch`] did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Branch {
    /// The changes on the branch, or the conflicts that prevented it.
    pub applied: Applied,
    /// The branch's latest commit, if it was made.
    pub commit: Option<String>,
    /// How many of its commits were made inside the workspace.
    pub carried: u64,
}

impl Branch {
    /// The value of [`Conflict::with`] where the workspace's edit builds on one that the user has
    /// not committed.
    pub const OTHER_SIDE: &str = "the last commit";
}

/// The full report of [`commit_to_branch`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BranchReport {
    /// The branch's commit, and what it changes since it left the source's history.
    pub branch: Branch,
    /// The commit at which the branch was before, if it existed.
    pub previous: Option<String>,
    /// The paths at which the branch has edits that the user has not committed.
    pub taken_along: Vec<WorkspacePath>,
    /// The paths that the branch changed before it was moved, and no longer does.
    pub dropped: Vec<WorkspacePath>,
    /// How many of the user's commits the branch builds on that the user's `HEAD` lacks by now.
    pub inherited: u64,
    /// The submodules whose repositories got the branch too.
    pub submodules: Vec<WorkspacePath>,
    /// The nested repositories whose changes were left out, because they are no submodules.
    pub left_out: Vec<WorkspacePath>,
    /// Whether the workspace had a branch of this name that it had not checked out. That branch was
    /// carried over as it was.
    pub is_other_branch: bool,
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

/// Leaves out the files that were moved to an ignored path, unless one of `named` covers that. They
/// count as changes so that an apply does not lose them, but git would not commit them.
fn drop_ignored_moves(
    state: &Workspace,
    found: &mut Changes,
    named: &[WorkspacePath],
) -> Result<()> {
    let moved = found.changes.iter().filter(|it| it.renamed_from.is_some()).map(|it| &it.path);
    let is_named =
        |path: &WorkspacePath| named.iter().any(|it| !it.is_root() && path.starts_with(it));
    let ignored = wait(state.ignored(moved.filter(|it| !is_named(it)).cloned().collect()))?;
    found.changes.retain(|it| ignored.binary_search(&it.path).is_err());
    found.ignored += ignored.len() as u64;
    Ok(())
}

/// Returns the changes that are to go on the branch.
fn chosen_changes(state: &Workspace, options: &BranchOptions) -> Result<Changes> {
    let scope = if options.with_ignored { Scope::WithIgnored } else { Scope::Reviewable };
    let paths = options.paths.clone();
    let mut found = wait(state.changes(&ChangeQuery { paths, scope, since: None }))?;
    if !options.with_ignored {
        drop_ignored_moves(state, &mut found, &options.paths)?;
    }
    let mappings = state.mappings()?;
    let is_foreign = |path: &&WorkspacePath| {
        mappings.iter().any(|it| !it.at.is_root() && path.starts_with(&it.at))
    };
    match found.changes.iter().map(|it| &it.path).find(is_foreign) {
        Some(path) => {
            Err(invalid("it belongs to another source; name the paths of the repository").at(path))
        }
        None => Ok(found),
    }
}

/// Returns the saved conflicts at paths that are to go on the branch.
fn chosen_conflicts(state: &Workspace, options: &BranchOptions) -> Result<Vec<Conflict>> {
    let mut conflicts = state.conflicts()?;
    conflicts.retain(|it| it.path.names().all(|name| name.as_bytes() != b".git"));
    if !options.with_ignored {
        let ignored = wait(state.ignored(conflicts.iter().map(|it| it.path.clone()).collect()))?;
        let is_named = |path: &WorkspacePath| options.paths.iter().any(|it| path.starts_with(it));
        conflicts.retain(|it| is_named(&it.path) || ignored.binary_search(&it.path).is_err());
    }
    Ok(conflicts)
}

/// Returns the report for a branch that these conflicts prevent.
fn stopped_by(conflicts: Vec<Conflict>) -> BranchReport {
    let applied = Applied { conflicts, ..Applied::default() };
    BranchReport { branch: Branch { applied, ..Branch::default() }, ..BranchReport::default() }
}

/// Plans the branch, checks it against each repository of the source, and only then publishes it.
/// Blocks.
fn make_branch(
    workspace: &Workspace,
    cx: &GitContext,
    options: &BranchOptions,
) -> Result<BranchReport> {
    let conflicts = chosen_conflicts(&cx.state, options)?;
    if !conflicts.is_empty() {
        return Ok(stopped_by(conflicts));
    }
    let Some(source) = cx.state.mappings()?.into_iter().find(|it| it.at.is_root()) else {
        return Err(invalid("it has no git repository at its root; apply without a branch"));
    };
    let name = format!("{BRANCHES}{}", options.branch);
    let found = chosen_changes(&cx.state, options)?;
    let made = record::read(workspace)?;
    let message = &*options.message;
    let paths = &options.paths[..];
    let source_conflicts = &chosen_conflicts(workspace, options)?;
    let request = Request {
        name: Some(&name),
        message,
        changes: &found.changes,
        paths,
        made_branches: &made,
        source_conflicts,
    };
    let plan = Plan::new(cx, &source.at, &request)?;
    if plan.pair.source.is_none() && plan.pair.commit.is_none() {
        return Err(invalid(format!(
            "{} is no git repository; apply without a branch",
            source.label
        )));
    }
    if !plan.conflicts.is_empty() {
        return Ok(stopped_by(plan.conflicts));
    }
    if plan.parents.is_empty() && plan.pair.subfolder().is_none() {
        return Err(invalid(
            "the repository has no commit for a branch to start at; make one first",
        ));
    }

    let all = plan.all();
    let mut changes = Vec::from_iter(all.iter().flat_map(|it| it.changes.clone()));
    changes.sort_by(|a, b| a.path.cmp(&b.path));
    let applied =
        Applied { changes: Changes { changes, in_git: 0, ..found.clone() }, ..Applied::default() };
    let mut report = BranchReport {
        branch: Branch { applied, commit: None, carried: all.iter().map(|it| it.carried).sum() },
        previous: None,
        taken_along: all.iter().flat_map(|it| it.taken_along.clone()).collect(),
        dropped: all.iter().flat_map(|it| it.dropped.clone()).collect(),
        inherited: plan.inherited,
        submodules: Vec::new(),
        left_out: all.iter().flat_map(|it| it.left_out.clone()).collect(),
        is_other_branch: plan.is_other_branch,
    };
    let Some(tip) = plan.tip.filter(|tip| Some(*tip) != plan.start.head) else {
        let nothing = "there is no change that git could commit, so no branch was made";
        return if options.dry_run { Ok(report) } else { Err(invalid(nothing)) };
    };
    let mut publications = Vec::new();
    for inner in
        all.iter().filter(|it| !it.pair.top.is_root() && (it.carried > 0 || it.has_uncommitted))
    {
        if let Some(tip) = inner.tip {
            publications.push(Publication::check(inner, tip, &name, &request)?);
        }
        report.submodules.push(inner.pair.top.clone());
    }
    let own = publications.push_mut(Publication::check(&plan, tip, &name, &request)?);
    report.previous = own.previous.map(|id| id.to_string());
    if !options.dry_run {
        report.branch.commit = Some(own.commit.to_string());
        for publication in &publications {
            wait(record::add(workspace, publication.publish()?))?;
        }
    }
    Ok(report)
}

/// Makes a branch in the repository at the workspace's root, with the commits that were made inside
/// the workspace, and one more for its other changes. A branch that an earlier call made is moved.
/// Nothing else there is written, and the workspace keeps its changes.
#[boxed]
pub async fn commit_to_branch(
    workspace: &Workspace,
    options: BranchOptions,
    environment: &Environment,
    opener: &Opener,
) -> Result<BranchReport> {
    let name = format!("{BRANCHES}{}", options.branch);
    if options.branch.starts_with('-')
        || gix::validate::reference::branch_name(name.as_str().into()).is_err()
    {
        let shown = quote(options.branch.as_bytes());
        return Err(invalid(format!(
            "no branch can be named '{shown}'; choose one like fix/login"
        )));
    }
    if options.message.trim().is_empty() || options.message.contains('\0') {
        return Err(invalid("a commit's message must be text, and not empty"));
    }
    if !options.dry_run {
        workspace.drop_obsolete_conflicts().await?;
    }
    let cx = GitContext {
        state: workspace.checkpoint_without_markers().await?,
        environment: environment.clone(),
        opener: opener.clone(),
    };
    let workspace = workspace.clone();
    blocking(move || make_branch(&workspace, &cx, &options)).await
}

/// Does the same as [`commit_to_branch`], and returns only the main part of its report.
pub async fn apply_to_branch(
    workspace: &Workspace,
    options: BranchOptions,
    environment: &Environment,
    opener: &Opener,
) -> Result<Branch> {
    Ok(commit_to_branch(workspace, options, environment, opener).await?.branch)
}
