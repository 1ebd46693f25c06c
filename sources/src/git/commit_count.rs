//! Counts the commits that were made in a workspace, and those of them that the source lacks.

use std::collections::BTreeSet;

use gix::{ObjectId, bstr::ByteSlice};
use sandfs_core::{
    Change, ChangeKind, ChangeQuery, Name, Result, Workspace, WorkspacePath, blocking, boxed,
};
use serde::{Deserialize, Serialize};

use super::{
    Refs,
    branch::record::{self, MadeBranch},
    history::{rev_list, subjects},
    pair::{GitContext, RepositoryPair},
    published_commits,
    refresh::DIVERGED_PREFIX,
    workspace_files::{self, ObjectScope, if_present, join_path, wait},
};
use crate::{Opener, RemoteRef, cache::Key, error::source_error};

/// The most commits of one repository whose subjects are read.
const MAX_SUBJECTS: usize = 20;

/// The commits that were made in a workspace, in all of its repositories.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Commits {
    /// How many commits were made on its branches, its other refs and its `HEAD`. Merges are not
    /// counted.
    pub made: u64,
    /// How many commits no branch or tag of the source has. These include merges.
    pub unlanded: u64,
    /// How many commits its `HEAD` lacks that the source's had at the last refresh.
    pub behind: u64,
    /// Whether something was stashed in the workspace.
    pub has_stash: bool,
}

/// Returns the git directory that a change belongs to, if the change shows that an object was
/// written or that `HEAD` was moved.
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
    if is_in_git && change.kind == ChangeKind::Added { objects.parent() } else { None }
}

/// Returns the top of the work tree that a git directory belongs to.
fn top_of(state: &Workspace, git_dir: &WorkspacePath) -> Option<WorkspacePath> {
    if git_dir.as_bytes().ends_with(b"/.git") {
        return git_dir.parent();
    }
    // A submodule's git directory names its work tree.
    let config = wait(state.read(join_path(git_dir, "config"))).ok()?;
    let config = gix::config::File::from_bytes_no_includes(
        &config,
        gix::config::file::Metadata::api(),
        <_>::default(),
    )
    .ok()?;
    WorkspacePath::new([git_dir.as_bytes(), b"/", &config.string("core.worktree")?].concat()).ok()
}

/// Returns the git directories that [`git_dir_of`] finds, each with the top of its work tree. Those
/// that a program made in an ignored folder are left out.
fn written_repositories(state: &Workspace) -> Result<Vec<(WorkspacePath, Option<WorkspacePath>)>> {
    let changes = wait(state.changes(&ChangeQuery::default()))?.changes;
    let mut found = Vec::new();
    for git_dir in BTreeSet::from_iter(changes.iter().filter_map(git_dir_of)) {
        let top = top_of(state, &git_dir);
        let is_new = !wait(state.has_original(&join_path(&git_dir, "HEAD")))?;
        if !is_new || wait(state.ignored(Vec::from_iter(top.clone())))?.is_empty() {
            found.push((git_dir, top));
        }
    }
    Ok(found)
}

/// Returns the branches that were made from this repository, and whose commits the source still
/// has.
pub(super) fn branches_in_source<'a>(
    pair: &RepositoryPair,
    made: &'a [MadeBranch],
) -> Result<Vec<&'a MadeBranch>> {
    let mut found = Vec::new();
    for branch in made.iter().filter(|it| it.top == pair.top) {
        let Some(id) = branch.commit.get() else { continue };
        let is_in_source = match &pair.source {
            Some(source) => {
                let beyond = || rev_list(pair.git_in_source(), &["-1", "--not", "--all"], [id], []);
                source.repo.has_object(id) && beyond().map_err(source_error)?.is_empty()
            }
            // The branch was pushed, and the server is not queried again.
            None => true,
        };
        if is_in_source {
            found.push(branch);
        }
    }
    Ok(found)
}

/// Returns the commits that the linked work trees of a git directory have checked out without a
/// branch.
fn detached_heads(pair: &RepositoryPair, git_dir: &WorkspacePath) -> Vec<ObjectId> {
    let dir = join_path(git_dir, "worktrees");
    let head = |name: &Name| {
        let text = wait(pair.cx.state.read(join_path(&dir.join(name), "HEAD"))).ok()?;
        ObjectId::from_hex(text.trim_ascii()).ok()
    };
    let entries = wait(pair.cx.state.list(&dir)).unwrap_or_default();
    entries.iter().filter_map(|it| head(&it.name)).collect()
}

/// Returns a hash of everything that the counts of one repository depend on.
fn cache_key(
    pair: &RepositoryPair,
    git_dir: &WorkspacePath,
    start: &Refs,
    made: &[MadeBranch],
) -> Result<Key> {
    let mut changes = workspace_files::changes_under(&pair.cx.state, git_dir)?;
    changes.retain(|it| it.path != join_path(git_dir, "index"));
    let source = pair.source_refs().map_err(source_error)?;
    let mut inputs =
        [start.packed(), start.head_file(), source.packed(), source.head_file()].concat();
    inputs.extend(postcard::to_stdvec(made).unwrap_or_default());
    for change in &changes {
        let attr = if_present(wait(pair.cx.state.lstat(&change.path)))?;
        inputs.extend(
            [change.path.as_bytes(), &attr.map_or(0, |it| it.version.0).to_le_bytes()].concat(),
        );
    }
    Ok(Key::of(&[&inputs]))
}

