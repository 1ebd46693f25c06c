//! Caches what sources have fetched or unpacked, in a folder that any number of processes share.
//!
//! An entry is one file: its bytes, followed by a checksum of its key and those bytes. It is
//! created by a rename and never synced, since a lost or damaged entry is only a cache miss. The
//! file's modification time records its last use.

mod blocks;
mod trim;

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::PathBuf,
    time::SystemTime,
};

use bytes::Bytes;
use parking_lot::Mutex;
use sandfs_core::Version;
use sha1::{Digest, Sha1};
use tempfile::TempDir;

pub(crate) use self::blocks::{BLOCK, Cursor};

/// How many bytes are also kept in memory.
const MEMORY_LIMIT: u64 = 16 << 20;
/// The subfolder for temporary folders.
const SCRATCH: &str = "scratch";

/// A hash that identifies immutable content in the [`Cache`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key([u8; 20]);

impl Key {
    /// Hashes a list of byte strings. Each is hashed with its length, so the boundaries count.
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut hasher = Sha1::new();
        for part in parts {
            hasher.update((part.len() as u64).to_le_bytes());
            hasher.update(part);
        }
        Self(hasher.finalize().into())
    }

    /// Derives the key of something that belongs to this content, such as its third block.
    pub fn part(self, what: &str, number: u64) -> Self {
        Self::of(&[&self.0, what.as_bytes(), &number.to_le_bytes()])
    }

    /// Returns the first eight bytes as a file's version.
    pub fn version(self) -> Version {
        Version(self.0[..8].iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }

    fn checksum(self, bytes: &[u8]) -> [u8; 4] {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&self.0);
        hasher.update(bytes);
        hasher.finalize().to_le_bytes()
    }
}

/// Weighs an entry in memory by its length, plus an estimate of its overhead.
#[derive(Clone)]
struct ByLength;

impl quick_cache::Weighter<Key, Bytes> for ByLength {
    fn weight(&self, _: &Key, bytes: &Bytes) -> u64 {
        bytes.len() as u64 + 100
    }
}

/// A disk cache with a size limit. The default has no folder, and keeps a little in memory.
pub struct Cache {
    dir: Option<PathBuf>,
    limit: u64,
    memory: quick_cache::sync::Cache<Key, Bytes, ByLength>,
    /// How many more bytes this process may write before it scans the folder again.
    write_budget: Mutex<u64>,
}

impl Default for Cache {
    fn default() -> Self {
        let memory = quick_cache::sync::Cache::with_weighter(32, MEMORY_LIMIT, ByLength);
        Self { dir: None, limit: MEMORY_LIMIT, memory, write_budget: Mutex::new(0) }
    }
}

/// Creates a directory and its missing parents. On Unix, only their owner can enter them.
pub(crate) fn create_private_dir(dir: &std::path::Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(dir)
}

impl Cache {
    /// Creates a cache of at most `limit` bytes in `dir`. The folder is made when it is first
    /// needed.
    pub fn new(dir: PathBuf, limit: u64) -> Self {
        Self { dir: Some(dir), limit, ..Self::default() }
    }

    /// Returns the most bytes that the cache keeps.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    fn path(&self, key: Key) -> Option<PathBuf> {
        let name: String = key.0.iter().map(|byte| format!("{byte:02x}")).collect();
        Some(self.dir.as_ref()?.join(&name[..2]).join(&name[2..]))
    }

    pub(crate) fn get(&self, key: Key) -> Option<Bytes> {
        let bytes = self.get_once(key)?;
        if !self.memory.contains_key(&key) {
            self.memory.insert(key, bytes.clone());
        }
        Some(bytes)
    }

    /// Like [`Self::get`], for an entry that is not worth keeping in memory.
    pub(crate) fn get_once(&self, key: Key) -> Option<Bytes> {
        if let Some(bytes) = self.memory.get(&key) {
            return Some(bytes);
        }
        let mut file = File::open(self.path(key)?).ok()?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let checksum = bytes.split_off(bytes.len().checked_sub(4)?);
        if checksum != key.checksum(&bytes) {
            return None;
        }
        let _ = file.set_modified(SystemTime::now());
        Some(bytes.into())
    }

    pub(crate) fn remove(&self, key: Key) {
        self.memory.remove(&key);
        let _ = self.path(key).map(fs::remove_file);
    }

    /// Like [`Self::put`], for an entry that may have had other bytes.
    pub(crate) fn replace(&self, key: Key, bytes: &[u8]) {
        self.remove(key);
        self.put(key, bytes);
    }

    /// Caches `bytes` on disk, or in memory if that fails. It returns no error, so that sources can
    /// still be read when the disk is full.
    pub(crate) fn put(&self, key: Key, bytes: &[u8]) {
        let is_small = bytes.len() as u64 <= self.limit / 2;
        if !self.path(key).is_some_and(|path| is_small && self.write(key, path, bytes).is_ok()) {
            self.memory.insert(key, Bytes::copy_from_slice(bytes));
        }
    }

    fn write(&self, key: Key, path: PathBuf, bytes: &[u8]) -> io::Result<()> {
        self.make_room(bytes.len() as u64 + 4);
        let dir = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let start = || tempfile::NamedTempFile::new_in(dir);
        let mut file = start().or_else(|_| create_private_dir(dir).and_then(|()| start()))?;
        file.write_all(bytes)?;
        file.write_all(&key.checksum(bytes))?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    }

    /// Creates a temporary folder on the cache's disk.
    pub(crate) fn scratch(&self) -> io::Result<TempDir> {
        let dir = self.dir.as_ref().map_or_else(std::env::temp_dir, |dir| dir.join(SCRATCH));
        create_private_dir(&dir)
            .and_then(|()| TempDir::new_in(&dir))
            .map_err(|cause| io::Error::other(format!("cannot work in {}: {cause}", dir.display())))
    }
}
