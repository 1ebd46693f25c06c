//! The metadata by which changes to a host node are detected.

use std::{
    fs::{self, Metadata},
    io,
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

use sandfs_core::Timestamp;
use serde::{Deserialize, Serialize};

/// The nanoseconds after a change in which another change can leave the same timestamps. That is
/// one tick of the kernel's clock.
const TICK: i64 = 20_000_000;
/// The same on a disk that keeps only whole seconds.
const COARSE_TICK: i64 = 2_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum NodeType {
    File,
    Dir,
    /// What an overlay's upper folder has where a lower layer's entry was removed.
    Whiteout,
    Other,
}

/// An inode's number and creation time. The number alone is soon reused.
pub(crate) type Identity = (u64, i64);

/// The metadata of a host node. Its layout is part of the stat cache's format on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stat {
    pub kind: NodeType,
    pub identity: Identity,
    pub mode: u32,
    pub owner: (u32, u32),
    pub links: u32,
    pub size: u64,
    pub is_sparse: bool,
    pub mtime: i64,
    pub ctime: i64,
}

/// Returns a time in nanoseconds since the epoch, or 0 if the system does not give it.
fn nanos(time: io::Result<SystemTime>) -> i64 {
    match time.map(|it| it.duration_since(UNIX_EPOCH)) {
        Ok(Ok(after)) => i64::try_from(after.as_nanos()).unwrap_or(i64::MAX),
        Ok(Err(before)) => -i64::try_from(before.duration().as_nanos()).unwrap_or(i64::MAX),
        Err(_) => 0,
    }
}

impl Stat {
    /// Describes the node at `host`, without following a symlink.
    pub fn of(host: &Path) -> io::Result<Self> {
        fs::symlink_metadata(host).map(|meta| Self::from(&meta))
    }

    /// Returns whether both describe one node with the same content and attributes. A directory's
    /// times are ignored, because its entries are compared separately.
    pub fn matches(&self, other: &Self) -> bool {
        match (self.kind, other.kind) {
            (NodeType::Whiteout, NodeType::Whiteout) => true,
            (NodeType::Dir, NodeType::Dir) => {
                (self.identity, self.mode, self.owner) == (other.identity, other.mode, other.owner)
            }
            _ => self == other,
        }
    }

    /// Returns whether both are equal except for the ctime, the link count and sparseness, as after
    /// a `chmod` that was undone.
    pub fn has_same_content(&self, other: &Self) -> bool {
        *self == Self { ctime: self.ctime, links: self.links, is_sparse: self.is_sparse, ..*other }
    }

    /// Returns whether a write after `now` could leave the file with this same stat.
    pub fn is_racy(&self, now: Timestamp) -> bool {
        let tick = if self.ctime % 1_000_000_000 == 0 { COARSE_TICK } else { TICK };
        self.kind == NodeType::File && self.ctime.saturating_add(tick) > now.0
    }
}

impl From<&Metadata> for Stat {
    #[cfg(unix)]
    fn from(meta: &Metadata) -> Self {
        use std::os::unix::fs::{FileTypeExt, MetadataExt};
        let kind = match meta.file_type() {
            kind if kind.is_file() => NodeType::File,
            kind if kind.is_dir() => NodeType::Dir,
            kind if kind.is_char_device() && meta.rdev() == 0 => NodeType::Whiteout,
            _ => NodeType::Other,
        };
        Self {
            kind,
            identity: (meta.ino(), nanos(meta.created())),
            mode: meta.mode() & 0o7777,
            owner: (meta.uid(), meta.gid()),
            links: meta.nlink() as u32,
            size: meta.len(),
            is_sparse: meta.blocks().saturating_mul(1024) < meta.len(),
            mtime: nanos(meta.modified()),
            ctime: Timestamp::new(meta.ctime(), meta.ctime_nsec() as u32).0,
        }
    }

    /// Uses the mtime as the ctime and no identity, because a listing on Windows gives neither.
    #[cfg(windows)]
    fn from(meta: &Metadata) -> Self {
        let kind = match meta.file_type() {
            kind if kind.is_file() => NodeType::File,
            kind if kind.is_dir() => NodeType::Dir,
            _ => NodeType::Other,
        };
        let is_locked = meta.permissions().readonly() && kind == NodeType::File;
        Self {
            kind,
            identity: (0, 0),
            mode: if is_locked { 0o555 } else { 0o755 },
            owner: (0, 0),
            links: 1,
            size: meta.len(),
            is_sparse: false,
            mtime: nanos(meta.modified()),
            ctime: nanos(meta.modified()),
        }
    }
}
