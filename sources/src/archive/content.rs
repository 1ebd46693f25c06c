//! Getting at the bytes of an archive's members.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom},
    ops::Range,
    sync::Arc,
    time::UNIX_EPOCH,
};

use bytes::Bytes;
use flate2::read::{DeflateDecoder, MultiGzDecoder};
use parking_lot::Mutex;
use sandfs_core::Timestamp;
use serde::{Deserialize, Serialize};

use super::catalog::{Catalog, Member};
use crate::cache::{BLOCK, Cache, Cursor, Key};

/// How many members can be read in turns without starting one of them again.
const CURSORS: usize = 8;

type Stream = Box<dyn Read + Send>;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Packing {
    Plain,
    Deflate,
    Gzip,
    Zstd,
}

/// Where a member's bytes are.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Location {
    Nowhere,
    /// From this offset of the unpacked tar.
    Tar(u64),
    /// Behind the tar header at this offset, with holes left out.
    Sparse(u64),
    Zip {
        range: Range<u64>,
        packing: Packing,
        checksum: u32,
    },
    /// With the reason.
    Unreadable(String),
}

pub(super) fn damaged(what: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("the archive is damaged or cut short ({what})"))
}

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

/// Fails with the last bytes of a zip member, if the whole is not what the archive says.
struct Checked {
    inner: flate2::CrcReader<Stream>,
    left: u64,
    checksum: u32,
}

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = (&mut self.inner).take(self.left).read(buffer)?;
        self.left -= len as u64;
        match self.left {
            0 if self.inner.crc().sum() != self.checksum => {
                Err(io::Error::other("a wrong checksum"))
            }
            1.. if len == 0 && !buffer.is_empty() => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(len),
        }
    }
}

/// The unpacked bytes of a compressed tar, through the cache.
struct Unpacked<'a> {
    contents: &'a Contents,
    cache: &'a Cache,
    offset: u64,
}

impl Read for Unpacked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let end = (self.offset + buffer.len() as u64).min(self.offset - self.offset % 512 + 512);
        let bytes = self.contents.read_tar(self.cache, self.offset..end)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.offset = end;
        Ok(bytes.len())
    }
}

/// Puts what passes into the cache, for as long as that has room.
struct Recorder<'a> {
    cursor: Cursor<Stream>,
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
    /// Of the whole file.
    packing: Packing,
    cursors: Mutex<Vec<Cursor<Stream>>>,
    /// Held while a compressed tar is unpacked, so that readers share one pass.
    unpacking: Mutex<()>,
    /// For large stored members of a zip, by their start: how far the checksum has come, and it.
    sums: Mutex<std::collections::HashMap<u64, (u64, crc32fast::Hasher)>>,
}

impl Contents {
    pub fn new(file: File, key: Key) -> io::Result<Self> {
        let mut start = Vec::new();
        (&file).take(6).read_to_end(&mut start)?;
        let packing = match start[..] {
            [0x1f, 0x8b, ..] => Packing::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Packing::Zstd,
            [0xfd, b'7', b'z', b'X', b'Z', 0] | [b'B', b'Z', b'h', _, 0x31, 0x41] => {
                return Err(io::Error::other("xz and bzip2 cannot be read; decompress it first"));
            }
            _ => Packing::Plain,
        };
        let (cursors, unpacking, sums) = Default::default();
        Ok(Self { file: Arc::new(file), key, packing, cursors, unpacking, sums })
    }

    fn window(&self, offset: u64) -> Window {
        Window { file: self.file.clone(), offset }
    }

    fn unpack(&self, range: Range<u64>, packing: Packing) -> io::Result<Stream> {
        let packed = self.window(range.start).take(range.end.saturating_sub(range.start));
        Ok(match packing {
            Packing::Plain => Box::new(packed),
            Packing::Deflate => Box::new(DeflateDecoder::new(packed)),
            Packing::Gzip => Box::new(MultiGzDecoder::new(packed)),
            Packing::Zstd => Box::new(zstd::Decoder::new(packed)?),
        })
    }

