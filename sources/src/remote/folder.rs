//! A plain folder as the objects of a remote.
//!
//! object_store's own `LocalFileSystem` cannot replace an object on a condition. Here that is a
//! comparison and a rename under a lock on the file `lock`.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use async_trait::async_trait;
use bytes::Bytes;
use sandfs_core::Timestamp;

use super::objects::{Object, Objects, TEMPORARY};
use crate::{
    Opener,
    blocking::run_blocking,
    folder::{resolve::canonical, with_path},
    work_tree::sync_dir,
};

pub(super) struct FolderObjects {
    root: PathBuf,
    opener: Opener,
}

fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Reads as much of a range as a file has. Anything but a regular file counts as empty, since a
/// fifo would block and a symlink could lead to one of the reader's own files.
fn read(path: &Path, range: Range<u64>) -> io::Result<Option<Bytes>> {
    let Some(meta) = if_found(fs::symlink_metadata(path))? else { return Ok(None) };
    if !meta.is_file() {
        return Ok(Some(Bytes::new()));
    }
    let Some(mut file) = if_found(File::open(path))? else { return Ok(None) };
    let mut bytes =
        Vec::with_capacity(range.end.min(meta.len()).saturating_sub(range.start) as usize);
    file.seek(SeekFrom::Start(range.start))?;
    file.take(range.end - range.start).read_to_end(&mut bytes)?;
    Ok(Some(bytes.into()))
}

/// Lets those use a new file or directory who can use the directory `parent` that it is in,
/// whatever the umask is. It stays private in a directory that is open to all, as `/tmp` is.
#[cfg(unix)]
fn inherit_permissions(path: &Path, parent: &Path) {
    use std::os::unix::fs::PermissionsExt;

    const STICKY: u32 = 0o1000;
    let Ok(mode) = fs::metadata(parent).map(|it| it.permissions().mode()) else { return };
    let mode = if mode & STICKY == 0 { mode | 0o700 } else { 0o700 };
    let mode = mode & if path.is_dir() { 0o2777 } else { 0o666 };
    // Some network disks have no permissions.
    let _ = fs::set_permissions(path, fs::Permissions::from_mode(mode));
}

/// Windows does this by itself.
#[cfg(windows)]
fn inherit_permissions(_: &Path, _: &Path) {}

/// Creates a directory and those above it, if they are missing.
fn make_dirs(dir: &Path) -> io::Result<()> {
    let Some(parent) = dir.parent().filter(|_| !dir.is_dir()) else { return Ok(()) };
    make_dirs(parent)?;
    match fs::create_dir(dir) {
        Ok(()) => inherit_permissions(dir, parent),
        Err(_) if dir.is_dir() => {}
        Err(cause) => return Err(cause),
    }
    sync_dir(parent)
}

/// Writes a durable temporary file beside `path`, and creates the directory if need be.
fn write_beside(path: &Path, bytes: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let dir = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    make_dirs(dir)?;
    let mut file = tempfile::Builder::new().prefix(TEMPORARY).tempfile_in(dir)?;
    inherit_permissions(file.path(), dir);
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file)
}

fn install(file: tempfile::NamedTempFile, path: &Path) -> io::Result<()> {
    file.persist(path).map_err(|failure| failure.error)?;
    path.parent().map_or(Ok(()), sync_dir)
}

/// Locks the remote until the file is dropped.
fn lock(root: &Path) -> io::Result<File> {
    let path = root.join("lock");
    if File::create_new(&path).is_ok() {
        inherit_permissions(&path, root);
    }
    let writable = File::options().append(true).open(&path);
    // Another user's lock file may be read-only, which is enough on a local disk.
    let file = writable.or_else(|cause| File::open(&path).map_err(|_| cause))?;
    file.lock().map(|()| file)
}

impl FolderObjects {
    pub fn new(root: &str, opener: &Opener) -> Self {
        Self { root: root.into(), opener: opener.clone() }
    }

    /// Calls `work` with the folder and the path of `key`, on a thread that may block.
    async fn with_path<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&Path, &Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let root = self.root.clone();
        let path = root.join(key);
        let opener = self.opener.clone();
        run_blocking(move || {
            // This refuses a folder in one of sandfs's own mounts.
            if_found(canonical(&root, opener.classifier())).map_err(|it| with_path(&root, it))?;
            work(&root, &path).map_err(|cause| with_path(&path, cause))
        })
        .await
    }
}

#[async_trait]
impl Objects for FolderObjects {
    fn identity(&self) -> String {
        self.root.to_string_lossy().into_owned()
    }

    fn needs_probe(&self) -> bool {
        false
    }

    async fn get(&self, key: &str, limit: u64) -> io::Result<Option<Object>> {
        let object = |bytes: Bytes| {
            let bytes = if bytes.len() as u64 > limit { Bytes::new() } else { bytes };
            Object { bytes, e_tag: None, version: None }
        };
        Ok(self.get_range(key, 0..limit + 1).await?.map(object))
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> io::Result<Option<Bytes>> {
        self.with_path(key, move |_, path| read(path, range)).await
    }

    async fn exists(&self, key: &str) -> io::Result<bool> {
        self.with_path(key, |_, path| path.try_exists()).await
    }

    async fn put(&self, key: &str, bytes: Bytes) -> io::Result<()> {
        self.with_path(key, move |_, path| install(write_beside(path, &bytes)?, path)).await
    }

    async fn put_if(&self, key: &str, bytes: Bytes, old: Option<&Object>) -> io::Result<bool> {
        let old = old.map(|object| object.bytes.clone());
        let replace = move |root: &Path, path: &Path| {
            let file = write_beside(path, &bytes)?;
            let _lock = lock(root)?;
            let len = old.as_ref().map_or(0, Bytes::len) as u64;
            if read(path, 0..len + 1)? != old {
                return Ok(false);
            }
            install(file, path).map(|()| true)
        };
        self.with_path(key, replace).await
    }

    async fn list(&self, dir: &str) -> io::Result<Vec<(String, Timestamp)>> {
        let list = |_: &Path, dir: &Path| {
            let mut all = Vec::new();
            for entry in if_found(fs::read_dir(dir))?.into_iter().flatten() {
                let entry = entry?;
                let Some(meta) = if_found(entry.metadata())? else { continue };
                let age = meta.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
                let time = Timestamp::new(age.as_secs() as i64, age.subsec_nanos());
                all.push((entry.file_name().to_string_lossy().into_owned(), time));
            }
            Ok(all)
        };
        self.with_path(dir, list).await
    }

    async fn delete(&self, key: &str) -> io::Result<()> {
        let delete = |root: &Path, path: &Path| {
            // A conditional write must not bring back what is deleted between its two steps.
            let _lock = lock(root)?;
            if if_found(fs::remove_file(path))?.is_some() {
                path.parent().map_or(Ok(()), sync_dir)?;
            }
            Ok(())
        };
        self.with_path(key, delete).await
    }
}
