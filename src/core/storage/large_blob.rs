//! Writes a blob that has a segment of its own, so that it can be a reflink or have holes.

use std::{fs::File, sync::Arc};

use super::{
    Storage,
    blob::{BLOCK, Blob, CHUNK, block_sums, buffer, zero_sums},
    segment::Segment,
};
use crate::{DataRanges, Error, Result, is_all_zero};

/// A large blob that is being written, chunk by chunk, with no lock held.
pub(crate) struct LargeBlob {
    storage: Arc<Storage>,
    segment: Arc<Segment>,
    blob: Blob,
    /// The whole blocks that must be written. The rest is zeros.
    pub data: DataRanges,
    finished: bool,
}

impl LargeBlob {
    /// Begins a blob of `len` bytes, which are zeros outside `data`.
    pub fn new(storage: &Arc<Storage>, len: u64, data: &DataRanges) -> Result<Self> {
        let segment = storage.data.reserve(Blob { address: 0, len }.end())?;
        let blob = Blob { address: segment.start, len };
        let data = data.aligned(BLOCK, len);
        Ok(Self { storage: storage.clone(), segment, blob, data, finished: false })
    }

    /// Takes the whole content from `original` by reflink, and reads its data once for the
    /// checksums. Returns `false` if the disk cannot do that.
    pub fn reflink(&self, original: &File) -> Result<bool> {
        if self.segment.file.reflink(original).is_err() {
            return Ok(false);
        }
        if self.segment.size()? != self.blob.len {
            self.segment.file.truncate(0).map_err(|e| Error::disk(&self.segment.name, e))?;
            return Ok(false);
        }
        for range in self.data.chunks(CHUNK) {
            let mut chunk = buffer(range.end - range.start)?;
            self.segment.read(&mut chunk, self.blob.address + range.start)?;
            self.write_sums(range.start, &chunk)?;
        }
        Ok(true)
    }

    /// Writes one of the chunks of [`Self::data`]. Zeros become a hole.
    pub fn write(&self, offset: u64, chunk: &[u8]) -> Result<()> {
        if !is_all_zero(chunk) {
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

    /// Writes the checksums of the holes. It syncs the file too, so that the store's own sync never
    /// waits for it.
    pub fn finish(mut self) -> Result<Blob> {
        for hole in self.data.holes(self.blob.len).chunks(CHUNK * 256) {
            let sums = zero_sums(self.blob.address + hole.start, hole.end - hole.start);
            self.storage.space_budget.claim(sums.len() as u64)?;
            self.write_at(&sums, self.blob.len + hole.start / BLOCK * 4)?;
        }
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
