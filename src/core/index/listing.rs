//! Entries of one source directory as they were read, each with a number.

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Ino, Name, Result, SourceMeta, WorkspacePath};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listed {
    /// Also the entry's directory cookie.
    pub ino: Ino,
    pub name: Name,
    pub meta: SourceMeta,
}

/// What a listing stands for.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Cover {
    /// All of a directory, which shows through every node that has `dir` as its lower.
    Whole,
    /// Some entries of a directory, looked at again. Each shows only where a node follows it.
    Loose,
    /// Like `Loose`, for the top of a source that is one file. Its one name means nothing.
    Top,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Listing {
    pub cover: Cover,
    /// The directory's entry, or for loose entries a number of their own.
    pub dir: Ino,
    pub root: Ino,
    /// The directory's path in its source.
    pub path: WorkspacePath,
    /// Sorted by number.
    pub entries: Vec<Listed>,
    /// Positions in `entries`, sorted by name.
    by_name: Vec<u32>,
}

impl Listing {
    pub fn new(
        cover: Cover,
        dir: Ino,
        root: Ino,
        path: WorkspacePath,
        mut entries: Vec<Listed>,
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
        Ok(Self { cover, dir, root, path, entries, by_name })
    }

    pub fn find(&self, name: &Name) -> Option<&Listed> {
        let entry = |position: u32| &self.entries[position as usize];
        let found = self.by_name.binary_search_by(|&position| entry(position).name.cmp(name));
        Some(entry(self.by_name[found.ok()?]))
    }

    pub fn position(&self, ino: Ino) -> Option<usize> {
        self.entries.binary_search_by_key(&ino, |entry| entry.ino).ok()
    }

    /// The entries whose cookies are greater than `cookie`.
    pub fn after(&self, cookie: u64) -> &[Listed] {
        &self.entries[self.entries.partition_point(|entry| entry.ino.0 <= cookie)..]
    }
}
