//! Copies the files that programs wrote in a checkout into the store.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    path::PathBuf,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use tokio::runtime::Handle;

use crate::{
    DataRanges, Error, ErrorKind, Ino, Kind, Result, SourceMeta, WorkspacePath,
    index::Index,
    is_all_zero,
    storage::{Blob, CHUNK},
    tree::{Body, Content, Extent, Leaf, Leaves, Meta},
};

/// A smaller file is appended to a segment, which costs less than a file of its own to sync.
const WORTH_ADOPTING: u64 = 1 << 20;
/// An adopted file keeps two descriptors open until it is synced.
const ADOPTIONS_PER_SYNC: usize = 32;

/// What a checkout has at one path.
#[derive(Clone, Debug)]
pub struct ScannedEntry {
    /// Its description. The version is not used.
    pub meta: SourceMeta,
    /// Its host path.
    pub host: PathBuf,
    /// A number that is the same for all names of one file, if it has several.
    pub identity: Option<u64>,
    /// Whether nothing will ever write to the file again, so that the store can keep it as it is.
    pub is_final: bool,
    /// Whether a directory holds only the scanned entries, and nothing from the baseline.
    pub is_whole: bool,
}

/// One path to read, with what the baseline has there.
pub(super) struct IngestItem {
    pub path: WorkspacePath,
    pub scanned: ScannedEntry,
    pub before: Option<Leaf>,
}

/// What [`ingest`] stored. The caller must hold a guard until a record refers to the blobs.
#[derive(Default)]
pub(super) struct Ingested {
    pub leaves: Leaves,
    pub blobs: Vec<Blob>,
    /// Files that could not be read, with the cause. `None` is for one that has gone meanwhile.
    pub unread: Vec<(WorkspacePath, Option<String>)>,
    adoptions: usize,
}

/// Whether the host's file or the store failed.
enum Failure {
    Host(io::Error),
    Store(Error),
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        Self::Host(cause)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}

/// Reads a range of a file into `chunk`, which is shorter only if the file ends within the range.
fn read_chunk(mut file: &File, range: &Range<u64>, chunk: &mut Vec<u8>) -> io::Result<()> {
    let len = range.end - range.start;
    chunk.clear();
    chunk.reserve(len as usize);
    file.seek(SeekFrom::Start(range.start))?;
    file.take(len).read_to_end(chunk).map(drop)
}

fn has_bytes(index: &Index, content: &Content, position: u64, bytes: &[u8]) -> bool {
    let read = content.read(index, position, bytes.len() as u64);
    Handle::current().block_on(read).is_ok_and(|old| old == bytes)
}

/// Returns whether `content` starts with all bytes of `file`.
pub(super) fn is_prefix(index: &Index, file: &File, content: &Content) -> io::Result<bool> {
    let size = file.metadata()?.len();
    let mut data = DataRanges::of_host_file(file, size);
    if data.total() < size {
        let Ok(stored) = Handle::current().block_on(content.data_ranges(index)) else {
            return Ok(false);
        };
        data = data.union(&stored.within(0..size));
    }
    let mut chunk = Vec::new();
    for range in data.chunks(CHUNK) {
        read_chunk(file, &range, &mut chunk)?;
        if !has_bytes(index, content, range.start, &chunk) {
            return Ok(false);
        }
    }
    Ok(size <= content.size)
}

