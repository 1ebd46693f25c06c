//! Adapts any Python object with `list` and `read` methods to a [`Source`].
//!
//! The object is asked for each listing and each file once, and again by a refresh. A file keeps
//! its version until it is seen to have a different size or content.

mod bridge;
mod contents;

use std::{
    collections::HashMap,
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use pyo3::prelude::*;
use sandfs_core::{Kind, Name, Source, SourceMeta, Timestamp, Version, WorkspacePath};
use siphasher::sip::SipHasher13;
use tokio::sync::Semaphore;

pub use self::contents::ContentCache;
use self::{
    bridge::{Bridge, ListedEntry},
    contents::{Body, SpillFile},
};
use crate::process::Process;

/// What is known about one path of the source.
#[derive(Clone)]
struct KnownEntry {
    meta: SourceMeta,
    /// The file's key in [`ContentCache`].
    key: u64,
    /// A hash of its content, once that was read.
    digest: Option<u64>,
    /// For a directory, whether it was listed.
    is_listed: bool,
}

/// A source that is implemented by a Python object.
pub struct PythonSource {
    bridge: Bridge,
    /// Whether the object has a `read_range` method.
    has_ranges: bool,
    known: Mutex<HashMap<WorkspacePath, KnownEntry>>,
    /// The next unused number, for a version or a cache key.
    counter: AtomicU64,
    spill: SpillFile,
}

impl PythonSource {
    /// Wraps `object`, which is a `sandfs._bridge.Bridge`.
    pub fn new(object: Bound<'_, PyAny>, time_limit: Duration, max_calls: usize) -> PyResult<Self> {
        let label = object.getattr("label")?.extract()?;
        let has_ranges = object.getattr("has_ranges")?.extract()?;
        let process = Process::current()?;
        let permits = Arc::new(Semaphore::new(max_calls.min(1 << 20)));
        let bridge = Bridge {
            process,
            label,
            object: Arc::new(object.unbind()),
            time_limit,
            permits,
            finished_calls: Arc::default(),
        };
        let root = KnownEntry {
            meta: SourceMeta::dir(Timestamp::now()),
            key: 0,
            digest: None,
            is_listed: false,
        };
        let known = Mutex::new(HashMap::from([(WorkspacePath::root(), root)]));
        Ok(Self {
            bridge,
            has_ranges,
            known,
            counter: fastrand::u64(..).into(),
            spill: SpillFile::default(),
        })
    }

    fn next_number(&self) -> u64 {
        self.counter.fetch_add(1, Relaxed)
    }

    /// Returns what is known about a path. Lists the directories above it if necessary.
    async fn find(&self, path: &WorkspacePath) -> io::Result<KnownEntry> {
        loop {
            let nearest = {
                let known = self.known.lock();
                if let Some(found) = known.get(path) {
                    return Ok(found.clone());
                }
                path.ancestors().find_map(|dir| Some((known.get(&dir)?.clone(), dir)))
            };
            match nearest.filter(|(it, _)| it.meta.kind == Kind::Dir && !it.is_listed) {
                Some((_, dir)) => drop(self.list(&dir).await?),
                None => return Err(io::ErrorKind::NotFound.into()),
            }
        }
    }

    /// Reads a whole file from the source. Concurrent calls for one file share one read.
    async fn fetch(&self, path: &WorkspacePath, key: u64) -> io::Result<(Body, SourceMeta)> {
        let read = async {
            let bytes = self.bridge.read(path, None).await?;
            let size = bytes.len() as u64;
            let digest = SipHasher13::new().hash(&bytes);
            let body = self.spill.keep(bytes).await?;
            let mut known = self.known.lock();
            let file = known.get_mut(path).ok_or(io::ErrorKind::NotFound)?;
            let has_changed = file.digest.replace(digest).is_some_and(|old| old != digest);
            if has_changed || (!file.meta.is_unsized && file.meta.size != size) {
                let now = Timestamp::now();
                file.meta.version = Version(self.next_number());
                file.meta.mtime = now;
                file.meta.ctime = now;
            }
            file.meta.size = size;
            file.meta.is_unsized = false;
            Ok((body, file.meta.clone()))
        };
        self.bridge.process.contents.0.get_or_insert_async(&key, Box::pin(read)).await
    }

    /// Records an entry of a listing. Returns its cache key if its content must be read again.
    fn record_entry(
        &self,
        path: &WorkspacePath,
        &(_, is_dir, size, is_executable): &ListedEntry,
        is_relisting: bool,
    ) -> Option<u64> {
        let mut known = self.known.lock();
        let now = Timestamp::now();
        let mode = if is_dir || is_executable { 0o755 } else { 0o644 };
        let file = SourceMeta::file(size.unwrap_or(0), Version(self.next_number()), now);
        let meta = if is_dir {
            SourceMeta::dir(now)
        } else {
            SourceMeta { mode, is_unsized: size.is_none(), ..file }
        };
        let is_same = |old: &&mut KnownEntry| {
            old.meta.kind == meta.kind
                && (old.digest.is_some() || size.is_none_or(|it| it == old.meta.size))
        };
        if let Some(old) = known.get_mut(path).filter(is_same) {
            old.meta.mode = mode;
            old.key = self.next_number();
            return old.digest.map(|_| old.key);
        }
        // A refresh merges a new file with the workspace's own, and so needs its size.
        let key = self.next_number();
        let needs_size = is_relisting && meta.is_unsized;
        known.insert(path.clone(), KnownEntry { meta, key, digest: None, is_listed: false });
        needs_size.then_some(key)
    }
}

#[async_trait]
impl Source for PythonSource {
    fn label(&self) -> String {
        self.bridge.label.clone()
    }

    fn is_mutable(&self) -> bool {
        true
    }

    /// Returns no limit. The bridge enforces one, which excludes the time spent waiting for a
    /// permit.
    fn time_limit(&self) -> Duration {
        Duration::MAX
    }

    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        match self.find(path).await? {
            KnownEntry { meta, key, .. } if meta.is_unsized => Ok(self.fetch(path, key).await?.1),
            known => Ok(known.meta),
        }
    }

    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        let is_relisting = self.find(dir).await?.is_listed;
        let mut names = HashMap::new();
        for entry in self.bridge.list(dir).await? {
            let name = Name::new(&entry.0.0).map_err(io::Error::other)?;
            let path = dir.join(&name);
            if let Some(key) = self.record_entry(&path, &entry, is_relisting) {
                self.fetch(&path, key).await.map_err(io::Error::other)?;
            }
            names.insert(name, path);
        }
        let mut known = self.known.lock();
        known.entry(dir.clone()).and_modify(|dir| dir.is_listed = true);
        if is_relisting {
            let first = |path: &WorkspacePath| path.strip_prefix(dir)?.names().next();
            known.retain(|path, _| first(path).is_none_or(|name| names.contains_key(&name)));
        }
        Ok(names
            .into_iter()
            .filter_map(|(name, path)| Some((name, known.get(&path)?.meta.clone())))
            .collect())
    }

    async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)> {
        let KnownEntry { meta, key, .. } = self.find(path).await?;
        let available = |meta: &SourceMeta| meta.size.saturating_sub(offset).min(len as u64);
        let wanted = if meta.is_unsized { len as u64 } else { available(&meta) };
        let is_part = if meta.is_unsized { len < isize::MAX as usize } else { wanted < meta.size };
        let (body, meta) = match self.bridge.process.contents.0.get(&key) {
            Some(found) => found,
            None if self.has_ranges && is_part && wanted == 0 => return Ok((Bytes::new(), meta)),
            None if self.has_ranges && is_part => {
                return Ok((self.bridge.read(path, Some([offset, wanted])).await?, meta));
            }
            None => self.fetch(path, key).await?,
        };
        Ok((self.spill.read(body, offset.min(meta.size), available(&meta) as usize).await?, meta))
    }
}
