//! One file of a heap: as it was appended, or packed down to its live ranges.

use std::{ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    disk::{Disk, DiskFile},
    frame,
};
use crate::{DataRanges, Error, Result, is_all_zero};

/// Addresses that a packed segment still holds. Their bytes follow each other in the file.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Run {
    address: u64,
    len: u64,
    position: u64,
}

/// One file of a heap, which holds the addresses from `start` on.
pub(super) struct Segment {
    pub name: String,
    pub start: u64,
    pub file: Arc<dyn DiskFile>,
    /// The ranges that a packed segment holds. In a plain one, an address is at `address - start`.
    runs: Option<Vec<Run>>,
}

/// A read buffer for going backwards through a chain of records. It grows while the records lie
/// close together, so that a long chain takes few reads.
#[derive(Default)]
pub(crate) struct ReadWindow {
    segment: Option<Arc<Segment>>,
    position: u64,
    bytes: Vec<u8>,
}

impl ReadWindow {
    const SIZES: Range<u64> = 16 << 10..1 << 20;

    pub(super) fn read(&mut self, segment: &Arc<Segment>, address: u64, len: u64) -> Result<&[u8]> {
        let start = segment.position(address, len)?;
        let end = start + len;
        let held = self.bytes.len() as u64;
        let is_same = self.segment.as_ref().is_some_and(|ours| Arc::ptr_eq(ours, segment));
        if !is_same || start < self.position || end > self.position + held {
            let is_local = is_same && start.abs_diff(self.position) < held;
            let size = if is_local { held * 4 } else { 0 };
            let size = size.clamp(Self::SIZES.start, Self::SIZES.end);
            // A bad sector under the records of other chains must not fail this one.
            self.fill(segment, start.min(end.saturating_sub(size))..end)
                .or_else(|_| self.fill(segment, start..end))?;
        }
        Ok(&self.bytes[(start - self.position) as usize..][..len as usize])
    }

    fn fill(&mut self, segment: &Arc<Segment>, positions: Range<u64>) -> Result<()> {
        let mut bytes = vec![0; (positions.end - positions.start) as usize];
        segment.read_file(&mut bytes, positions.start)?;
        *self = Self { segment: Some(segment.clone()), position: positions.start, bytes };
        Ok(())
    }
}

impl Segment {
    pub fn plain(name: String, start: u64, file: Arc<dyn DiskFile>) -> Self {
        Self { name, start, file, runs: None }
    }

    /// Opens a packed segment. Its file holds the runs, their table twice, and the table's length
    /// twice. The table serves many workspaces, so one damaged byte must not lose it.
    pub fn packed(name: String, start: u64, file: Arc<dyn DiskFile>) -> Result<Self> {
        let mut segment = Self::plain(name, start, file);
        let footer = segment.size()?.saturating_sub(16);
        let mut lengths = [[0; 8]; 2];
        segment.read_file(lengths.as_flattened_mut(), footer)?;
        for (len, copy) in lengths.into_iter().flat_map(|len| [(len, 1), (len, 2)]) {
            let len = u64::from_le_bytes(len);
            let Some(position) = footer.checked_sub(len.saturating_mul(copy)) else { continue };
            let mut table = vec![0; len as usize];
            segment.read_file(&mut table, position)?;
            segment.runs = frame::open(start, &table);
            if segment.runs.is_some() {
                return Ok(segment);
            }
        }
        Err(Error::damaged(format_args!("the table of {} fails its checksum", segment.name)))
    }

    pub fn size(&self) -> Result<u64> {
        self.file.size().map_err(|cause| Error::disk(&self.name, cause))
    }

    /// Returns how many addresses the file holds.
    pub fn held(&self) -> Result<u64> {
        match &self.runs {
            Some(runs) => Ok(runs.iter().map(|run| run.len).sum()),
            None => self.size(),
        }
    }

    /// Returns the parts of `len` addresses that are not holes in the file, counted from `address`.
    pub fn data_ranges(&self, address: u64, len: u64) -> Result<DataRanges> {
        let start = self.position(address, len)?;
        let found = self.file.data_ranges(start + len).within(start..start + len);
        Ok(found.iter().map(|range| range.start - start..range.end - start).collect())
    }

    pub fn read(&self, buffer: &mut [u8], address: u64) -> Result<()> {
        self.read_file(buffer, self.position(address, buffer.len() as u64)?)
    }

    fn read_file(&self, buffer: &mut [u8], position: u64) -> Result<()> {
        self.file.read_at(buffer, position).map_err(|cause| Error::disk(&self.name, cause))
    }

    /// Translates a range of addresses to its offset in the file.
    fn position(&self, address: u64, len: u64) -> Result<u64> {
        let Some(runs) = &self.runs else { return Ok(address - self.start) };
        runs[..runs.partition_point(|run| run.address <= address)]
            .last()
            .filter(|run| address + len <= run.address + run.len)
            .map(|run| run.position + (address - run.address))
            .ok_or_else(|| Error::damaged(format_args!("{} lacks {address:#x}", self.name)))
    }

    /// Writes the sorted ranges `live` to the file `name` as a packed segment, durably.
    pub fn pack_into(&self, disk: &dyn Disk, name: &str, live: &[Range<u64>]) -> Result<()> {
        const BATCH: usize = 1 << 20;
        let failed = |cause| Error::disk(name, cause);
        let file = disk.create(name).map_err(failed)?;
        let mut runs = Vec::new();
        let mut batch = Vec::new();
        let mut written = 0;
        for range in live {
            let position = written + batch.len() as u64;
            runs.push(Run { address: range.start, len: range.end - range.start, position });
            for address in range.clone().step_by(BATCH) {
                let filled = batch.len();
                batch.resize(filled + (range.end - address).min(BATCH as u64) as usize, 0);
                self.read(&mut batch[filled..], address)?;
                if batch.len() >= BATCH {
                    if !is_all_zero(&batch) {
                        file.write_at(&[&batch], written).map_err(failed)?;
                    }
                    written += batch.len() as u64;
                    batch.clear();
                }
            }
        }
        let table = frame::encode(self.start, &runs)?;
        let len = (table.len() as u64).to_le_bytes();
        file.write_at(&[&batch, &table, &table, &len, &len], written).map_err(failed)?;
        file.sync().map_err(failed)
    }

    /// Frees the blocks between the sorted ranges `live`, where the disk can. That needs no free
    /// space.
    pub fn punch_around(&self, live: &[Range<u64>]) -> Result<()> {
        let mut from = 0;
        let punch = |from: u64, to: u64| {
            let blocks = from.next_multiple_of(4096)..to / 4096 * 4096;
            if !blocks.is_empty() {
                let _ = self.file.punch(blocks);
            }
        };
        for range in live {
            let len = range.end - range.start;
            let position = self.position(range.start, len)?;
            punch(from, position);
            from = position + len;
        }
        punch(from, self.held()?);
        Ok(())
    }
}
