//! Reads the entries of a zip or tar file in order. The `archive:` source and the built-in
//! shell's `tar` and `unzip` both use it.
//!
//! Names and link targets are passed on unchecked, so a caller that unpacks must refuse those
//! that lead out of its folder.

mod compression;
mod entry;
mod format;
mod tar;
mod zip;

use std::io::{self, BufReader, Read, Seek};

pub use self::{
    compression::{Compression, Decompressor, decompress},
    entry::{Entry, EntryKind, Ownership},
    format::Format,
};
pub(super) use self::{
    entry::DataLocation,
    tar::{Span, SparseMap},
    zip::{ZipData, ZipMethod},
};
use self::{tar::TarReader, zip::ZipReader};

trait Seekable: Read + Seek + Send {}

impl<T: Read + Seek + Send> Seekable for T {}

type Stream<'a> = Box<dyn Read + Send + 'a>;

pub(super) fn damaged(what: impl std::fmt::Display) -> io::Error {
    let message = format!("the archive is damaged or cut short ({what})");
    io::Error::new(io::ErrorKind::InvalidData, message)
}

/// Blames the archive for a failed read, unless the system reported the failure.
pub(super) fn read_failed(cause: io::Error) -> io::Error {
    if cause.raw_os_error().is_some() { cause } else { damaged(cause) }
}

/// An open archive. Its errors are phrased to follow the archive's name and a colon.
pub struct ArchiveReader<'a> {
    format: Format,
    entries: Entries<'a>,
}

enum Entries<'a> {
    Tar(Box<TarReader<'a>>),
    Zip(ZipReader<'a>),
}

impl<'a> ArchiveReader<'a> {
    /// Opens an archive that is in memory.
    pub fn from_bytes(bytes: &'a [u8]) -> io::Result<Self> {
        Self::new(io::Cursor::new(bytes))
    }

    /// Opens the archive that fills `file`, and tells its format from its content.
    pub fn new(file: impl Read + Seek + Send + 'a) -> io::Result<Self> {
        Self::with_filter(file, |stream| stream)
    }

    /// Like [`Self::new`], but the decompressed bytes of a compressed tar pass through `filter`.
    pub(super) fn with_filter(
        mut file: impl Read + Seek + Send + 'a,
        filter: impl FnOnce(Stream<'a>) -> Stream<'a>,
    ) -> io::Result<Self> {
        let start = format::read_start(&mut file)?;
        let format = Format::detect(&start);
        let entries = match format {
            Format::Tar => Entries::Tar(Box::new(TarReader::from_file(Box::new(file))?)),
            Format::CompressedTar(compression) => {
                let stream = filter(Box::new(decompress(compression, file)?));
                Entries::Tar(Box::new(TarReader::from_stream(stream)))
            }
            Format::Zip => {
                let zip = ZipReader::new(Box::new(BufReader::new(file)));
                Entries::Zip(zip.map_err(|cause| format::unreadable(&start, cause))?)
            }
        };
        Ok(Self { format, entries })
    }

    /// Returns the archive's format.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Moves to the next entry. The checksum of a compressed tar is verified by the call that
    /// returns `None`. Of several zip entries with one name, only the last is returned.
    pub fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        match &mut self.entries {
            Entries::Tar(tar) => tar.next_entry(),
            Entries::Zip(zip) => zip.next_entry(),
        }
    }

    /// Reads the content of the current entry, which is empty unless that is a file. It yields
    /// exactly [`Entry::size`] bytes or fails. Call it at most once for each entry.
    pub fn content(&mut self) -> io::Result<Box<dyn Read + '_>> {
        match &mut self.entries {
            Entries::Tar(tar) => Ok(tar.content()),
            Entries::Zip(zip) => zip.content(),
        }
    }

    /// Returns whether more entries follow a tar's end marker, as they do when two tars were joined
    /// with `cat`. Call it after the last entry. Like GNU tar, the reader does not return those
    /// entries.
    pub fn has_entries_after_end(&self) -> bool {
        matches!(&self.entries, Entries::Tar(tar) if tar.has_entries_after_end)
    }
}
