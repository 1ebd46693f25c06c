//! The entries of a zip file.

use std::{
    io::{self, Read},
    ops::Range,
};

use chrono::{Local, NaiveDateTime};
use flate2::{CrcReader, read::DeflateDecoder};
use sandfs_core::{MAX_TARGET, Timestamp};
use serde::{Deserialize, Serialize};
use zip::{CompressionMethod, ExtraField, ZipArchive, read::ZipFile, result::ZipResult};

use super::{
    Compression, DataLocation, Decompressor, Entry, EntryKind, Seekable, damaged, decompress,
    read_failed,
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::archive) enum ZipMethod {
    Stored,
    Deflate,
    Bzip2,
    Xz,
    Zstd,
}

/// Where and how a zip stores one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::archive) struct ZipData {
    pub range: Range<u64>,
    pub method: ZipMethod,
    pub size: u64,
    pub checksum: u32,
}

impl ZipData {
    /// Returns a reader of the file's content, given a reader of the bytes in `range`.
    pub fn decode<R: Read>(&self, stored: R) -> io::Result<impl Read + use<R>> {
        let decoder = match self.method {
            ZipMethod::Stored => MemberDecoder::Stored(stored),
            ZipMethod::Deflate => MemberDecoder::Deflate(DeflateDecoder::new(stored)),
            ZipMethod::Bzip2 => MemberDecoder::Stream(decompress(Compression::Bzip2, stored)?),
            ZipMethod::Xz => MemberDecoder::Stream(decompress(Compression::Xz, stored)?),
            ZipMethod::Zstd => MemberDecoder::Stream(decompress(Compression::Zstd, stored)?),
        };
        Ok(VerifyingReader {
            inner: CrcReader::new(decoder),
            remaining: self.size,
            checksum: self.checksum,
        })
    }
}

enum MemberDecoder<R: Read> {
    Stored(R),
    Deflate(DeflateDecoder<R>),
    Stream(Decompressor<R>),
}

impl<R: Read> Read for MemberDecoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Stored(reader) => reader.read(buffer),
            Self::Deflate(reader) => reader.read(buffer),
            Self::Stream(reader) => reader.read(buffer),
        }
    }
}

/// A reader that fails instead of returning a file's last bytes, if its size or its checksum is
/// wrong.
struct VerifyingReader<R> {
    inner: CrcReader<R>,
    remaining: u64,
    checksum: u32,
}

impl<R: Read> Read for VerifyingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = (&mut self.inner).take(self.remaining).read(buffer).map_err(read_failed)?;
        self.remaining -= len as u64;
        match self.remaining {
            0 if self.inner.crc().sum() != self.checksum => {
                Err(damaged("a file fails its checksum"))
            }
            1.. if len == 0 && !buffer.is_empty() => Err(damaged("a file ends too early")),
            _ => Ok(len),
        }
    }
}

fn mtime(entry: &ZipFile<'_, impl Read>) -> Timestamp {
    let exact = entry.extra_data_fields().find_map(|field| match field {
        ExtraField::ExtendedTimestamp(times) => times.mod_time().map(i64::from),
        _ => None,
    });
    // The format's own time has no zone.
    let local = || {
        let time = NaiveDateTime::try_from(entry.last_modified()?).ok()?;
        Some(time.and_local_timezone(Local).earliest()?.timestamp())
    };
    Timestamp::new(exact.or_else(local).unwrap_or(0), 0)
}

fn location(entry: &ZipFile<'_, impl Read>) -> DataLocation {
    if entry.encrypted() {
        return DataLocation::Unreadable(
            "the entry is encrypted; unpack it with its password".into(),
        );
    }
    let method = match entry.compression() {
        CompressionMethod::STORE if entry.size() == entry.compressed_size() => ZipMethod::Stored,
        CompressionMethod::STORE => {
            return DataLocation::Unreadable(damaged("a stored file has two sizes").to_string());
        }
        CompressionMethod::DEFLATE => ZipMethod::Deflate,
        CompressionMethod::BZIP2 => ZipMethod::Bzip2,
        CompressionMethod::XZ => ZipMethod::Xz,
        CompressionMethod::ZSTD => ZipMethod::Zstd,
        other => {
            let name = match other {
                CompressionMethod::DEFLATE64 => "Deflate64".into(),
                CompressionMethod::LZMA => "LZMA".into(),
                CompressionMethod::PPMD => "PPMd".into(),
                _ => other.to_string(),
            };
            return DataLocation::Unreadable(format!(
                "the entry's compression is {name}, which cannot be read; pack it with deflate"
            ));
        }
    };
    let start = entry.data_start().unwrap_or_default();
    let range = start..start.saturating_add(entry.compressed_size());
    DataLocation::Zip(ZipData { range, method, size: entry.size(), checksum: entry.crc32() })
}

