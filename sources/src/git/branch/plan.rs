//! Builds the commit of a branch in a scratch repository, with those of its submodules.

use std::{collections::HashMap, io};

use gix::{ObjectId, Repository, bstr::BStr, objs::tree::EntryKind};
use sandfs_core::{
    Change, ChangeKind, Conflict, Error, ErrorKind, Kind, Remedy, Result, WorkspacePath,
};

use super::record::MadeBranch;
use crate::{
    error::source_error,
    git::{
        Refs,
        history::rev_list,
        pair::{GitContext, RepositoryPair},
        refs::BRANCHES,
        trees,
        workspace_files::ObjectScope,
    },
};

/// What a branch is to hold, for all of its repositories.
pub(in crate::git) struct Request<'a> {
    /// The branch's full name. With `None`, the plan only works out the tree of the workspace's
    /// files.
    pub name: Option<&'a str>,
    pub message: &'a str,
    /// The workspace's changes that were chosen.
    pub changes: &'a [Change],
    /// Restricts the branch to what is at or under one of these paths. An empty list means all.
    pub paths: &'a [WorkspacePath],
    /// The branches that earlier calls made from this workspace.
    pub made_branches: &'a [MadeBranch],
    /// The saved conflicts with the source at which the workspace still has its own file.
    pub source_conflicts: &'a [Conflict],
}

impl Request<'_> {
    /// Returns whether a path of the workspace is to go on the branch.
    pub fn chooses(&self, path: &WorkspacePath) -> bool {
        self.paths.is_empty() || self.paths.iter().any(|it| path.starts_with(it))
    }
}

/// The planned branch of one repository. Nothing of it is in the source yet.
pub(in crate::git) struct Plan {
    pub pair: RepositoryPair,
    /// The scratch repository, which gets the new objects and can read the workspace's and the
    /// source's.
    pub scratch_repo: Repository,
    /// The refs that the workspace has.
    pub workspace_refs: Refs,
    /// The refs from which the workspace's own commits start.
    pub start: Refs,
    /// The workspace's commits that the branch builds on. A merge that is under way has two.
    pub parents: Vec<ObjectId>,
    /// The tree of the branch's commit.
    pub tree: ObjectId,
    /// The branch's commit. For a subfolder it is one of the subfolder's own history.
    pub tip: Option<ObjectId>,
    /// Whether the tree differs from that of the first parent.
    pub has_uncommitted: bool,
    /// Whether it is a branch of the workspace that is not checked out there.
    pub is_other_branch: bool,
    /// How many of its commits were made in the workspace.
    pub carried: u64,
    pub submodules: Vec<Plan>,
    /// What the branch changes, by the workspace's paths.
    pub changes: Vec<Change>,
    pub conflicts: Vec<Conflict>,
    /// The paths at which it has edits that the user had not committed.
    pub taken_along: Vec<WorkspacePath>,
    /// The nested repositories that have changes, and are no submodules.
    pub left_out: Vec<WorkspacePath>,
    /// The paths that the branch changed when sandfs last set it, and no longer does.
    pub dropped: Vec<WorkspacePath>,
    /// The paths whose staged content is neither in a file nor in the last commit.
    pub only_staged: Vec<WorkspacePath>,
    /// How many of the user's commits it builds on that the user's `HEAD` lacks by now.
    pub inherited: u64,
}

