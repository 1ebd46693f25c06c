//! The entries of a tar file.
//!
//! The `tar` crate supplies the layout of headers. Its iterator is not used, because it refuses
//! repeated extension headers, skips the size of a directory as content, and cannot read pax
//! sparse files or pax values with a newline.

mod extensions;
mod header;
mod input;
mod pax;
mod sparse;

use std::{
    io::{self, Read},
    sync::Arc,
};

use sandfs_core::is_all_zero;
use tar::Header;

pub(super) use self::header::{BLOCK, resembles_tar, starts_with_header};
pub(in crate::archive) use self::sparse::{Span, SparseMap};
use self::{
    extensions::{Extensions, header_size},
    header::until_nul,
    input::Input,
    pax::Records,
};
use super::{DataLocation, Entry, EntryKind, Seekable, Stream, damaged};

/// The most bytes that one entry's extension headers, or its sparse map, may take.
const MAX_METADATA: u64 = 64 << 20;

fn too_much_metadata() -> io::Error {
    let limit = MAX_METADATA >> 20;
    let message = format!("an entry has over {limit} MiB of headers; unpack the archive first");
    io::Error::new(io::ErrorKind::InvalidData, message)
}

fn cut_short() -> io::Error {
    damaged("it ends inside an entry")
}

fn not_tar() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is not a tar or zip file")
}

/// Rounds `offset` up to the next block boundary.
fn padded(offset: u64) -> u64 {
    offset.checked_next_multiple_of(BLOCK).unwrap_or(u64::MAX)
}

pub(super) struct TarReader<'a> {
    input: Input<'a>,
    is_compressed: bool,
    /// The records of the global pax headers so far.
    global: Records,
    /// Where the stored bytes of the current entry end.
    content_end: u64,
    /// Where they would end, if the current entry is a directory, link or special file with a
    /// size. Most programs that write such a size store nothing for it, but some do. So the size
    /// is skipped only if no header follows at once.
    possible_content_end: Option<u64>,
    /// The layout of the current file, until it is read.
    unread: Option<Arc<SparseMap>>,
    has_ended: bool,
    pub has_entries_after_end: bool,
}

impl<'a> TarReader<'a> {
    pub fn from_file(file: Box<dyn Seekable + 'a>) -> io::Result<Self> {
        Ok(Self::new(Input::from_file(file)?, false))
    }

    pub fn from_stream(decompressed: Stream<'a>) -> Self {
        Self::new(Input::from_stream(decompressed), true)
    }

    fn new(input: Input<'a>, is_compressed: bool) -> Self {
        Self {
            input,
            is_compressed,
            global: Records::default(),
            content_end: 0,
            possible_content_end: None,
            unread: None,
            has_ended: false,
            has_entries_after_end: false,
        }
    }

