//! Getting at the bytes of an archive's members.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    sync::Arc,
    time::UNIX_EPOCH,
};

use bytes::Bytes;
use parking_lot::Mutex;
use sandfs_core::Timestamp;

use super::{
    catalog::{Catalog, Member},
    reader::{
        ArchiveReader, Format, Location, Span, SparseMap, ZipData, ZipMethod, damaged, decompress,
        read_failed,
    },
    scan::scan,
};
use crate::cache::{BLOCK, Cache, Cursor, Key};

/// How many members can be read in turns without starting one of them again.
const CURSORS: usize = 8;

type Stream = Box<dyn Read + Send>;

/// Reads a file without moving a position that others share.
pub(super) struct Window {
    file: Arc<File>,
    offset: u64,
}

impl Read for Window {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let len = std::os::unix::fs::FileExt::read_at(&*self.file, buffer, self.offset)?;
        #[cfg(windows)]
        let len = std::os::windows::fs::FileExt::seek_read(&*self.file, buffer, self.offset)?;
        self.offset += len as u64;
        Ok(len)
    }
}

impl Seek for Window {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => self.offset.checked_add_signed(step),
            SeekFrom::End(step) => self.file.metadata()?.len().checked_add_signed(step),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}

/// Puts what passes into the cache, for as long as that has room.
struct Recorder<'a> {
    cursor: Cursor<Box<dyn Read + Send + 'a>>,
    cache: &'a Cache,
    block: Bytes,
}

impl Read for Recorder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.is_empty() {
            if self.cursor.offset >= self.cache.limit() / 2 {
                return self.cursor.reader.read(buffer);
            }
            self.block = self.cursor.advance(self.cache, self.cursor.offset)?;
        }
        let part = self.block.split_to(buffer.len().min(self.block.len()));
        buffer[..part.len()].copy_from_slice(&part);
        Ok(part.len())
    }
}

pub(super) struct Contents {
    pub file: Arc<File>,
    pub key: Key,
    format: Format,
    cursors: Mutex<Vec<Cursor<Stream>>>,
    /// Held while a compressed tar is unpacked, so that readers share one pass.
    unpacking: Mutex<()>,
    /// For large stored members of a zip, by their start: how far the checksum has come, and it.
    sums: Mutex<std::collections::HashMap<u64, (u64, crc32fast::Hasher)>>,
}

impl Contents {
    pub fn new(file: File, key: Key) -> io::Result<Self> {
        let format = Format::of(&file)?;
        let (cursors, unpacking, sums) = Default::default();
        Ok(Self { file: Arc::new(file), key, format, cursors, unpacking, sums })
    }

    fn window(&self, offset: u64) -> Window {
        Window { file: self.file.clone(), offset }
    }

    /// Finds all entries.
    pub fn scan(&self, cache: &Cache) -> io::Result<Catalog> {
        let meta = self.file.metadata()?;
        let seconds = meta.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let mut catalog = Catalog::new(Timestamp::new(seconds as i64, 0));
        let reader = ArchiveReader::with_filter(self.window(0), |decompressed| {
            let cursor = Cursor::new(self.key, decompressed);
            Box::new(Recorder { cursor, cache, block: Bytes::new() })
        })?;
        scan(reader, self.key, &mut catalog)?;
        Ok(catalog)
    }

    /// The block at `start` of what `open` gives, going on from an earlier read if it can.
    fn block(
        &self,
        cache: &Cache,
        key: Key,
        start: u64,
        open: impl Fn() -> io::Result<Stream>,
    ) -> io::Result<Bytes> {
        let nearest = {
            let mut all = self.cursors.lock();
            let usable =
                all.iter().enumerate().filter(|(_, it)| it.key == key && it.offset <= start);
            let position = usable.max_by_key(|(_, it)| it.offset).map(|(position, _)| position);
            position.map(|position| all.remove(position))
        };
        let mut cursor = nearest.map_or_else(|| open().map(|it| Cursor::new(key, it)), Ok)?;
        let block = cursor.advance(cache, start)?;
        let mut all = self.cursors.lock();
        all.insert(0, cursor);
        all.truncate(CURSORS);
        Ok(block)
    }

