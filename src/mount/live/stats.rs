//! The stat cache: what each node of a live directory looked like when it last matched the
//! baseline.
//!
//! It is saved as a log of batches, so that saving costs what changed. Losing its end is safe: a
//! node that then differs from its entry is compared by content.

use std::{
    collections::BTreeMap,
    fs::{self, File, Metadata},
    io::{self, Write},
    ops::Bound,
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use sandfs_core::{Timestamp, Version, WorkspacePath};
use serde::{Deserialize, Serialize};

/// How long after a change another can leave the same times: a tick of the kernel's clock, or on a
/// disk that keeps only whole seconds, two of those. In nanoseconds.
const TICK: i64 = 20_000_000;
const COARSE_TICK: i64 = 2_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum NodeType {
    File,
    Dir,
    /// What an overlay's upper folder has where a lower layer's entry was removed.
    Whiteout,
    Other,
}

/// An inode's number with its time of birth, since numbers are soon used again.
pub(crate) type Identity = (u64, i64);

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

fn nanos(time: io::Result<SystemTime>) -> i64 {
    match time.map(|it| it.duration_since(UNIX_EPOCH)) {
        Ok(Ok(after)) => i64::try_from(after.as_nanos()).unwrap_or(i64::MAX),
        Ok(Err(before)) => -i64::try_from(before.duration().as_nanos()).unwrap_or(i64::MAX),
        Err(_) => 0,
    }
}

impl Stat {
    pub fn of(host: &Path) -> io::Result<Self> {
        fs::symlink_metadata(host).map(|meta| Self::from(&meta))
    }

    /// Whether both describe one node with the same content and attributes. A directory's entries
    /// have their own.
    pub fn matches(&self, other: &Self) -> bool {
        match (self.kind, other.kind) {
            (NodeType::Whiteout, NodeType::Whiteout) => true,
            (NodeType::Dir, NodeType::Dir) => {
                (self.identity, self.mode, self.owner) == (other.identity, other.mode, other.owner)
            }
            _ => self == other,
        }
    }

    /// Whether only the inode's own time and its links differ, as after `chmod` there and back.
    pub fn has_same_content(&self, other: &Self) -> bool {
        *self == Self { ctime: self.ctime, links: self.links, is_sparse: self.is_sparse, ..*other }
    }

    /// Whether a write after `now` could leave the file with this same description.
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

    /// Windows tells no inode number and no ctime with a listing.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Origin {
    /// sandfs wrote this version of the workspace's file.
    Written(Version),
    /// sandfs began to write it, and failed. The file holds nothing of a program's.
    Incomplete,
    /// A program wrote it, or it is no regular file.
    Imported,
    /// Like `Imported`, but written so recently that a later write could leave the same timestamps.
    Racy,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    pub stat: Stat,
    pub origin: Origin,
}

#[derive(Default, Serialize, Deserialize)]
struct Batch {
    entries: Vec<(WorkspacePath, Option<Entry>)>,
    /// The id of the saved baseline that the entries go with.
    baseline: Option<u64>,
    /// The files that are about to be written.
    writing: Vec<WorkspacePath>,
}

#[derive(Default)]
pub(super) struct StatCache {
    pub entries: BTreeMap<WorkspacePath, Entry>,
    unsaved: BTreeMap<WorkspacePath, Option<Entry>>,
    /// The log, if the workspace is saved.
    path: Option<PathBuf>,
    /// The open log and its number of entries. It is set only while the log has every entry that is
    /// not in `unsaved`.
    log: Option<(File, usize)>,
}

/// The saved baseline and the unfinished writes that a loaded log records.
#[derive(Default)]
pub(super) struct Loaded {
    pub baseline: Option<u64>,
    pub writing: Vec<WorkspacePath>,
}

impl StatCache {
    pub fn new(path: Option<PathBuf>, entries: BTreeMap<WorkspacePath, Entry>) -> Self {
        Self { entries, path, ..Self::default() }
    }

    pub fn load(path: PathBuf) -> (Self, Loaded) {
        let bytes = fs::read(&path).unwrap_or_default();
        let mut cache = Self::new(Some(path), BTreeMap::new());
        let mut loaded = Loaded::default();
        let mut rest = &bytes[..];
        while let Some((batch, after)) = decode(rest) {
            batch.entries.into_iter().for_each(|(path, entry)| cache.set(path, entry));
            loaded = Loaded { baseline: batch.baseline, writing: batch.writing };
            rest = after;
        }
        (cache, loaded)
    }

    pub fn get(&self, path: &WorkspacePath) -> Option<&Entry> {
        self.entries.get(path)
    }

    pub fn set(&mut self, path: WorkspacePath, entry: Option<Entry>) {
        if self.log.is_some() {
            self.unsaved.insert(path.clone(), entry);
        }
        match entry {
            Some(entry) => self.entries.insert(path, entry),
            None => self.entries.remove(&path),
        };
    }

    /// The paths under `dir`, sorted.
    pub fn below(&self, dir: &WorkspacePath) -> Vec<WorkspacePath> {
        self.entries.range(dir.below()).map(|it| it.0.clone()).collect()
    }

    /// The paths directly in `dir`. It skips what is under them.
    pub fn children(&self, dir: &WorkspacePath) -> Vec<WorkspacePath> {
        let (mut from, end) = dir.below();
        let mut found = Vec::new();
        while let Some((path, _)) = self.entries.range((from, end.clone())).next() {
            let child = path.ancestors().find(|it| it.parent().as_ref() == Some(dir));
            from = match (&child, child.as_ref().map(WorkspacePath::below)) {
                (Some(child), Some((_, Bound::Excluded(after)))) if child != path => {
                    Bound::Included(after)
                }
                _ => Bound::Excluded(found.push_mut(path.clone()).clone()),
            };
        }
        found
    }

    /// Saves the entries, and names the files that will be written before the next call.
    pub fn save(&mut self, baseline: Option<u64>, writing: Vec<WorkspacePath>) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let entries = Vec::from_iter(std::mem::take(&mut self.unsaved));
        let mut batch = Batch { entries, baseline, writing };
        let is_compact = |(_, count): &(File, usize)| *count < 2 * self.entries.len() + 10_000;
        if let Some((mut file, count)) = self.log.take().filter(is_compact) {
            file.write_all(&encode(&batch)?)?;
            self.log = Some((file, count + batch.entries.len() + batch.writing.len() + 1));
            return Ok(());
        }
        batch.entries = self.entries.iter().map(|(path, it)| (path.clone(), Some(*it))).collect();
        let draft = path.with_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(&encode(&batch)?)?;
        fs::rename(draft, path)?;
        self.log = Some((file, batch.entries.len()));
        Ok(())
    }
}

