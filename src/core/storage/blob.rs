//! File content in the data heap: the bytes of one write or pin, then a CRC-32 for each block.

use std::{ops::Range, path::Path};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    Storage, aliases,
    frame::{checksum, seeded},
    heap::Heap,
};
use crate::{DataRanges, Error, ReadBuffer, Result};

pub(super) const BLOCK: u64 = 4096;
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

pub(super) fn buffer(len: u64) -> Result<ReadBuffer> {
    usize::try_from(len).ok().and_then(ReadBuffer::new).ok_or_else(|| Error::out_of_memory(len))
}

pub(super) fn block_sums(address: u64, bytes: &[u8]) -> impl Iterator<Item = [u8; 4]> {
    let addresses = (address..).step_by(BLOCK as usize);
    addresses.zip(bytes.chunks(BLOCK as usize)).map(|(at, block)| checksum(at, block).to_le_bytes())
}

/// Returns the checksums of `len` zeros at `address`, without going through their bytes.
pub(super) fn zero_sums(address: u64, len: u64) -> Vec<u8> {
    let zeros = [0; BLOCK as usize];
    let mut whole_block = crc32fast::Hasher::new();
    whole_block.update(&zeros);
    let sum = |offset: u64| {
        let mut hasher = seeded(address + offset);
        match len - offset {
            BLOCK.. => hasher.combine(&whole_block),
            rest => hasher.update(&zeros[..rest as usize]),
        }
        hasher.finalize().to_le_bytes()
    };
    (0..len).step_by(BLOCK as usize).flat_map(sum).collect()
}

/// The bytes of a new blob. The costly part of a long one's checksums is computed beforehand, so that
/// no lock is held for it.
pub(crate) struct NewBlob<'a> {
    pub bytes: &'a [u8],
    /// The checksum of each block without its address, or none for a short blob.
    unseeded: Vec<crc32fast::Hasher>,
}

/// Hashes a long blob by its checksums, so that its bytes are not read again.
impl std::hash::Hash for NewBlob<'_> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        if self.unseeded.is_empty() {
            state.write(self.bytes);
        }
        self.unseeded.iter().for_each(|block| state.write_u32(block.clone().finalize()));
    }
}

impl<'a> NewBlob<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let hash = |block: &[u8]| {
            let mut hasher = crc32fast::Hasher::new();
            hasher.update(block);
            hasher
        };
        let blocks = if bytes.len() as u64 > 16 * BLOCK { bytes } else { &[] };
        Self { bytes, unseeded: blocks.chunks(BLOCK as usize).map(hash).collect() }
    }

    fn sums(&self, address: u64) -> Vec<u8> {
        if self.unseeded.is_empty() {
            return Vec::from_iter(block_sums(address, self.bytes)).into_flattened();
        }
        let sum = |(address, block)| {
            let mut hasher = seeded(address);
            hasher.combine(block);
            hasher.finalize().to_le_bytes()
        };
        Vec::from_iter((address..).step_by(BLOCK as usize).zip(&self.unseeded).map(sum))
            .into_flattened()
    }
}

impl Heap {
    /// Returns the parts of `range` that may hold more than zeros, as offsets in its blob. A hole in
    /// the segment's file counts only if the checksums confirm it, because damage can make one too.
    fn data_ranges(&self, range: BlobRange) -> Result<DataRanges> {
        let blob = range.blob;
        let [blocks, _] = range.footprint();
        let len = blocks.end - blocks.start;
        let first = blocks.start - blob.address;
        let stored =
            self.segment(blob.address)?.data_ranges(blocks.start, len)?.aligned(BLOCK, len);
        let mut data = Vec::from_iter(stored.iter());
        for hole in stored.holes(len).chunks(CHUNK * 256) {
            let hole_len = hole.end - hole.start;
            let [_, sums] = blob.range(first + hole.start, hole_len).footprint();
            let mut found = buffer(sums.end - sums.start)?;
            self.segment(sums.start)?.read(&mut found, sums.start)?;
            if *found != zero_sums(blocks.start + hole.start, hole_len) {
                data.push(hole);
            }
        }
        let in_blob = DataRanges::from_iter(data.iter().map(|it| first + it.start..first + it.end));
        Ok(in_blob.within(range.offset..range.offset + range.len))
    }

    pub(super) fn write_blob(&self, new: &NewBlob<'_>) -> Result<Blob> {
        let range = self.append(new.bytes, |address| Ok(new.sums(address)))?;
        Ok(Blob { address: range.start, len: new.bytes.len() as u64 })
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

    /// Returns the parts of `range` that may hold more than zeros, counted from its start. Only the
    /// pin of a sparse file has others.
    pub fn data_ranges(&self, range: BlobRange) -> Result<DataRanges> {
        if range.len <= CHUNK {
            return Ok(DataRanges::whole(range.len));
        }
        let reader = self.aliases.reader();
        let mut ranges = Vec::new();
        let mut start = 0;
        for part in aliases::resolve(range, |part| reader.next_alias(part))? {
            let position = |offset| start + (offset - part.offset);
            let found = self.data.data_ranges(part)?;
            ranges.extend(found.iter().map(|it| position(it.start)..position(it.end)));
            start += part.len;
        }
        Ok(ranges.into_iter().collect())
    }

    pub(super) fn verify_blob(&self, blob: Blob) -> Result<()> {
        let verify = |it: Range<u64>| self.read_blob(blob.range(it.start, it.end - it.start));
        self.data_ranges(blob.range(0, blob.len))?
            .chunks(CHUNK)
            .try_for_each(|it| verify(it).map(drop))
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
