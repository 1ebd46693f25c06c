//! Reads and writes git's index files.

use std::{collections::BTreeMap, fs, io, path::Path};

use gix::{
    ObjectId,
    hash::Kind as Hash,
    index::{File, State, entry::Stage, write},
    objs::tree::EntryKind,
};
use sandfs_core::WorkspacePath;

use super::commit::TreeEntry;
use crate::error::other_error;

/// The entries of an index, by their paths. An unmerged path has its side "ours".
pub(crate) type StagedEntries = BTreeMap<WorkspacePath, TreeEntry>;

/// Reads an index file. It keeps only the entries under `prefix`, with their paths from there. A
/// missing file is an empty index.
pub(crate) fn read(file: &Path, hash: Hash, prefix: &WorkspacePath) -> io::Result<State> {
    let whole =
        State::from(File::at_or_default(file, hash, true, <_>::default()).map_err(other_error)?);
    if prefix.is_root() {
        return Ok(whole);
    }
    let start = [prefix.relative(), b"/"].concat();
    let mut part = State::new(hash);
    part.set_timestamp(whole.timestamp());
    for entry in whole.prefixed_entries(start[..].into()).unwrap_or_default() {
        if !entry.mode.is_sparse() {
            let path = &entry.path(&whole)[start.len()..];
            part.dangerously_push_entry(entry.stat, entry.id, entry.flags, entry.mode, path);
        }
    }
    Ok(part)
}

/// Writes an index without git's cache extensions, which could name objects that the new repository
/// lacks.
pub(crate) fn write(index: State, to: &Path) -> io::Result<()> {
    let time = index.timestamp();
    let mut bytes = Vec::new();
    let options = write::Options { extensions: write::Extensions::None, skip_hash: false };
    File::from_state(index, to).write_to(&mut bytes, options).map_err(other_error)?;
    fs::write(to, bytes)?;
    // The file keeps its time, because git compares that with each entry's to find the racy ones.
    let since = std::time::Duration::new(time.unix_seconds().max(0) as u64, time.nanoseconds());
    fs::File::options().write(true).open(to)?.set_modified(std::time::UNIX_EPOCH + since)
}

pub(crate) fn entry(entry: &gix::index::Entry) -> TreeEntry {
    let kind = entry.mode.to_tree_entry_mode().map_or(EntryKind::Blob, |mode| mode.kind());
    TreeEntry { kind, id: entry.id }
}

pub(crate) fn entries(index: &State) -> StagedEntries {
    let own =
        index.entries().iter().filter(|it| matches!(it.stage(), Stage::Unconflicted | Stage::Ours));
    own.filter_map(|it| Some((WorkspacePath::new(it.path(index)).ok()?, entry(it)))).collect()
}

/// Decodes the entries of an index that is in memory. A damaged or split index gives none, or only
/// some.
pub(crate) fn decode(bytes: &[u8], hash: Hash) -> StagedEntries {
    let decoded = State::from_bytes(bytes, std::time::UNIX_EPOCH.into(), hash, <_>::default());
    decoded.map(|(index, _)| entries(&index)).unwrap_or_default()
}

/// Returns the first path that has an unresolved merge conflict.
pub(crate) fn first_unmerged(index: &State) -> Option<WorkspacePath> {
    let entry = index.entries().iter().find(|it| it.stage() != Stage::Unconflicted)?;
    WorkspacePath::new(entry.path(index)).ok()
}

/// Returns a hash of what is staged. It stays the same when git only updates the files' times.
pub(crate) fn digest(index: &State) -> io::Result<ObjectId> {
    let mut hasher = gix::hash::hasher(Hash::Sha1);
    for entry in index.entries() {
        hasher.update(entry.path(index));
        hasher.update(&entry.mode.bits().to_be_bytes());
        hasher.update(entry.id.as_bytes());
    }
    hasher.try_finalize().map_err(other_error)
}