/// Counts the commits of one repository, and gives the subjects of the latest, or returns the
/// cached result.
fn count(
    pair: &mut RepositoryPair,
    git_dir: &WorkspacePath,
    made: &[MadeBranch],
) -> Result<(Commits, Vec<String>)> {
    let start = pair.start_refs()?;
    let key = cache_key(pair, git_dir, &start, made)?;
    if let Some(known) = pair.cx.opener.commit_counts.get(&key) {
        return Ok(known);
    }

    pair.load(ObjectScope::History)?;
    let workspace_refs = pair.workspace_refs().map_err(source_error)?;
    let mut tips = Vec::from_iter(workspace_refs.head);
    let mut pushed = Vec::new();
    for (name, &id) in &workspace_refs.all {
        if name.starts_with(b"refs/remotes/") && !name.starts_with(DIVERGED_PREFIX.as_bytes()) {
            pushed.push(id);
        } else if name != "refs/stash" && !name.starts_with(DIVERGED_PREFIX.as_bytes()) {
            tips.push(id);
        }
    }
    tips.extend(detached_heads(pair, git_dir));
    let list = |options, tips: &[ObjectId], known: &[&[ObjectId]]| {
        let found = rev_list(pair.git_on_workspace_refs(), options, tips.to_vec(), known.concat());
        found.map(BTreeSet::from_iter).map_err(source_error)
    };
    let start_tips = Vec::from_iter(start.tips());
    let parents = |branches: Vec<&MadeBranch>| {
        Vec::from_iter(branches.iter().flat_map(|it| &it.parents).filter_map(|it| it.get()))
    };
    let mut in_source = parents(branches_in_source(pair, made)?);
    in_source
        .extend(pair.source_refs().map_err(source_error)?.tips().chain(pushed.iter().copied()));
    let mut own = list(&["--no-merges"], &tips, &[&start_tips, &pushed])?;
    let mut unlanded = list(&[], &tips, &[&start_tips, &in_source])?;
    // A refresh brings in the branches that were made from this workspace, so their commits count
    // as the source's. If the user has deleted such a branch since, they must count as the
    // workspace's again.
    let published = parents(made.iter().filter(|it| it.top == pair.top).collect());
    if !published.is_empty() {
        let known = [&Vec::from_iter(pair.initial_refs()?.tips())[..], &in_source];
        let lost = &list(&["--no-merges"], &published, &known)? & &list(&[], &tips, &known)?;
        own.extend(&lost);
        unlanded.extend(lost);
    }
    let checked_out = Vec::from_iter(workspace_refs.head.into_iter().chain(pair.merge_head()));
    let source_head = Vec::from_iter(pair.repository_copy.as_ref().and(start.head));
    let behind = list(&[], &source_head, &[&checked_out])?.len() as u64;
    let stash = |refs: &Refs| refs.all.get(b"refs/stash".as_bstr()).copied();
    let copied_repo = pair
        .repository_copy
        .as_ref()
        .and_then(|it| super::open_objects(it).ok())
        .map(|it| it.to_thread_local());
    let is_from_user = |id: &ObjectId| {
        copied_repo
            .iter()
            .chain(pair.source.as_ref().map(|it| &it.repo))
            .any(|it| it.has_object(*id))
    };
    let commits = Commits {
        made: own.len() as u64,
        unlanded: unlanded.len() as u64,
        behind,
        has_stash: stash(&workspace_refs).is_some_and(|id| !is_from_user(&id)),
    };
    let subjects =
        subjects(pair.git_on_workspace_refs(), own, MAX_SUBJECTS).map_err(source_error)?;
    pair.cx.opener.commit_counts.insert(key, (commits, subjects.clone()));
    Ok((commits, subjects))
}

fn count_all(cx: &GitContext, made: &[MadeBranch]) -> Result<(Commits, Vec<String>)> {
    let mut all = Commits::default();
    let mut all_subjects = Vec::new();
    let mappings = cx.state.mappings()?;
    for (git_dir, top) in written_repositories(&cx.state)? {
        let mut pair = RepositoryPair::open(cx, top.as_ref().unwrap_or(&git_dir))?;
        // A submodule that was removed again has its commits only in its git directory.
        if wait(cx.state.lstat(join_path(&git_dir, "HEAD"))).is_ok() {
            pair.git_dir = Some(git_dir.clone());
            let mapping = mappings.iter().rfind(|it| git_dir.starts_with(&it.at));
            let (part, subjects) = match mapping.is_some_and(|it| RemoteRef::is_remote(&it.label)) {
                true => published_commits::count(&mut pair, &git_dir, MAX_SUBJECTS)?,
                false => count(&mut pair, &git_dir, made)?,
            };
            all_subjects.extend(subjects);
            all.made += part.made;
            all.unlanded += part.unlanded;
            all.behind += part.behind;
            all.has_stash |= part.has_stash;
        }
    }
    Ok((all, all_subjects))
}

/// Counts the commits that were made in a workspace. It starts git only if git was used there.
pub async fn commits(workspace: &Workspace, opener: &Opener) -> Result<Commits> {
    Ok(commits_with_subjects(workspace, opener).await?.0)
}

/// Like [`commits`], with the short id and the subject of each repository's latest 20, newest
/// first.
#[boxed]
pub async fn commits_with_subjects(
    workspace: &Workspace,
    opener: &Opener,
) -> Result<(Commits, Vec<String>)> {
    let made = record::read(workspace)?;
    let cx = GitContext {
        state: workspace.checkpoint().await?,
        environment: opener.environment(),
        opener: opener.clone(),
    };
    blocking(move || count_all(&cx, &made)).await
}
