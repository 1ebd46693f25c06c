//! Gives a subfolder a history of its own, as `git subtree split` does, and converts new commits
//! back.
//!
//! git needs the top of a work tree, and a workspace of a subfolder has nothing above its root.

use std::{collections::HashMap, io};

use gix::{
    ObjectId, Repository,
    objs::{Write, tree::EntryKind},
};
use sandfs_core::WorkspacePath;

use super::{
    commit::TreeEntry,
    refs::Refs,
    trees::{self, Edits},
};

/// The most commits that are read. Older history is cut off.
const MAX_COMMITS: usize = 100_000;

/// The split history of one subfolder, and how its commits correspond to the source's.
pub(crate) struct SubtreeSplit<'a> {
    repo: &'a Repository,
    prefix: &'a WorkspacePath,
    /// For each source commit so far, the split commit whose whole tree is the subfolder. It is
    /// `None` if the source commit lacks the subfolder.
    split_commits: HashMap<ObjectId, Option<ObjectId>>,
    /// For each split commit, the source commit on which new work is put.
    source_commits: HashMap<ObjectId, ObjectId>,
    /// The refs of the subfolder's history: `HEAD` and the local branches.
    pub refs: Refs,
}

impl<'a> SubtreeSplit<'a> {
    /// Splits the history of `HEAD` and the local branches. It reads commits from `repo`, and
    /// writes the new ones to `to`. The same history always gives the same commits.
    pub fn new(
        repo: &'a Repository,
        to: &impl Write,
        source_refs: &Refs,
        prefix: &'a WorkspacePath,
    ) -> io::Result<Self> {
        let refs = Refs { branch: source_refs.branch.clone(), ..Refs::default() };
        let mut split = Self {
            repo,
            prefix,
            split_commits: HashMap::new(),
            source_commits: HashMap::new(),
            refs,
        };
        split.refs.head = source_refs.head.map(|id| split.convert(to, id)).transpose()?.flatten();
        for (name, id) in source_refs.branches() {
            if let Some(converted) = split.convert(to, id)? {
                split.refs.all.insert(name.clone(), converted);
                split.source_commits.insert(converted, id);
            }
        }
        split.source_commits.extend(split.refs.head.zip(source_refs.head));
        Ok(split)
    }

    /// Returns the subfolder's tree in a commit. A commit that a shallow clone lacks has none.
    fn subtree(&self, commit: ObjectId) -> io::Result<Option<ObjectId>> {
        if !self.repo.has_object(commit) {
            return Ok(None);
        }
        let found = trees::find(self.repo, trees::tree_of(self.repo, Some(commit))?, self.prefix)?;
        Ok(found.filter(|it| it.kind == EntryKind::Tree).map(|it| it.id))
    }

    /// Returns the split commit for the source commit `tip`, and writes it and its ancestors as
    /// needed.
    fn convert(&mut self, to: &impl Write, tip: ObjectId) -> io::Result<Option<ObjectId>> {
        // Each commit comes up twice: first to find its parents, and then once they are done.
        let mut pending = vec![(tip, None::<(ObjectId, Vec<ObjectId>, bool)>)];
        let mut count = self.split_commits.len();
        while let Some((id, known)) = pending.pop() {
            if let Some((tree, parents, is_unchanged)) = known {
                let mut parents =
                    Vec::from_iter(parents.iter().filter_map(|it| self.split_commits[it]));
                parents.dedup();
                if !is_unchanged {
                    let commit = trees::read_commit(self.repo, id)?;
                    parents = vec![trees::rewrite_commit(to, commit, tree, &parents)?];
                    self.source_commits.entry(parents[0]).or_insert(id);
                }
                self.split_commits.insert(id, parents.first().copied());
            } else if !self.split_commits.contains_key(&id) {
                let Some(tree) = self.subtree(id)? else {
                    self.split_commits.insert(id, None);
                    continue;
                };
                count += 1;
                let mut parents = trees::read_commit(self.repo, id)?.parents.to_vec();
                if count >= MAX_COMMITS {
                    parents.clear();
                }
                // As in `git log -- PATH`, only a parent with the same subfolder is followed.
                let mut same = None;
                for &parent in &parents {
                    if same.is_none() && self.subtree(parent)? == Some(tree) {
                        same = Some(parent);
                    }
                }
                let parents = same.map_or(parents, |parent| vec![parent]);
                pending.push((id, Some((tree, parents.clone(), same.is_some()))));
                pending.extend(parents.into_iter().map(|parent| (parent, None)));
            }
        }
        Ok(self.split_commits[&tip])
    }

    /// Converts the split commits that lead to `tip` into commits of the source's history, with
    /// their trees at the subfolder's path. A commit without parents goes on top of `start`.
    pub fn unsplit(&mut self, tip: ObjectId, start: Option<ObjectId>) -> io::Result<ObjectId> {
        let mut pending = vec![tip];
        while let Some(&id) = pending.last() {
            if self.source_commits.contains_key(&id) {
                pending.pop();
                continue;
            }
            let commit = trees::read_commit(self.repo, id)?;
            if let Some(&waiting) =
                commit.parents.iter().find(|it| !self.source_commits.contains_key(*it))
            {
                pending.push(waiting);
                continue;
            }
            let mut parents =
                Vec::from_iter(commit.parents.iter().map(|it| self.source_commits[it]));
            if parents.is_empty() {
                parents.extend(start);
            }
            // In a merge with the source, the last parent has the newer state of the other folders.
            let outer = trees::tree_of(self.repo, parents.last().copied())?;
            let subtree = TreeEntry { kind: EntryKind::Tree, id: commit.tree };
            let edit = (self.prefix.clone(), Some(subtree).filter(|it| !it.id.is_empty_tree()));
            let tree = trees::edit(self.repo, outer, &Edits::from([edit]))?;
            self.source_commits
                .insert(id, trees::rewrite_commit(&self.repo.objects, commit, tree, &parents)?);
        }
        Ok(self.source_commits[&tip])
    }
}
