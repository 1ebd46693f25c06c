//! Finds the repository that a host folder belongs to.

use std::{
    fs,
    path::{Path, PathBuf},
};

use sandfs_core::{WorkspacePath, os_str};

use crate::{PathClassifier, folder::resolve::canonical};

/// Where the parts of a repository are. All paths are absolute and have no symlinks.
#[derive(Clone, Debug)]
pub(crate) struct RepositoryLocation {
    /// The top of the work tree.
    pub top: PathBuf,
    /// The directory with `HEAD` and the index.
    pub git_dir: PathBuf,
    /// The directory with objects, branches and settings. It differs in a linked work tree.
    pub common_dir: PathBuf,
    /// The path from `top` to the folder that was looked up. It is the root unless that is a
    /// subfolder.
    pub prefix: WorkspacePath,
}

/// Reads a small file such as `commondir`, and returns the directory that it names after `label`. A
/// relative path starts at the file's own directory.
pub(crate) fn read_pointer(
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

/// Returns whether git would go on from `inner` to look for a repository in `outer`. git stays on
/// one disk, and does not trust another user's repository.
#[cfg(unix)]
fn is_discoverable(inner: &Path, outer: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let disk_and_owner = |path: &Path| fs::metadata(path).map(|meta| (meta.dev(), meta.uid())).ok();
    disk_and_owner(inner) == disk_and_owner(outer)
}

#[cfg(not(unix))]
fn is_discoverable(_: &Path, _: &Path) -> bool {
    true
}

impl RepositoryLocation {
    /// Returns the repository whose work tree has its top at `top`, if there is a valid one.
    pub fn at(top: &Path, classifier: &dyn PathClassifier) -> Option<Self> {
        let dot_git = canonical(&top.join(".git"), classifier).ok()?;
        let git_dir = match dot_git.is_dir() {
            true => dot_git,
            false => read_pointer(&dot_git, "gitdir:", classifier)?,
        };
        let common_dir =
            read_pointer(&git_dir.join("commondir"), "", classifier).unwrap_or(git_dir.clone());
        let is_valid = git_dir.join("HEAD").is_file()
            && ["objects", "refs"].iter().all(|name| common_dir.join(name).is_dir());
        let prefix = WorkspacePath::root();
        is_valid.then(|| Self { top: top.into(), git_dir, common_dir, prefix })
    }

    /// Returns the repository whose work tree contains the folder `dir`, at its top or further
    /// down.
    pub fn around(dir: &Path, classifier: &dyn PathClassifier) -> Option<Self> {
        let found = dir.ancestors().find_map(|top| Self::at(top, classifier))?;
        let prefix = WorkspacePath::from_host(dir.strip_prefix(&found.top).ok()?).ok()?;
        let is_in_git_dir = prefix.names().any(|name| name.as_bytes() == b".git");
        (!is_in_git_dir && is_discoverable(dir, &found.top)).then_some(Self { prefix, ..found })
    }

    pub fn is_subfolder(&self) -> bool {
        !self.prefix.is_root()
    }

    /// Reads the file `name` in each directory above the subfolder, outermost first. Each content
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