/// Returns an entry's name with `/` as its separator. A name that is not UTF-8 is decoded from the
/// old code page in which Windows writes names.
fn name(entry: &ZipFile<'_, impl Read>) -> Vec<u8> {
    let name = match (str::from_utf8(entry.name_raw()), entry.name()) {
        (Err(_), Ok(decoded)) => decoded.into_owned().into(),
        _ => entry.name_raw().to_vec(),
    };
    if name.contains(&b'/') {
        return name;
    }
    name.into_iter().map(|byte| if byte == b'\\' { b'/' } else { byte }).collect()
}

/// Describes an entry. A symlink is described as a file, since its target is its content.
fn describe(entry: &ZipFile<'_, impl Read>, index: usize) -> Entry {
    let name = name(entry);
    let mode = entry.unix_mode().filter(|mode| mode & 0o777 != 0).map(|mode| mode & 0o7777);
    let (kind, mode, size, location) = if name.ends_with(b"/") {
        // A directory that was packed on Windows lacks the permission to enter it.
        (EntryKind::Dir, mode.unwrap_or(0o755) | 0o700, 0, DataLocation::Nowhere)
    } else {
        (EntryKind::File, mode.unwrap_or(0o644), entry.size(), location(entry))
    };
    Entry {
        name,
        kind,
        mode,
        mtime: mtime(entry),
        size,
        owner: None,
        compressed_size: Some(entry.compressed_size()),
        id: index as u64,
        location,
    }
}

pub(super) struct ZipReader<'a> {
    zip: ZipArchive<Box<dyn Seekable + 'a>>,
    next_index: usize,
    /// The content of the entry before `next_index`, until it is read.
    unread: DataLocation,
}

impl<'a> ZipReader<'a> {
    pub fn new(file: Box<dyn Seekable + 'a>) -> ZipResult<Self> {
        Ok(Self { zip: ZipArchive::new(file)?, next_index: 0, unread: DataLocation::Nowhere })
    }

    pub fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        self.unread = DataLocation::Nowhere;
        if self.next_index == self.zip.len() {
            return Ok(None);
        }
        let raw = self.zip.by_index_raw(self.next_index).map_err(damaged)?;
        let mut entry = describe(&raw, self.next_index);
        let is_symlink = raw.is_symlink() && entry.kind == EntryKind::File;
        drop(raw);
        self.next_index += 1;
        self.unread = entry.location.clone();
        if is_symlink {
            entry.kind = self.read_symlink()?;
            entry.location = DataLocation::Nowhere;
        }
        Ok(Some(entry))
    }

    fn read_symlink(&mut self) -> io::Result<EntryKind> {
        let content = match self.content() {
            Ok(content) => content,
            Err(why) => return Ok(EntryKind::Unsupported(why.to_string())),
        };
        let mut target = Vec::new();
        content.take(MAX_TARGET as u64 + 1).read_to_end(&mut target)?;
        if target.len() > MAX_TARGET {
            return Ok(EntryKind::Unsupported("no symlink can have its target".into()));
        }
        Ok(EntryKind::Symlink(target))
    }

    pub fn content(&mut self) -> io::Result<Box<dyn Read + '_>> {
        match std::mem::replace(&mut self.unread, DataLocation::Nowhere) {
            DataLocation::Zip(data) => {
                let stored = self.zip.by_index_raw(self.next_index - 1).map_err(damaged)?;
                Ok(Box::new(data.decode(stored)?))
            }
            DataLocation::Unreadable(why) => Err(io::Error::new(io::ErrorKind::Unsupported, why)),
            _ => Ok(Box::new(io::empty())),
        }
    }
}
