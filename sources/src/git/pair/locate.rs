//! Finds the source's repository that a folder of a workspace came from.

use std::{
    io,
    path::{Path, PathBuf},
};

use sandfs_core::{Mapping, WorkspacePath};

use super::GitContext;
use crate::{
    FolderSource, WorkTreeSource,
    git::{RepositoryLocation, commit::CommitTree, workspace_files::join_path},
    work_tree,
};

/// Returns the location of a repository that has no work tree.
fn without_work_tree(git_dir: &Path, common_dir: &Path) -> io::Result<RepositoryLocation> {
    let [git_dir, common_dir] = [git_dir, common_dir].map(std::path::absolute);
    let git_dir = git_dir?;
    Ok(RepositoryLocation {
        top: git_dir.clone(),
        git_dir,
        common_dir: common_dir?,
        prefix: WorkspacePath::root(),
    })
}

/// Finds the source's repository for the folder `below` of a mapping. `git_dir` is the path of the
/// workspace's git directory in the same mapping.
pub(super) fn find_source_repository(
    cx: &GitContext,
    mapping: &Mapping,
    commit: Option<&CommitTree>,
    below: &WorkspacePath,
    git_dir: Option<WorkspacePath>,
) -> io::Result<Option<RepositoryLocation>> {
    let root = WorkspacePath::root();
    let (folder, outer) = match (commit, mapping.spec.as_ref()) {
        (Some(commit), _) => {
            let Some(local) = commit.objects.local() else { return Ok(None) };
            let outer = without_work_tree(local.git_dir(), local.common_dir())?;
            (local.workdir().map(PathBuf::from), Some(outer))
        }
        (None, Some(spec)) if let Some(folder) = FolderSource::path_in(spec) => {
            let outer = work_tree::locate(&folder, &root, &cx.opener);
            // Only a work tree source gives a subfolder the history that its commits build on.
            let outer =
                outer.filter(|it| !it.is_subfolder() || WorkTreeSource::has_private_git(spec));
            // A linked work tree can be removed while its repository stays.
            let shared = WorkTreeSource::common_dir_in(spec).filter(|it| it.join("HEAD").is_file());
            let outer = match (outer, shared) {
                (None, Some(dir)) => Some(without_work_tree(&dir, &dir)?),
                (outer, _) => outer,
            };
            (Some(folder), outer)
        }
        _ => return Ok(None),
    };
    if below.is_root() {
        return Ok(outer);
    }
    if let Some(found) = folder.and_then(|folder| work_tree::locate(&folder, below, &cx.opener)) {
        return Ok(Some(found));
    }
    // The source can have the repository of a submodule that is not checked out there.
    let module = git_dir.and_then(|it| it.strip_prefix(&join_path(&root, ".git")));
    let module = module.zip(outer).and_then(|(module, outer)| module.under(&outer.git_dir).ok());
    module.filter(|it| it.join("HEAD").is_file()).map(|it| without_work_tree(&it, &it)).transpose()
}
