//! Caches the file contents that Python sources have returned. Small files stay in memory, up to a
//! limit, and large ones go to disk.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;
use quick_cache::{Weighter, sync::Cache};
use sandfs_core::SourceMeta;
use tokio::task::spawn_blocking;

/// The most memory that the cache uses, in bytes.
const CAPACITY: u64 = 128 << 20;
/// The largest file that is kept in memory.
const MAX_IN_MEMORY: usize = 256 << 10;

/// An unnamed temporary file to which one source's large contents are appended. It is deleted with
/// the source.
#[derive(Default)]
pub struct SpillFile(Arc<Mutex<Option<File>>>);

/// Where a cached file's content is.
#[derive(Clone)]
pub enum Body {
    InMemory(Bytes),
    /// The content's offset in its source's [`SpillFile`].
    Spilled(u64),
}

#[derive(Clone)]
pub struct ByLength;

impl Weighter<u64, (Body, SourceMeta)> for ByLength {
    fn weight(&self, _: &u64, (body, _): &(Body, SourceMeta)) -> u64 {
        256 + if let Body::InMemory(bytes) = body { bytes.len() as u64 } else { 0 }
    }
}

/// The cached contents of all Python sources of a process, by each file's cache key.
pub struct ContentCache(pub Cache<u64, (Body, SourceMeta), ByLength>);

impl Default for ContentCache {
    fn default() -> Self {
        Self(Cache::with_weighter(4096, CAPACITY, ByLength))
    }
}

impl SpillFile {
    /// Stores `bytes`, in memory if they are small and otherwise in this file.
    pub async fn keep(&self, bytes: Bytes) -> io::Result<Body> {
        if bytes.len() <= MAX_IN_MEMORY {
            return Ok(Body::InMemory(bytes));
        }
        let file = self.0.clone();
        let add = move || {
            let mut slot = file.lock();
            let opened = slot.take().map_or_else(tempfile::tempfile, Ok)?;
            let file = slot.insert(opened);
            let start = file.seek(SeekFrom::End(0))?;
            file.write_all(&bytes).map(|()| Body::Spilled(start))
        };
        spawn_blocking(add).await?
    }

    /// Reads a range, which must lie inside the content.
    pub async fn read(&self, body: Body, offset: u64, len: usize) -> io::Result<Bytes> {
        let (file, start) = match body {
            Body::InMemory(bytes) => return Ok(bytes.slice(offset as usize..offset as usize + len)),
            Body::Spilled(start) => (self.0.clone(), start + offset),
        };
        let read = move || {
            let mut slot = file.lock();
            let mut bytes = vec![0; len];
            let file = slot.as_mut().ok_or(io::ErrorKind::UnexpectedEof)?;
            file.seek(SeekFrom::Start(start))?;
            file.read_exact(&mut bytes).map(|()| bytes.into())
        };
        spawn_blocking(read).await?
    }
}
