//! Buffers to read into. Large buffers are reused, because zeroing a new one and faulting its pages
//! in cost more than the read.

use std::ops::{Deref, DerefMut};

use bytes::Bytes;
use parking_lot::Mutex;

/// The lengths for which buffers are reused. The longest holds 1 MiB of content with its checksums.
const REUSED: std::ops::RangeInclusive<usize> = 512 << 10..=(1 << 20) + (16 << 10);
const MAX_SPARE: usize = 8;
/// A long buffer is aligned to a page. glibc's would start 16 bytes after one, where a kernel on
/// AMD's Zen 3 copies into it seven times more slowly.
const PAGE: usize = 4096;
/// The length from which a buffer counts as long.
const LONG: usize = 64 << 10;

/// The buffers that wait to be reused. Nobody waits for this lock, because it may stay locked
/// forever in the child of a `fork(2)`.
static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

/// A buffer that may still hold the bytes of an earlier read, so its user must overwrite all of it.
pub struct ReadBuffer {
    bytes: Vec<u8>,
    start: usize,
    len: usize,
}

impl ReadBuffer {
    /// Returns a buffer of `len` bytes, or `None` if there is not enough memory.
    pub fn new(len: usize) -> Option<Self> {
        let slack = if len >= LONG { PAGE } else { 0 };
        let size = slack.checked_add(if REUSED.contains(&len) { *REUSED.end() } else { len })?;
        let spare = || SPARE.try_lock()?.pop();
        let mut bytes = REUSED.contains(&len).then(spare).flatten().unwrap_or_default();
        bytes.try_reserve_exact(size - bytes.len()).ok()?;
        bytes.resize(size, 0);
        let start = if slack > 0 { bytes.as_ptr().addr().wrapping_neg() % PAGE } else { 0 };
        Some(Self { bytes, start, len })
    }
}

impl Drop for ReadBuffer {
    fn drop(&mut self) {
        if REUSED.contains(&self.len)
            && let Some(mut spare) = SPARE.try_lock().filter(|it| it.len() < MAX_SPARE)
        {
            spare.push(std::mem::take(&mut self.bytes));
        }
    }
}

impl Deref for ReadBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..][..self.len]
    }
}

impl DerefMut for ReadBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..][..self.len]
    }
}

impl AsRef<[u8]> for ReadBuffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl From<ReadBuffer> for Bytes {
    fn from(mut buffer: ReadBuffer) -> Self {
        match buffer.len >= LONG {
            true => Self::from_owner(buffer),
            false => std::mem::take(&mut buffer.bytes).into(),
        }
    }
}

#[test]
fn a_buffer_in_use_is_not_reused() {
    let filled = |len: usize, byte: u8| {
        let mut buffer = ReadBuffer::new(len).unwrap();
        buffer.fill(byte);
        Bytes::from(buffer)
    };
    for len in [0, 1, LONG, *REUSED.start(), 1 << 20, *REUSED.end(), REUSED.end() + 1] {
        let held = filled(len, 1).slice(..);
        (0..2 * MAX_SPARE).for_each(|_| assert!(filled(len, 2) == vec![2; len]));
        assert!(held == vec![1; len]);
        assert!(len < LONG || held.as_ptr().addr().is_multiple_of(PAGE));
    }
    assert!([usize::MAX, usize::MAX / 2].map(ReadBuffer::new).iter().all(Option::is_none));
}
