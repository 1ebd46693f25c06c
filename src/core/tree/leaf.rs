//! What one path holds, taken out of its tree, to be compared, merged and put elsewhere.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use super::{Body, Content, Dir, Meta, Node, View};
use crate::{
    ErrorKind, Ino, Kind, Result, WorkspacePath,
    index::{Found, Index, Want},
};

/// A node without its names, and if it is a directory without its entries.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Leaf {
    /// The number that it keeps wherever that is free.
    pub ino: Ino,
    pub meta: Meta,
    /// A directory with a lower stands for all that its source has under it.
    pub body: Body,
}

pub(crate) type Leaves = BTreeMap<WorkspacePath, Leaf>;

impl Leaf {
    pub fn of_entry(found: &Found) -> Self {
        let Node { meta, body, .. } = Node::of_source(found, Vec::new());
        Self { ino: found.ino, meta, body }
    }

    pub fn kind(&self) -> Kind {
        self.body.kind()
    }

    pub fn is_dir(&self) -> bool {
        self.kind() == Kind::Dir
    }

    /// The entry of a source that it follows, or that it shows as a directory.
    pub fn entry(&self) -> Option<Ino> {
        match self.body {
            Body::Follows(entry) => Some(entry),
            Body::Dir(Dir { lower, .. }) => lower,
            _ => None,
        }
    }

    /// The same, but as a directory with nothing in it.
    pub fn hollow(mut self) -> Self {
        if let Body::Dir(dir) = &mut self.body {
            *dir = Dir::default();
        }
        self
    }

    pub fn with_mode(mut self, mode: u32) -> Self {
        self.meta.mode = mode;
        self
    }

    /// A file's extents. One that follows a source stands for the version that it was taken at.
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

    /// Whether it is a file with no bytes.
    pub fn is_empty(&self, index: &Index) -> bool {
        self.content(index).is_ok_and(|content| content.size == 0)
    }

    /// The same, but no longer following its source, and pinned as far as `want` asks.
    pub async fn fixed(&self, index: &Index, want: Want) -> Result<Self> {
        let Body::Follows(entry) = self.body else { return Ok(self.clone()) };
        index.basis(entry, want).await?;
        Ok(Self { body: Body::File(self.content(index)?.into_owned()), ..*self })
    }

    /// A file that follows a source, as it was when the workspace began to follow it.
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
            Body::Dir(_) => Body::Dir(Dir::default()),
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
        let found = self.settle(|| self.at(path)).await.map_err(|error| error.at(path))?;
        found.map(|ino| self.leaf(ino)).transpose()
    }

    /// Where a node is, if any path leads to it.
    pub fn whereabouts(&self, ino: Ino) -> Option<WorkspacePath> {
        self.path(ino).filter(|path| matches!(self.at(path), Ok(Some(found)) if found == ino))
    }
}