impl Plan {
    /// Plans the branch for the repository whose work tree has its top at `top`. Blocks.
    pub fn new(cx: &GitContext, top: &WorkspacePath, request: &Request<'_>) -> Result<Self> {
        let mappings = cx.state.mappings()?;
        let mapping = mappings.iter().rfind(|it| top.starts_with(&it.at));
        if let Some(published) = mapping.filter(|it| crate::RemoteRef::is_remote(&it.label)) {
            let message = format!("{} has no repository to make a branch in", published.label);
            return Err(Error::new(ErrorKind::NotPermitted, message).with_remedy(Remedy::Publish));
        }
        let mut pair = RepositoryPair::open(cx, top)?;
        let scratch_repo = pair.load(ObjectScope::All)?;
        let start = pair.start_refs()?;
        let workspace_refs = pair.workspace_refs().map_err(source_error)?;
        let head = if pair.git_dir.is_some() { workspace_refs.head } else { start.head };
        let tree = trees::tree_of(&scratch_repo, head).map_err(source_error)?;
        let mut plan = Self {
            pair,
            scratch_repo,
            workspace_refs,
            start,
            parents: Vec::from_iter(head),
            tree,
            tip: head,
            has_uncommitted: false,
            is_other_branch: false,
            carried: 0,
            submodules: Vec::new(),
            changes: Vec::new(),
            conflicts: Vec::new(),
            taken_along: Vec::new(),
            left_out: Vec::new(),
            dropped: Vec::new(),
            only_staged: Vec::new(),
            inherited: 0,
        };
        if let Some(other) = plan.other_branch(request.name).map_err(source_error)? {
            plan.is_other_branch = true;
            plan.parents = vec![other];
            plan.tip = Some(other);
            plan.tree = trees::tree_of(&plan.scratch_repo, plan.tip).map_err(source_error)?;
        }
        let from = plan.fork_point();
        plan.add_uncommitted(from, request)?;
        if request.name.is_some() && plan.conflicts.is_empty() {
            plan.carried =
                plan.own_commits(plan.parents.clone()).map_err(source_error)?.len() as u64;
            plan.commit(request).map_err(source_error)?;
            let from = plan.last_in_source(from, request).map_err(source_error)?;
            plan.describe(from, request).map_err(source_error)?;
        }
        Ok(plan)
    }

    /// Returns the commits that are reachable from `tips` and were made in the workspace, without
    /// merges.
    pub fn own_commits(&self, tips: Vec<ObjectId>) -> io::Result<Vec<ObjectId>> {
        let options = ["--no-merges", "--not", "--remotes"];
        rev_list(self.pair.git_on_workspace_refs(), &options, tips, self.start.tips())
    }

    /// Returns the commit of the workspace's branch of this name, if that has commits of its own
    /// and is not checked out.
    fn other_branch(&self, name: Option<&str>) -> io::Result<Option<ObjectId>> {
        let name = name
            .map(BStr::new)
            .filter(|name| self.workspace_refs.branch.as_ref().is_none_or(|it| it != name));
        let Some(&id) = name.and_then(|name| self.workspace_refs.all.get(name)) else {
            return Ok(None);
        };
        // A branch that the checked-out one builds on is only an earlier state of the same work.
        let known = self.start.tips().chain(self.workspace_refs.head);
        let beyond = rev_list(self.pair.git_on_workspace_refs(), &["-1"], [id], known)?;
        Ok((self.pair.top.is_root() && !beyond.is_empty()).then_some(id))
    }

    /// Returns the last commit that the branch shares with the source's `HEAD`.
    fn fork_point(&self) -> Option<ObjectId> {
        let parent = *self.parents.first()?;
        match self.start.head {
            Some(start) => self.merge_base([start, parent].into_iter().chain(self.merge_head())),
            None => (!self.pair.is_from_source).then_some(parent),
        }
    }

    fn merge_base(&self, ids: impl IntoIterator<Item = ObjectId>) -> Option<ObjectId> {
        let ids = ids.into_iter().map(|it| it.to_string());
        let args = Vec::from_iter(["merge-base".into()].into_iter().chain(ids));
        // git fails for histories that share no commit.
        let printed = self.pair.git_on_workspace_refs().run(&args, Vec::new()).unwrap_or_default();
        ObjectId::from_hex(printed.trim_ascii()).ok()
    }

    /// Returns the fork point `from`, or an earlier commit if the user has discarded that one
    /// since. The branch then brings the discarded commits back. This also sets
    /// [`Self::inherited`].
    fn last_in_source(
        &mut self,
        from: Option<ObjectId>,
        request: &Request<'_>,
    ) -> io::Result<Option<ObjectId>> {
        if self.pair.repository_copy.is_none() || self.pair.subfolder().is_some() {
            return Ok(from);
        }
        let mut source = self.pair.source_refs()?.clone();
        let Some((fork, head)) = from.zip(source.head) else { return Ok(from) };
        self.inherited =
            rev_list(self.pair.git_on_workspace_refs(), &[], [fork], [head])?.len() as u64;
        source.all.retain(|name, _| {
            name.starts_with(BRANCHES.as_bytes())
                && request.made_branches.iter().all(|it| it.name != *name)
        });
        let is_discarded = self.inherited > 0
            && !rev_list(self.pair.git_on_workspace_refs(), &["-1"], [fork], source.tips())?
                .is_empty();
        Ok(if is_discarded { self.merge_base([head, fork]) } else { from })
    }