    /// Finds all entries.
    pub fn scan(&self, cache: &Cache) -> io::Result<Catalog> {
        let meta = self.file.metadata()?;
        let seconds = meta.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let mut catalog = Catalog::new(Timestamp::new(seconds as i64, 0));
        if self.packing != Packing::Plain {
            let cursor = Cursor::new(self.key, self.unpack(0..u64::MAX, self.packing)?);
            let mut tar = tar::Archive::new(Recorder { cursor, cache, block: Bytes::new() });
            super::tar::scan(tar.entries()?, u64::MAX, self.key, &mut catalog)?;
            // The checksum of the whole comes last.
            io::copy(&mut tar.into_inner(), &mut io::sink()).map_err(damaged)?;
        } else if super::tar::begins(self.window(0)) {
            let mut tar = tar::Archive::new(self.window(0));
            super::tar::scan(tar.entries_with_seek()?, meta.len(), self.key, &mut catalog)?;
        } else {
            super::zip::scan(BufReader::new(self.window(0)), self.key, &mut catalog)?;
        }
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
        let block = cursor.advance(cache, start).map_err(damaged)?;
        let mut all = self.cursors.lock();
        all.insert(0, cursor);
        all.truncate(CURSORS);
        Ok(block)
    }

    fn read_file(&self, range: Range<u64>) -> io::Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.window(range.start).read_exact(&mut bytes).map_err(damaged)?;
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

    fn read_tar(&self, cache: &Cache, range: Range<u64>) -> io::Result<Bytes> {
        if self.packing == Packing::Plain {
            return self.read_file(range);
        }
        cache.range(self.key, range, |start| {
            let _alone = self.unpacking.lock();
            let open = || self.unpack(0..u64::MAX, self.packing);
            cache
                .block(self.key, start)
                .map_or_else(|| self.block(cache, self.key, start, open), Ok)
        })
    }

    pub fn read(&self, cache: &Cache, member: &Member, range: Range<u64>) -> io::Result<Bytes> {
        let size = member.meta.size;
        match member.location.clone() {
            Location::Unreadable(why) => Err(io::Error::other(why)),
            _ if range.is_empty() => Ok(Bytes::new()),
            Location::Nowhere => Ok(Bytes::new()),
            Location::Tar(start) => self.read_tar(cache, start + range.start..start + range.end),
            Location::Sparse(offset) => {
                let key = self.key.part("member", offset);
                cache.range(key, range, |start| {
                    let mut tar = tar::Archive::new(Unpacked { contents: self, cache, offset });
                    let entry =
                        tar.entries()?.next().ok_or_else(|| damaged("an entry is missing"))?;
                    let mut cursor = Cursor::new(key, entry?);
                    io::copy(&mut (&mut cursor.reader).take(start), &mut io::sink())?;
                    cursor.offset = start;
                    let wanted = cursor.advance(cache, start)?;
                    // As many again, so that reading on does not cost the square of the size.
                    cursor.advance(
                        cache,
                        start + BLOCK + start.min(cache.limit() / 4) / BLOCK * BLOCK,
                    )?;
                    Ok(wanted)
                })
            }
            Location::Zip { range: packed, packing, checksum } => {
                let open = || {
                    let inner = flate2::CrcReader::new(self.unpack(packed.clone(), packing)?);
                    Ok::<Stream, io::Error>(Box::new(Checked { inner, left: size, checksum }))
                };
                if size <= BLOCK || range == (0..size) {
                    let mut whole = Vec::new();
                    open()?.read_to_end(&mut whole).map_err(damaged)?;
                    return Ok(Bytes::from(whole).slice(range.start as usize..range.end as usize));
                }
                if packing == Packing::Plain {
                    let range = packed.start + range.start..packed.start + range.end;
                    return self.read_stored(packed.start..packed.start + size, range, checksum);
                }
                let key = self.key.part("member", packed.start);
                cache.range(key, range, |start| self.block(cache, key, start, open))
            }
        }
    }
}
