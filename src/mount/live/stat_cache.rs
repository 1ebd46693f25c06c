//! The stat cache, which records what each node of a live directory looked like when it last
//! matched the baseline.
//!
//! It is saved as a log of batches, so that saving costs only what changed. Losing the end of the
//! log is safe, because a node that differs from its entry is compared by content.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    ops::Bound,
    path::PathBuf,
};

use sandfs_core::{Version, WorkspacePath};
use serde::{Deserialize, Serialize};

use super::stat::Stat;

/// Where the content of a node in a live directory came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Origin {
    /// sandfs wrote this version of the workspace's file.
    Written(Version),
    /// sandfs began to write the file, and did not finish. The file holds nothing that a program
    /// wrote.
    Incomplete,
    /// A program wrote the node, or it is not a regular file.
    Imported,
    /// Like `Imported`, but written so recently that a later write could leave the same timestamps.
    Racy,
}

/// What the stat cache knows of one node.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct CacheEntry {
    pub stat: Stat,
    pub origin: Origin,
}

/// One record of the log.
#[derive(Default, Serialize, Deserialize)]
struct Batch {
    /// The entries that changed. `None` removes one.
    entries: Vec<(WorkspacePath, Option<CacheEntry>)>,
    /// The id of the saved baseline that the entries go with.
    baseline: Option<u64>,
    /// The files that are about to be written.
    writing: Vec<WorkspacePath>,
}

/// The stat cache of one live directory.
#[derive(Default)]
pub(super) struct StatCache {
    pub entries: BTreeMap<WorkspacePath, CacheEntry>,
    /// The changes that are not in the log yet.
    unsaved: BTreeMap<WorkspacePath, Option<CacheEntry>>,
    /// The path of the log, if the workspace is saved.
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
    pub fn new(path: Option<PathBuf>, entries: BTreeMap<WorkspacePath, CacheEntry>) -> Self {
        Self { entries, path, ..Self::default() }
    }

    /// Reads a log up to its first damaged batch. A missing log gives an empty cache.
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

    pub fn get(&self, path: &WorkspacePath) -> Option<&CacheEntry> {
        self.entries.get(path)
    }

    pub fn set(&mut self, path: WorkspacePath, entry: Option<CacheEntry>) {
        if self.log.is_some() {
            self.unsaved.insert(path.clone(), entry);
        }
        match entry {
            Some(entry) => self.entries.insert(path, entry),
            None => self.entries.remove(&path),
        };
    }

    /// Returns all paths under `dir`, sorted.
    pub fn below(&self, dir: &WorkspacePath) -> Vec<WorkspacePath> {
        self.entries.range(dir.below()).map(|it| it.0.clone()).collect()
    }

    /// Returns the paths directly in `dir`, without visiting each path under them.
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

    /// Saves the entries, and names the files that will be written before the next call. It appends
    /// to the log, or rewrites it if most of it is obsolete.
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
        let temp_file = path.with_extension("new");
        let mut file = File::create(&temp_file)?;
        file.write_all(&encode(&batch)?)?;
        fs::rename(temp_file, path)?;
        self.log = Some((file, batch.entries.len()));
        Ok(())
    }
}

/// Encodes a batch as its length, its checksum and its bytes.
fn encode(batch: &Batch) -> io::Result<Vec<u8>> {
    let body = postcard::to_stdvec(batch).map_err(io::Error::other)?;
    let len = body.len() as u64;
    let sum = crc32fast::hash(&body);
    Ok([&len.to_le_bytes()[..], &sum.to_le_bytes(), &body].concat())
}

/// Decodes the first batch, and returns it with the bytes that follow.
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
    let entry = Some(CacheEntry { stat: Stat::of(dir.path()).unwrap(), origin: Origin::Imported });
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
