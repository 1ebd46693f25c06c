//! Gives access to every node of a tree that this user owns, whatever its mode and its depth.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use sandfs_core::WorkspacePath;

use crate::{mount::live::stat::Stat, platform::system};

/// Access to a tree. It adds permissions to nodes where needed, and restores their modes when it is
/// dropped.
pub(super) struct TreeAccess {
    root: PathBuf,
    /// Each node whose mode was widened, with its host path and its original mode.
    widened: Vec<(WorkspacePath, PathBuf, u32)>,
    /// The open directories at which shortened paths start.
    open_dirs: Vec<File>,
}

impl Drop for TreeAccess {
    fn drop(&mut self) {
        self.restore();
    }
}

impl TreeAccess {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), widened: Vec::new(), open_dirs: Vec::new() }
    }

    /// Returns a host path for the node, which is valid until this value is dropped.
    pub fn host_path(&mut self, path: &WorkspacePath) -> io::Result<PathBuf> {
        system::shorten_path(path.under(&self.root)?, &mut self.open_dirs)
    }

    /// Describes a node with its original mode. Returns `None` if it does not exist.
    pub fn stat(&mut self, path: &WorkspacePath) -> io::Result<Option<Stat>> {
        let mut found = self.host_path(path).and_then(|host| Stat::of(&host));
        if found.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied) {
            for dir in Vec::from_iter(path.ancestors().skip(1)).iter().rev() {
                self.widen(dir, 0o500)?;
            }
            found = self.host_path(path).and_then(|host| Stat::of(&host));
        }
        match found {
            Ok(stat) => {
                Ok(Some(Stat { mode: self.original_mode(path).unwrap_or(stat.mode), ..stat }))
            }
            Err(cause) if is_absent(&cause) => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    /// Returns the original mode of a node, if it was widened.
    pub fn original_mode(&self, path: &WorkspacePath) -> Option<u32> {
        self.widened.iter().find(|it| it.0 == *path).map(|it| it.2)
    }

    /// Gives the owner the permissions `needed`. Returns whether any was missing.
    pub fn widen(&mut self, path: &WorkspacePath, needed: u32) -> io::Result<bool> {
        if system::is_root() {
            return Ok(false);
        }
        let host = self.host_path(path)?;
        let mode = Stat::of(&host)?.mode;
        if mode & needed == needed {
            return Ok(false);
        }
        system::set_mode(&host, mode | needed)?;
        self.widened.push((path.clone(), host, mode));
        Ok(true)
    }

    /// Restores the original modes, and returns the paths that had been widened.
    pub fn restore(&mut self) -> Vec<WorkspacePath> {
        let restore = |(path, host, mode): (WorkspacePath, PathBuf, u32)| {
            let _ = system::set_mode(&host, mode);
            path
        };
        self.widened.drain(..).rev().map(restore).collect()
    }
}

/// Returns whether an error means that nothing is at the path.
pub(super) fn is_absent(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
