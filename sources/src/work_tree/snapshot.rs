//! The folder that holds the private git directories of one source, and how long it stays.
//!
//! A snapshot has the file `lock`, which the process that made it holds. It has the file `family`
//! once a saved workspace needs it. Its folder `tree` has each `.git` at its path in the source.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use sandfs_core::{Name, WorkspacePath};

use super::copy::sync_dir;
use crate::cache::create_private_dir;

const LOCK: &str = "lock";
const FAMILY: &str = "family";
const TREE: &str = "tree";
/// A snapshot that is younger than this may not have been locked yet.
const GRACE: Duration = Duration::from_secs(10);

pub(crate) struct Snapshot {
    pub id: String,
    dir: PathBuf,
    _lock: Option<File>,
    /// Whether it outlasts this value.
    is_kept: AtomicBool,
}

impl Snapshot {
    /// Makes an empty snapshot in the folder `all`.
    pub(super) fn create(all: &Path) -> io::Result<Self> {
        create_private_dir(all)?;
        remove_unused(all, |_| true);
        let dir = tempfile::Builder::new().prefix("").rand_bytes(16).tempdir_in(all)?.keep();
        let id = dir.file_name().unwrap_or_default().to_string_lossy().into();
        let lock = File::create(dir.join(LOCK))?;
        lock.lock()?;
        fs::create_dir(dir.join(TREE))?;
        Ok(Self { id, dir, _lock: Some(lock), is_kept: AtomicBool::new(false) })
    }

    /// A snapshot that a saved workspace names. Does no I/O.
    pub(super) fn saved(all: &Path, id: &str) -> Self {
        Self { id: id.into(), dir: all.join(id), _lock: None, is_kept: AtomicBool::new(true) }
    }

    /// The folder that stands for the source's root.
    pub fn tree(&self) -> PathBuf {
        self.dir.join(TREE)
    }

    /// A new folder in which a git directory is put together.
    pub(super) fn draft(&self) -> io::Result<tempfile::TempDir> {
        tempfile::tempdir_in(&self.dir)
    }

    /// The folders that stand for the root in all other snapshots.
    pub(super) fn others(&self) -> Vec<PathBuf> {
        let all = self.dir.parent().and_then(|all| fs::read_dir(all).ok()).into_iter().flatten();
        all.flatten().filter(|it| it.path() != self.dir).map(|it| it.path().join(TREE)).collect()
    }

    pub(super) fn keep_for(&self, family: u64) -> io::Result<()> {
        let mut file = File::options().create(true).append(true).open(self.dir.join(FAMILY))?;
        file.write_all(format!("{family}\n").as_bytes())?;
        file.sync_all()?;
        self.dir.ancestors().take(3).try_for_each(sync_dir)?;
        self.is_kept.store(true, Relaxed);
        Ok(())
    }

    /// The tops of the work trees whose `.git` it has, outer ones first.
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

impl Drop for Snapshot {
    fn drop(&mut self) {
        if !self.is_kept.load(Relaxed) {
            self._lock = None;
            let _ = fs::remove_dir_all(&self.dir);
        }
    }
}

/// Removes the snapshots in `all` that no process holds and no family needs. Blocks.
pub(crate) fn remove_unused(all: &Path, is_needed: impl Fn(u64) -> bool) {
    for dir in fs::read_dir(all).into_iter().flatten().flatten().map(|entry| entry.path()) {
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
