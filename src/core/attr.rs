//! Node numbers, times, versions and the other attributes of a node.

use std::{
    fmt,
    time::{SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};

/// A node's number. It stays the same across writes, renames, forks and restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Ino(pub u64);

impl Ino {
    /// The root directory of every workspace.
    pub const ROOT: Self = Self(1);
}

/// The type of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the POSIX file types")]
pub enum Kind {
    File,
    Dir,
    Symlink,
    Fifo,
    Socket,
    CharDevice,
    BlockDevice,
}

impl Kind {
    /// Returns the name that JSON and the APIs use: `file`, `dir`, `symlink` or `other`.
    pub fn name(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Dir => "dir",
            Self::Symlink => "symlink",
            _ => "other",
        }
    }
}

/// Nanoseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// Reads the system's clock.
    pub fn now() -> Self {
        let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self(i64::try_from(since.as_nanos()).unwrap_or(i64::MAX))
    }

    /// Makes a time from seconds and nanoseconds, clamped to the years 1678 to 2262.
    pub fn new(seconds: i64, nanos: u32) -> Self {
        Self(seconds.saturating_mul(1_000_000_000).saturating_add(nanos.into()))
    }

    /// Returns the whole seconds, rounded down, and the nanoseconds after them.
    pub fn split(self) -> (i64, u32) {
        (self.0.div_euclid(1_000_000_000), self.0.rem_euclid(1_000_000_000) as u32)
    }

    /// Returns this time, or the first instant after `earlier` if that is later.
    pub(crate) fn after(self, earlier: Self) -> Self {
        self.max(Self(earlier.0.saturating_add(1)))
    }
}

/// An identifier for one content of a file. No other content is ever given the same value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Version(pub u64);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl std::str::FromStr for Version {
    type Err = crate::Error;
    fn from_str(text: &str) -> crate::Result<Self> {
        let number = if text.len() == 16 { u64::from_str_radix(text, 16).ok() } else { None };
        number.map(Self).ok_or_else(|| {
            let text = crate::quote(text.as_bytes());
            let message =
                format!("'{text}' is not a version; use one that a read or a write returned");
            crate::Error::new(crate::ErrorKind::Invalid, message)
        })
    }
}

/// A numeric user and group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// The user.
    pub uid: u32,
    /// The group.
    pub gid: u32,
}

/// The attributes of a node at one instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attr {
    /// The node's number.
    pub ino: Ino,
    /// Its type.
    pub kind: Kind,
    /// Permission bits, at most `0o7777`.
    pub mode: u32,
    /// The owner. `None` stands for whoever owns the workspace.
    pub owner: Option<Owner>,
    /// The number of names. A source's directory has 1, which tools read as "not counted".
    pub links: u32,
    /// The length of a file, or of a symlink's target.
    pub size: u64,
    /// Whether `size` is 0 only because the source has not reported it yet. A stat finds it out.
    pub is_unsized: bool,
    /// The bytes of `size` that are not holes.
    pub used: u64,
    /// The major and minor number of a device.
    pub device: (u32, u32),
    /// The time of last access. It changes only when it is set, and not when the node is read.
    pub atime: Timestamp,
    /// The last change of content or entries.
    pub mtime: Timestamp,
    /// The last change of any kind.
    pub ctime: Timestamp,
    /// The identifier of the present content.
    pub version: Version,
    /// For a file that follows its source: how often this process has found it changed there.
    pub revision: u32,
}

/// A node's attributes just before and just after an operation, with nothing in between.
#[derive(Clone, Copy, Debug)]
pub struct Transition {
    /// Before the operation.
    pub before: Attr,
    /// After it.
    pub after: Attr,
}

/// A new value for a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SetTime {
    /// The time of the operation.
    Now,
    /// A given time.
    To(Timestamp),
}

/// Attributes to set. `None` leaves one as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetAttr {
    /// Permission bits.
    pub mode: Option<u32>,
    /// User and group.
    pub owner: Option<Owner>,
    /// A new length, which truncates a file or extends it with a hole.
    pub size: Option<u64>,
    /// The time of last access.
    pub atime: Option<SetTime>,
    /// The time of last modification.
    pub mtime: Option<SetTime>,
}
