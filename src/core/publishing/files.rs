//! Reads the files of an [`Export`].

use std::ops::Range;

use bytes::Bytes;

use super::{Export, Original};
use crate::{
    Attr, Fingerprint, Ino, Result, Timestamp, WorkspacePath, boxed,
    index::ReadPurpose,
    tree::{Side, View},
};

/// One version of an [`ExportedFile`]. A file that follows its source can change at any time.
#[derive(Clone, Copy, PartialEq)]
pub struct FileState {
    /// The identifier of its content.
    pub fingerprint: Fingerprint,
    /// Its length.
    pub size: u64,
    /// The last change of its content.
    pub mtime: Timestamp,
}

impl FileState {
    pub(super) fn of(view: View<'_>, attr: &Attr) -> Result<Self> {
        Ok(Self { fingerprint: view.fingerprint(attr)?, size: attr.size, mtime: attr.mtime })
    }
}

/// A file whose content has to be read.
pub struct ExportedFile {
    /// Its first path.
    pub path: WorkspacePath,
    /// Whether users see it. Otherwise only the base has it.
    pub is_live: bool,
    /// Its version when the state was described.
    pub state: FileState,
    /// The file that it began as.
    pub original: Option<Original>,
    pub(super) ino: Ino,
}

impl Export {
    fn layer_of(&self, file: &ExportedFile) -> View<'_> {
        self.state.view(if file.is_live { Side::Live } else { Side::Base })
    }

    /// Reads a range of a file, and returns the one version that those bytes belong to.
    #[boxed]
    pub async fn read(
        &self,
        file: &ExportedFile,
        offset: u64,
        len: u64,
    ) -> Result<(Bytes, FileState)> {
        let _guard = self.view.storage().epoch.enter();
        let view = self.layer_of(file);
        let read = view.read(file.ino, offset, len, ReadPurpose::Internal);
        let (bytes, attr) = read.await.map_err(|error| error.at(&file.path))?;
        Ok((bytes, FileState::of(view, &attr)?))
    }

    /// Returns the ranges that are not holes in the version [`ExportedFile::state`], in order.
    #[boxed]
    pub async fn data_ranges(&self, file: &ExportedFile) -> Result<Vec<Range<u64>>> {
        let _guard = self.view.storage().epoch.enter();
        let view = self.layer_of(file);
        let FileState { fingerprint, size, .. } = file.state;
        Ok(match view.followed(file.ino)? {
            Some(found) => view.index.data_ranges(&found, fingerprint.version, size).await?.into(),
            None => view.content(file.ino)?.data_ranges(view.index).await?.into(),
        })
    }
}
