//! Two [`Disk`]s of real files: one in a folder, and one of nameless temporary files.

use std::{
    collections::HashMap,
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{
    disk::{Disk, DiskFile, Space},
    system,
};
use crate::{Error, ErrorKind, Result};

/// The name of the file whose lock keeps other processes out.
pub(super) const LOCK: &str = "lock";

/// A store's folder, which stays locked until this is dropped.
pub(super) struct FolderDisk {
    dir: PathBuf,
    lock: File,
}

impl FolderDisk {
    pub fn open(dir: &Path) -> Result<Self> {
        let failed = |cause: io::Error| {
            Error::new(ErrorKind::Io, format!("cannot open the store {}: {cause}", dir.display()))
        };
        create_durably(&std::path::absolute(dir).map_err(failed)?).map_err(failed)?;
        let lock = File::create(dir.join(LOCK)).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { dir: dir.into(), lock }),
            Err(TryLockError::Error(cause)) => Err(failed(cause)),
            Err(TryLockError::WouldBlock) => {
                let message = format!("the store {} is open in another process", dir.display());
                Err(Error::new(ErrorKind::Busy, message))
            }
        }
    }
}

impl Drop for FolderDisk {
    fn drop(&mut self) {
        // Closing is not enough: a child that is being started has a copy of the descriptor.
        let _ = self.lock.unlock();
    }
}

/// Makes a folder and those above it, so that a power cut keeps their names.
fn create_durably(dir: &Path) -> io::Result<()> {
    let missing = dir.ancestors().take_while(|dir| !dir.exists()).count();
    fs::create_dir_all(dir)?;
    dir.ancestors().skip(1).take(missing).try_for_each(system::sync_names)
}

impl Disk for FolderDisk {
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let path = self.dir.join(name);
        Ok(Arc::new(match File::options().read(true).write(true).open(&path) {
            // An adopted file keeps its mode.
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => File::open(&path)?,
            opened => opened?,
        }))
    }

    fn link(&self, name: &str, original: &Path) -> io::Result<Arc<dyn DiskFile>> {
        let file = File::open(original)?;
        fs::hard_link(original, self.dir.join(name)).map(|()| Arc::new(file) as _)
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(true);
        Ok(Arc::new(options.open(self.dir.join(name))?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.dir.join(from), self.dir.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.dir.join(name))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(&self.dir)?.map(|entry| entry.map(name)).collect()
    }

    fn sync_names(&self) -> io::Result<()> {
        system::sync_names(&self.dir)
    }

    fn space(&self) -> io::Result<Space> {
        system::space(&self.dir)
    }
}

/// Files that the system frees when the process ends, however it ends.
#[derive(Default)]
pub(super) struct ScratchDisk(Mutex<HashMap<String, Arc<dyn DiskFile>>>);

impl Disk for ScratchDisk {
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        self.0.lock().get(name).cloned().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let file = Arc::new(tempfile::tempfile()?);
        self.0.lock().insert(name.into(), file.clone());
        Ok(file)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut files = self.0.lock();
        let file = files.remove(from).ok_or(io::ErrorKind::NotFound)?;
        files.insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.lock().remove(name);
        Ok(())
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().keys().cloned().collect())
    }

    fn sync_names(&self) -> io::Result<()> {
        Ok(())
    }

    fn space(&self) -> io::Result<Space> {
        system::space(&tempfile::env::temp_dir())
    }
}
