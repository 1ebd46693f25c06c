//! The entries of a zip file.

use std::io::{self, Read, Seek};

use chrono::{Local, NaiveDateTime};
use sandfs_core::{Kind, MAX_TARGET, SourceMeta, Timestamp};
use zip::{CompressionMethod, ExtraField, ZipArchive, read::ZipFile};

use super::{
    catalog::{Catalog, Member},
    content::{Location, Packing, damaged},
};
use crate::cache::Key;

fn time(entry: &ZipFile<'_, impl Read>) -> Timestamp {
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

fn location(entry: &ZipFile<'_, impl Read>) -> Location {
    let packing = match entry.compression() {
        _ if entry.encrypted() => return Location::Unreadable("the entry is encrypted".into()),
        CompressionMethod::STORE if entry.size() == entry.compressed_size() => Packing::Plain,
        CompressionMethod::DEFLATE => Packing::Deflate,
        CompressionMethod::ZSTD => Packing::Zstd,
        other => {
            return Location::Unreadable(format!(
                "the entry's compression is {other}; pack it with deflate"
            ));
        }
    };
    let start = entry.data_start().unwrap_or_default();
    Location::Zip {
        range: start..start.saturating_add(entry.compressed_size()),
        packing,
        checksum: entry.crc32(),
    }
}

/// Names are bytes on Unix, and in an old code page where Windows wrote them.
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

pub(super) fn scan(file: impl Read + Seek, key: Key, catalog: &mut Catalog) -> io::Result<()> {
    let unknown =
        |cause| io::Error::other(format!("it is no tar file, and no whole zip file ({cause})"));
    let mut zip = ZipArchive::new(file).map_err(unknown)?;
    for number in 0..zip.len() {
        let entry = zip.by_index_raw(number).map_err(damaged)?;
        let (name, time, location) = (name(&entry), time(&entry), location(&entry));
        let mut meta = match name.ends_with(b"/") {
            true => SourceMeta::dir(time),
            false => {
                SourceMeta::file(entry.size(), key.part("entry", number as u64).version(), time)
            }
        };
        // Where Windows wrote it, a directory comes without the right to enter it.
        let least = if meta.kind == Kind::Dir { 0o700 } else { 0 };
        meta.mode = entry.unix_mode().filter(|mode| mode & 0o777 != 0).unwrap_or(meta.mode) | least;
        let is_symlink = entry.is_symlink() && meta.kind == Kind::File;
        drop(entry);
        if is_symlink {
            let mut target = Vec::new();
            if let Ok(entry) = zip.by_index(number) {
                entry.take(MAX_TARGET as u64 + 1).read_to_end(&mut target).map_err(damaged)?;
            }
            meta = SourceMeta {
                kind: Kind::Symlink,
                mode: 0o777,
                target: Some(target.into()),
                ..meta
            };
        }
        catalog.add(&name, Member { meta, location });
    }
    Ok(())
}