impl Ingested {
    /// Stores a file's content, or returns `None` if it equals `old`. Only the chunks that differ
    /// from stored content are written, so that a log or a database costs what was added to it.
    fn content(
        &mut self,
        index: &Index,
        scanned: &ScannedEntry,
        old: Option<&Content>,
    ) -> Result<Option<Content>, Failure> {
        let storage = &index.storage;
        let size = scanned.meta.size;
        let file = File::open(&scanned.host)?;
        if let Some(old) = old.filter(|old| old.size == size)
            && is_prefix(index, &file, old)?
            && file.metadata()?.len() == size
        {
            return Ok(None);
        }
        let data = DataRanges::of_host_file(&file, size);
        let mut content = Content::default();
        if scanned.is_final
            && size >= WORTH_ADOPTING
            && data.total() == size
            && let Some(blob) = storage.adopt(&scanned.host, size)?
        {
            content.write(0, Extent::whole(*self.blobs.push_mut(blob)));
            self.adoptions += 1;
            if self.adoptions.is_multiple_of(ADOPTIONS_PER_SYNC) {
                storage.sync_content()?;
            }
            return Ok(Some(content));
        }
        let reused = old.filter(|old| old.size > CHUNK && old.stored() == old.used());
        content = reused.cloned().unwrap_or_default();
        for hole in data.holes(size).iter() {
            content.clear(hole.start, hole.end);
        }
        // A file that keeps changing is read as far as it was described, and found changed later.
        let mut end = size;
        let mut chunk = Vec::new();
        for range in data.chunks(CHUNK) {
            read_chunk(&file, &range, &mut chunk)?;
            let is_there = match reused.filter(|old| range.start < old.size) {
                Some(old) => has_bytes(index, old, range.start, &chunk),
                None => is_all_zero(&chunk),
            };
            if !is_there {
                let blob = *self.blobs.push_mut(storage.write_blob(&chunk)?);
                content.write(range.start, Extent::whole(blob));
            }
            if range.start + (chunk.len() as u64) < range.end {
                end = range.start + chunk.len() as u64;
                break;
            }
        }
        content.resize(end);
        Ok(Some(content))
    }

    fn leaf(
        &mut self,
        index: &Index,
        IngestItem { scanned, before, .. }: &IngestItem,
    ) -> Result<Leaf, Failure> {
        let meta = Meta { version: index.storage.new_version(), ..Meta::of_source(&scanned.meta) };
        let body = match scanned.meta.kind {
            Kind::File => {
                let old = before.as_ref().and_then(|leaf| leaf.content(index).ok());
                match (self.content(index, scanned, old.as_deref())?, before) {
                    (None, Some(same)) => {
                        let meta = Meta { version: same.meta.version, ..meta };
                        return Ok(Leaf { ino: Ino(0), meta, body: same.body.clone() });
                    }
                    (content, _) => Body::File(content.unwrap_or_default()),
                }
            }
            Kind::Dir => Body::empty_dir(),
            Kind::Symlink => Body::Symlink(scanned.meta.target.clone().unwrap_or_default()),
            kind => Body::Special(kind, scanned.meta.device),
        };
        Ok(Leaf { ino: Ino(0), meta, body })
    }
}

/// Copies `items` into the store. It blocks. If the store refuses anything, all that was stored
/// becomes garbage.
pub(super) fn ingest(index: &Arc<Index>, items: Vec<IngestItem>) -> Result<Ingested> {
    use io::ErrorKind::{IsADirectory, NotADirectory, NotFound};
    let mut done = Ingested::default();
    let mut linked = HashMap::<u64, Leaf>::new();
    for item in items {
        if let Some(leaf) = item.scanned.identity.and_then(|it| linked.get(&it)) {
            done.leaves.insert(item.path, leaf.clone());
            continue;
        }
        match done.leaf(index, &item) {
            Ok(leaf) => {
                linked.extend(item.scanned.identity.map(|it| (it, leaf.clone())));
                done.leaves.insert(item.path, leaf);
            }
            Err(Failure::Host(cause)) => {
                let is_gone = matches!(cause.kind(), NotFound | NotADirectory | IsADirectory);
                let error = Error::new(ErrorKind::Io, format!("cannot read it: {cause}"));
                let why = (!is_gone).then(|| error.at(&item.path).to_string());
                done.unread.push((item.path, why));
            }
            Err(Failure::Store(error)) => {
                index
                    .storage
                    .garbage_bytes
                    .fetch_add(done.blobs.iter().map(|blob| blob.len).sum(), Relaxed);
                return Err(error.at(&item.path));
            }
        }
    }
    Ok(done)
}
