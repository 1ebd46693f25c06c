//! File content in the data heap: the bytes of one write or pin, then a CRC-32 for each block.

use std::{fs::File, ops::Range, path::Path, sync::Arc};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Storage, aliases, frame::checksum, heap::Heap, segment::Segment};
use crate::{Error, ReadBuffer, Result};

const BLOCK: u64 = 4096;
/// How much is read at once where a whole file is gone through. A multiple of the block size.
pub(crate) const CHUNK: u64 = 1 << 20;

/// The place of some content in the data heap. Its checksums follow the `len` bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Blob {
    pub address: u64,
    pub len: u64,
}

impl Blob {
    /// Returns the address after the last checksum.
    pub(super) fn end(self) -> u64 {
        self.address + self.len + self.len.div_ceil(BLOCK) * 4
    }

    pub fn range(self, offset: u64, len: u64) -> BlobRange {
        BlobRange { blob: self, offset, len }
    }
}

/// Some of a blob's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct BlobRange {
    pub blob: Blob,
    pub offset: u64,
    pub len: u64,
}

impl BlobRange {
    /// Returns the address of its first byte.
    pub fn address(self) -> u64 {
        self.blob.address + self.offset
    }

    pub fn is_whole(self) -> bool {
        self.len == self.blob.len
    }

    /// Leaves out the first `count` bytes, which it must have.
    pub fn skip(self, count: u64) -> Self {
        Self { offset: self.offset + count, len: self.len - count, ..self }
    }

    /// Keeps at most the first `count` bytes.
    pub fn take(self, count: u64) -> Self {
        Self { len: self.len.min(count), ..self }
    }

    /// Returns the addresses that reading it needs: the whole blocks, and their checksums.
    pub(super) fn footprint(self) -> [Range<u64>; 2] {
        let first = self.offset / BLOCK;
        let last = (self.offset + self.len).div_ceil(BLOCK);
        let start = self.blob.address;
        let sums = start + self.blob.len;
        [start + first * BLOCK..sums.min(start + last * BLOCK), sums + first * 4..sums + last * 4]
    }
}

fn buffer(len: u64) -> Result<ReadBuffer> {
    usize::try_from(len).ok().and_then(ReadBuffer::new).ok_or_else(|| Error::out_of_memory(len))
}

fn block_sums(address: u64, bytes: &[u8]) -> impl Iterator<Item = [u8; 4]> {
    let addresses = (address..).step_by(BLOCK as usize);
    addresses.zip(bytes.chunks(BLOCK as usize)).map(|(at, block)| checksum(at, block).to_le_bytes())
}

impl Heap {
    pub(super) fn write_blob(&self, bytes: &[u8]) -> Result<Blob> {
        let range = self.append(bytes, |at| Ok(block_sums(at, bytes).flatten().collect()))?;
        Ok(Blob { address: range.start, len: bytes.len() as u64 })
    }

    /// Reads a range of a blob, and verifies the checksums of the blocks that it touches.
    fn read_blob(&self, range: BlobRange) -> Result<Bytes> {
        let BlobRange { blob, offset, len } = range;
        let [blocks, sums] = range.footprint();
        let segment = self.segment(blob.address)?;
        let split = (blocks.end - blocks.start) as usize;
        let mut buffer = buffer(split as u64 + (sums.end - sums.start))?;
        // An adopted file has its sums in the next segment.
        let next = (blob.address == segment.start).then(|| self.segment(sums.start)).transpose()?;
        let holder = next.as_ref().unwrap_or(&segment);
        if blocks.end == sums.start && holder.start == segment.start {
            segment.read(&mut buffer, blocks.start)?;
        } else {
            segment.read(&mut buffer[..split], blocks.start)?;
            holder.read(&mut buffer[split..], sums.start)?;
        }
        let (bytes, expected) = buffer.split_at(split);
        let wrong =
            block_sums(blocks.start, bytes).zip(expected.chunks(4)).position(|(a, b)| a != b);
        if let Some(block) = wrong {
            let address = blocks.start + block as u64 * BLOCK;
            let name = &segment.name;
            return Err(Error::damaged(format_args!("{name} fails its checksum at {address:#x}")));
        }
        let skip = (offset % BLOCK) as usize;
        Ok(Bytes::from(buffer).slice(skip..skip + len as usize))
    }
}

