//! Finds the files of a work tree whose content is in git's objects, and reads them from there.

use std::{io, ops::Range, path::Path};

use bytes::Bytes;
use gix::{
    ObjectId,
    index::{
        State,
        entry::{Flags, Mode, stat::Time},
    },
    objs::Kind as ObjectKind,
};
use sandfs_core::{SourceMeta, Timestamp, WorkspacePath};

use crate::{
    FolderSource, NullClassifier, Opener,
    git::{ObjectReader, RepositoryLocation, index_file, open_objects},
};

/// The index and the objects of one git directory in a repository copy.
pub(super) struct CleanFiles {
    pub index: State,
    objects: ObjectReader,
}

/// Returns whether a time that git recorded equals `time`. Some builds of git record no
/// nanoseconds.
fn is_same_time(recorded: Time, time: Timestamp) -> bool {
    let (seconds, nanos) = time.split();
    recorded.secs == seconds as u32 && (recorded.nsecs == nanos || recorded.nsecs == 0)
}

impl CleanFiles {
    /// Opens the `.git` in the folder `top` of a repository copy.
    pub fn open(top: &Path, opener: &Opener) -> io::Result<Self> {
        let found = RepositoryLocation::at(top, &NullClassifier).ok_or_else(|| {
            io::Error::other(format!(
                "the private copy of its repository is missing from {}",
                top.display()
            ))
        })?;
        let repository = open_objects(&found.git_dir)?;
        let hash = repository.to_thread_local().object_hash();
        let index = index_file::read(&found.git_dir.join("index"), hash, &found.prefix)?;
        Ok(Self { index, objects: ObjectReader::of_repository_copy(repository, opener) })
    }

    /// Returns the index entry of a regular file whose content is staged.
    fn entry(&self, path: &WorkspacePath) -> Option<&gix::index::Entry> {
        let entry = self.index.entry_by_path(path.relative().into())?;
        let is_file = matches!(entry.mode, Mode::FILE | Mode::FILE_EXECUTABLE);
        (is_file && !entry.flags.contains(Flags::INTENT_TO_ADD)).then_some(entry)
    }

    /// Returns whether git would take a file for unchanged without reading it.
    fn looks_unchanged(&self, entry: &gix::index::Entry, meta: &SourceMeta) -> bool {
        let stat = entry.stat;
        let written = self.index.timestamp();
        // A file that is as new as the index may have changed again within the same clock tick.
        let nanos = if stat.mtime.nsecs == 0 { 0 } else { written.nanoseconds() };
        let is_racy = meta.mtime >= Timestamp::new(written.unix_seconds(), nanos);
        // Renaming a directory replaces its files and changes none of their times. git keeps only 32
        // bits of an inode number, so a file with a larger one is read.
        let version =
            FolderSource::version_of(stat.ino.into(), meta.size, [meta.mtime, meta.ctime]);
        let is_same_file = version == meta.version && is_same_time(stat.ctime, meta.ctime);
        stat.size == meta.size as u32
            && is_same_time(stat.mtime, meta.mtime)
            && (cfg!(windows) || is_same_file)
            && !is_racy
    }

    /// Returns a function that says whether the blob which is staged for a path is exactly the
    /// file's content.
    ///
    /// That function takes the path, the file's metadata, and whether a filter could have changed
    /// the content without changing its size. It calls its last argument if it needs the content.
    pub fn checker(
        &self,
    ) -> impl Fn(&WorkspacePath, &SourceMeta, bool, &dyn Fn() -> Option<Bytes>) -> bool {
        let repository = self.objects.local();
        move |path, meta, may_be_filtered, read| {
            let Some((entry, repository)) = self.entry(path).zip(repository.as_ref()) else {
                return false;
            };
            // Converted line ends and files in Git LFS show in the size.
            let header = repository.try_find_header(entry.id).ok().flatten();
            if header.map(|it| it.size()) != Some(meta.size) {
                return false;
            }
            let hash = |bytes: Bytes| {
                gix::objs::compute_hash(entry.id.kind(), ObjectKind::Blob, &bytes).ok()
            };
            (!may_be_filtered && self.looks_unchanged(entry, meta))
                || read().and_then(hash) == Some::<ObjectId>(entry.id)
        }
    }

    /// Reads a range of the blob that is staged for `path`. The result is `None` if there is none.
    pub fn read(
        &self,
        path: &WorkspacePath,
        size: u64,
        range: Range<u64>,
    ) -> io::Result<Option<Bytes>> {
        self.entry(path).map(|entry| self.objects.read(entry.id, size, range)).transpose()
    }
}
