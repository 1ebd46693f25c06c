//! What Python sources have given: small files in memory, up to a bound, and large ones on disk.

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

const MEMORY: u64 = 128 << 20;
const SMALL: usize = 256 << 10;

/// A nameless file that large contents are added to. It goes with its source.
#[derive(Default)]
pub struct Spill(Arc<Mutex<Option<File>>>);

#[derive(Clone)]
pub enum Body {
    Held(Bytes),
    /// Where it starts in its source's [`Spill`].
    Spilled(u64),
}

#[derive(Clone)]
pub struct ByLength;

impl Weighter<u64, (Body, SourceMeta)> for ByLength {
    fn weight(&self, _: &u64, (body, _): &(Body, SourceMeta)) -> u64 {
        256 + if let Body::Held(bytes) = body { bytes.len() as u64 } else { 0 }
    }
}

/// The contents of all sources, each by a number of its file.
pub struct Contents(pub Cache<u64, (Body, SourceMeta), ByLength>);

impl Default for Contents {
    fn default() -> Self {
        Self(Cache::with_weighter(4096, MEMORY, ByLength))
    }
}

impl Spill {
    pub async fn keep(&self, bytes: Bytes) -> io::Result<Body> {
        if bytes.len() <= SMALL {
            return Ok(Body::Held(bytes));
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

    /// A range that lies inside the content.
    pub async fn read(&self, body: Body, offset: u64, len: usize) -> io::Result<Bytes> {
        let (file, start) = match body {
            Body::Held(bytes) => return Ok(bytes.slice(offset as usize..offset as usize + len)),
            Body::Spilled(start) => (self.0.clone(), start + offset),
        };
        let read = move || {
            let (mut slot, mut bytes) = (file.lock(), vec![0; len]);
            let file = slot.as_mut().ok_or(io::ErrorKind::UnexpectedEof)?;
            file.seek(SeekFrom::Start(start))?;
            file.read_exact(&mut bytes).map(|()| bytes.into())
        };
        spawn_blocking(read).await?
    }
}
