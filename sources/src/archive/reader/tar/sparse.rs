//! Sparse files, in the old GNU format and in GNU's pax formats 0.0, 0.1 and 1.0.

use std::io;

use serde::{Deserialize, Serialize};
use tar::{GnuExtSparseHeader, GnuHeader, GnuSparseHeader};

use super::{
    MAX_METADATA,
    header::unsigned,
    input::Input,
    pax::{Records, decimal},
};
use crate::archive::reader::damaged;

/// Says which parts of a file are stored. They are stored in order, with nothing between them.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::archive) struct SparseMap {
    regions: Vec<Region>,
    /// The length of the file, with its holes.
    pub size: u64,
}

#[derive(Debug, Serialize, Deserialize)]
struct Region {
    start: u64,
    end: u64,
    /// How many stored bytes come before it.
    stored_at: u64,
}

/// A stretch of a file that is either all stored or all a hole.
pub(in crate::archive) struct Span {
    pub len: u64,
    /// Its offset in the stored bytes, or `None` for a hole.
    pub stored_at: Option<u64>,
}

fn malformed() -> io::Error {
    damaged("the map of a sparse file is malformed")
}

impl SparseMap {
    /// Returns the map of a file without holes.
    pub(super) fn dense(size: u64) -> Self {
        Self { regions: vec![Region { start: 0, end: size, stored_at: 0 }], size }
    }

    /// Builds a map from `numbers`, which holds the offset and the length of each region in turn.
    /// The regions must fit into the file's `size` and into the `stored` bytes.
    fn new(numbers: &[u64], size: u64, stored: u64) -> io::Result<Self> {
        let (pairs, []) = numbers.as_chunks() else { return Err(malformed()) };
        let mut regions: Vec<Region> = Vec::new();
        let mut stored_at = 0;
        for &[start, len] in pairs.iter().filter(|[_, len]| *len > 0) {
            let end = start.checked_add(len).ok_or_else(malformed)?;
            if end > size || regions.last().is_some_and(|last| start < last.end) {
                return Err(malformed());
            }
            regions.push(Region { start, end, stored_at });
            stored_at += len;
        }
        if stored_at > stored {
            return Err(malformed());
        }
        Ok(Self { regions, size })
    }

    /// Returns the longest span that starts at `offset`. It is empty at the end of the file.
    pub fn span_at(&self, offset: u64) -> Span {
        let next = self.regions.partition_point(|region| region.end <= offset);
        match self.regions.get(next) {
            Some(region) if region.start <= offset => Span {
                len: region.end - offset,
                stored_at: Some(region.stored_at + (offset - region.start)),
            },
            Some(region) => Span { len: region.start - offset, stored_at: None },
            None => Span { len: self.size.saturating_sub(offset), stored_at: None },
        }
    }
}

/// Reads a map that starts in the header and goes on in the blocks after it. Those blocks do not
/// count towards the `stored` size.
pub(super) fn read_old_gnu(
    header: &GnuHeader,
    input: &mut Input<'_>,
    stored: u64,
) -> io::Result<SparseMap> {
    let mut numbers = Vec::new();
    let mut add = |slots: &[GnuSparseHeader]| {
        for slot in slots.iter().take_while(|slot| !slot.is_empty()) {
            numbers.push(unsigned(&slot.offset).ok_or_else(malformed)?);
            numbers.push(unsigned(&slot.numbytes).ok_or_else(malformed)?);
        }
        Ok::<_, io::Error>(())
    };
    add(&header.sparse)?;
    let start = input.offset();
    let mut is_extended = header.isextended != [0];
    while is_extended {
        check_length(input.offset() - start)?;
        let mut block = GnuExtSparseHeader::new();
        *block.as_mut_bytes() = input.read_block()?;
        add(&block.sparse)?;
        is_extended = block.isextended != [0];
    }
    SparseMap::new(&numbers, unsigned(&header.realsize).ok_or_else(malformed)?, stored)
}

/// Returns whether the records describe a sparse file in a format that is newer than 1.0.
pub(super) fn has_unknown_version(records: &Records) -> bool {
    let version = (records.get("GNU.sparse.major"), records.get("GNU.sparse.minor"));
    !matches!(version, (None | Some(b"0"), _) | (Some(b"1"), None | Some(b"0")))
}

/// Reads the map of an entry whose records say that it is sparse. In format 1.0 the map is the
/// first part of the `stored` bytes.
pub(super) fn read_pax(
    records: &Records,
    input: &mut Input<'_>,
    stored: u64,
) -> io::Result<Option<SparseMap>> {
    let size = records.number("GNU.sparse.realsize")?.or(records.number("GNU.sparse.size")?);
    let start = input.offset();
    let numbers = if records.get("GNU.sparse.major") == Some(b"1") {
        read_lines(input)?
    } else if let Some(list) = records.get("GNU.sparse.map") {
        let numbers = list.split(|&byte| byte == b',').map(decimal);
        numbers.collect::<Option<_>>().ok_or_else(malformed)?
    } else if size.is_some() || !records.sparse_numbers.is_empty() {
        records.sparse_numbers.clone()
    } else {
        return Ok(None);
    };
    let stored = stored.checked_sub(input.offset() - start).ok_or_else(malformed)?;
    SparseMap::new(&numbers, size.ok_or_else(malformed)?, stored).map(Some)
}

/// Reads the map of format 1.0: one line with the count of regions, then two for each region,
/// padded to a whole block.
fn read_lines(input: &mut Input<'_>) -> io::Result<Vec<u64>> {
    let start = input.offset();
    let mut numbers: Vec<u64> = Vec::new();
    let mut line = Vec::new();
    loop {
        check_length(input.offset() - start)?;
        for byte in input.read_block()? {
            if byte != b'\n' {
                line.push(byte);
                continue;
            }
            numbers.push(decimal(&line).ok_or_else(malformed)?);
            line.clear();
            if numbers[0].checked_mul(2) == Some(numbers.len() as u64 - 1) {
                return Ok(numbers.split_off(1));
            }
        }
    }
}

fn check_length(map_len: u64) -> io::Result<()> {
    if map_len > MAX_METADATA { Err(super::too_much_metadata()) } else { Ok(()) }
}
