//! Reads the content of an archive's members, in any order.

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
        ArchiveReader, DataLocation, Format, Span, SparseMap, ZipData, ZipMethod, damaged,
        decompress, read_failed,
    },
    scan::scan,
};
use crate::cache::{BLOCK, Cache, Cursor, Key};

/// How many decompressors are kept open. This many members can be read in turns without restarting
/// any of them.
const MAX_CURSORS: usize = 8;

type OwnedStream = Box<dyn Read + Send>;

/// Reads a shared file at a position of its own.
pub(super) struct PositionedReader {
    file: Arc<File>,
    offset: u64,
}

impl Read for PositionedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let len = std::os::unix::fs::FileExt::read_at(&*self.file, buffer, self.offset)?;
        #[cfg(windows)]
        let len = std::os::windows::fs::FileExt::seek_read(&*self.file, buffer, self.offset)?;
        self.offset += len as u64;
        Ok(len)
    }
}

impl Seek for PositionedReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(delta) => self.offset.checked_add_signed(delta),
            SeekFrom::End(delta) => self.file.metadata()?.len().checked_add_signed(delta),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}

/// A reader that copies what it reads into the cache, until that amounts to half of the cache's
/// limit.
struct CachingReader<'a> {
    cursor: Cursor<Box<dyn Read + Send + 'a>>,
    cache: &'a Cache,
    block: Bytes,
}

impl Read for CachingReader<'_> {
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

/// Reads the members of one version of an archive file.
pub(super) struct MemberReader {
    pub file: Arc<File>,
    /// The fingerprint of that version.
    pub key: Key,
    format: Format,
    /// The open decompressors, the most recently used first.
    cursors: Mutex<Vec<Cursor<OwnedStream>>>,
    /// Held while a compressed tar is unpacked, so that readers share one pass.
    unpacking: Mutex<()>,
    /// The running checksums of a zip's large uncompressed members, by each member's start. Each
    /// comes with the offset that it has reached.
    checksums: Mutex<std::collections::HashMap<u64, (u64, crc32fast::Hasher)>>,
}

impl MemberReader {
    pub fn new(file: File, key: Key) -> io::Result<Self> {
        let format = Format::of(&file)?;
        Ok(Self {
            file: Arc::new(file),
            key,
            format,
            cursors: Mutex::default(),
            unpacking: Mutex::default(),
            checksums: Mutex::default(),
        })
    }

    fn reader_at(&self, offset: u64) -> PositionedReader {
        PositionedReader { file: self.file.clone(), offset }
    }

    /// Reads all entries into a catalog. The start of a compressed tar is cached on the way.
    pub fn scan(&self, cache: &Cache) -> io::Result<Catalog> {
        let meta = self.file.metadata()?;
        let seconds = meta.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let mut catalog = Catalog::new(Timestamp::new(seconds as i64, 0));
        let reader = ArchiveReader::with_filter(self.reader_at(0), |decompressed| {
            let cursor = Cursor::new(self.key, decompressed);
            Box::new(CachingReader { cursor, cache, block: Bytes::new() })
        })?;
        scan(reader, self.key, &mut catalog)?;
        Ok(catalog)
    }

    /// Returns the block at `start` of the stream that `open` creates. It continues with an open
    /// cursor if one is at or before that offset.
    fn block(
        &self,
        cache: &Cache,
        key: Key,
        start: u64,
        open: impl Fn() -> io::Result<OwnedStream>,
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
        all.truncate(MAX_CURSORS);
        Ok(block)
    }

    /// Reads a range of the archive file itself.
    fn read_file(&self, range: Range<u64>) -> io::Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.reader_at(range.start).read_exact(&mut bytes).map_err(read_failed)?;
        Ok(bytes.into())
    }

    /// Reads a range of an uncompressed zip member. Both ranges are offsets in the archive file.
    ///
    /// If the member is read from start to end, its checksum is verified by the last read. A member
    /// that is read only in part cannot be verified.
    fn read_stored(
        &self,
        member: Range<u64>,
        range: Range<u64>,
        checksum: u32,
    ) -> io::Result<Bytes> {
        let bytes = self.read_file(range.clone())?;
        let mut checksums = self.checksums.lock();
        let (reached, sum) =
            checksums.entry(member.start).or_insert((member.start, <_>::default()));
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

    /// Reads a range of the decompressed tar.
    fn read_tar(&self, cache: &Cache, range: Range<u64>) -> io::Result<Bytes> {
        let Format::CompressedTar(compression) = self.format else {
            return self.read_file(range);
        };
        let open = || Ok(Box::new(decompress(compression, self.reader_at(0))?) as OwnedStream);
        cache.range(self.key, range, |start| {
            let _guard = self.unpacking.lock();
            match cache.block(self.key, start) {
                Some(block) => Ok(block),
                None => self.block(cache, self.key, start, open).map_err(read_failed),
            }
        })
    }

    /// Reads a range of the sparse file whose stored bytes begin at `start` in the tar.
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
            let stored = self.reader_at(start).take(data.range.end - start);
            Ok::<OwnedStream, io::Error>(Box::new(data.decode(stored)?))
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

    /// Reads a range of a member. The range must lie within the member's size.
    pub fn read(&self, cache: &Cache, member: &Member, range: Range<u64>) -> io::Result<Bytes> {
        match &member.location {
            DataLocation::Unreadable(why) => Err(io::Error::other(why.clone())),
            _ if range.is_empty() => Ok(Bytes::new()),
            DataLocation::Nowhere => Ok(Bytes::new()),
            DataLocation::Tar(start) => {
                self.read_tar(cache, start + range.start..start + range.end)
            }
            DataLocation::Sparse(start, map) => self.read_sparse(cache, *start, map, range),
            DataLocation::Zip(data) => self.read_zip(cache, data, range),
        }
    }
}
