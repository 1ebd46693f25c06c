//! Reads what is staged in a workspace's repository.

use sandfs_core::{Error, ErrorKind, Result, WorkspacePath};

use super::plan::{Plan, Request};
use crate::{
    error::source_error,
    git::{
        index_file::{self, StagedEntries},
        trees,
        workspace_files::{self, join_path, wait},
    },
};

/// The git index of a workspace's repository.
#[derive(Default)]
pub(super) struct WorkspaceIndex {
    /// All of its entries.
    pub entries: StagedEntries,
    /// How it was changed in the workspace, at the paths that are to go on the branch.
    pub edits: trees::Edits,
}

impl Plan {
    /// Reads the workspace's index, and compares it with the one that came from the source.
    pub(super) fn workspace_index(&self, request: &Request<'_>) -> Result<WorkspaceIndex> {
        let entries = self.staged_entries()?;
        let mut edits = self.staged_in_workspace(&entries)?;
        edits.retain(|path, _| request.chooses(&self.pair.top.append(path)));
        Ok(WorkspaceIndex { entries, edits })
    }

    /// Reads the entries of the workspace's index. Fails if git has an unresolved conflict there.
    fn staged_entries(&self) -> Result<StagedEntries> {
        let file = self.pair.workspace_git_dir().join("index");
        // The index of a git source is not copied until git has written it. Until then it equals
        // `HEAD`.
        if !file.exists() && self.pair.commit.is_some() {
            let all = || {
                trees::differences(
                    &self.scratch_repo,
                    [trees::tree_of(&self.scratch_repo, None)?, self.tree],
                )
            };
            let entries = all().map_err(source_error)?.into_iter();
            return Ok(entries.filter_map(|(path, [_, entry])| Some((path, entry?))).collect());
        }
        let index =
            index_file::read(&file, self.scratch_repo.object_hash(), &WorkspacePath::root())
                .map_err(source_error)?;
        // The conflicts of a refresh are also saved as the workspace's, and `resolve` settles
        // those.
        if let Some(path) = index_file::first_unmerged(&index)
            && !self.pair.is_merge_from_refresh()
        {
            let message =
                "git has a conflict here in the workspace; resolve it there and use git add";
            return Err(Error::new(ErrorKind::Invalid, message).at(&self.pair.top.append(&path)));
        }
        Ok(index_file::entries(&index))
    }

    /// Returns the entries that were staged in the workspace, with `None` for those that were
    /// removed from the index.
    fn staged_in_workspace(&self, staged: &StagedEntries) -> Result<trees::Edits> {
        let Some(file) = self.pair.git_dir.as_ref().map(|dir| join_path(dir, "index")) else {
            return Ok(trees::Edits::new());
        };
        if !workspace_files::has_changed(&self.pair.cx.state, &file)? {
            return Ok(trees::Edits::new());
        }
        let bytes = wait(self.pair.cx.state.read_original(&file))?.map(|it| it.0);
        let before =
            index_file::decode(&bytes.unwrap_or_default(), self.scratch_repo.object_hash());
        let removed = before.keys().filter(|path| !staged.contains_key(*path));
        let changed = staged.iter().filter(|(path, entry)| before.get(*path) != Some(*entry));
        let changed = changed.map(|(path, entry)| (path.clone(), Some(*entry)));
        Ok(removed.map(|path| (path.clone(), None)).chain(changed).collect())
    }
}
