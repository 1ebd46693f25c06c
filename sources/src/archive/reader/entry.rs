//! What an archive says about one entry.

use std::sync::Arc;

use sandfs_core::Timestamp;
use serde::{Deserialize, Serialize};

use super::{SparseMap, ZipData};

/// One entry, with all of its extended headers applied.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The name as stored, with any leading `./` or `/` and any trailing `/`. In a zip, a name
    /// from Windows is converted from code page 437 and from backslashes.
    pub name: Vec<u8>,
    /// The type of file, with a link's target.
    pub kind: EntryKind,
    /// The permission bits, within `0o7777`. A zip without them gives 644 or 755.
    pub mode: u32,
    /// The time of the last change. A zip's time without a zone is taken as local time.
    pub mtime: Timestamp,
    /// A file's length, with its holes. It is 0 for other kinds, except for a symlink in a zip,
    /// where it is the length of the target.
    pub size: u64,
    /// The owner, which only a tar has.
    pub owner: Option<Ownership>,
    /// The stored length of the content, which only a zip has.
    pub compressed_size: Option<u64>,
    /// Identifies the entry: its index in a zip, or the offset after its header in a tar. Saved
    /// workspaces hold versions that are derived from it, so it must never change.
    pub(in crate::archive) id: u64,
    pub(in crate::archive) location: DataLocation,
}

/// The type of an [`Entry`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// A regular file, which may be sparse.
    File,
    /// A directory.
    Dir,
    /// A symbolic link, with its target.
    Symlink(Vec<u8>),
    /// Another name for the earlier entry with this name.
    HardLink(Vec<u8>),
    /// A named pipe.
    Fifo,
    /// A character device, with its major and minor number.
    CharDevice(u32, u32),
    /// A block device, with its major and minor number.
    BlockDevice(u32, u32),
    /// An entry that cannot be unpacked, with the reason. Later entries can still be read.
    Unsupported(String),
}

/// The owner of a tar entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ownership {
    /// The user's number.
    pub uid: u64,
    /// The group's number.
    pub gid: u64,
    /// The user's name, which may be empty.
    pub user: Vec<u8>,
    /// The group's name, which may be empty.
    pub group: Vec<u8>,
}

/// Where an entry's content is stored, for reading it later and in any order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::archive) enum DataLocation {
    /// The entry has no content.
    Nowhere,
    /// The content starts at this offset of the decompressed tar.
    Tar(u64),
    /// The content starts at this offset of the decompressed tar, with the holes left out.
    Sparse(u64, Arc<SparseMap>),
    Zip(ZipData),
    /// The content cannot be read, for this reason.
    Unreadable(String),
}
