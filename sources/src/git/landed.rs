//! Finds the commits that were made in a workspace, and whether the source has its work.

use std::collections::BTreeSet;

use gix::{ObjectId, bstr::ByteSlice};
use sandfs_core::{
    Change, ChangeKind, ChangeQuery, Kind, Name, Result, Scope, Workspace, WorkspacePath, blocking,
};
use serde::{Deserialize, Serialize};

use super::{
    branch::{
        plan::{Plan, Request},
        record::{self, MadeBranch},
    },
    inside::{self, Objects, if_present, wait},
    pair::{Context, Pair, rev_list, under},
    refresh::DIVERGED,
};
use crate::{Opener, cache::Key, error::source_error};

/// The commits that were made in a workspace, in all of its repositories.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Commits {
    /// How many there are on its branches, its other refs and its `HEAD`. Merges are not counted.
    pub made: u64,
    /// How many commits no branch or tag of the source has. These include merges.
    pub unlanded: u64,
    /// How many commits its `HEAD` lacks that the source's had at the last refresh.
    pub behind: u64,
    /// Whether something was stashed in the workspace.
    pub has_stash: bool,
}

/// The git directory in which a change shows that an object was written or that `HEAD` was moved.
fn git_dir_of(change: &Change) -> Option<WorkspacePath> {
    if [&b"/.git/HEAD"[..], b"/.git/ORIG_HEAD"]
        .iter()
        .any(|it| change.path.as_bytes().ends_with(it))
        && change.kind != ChangeKind::Deleted
    {
        return change.path.parent();
    }
    let objects =
        change.path.parent()?.parent().filter(|it| it.as_bytes().ends_with(b"/objects"))?;
    let is_in_git = objects.names().any(|name| name.as_bytes() == b".git");
    (is_in_git && change.kind == ChangeKind::Added).then(|| objects.parent())?
}

/// The top of the work tree that a git directory belongs to.
fn top_of(state: &Workspace, git_dir: &WorkspacePath) -> Option<WorkspacePath> {
    if git_dir.as_bytes().ends_with(b"/.git") {
        return git_dir.parent();
    }
    // A submodule's git directory names its work tree.
    let config = wait(state.read(under(git_dir, "config"))).ok()?;
    let config = gix::config::File::from_bytes_no_includes(
        &config,
        gix::config::file::Metadata::api(),
        <_>::default(),
    )
    .ok()?;
    WorkspacePath::new([git_dir.as_bytes(), b"/", &config.string("core.worktree")?].concat()).ok()
}

/// The git directories that [`git_dir_of`] finds, each with the top of its work tree. Those
/// that a program made in an ignored folder are left out.
fn written_repositories(state: &Workspace) -> Result<Vec<(WorkspacePath, Option<WorkspacePath>)>> {
    let changes = wait(state.changes(&ChangeQuery::default()))?.changes;
    let mut found = Vec::new();
    for git_dir in BTreeSet::from_iter(changes.iter().filter_map(git_dir_of)) {
        let top = top_of(state, &git_dir);
        let is_new = !wait(state.has_original(&under(&git_dir, "HEAD")))?;
        if !is_new || wait(state.ignored(Vec::from_iter(top.clone())))?.is_empty() {
            found.push((git_dir, top));
        }
    }
    Ok(found)
}

/// The branches that were made from the repository, and whose commits the source still has.
fn landed_branches<'a>(pair: &Pair, made: &'a [MadeBranch]) -> Result<Vec<&'a MadeBranch>> {
    let mut found = Vec::new();
    for branch in made.iter().filter(|it| it.top == pair.top) {
        let Some(id) = branch.commit.get() else { continue };
        let is_landed = match &pair.real {
            Some(real) => {
                let beyond = || rev_list(pair.git_in_source(), &["-1", "--not", "--all"], [id], []);
                real.objects.has_object(id) && beyond().map_err(source_error)?.is_empty()
            }
            // It was pushed, and the server is not asked again.
            None => true,
        };
        found.extend(is_landed.then_some(branch));
    }
    Ok(found)
}

/// The commits that the linked work trees of a git directory have checked out without a branch.
fn detached_heads(pair: &Pair, git_dir: &WorkspacePath) -> Vec<ObjectId> {
    let dir = under(git_dir, "worktrees");
    let head = |name: &Name| {
        let text = wait(pair.cx.state.read(under(&dir.join(name), "HEAD"))).ok()?;
        ObjectId::from_hex(text.trim_ascii()).ok()
    };
    let entries = wait(pair.cx.state.list(&dir)).unwrap_or_default();
    entries.iter().filter_map(|it| head(&it.name)).collect()
}

