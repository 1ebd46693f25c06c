//! Decides where the workspace's `HEAD` goes when the source's has moved.

use std::io;

use gix::{ObjectId, Repository};
use serde::{Deserialize, Serialize};

use crate::git::{
    Refs,
    history::{contains, rev_list},
    pair::RepositoryPair,
    trees,
};

/// What a refresh did to the checked-out commit of a repository in the workspace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum HeadMove {
    /// It needed no change.
    None,
    /// The workspace had no commit that the source lacks, and now has the source's.
    Followed,
    /// A merge commit joins the workspace's commits and the source's new ones.
    Merged,
    /// That merge has conflicts, and is left for `git commit` in the workspace to finish.
    MergeUnfinished,
    /// The source's history was rewritten or switched, so the workspace's commits were rebased.
    Rebased,
    /// That rebase had conflicts. The workspace has the source's commit now, its own commits are on
    /// this branch, and their changes show as uncommitted.
    SetAside(String),
    /// The workspace's commit does not build on the source's, so it stays. The source's new changes
    /// show as uncommitted.
    Left,
}

impl HeadMove {
    /// Returns the name that JSON and the APIs use.
    pub fn name(&self) -> &'static str {
        match self {
            Self::None => "unchanged",
            Self::Followed => "followed",
            Self::Merged => "merged",
            Self::MergeUnfinished => "merge_unfinished",
            Self::Rebased => "rebased",
            Self::SetAside(_) => "set_aside",
            Self::Left => "left",
        }
    }
}

/// The decision about the workspace's `HEAD`.
pub(super) struct NewHead {
    pub how: HeadMove,
    /// The commit that `HEAD` is to have.
    pub commit: Option<ObjectId>,
    /// The index is to get the changes from the first of these trees to the second.
    pub index_change: Option<[ObjectId; 2]>,
}

/// The three states of one repository's refs.
pub(super) struct RefStates<'a> {
    pub pair: &'a RepositoryPair,
    pub repo: &'a Repository,
    /// The source's refs at the last refresh.
    pub old: &'a Refs,
    /// The source's refs now.
    pub new: &'a Refs,
    /// The workspace's refs.
    pub own: &'a Refs,
}

impl RefStates<'_> {
    pub fn contains(&self, descendant: ObjectId, ancestor: ObjectId) -> io::Result<bool> {
        contains(self.pair.git_on_workspace_refs(), descendant, ancestor)
    }

    /// Returns whether the workspace has the same branch and commit checked out as the source had.
    pub fn is_following(&self) -> bool {
        (&self.own.branch, self.own.head) == (&self.old.branch, self.old.head)
    }

    fn tree(&self, commit: Option<ObjectId>) -> io::Result<ObjectId> {
        trees::tree_of(self.repo, commit)
    }

    /// Returns the decision to move `HEAD` to `commit`, and the index with it.
    fn moved_to(&self, commit: Option<ObjectId>, how: HeadMove) -> io::Result<NewHead> {
        Ok(NewHead {
            how,
            commit,
            index_change: Some([self.tree(self.own.head)?, self.tree(commit)?]),
        })
    }

    /// Returns the decision to leave `HEAD` and the index as they are.
    fn stays(&self, how: HeadMove) -> NewHead {
        NewHead { how, commit: self.own.head, index_change: None }
    }

    /// Returns the decision to leave a merge of the source's commit under way, with its changes
    /// staged.
    pub fn unfinished_merge(&self) -> io::Result<NewHead> {
        let index_change = Some([self.tree(self.old.head)?, self.tree(self.new.head)?]);
        Ok(NewHead { index_change, ..self.stays(HeadMove::MergeUnfinished) })
    }

    /// Decides between staying, fast-forwarding, merging and rebasing. It writes the commits that
    /// this needs to the scratch repository.
    pub fn new_head(&self) -> io::Result<NewHead> {
        if self.is_following()
            && (&self.old.branch, self.old.head) != (&self.new.branch, self.new.head)
        {
            return self.moved_to(self.new.head, HeadMove::Followed);
        }
        if self.old.head == self.new.head || self.own.head == self.new.head {
            return Ok(self.stays(HeadMove::None));
        }
        let (Some(old), Some(new), Some(own)) = (self.old.head, self.new.head, self.own.head)
        else {
            return Ok(self.stays(HeadMove::Left));
        };
        if !self.contains(own, old)? {
            return Ok(self.stays(if self.contains(own, new)? {
                HeadMove::None
            } else {
                HeadMove::Left
            }));
        }
        if own == old || self.contains(new, own)? {
            return self.moved_to(Some(new), HeadMove::Followed);
        }
        // A merge with a commit that does not build on the old one would undo the old one's
        // changes.
        if !self.contains(new, old)? {
            return self.rebase([old, own, new]);
        }
        if self.contains(own, new)? {
            return Ok(self.stays(HeadMove::None));
        }
        let merged = trees::merge(
            self.repo,
            [self.tree(Some(old))?, self.tree(Some(own))?, self.tree(Some(new))?],
        )?;
        if !merged.conflicts.is_empty() {
            return self.unfinished_merge();
        }
        let commit = trees::write_commit(
            self.repo,
            merged.tree,
            &[own, new],
            self.pair.identities(),
            &self.merge_message(),
        )?;
        self.moved_to(Some(commit), HeadMove::Merged)
    }

    pub fn merge_message(&self) -> String {
        let name = self.new.branch.as_ref().map(|it| it.to_string());
        match name.as_ref().and_then(|it| it.strip_prefix(crate::git::refs::BRANCHES)) {
            Some(name) => format!("Merge branch '{name}'\n"),
            None => format!(
                "Merge commit '{}'\n",
                self.new.head.map(|it| it.to_string()).unwrap_or_default()
            ),
        }
    }

    /// Replays the workspace's commits since `old` on `new`. After a conflict, it sets them aside
    /// on a branch instead.
    fn rebase(&self, [old, own, new]: [ObjectId; 3]) -> io::Result<NewHead> {
        let options = ["--reverse", "--topo-order", "--no-merges"];
        let mut tip = new;
        for id in rev_list(self.pair.git_on_workspace_refs(), &options, [own], [old, new])? {
            let commit = trees::read_commit(self.repo, id)?;
            let before = self.tree(commit.parents.first().copied())?;
            let onto = self.tree(Some(tip))?;
            let merged = trees::merge(self.repo, [before, onto, commit.tree])?;
            if !merged.conflicts.is_empty() {
                let branch = format!("before-refresh-{}", own.to_hex_with_len(8));
                return self.moved_to(Some(new), HeadMove::SetAside(branch));
            }
            // As in git, a commit is dropped if the new history already has its change.
            if merged.tree != onto || before == commit.tree {
                tip = trees::rewrite_commit(&self.repo.objects, commit, merged.tree, &[tip])?;
            }
        }
        self.moved_to(Some(tip), HeadMove::Rebased)
    }
}
