//! What a supplied source knows of its tree, and the log that keeps this for a saved one.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    sync::Arc,
};

use sandfs_core::{Kind, SourceMeta, Timestamp, Version, WorkspacePath};
use serde::{Deserialize, Serialize};

use super::{SuppliedEntry, contents::Extent};

/// What is known about one path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub meta: SourceMeta,
    /// The digest of a file's content, once the whole file was read.
    pub digest: Option<u64>,
    /// Where the content file has that content.
    pub extent: Option<Extent>,
    /// For a directory, whether it was listed.
    pub is_listed: bool,
}

/// Returns a version that no other file has.
pub(super) fn new_version() -> Version {
    Version(fastrand::u64(..))
}

impl Entry {
    fn unread(meta: SourceMeta) -> Self {
        Self { meta, digest: None, extent: None, is_listed: false }
    }

    pub fn dir() -> Self {
        Self::unread(SourceMeta::dir(Timestamp::now()))
    }

    /// Returns the entry of a file that has not been read.
    pub fn file(size: Option<u64>) -> Self {
        let meta = SourceMeta::file(size.unwrap_or(0), new_version(), Timestamp::now());
        Self::unread(SourceMeta { is_unsized: size.is_none(), ..meta })
    }

    /// Returns the entry for what a listing says. It is `old`, unless that is seen to be outdated.
    /// For a file that was read, only reading it again can show that.
    pub fn listed(listed: &SuppliedEntry, old: Option<&Self>) -> Self {
        let new = if listed.is_dir { Self::dir() } else { Self::file(listed.size) };
        let is_same = |old: &&Self| {
            old.meta.kind == new.meta.kind
                && (old.digest.is_some() || listed.size.is_none_or(|size| size == old.meta.size))
        };
        let mut entry = old.filter(is_same).cloned().unwrap_or(new);
        entry.meta.mode = if listed.is_dir || listed.is_executable { 0o755 } else { 0o644 };
        entry
    }

    pub fn is_dir(&self) -> bool {
        self.meta.kind == Kind::Dir
    }
}

/// One change to what is known. This is the format of the log.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Record {
    /// Sets a path's entry, and forgets its ranges.
    Entry(WorkspacePath, Entry),
    /// Keeps the part of a file that begins at this offset.
    Range(WorkspacePath, u64, Extent),
    /// Forgets a path, with all that is under it.
    Removal(WorkspacePath),
}

/// A file of batches. Each has its length, its CRC-32, and a list of [`Record`]s in postcard.
struct Log {
    file: Arc<File>,
    /// The end of the last whole batch. What a failed write left behind it is overwritten.
    end: u64,
}

/// Decodes the first batch of `bytes`, and returns it with its length in the log.
fn first_batch(bytes: &[u8]) -> Option<(Vec<Record>, usize)> {
    let (len, rest) = bytes.split_first_chunk()?;
    let (checksum, rest) = rest.split_first_chunk()?;
    let body = rest.get(..u32::from_le_bytes(*len) as usize)?;
    if crc32fast::hash(body) != u32::from_le_bytes(*checksum) {
        return None;
    }
    Some((postcard::from_bytes(body).ok()?, 8 + body.len()))
}

impl Log {
    fn append(&mut self, records: &[Record]) -> io::Result<()> {
        let body = postcard::to_stdvec(records).map_err(io::Error::other)?;
        let len = u32::try_from(body.len()).map_err(io::Error::other)?;
        let batch = [&len.to_le_bytes()[..], &crc32fast::hash(&body).to_le_bytes(), &body].concat();
        let mut file = &*self.file;
        file.seek(SeekFrom::Start(self.end))?;
        file.write_all(&batch)?;
        self.end += batch.len() as u64;
        Ok(())
    }
}

