//! Copies leaves from a workspace that is not in our family of forks, and so has an index of its
//! own.

use std::{collections::HashMap, sync::Arc};

use crate::{
    Ino, Kind, Result,
    index::Index,
    storage::{Blob, CHUNK},
    tree::{Backing, Body, Content, Extent, Leaf},
};

/// Translates leaves from one index to another.
pub(super) struct LeafTranslator<'a> {
    from: &'a Index,
    to: &'a Index,
    numbers: HashMap<Ino, Ino>,
    /// The content that was copied.
    pub blobs: Vec<Blob>,
}

impl<'a> LeafTranslator<'a> {
    pub fn new(from: &'a Index, to: &'a Index) -> Self {
        Self { from, to, numbers: HashMap::new(), blobs: Vec::new() }
    }

    /// Leaves these numbers as they are, because they are ours already.
    pub fn keep_numbers(&mut self, numbers: impl Iterator<Item = Ino>) {
        self.numbers.extend(numbers.map(|ino| (ino, ino)));
    }

    /// Translates one leaf. If it is only compared, it is not `needed`. A large file that only its
    /// source has is then not fetched, and is compared by its version.
    pub async fn leaf(&mut self, leaf: Option<Leaf>, needed: bool) -> Result<Option<Leaf>> {
        let Some(mut leaf) = leaf else { return Ok(None) };
        if std::ptr::eq(self.from, self.to) {
            return Ok(Some(leaf));
        }
        leaf.ino = *self.numbers.entry(leaf.ino).or_insert_with(|| Ino(self.to.storage.numbers(1)));
        self.copy(leaf, needed).await.map(Some)
    }

    /// Returns a leaf whose content is in our store, so that it needs no source of theirs.
    pub async fn copy(&mut self, leaf: Leaf, needed: bool) -> Result<Leaf> {
        if leaf.kind() != Kind::File {
            return Ok(leaf);
        }
        let old = leaf.content(self.from)?.into_owned();
        let mut new = Content::default();
        let is_one_store = Arc::ptr_eq(&self.from.storage, &self.to.storage);
        for (position, extent) in old.extents() {
            match extent.backing {
                Backing::Stored(_) if is_one_store => new.write(position, extent),
                Backing::Source(_, version) if !needed && old.size > CHUNK => {
                    new.write(
                        position,
                        Extent { backing: Backing::Source(Ino(0), version), ..extent },
                    );
                }
                _ => {
                    let data = Content::of_extent(extent).data_ranges(self.from).await?;
                    for chunk in data.chunks(CHUNK) {
                        let at = position + chunk.start;
                        let bytes = old.read(self.from, at, chunk.end - chunk.start).await?;
                        let blob = self.to.storage.write_blob(&bytes)?;
                        self.blobs.push(blob);
                        new.write(at, Extent::whole(blob));
                    }
                }
            }
        }
        new.resize(old.size);
        if std::ptr::eq(self.from, self.to) {
            new.origin = old.origin;
        }
        Ok(Leaf { body: Body::File(new), ..leaf })
    }
}