    fn read_file(&self, range: Range<u64>) -> io::Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.window(range.start).read_exact(&mut bytes).map_err(read_failed)?;
        Ok(bytes.into())
    }

    /// Checks a member that is read through, at its end. One that is only dipped into cannot be.
    fn read_stored(
        &self,
        member: Range<u64>,
        range: Range<u64>,
        checksum: u32,
    ) -> io::Result<Bytes> {
        let (bytes, mut sums) = (self.read_file(range.clone())?, self.sums.lock());
        let (reached, sum) = sums.entry(member.start).or_insert((member.start, <_>::default()));
        if (*reached..*reached + 16 * BLOCK).contains(&range.end) {
            sum.update(&self.read_file(*reached..range.start.max(*reached))?);
            sum.update(&bytes[reached.saturating_sub(range.start) as usize..]);
            *reached = range.end;
        }
        match *reached == member.end && sum.clone().finalize() != checksum {
            true => Err(damaged("a file fails its checksum")),
            false => Ok(bytes),
        }
    }

    /// A range of the decompressed tar.
    fn read_tar(&self, cache: &Cache, range: Range<u64>) -> io::Result<Bytes> {
        let Format::CompressedTar(compression) = self.format else {
            return self.read_file(range);
        };
        let open = || Ok(Box::new(decompress(compression, self.window(0))?) as Stream);
        cache.range(self.key, range, |start| {
            let _alone = self.unpacking.lock();
            match cache.block(self.key, start) {
                Some(block) => Ok(block),
                None => self.block(cache, self.key, start, open).map_err(read_failed),
            }
        })
    }

    /// A range of the sparse file whose stored bytes begin at `start` in the tar.
    fn read_sparse(
        &self,
        cache: &Cache,
        start: u64,
        map: &SparseMap,
        range: Range<u64>,
    ) -> io::Result<Bytes> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact((range.end - range.start) as usize)?;
        let mut offset = range.start;
        while offset < range.end {
            let Span { len, stored_at } = map.span_at(offset);
            let len = len.min(range.end - offset);
            match stored_at {
                Some(at) => {
                    bytes.extend_from_slice(&self.read_tar(cache, start + at..start + at + len)?);
                }
                None => bytes.resize(bytes.len() + len as usize, 0),
            }
            offset += len;
        }
        Ok(bytes.into())
    }

    fn read_zip(&self, cache: &Cache, data: &ZipData, range: Range<u64>) -> io::Result<Bytes> {
        let start = data.range.start;
        let open = || {
            let stored = self.window(start).take(data.range.end - start);
            Ok::<Stream, io::Error>(Box::new(data.decode(stored)?))
        };
        if data.size <= BLOCK || range == (0..data.size) {
            let mut whole = Vec::new();
            open()?.read_to_end(&mut whole)?;
            return Ok(Bytes::from(whole).slice(range.start as usize..range.end as usize));
        }
        if data.method == ZipMethod::Stored {
            let range = start.saturating_add(range.start)..start.saturating_add(range.end);
            return self.read_stored(data.range.clone(), range, data.checksum);
        }
        let key = self.key.part("member", start);
        cache.range(key, range, |start| self.block(cache, key, start, open))
    }

    /// A range of a member, which must lie within its size.
    pub fn read(&self, cache: &Cache, member: &Member, range: Range<u64>) -> io::Result<Bytes> {
        match &member.location {
            Location::Unreadable(why) => Err(io::Error::other(why.clone())),
            _ if range.is_empty() => Ok(Bytes::new()),
            Location::Nowhere => Ok(Bytes::new()),
            Location::Tar(start) => self.read_tar(cache, start + range.start..start + range.end),
            Location::Sparse(start, map) => self.read_sparse(cache, *start, map, range),
            Location::Zip(data) => self.read_zip(cache, data, range),
        }
    }
}
