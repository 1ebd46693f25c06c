//! A decoded git index, and the cache that a family of forks has for those.

use std::sync::Arc;

use gix_index::State;
use quick_cache::sync::Cache;

use crate::{Attr, Version, WorkspacePath};

/// The entries of one index. A split index has two parts.
pub(crate) struct GitIndex(pub Vec<State>);

/// The indexes that were read last, by the version of their file.
pub(crate) struct GitIndexCache(pub Cache<Version, Arc<GitIndex>>);

impl Default for GitIndexCache {
    fn default() -> Self {
        Self(Cache::new(4))
    }
}

impl GitIndex {
    /// Returns whether the index has an entry at `path` or, for a directory, under it.
    pub fn has(&self, path: &WorkspacePath, is_dir: bool) -> bool {
        let path = path.relative().into();
        self.0.iter().any(|part| {
            part.entry_index_by_path(path).is_ok() || (is_dir && part.path_is_directory(path))
        })
    }

    /// Returns whether a file still has the size and the time that git saw when it wrote the entry.
    pub fn is_unchanged(&self, path: &WorkspacePath, attr: &Attr) -> bool {
        let entry = self.0.iter().find_map(|part| part.entry_by_path(path.relative().into()));
        let (seconds, nanos) = attr.mtime.split();
        entry.is_some_and(|entry| {
            let stat = entry.stat;
            (stat.size, stat.mtime.secs, stat.mtime.nsecs)
                == (attr.size as u32, seconds as u32, nanos)
        })
    }
}
