//! Decides where the workspace's `HEAD` goes when the source's has moved.

use std::io;

use gix::{ObjectId, Repository};
use serde::{Deserialize, Serialize};

use crate::git::{
    Refs,
    pair::{Pair, contains, rev_list},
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
    /// What JSON and the APIs call it.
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

/// The outcome for `HEAD`.
pub(super) struct NewHead {
    pub how: HeadMove,
    /// The commit that it is to have.
    pub commit: Option<ObjectId>,
    /// The index is to get the changes from the first of these trees to the second.
    pub index_change: Option<[ObjectId; 2]>,
}

/// The three states of one repository's refs.
pub(super) struct RefStates<'a> {
    pub pair: &'a Pair,
    pub work: &'a Repository,
    /// What the source had when the workspace last took it in, and what it has now.
    pub old: &'a Refs,
    pub new: &'a Refs,
    /// What the workspace has.
    pub own: &'a Refs,
}

impl RefStates<'_> {
    pub fn contains(&self, descendant: ObjectId, ancestor: ObjectId) -> io::Result<bool> {
        contains(self.pair.git_inside(), descendant, ancestor)
    }

    /// Whether the workspace has checked out just what the source had.
    pub fn is_following(&self) -> bool {
        (&self.own.branch, self.own.head) == (&self.old.branch, self.old.head)
    }

    fn tree(&self, commit: Option<ObjectId>) -> io::Result<ObjectId> {
        trees::tree_of(self.work, commit)
    }

    fn moved_to(&self, commit: Option<ObjectId>, how: HeadMove) -> io::Result<NewHead> {
        Ok(NewHead {
            how,
            commit,
            index_change: Some([self.tree(self.own.head)?, self.tree(commit)?]),
        })
    }

    fn stays(&self, how: HeadMove) -> NewHead {
        NewHead { how, commit: self.own.head, index_change: None }
    }

    /// Leaves a merge of the source's commit under way, with its changes staged.
    pub fn unfinished_merge(&self) -> io::Result<NewHead> {
        let index_change = Some([self.tree(self.old.head)?, self.tree(self.new.head)?]);
        Ok(NewHead { index_change, ..self.stays(HeadMove::MergeUnfinished) })
    }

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
        // A merge with a commit that does not build on the old one would undo the old one's changes.
        if !self.contains(new, old)? {
            return self.rebase([old, own, new]);
        }
        if self.contains(own, new)? {
            return Ok(self.stays(HeadMove::None));
        }
        let merged = trees::merge(
            self.work,
            [self.tree(Some(old))?, self.tree(Some(own))?, self.tree(Some(new))?],
        )?;
        if !merged.conflicts.is_empty() {
            return self.unfinished_merge();
        }
        let commit = trees::write_commit(
            self.work,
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

    fn rebase(&self, [old, own, new]: [ObjectId; 3]) -> io::Result<NewHead> {
        let options = ["--reverse", "--topo-order", "--no-merges"];
        let mut tip = new;
        for id in rev_list(self.pair.git_inside(), &options, [own], [old, new])? {
            let commit = trees::read_commit(self.work, id)?;
            let before = self.tree(commit.parents.first().copied())?;
            let onto = self.tree(Some(tip))?;
            let merged = trees::merge(self.work, [before, onto, commit.tree])?;
            if !merged.conflicts.is_empty() {
                let branch = format!("before-refresh-{}", own.to_hex_with_len(8));
                return self.moved_to(Some(new), HeadMove::SetAside(branch));
            }
            // As in git, a commit goes if the new history has its change already.
            if merged.tree != onto || before == commit.tree {
                tip = trees::rewrite_commit(&self.work.objects, commit, merged.tree, &[tip])?;
            }
        }
        self.moved_to(Some(tip), HeadMove::Rebased)
    }
}
