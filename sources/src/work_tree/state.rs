//! The shared state of a work tree source: which folders have a private `.git`, and reading from
//! it.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    fs, io,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use parking_lot::Mutex;
use sandfs_core::{Name, SourceMeta, WorkspacePath};

use super::{RepositoryCopy, capture::Capture, clean_files::CleanFiles, locate};
use crate::{
    FolderSource, NullClassifier, Opener, cache::Key, git::RepositoryLocation, range::clamp_range,
    warnings::Warnings,
};

/// How long to wait for a git command that is writing the work tree.
const BUSY_WAIT: Duration = Duration::from_secs(2);

/// The state that all clones of a [`WorkTreeSource`](super::WorkTreeSource) share.
pub(super) struct WorkTree {
    pub folder: FolderSource,
    pub repository_copy: RepositoryCopy,
    /// The `tree` folder of the repository copy, as a source. The private files are read from it.
    pub private: FolderSource,
    pub follows: bool,
    pub common_dir: Option<OsString>,
    pub opener: Opener,
    /// The folders whose `.git` the repository copy is known to have.
    captured: Mutex<HashSet<WorkspacePath>>,
    /// Held while a nested repository is copied.
    capturing: Mutex<()>,
    /// The opened repositories of the copy, by the tops of their work trees.
    clean: Mutex<HashMap<WorkspacePath, Arc<CleanFiles>>>,
    pub warnings: Warnings,
}

pub(super) fn is_dot_git(name: &Name) -> bool {
    name.as_bytes() == b".git"
}

/// Returns the folder that has the first `.git` on a path.
pub(super) fn top_of(path: &WorkspacePath) -> Option<WorkspacePath> {
    if !path.as_bytes().windows(5).any(|part| part == b"/.git") {
        return None;
    }
    let depth = path.names().position(|name| is_dot_git(&name))?;
    Some(path.names().take(depth).collect())
}

/// Waits a little while git holds the lock of the index, as it does during a checkout. A lock that
/// is older than [`BUSY_WAIT`] is held for an editor, or was left behind.
pub(super) fn await_git(found: &RepositoryLocation) {
    let began = Instant::now();
    let is_busy = || {
        let time = fs::metadata(found.git_dir.join("index.lock")).and_then(|it| it.modified());
        time.is_ok_and(|time| time.elapsed().unwrap_or_default() < BUSY_WAIT)
    };
    while is_busy() && began.elapsed() < BUSY_WAIT {
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl WorkTree {
    pub fn new(
        folder: FolderSource,
        repository_copy: RepositoryCopy,
        follows: bool,
        common_dir: Option<OsString>,
        opener: &Opener,
    ) -> io::Result<Self> {
        let private = FolderSource::restore(
            repository_copy.tree().as_os_str().as_encoded_bytes(),
            Arc::new(NullClassifier),
        )?;
        Ok(Self {
            folder,
            repository_copy,
            private,
            follows,
            common_dir,
            opener: opener.clone(),
            captured: Mutex::default(),
            capturing: Mutex::default(),
            clean: Mutex::default(),
            warnings: Warnings::default(),
        })
    }

    /// Finds the real repository whose private `.git` is in the source's folder `top`.
    pub fn location(&self, top: &WorkspacePath) -> Option<RepositoryLocation> {
        locate(self.folder.root(), top, &self.opener)
    }

    pub fn has_private_dot_git(&self, top: &WorkspacePath) -> bool {
        // The root's `.git` is private even if the copy is damaged, so that the real one never
        // shows.
        if top.is_root() || self.captured.lock().contains(top) {
            return true;
        }
        let is_there =
            top.under(&self.repository_copy.tree()).is_ok_and(|it| it.join(".git").exists());
        if is_there {
            self.captured.lock().insert(top.clone());
        }
        is_there
    }

    /// Returns whether a path is at or under a `.git` that comes from the repository copy.
    pub fn is_private(&self, path: &WorkspacePath) -> bool {
        top_of(path).is_some_and(|top| self.has_private_dot_git(&top))
    }

    /// Adds the repository at `found` to the copy, for the folder `top`.
    pub fn capture(&self, top: &WorkspacePath, found: &RepositoryLocation) -> io::Result<()> {
        let root = self.folder.root();
        let repository_copy = &self.repository_copy;
        let opener = &self.opener;
        await_git(found);
        Capture { root, repository_copy, environment: opener.environment(), opener }
            .repository(top, found)
    }

    /// Adds the nested repository at `top` to the copy, if it is one. Returns whether its `.git`
    /// may be shown.
    pub fn capture_nested(&self, top: &WorkspacePath) -> bool {
        let _guard = self.capturing.lock();
        if self.has_private_dot_git(top) {
            return true;
        }
        let Some(Err(cause)) = self.location(top).map(|found| self.capture(top, &found)) else {
            return true;
        };
        self.warnings.add(format!("left out {top}/.git, which cannot be copied: {cause}"));
        false
    }

    pub fn clean_files(&self, top: &WorkspacePath) -> io::Result<Arc<CleanFiles>> {
        let mut all = self.clean.lock();
        if !all.contains_key(top) {
            let opened = CleanFiles::open(&top.under(&self.repository_copy.tree())?, &self.opener)?;
            all.insert(top.clone(), Arc::new(opened));
        }
        Ok(all[top].clone())
    }

    /// Reads a range of a retained file from git's objects.
    pub fn read_blob(
        &self,
        path: &WorkspacePath,
        size: u64,
        offset: u64,
        len: usize,
    ) -> io::Result<Option<Bytes>> {
        // The file may have been frozen before a repository was made around it.
        for top in path.ancestors().skip(1).filter(|dir| self.has_private_dot_git(dir)) {
            let below = path.strip_prefix(&top).ok_or(io::ErrorKind::InvalidInput)?;
            let found =
                self.clean_files(&top)?.read(&below, size, clamp_range(size, offset, len))?;
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// Gives a private file a constant version. Its ctime cannot serve, because the file may be a
    /// hard link to one in the real repository, which git touches.
    pub fn as_private(
        &self,
        path: &WorkspacePath,
        meta: SourceMeta,
        owner: &SourceMeta,
    ) -> SourceMeta {
        let version =
            Key::of(&[b"snapshot", self.repository_copy.id.as_bytes(), path.as_bytes()]).version();
        SourceMeta { version, ctime: meta.mtime, owner: owner.owner, ..meta }
    }
}
