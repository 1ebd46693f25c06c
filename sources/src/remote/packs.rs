//! Reads chunks from packs, through the cache and with read-ahead.

use std::{cell::RefCell, collections::HashMap, ops::Range, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use sandfs_core::{Result, blocking};

use super::{
    Remote,
    format::{Chunk, Hash, PackId},
};
use crate::cache::{BLOCK, Key};

/// The most bytes that one request fetches for a reader that did not announce itself.
const MAX_WINDOW: u64 = 16 << 20;
/// How many packs are fetched ahead of an announced reader.
const LOOKAHEAD: usize = 4;
/// A smaller cache would evict what was fetched ahead before it is read.
const MIN_CACHE_FOR_LOOKAHEAD: u64 = 256 << 20;
/// A larger chunk is unpacked on a thread that may block.
const MAX_INLINE: u32 = 128 << 10;

/// The number of bytes that the next cache miss in a pack fetches. Misses in one pack wait on its
/// lock, and so share a request.
pub(super) type PackWindow = Arc<tokio::sync::Mutex<u64>>;

/// The part of a pack that is about to be read.
type Span = (PackId, Range<u64>);

/// For each pack of an announced read, the spans to fetch once that pack is touched.
#[derive(Default)]
pub(super) struct PrefetchPlan(Mutex<HashMap<PackId, Vec<Span>>>);

/// Collects the spans of chunks, in the order in which their packs are first needed.
#[derive(Default)]
pub(super) struct Spans {
    all: Vec<Span>,
    positions: HashMap<PackId, usize>,
}

impl Spans {
    pub fn add(&mut self, chunk: &Chunk) {
        let frame = chunk.frame();
        let position = *self.positions.entry(chunk.pack).or_insert(self.all.len());
        match self.all.get_mut(position) {
            Some((_, range)) => *range = range.start.min(frame.start)..range.end.max(frame.end),
            None => self.all.push((chunk.pack, frame)),
        }
    }
}

/// Returns a chunk's bytes, if `frame` really holds them.
fn unpack(chunk: &Chunk, frame: &[u8]) -> Option<Bytes> {
    thread_local! {
        static CONTEXT: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
    }
    let bytes = CONTEXT.with_borrow_mut(|it| it.decompress(frame, chunk.len as usize)).ok()?;
    (bytes.len() == chunk.len as usize && Hash::of(&bytes) == chunk.hash).then(|| bytes.into())
}

/// Returns the offsets of the blocks that a range touches.
fn blocks_of(range: &Range<u64>) -> impl DoubleEndedIterator<Item = u64> + use<> {
    (range.start / BLOCK..range.end.div_ceil(BLOCK)).map(|number| number * BLOCK)
}

impl Remote {
    fn pack_key(&self, pack: PackId) -> Key {
        Key::of(&[b"remote pack", &self.id.to_le_bytes(), &pack.0])
    }

    fn window_of(&self, pack: PackId) -> PackWindow {
        let new = || Ok::<_, ()>(Arc::new(tokio::sync::Mutex::new(BLOCK)));
        self.opener.remote_caches.windows.get_or_insert_with(&pack, new).unwrap_or_default()
    }

    /// Fetches a range of a pack into the cache, and returns it. It must begin at a block.
    async fn fetch(&self, pack: PackId, range: Range<u64>) -> Result<Bytes> {
        let bytes = self.place.get_range(&pack.key(), range.clone()).await?.ok_or_else(|| {
            let cause = "is missing, or was collected after its name was deleted";
            self.damaged(format_args!("{} {cause}", pack.key()))
        })?;
        let cache = self.opener.shared_cache();
        let key = self.pack_key(pack);
        blocking(move || {
            cache.put_blocks(key, range.start, &bytes);
            Ok(bytes)
        })
        .await
    }

    async fn cached_block(&self, key: Key, start: u64) -> Result<Option<Bytes>> {
        if let Some(block) = self.opener.cache().block_in_memory(key, start) {
            return Ok(Some(block));
        }
        let cache = self.opener.shared_cache();
        blocking(move || Ok(cache.block(key, start))).await
    }

    /// Returns the part of `range` from its first block that is not cached to its last. With
    /// `around`, it ends at the cached blocks next to that offset.
    async fn uncached(
        &self,
        key: Key,
        range: Range<u64>,
        around: Option<u64>,
    ) -> Result<Range<u64>> {
        let cache = self.opener.shared_cache();
        blocking(move || {
            let is_missing = |start: &u64| !cache.has_block(key, *start);
            let (first, last) = match around {
                Some(at) => (
                    blocks_of(&(range.start..at)).rev().take_while(is_missing).last().or(around),
                    blocks_of(&(at + BLOCK..range.end)).take_while(is_missing).last().or(around),
                ),
                None => (blocks_of(&range).find(is_missing), blocks_of(&range).rfind(is_missing)),
            };
            Ok(first.zip(last).map_or(0..0, |(first, last)| first..last + BLOCK))
        })
        .await
    }

    /// Returns the block of a pack that begins at `start`. A miss also fetches the blocks up to
    /// `end`, and a window around them that doubles with each miss.
    async fn block(&self, pack: PackId, start: u64, end: u64) -> Result<Bytes> {
        let key = self.pack_key(pack);
        if let Some(block) = self.cached_block(key, start).await? {
            return Ok(block);
        }
        let window = self.window_of(pack);
        let mut window = window.lock().await;
        if let Some(block) = self.cached_block(key, start).await? {
            return Ok(block);
        }
        let len = (*window).max(BLOCK);
        let aligned = start - start % len;
        let range = self.uncached(key, aligned..end.max(aligned + len), Some(start)).await?;
        let bytes = self.fetch(pack, range.clone()).await?;
        if 2 * len <= MAX_WINDOW.min(self.opener.cache().limit() / 8) {
            *window = 2 * len;
        }
        let from = ((start - range.start) as usize).min(bytes.len());
        Ok(bytes.slice(from..bytes.len().min(from + BLOCK as usize)))
    }

    /// Returns as much of a chunk's frame as its pack has.
    async fn frame(&self, chunk: &Chunk) -> Result<Bytes> {
        let range = chunk.frame();
        let mut parts = Vec::new();
        for start in blocks_of(&range) {
            let block = self.block(chunk.pack, start, range.end).await?;
            let clamp = |offset: u64| (offset.saturating_sub(start) as usize).min(block.len());
            parts.push(block.slice(clamp(range.start)..clamp(range.end)));
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { parts.concat().into() })
    }

    /// Returns a chunk's bytes, checked against its hash.
    pub(super) async fn chunk(self: &Arc<Self>, chunk: Chunk) -> Result<Bytes> {
        self.prefetch_from(chunk.pack).await;
        // The cache may hold a damaged version of a pack that has been restored since.
        for _ in 0..2 {
            let frame = self.frame(&chunk).await?;
            let bytes = match chunk.len <= MAX_INLINE {
                true => unpack(&chunk, &frame),
                false => blocking(move || Ok(unpack(&chunk, &frame))).await?,
            };
            if let Some(bytes) = bytes {
                return Ok(bytes);
            }
            let cache = self.opener.shared_cache();
            let key = self.pack_key(chunk.pack);
            blocking(move || {
                blocks_of(&chunk.frame()).for_each(|it| cache.remove_block(key, it));
                Ok(())
            })
            .await?;
        }
        Err(self.damaged(format_args!("a part of {} does not match its hash", chunk.pack.key())))
    }

    /// Announces that these spans are about to be read in order.
    pub(super) fn expect(&self, spans: Spans) {
        if self.opener.cache().limit() < MIN_CACHE_FOR_LOOKAHEAD {
            return;
        }
        let mut plan = self.prefetch.0.lock();
        for (position, (pack, _)) in spans.all.iter().enumerate() {
            plan.insert(*pack, spans.all[position..].iter().take(1 + LOOKAHEAD).cloned().collect());
        }
    }

    /// Begins to fetch what was announced for a pack and for the next few.
    async fn prefetch_from(self: &Arc<Self>, pack: PackId) {
        let Some(spans) = self.prefetch.0.lock().remove(&pack) else { return };
        for (pack, range) in spans {
            // If the lock is held, the pack is being fetched already.
            let Ok(lock) = self.window_of(pack).try_lock_owned() else { continue };
            let remote = self.clone();
            // A failure shows again when the chunk is read, and is reported there.
            tokio::spawn(async move {
                let _lock = lock;
                // A hand-made remote could name a range of gigabytes.
                let range = range.start..range.end.min(range.start + 2 * MAX_WINDOW);
                let range = remote.uncached(remote.pack_key(pack), range, None).await?;
                if range.is_empty() { Ok(()) } else { remote.fetch(pack, range).await.map(drop) }
            });
        }
    }
}
