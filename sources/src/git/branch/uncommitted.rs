//! Adds to a planned branch what the workspace has not committed, as `git add -A` there would. The
//! edits that the user has not committed are left out.

use std::collections::BTreeSet;

use gix::ObjectId;
use sandfs_core::{Conflict, Result, WorkspacePath};

use super::{
    Branch,
    files::{FileEdits, blob_id},
    path_groups::PathGroups,
    plan::{Plan, Request},
    prior_changes::PriorChanges,
    workspace_index::WorkspaceIndex,
};
use crate::{
    error::source_error,
    git::{commit::TreeEntry, trees, workspace_files::wait},
};

impl Plan {
    /// Adds what the workspace has not committed to the tree, and plans the submodules.
    pub(super) fn add_uncommitted(
        &mut self,
        fork_point: Option<ObjectId>,
        request: &Request<'_>,
    ) -> Result<()> {
        let prior = self.prior_changes(fork_point, request)?;
        let mut index = WorkspaceIndex::default();
        let mut groups = PathGroups::default();
        if !self.is_other_branch {
            index = self.workspace_index(request)?;
            groups = self.group_paths(request, &index.entries, &prior.committed)?;
        }
        let is_chosen = |path: &&WorkspacePath| request.chooses(&self.pair.top.append(path));
        groups.files.extend(prior.last_apply.keys().filter(is_chosen).cloned());

        let Some(mut edits) = self.edit_files(&groups.files, &prior, &index, request)? else {
            return Ok(());
        };
        for (path, changes) in groups.submodules {
            if let Some(entry) = self.plan_submodule(&path, &changes, request)? {
                edits.insert(path, entry);
            }
        }
        let tree = trees::edit(&self.scratch_repo, self.tree, &edits).map_err(source_error)?;
        self.has_uncommitted = tree != self.tree;
        self.tree = tree;
        Ok(())
    }

    /// Returns whether the files came from the user's folder, and so may have the user's edits.
    fn is_from_folder(&self) -> bool {
        self.pair.commit.is_none() && self.pair.is_from_source
    }

    /// Returns the edits of the repository's own files, and records their conflicts. The result is
    /// `None` if a saved conflict with the source stops the plan.
    fn edit_files(
        &mut self,
        changed: &BTreeSet<WorkspacePath>,
        prior: &PriorChanges,
        index: &WorkspaceIndex,
        request: &Request<'_>,
    ) -> Result<Option<trees::Edits>> {
        let top = &self.pair.top;
        // `git rm --cached` takes a file out for good only if it is ignored.
        let unstaged = index.edits.iter().filter(|it| it.1.is_none()).map(|it| top.append(it.0));
        let untracked = wait(self.pair.cx.state.ignored(unstaged.collect()))?;
        let source_conflicts = if top.is_root() { request.source_conflicts } else { &[] };

        let mut paths = changed.clone();
        paths.extend(prior.committed.keys().chain(prior.renames.values()).cloned());
        paths.extend(source_conflicts.iter().map(|it| it.path.clone()));
        let mut files =
            FileEdits::new(&self.pair, &self.scratch_repo, self.tree, &index.entries, &paths)?;
        self.take_changed_files(&mut files, changed, prior, request)?;
        for path in untracked.iter().filter_map(|it| it.strip_prefix(top)) {
            files.set(&path, None)?;
        }
        self.only_staged = self.take_staged(&mut files, index, request)?;

        self.conflicts = self.blocking_conflicts(&files, source_conflicts)?;
        if !self.conflicts.is_empty() {
            return Ok(None);
        }
        if self.is_from_folder() && request.name.is_some() {
            self.taken_along = self.paths_with_user_edits(&files, changed, prior)?;
        }
        let FileEdits { edits, conflicts, .. } = files;
        self.conflicts.extend(conflicts.into_iter().map(|(path, kind)| Conflict {
            path: top.append(&path),
            kind,
            with: Some(Branch::OTHER_SIDE.into()),
            has_markers: false,
        }));
        Ok(Some(edits))
    }