/// A batch is its length, its checksum and its bytes.
fn encode(batch: &Batch) -> io::Result<Vec<u8>> {
    let body = postcard::to_stdvec(batch).map_err(io::Error::other)?;
    let len = body.len() as u64;
    let sum = crc32fast::hash(&body);
    Ok([&len.to_le_bytes()[..], &sum.to_le_bytes(), &body].concat())
}

fn decode(bytes: &[u8]) -> Option<(Batch, &[u8])> {
    let (len, rest) = bytes.split_first_chunk()?;
    let (sum, rest) = rest.split_first_chunk()?;
    let (body, rest) = rest.split_at_checked(usize::try_from(u64::from_le_bytes(*len)).ok()?)?;
    if crc32fast::hash(body) != u32::from_le_bytes(*sum) {
        return None;
    }
    Some((postcard::from_bytes(body).ok()?, rest))
}

#[test]
fn a_log_that_was_cut_off_gives_its_whole_batches() {
    let dir = tempfile::tempdir().unwrap();
    let log = dir.path().join("stats");
    let name = |text| WorkspacePath::new(text).unwrap();
    let entry = Some(Entry { stat: Stat::of(dir.path()).unwrap(), origin: Origin::Imported });
    let mut cache = StatCache::new(Some(log.clone()), BTreeMap::new());
    cache.set(name("a"), entry);
    cache.save(Some(1), vec![name("b")]).unwrap();
    let first = fs::metadata(&log).unwrap().len();
    cache.set(name("a"), None);
    cache.set(name("b"), entry);
    cache.save(Some(2), Vec::new()).unwrap();
    let summary = || {
        let (cache, loaded) = StatCache::load(log.clone());
        (Vec::from_iter(cache.entries.into_keys()), loaded.baseline, loaded.writing)
    };
    assert_eq!(summary(), (vec![name("b")], Some(2), vec![]));
    for len in (first..fs::metadata(&log).unwrap().len()).rev() {
        File::options().write(true).open(&log).unwrap().set_len(len).unwrap();
        assert_eq!(summary(), (vec![name("a")], Some(1), vec![name("b")]));
    }
}
