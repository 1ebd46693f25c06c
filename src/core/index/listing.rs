//! Entries of one source directory as they were read, each with a number.

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Ino, Name, Result, SourceMeta, WorkspacePath};

/// One entry of a [`Listing`].
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ListedEntry {
    /// The entry's number, which is also its directory cookie.
    pub ino: Ino,
    pub name: Name,
    pub meta: SourceMeta,
}

/// How much of a directory a listing holds.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum ListingKind {
    /// All entries. They show in every directory node that has `dir` as its `lower`.
    Whole,
    /// Some entries that were read again. Each shows only where a node follows it.
    Loose,
    /// Like `Loose`, for the root of a source that is one file. Its one name has no meaning.
    Top,
}

/// Entries of one source directory, as they were at one time.
#[derive(Serialize, Deserialize)]
pub(crate) struct Listing {
    pub kind: ListingKind,
    /// The directory's entry, or for loose entries a number of their own.
    pub dir: Ino,
    pub root: Ino,
    /// The directory's path in its source.
    pub path: WorkspacePath,
    /// Sorted by number.
    pub entries: Vec<ListedEntry>,
    /// Positions in `entries`, sorted by name.
    by_name: Vec<u32>,
}

impl Listing {
    pub fn new(
        kind: ListingKind,
        dir: Ino,
        root: Ino,
        path: WorkspacePath,
        mut entries: Vec<ListedEntry>,
    ) -> Result<Self> {
        entries.sort_unstable_by_key(|entry| entry.ino);
        let count = u32::try_from(entries.len()).map_err(|_| ErrorKind::TooLarge)?;
        let name = |&position: &u32| &entries[position as usize].name;
        let mut by_name: Vec<u32> = (0..count).collect();
        by_name.sort_unstable_by_key(name);
        if let Some(pair) = by_name.windows(2).find(|pair| name(&pair[0]) == name(&pair[1])) {
            let message = format!("the source lists {} twice", path.join(name(&pair[0])));
            return Err(Error::new(ErrorKind::Source, message));
        }
        Ok(Self { kind, dir, root, path, entries, by_name })
    }

    pub fn find(&self, name: &Name) -> Option<&ListedEntry> {
        let entry = |position: u32| &self.entries[position as usize];
        let found = self.by_name.binary_search_by(|&position| entry(position).name.cmp(name));
        Some(entry(self.by_name[found.ok()?]))
    }

    pub fn position(&self, ino: Ino) -> Option<usize> {
        self.entries.binary_search_by_key(&ino, |entry| entry.ino).ok()
    }

    /// Returns the entries whose cookies are greater than `cookie`.
    pub fn after(&self, cookie: u64) -> &[ListedEntry] {
        &self.entries[self.entries.partition_point(|entry| entry.ino.0 <= cookie)..]
    }
}