    /// Gives each changed path the workspace's file. A path that the last apply changed, and that
    /// is not chosen now, keeps what it got then.
    fn take_changed_files(
        &self,
        files: &mut FileEdits<'_>,
        changed: &BTreeSet<WorkspacePath>,
        prior: &PriorChanges,
        request: &Request<'_>,
    ) -> Result<()> {
        let top = &self.pair.top;
        for (path, [_, entry]) in &prior.last_apply {
            if !request.chooses(&top.append(path)) {
                files.set(path, *entry)?;
            }
        }
        for path in changed {
            let outcome = match self.is_from_folder() {
                true => prior.take_own_edit(files, path),
                false => files.present(path).and_then(|entry| files.set(path, entry)),
            };
            outcome.map_err(|error| error.at(&top.append(path)))?;
        }
        Ok(())
    }

    /// Takes the modes that were staged in the workspace, if `core.fileMode` is off. Returns the
    /// paths for [`Self::only_staged`].
    fn take_staged(
        &self,
        files: &mut FileEdits<'_>,
        index: &WorkspaceIndex,
        request: &Request<'_>,
    ) -> Result<Vec<WorkspacePath>> {
        let mut only_staged = Vec::new();
        for (path, entry) in &index.edits {
            let Some(entry) = *entry else { continue };
            let has_staged_content =
                |other: Option<TreeEntry>| other.is_some_and(|it| it.id == entry.id);
            let result = files.result(path)?;
            if files.ignores_modes() && has_staged_content(result) {
                files.set(path, Some(entry))?;
            }
            // Only the plan for `prune`, which names no branch, needs these paths.
            if request.name.is_none() && entry.is_blob() {
                let versions = [result, files.in_parent(path)?, files.present(path)?];
                if !versions.into_iter().any(has_staged_content) {
                    only_staged.push(self.pair.top.append(path));
                }
            }
        }
        Ok(only_staged)
    }

    /// Returns the saved conflicts with the source that prevent the branch.
    ///
    /// Such a conflict matters only if the source's side is in the branch's history, where the
    /// workspace's file would revert it.
    fn blocking_conflicts(
        &self,
        files: &FileEdits<'_>,
        source_conflicts: &[Conflict],
    ) -> Result<Vec<Conflict>> {
        let mut blocking = Vec::new();
        for conflict in source_conflicts {
            let start =
                trees::tree_of(&self.scratch_repo, self.start.head).map_err(source_error)?;
            let theirs =
                trees::find(&self.scratch_repo, start, &conflict.path).map_err(source_error)?;
            if self.pair.repository_copy.is_none()
                || blob_id(files.original(&conflict.path)?) != blob_id(theirs)
            {
                blocking.push(conflict.clone());
            }
        }
        Ok(blocking)
    }

    /// Returns the paths at which the branch has an edit that the user has not committed.
    fn paths_with_user_edits(
        &self,
        files: &FileEdits<'_>,
        changed: &BTreeSet<WorkspacePath>,
        prior: &PriorChanges,
    ) -> Result<Vec<WorkspacePath>> {
        let head = self.pair.source_refs().map_err(source_error)?.head;
        let head = trees::tree_of(&self.scratch_repo, head).map_err(source_error)?;
        let mut paths = Vec::new();
        for path in BTreeSet::from_iter(prior.committed.keys().chain(changed)) {
            match prior.has_user_edit(files, path, head) {
                Ok(true) => paths.push(self.pair.top.append(path)),
                Ok(false) => {}
                // This list is only a notice, so a path that cannot be checked must not fail the
                // branch. The check reads what the branch does not need: blobs that a partial
                // clone may lack, and the user's present file, on which a filter may fail.
                Err(_) => {}
            }
        }
        Ok(paths)
    }
}
