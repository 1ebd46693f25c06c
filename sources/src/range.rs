//! The byte range that a read covers.

use std::ops::Range;

/// Returns the part of `len` bytes at `offset` that lies within a file of `size` bytes.
pub(crate) fn clamp_range(size: u64, offset: u64, len: usize) -> Range<u64> {
    offset.min(size)..offset.saturating_add(len as u64).min(size)
}
