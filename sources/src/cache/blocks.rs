//! Large content as numbered blocks of the cache, so that a range costs its own size.

use std::{
    io::{self, Read},
    ops::Range,
};

use bytes::Bytes;

use super::{Cache, Key};

pub(crate) const BLOCK: u64 = 256 << 10;

impl Cache {
    pub(crate) fn block(&self, key: Key, start: u64) -> Option<Bytes> {
        self.get(key.part("block", start / BLOCK))
    }

    /// Keeps the bytes from the start of a block to the end of one, or of the content, but not
    /// so many that their end would push out their start.
    pub(crate) fn put_blocks(&self, key: Key, start: u64, bytes: &[u8]) {
        let most = (self.limit / 2 / BLOCK).max(1) as usize;
        let blocks = bytes.chunks(BLOCK as usize).chain(bytes.is_empty().then_some(bytes));
        for (number, block) in (start / BLOCK..).zip(blocks).take(most) {
            self.put(key.part("block", number), block);
        }
    }

    /// A range of the content `key`. For a block that is missing, `fetch` gets its start, and
    /// gives that block and as many more as it likes.
    pub(crate) fn range(
        &self,
        key: Key,
        range: Range<u64>,
        mut fetch: impl FnMut(u64) -> io::Result<Bytes>,
    ) -> io::Result<Bytes> {
        let (mut parts, mut offset) = (Vec::new(), range.start);
        while offset < range.end {
            let start = offset - offset % BLOCK;
            let run = self.block(key, start).map_or_else(|| fetch(start), Ok)?;
            let end = range.end.min(start + run.len() as u64);
            if end <= offset {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it ends too early"));
            }
            parts.push(run.slice((offset - start) as usize..(end - start) as usize));
            offset = end;
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { parts.concat().into() })
    }
}

/// A place in content that can only be read from its start. What passes goes into the cache.
pub(crate) struct Cursor<R> {
    pub key: Key,
    pub offset: u64,
    pub reader: R,
}

impl<R: Read> Cursor<R> {
    pub fn new(key: Key, reader: R) -> Self {
        Self { key, offset: 0, reader }
    }

    /// The block at `start`, which does not lie behind. Keeps those just before it too.
    pub fn advance(&mut self, cache: &Cache, start: u64) -> io::Result<Bytes> {
        loop {
            let (at, mut block) = (self.offset, Vec::new());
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