/// The entries of a source that have been listed or read.
#[derive(Default)]
pub(super) struct Known {
    entries: BTreeMap<WorkspacePath, Entry>,
    /// The kept parts of the files that were read only in ranges, by their offsets. They do not
    /// overlap.
    ranges: BTreeMap<WorkspacePath, BTreeMap<u64, Extent>>,
    log: Option<Log>,
}

impl Known {
    /// Knows only the root, and keeps no log.
    pub fn new() -> Self {
        let mut known = Self::default();
        known.apply(Record::Entry(WorkspacePath::root(), Entry::dir()));
        known
    }

    /// Reads a log, to which all later changes are appended. Blocks.
    pub fn load(mut file: File) -> io::Result<Self> {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let mut known = Self::new();
        let mut end = 0;
        while let Some((records, len)) = first_batch(&bytes[end..]) {
            records.into_iter().for_each(|record| known.apply(record));
            end += len;
        }
        file.set_len(end as u64)?;
        known.log = Some(Log { file: Arc::new(file), end: end as u64 });
        if end < bytes.len() {
            known.renew_unread_versions()?;
        }
        Ok(known)
    }

    /// A lost batch may have said what content a version has. So that no other content can get the
    /// same version, each file without a digest gets a new one.
    fn renew_unread_versions(&mut self) -> io::Result<()> {
        let unread = self.entries.iter().filter(|(_, it)| !it.is_dir() && it.digest.is_none());
        let renew = |(path, entry): (&WorkspacePath, &Entry)| {
            let meta = SourceMeta { version: new_version(), ..entry.meta.clone() };
            Record::Entry(path.clone(), Entry::unread(meta))
        };
        self.commit(unread.map(renew).collect())
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Entry(path, entry) => {
                if !entry.is_dir() {
                    self.forget_below(&path);
                }
                self.ranges.remove(&path);
                self.entries.insert(path, entry);
            }
            Record::Range(path, offset, extent) => {
                self.ranges.entry(path).or_default().insert(offset, extent);
            }
            Record::Removal(path) => {
                self.forget_below(&path);
                self.ranges.remove(&path);
                self.entries.remove(&path);
            }
        }
    }

    fn forget_below(&mut self, dir: &WorkspacePath) {
        for path in Vec::from_iter(self.below(dir).cloned()) {
            self.ranges.remove(&path);
            self.entries.remove(&path);
        }
    }

    /// Writes the records that change anything to the log, and then applies them.
    pub fn commit(&mut self, mut records: Vec<Record>) -> io::Result<()> {
        records.retain(|record| match record {
            Record::Entry(path, entry) => {
                self.entries.get(path) != Some(entry) || self.ranges.contains_key(path)
            }
            Record::Range(..) => true,
            Record::Removal(path) => self.entries.contains_key(path),
        });
        if let Some(log) = self.log.as_mut().filter(|_| !records.is_empty()) {
            log.append(&records)?;
        }
        records.into_iter().for_each(|record| self.apply(record));
        Ok(())
    }

    /// Returns the log's file, to be synced without a lock on `self`.
    pub fn log_file(&self) -> Option<Arc<File>> {
        self.log.as_ref().map(|log| log.file.clone())
    }

    pub fn get(&self, path: &WorkspacePath) -> Option<&Entry> {
        self.entries.get(path)
    }

    /// Returns the known paths under a directory, at any depth.
    pub fn below(&self, dir: &WorkspacePath) -> impl Iterator<Item = &WorkspacePath> {
        self.entries.range(dir.below()).map(|(path, _)| path)
    }

    /// Returns the kept parts of a file that overlap `start..end`, each with its offset.
    pub fn ranges(&self, path: &WorkspacePath, start: u64, end: u64) -> Vec<(u64, Extent)> {
        let before_end = self.ranges.get(path).into_iter().flat_map(|all| all.range(..end).rev());
        let overlapping = before_end.take_while(|(offset, extent)| *offset + extent.len > start);
        let mut found = Vec::from_iter(overlapping.map(|(offset, extent)| (*offset, *extent)));
        found.reverse();
        found
    }
}
