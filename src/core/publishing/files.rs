//! Reads the files of an [`Export`].

use std::{fs::File, ops::Range};

use bytes::Bytes;

use super::{Export, Original};
use crate::{
    Attr, Fingerprint, Ino, Result, Timestamp, WorkspacePath, blocking, boxed,
    index::{ReadPurpose, with_time_limit},
    tree::{Side, View},
};

/// A file of the host that is smaller than this is not searched for holes.
const MIN_SPARSE: u64 = 64 << 10;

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

/// Returns the ranges of a host file that are not holes, or `None` if it has no holes or the system
/// cannot tell.
#[cfg(any(target_os = "linux", target_os = "macos"))]
fn host_data_ranges(file: &File, size: u64) -> Option<Vec<Range<u64>>> {
    use std::os::unix::fs::MetadataExt;

    use rustix::{
        fs::{SeekFrom, seek},
        io::Errno,
    };
    if file.metadata().ok()?.blocks().saturating_mul(512) >= size {
        return None;
    }
    let mut ranges = Vec::new();
    let mut end = 0;
    while end < size {
        let start = match seek(file, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => break,
            found => found.ok()?,
        };
        end = seek(file, SeekFrom::Hole(start)).ok()?.min(size);
        ranges.extend((start < end).then_some(start..end));
    }
    Some(ranges)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn host_data_ranges(_: &File, _: u64) -> Option<Vec<Range<u64>>> {
    None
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
        let view = self.layer_of(file);
        let size = file.state.size;
        let whole = Vec::from_iter((size > 0).then_some(0..size));
        let Some(found) = view.followed(file.ino)? else {
            let mut ranges = Vec::<Range<u64>>::new();
            for (start, extent) in view.content(file.ino)?.extents() {
                match ranges.last_mut() {
                    Some(last) if last.end == start => last.end += extent.len,
                    _ => ranges.push(start..start + extent.len),
                }
            }
            return Ok(ranges);
        };
        let source = view.index.source(&found)?;
        let path = found.path();
        if let Some(tree) = source.published() {
            return with_time_limit(source, tree.data_ranges(&path)).await;
        }
        if size < MIN_SPARSE {
            return Ok(whole);
        }
        let Some(host_file) = source.host_file(&path).await else { return Ok(whole) };
        let Some(ranges) = blocking(move || Ok(host_data_ranges(&host_file, size))).await? else {
            return Ok(whole);
        };
        // The host's file may be a later version than the one that the workspace shows.
        let now = with_time_limit(source, source.stat(&path)).await;
        let is_shown = now.is_ok_and(|now| now.version == file.state.fingerprint.version);
        Ok(if is_shown { ranges } else { whole })
    }
}
