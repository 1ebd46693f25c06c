//! Plans the branch of a submodule, and the change of its entry in the outer repository.

use gix::objs::tree::EntryKind;
use sandfs_core::{Change, ChangeKind, Error, ErrorKind, Kind, Result, WorkspacePath};

use super::plan::{Plan, Request};
use crate::{
    error::source_error,
    git::{
        commit::TreeEntry,
        history::rev_list,
        trees,
        workspace_files::{self, join_path, wait},
    },
};

impl Plan {
    /// Plans the branch of the submodule at `path`, to which `changes` belong.
    ///
    /// Returns `None` if its entry in the outer repository stays as it is, `Some(None)` if the entry
    /// is removed, and otherwise the new entry.
    pub(super) fn plan_submodule(
        &mut self,
        path: &WorkspacePath,
        changes: &[Change],
        request: &Request<'_>,
    ) -> Result<Option<Option<TreeEntry>>> {
        let state = &self.pair.cx.state;
        let top = self.pair.top.append(path);
        let Some(git_dir) = wait(state.git_dir(&top))? else {
            if let Some(change) = changes
                .iter()
                .find(|it| it.kind != ChangeKind::Deleted && it.file_type != Kind::Dir)
            {
                let message = format!(
                    "it lies in the submodule {top}, which is not checked out in the workspace; \
                     name the other paths"
                );
                return Err(Error::new(ErrorKind::Invalid, message).at(&change.path));
            }
            let is_removed = !changes.is_empty() && wait(state.lstat(&top)).is_err();
            return Ok(is_removed.then_some(None));
        };
        // git rewrites its index even for a status, so that alone is no reason for a branch.
        let is_index = |change: &Change| change.path == join_path(&git_dir, "index");
        if changes.is_empty()
            && workspace_files::changes_under(state, &git_dir)?.iter().all(is_index)
        {
            return Ok(None);
        }
        let inner = Self::new(&self.pair.cx, &top, &Request { changes, ..*request })?;
        // The outer tree may refer to a commit that was made in the workspace, and that neither the
        // source nor the submodule's new branch contains. Nobody could check that tree out.
        if let Some(id) =
            trees::find(&self.scratch_repo, self.tree, path).map_err(source_error)?.map(|it| it.id)
            && request.name.is_some()
            && !inner.pair.source.as_ref().is_some_and(|it| it.repo.has_object(id))
            && !inner.own_commits(vec![id]).map_err(source_error)?.is_empty()
            && !rev_list(inner.pair.git_on_workspace_refs(), &["-1"], [id], inner.tip)
                .map_err(source_error)?
                .is_empty()
        {
            let message = format!(
                "the workspace's last commit needs this submodule's commit {id}, which is not \
                 checked out there; check it out, or commit the one that is"
            );
            return Err(Error::new(ErrorKind::Invalid, message).at(&top));
        }
        // An unmoved submodule keeps its entry, since the user may have moved it without
        // committing.
        let moved = inner.tip.filter(|tip| Some(*tip) != inner.start.head);
        self.conflicts.extend(inner.conflicts.clone());
        self.submodules.push(inner);
        Ok(moved.map(|id| Some(TreeEntry { kind: EntryKind::Commit, id })))
    }
}
