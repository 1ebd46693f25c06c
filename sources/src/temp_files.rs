//! The temporary files of a destination that is not a folder. They are host files until they are
//! sent.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Seek, SeekFrom, Write},
    path::PathBuf,
};

use bytes::Bytes;
use parking_lot::Mutex;
use sandfs_core::{FinalAttrs, Name, TempFile};
use tempfile::TempDir;

use crate::{Cache, blocking::run_blocking};

/// A folder that exists only while it has temporary files, and the path of each file by its name.
#[derive(Default)]
pub(crate) struct TempFiles(Mutex<(Option<TempDir>, HashMap<Name, PathBuf>)>);

impl TempFiles {
    /// Returns the host path of a temporary file. Its first use assigns one on the disk of `cache`.
    pub fn path(&self, temp: &TempFile, cache: &Cache) -> io::Result<PathBuf> {
        let (dir, files) = &mut *self.0.lock();
        let dir = match dir {
            Some(dir) => dir,
            None => dir.insert(cache.scratch()?),
        };
        let file = dir.path().join(temp.name.to_string());
        Ok(files.entry(temp.name.clone()).or_insert(file).clone())
    }

    pub fn discard(&self, temp: &TempFile) {
        let (dir, files) = &mut *self.0.lock();
        let _ = files.remove(&temp.name).map(std::fs::remove_file);
        if files.is_empty() {
            *dir = None;
        }
    }
}

/// Carries out a [`WriteOp::Write`](sandfs_core::WriteOp::Write) on the host file at `path`.
pub(crate) async fn write(
    path: PathBuf,
    is_new: bool,
    offset: u64,
    bytes: Bytes,
    final_attrs: Option<FinalAttrs>,
) -> io::Result<()> {
    run_blocking(move || {
        let mut file = File::options().write(true).create(is_new).truncate(is_new).open(path)?;
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(&bytes)?;
        final_attrs.map_or(Ok(()), |attrs| file.set_len(attrs.size))
    })
    .await
}