impl Storage {
    /// Reads a range of a blob, from wherever its bytes are kept, and verifies them.
    pub fn read_blob(&self, range: BlobRange) -> Result<Bytes> {
        if range.len == 0 {
            return Ok(Bytes::new());
        }
        let reader = self.aliases.reader();
        if !reader.may_cover(range) {
            return self.data.read_blob(range);
        }
        let parts = aliases::resolve(range, |part| reader.next_alias(part))?;
        if let [only] = parts[..] {
            return self.data.read_blob(only);
        }
        let mut joined = buffer(range.len)?;
        let mut filled = 0;
        for part in parts {
            let bytes = self.data.read_blob(part)?;
            joined[filled..][..bytes.len()].copy_from_slice(&bytes);
            filled += bytes.len();
        }
        Ok(joined.into())
    }

    pub(super) fn verify_blob(&self, blob: Blob) -> Result<()> {
        (0..blob.len)
            .step_by(CHUNK as usize)
            .try_for_each(|at| self.read_blob(blob.range(at, CHUNK.min(blob.len - at))).map(drop))
    }

    /// Turns a host file that nothing will write to again into a blob, without copying it. Returns
    /// `None` if the disk cannot do that. The file is read once, for its checksums.
    ///
    /// The caller must hold a [`Guard`](super::Guard) until a record refers to the blob.
    pub fn adopt(&self, original: &Path, len: u64) -> Result<Option<Blob>> {
        self.check_writable()?;
        let sums_len = Blob { address: 0, len }.end() - len;
        self.space_budget.claim(sums_len)?;
        let Some([file, next]) = self.data.link(original, len, sums_len)? else { return Ok(None) };
        for offset in (0..len).step_by(CHUNK as usize) {
            let mut chunk = buffer(CHUNK.min(len - offset))?;
            file.read(&mut chunk, file.start + offset)?;
            let sums = Vec::from_iter(block_sums(file.start + offset, &chunk).flatten());
            next.file
                .write_at(&[&sums], offset / BLOCK * 4)
                .map_err(|cause| Error::disk(&next.name, cause))?;
        }
        let blob = Blob { address: file.start, len };
        self.data.queue_sync([file, next]);
        Ok(Some(blob))
    }
}

/// A large blob that is being written to a segment of its own, chunk by chunk, with no lock held.
pub(crate) struct LargeBlob {
    storage: Arc<Storage>,
    segment: Arc<Segment>,
    blob: Blob,
    finished: bool,
}

impl LargeBlob {
    pub fn new(storage: &Arc<Storage>, len: u64) -> Result<Self> {
        let segment = storage.data.reserve(Blob { address: 0, len }.end())?;
        let blob = Blob { address: segment.start, len };
        Ok(Self { storage: storage.clone(), segment, blob, finished: false })
    }

    /// Takes the whole content from `original` by reflink, and reads it once for its checksums.
    /// Returns `false` if the disk cannot do that.
    pub fn reflink(&self, original: &File) -> Result<bool> {
        if self.segment.file.reflink(original).is_err() {
            return Ok(false);
        }
        if self.segment.size()? != self.blob.len {
            self.segment.file.truncate(0).map_err(|e| Error::disk(&self.segment.name, e))?;
            return Ok(false);
        }
        for offset in (0..self.blob.len).step_by(CHUNK as usize) {
            let mut chunk = buffer(CHUNK.min(self.blob.len - offset))?;
            self.segment.read(&mut chunk, self.blob.address + offset)?;
            self.write_sums(offset, &chunk)?;
        }
        Ok(true)
    }

    /// Writes the chunk at `offset`, a multiple of [`CHUNK`]. Zeros become a hole.
    pub fn write(&self, offset: u64, chunk: &[u8]) -> Result<()> {
        if chunk.iter().any(|&byte| byte != 0) {
            self.storage.space_budget.claim(chunk.len() as u64)?;
            self.write_at(chunk, offset)?;
        }
        self.write_sums(offset, chunk)
    }

    fn write_sums(&self, offset: u64, chunk: &[u8]) -> Result<()> {
        let sums: Vec<u8> = block_sums(self.blob.address + offset, chunk).flatten().collect();
        self.write_at(&sums, self.blob.len + offset / BLOCK * 4)
    }

    fn write_at(&self, bytes: &[u8], position: u64) -> Result<()> {
        let segment = &self.segment;
        segment.file.write_at(&[bytes], position).map_err(|e| Error::disk(&segment.name, e))
    }

    /// Syncs the file here, so that the store's own sync never waits for it.
    pub fn finish(mut self) -> Result<Blob> {
        self.segment.file.sync().map_err(|e| Error::disk(&self.segment.name, e))?;
        self.finished = true;
        Ok(self.blob)
    }
}

impl Drop for LargeBlob {
    fn drop(&mut self) {
        if !self.finished {
            // A pin that filled the disk gives the space back at once.
            let _ = self.segment.file.truncate(0);
        }
    }
}
