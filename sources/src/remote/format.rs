//! The types of remote format 1, and the checks on what is read.
//!
//! postcard encodes fields and variants by position, so none of these types may ever change. All
//! that is read from a remote is untrusted.

use std::fmt;

use sandfs_core::{Globs, MAX_FILE_SIZE, MAX_TARGET, Name, Version, WorkspacePath};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

pub(super) const PACKS: &str = "packs";
pub(super) const COMMITS: &str = "commits";
pub(super) const REFS: &str = "refs";

/// The longest chunk, before compression.
pub(super) const MAX_CHUNK: u32 = 2 << 20;
/// The longest zstd frame, which allows for a chunk that does not compress.
const MAX_FRAME: u32 = MAX_CHUNK + (MAX_CHUNK >> 6);
/// The longest encoded directory, list of extents or [`Details`].
pub(super) const MAX_METADATA: u64 = 256 << 20;
pub(super) const MAX_COMMIT: u64 = 1 << 20;
/// The most entries in one tree.
pub(super) const MAX_ENTRIES: u64 = 20_000_000;
pub(super) const MAX_MESSAGE: usize = 64 << 10;

/// A name of `N` bytes, which is written in hex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(bound(serialize = "[u8; N]: Serialize", deserialize = "[u8; N]: Deserialize<'de>"))]
pub(super) struct Id<const N: usize>(pub [u8; N]);

/// The SHA-256 of a chunk or a commit.
pub(super) type Hash = Id<32>;
/// The random name of a pack.
pub(super) type PackId = Id<16>;

impl<const N: usize> Id<N> {
    pub fn from_hex(text: &str) -> Option<Self> {
        let mut id = [0; N];
        let is_plain = text.len() == 2 * N && !text.contains(char::is_uppercase);
        (is_plain && faster_hex::hex_decode(text.as_bytes(), &mut id).is_ok()).then_some(Self(id))
    }

    /// Returns the first eight bytes as a number.
    pub fn short(&self) -> u64 {
        self.0.iter().take(8).fold(0, |sum, &byte| sum << 8 | u64::from(byte))
    }
}

impl<const N: usize> fmt::Display for Id<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&faster_hex::hex_string(&self.0))
    }
}

impl Hash {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Returns the key of the commit with this hash.
    pub fn key(&self) -> String {
        format!("{COMMITS}/{self}")
    }
}

impl PackId {
    pub fn key(&self) -> String {
        format!("{PACKS}/{self}")
    }
}

/// Returns bytes from the system's random number generator.
pub(super) fn random<const N: usize>() -> sandfs_core::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|cause| {
        let message = format!("cannot get a random number: {cause}");
        sandfs_core::Error::new(sandfs_core::ErrorKind::Io, message)
    })?;
    Ok(bytes)
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    // Serializing numbers, strings and lists into memory cannot fail.
    postcard::to_stdvec(value).unwrap_or_default()
}

/// Decodes a value that must take up all of `bytes`.
pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
    rest.is_empty().then_some(value)
}

/// A piece of content, and the zstd frame in a pack that holds it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Chunk {
    pub hash: Hash,
    pub len: u32,
    pub pack: PackId,
    pub offset: u32,
    pub frame_len: u32,
}

impl Chunk {
    /// Returns the range of its frame in the pack.
    pub fn frame(&self) -> std::ops::Range<u64> {
        u64::from(self.offset)..u64::from(self.offset) + u64::from(self.frame_len)
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Extent {
    Chunk(Chunk),
    Hole(u64),
}

impl Extent {
    pub fn len(&self) -> u64 {
        match *self {
            Self::Chunk(chunk) => chunk.len.into(),
            Self::Hole(len) => len,
        }
    }

    pub fn chunk(&self) -> Option<&Chunk> {
        if let Self::Chunk(chunk) = self { Some(chunk) } else { None }
    }
}

/// Returns the total length of extents, or `None` if one of them is not valid.
pub(super) fn checked_len(extents: &[Extent]) -> Option<u64> {
    let is_valid = |extent: &&Extent| match extent {
        Extent::Chunk(it) => {
            (1..=MAX_CHUNK).contains(&it.len) && (1..=MAX_FRAME).contains(&it.frame_len)
        }
        Extent::Hole(len) => *len > 0,
    };
    extents
        .iter()
        .try_fold(0u64, |sum, extent| sum.checked_add(Some(extent).filter(is_valid)?.len()))
}

/// Returns whether extents can hold a directory, a list of extents or [`Details`].
fn is_metadata(extents: &[Extent]) -> bool {
    extents.iter().all(|extent| extent.chunk().is_some())
        && checked_len(extents).is_some_and(|len| len <= MAX_METADATA)
}

/// Returns a hash of the bytes that extents hold, which does not depend on their packs.
pub(super) fn digest(extents: &[Extent]) -> Hash {
    if let [Extent::Chunk(only)] = extents {
        return only.hash;
    }
    let mut hasher = Sha256::new();
    for extent in extents {
        hasher.update(extent.chunk().map_or([0; 32], |chunk| chunk.hash.0));
        hasher.update(extent.len().to_le_bytes());
    }
    Id(hasher.finalize().into())
}

/// A file's content.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Content {
    pub size: u64,
    /// Whether `extents` hold the encoded list of the file's extents, and not the file itself.
    pub is_indirect: bool,
    pub extents: Vec<Extent>,
}

impl Content {
    pub fn version(&self) -> Version {
        Version(
            digest(&self.extents).short() ^ self.size.rotate_left(32) ^ u64::from(self.is_indirect),
        )
    }
}

/// What a directory holds at any depth.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Totals {
    pub entries: u64,
    /// The sum of the sizes of the files that the remote holds.
    pub bytes: u64,
}

