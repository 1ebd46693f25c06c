//! Reads a range of a file that may be written meanwhile, so that all bytes are of one version.

use std::{io, path::Path, time::Duration};

use bytes::Bytes;
use sandfs_core::{ReadBuffer, SourceMeta, Timestamp};

use super::host;

/// How often a read is tried while the file keeps changing.
const ATTEMPTS: usize = 8;
/// The most bytes that are copied on the caller's thread.
const INLINE_LIMIT: usize = 1 << 20;
/// The longest tick of the clock that a kernel stamps files with.
const TICK: Duration = Duration::from_millis(10);

/// Reads the range if all of it is in the kernel's cache. It never waits.
pub(super) fn cached(path: &Path, offset: u64, len: usize) -> Option<(Bytes, SourceMeta)> {
    let (file, meta) = host::open_file_cached(path)?;
    let len = available(&meta, offset, len);
    if len > INLINE_LIMIT || racy_time_left(&meta).is_some() {
        return None;
    }
    let mut buffer = ReadBuffer::new(len)?;
    let is_complete = host::read_cached(&file, &mut buffer, offset);
    (is_complete && host::describe(&file).ok()?.version == meta.version)
        .then(|| (buffer.into(), meta))
}

/// Reads the range, and starts again if the file changed during the read.
pub(super) fn blocking(path: &Path, offset: u64, len: usize) -> io::Result<(Bytes, SourceMeta)> {
    for attempt in 0..ATTEMPTS {
        let (file, meta) = host::open_file(path)?;
        // Only the first attempt waits, or a log that grows all the time could never be read.
        if attempt == 0
            && let Some(wait) = racy_time_left(&meta)
        {
            std::thread::sleep(wait);
        }
        let len = available(&meta, offset, len);
        let mut buffer = ReadBuffer::new(len).ok_or(io::ErrorKind::OutOfMemory)?;
        let outcome = host::read_exact(&file, &mut buffer, offset);
        if host::describe(&file)?.version == meta.version {
            return outcome.map(|()| (buffer.into(), meta));
        }
    }
    let message = "it keeps changing while it is read; try again once its writer pauses";
    Err(io::Error::new(io::ErrorKind::ResourceBusy, message))
}

/// Reads the whole file, if it still is the version that `listed` describes. Blocks.
pub(crate) fn read_version(path: &Path, listed: &SourceMeta) -> Option<Bytes> {
    let (bytes, meta) = blocking(path, 0, usize::try_from(listed.size).ok()?).ok()?;
    (meta.version == listed.version).then_some(bytes)
}

/// Returns how many of the `len` bytes at `offset` the file has.
fn available(meta: &SourceMeta, offset: u64, len: usize) -> usize {
    meta.size.saturating_sub(offset).min(len as u64) as usize
}

/// Returns how much longer the file is racy, if it is. During that time another write could get the
/// same ctime as the last one, and so go unnoticed.
fn racy_time_left(meta: &SourceMeta) -> Option<Duration> {
    let age = u64::try_from(Timestamp::now().0.checked_sub(meta.ctime.0)?).ok()?;
    TICK.checked_sub(Duration::from_nanos(age))
}
