//! Separates the workspace's own edit of a file from an edit that the user has not committed.

use std::collections::HashMap;

use gix::ObjectId;
use sandfs_core::{Change, ConflictKind, Result, WorkspacePath};

use super::{
    files::{FileEdits, blob_id},
    plan::{Plan, Request},
    record::MadeBranch,
};
use crate::{
    error::source_error,
    git::{
        commit::TreeEntry,
        trees::{self, Differences},
    },
};

/// The changes that decide which version of a file goes on the branch.
pub(super) struct PriorChanges {
    /// What the workspace's commits have changed.
    pub committed: Differences,
    /// What the branch's last commit changed, if an earlier `apply --branch` made that.
    pub last_apply: Differences,
    /// The old path of each file that was renamed and not committed.
    pub renames: HashMap<WorkspacePath, WorkspacePath>,
}

impl PriorChanges {
    /// Gives `path` the workspace's file, without the user's uncommitted edit. It records a
    /// conflict if the two cannot be separated.
    pub(super) fn take_own_edit(
        &self,
        files: &mut FileEdits<'_>,
        path: &WorkspacePath,
    ) -> Result<()> {
        let new = files.present(path)?;
        let parent = files.in_parent(path)?;
        if new.is_none() || new == parent {
            return files.set(path, new);
        }
        let mut original = files.original(path)?;
        if let Some(&[start, _]) = self.committed.get(path) {
            // If a commit in the workspace already has the user's edit, that edit stays.
            let lacks_user_edit = files.has_edit(parent, [start, original])? == Some(false);
            let without =
                if lacks_user_edit { files.transplant([original, new], start)? } else { None };
            return files.set(path, without.unwrap_or(new));
        }
        let mut onto = parent;
        if let Some(&applied @ [_, after]) = self.last_apply.get(path)
            && files.has_edit(original, applied)? == Some(true)
        {
            // The last apply's edit was written to the folder too, so it only looks like the
            // user's.
            onto = after;
        } else if let Some(from) = self.renames.get(path)
            && original.or(parent).is_none()
            && !self.committed.contains_key(from)
            && let Some(committed) = files.in_parent(from)?
        {
            original = files.original(from)?;
            onto = Some(committed);
        }
        match files.transplant([original, new], onto)? {
            Some(Some(own)) => files.set(path, Some(own)),
            // The last apply added the file, and the workspace has since been refreshed with the
            // user's.
            Some(None) if self.last_apply.contains_key(path) => files.set(path, None),
            _ => {
                let is_changed = original.is_some() && onto.is_some();
                let kind =
                    if is_changed { ConflictKind::BothChanged } else { ConflictKind::BothAdded };
                files.conflicts.push((path.clone(), kind));
                Ok(())
            }
        }
    }

    /// Returns whether the branch's file has an edit that the user has not committed. `head` is the
    /// tree of the user's present commit.
    pub(super) fn has_user_edit(
        &self,
        files: &FileEdits<'_>,
        path: &WorkspacePath,
        head: ObjectId,
    ) -> Result<bool> {
        let result = files.result(path)?;
        let original = files.original(path)?;
        if let Some(&[start, _]) = self.committed.get(path)
            && blob_id(original) != blob_id(start)
        {
            return Ok(files.has_edit(result, [start, original])? != Some(false));
        }
        if let Some(from) = self.renames.get(path) {
            return Ok(files.in_parent(from)?.is_none() && !self.committed.contains_key(from));
        }
        // A merge can bring a later edit from a fork that was refreshed.
        let now = files.edited_in_folder(path, head)?;
        Ok(now.is_some()
            && ![original, result].map(blob_id).contains(&blob_id(now))
            && files.has_edit(result, [original, now])? == Some(true))
    }
}

impl Plan {
    /// Collects the changes that came before the uncommitted ones.
    pub(super) fn prior_changes(
        &self,
        fork_point: Option<ObjectId>,
        request: &Request<'_>,
    ) -> Result<PriorChanges> {
        let top = &self.pair.top;
        // A workspace that follows the real `.git` does not know which commit its files began with.
        let base = if self.pair.repository_copy.is_some() { self.start.head } else { fork_point };
        let base = trees::tree_of(&self.scratch_repo, base).map_err(source_error)?;
        let rename = |change: &Change| {
            change.path.strip_prefix(top).zip(change.renamed_from.as_ref()?.strip_prefix(top))
        };
        Ok(PriorChanges {
            committed: trees::differences(&self.scratch_repo, [base, self.tree])
                .map_err(source_error)?,
            last_apply: self.last_apply(request).map_err(source_error)?,
            renames: request.changes.iter().filter_map(rename).collect(),
        })
    }

    /// Returns what the last apply to this branch changed, at the files where the new parent still
    /// has the old parent's version.
    fn last_apply(&self, request: &Request<'_>) -> std::io::Result<Differences> {
        let Some((parent, tree)) = self.last_made(request).and_then(MadeBranch::parent_and_tree)
        else {
            return Ok(Differences::new());
        };
        let repo = &self.scratch_repo;
        if !repo.has_object(parent) || !repo.has_object(tree) || self.is_other_branch {
            return Ok(Differences::new());
        }
        let mut found = Differences::new();
        let parent = trees::tree_of(&self.scratch_repo, Some(parent))?;
        for (path, sides) in trees::differences(&self.scratch_repo, [parent, tree])? {
            if sides.iter().flatten().all(TreeEntry::is_blob)
                && trees::find(&self.scratch_repo, self.tree, &path)? == sides[0]
            {
                found.insert(path, sides);
            }
        }
        Ok(found)
    }
}
