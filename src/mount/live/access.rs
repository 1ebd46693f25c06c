//! Reaches the nodes of a tree that this user owns, whatever their modes and their depth.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use sandfs_core::WorkspacePath;

use crate::{mount::live::stats::Stat, platform::system};

/// Widens modes as far as needed, and puts them back when it is dropped.
pub(super) struct Access {
    root: PathBuf,
    /// Each node that was widened, with its own mode.
    widened: Vec<(WorkspacePath, PathBuf, u32)>,
    /// The open directories that paths begin at which would otherwise be too long.
    waypoints: Vec<File>,
}

impl Drop for Access {
    fn drop(&mut self) {
        self.restore();
    }
}

impl Access {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), widened: Vec::new(), waypoints: Vec::new() }
    }

    /// A path of the host for the node, which holds until this is dropped.
    pub fn host(&mut self, path: &WorkspacePath) -> io::Result<PathBuf> {
        system::shortened(path.under(&self.root)?, &mut self.waypoints)
    }

    /// Describes a node with its own mode; `None` if there is none.
    pub fn stat(&mut self, path: &WorkspacePath) -> io::Result<Option<Stat>> {
        let mut found = self.host(path).and_then(|host| Stat::of(&host));
        if found.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied) {
            for dir in Vec::from_iter(path.ancestors().skip(1)).iter().rev() {
                self.widen(dir, 0o500)?;
            }
            found = self.host(path).and_then(|host| Stat::of(&host));
        }
        match found {
            Ok(stat) => Ok(Some(Stat { mode: self.own_mode(path).unwrap_or(stat.mode), ..stat })),
            Err(cause) if is_absent(&cause) => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    pub fn own_mode(&self, path: &WorkspacePath) -> Option<u32> {
        self.widened.iter().find(|it| it.0 == *path).map(|it| it.2)
    }

    /// Gives the owner the permissions `needed`. Returns whether any was missing.
    pub fn widen(&mut self, path: &WorkspacePath, needed: u32) -> io::Result<bool> {
        if system::is_root() {
            return Ok(false);
        }
        let host = self.host(path)?;
        let mode = Stat::of(&host)?.mode;
        if mode & needed == needed {
            return Ok(false);
        }
        system::set_mode(&host, mode | needed)?;
        self.widened.push((path.clone(), host, mode));
        Ok(true)
    }

    /// Puts the modes back, and returns the paths that had been widened.
    pub fn restore(&mut self) -> Vec<WorkspacePath> {
        let restore = |(path, host, mode): (WorkspacePath, PathBuf, u32)| {
            let _ = system::set_mode(&host, mode);
            path
        };
        self.widened.drain(..).rev().map(restore).collect()
    }
}

pub(super) fn is_absent(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
