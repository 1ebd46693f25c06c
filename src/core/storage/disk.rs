//! The traits that all of the store's file I/O goes through, so that tests can inject failures and
//! power cuts.

use std::{fs::File, io, ops::Range, path::Path, sync::Arc};

use crate::DataRanges;

/// One flat folder of files.
///
/// What a call wrote survives the process at once. It survives a power cut only after
/// [`DiskFile::sync`], and a new, renamed or removed name only after [`Disk::sync_names`].
pub trait Disk: Send + Sync + 'static {
    /// Opens an existing file.
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;
    /// Makes an empty file, or empties the one that has this name.
    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;
    /// Renames a file, and replaces `to` atomically.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Removes a name. Handles that are open go on working.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Lists all names.
    fn list(&self) -> io::Result<Vec<String>>;
    /// Makes the present names durable.
    fn sync_names(&self) -> io::Result<()>;
    /// Returns the size and the free space of the underlying disk.
    fn space(&self) -> io::Result<Space>;

    /// Hard-links a host file under a name that is free, and opens it for reading.
    fn link(&self, _name: &str, _original: &Path) -> io::Result<Arc<dyn DiskFile>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// An open file of a [`Disk`].
pub trait DiskFile: Send + Sync {
    /// Fills `buffer`, or fails with [`io::ErrorKind::UnexpectedEof`].
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    /// Writes all `parts`, one after the other. After a failure any prefix may be written.
    fn write_at(&self, parts: &[&[u8]], offset: u64) -> io::Result<()>;
    /// Returns the file's length.
    fn size(&self) -> io::Result<u64>;
    /// Truncates the file.
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Makes the content durable.
    fn sync(&self) -> io::Result<()>;

    /// Gives the space of a range back without changing the length.
    fn punch(&self, _range: Range<u64>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Returns the ranges among its first `size` bytes that are not holes.
    #[doc(hidden)]
    fn data_ranges(&self, size: u64) -> DataRanges {
        DataRanges::whole(size)
    }

    /// Makes this empty file share all blocks of `original`.
    fn reflink(&self, _original: &File) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// The size and the free space of a disk, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Space {
    /// Its size.
    pub total: u64,
    /// What this process may still fill.
    pub free: u64,
}
