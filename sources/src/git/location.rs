//! Finds the repository of a work tree on this machine.

use std::{
    fs,
    path::{Path, PathBuf},
};

use sandfs_core::{WorkspacePath, os_str};

use crate::{PathClassifier, folder::resolve::canonical};

/// Where the parts of a repository are. All paths are absolute and have no symlinks.
#[derive(Clone, Debug)]
pub(crate) struct Location {
    /// The top of the work tree.
    pub top: PathBuf,
    /// The directory with `HEAD` and the index.
    pub git_dir: PathBuf,
    /// The directory with objects, branches and settings. It differs in a linked work tree.
    pub common_dir: PathBuf,
    /// The folder of the work tree that was asked about, from its top.
    pub prefix: WorkspacePath,
}

/// The directory that a small file names after `label`, relative to the file's own directory.
pub(crate) fn pointer(
    file: &Path,
    label: &str,
    classifier: &dyn PathClassifier,
) -> Option<PathBuf> {
    if !fs::metadata(file).is_ok_and(|meta| meta.is_file() && meta.len() <= 8192) {
        return None;
    }
    let text = fs::read(file).ok()?;
    let target = text.strip_prefix(label.as_bytes())?.trim_ascii();
    canonical(&file.parent()?.join(os_str(target)), classifier).ok()
}

/// Whether git would go on from `inner` to look for a repository in `outer`. It stays on one disk,
/// and does not trust another user's repository.
#[cfg(unix)]
fn is_within_reach(inner: &Path, outer: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let marks = |path: &Path| fs::metadata(path).map(|meta| (meta.dev(), meta.uid())).ok();
    marks(inner) == marks(outer)
}

#[cfg(not(unix))]
fn is_within_reach(_: &Path, _: &Path) -> bool {
    true
}

impl Location {
    /// The repository whose work tree has its top at `top`, if there is a valid one.
    pub fn at(top: &Path, classifier: &dyn PathClassifier) -> Option<Self> {
        let dot_git = canonical(&top.join(".git"), classifier).ok()?;
        let git_dir = match dot_git.is_dir() {
            true => dot_git,
            false => pointer(&dot_git, "gitdir:", classifier)?,
        };
        let common_dir =
            pointer(&git_dir.join("commondir"), "", classifier).unwrap_or(git_dir.clone());
        let is_valid = git_dir.join("HEAD").is_file()
            && ["objects", "refs"].iter().all(|name| common_dir.join(name).is_dir());
        let prefix = WorkspacePath::root();
        is_valid.then(|| Self { top: top.into(), git_dir, common_dir, prefix })
    }

    /// The repository whose work tree has the folder `dir`, at its top or further down.
    pub fn around(dir: &Path, classifier: &dyn PathClassifier) -> Option<Self> {
        let found = dir.ancestors().find_map(|top| Self::at(top, classifier))?;
        let prefix = WorkspacePath::from_host(dir.strip_prefix(&found.top).ok()?).ok()?;
        let is_in_git_dir = prefix.names().any(|name| name.as_bytes() == b".git");
        (!is_in_git_dir && is_within_reach(dir, &found.top)).then_some(Self { prefix, ..found })
    }

    pub fn is_subfolder(&self) -> bool {
        !self.prefix.is_root()
    }

    /// The content of the file `name` in each directory above the subfolder, outermost first. Each
    /// comes with the path from that directory down to the subfolder.
    pub fn files_above(&self, name: &str) -> Vec<(Vec<u8>, WorkspacePath)> {
        let read = |dir: WorkspacePath| {
            let text = fs::read(dir.under(&self.top).ok()?.join(name)).ok()?;
            Some((text, self.prefix.strip_prefix(&dir)?))
        };
        let mut all = Vec::from_iter(self.prefix.ancestors().skip(1).filter_map(read));
        all.reverse();
        all
    }
}