fn count(pair: &mut Pair, git_dir: &WorkspacePath, made: &[MadeBranch]) -> Result<Commits> {
    let mut changes = inside::changes_under(&pair.cx.state, git_dir)?;
    changes.retain(|it| it.path != under(git_dir, "index"));
    let start = pair.start_refs()?;
    let real = pair.real_refs().map_err(source_error)?;
    let mut inputs = [start.packed(), start.head_file(), real.packed(), real.head_file()].concat();
    inputs.extend(postcard::to_stdvec(made).unwrap_or_default());
    for change in &changes {
        let attr = if_present(wait(pair.cx.state.lstat(&change.path)))?;
        inputs.extend(
            [change.path.as_bytes(), &attr.map_or(0, |it| it.version.0).to_le_bytes()].concat(),
        );
    }
    let key = Key::of(&[&inputs]);
    if let Some(known) = pair.cx.opener.commit_counts.get(&key) {
        return Ok(known);
    }

    pair.load(Objects::History)?;
    let inside = pair.inside_refs().map_err(source_error)?;
    let mut tips = Vec::from_iter(inside.head);
    let mut pushed = Vec::new();
    for (name, &id) in &inside.all {
        if name.starts_with(b"refs/remotes/") && !name.starts_with(DIVERGED.as_bytes()) {
            pushed.push(id);
        } else if name != "refs/stash" && !name.starts_with(DIVERGED.as_bytes()) {
            tips.push(id);
        }
    }
    tips.extend(detached_heads(pair, git_dir));
    let list = |options, tips: &[ObjectId], known: &[&[ObjectId]]| {
        let found = rev_list(pair.git_inside(), options, tips.to_vec(), known.concat());
        found.map(BTreeSet::from_iter).map_err(source_error)
    };
    let taken_in = Vec::from_iter(start.tips());
    let parents = |branches: Vec<&MadeBranch>| {
        Vec::from_iter(branches.iter().flat_map(|it| &it.parents).filter_map(|it| it.get()))
    };
    let mut landed = parents(landed_branches(pair, made)?);
    landed.extend(real.tips().chain(pushed.iter().copied()));
    let mut own = list(&["--no-merges"], &tips, &[&taken_in, &pushed])?;
    let mut unlanded = list(&[], &tips, &[&taken_in, &landed])?;
    // A refresh takes in the branches that were made from here, which the user may delete later.
    let published = parents(made.iter().filter(|it| it.top == pair.top).collect());
    if !published.is_empty() {
        let known = [&Vec::from_iter(pair.first_refs()?.tips())[..], &landed];
        let lost = &list(&["--no-merges"], &published, &known)? & &list(&[], &tips, &known)?;
        own.extend(&lost);
        unlanded.extend(lost);
    }
    let checked_out = Vec::from_iter(inside.head.into_iter().chain(pair.merge_head()));
    let source_head = Vec::from_iter(pair.snapshot.as_ref().and(start.head));
    let behind = list(&[], &source_head, &[&checked_out])?.len() as u64;
    let stash = |refs: &super::Refs| refs.all.get(b"refs/stash".as_bstr()).copied();
    let first = pair
        .snapshot
        .as_ref()
        .and_then(|it| super::open_objects(it).ok())
        .map(|it| it.to_thread_local());
    let is_users = |id: &ObjectId| {
        first.iter().chain(pair.real.as_ref().map(|it| &it.objects)).any(|it| it.has_object(*id))
    };
    let commits = Commits {
        made: own.len() as u64,
        unlanded: unlanded.len() as u64,
        behind,
        has_stash: stash(&inside).is_some_and(|id| !is_users(&id)),
    };
    pair.cx.opener.commit_counts.insert(key, commits);
    Ok(commits)
}

fn count_all(cx: &Context, made: &[MadeBranch]) -> Result<Commits> {
    let mut all = Commits::default();
    for (git_dir, top) in written_repositories(&cx.state)? {
        let mut pair = Pair::open(cx, top.as_ref().unwrap_or(&git_dir))?;
        // A submodule that was removed again has its commits only in its git directory.
        if wait(cx.state.lstat(under(&git_dir, "HEAD"))).is_ok() {
            pair.git_dir = Some(git_dir.clone());
            let one = count(&mut pair, &git_dir, made)?;
            all.made += one.made;
            all.unlanded += one.unlanded;
            all.behind += one.behind;
            all.has_stash |= one.has_stash;
        }
    }
    Ok(all)
}

/// Counts the commits that were made in a workspace. It starts git only if git was at work there.
pub async fn commits(workspace: &Workspace, opener: &Opener) -> Result<Commits> {
    let made = record::read(workspace)?;
    let cx = Context {
        state: workspace.checkpoint().await?,
        environment: opener.environment(),
        opener: opener.clone(),
    };
    blocking(move || count_all(&cx, &made)).await
}

/// Whether the files of a plan are those of a commit in the workspace or of a branch in the source.
fn is_committed(plan: &Plan, made: &[MadeBranch]) -> Result<bool> {
    if !plan.conflicts.is_empty() || !plan.left_out.is_empty() {
        return Ok(false);
    }
    Ok(!plan.has_uncommitted
        || landed_branches(&plan.pair, made)?.iter().any(|it| it.tree.is(plan.tree)))
}

/// How a workspace's files and index relate to its commits.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Uncommitted {
    /// Whether all changes are in its commits, or on a branch that was made from it and that the
    /// source still has. [`commits`] says whether the source has those commits.
    pub is_empty: bool,
    /// The paths whose staged content is neither in a file nor in the last commit.
    pub only_staged: Vec<WorkspacePath>,
}

/// Finds out what a workspace has that is in no commit.
pub async fn uncommitted(workspace: &Workspace, opener: &Opener) -> Result<Uncommitted> {
    let made = record::read(workspace)?;
    let cx = Context {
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
        let pair = Pair::open(&cx, &root)?;
        if pair.real.is_none() && pair.commit.is_none() {
            return Ok(Uncommitted::default());
        }
        let request = Request {
            name: None,
            message: "",
            changes: &found.changes,
            paths: &[],
            made: &made,
            with_source: &[],
        };
        let plan = Plan::new(&cx, &root, &request)?;
        let mut all =
            Uncommitted { is_empty: found.changes.len() == count, only_staged: Vec::new() };
        for one in plan.all() {
            all.is_empty &= is_committed(one, &made)?;
            all.only_staged.extend(one.only_staged.iter().cloned());
        }
        Ok(all)
    })
    .await
}