impl Totals {
    pub fn of(entries: &[(Name, Entry)]) -> Self {
        entries.iter().fold(Self::default(), |sum, (_, entry)| {
            let own = entry.node.totals();
            Self {
                entries: sum.entries.saturating_add(own.entries).saturating_add(1),
                bytes: sum.bytes.saturating_add(own.bytes),
            }
        })
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Node {
    File(Content),
    /// `listing` holds the encoded names and entries, sorted by name.
    Dir {
        listing: Vec<Extent>,
        totals: Totals,
    },
    Symlink(Vec<u8>),
    Fifo,
    Socket,
    CharDevice(u32, u32),
    BlockDevice(u32, u32),
    /// A file of the outside source with this [id](OutsideSource::id).
    OutsideFile {
        source: u64,
        path: WorkspacePath,
        size: u64,
        version: u64,
    },
    /// A directory of an outside source, with all that is under it.
    OutsideDir {
        source: u64,
        path: WorkspacePath,
    },
}

impl Node {
    pub fn totals(&self) -> Totals {
        match self {
            Self::File(content) => Totals { entries: 0, bytes: content.size },
            Self::Dir { totals, .. } => *totals,
            _ => Totals::default(),
        }
    }

    pub fn is_dir(&self) -> bool {
        matches!(self, Self::Dir { .. } | Self::OutsideDir { .. })
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    /// The [`NodeId`](sandfs_core::NodeId).
    pub id: u64,
    pub mode: u32,
    /// Nanoseconds since 1970.
    pub mtime: i64,
    pub node: Node,
}

impl Entry {
    fn is_valid(&self) -> bool {
        let is_node_valid = match &self.node {
            Node::File(Content { size, .. }) | Node::OutsideFile { size, .. }
                if *size > MAX_FILE_SIZE =>
            {
                false
            }
            Node::File(content) if content.is_indirect => is_metadata(&content.extents),
            Node::File(content) => checked_len(&content.extents) == Some(content.size),
            Node::Dir { listing, totals } => is_metadata(listing) && totals.entries <= MAX_ENTRIES,
            Node::Symlink(target) => {
                (1..=MAX_TARGET).contains(&target.len()) && !target.contains(&0)
            }
            _ => true,
        };
        is_node_valid && self.mode <= 0o7777
    }
}

/// Decodes a directory. [`Name`] refuses `..`, and any name with a `/` or a NUL.
pub(super) fn decode_dir(bytes: &[u8]) -> Option<Vec<(Name, Entry)>> {
    let entries: Vec<(Name, Entry)> = decode(bytes)?;
    let is_valid =
        entries.is_sorted_by(|a, b| a.0 < b.0) && entries.iter().all(|it| it.1.is_valid());
    is_valid.then_some(entries)
}

/// The facts about a commit's `root` that its directories do not show.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Details {
    pub links: Vec<Vec<WorkspacePath>>,
    pub sparse: Vec<WorkspacePath>,
    pub stale: Vec<WorkspacePath>,
    pub has_moves: bool,
}

/// A source that a commit refers to, and whose files the remote does not hold.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum OutsideSource {
    Git {
        url: String,
        commit: String,
        has_dot_git: bool,
    },
    /// `realm` is the service with its endpoint, which a reader must have too.
    Bucket {
        url: String,
        realm: String,
    },
}

impl OutsideSource {
    pub(super) fn id(&self) -> u64 {
        Hash::of(&encode(self)).short()
    }
}

/// A path at which the workspace had a source, with what git ignores there.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Mapping {
    pub at: WorkspacePath,
    pub excludes: Vec<u8>,
    pub ignores_case: bool,
    pub ignores_all: bool,
    pub is_commit: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Parent {
    pub line: u64,
    pub time: i64,
    pub hash: Hash,
}

/// One published state of a workspace. [`sandfs_core::CommitInfo`] explains most of the fields.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Commit {
    pub line: u64,
    pub time: i64,
    pub parents: Vec<Parent>,
    pub root: Entry,
    pub base: Entry,
    /// The encoded [`Details`]. It is empty if they are all at their defaults.
    pub details: Vec<Extent>,
    pub policy: Globs,
    pub applied_rules: Vec<Globs>,
    pub inherited_rules: Vec<Globs>,
    pub mappings: Vec<Mapping>,
    pub outside: Vec<OutsideSource>,
    /// The label of the first source of the workspace that was published first.
    pub project: String,
    /// The path at which commands saw the workspace's root, if that was a folder's.
    pub root_path: Option<String>,
    pub message: String,
}

impl Commit {
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let commit: Self = decode(bytes)?;
        let is_tree = |entry: &Entry| entry.is_valid() && entry.node.is_dir();
        let is_valid = is_tree(&commit.root)
            && is_tree(&commit.base)
            && is_metadata(&commit.details)
            && commit.parents.iter().all(|parent| parent.time < commit.time);
        is_valid.then_some(commit)
    }
}
