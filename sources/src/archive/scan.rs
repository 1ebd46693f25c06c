//! Reads all entries of an archive into a catalog.

use std::io;

use sandfs_core::{Kind, SourceMeta};

use super::{
    catalog::{Catalog, Member},
    reader::{ArchiveReader, Entry, EntryKind, Format},
};
use crate::cache::Key;

/// Adds all entries of `reader` to `catalog`. `key` identifies this version of the archive.
pub(super) fn scan(
    mut reader: ArchiveReader<'_>,
    key: Key,
    catalog: &mut Catalog,
) -> io::Result<()> {
    // Saved workspaces hold the versions that are derived from these words.
    let what = if reader.format() == Format::Zip { "entry" } else { "member" };
    while let Some(entry) = reader.next_entry()? {
        add(key.part(what, entry.id), entry, catalog);
    }
    if reader.has_entries_after_end() {
        catalog.warnings.push(
            "left out the entries after the archive's end marker; \
             join tar files with \"tar --concatenate\", not with cat"
                .into(),
        );
    }
    Ok(())
}

fn add(key: Key, entry: Entry, catalog: &mut Catalog) {
    let Entry { name, kind, mode, mtime, size, location, .. } = entry;
    let file = SourceMeta { mode, ..SourceMeta::file(size, key.version(), mtime) };
    let meta = match kind {
        EntryKind::HardLink(original) => return catalog.link(&name, &original),
        EntryKind::Unsupported(why) => return catalog.leave_out(&name, &why),
        EntryKind::File => file,
        EntryKind::Dir => SourceMeta { mode, ..SourceMeta::dir(mtime) },
        EntryKind::Symlink(target) => SourceMeta {
            kind: Kind::Symlink,
            mode: 0o777,
            size: target.len() as u64,
            target: Some(target.into()),
            ..file
        },
        EntryKind::Fifo => SourceMeta { kind: Kind::Fifo, ..file },
        EntryKind::CharDevice(major, minor) => {
            SourceMeta { kind: Kind::CharDevice, device: (major, minor), ..file }
        }
        EntryKind::BlockDevice(major, minor) => {
            SourceMeta { kind: Kind::BlockDevice, device: (major, minor), ..file }
        }
    };
    catalog.add(&name, Member { meta, location });
}
