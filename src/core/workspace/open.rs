//! Reading a file in parts.

use std::sync::Arc;

use bytes::Bytes;

use super::Workspace;
use crate::{
    Attr, Error, ErrorKind, Ino, IntoPath, Result, WorkspacePath, boxed,
    index::ReadPurpose,
    storage::Guard,
    tree::{LastSymlink, State},
};

/// A file as it was when it was opened. It blocks garbage collection, so keep it for one operation
/// only.
#[derive(Clone)]
pub struct OpenFile {
    pub(crate) state: Arc<State>,
    pub(crate) ino: Ino,
    pub(crate) path: WorkspacePath,
    /// The attributes at the first read, whose version all later reads must have.
    pub(crate) purpose: ReadPurpose,
    pub(crate) first: Option<Attr>,
    pub(crate) _guard: Guard,
}

impl OpenFile {
    /// Reads up to `len` bytes from `offset`, with the file's attributes. Fails with
    /// [`ErrorKind::SourceChanged`] if they would be of another version than those of earlier
    /// reads.
    #[boxed]
    pub async fn read(&mut self, offset: u64, len: u64) -> Result<(Bytes, Attr)> {
        if self.first.is_none() && self.state.live().attr(self.ino)?.is_unsized {
            self.state.live().fresh_attr(self.ino).await.map_err(|error| error.at(&self.path))?;
        }
        self.read_part(offset, len).await
    }

    /// Returns whether the file is in the store, or in a source that is asked for each read, such
    /// as a folder.
    pub(crate) fn is_local(&self) -> bool {
        self.state.live().followed(self.ino).is_ok_and(|it| it.is_none_or(|it| it.root.mutable))
    }

    /// Returns its size as last seen. It never waits.
    pub fn size(&self) -> u64 {
        self.state.live().attr(self.ino).map_or(0, |attr| attr.size)
    }

    /// Like [`Self::read`], but does not look up a size that the source has left out.
    #[boxed]
    pub async fn read_part(&mut self, offset: u64, len: u64) -> Result<(Bytes, Attr)> {
        let found = self.state.live().read(self.ino, offset, len, self.purpose).await;
        let (bytes, attr) = found.map_err(|error| error.at(&self.path))?;
        if self.first.get_or_insert(attr).version != attr.version {
            let message = "it changed in its source while it was read; try again";
            return Err(Error::new(ErrorKind::SourceChanged, message).at(&self.path));
        }
        Ok((bytes, attr))
    }
}

impl Workspace {
    /// Opens what `path` leads to. Later writes to the workspace do not show in it.
    pub async fn open(&self, path: impl IntoPath) -> Result<OpenFile> {
        self.open_path(path.into_path()?).await
    }

    #[boxed]
    async fn open_path(&self, path: WorkspacePath) -> Result<OpenFile> {
        self.flush(&path, LastSymlink::Follow).await.map_err(|error| error.at(&path))?;
        let (_guard, state) = self.guarded_state()?;
        let ino = self
            .visible(&state)
            .resolve(&path, LastSymlink::Follow)
            .await
            .map_err(|e| e.at(&path))?;
        self.note_read(ino, || Some(path.clone()));
        Ok(OpenFile { state, ino, path, purpose: ReadPurpose::Use, first: None, _guard })
    }
}
