//! The entries of a tar file.

use std::io::{self, Read};

use sandfs_core::{Kind, SourceMeta, Timestamp};
use tar::{Entries, Entry, EntryType, Header};

use super::{
    catalog::{Catalog, Member},
    content::{Location, damaged},
};
use crate::cache::Key;

/// Whether a file starts with a tar header, or with the blank block of an empty tar.
pub(super) fn begins(mut file: impl Read) -> bool {
    let mut block = [0; 512];
    if file.read_exact(&mut block).is_err() {
        return false;
    }
    let mut summed = Header::from_byte_slice(&block).clone();
    summed.set_cksum();
    block == [0; 512] || Header::from_byte_slice(&block).cksum().ok() == summed.cksum().ok()
}

/// What pax headers add: a finer time, and for a sparse file its real name.
fn extensions(
    entry: &mut Entry<'_, impl Read>,
) -> io::Result<(Option<Timestamp>, Option<Vec<u8>>)> {
    let (mut time, mut sparse, own_name) = (None, None, entry.path_bytes().into_owned());
    for field in entry.pax_extensions()?.into_iter().flatten().flatten() {
        match field.key_bytes() {
            b"mtime" => {
                let text = field.value().unwrap_or_default();
                let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
                let nanos = format!("{fraction:0<9.9}").parse().unwrap_or(0);
                time = seconds.parse().ok().map(|seconds| Timestamp::new(seconds, nanos));
            }
            b"GNU.sparse.name" => sparse = Some(field.value_bytes().into()),
            key if key.starts_with(b"GNU.sparse.") => _ = sparse.get_or_insert(own_name.clone()),
            _ => {}
        }
    }
    Ok((time, sparse))
}

fn add(
    mut entry: Entry<'_, impl Read>,
    len: u64,
    key: Key,
    catalog: &mut Catalog,
) -> io::Result<()> {
    let entry_type = entry.header().entry_type();
    if entry_type.is_pax_global_extensions() || entry_type.as_byte() == b'V' {
        return Ok(());
    }
    let (time, sparse) = extensions(&mut entry)?;
    let (header, name, start) = (entry.header(), entry.path_bytes(), entry.raw_file_position());
    if let Some(name) = sparse {
        catalog.leave_out(&name, "it is sparse in the pax way; pack it with --format=gnu");
        return Ok(());
    }
    let time = time.unwrap_or(Timestamp::new(header.mtime().unwrap_or(0) as i64, 0));
    let (target, mode) =
        (entry.link_name_bytes().unwrap_or_default(), header.mode().unwrap_or(0o644));
    let file = SourceMeta {
        mode,
        ..SourceMeta::file(entry.size(), key.part("member", start).version(), time)
    };
    let special = |kind| {
        let number = |it: io::Result<Option<u32>>| it.ok().flatten().unwrap_or(0);
        let device = (number(header.device_major()), number(header.device_minor()));
        (SourceMeta { kind, size: 0, device, ..file.clone() }, Location::Nowhere)
    };
    let dir = (SourceMeta { mode, ..SourceMeta::dir(time) }, Location::Nowhere);
    let (meta, location) = match entry_type {
        EntryType::Link => {
            catalog.link(&name, &target);
            return Ok(());
        }
        EntryType::Directory => dir,
        _ if name.ends_with(b"/") => dir,
        EntryType::Symlink => {
            let (size, target) = (target.len() as u64, Some(target[..].into()));
            (
                SourceMeta { kind: Kind::Symlink, mode: 0o777, size, target, ..file },
                Location::Nowhere,
            )
        }
        EntryType::Fifo => special(Kind::Fifo),
        EntryType::Char => special(Kind::CharDevice),
        EntryType::Block => special(Kind::BlockDevice),
        EntryType::GNUSparse => (file, Location::Sparse(entry.raw_header_position())),
        _ if start.saturating_add(file.size) > len => {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        _ => (file, Location::Tar(start)),
    };
    catalog.add(&name, Member { meta, location });
    Ok(())
}

/// `len` is the size of the tar, if that is known.
pub(super) fn scan(
    entries: Entries<'_, impl Read>,
    len: u64,
    key: Key,
    catalog: &mut Catalog,
) -> io::Result<()> {
    for (number, entry) in entries.enumerate() {
        let entry = entry.map_err(|cause| match number {
            0 if cause.kind() == io::ErrorKind::Other => {
                io::Error::other("what it compresses is no tar file")
            }
            _ => damaged(sandfs_core::quote(cause.to_string().as_bytes())),
        });
        add(entry?, len, key, catalog).map_err(damaged)?;
    }
    Ok(())
}