    fn merge_head(&self) -> Option<ObjectId> {
        if self.is_other_branch { None } else { self.pair.merge_head() }
    }

    /// Returns what this branch was last set to, if it was made from this workspace.
    pub fn last_made<'a>(&self, request: &Request<'a>) -> Option<&'a MadeBranch> {
        request
            .made_branches
            .iter()
            .find(|it| it.top == self.pair.top && Some(&*it.name) == request.name)
    }

    /// Writes a commit for the tree, unless the workspace has committed all of it.
    fn commit(&mut self, request: &Request<'_>) -> io::Result<()> {
        self.parents.extend(self.merge_head());
        if !self.has_uncommitted && self.parents.len() < 2 {
            return Ok(());
        }
        // A second apply goes on top of the first one's commit, so that a reviewer sees what is
        // new.
        let earlier = match self.pair.subfolder() {
            Some(_) => None,
            None => self.last_made(request).filter(|made| made.has_parents(&self.parents)),
        };
        let earlier = earlier.and_then(|made| {
            Some((made, made.commit.get().filter(|id| self.scratch_repo.has_object(*id))?))
        });
        self.tip = Some(match earlier {
            Some((made, id)) if made.tree.is(self.tree) => id,
            _ => {
                let parents = earlier.map_or(self.parents.clone(), |(_, id)| vec![id]);
                trees::write_commit(
                    &self.scratch_repo,
                    self.tree,
                    &parents,
                    self.pair.identities(),
                    request.message,
                )?
            }
        });
        Ok(())
    }

    /// Lists what the branch changes since the commit `from`, and what it no longer changes.
    fn describe(&mut self, from: Option<ObjectId>, request: &Request<'_>) -> io::Result<()> {
        let found = trees::differences(
            &self.scratch_repo,
            [trees::tree_of(&self.scratch_repo, from)?, self.tree],
        )?;
        let top = &self.pair.top;
        let is_on_branch =
            |path: &WorkspacePath| path.strip_prefix(top).is_some_and(|it| found.contains_key(&it));
        let renames =
            request.changes.iter().filter_map(|it| Some((&it.path, it.renamed_from.as_ref()?)));
        let renames = HashMap::<_, _>::from_iter(renames.filter(|(_, from)| is_on_branch(from)));
        for (path, sides) in &found {
            let (kind, entry) = match *sides {
                [None, Some(new)] => (ChangeKind::Added, new),
                [Some(_), Some(new)] => (ChangeKind::Modified, new),
                [Some(old), None] => (ChangeKind::Deleted, old),
                [None, None] => continue,
            };
            let file_type = match entry.kind {
                EntryKind::Link => Kind::Symlink,
                EntryKind::Commit => Kind::Dir,
                _ => Kind::File,
            };
            let path = top.append(path);
            let renamed_from = renames.get(&path).map(|it| (*it).clone());
            self.changes.push(Change { kind, path, file_type, renamed_from });
        }
        self.taken_along.retain(is_on_branch);
        if let Some((parent, tree)) = self.last_made(request).and_then(MadeBranch::parent_and_tree)
            && self.scratch_repo.has_object(tree)
        {
            let base = self.merge_base(from.into_iter().chain([parent]));
            let changed = trees::differences(
                &self.scratch_repo,
                [trees::tree_of(&self.scratch_repo, base)?, tree],
            )?;
            for (path, [before, _]) in changed {
                if trees::find(&self.scratch_repo, self.tree, &path)? == before {
                    self.dropped.push(top.append(&path));
                }
            }
        }
        Ok(())
    }

    /// Returns this plan and those of all submodules, the innermost first.
    pub fn all(&self) -> Vec<&Self> {
        self.submodules.iter().flat_map(Self::all).chain([self]).collect()
    }
}
