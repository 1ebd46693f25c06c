//! Caches large content in numbered blocks, so that reading a range costs only the size of that
//! range.

use std::{
    io::{self, Read},
    ops::Range,
};

use bytes::Bytes;

use super::{Cache, Key};

pub(crate) const BLOCK: u64 = 256 << 10;

impl Cache {
    /// Returns the cached block of the content `key` that begins at the offset `start`.
    pub(crate) fn block(&self, key: Key, start: u64) -> Option<Bytes> {
        self.get(key.part("block", start / BLOCK))
    }

    /// Like [`Self::block`], but never waits for the disk.
    pub(crate) fn block_in_memory(&self, key: Key, start: u64) -> Option<Bytes> {
        self.memory.get(&key.part("block", start / BLOCK))
    }

    /// Returns whether a block is cached, without reading or checking it.
    pub(crate) fn has_block(&self, key: Key, start: u64) -> bool {
        let key = key.part("block", start / BLOCK);
        self.memory.contains_key(&key) || self.path(key).is_some_and(|path| path.exists())
    }

    pub(crate) fn remove_block(&self, key: Key, start: u64) {
        self.remove(key.part("block", start / BLOCK));
    }

    /// Caches `bytes` as blocks. They must begin at the block boundary `start`, and end at a
    /// boundary or at the end of the content.
    ///
    /// At most half of the cache's limit is written, so that the last blocks do not evict the
    /// first.
    pub(crate) fn put_blocks(&self, key: Key, start: u64, bytes: &[u8]) {
        let max_blocks = (self.limit / 2 / BLOCK).max(1) as usize;
        let blocks = bytes.chunks(BLOCK as usize).chain(bytes.is_empty().then_some(bytes));
        for (number, block) in (start / BLOCK..).zip(blocks).take(max_blocks) {
            self.put(key.part("block", number), block);
        }
    }

    /// Returns a range of the content `key`. For a block that is not cached, it calls `fetch` with
    /// the block's offset. That returns the block, and may add any number of the following ones.
    pub(crate) fn range(
        &self,
        key: Key,
        range: Range<u64>,
        mut fetch: impl FnMut(u64) -> io::Result<Bytes>,
    ) -> io::Result<Bytes> {
        let mut parts = Vec::new();
        let mut offset = range.start;
        while offset < range.end {
            let start = offset - offset % BLOCK;
            let chunk = self.block(key, start).map_or_else(|| fetch(start), Ok)?;
            let end = range.end.min(start + chunk.len() as u64);
            if end <= offset {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it ends too early"));
            }
            parts.push(chunk.slice((offset - start) as usize..(end - start) as usize));
            offset = end;
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { parts.concat().into() })
    }
}

/// A position in a stream that can only be read forwards, such as a decompressor. The blocks that
/// it reads go into the cache.
pub(crate) struct Cursor<R> {
    pub key: Key,
    pub offset: u64,
    pub reader: R,
}

impl<R: Read> Cursor<R> {
    pub fn new(key: Key, reader: R) -> Self {
        Self { key, offset: 0, reader }
    }

    /// Reads on to the block at `start`, which must not lie before the cursor, and returns it. The
    /// blocks on the way are cached too, if they are within half of the cache's limit of it.
    pub fn advance(&mut self, cache: &Cache, start: u64) -> io::Result<Bytes> {
        loop {
            let at = self.offset;
            let mut block = Vec::new();
            (&mut self.reader).take(BLOCK).read_to_end(&mut block)?;
            self.offset += BLOCK;
            if block.is_empty() {
                return Ok(Bytes::new());
            }
            if start.saturating_sub(at) < cache.limit / 2 {
                cache.put_blocks(self.key, at, &block);
            }
            if at >= start {
                return Ok(block.into());
            }
        }
    }
}
