//! Room to read into. Large buffers are used again, since clearing a new one, and the kernel's
//! finding pages for it, cost more than the read.

use std::ops::{Deref, DerefMut};

use bytes::Bytes;
use parking_lot::Mutex;

/// The lengths that are worth it. The longest holds 1 MiB of content with its checksums.
const REUSED: std::ops::RangeInclusive<usize> = 512 << 10..=(1 << 20) + (16 << 10);
const MAX_SPARE: usize = 8;
/// A long buffer starts at a page. glibc's would start 16 bytes after one, where a kernel on AMD's
/// Zen 3 copies into it seven times more slowly.
const PAGE: usize = 4096;
const LONG: usize = 64 << 10;

/// Never waited for: in the child of a fork, it may be locked for good.
static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

/// Bytes that may be those of an earlier read, so that all of them must be overwritten.
pub struct ReadBuffer {
    room: Vec<u8>,
    start: usize,
    len: usize,
}

impl ReadBuffer {
    /// `None` if there is not so much memory.
    pub fn new(len: usize) -> Option<Self> {
        let slack = if len >= LONG { PAGE } else { 0 };
        let size = slack.checked_add(if REUSED.contains(&len) { *REUSED.end() } else { len })?;
        let spare = || SPARE.try_lock()?.pop();
        let mut room = REUSED.contains(&len).then(spare).flatten().unwrap_or_default();
        room.try_reserve_exact(size - room.len()).ok()?;
        room.resize(size, 0);
        let start = if slack > 0 { room.as_ptr().addr().wrapping_neg() % PAGE } else { 0 };
        Some(Self { room, start, len })
    }
}

impl Drop for ReadBuffer {
    fn drop(&mut self) {
        if REUSED.contains(&self.len)
            && let Some(mut spare) = SPARE.try_lock().filter(|it| it.len() < MAX_SPARE)
        {
            spare.push(std::mem::take(&mut self.room));
        }
    }
}

impl Deref for ReadBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.room[self.start..][..self.len]
    }
}

impl DerefMut for ReadBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.room[self.start..][..self.len]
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
            false => std::mem::take(&mut buffer.room).into(),
        }
    }
}

#[test]
fn bytes_that_are_held_are_not_lent_again() {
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
