//! Reads a commit's trees as directories.

use std::{collections::HashMap, io, sync::Arc};

use gix::{
    ObjectId,
    objs::{CommitRef, TreeRefIter, tree::EntryKind},
};
use sandfs_core::{Kind, MAX_DEPTH, MAX_TARGET, Name, SourceMeta, Timestamp, WorkspacePath};

use super::objects::ObjectReader;
use crate::{
    cache::Key,
    error::{not_found, other_error},
    warnings::Warnings,
};

/// The most entries that a walk visits. A few small trees that repeat can expand to billions.
const MAX_ENTRIES: usize = 20_000_000;
/// The first bytes of a Git LFS pointer.
const LFS_POINTER_PREFIX: &[u8] = b"version https://git-lfs.github.com/spec/";
pub(super) const LFS_WARNING: &str = "files in Git LFS show as the pointers that were committed";

/// An entry of a git tree, without its name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct TreeEntry {
    pub kind: EntryKind,
    pub id: ObjectId,
}

impl TreeEntry {
    /// Returns whether it is a file or a symlink, and not a tree or a submodule.
    pub fn is_blob(&self) -> bool {
        !matches!(self.kind, EntryKind::Tree | EntryKind::Commit)
    }
}

/// The entries of one tree, sorted by name.
type Tree = Arc<[(Name, TreeEntry)]>;

/// The file tree of one commit, read on demand through an [`ObjectReader`].
pub(super) struct CommitTree {
    pub objects: ObjectReader,
    pub root: TreeEntry,
    /// The commit's time, which every entry shows as its modification time.
    pub time: Timestamp,
    pub warnings: Arc<Warnings>,
    /// The trees that were parsed recently.
    trees: quick_cache::sync::Cache<ObjectId, Tree>,
}

impl CommitTree {
    pub fn new(objects: ObjectReader, warnings: Arc<Warnings>) -> io::Result<Self> {
        let bytes = objects.commit_or_tree(objects.commit)?;
        let commit = CommitRef::from_bytes(&bytes, objects.commit.kind()).map_err(other_error)?;
        // The time is clamped to what git's index can hold.
        let seconds = commit.committer().map_or(0, |it| it.seconds()).clamp(0, i32::MAX.into());
        let root = TreeEntry { kind: EntryKind::Tree, id: commit.tree() };
        let time = Timestamp::new(seconds, 0);
        Ok(Self { objects, root, time, warnings, trees: quick_cache::sync::Cache::new(4096) })
    }

    /// Returns the entries of a tree, or none for any other kind of entry. Names that a checkout
    /// cannot have are left out with a warning.
    pub fn entries(&self, dir: TreeEntry) -> io::Result<Tree> {
        if dir.kind != EntryKind::Tree {
            return Ok(Tree::default());
        }
        if let Some(tree) = self.trees.get(&dir.id) {
            return Ok(tree);
        }
        let bytes = self.objects.commit_or_tree(dir.id)?;
        let mut all = Vec::new();
        for entry in TreeRefIter::from_bytes(&bytes, dir.id.kind()) {
            let entry = entry.map_err(other_error)?;
            match Name::new(entry.filename)
                .ok()
                .filter(|it| !it.as_bytes().eq_ignore_ascii_case(b".git"))
            {
                Some(name) => all
                    .push((name, TreeEntry { kind: entry.mode.kind(), id: entry.oid.to_owned() })),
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

    /// Returns the entry at `path`, or fails with "not found".
    pub fn find(&self, path: &WorkspacePath) -> io::Result<TreeEntry> {
        path.names().try_fold(self.root, |dir, name| {
            let entries = self.entries(dir)?;
            let position =
                entries.binary_search_by(|it| it.0.cmp(&name)).map_err(|_| not_found(path))?;
            Ok(entries[position].1)
        })
    }

    /// Returns `top` and everything under it, in the order of git's index. Each directory comes
    /// before its entries, and its path ends in a slash. The path of `top` is empty.
    pub fn walk(&self, top: TreeEntry) -> io::Result<Vec<(Vec<u8>, TreeEntry)>> {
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

    /// Returns the sizes of the blobs among `entries`. It fetches those that are missing.
    pub fn sizes<'a>(
        &self,
        entries: impl Iterator<Item = &'a TreeEntry>,
    ) -> io::Result<HashMap<ObjectId, u64>> {
        self.objects.sizes(entries.filter(|it| it.is_blob()).map(|it| it.id))
    }

    /// Returns an entry's metadata. A symlink whose target is invalid becomes a regular file.
    pub fn describe(
        &self,
        entry: TreeEntry,
        sizes: &HashMap<ObjectId, u64>,
    ) -> io::Result<SourceMeta> {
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

    /// Lists a directory, and warns if it holds a Git LFS pointer.
    pub fn list(&self, dir: TreeEntry) -> io::Result<Vec<(Name, SourceMeta)>> {
        let entries = self.entries(dir)?;
        let sizes = self.sizes(entries.iter().map(|it| &it.1))?;
        // A pointer has three lines, and its length varies only with the digits of a size.
        for (&id, &size) in sizes.iter().filter(|(_, size)| (126..=140).contains(*size)) {
            if self.objects.read(id, size, 0..size)?.starts_with(LFS_POINTER_PREFIX) {
                self.warnings.add(LFS_WARNING);
                break;
            }
        }
        entries
            .iter()
            .map(|(name, entry)| Ok((name.clone(), self.describe(*entry, &sizes)?)))
            .collect()
    }
}
