//! A commit's trees as directories.

use std::{collections::HashMap, io, sync::Arc};

use gix::{
    ObjectId,
    objs::{CommitRef, TreeRefIter, tree::EntryKind},
};
use sandfs_core::{Kind, MAX_DEPTH, MAX_TARGET, Name, SourceMeta, Timestamp, WorkspacePath};

use super::objects::Objects;
use crate::{
    cache::Key,
    error::{not_found, other_error},
    warnings::Warnings,
};

/// The most entries that are walked. A few small trees can stand for billions.
const MAX_ENTRIES: usize = 20_000_000;
const LFS_START: &[u8] = b"version https://git-lfs.github.com/spec/";
pub(super) const LFS_NOTE: &str = "files in Git LFS show as the pointers that were committed";

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Entry {
    pub kind: EntryKind,
    pub id: ObjectId,
}

impl Entry {
    pub fn is_blob(&self) -> bool {
        !matches!(self.kind, EntryKind::Tree | EntryKind::Commit)
    }
}

/// Sorted by name.
type Tree = Arc<[(Name, Entry)]>;

pub(super) struct Commit {
    pub objects: Objects,
    pub root: Entry,
    pub time: Timestamp,
    pub warnings: Arc<Warnings>,
    trees: quick_cache::sync::Cache<ObjectId, Tree>,
}

impl Commit {
    pub fn new(objects: Objects, warnings: Arc<Warnings>) -> io::Result<Self> {
        let bytes = objects.structure(objects.commit)?;
        let commit = CommitRef::from_bytes(&bytes, objects.commit.kind()).map_err(other_error)?;
        // As git's index can hold it.
        let seconds = commit.committer().map_or(0, |it| it.seconds()).clamp(0, i32::MAX.into());
        let root = Entry { kind: EntryKind::Tree, id: commit.tree() };
        let time = Timestamp::new(seconds, 0);
        Ok(Self { objects, root, time, warnings, trees: quick_cache::sync::Cache::new(4096) })
    }

    /// Empty for anything but a tree.
    pub fn entries(&self, dir: Entry) -> io::Result<Tree> {
        if dir.kind != EntryKind::Tree {
            return Ok(Tree::default());
        }
        if let Some(tree) = self.trees.get(&dir.id) {
            return Ok(tree);
        }
        let bytes = self.objects.structure(dir.id)?;
        let mut all = Vec::new();
        for entry in TreeRefIter::from_bytes(&bytes, dir.id.kind()) {
            let entry = entry.map_err(other_error)?;
            match Name::new(entry.filename)
                .ok()
                .filter(|it| !it.as_bytes().eq_ignore_ascii_case(b".git"))
            {
                Some(name) => {
                    all.push((name, Entry { kind: entry.mode.kind(), id: entry.oid.to_owned() }))
                }
                None => self
                    .warnings
                    .left_out(entry.filename, "no file of a checkout can have that name"),
            }
        }
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all.dedup_by(|a, b| a.0 == b.0);
        let tree = Tree::from(all);
        self.trees.insert(dir.id, tree.clone());
        Ok(tree)
    }

    pub fn find(&self, path: &WorkspacePath) -> io::Result<Entry> {
        path.names().try_fold(self.root, |dir, name| {
            let entries = self.entries(dir)?;
            let position =
                entries.binary_search_by(|it| it.0.cmp(&name)).map_err(|_| not_found(path))?;
            Ok(entries[position].1)
        })
    }

    /// Everything under a directory, in the order of git's index, each directory before its entries.
    pub fn walk(&self, top: Entry) -> io::Result<Vec<(Vec<u8>, Entry)>> {
        let mut all = Vec::new();
        let mut pending = vec![(Vec::new(), top, 0)];
        while let Some((path, entry, depth)) = pending.pop() {
            if all.len() + pending.len() > MAX_ENTRIES || depth > MAX_DEPTH {
                return Err(io::Error::other(
                    "the commit has too many or too deep entries to go through",
                ));
            }
            let first = pending.len();
            pending.extend(self.entries(entry)?.iter().map(|(name, entry)| {
                let slash: &[u8] = if entry.kind == EntryKind::Tree { b"/" } else { b"" };
                ([&path, name.as_bytes(), slash].concat(), *entry, depth + 1)
            }));
            pending[first..].sort_by(|a, b| b.0.cmp(&a.0));
            all.push((path, entry));
        }
        Ok(all)
    }

    pub fn sizes<'a>(
        &self,
        entries: impl Iterator<Item = &'a Entry>,
    ) -> io::Result<HashMap<ObjectId, u64>> {
        self.objects.sizes(entries.filter(|it| it.is_blob()).map(|it| it.id))
    }

    pub fn describe(&self, entry: Entry, sizes: &HashMap<ObjectId, u64>) -> io::Result<SourceMeta> {
        let version = Key::of(&[b"git", entry.id.as_bytes()]).version();
        let size = sizes.get(&entry.id).copied().unwrap_or_default();
        let file = SourceMeta::file(size, version, self.time);
        let read = || self.objects.read(entry.id, size, 0..size);
        Ok(match entry.kind {
            EntryKind::Tree | EntryKind::Commit => {
                SourceMeta { version, ..SourceMeta::dir(self.time) }
            }
            EntryKind::BlobExecutable => SourceMeta { mode: 0o755, ..file },
            EntryKind::Link if (1..=MAX_TARGET as u64).contains(&size) => match read()? {
                target if target.contains(&0) => file,
                target => SourceMeta {
                    kind: Kind::Symlink,
                    mode: 0o777,
                    target: Some(target[..].into()),
                    ..file
                },
            },
            EntryKind::Blob | EntryKind::Link => file,
        })
    }

    pub fn list(&self, dir: Entry) -> io::Result<Vec<(Name, SourceMeta)>> {
        let entries = self.entries(dir)?;
        let sizes = self.sizes(entries.iter().map(|it| &it.1))?;
        // A pointer is three lines, whose length differs only by the digits of a size.
        for (&id, &size) in sizes.iter().filter(|(_, size)| (126..=140).contains(*size)) {
            if self.objects.read(id, size, 0..size)?.starts_with(LFS_START) {
                self.warnings.add(LFS_NOTE);
                break;
            }
        }
        entries
            .iter()
            .map(|(name, entry)| Ok((name.clone(), self.describe(*entry, &sizes)?)))
            .collect()
    }
}
