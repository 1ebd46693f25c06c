//! Finds the paths that were added to a source folder after the workspace listed their directory.

use std::path::PathBuf;

use sandfs_core::{Baseline, WorkspacePath};

use crate::mount::live::{LiveContext, measure};

/// Returns the host folder that is mapped at the root.
fn root_folder_of(state: &Baseline) -> Option<PathBuf> {
    let root = state.view().mappings().ok()?.into_iter().find(|it| it.at.is_root())?;
    sandfs_sources::FolderSource::path_in(&root.spec?)
}

/// Returns whether the folder at the root has an entry at `path` that the workspace does not list.
pub(super) fn is_unlisted(state: &Baseline, path: &WorkspacePath) -> bool {
    state.lacks_entry(&WorkspacePath::root(), path)
        && root_folder_of(state)
            .is_some_and(|root| path.under(&root).is_ok_and(|it| it.symlink_metadata().is_ok()))
}

/// Returns the unlisted paths that a change at `path` of the folder at the root has brought. For
/// the root itself it walks the whole folder.
pub(super) fn unlisted_after_change(
    live: &LiveContext,
    state: &Baseline,
    path: &WorkspacePath,
) -> Vec<WorkspacePath> {
    let all = if path.is_root() { root_folder_of(state) } else { None };
    let all = all.and_then(|root| measure(live, &root, (usize::MAX, u64::MAX)));
    let mut paths = all.map_or_else(|| vec![path.clone()], |it| it.0);
    paths.retain(|it| is_unlisted(state, it));
    paths
}
