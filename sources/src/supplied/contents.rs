//! Keeps the file contents that suppliers have returned, in memory and in a file.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;
use quick_cache::{Weighter, sync::Cache};
use sandfs_core::{SourceMeta, Version};
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use crate::blocking::run_blocking;

/// The most memory that a [`ContentCache`] uses, in bytes.
const CAPACITY: u64 = 128 << 20;
/// The largest file that is kept in memory.
pub(super) const MAX_IN_MEMORY: usize = 256 << 10;

/// Returns the hash by which a change of content is noticed.
pub(super) fn digest(bytes: &[u8]) -> u64 {
    SipHasher13::new().hash(bytes)
}

/// Where a cached file's content is.
#[derive(Clone)]
pub(super) enum Body {
    InMemory(Bytes),
    /// The content's offset in its source's [`ContentFile`].
    InFile(u64),
}

impl Body {
    /// Returns how to cache `bytes`, which may be in the content file too.
    pub fn of(bytes: Bytes, extent: Option<Extent>) -> Self {
        match extent {
            Some(extent) if bytes.len() > MAX_IN_MEMORY => Self::InFile(extent.offset),
            _ => Self::InMemory(bytes),
        }
    }
}

#[derive(Clone)]
pub(super) struct ByLength;

impl Weighter<Version, (Body, SourceMeta)> for ByLength {
    fn weight(&self, _: &Version, (body, _): &(Body, SourceMeta)) -> u64 {
        256 + if let Body::InMemory(bytes) = body { bytes.len() as u64 } else { 0 }
    }
}

/// The file contents that supplied sources keep in memory, up to 128 MiB. Clones share them.
#[derive(Clone)]
pub struct ContentCache(pub(super) Arc<Cache<Version, (Body, SourceMeta), ByLength>>);

impl Default for ContentCache {
    fn default() -> Self {
        Self(Arc::new(Cache::with_weighter(4096, CAPACITY, ByLength)))
    }
}

/// A run of bytes in a [`ContentFile`], with their [`digest`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Extent {
    pub offset: u64,
    pub len: u64,
    pub digest: u64,
}

/// The file to which one source's contents are appended. By default it is an unnamed temporary
/// file, which is made on first use.
#[derive(Default)]
pub(super) struct ContentFile(Arc<Mutex<Option<File>>>);

impl From<File> for ContentFile {
    fn from(file: File) -> Self {
        Self(Arc::new(Mutex::new(Some(file))))
    }
}

impl ContentFile {
    pub async fn append(&self, bytes: Bytes) -> io::Result<Extent> {
        let file = self.0.clone();
        run_blocking(move || {
            let mut slot = file.lock();
            let opened = slot.take().map_or_else(tempfile::tempfile, Ok)?;
            let file = slot.insert(opened);
            let offset = file.seek(SeekFrom::End(0))?;
            file.write_all(&bytes)?;
            Ok(Extent { offset, len: bytes.len() as u64, digest: digest(&bytes) })
        })
        .await
    }

    pub async fn read(&self, offset: u64, len: usize) -> io::Result<Bytes> {
        let file = self.0.clone();
        run_blocking(move || {
            let mut slot = file.lock();
            let file = slot.as_mut().ok_or(io::ErrorKind::UnexpectedEof)?;
            let mut bytes = vec![0; len];
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(&mut bytes).map(|()| bytes.into())
        })
        .await
    }

    /// Reads an extent. Returns `None` if it is damaged, as it can be after a power cut.
    pub async fn load(&self, extent: Extent) -> Option<Bytes> {
        let bytes = self.read(extent.offset, extent.len as usize).await.ok()?;
        (digest(&bytes) == extent.digest).then_some(bytes)
    }
}
