//! The folder that holds the private git directories of one source, and when it is removed.
//!
//! Beside the files of [`crate::families`], a repository copy has the folder `tree`, with each `.git`
//! at its path in the source.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use sandfs_core::{Name, WorkspacePath};

use crate::{
    cache::create_private_dir,
    families::{self, LOCK},
};

const TREE: &str = "tree";

/// The private copy of the repositories in one work tree source.
pub(crate) struct RepositoryCopy {
    /// The name of its folder, which saved workspaces hold.
    pub id: String,
    dir: PathBuf,
    _lock: Option<File>,
    /// Whether the folder stays when this value is dropped.
    is_kept: AtomicBool,
}

impl RepositoryCopy {
    /// Makes an empty copy in the folder `copies_dir`. It first removes the copies that ended
    /// processes left unsaved.
    pub(super) fn create(copies_dir: &Path) -> io::Result<Self> {
        create_private_dir(copies_dir)?;
        families::remove_unused(copies_dir, |_| true);
        let dir = tempfile::Builder::new().prefix("").rand_bytes(16).tempdir_in(copies_dir)?.keep();
        let id = dir.file_name().unwrap_or_default().to_string_lossy().into();
        let lock = File::create(dir.join(LOCK))?;
        lock.lock()?;
        fs::create_dir(dir.join(TREE))?;
        Ok(Self { id, dir, _lock: Some(lock), is_kept: AtomicBool::new(false) })
    }

    /// Returns the copy that a saved workspace names. Does no I/O.
    pub(super) fn saved(copies_dir: &Path, id: &str) -> Self {
        Self {
            id: id.into(),
            dir: copies_dir.join(id),
            _lock: None,
            is_kept: AtomicBool::new(true),
        }
    }

    /// Returns the folder that stands for the source's root.
    pub fn tree(&self) -> PathBuf {
        self.dir.join(TREE)
    }

    /// Creates a temporary folder in which a git directory is put together.
    pub(super) fn temp_dir(&self) -> io::Result<tempfile::TempDir> {
        tempfile::tempdir_in(&self.dir)
    }

    /// Returns the folder that stands for the root in each other copy.
    pub(super) fn others(&self) -> Vec<PathBuf> {
        let copies = self.dir.parent().and_then(|dir| fs::read_dir(dir).ok()).into_iter().flatten();
        copies.flatten().filter(|it| it.path() != self.dir).map(|it| it.path().join(TREE)).collect()
    }

    /// Records durably that a family of saved workspaces needs this copy.
    pub(super) fn keep_for(&self, family: u64) -> io::Result<()> {
        families::keep_for(&self.dir, family)?;
        self.is_kept.store(true, Relaxed);
        Ok(())
    }

    /// Returns the tops of the work trees whose `.git` it has, outer ones first.
    pub fn work_trees(&self) -> Vec<WorkspacePath> {
        let mut found = Vec::new();
        let mut pending = vec![(WorkspacePath::root(), self.tree())];
        while let Some((path, dir)) = pending.pop() {
            for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
                match Name::new(entry.file_name().as_encoded_bytes()) {
                    Ok(name) if name.as_bytes() == b".git" => found.push(path.clone()),
                    Ok(name) => pending.push((path.join(&name), entry.path())),
                    Err(_) => {}
                }
            }
        }
        found.sort();
        found
    }
}

impl Drop for RepositoryCopy {
    fn drop(&mut self) {
        if !self.is_kept.load(Relaxed) {
            self._lock = None;
            let _ = fs::remove_dir_all(&self.dir);
        }
    }
}