    pub fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        self.unread = None;
        let mut extensions = Extensions::default();
        let mut budget = MAX_METADATA;
        let mut expects_entry = false;
        while let Some(header) = self.next_header()? {
            let flag = header.as_old().linkflag[0];
            // `X` is Solaris's form of `x`.
            if matches!(flag, b'x' | b'X' | b'g' | b'L' | b'K') {
                let data = self.read_extension(&header, &mut budget)?;
                match flag {
                    b'g' => self.global.add(&data)?,
                    b'L' => extensions.long_name = Some(until_nul(&data).into()),
                    b'K' => extensions.long_link = Some(until_nul(&data).into()),
                    _ => extensions.records.add(&data)?,
                }
                expects_entry |= flag != b'g';
            } else if flag == b'V' {
                // A volume label is not a file.
                self.content_end = self.input.offset().saturating_add(header_size(&header)?);
                extensions = Extensions::default();
                expects_entry = false;
            } else {
                extensions.records.inherit(&self.global);
                return self.read_entry(&header, &extensions).map(Some);
            }
        }
        if expects_entry {
            return Err(damaged("an extended header has no entry after it"));
        }
        Ok(None)
    }

    /// Skips what is left of the current entry, and reads the header after it.
    fn next_header(&mut self) -> io::Result<Option<Header>> {
        if self.has_ended {
            return Ok(None);
        }
        self.input.skip_to(padded(self.content_end))?;
        if self.input.offset() < self.content_end {
            return Err(cut_short());
        }
        let mut offset = self.input.offset();
        let mut block = self.input.read_up_to(BLOCK)?;
        if let Some(end) = self.possible_content_end.take()
            && !starts_with_header(&block)
        {
            self.input.skip_to(padded(end))?;
            if self.input.offset() < end && !is_all_zero(&block) {
                return Err(cut_short());
            }
            offset = self.input.offset();
            block = self.input.read_up_to(BLOCK)?;
        }
        if let Some(header) = header::parse(&block) {
            self.content_end = self.input.offset();
            Ok(Some(header.clone()))
        } else if is_all_zero(&block) {
            self.finish(offset)?;
            Ok(None)
        } else if offset == 0 && !resembles_tar(&block) {
            // A damaged stream can decompress to anything. Reading to its end verifies its
            // checksum, so that damage is reported as such.
            self.input.skip_to(u64::MAX)?;
            let message = "it is compressed, but what it holds is not a tar file";
            Err(io::Error::new(io::ErrorKind::InvalidData, message))
        } else if block.len() < BLOCK as usize {
            Err(damaged("it ends inside a header"))
        } else {
            Err(damaged(format!("the header at byte {offset} fails its checksum")))
        }
    }

    /// Looks at what follows the end marker at `offset`. Old programs leave garbage there.
    fn finish(&mut self, offset: u64) -> io::Result<()> {
        self.has_ended = true;
        let after = loop {
            let block = self.input.read_up_to(BLOCK)?;
            if block.is_empty() || !is_all_zero(&block) {
                break block;
            }
        };
        self.has_entries_after_end = starts_with_header(&after);
        let is_within_first_record = self.input.offset() <= 20 * BLOCK;
        if offset == 0
            && !after.is_empty()
            && !self.has_entries_after_end
            && !is_within_first_record
        {
            // Disk images start with zeros too.
            return Err(not_tar());
        }
        if self.is_compressed {
            // The checksum of the whole stream comes last.
            self.input.skip_to(u64::MAX)?;
        }
        Ok(())
    }

    fn read_extension(&mut self, header: &Header, budget: &mut u64) -> io::Result<Vec<u8>> {
        let size = header_size(header)?;
        *budget = budget.checked_sub(size).ok_or_else(too_much_metadata)?;
        let data = self.input.read_up_to(size)?;
        if (data.len() as u64) < size {
            return Err(damaged("it ends inside a header"));
        }
        self.content_end = self.input.offset();
        Ok(data)
    }

    fn read_entry(&mut self, header: &Header, extensions: &Extensions) -> io::Result<Entry> {
        let mut entry = extensions.describe(header, self.input.offset());
        let stored = extensions.stored_size(header)?;
        let flag = header.as_old().linkflag[0];
        self.content_end = self.input.offset().saturating_add(stored);
        match entry.kind {
            EntryKind::File => {}
            EntryKind::Unsupported(_) => return Ok(entry),
            // An incremental backup stores a directory's listing.
            EntryKind::Dir if flag == b'D' => return Ok(entry),
            _ => {
                self.possible_content_end = (stored > 0).then_some(self.content_end);
                self.content_end = self.input.offset();
                return Ok(entry);
            }
        }
        let sparse = match header.as_gnu() {
            Some(header) if flag == b'S' => {
                let map = sparse::read_old_gnu(header, &mut self.input, stored)?;
                self.content_end = self.input.offset().saturating_add(stored);
                Some(map)
            }
            _ => sparse::read_pax(&extensions.records, &mut self.input, stored)?,
        };
        let start = self.input.offset();
        let (map, location) = match sparse.map(Arc::new) {
            Some(map) => (map.clone(), DataLocation::Sparse(start, map)),
            None => (Arc::new(SparseMap::dense(stored)), DataLocation::Tar(start)),
        };
        entry.size = map.size;
        entry.location = location;
        self.unread = Some(map);
        Ok(entry)
    }

    pub fn content(&mut self) -> Box<dyn Read + '_> {
        match self.unread.take() {
            Some(map) => Box::new(FileReader { input: &mut self.input, map, offset: 0 }),
            None => Box::new(io::empty()),
        }
    }
}

/// Reads one file from its start, with zeros for its holes.
struct FileReader<R> {
    input: R,
    map: Arc<SparseMap>,
    offset: u64,
}

impl<R: Read> Read for FileReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let span = self.map.span_at(self.offset);
        if span.len == 0 || buffer.is_empty() {
            return Ok(0);
        }
        let len = match span.stored_at {
            Some(_) => (&mut self.input).take(span.len).read(buffer)?,
            None => io::repeat(0).take(span.len).read(buffer)?,
        };
        if len == 0 {
            return Err(cut_short());
        }
        self.offset += len as u64;
        Ok(len)
    }
}
