//! The bytes of a tar, which are read forwards only.

use std::io::{self, Read, Seek, SeekFrom};

use super::header::{BLOCK, Block};
use crate::archive::reader::{Seekable, Stream, damaged, read_failed};

/// The decompressed bytes of a tar, with the current offset in them.
pub(super) struct Input<'a> {
    origin: Origin<'a>,
    offset: u64,
}

enum Origin<'a> {
    /// A file with its length. Content is skipped by seeking.
    File(Box<dyn Seekable + 'a>, u64),
    Stream(Stream<'a>),
}

impl<'a> Input<'a> {
    pub fn from_file(mut file: Box<dyn Seekable + 'a>) -> io::Result<Self> {
        let len = file.seek(SeekFrom::End(0))?;
        file.rewind()?;
        Ok(Self { origin: Origin::File(file, len), offset: 0 })
    }

    pub fn from_stream(stream: Stream<'a>) -> Self {
        Self { origin: Origin::Stream(stream), offset: 0 }
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Moves forwards to `offset`, or to the end if that comes first.
    pub fn skip_to(&mut self, offset: u64) -> io::Result<()> {
        if offset <= self.offset {
            return Ok(());
        }
        if let Origin::File(file, len) = &mut self.origin {
            self.offset = file.seek(SeekFrom::Start(offset.min(*len)))?;
        } else {
            let distance = offset - self.offset;
            io::copy(&mut self.take(distance), &mut io::sink())?;
        }
        Ok(())
    }

    /// Reads `len` bytes, or fewer at the end.
    pub fn read_up_to(&mut self, len: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(BLOCK as usize);
        self.take(len).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Reads one whole block, and fails at the end of the input.
    pub fn read_block(&mut self) -> io::Result<Block> {
        self.read_up_to(BLOCK)?.try_into().map_err(|_| damaged("it ends inside a header"))
    }
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = match &mut self.origin {
            Origin::File(file, _) => file.read(buffer)?,
            Origin::Stream(stream) => stream.read(buffer).map_err(read_failed)?,
        };
        self.offset += len as u64;
        Ok(len)
    }
}
