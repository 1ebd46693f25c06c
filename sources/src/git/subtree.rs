//! Gives a subfolder a history of its own, as `git subtree split` does, and puts commits back.
//!
//! git needs the top of a work tree, and a workspace of a subfolder has nothing above its root.

use std::{collections::HashMap, io};

use gix::{
    ObjectId, Repository,
    objs::{Write, tree::EntryKind},
};
use sandfs_core::WorkspacePath;

use super::{
    commit::Entry,
    refs::Refs,
    trees::{self, Edits},
};

/// The most commits that are read. The history is cut off before them.
const MAX_COMMITS: usize = 100_000;

/// The history of one subfolder.
pub(crate) struct Split<'a> {
    work: &'a Repository,
    prefix: &'a WorkspacePath,
    /// For each real commit so far, the commit that has the subfolder's state as its whole tree.
    inside: HashMap<ObjectId, Option<ObjectId>>,
    /// For each of those commits, the real one that new work is put on.
    real: HashMap<ObjectId, ObjectId>,
    /// The refs of the subfolder's history: `HEAD` and the local branches.
    pub refs: Refs,
}

impl<'a> Split<'a> {
    /// Reads commits from `work`, and writes the new ones to `to`. The same history always gives
    /// the same commits.
    pub fn new(
        work: &'a Repository,
        to: &impl Write,
        real: &Refs,
        prefix: &'a WorkspacePath,
    ) -> io::Result<Self> {
        let refs = Refs { branch: real.branch.clone(), ..Refs::default() };
        let mut split = Self { work, prefix, inside: HashMap::new(), real: HashMap::new(), refs };
        split.refs.head = real.head.map(|id| split.convert(to, id)).transpose()?.flatten();
        for (name, id) in real.branches() {
            if let Some(inside) = split.convert(to, id)? {
                split.refs.all.insert(name.clone(), inside);
                split.real.insert(inside, id);
            }
        }
        split.real.extend(split.refs.head.zip(real.head));
        Ok(split)
    }

    /// The subfolder's tree in a commit. A commit that a shallow clone lacks has none.
    fn subtree(&self, commit: ObjectId) -> io::Result<Option<ObjectId>> {
        if !self.work.has_object(commit) {
            return Ok(None);
        }
        let found = trees::find(self.work, trees::tree_of(self.work, Some(commit))?, self.prefix)?;
        Ok(found.filter(|it| it.kind == EntryKind::Tree).map(|it| it.id))
    }

    fn convert(&mut self, to: &impl Write, tip: ObjectId) -> io::Result<Option<ObjectId>> {
        // Each commit comes up twice: first to find its parents, and then once they are done.
        let mut pending = vec![(tip, None::<(ObjectId, Vec<ObjectId>, bool)>)];
        let mut count = self.inside.len();
        while let Some((id, known)) = pending.pop() {
            if let Some((tree, parents, is_unchanged)) = known {
                let mut parents = Vec::from_iter(parents.iter().filter_map(|it| self.inside[it]));
                parents.dedup();
                if !is_unchanged {
                    let commit = trees::read_commit(self.work, id)?;
                    parents = vec![trees::rewrite_commit(to, commit, tree, &parents)?];
                    self.real.entry(parents[0]).or_insert(id);
                }
                self.inside.insert(id, parents.first().copied());
            } else if !self.inside.contains_key(&id) {
                let Some(tree) = self.subtree(id)? else {
                    self.inside.insert(id, None);
                    continue;
                };
                count += 1;
                let mut parents = trees::read_commit(self.work, id)?.parents.to_vec();
                parents.retain(|_| count < MAX_COMMITS);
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
        Ok(self.inside[&tip])
    }

    /// Writes the commits that lead to `tip` again, with their trees at the subfolder's path. A
    /// commit without parents goes on top of `start`.
    pub fn put_back(&mut self, tip: ObjectId, start: Option<ObjectId>) -> io::Result<ObjectId> {
        let mut pending = vec![tip];
        while let Some(&id) = pending.last() {
            if self.real.contains_key(&id) {
                pending.pop();
                continue;
            }
            let commit = trees::read_commit(self.work, id)?;
            if let Some(&waiting) = commit.parents.iter().find(|it| !self.real.contains_key(*it)) {
                pending.push(waiting);
                continue;
            }
            let mut parents = Vec::from_iter(commit.parents.iter().map(|it| self.real[it]));
            if parents.is_empty() {
                parents.extend(start);
            }
            // In a merge with the source, the last parent has the newer state of the other folders.
            let outer = trees::tree_of(self.work, parents.last().copied())?;
            let subtree = Entry { kind: EntryKind::Tree, id: commit.tree };
            let edit = (self.prefix.clone(), Some(subtree).filter(|it| !it.id.is_empty_tree()));
            let tree = trees::edit(self.work, outer, &Edits::from([edit]))?;
            self.real
                .insert(id, trees::rewrite_commit(&self.work.objects, commit, tree, &parents)?);
        }
        Ok(self.real[&tip])
    }
}
