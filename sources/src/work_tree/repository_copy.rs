//! The folder that holds the private git directories of one source, and when it is removed.
//!
//! A repository copy has the file `lock`, which the process that made it holds. It has the file
//! `family` once a saved workspace needs it. Its folder `tree` has each `.git` at its path in the
//! source.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use sandfs_core::{Name, WorkspacePath};

use super::copier::sync_dir;
use crate::cache::create_private_dir;

const LOCK: &str = "lock";
const FAMILY: &str = "family";
const TREE: &str = "tree";
/// A copy that is younger than this may not have been locked yet.
const GRACE: Duration = Duration::from_secs(10);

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
        remove_unused(copies_dir, |_| true);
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
        let mut file = File::options().create(true).append(true).open(self.dir.join(FAMILY))?;
        file.write_all(format!("{family}\n").as_bytes())?;
        file.sync_all()?;
        self.dir.ancestors().take(3).try_for_each(sync_dir)?;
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

/// Removes the copies in `copies_dir` that no process holds and no family needs. Blocks.
pub(crate) fn remove_unused(copies_dir: &Path, is_needed: impl Fn(u64) -> bool) {
    for dir in fs::read_dir(copies_dir).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let lock = File::options().write(true).open(dir.join(LOCK));
        if lock.as_ref().is_ok_and(|lock| lock.try_lock().is_err()) {
            continue;
        }
        let is_unused = match fs::read_to_string(dir.join(FAMILY)) {
            Ok(text) => !text.lines().any(|line| line.parse().map_or(true, &is_needed)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                let changed = fs::metadata(&dir).and_then(|it| it.modified());
                changed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > GRACE))
            }
            Err(_) => false,
        };
        drop(lock);
        if is_unused {
            let _ = fs::remove_dir_all(&dir);
        }
    }
}
