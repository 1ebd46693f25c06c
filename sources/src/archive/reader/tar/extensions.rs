//! Combines a tar header with the extension headers that came before it.

use std::io;

use sandfs_core::Timestamp;
use tar::Header;

use super::{
    header::{number, unsigned, until_nul},
    pax::{Records, decimal},
};
use crate::archive::reader::{DataLocation, Entry, EntryKind, Ownership, damaged};

/// What extension headers say about the next entry. As in GNU tar, a pax record wins over a GNU
/// long name whatever their order, and both win over the entry's own header.
#[derive(Default)]
pub(super) struct Extensions {
    pub records: Records,
    pub long_name: Option<Vec<u8>>,
    pub long_link: Option<Vec<u8>>,
}

/// Returns the size in the header itself, ignoring extension headers.
pub(super) fn header_size(header: &Header) -> io::Result<u64> {
    unsigned(&header.as_old().size).ok_or_else(|| damaged("the size in a header is not a number"))
}

impl Extensions {
    /// Returns how many bytes the entry claims to store.
    pub fn stored_size(&self, header: &Header) -> io::Result<u64> {
        self.records.number("size")?.map_or_else(|| header_size(header), Ok)
    }

    /// Describes the entry, without its content.
    pub fn describe(&self, header: &Header, id: u64) -> Entry {
        let fields = header.as_old();
        let name = self.records.get("GNU.sparse.name").or(self.records.get("path"));
        let name = name.or(self.long_name.as_deref());
        let name = name.map_or_else(|| header.path_bytes().into_owned(), <[u8]>::to_vec);
        let seconds = number(&fields.mtime).unwrap_or(0);
        Entry {
            kind: self.kind(header, &name),
            name,
            mode: unsigned::<u32>(&fields.mode).unwrap_or(0o644) & 0o7777,
            mtime: self.records.mtime().unwrap_or(Timestamp::new(seconds, 0)),
            size: 0,
            owner: Some(self.owner(header)),
            compressed_size: None,
            id,
            location: DataLocation::Nowhere,
        }
    }

    fn kind(&self, header: &Header, name: &[u8]) -> EntryKind {
        let target = || {
            let long = self.records.get("linkpath").or(self.long_link.as_deref());
            long.unwrap_or(until_nul(&header.as_old().linkname)).to_vec()
        };
        let major = header.device_major().ok().flatten().unwrap_or(0);
        let minor = header.device_minor().ok().flatten().unwrap_or(0);
        let unsupported = |why: &str| EntryKind::Unsupported(why.into());
        match header.as_old().linkflag[0] {
            b'1' => EntryKind::HardLink(target()),
            // `D` is a directory of an incremental backup.
            b'5' | b'D' => EntryKind::Dir,
            // Before POSIX, only the slash marked a directory.
            _ if name.ends_with(b"/") => EntryKind::Dir,
            b'2' => EntryKind::Symlink(target()),
            b'3' => EntryKind::CharDevice(major, minor),
            b'4' => EntryKind::BlockDevice(major, minor),
            b'6' => EntryKind::Fifo,
            b'M' => unsupported("it continues a file of another volume; unpack all with tar -M"),
            b'S' if header.as_gnu().is_none() => {
                unsupported("it is sparse in star's format; pack it with GNU tar or bsdtar")
            }
            _ if super::sparse::has_unknown_version(&self.records) => {
                unsupported("its sparse format is unknown; pack it with --sparse-version=1.0")
            }
            // POSIX says to read unknown types as regular files.
            _ => EntryKind::File,
        }
    }

    fn owner(&self, header: &Header) -> Ownership {
        let id = |key, field: &[u8]| {
            self.records.get(key).and_then(decimal).or(unsigned(field)).unwrap_or(0)
        };
        let name = |key, field: Option<&[u8]>| {
            self.records.raw(key).or(field).unwrap_or_default().to_vec()
        };
        Ownership {
            uid: id("uid", &header.as_old().uid),
            gid: id("gid", &header.as_old().gid),
            user: name("uname", header.username_bytes()),
            group: name("gname", header.groupname_bytes()),
        }
    }
}
