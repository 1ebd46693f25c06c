//! Nodes that are detached from their tree, to be compared, merged and put elsewhere.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use super::{Body, Content, Dentries, Dir, Extent, Meta, Node, View};
use crate::{
    ErrorKind, Ino, Kind, Result, WorkspacePath,
    index::{Index, IndexEntry, PinLevel},
    storage::Blob,
};

/// What one path holds: a node without its names and, if it is a directory, without its entries.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Leaf {
    /// The number that the node keeps wherever that is free. `Ino(0)` asks for a new one.
    pub ino: Ino,
    pub meta: Meta,
    /// The content. A directory with a `lower` stands for everything that its source has under it.
    pub body: Body,
}

pub(crate) type Leaves = BTreeMap<WorkspacePath, Leaf>;

impl Leaf {
    pub fn of_entry(found: &IndexEntry) -> Self {
        let Node { meta, body, .. } = Node::of_source(found, Dentries::new());
        Self { ino: found.ino, meta, body }
    }

    pub fn kind(&self) -> Kind {
        self.body.kind()
    }

    pub fn is_dir(&self) -> bool {
        self.kind() == Kind::Dir
    }

    /// Returns the entry of a source that it follows, or that it shows as a directory.
    pub fn entry(&self) -> Option<Ino> {
        if let Body::Follows(entry) = self.body { Some(entry) } else { self.body.lower() }
    }

    /// Empties the leaf, if it is a directory.
    pub fn without_entries(mut self) -> Self {
        if let Body::Dir(dir) = &mut self.body {
            **dir = Dir::default();
        }
        self
    }

    pub fn with_mode(mut self, mode: u32) -> Self {
        self.meta.mode = mode;
        self
    }

    /// Stores `bytes` as a new version of this file, and adds what was written to `blobs`.
    pub fn with_bytes(&self, index: &Index, bytes: &[u8], blobs: &mut Vec<Blob>) -> Result<Self> {
        let mut content = Content::default();
        if !bytes.is_empty() {
            let blob = index.storage.write_blob(bytes)?;
            blobs.push(blob);
            content.write(0, Extent::whole(blob));
        }
        let meta = Meta { version: index.storage.new_version(), ..self.meta };
        Ok(Self { ino: self.ino, meta, body: Body::File(content) })
    }

    /// Returns a file's extents. For a file that follows a source, they are those of the version
    /// that the leaf was made from.
    pub fn content(&self, index: &Index) -> Result<Cow<'_, Content>> {
        match &self.body {
            Body::File(content) => Ok(Cow::Borrowed(content)),
            &Body::Follows(entry) => {
                let found = index.find(entry)?;
                let mut metas = [found.meta(), found.listed_meta()].into_iter();
                let meta = metas.find(|meta| meta.version == self.meta.version);
                let meta = meta.ok_or(ErrorKind::SourceChanged)?;
                Ok(Cow::Owned(Content::of_source(entry, meta, found.pin_of(meta.version))))
            }
            _ => Err(ErrorKind::Invalid.into()),
        }
    }

    /// Returns whether it is a file with no bytes.
    pub fn is_empty(&self, index: &Index) -> bool {
        self.content(index).is_ok_and(|content| content.size == 0)
    }

    /// Returns a copy that no longer follows its source, and is pinned as far as `level` requires.
    pub async fn pinned(&self, index: &Index, level: PinLevel) -> Result<Self> {
        let Body::Follows(entry) = self.body else { return Ok(self.clone()) };
        index.base_version(entry, level).await?;
        Ok(Self { body: Body::File(self.content(index)?.into_owned()), ..*self })
    }

    /// Returns a copy with the version that the file had when the workspace began to follow it.
    pub fn as_first_seen(&self, index: &Index) -> Result<Self> {
        let Body::Follows(entry) = self.body else { return Ok(self.clone()) };
        let version = index.find(entry)?.first_meta().version;
        Ok(Self { meta: Meta { version, ..self.meta }, ..self.clone() })
    }
}

impl View<'_> {
    pub fn leaf(&self, ino: Ino) -> Result<Leaf> {
        let node = self.node(ino)?;
        let meta = match self.followed(ino)? {
            Some(found) => node.meta.following(found.meta()),
            None => node.meta,
        };
        let body = match &node.body {
            Body::Dir(_) => Body::empty_dir(),
            body => body.clone(),
        };
        Ok(Leaf { ino, meta: Meta { held: 0, verifier: None, ..meta }, body })
    }

    /// Like [`Self::leaf`], but asks the source about a file that follows it.
    pub async fn fresh_leaf(&self, ino: Ino) -> Result<Leaf> {
        self.fresh_attr(ino).await?;
        self.leaf(ino)
    }

    pub async fn leaf_at(&self, path: &WorkspacePath) -> Result<Option<Leaf>> {
        let found = self.with_listings(|| self.at(path)).await.map_err(|error| error.at(path))?;
        found.map(|ino| self.leaf(ino)).transpose()
    }

    /// Returns a path that really leads to the node, if there is one.
    pub fn reachable_path(&self, ino: Ino) -> Option<WorkspacePath> {
        self.path(ino).filter(|path| matches!(self.at(path), Ok(Some(found)) if found == ino))
    }
}
