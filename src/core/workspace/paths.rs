//! The operations by path. Symlinks resolve inside the workspace, and errors name the path.

use std::sync::Arc;

use bytes::Bytes;

use super::{DirEntry, FileOp, Workspace};
use crate::{
    Attr, ErrorKind, IntoPath, Result, SetAttr, Version, WorkspacePath, WriteOptions, boxed,
    tree::LastSymlink,
};

/// Awaits `work`, and adds `path` to its error.
async fn naming<T>(path: &WorkspacePath, work: impl Future<Output = Result<T>>) -> Result<T> {
    work.await.map_err(|error| error.at(path))
}

impl Workspace {
    /// Returns the attributes of what `path` leads to.
    pub async fn stat(&self, path: impl IntoPath) -> Result<Attr> {
        let path = path.into_path()?;
        self.describe(&path, LastSymlink::Follow).await.map_err(|error| error.at(&path))
    }

    /// Like [`Self::stat`], but describes a symlink itself.
    pub async fn lstat(&self, path: impl IntoPath) -> Result<Attr> {
        let path = path.into_path()?;
        self.describe(&path, LastSymlink::Keep).await.map_err(|error| error.at(&path))
    }

    #[boxed]
    async fn describe(&self, path: &WorkspacePath, last: LastSymlink) -> Result<Attr> {
        self.flush(path, last).await?;
        let state = self.state()?;
        state.live().fresh_attr(self.visible(&state).resolve(path, last).await?).await
    }

    /// Returns whether `path` leads to anything. A dangling symlink does not.
    pub async fn exists(&self, path: impl IntoPath) -> Result<bool> {
        self.path_exists(path.into_path()?).await
    }

    #[boxed]
    async fn path_exists(&self, path: WorkspacePath) -> Result<bool> {
        self.catch_up(&[&path]).await?;
        match self.visible(&*self.state()?).resolve(&path, LastSymlink::Follow).await {
            Ok(_) => Ok(true),
            Err(error) => match error.kind() {
                ErrorKind::NotFound | ErrorKind::NotDir | ErrorKind::Loop => Ok(false),
                _ => Err(error.at(&path)),
            },
        }
    }

    /// Lists a directory's entries, sorted by name.
    pub async fn list(&self, dir: impl IntoPath) -> Result<Vec<DirEntry>> {
        self.list_path(&dir.into_path()?).await
    }

    #[boxed]
    async fn list_path(&self, dir: &WorkspacePath) -> Result<Vec<DirEntry>> {
        naming(dir, async {
            self.catch_up(&[dir]).await?;
            let ino = self.visible(&*self.state()?).resolve(dir, LastSymlink::Follow).await?;
            let mut entries = self.nodes().read_dir(ino, 0, |_| true).await?.entries;
            entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
            Ok(entries)
        })
        .await
    }

    /// Reads a whole file.
    pub async fn read(&self, path: impl IntoPath) -> Result<Bytes> {
        let path = path.into_path()?;
        match self.reread(&path) {
            Some(bytes) => Ok(bytes),
            None => self.read_whole(self.open(path).await?).await,
        }
    }

    /// Reads up to `len` bytes from `offset`, with the attributes of the version that they belong
    /// to. A source is asked for that range alone.
    pub async fn read_range(
        &self,
        path: impl IntoPath,
        offset: u64,
        len: u64,
    ) -> Result<(Bytes, Attr)> {
        self.open(path).await?.read_part(offset, len).await
    }

    /// Returns a symlink's target.
    pub async fn read_link(&self, path: impl IntoPath) -> Result<Arc<[u8]>> {
        self.read_link_path(&path.into_path()?).await
    }

    #[boxed]
    async fn read_link_path(&self, path: &WorkspacePath) -> Result<Arc<[u8]>> {
        naming(path, async {
            self.catch_up(&[path]).await?;
            let state = self.state()?;
            state.live().target(self.visible(&state).resolve(path, LastSymlink::Keep).await?)
        })
        .await
    }

    /// Makes or replaces a file, with the directories above it, and returns its new version.
    pub async fn write(&self, path: impl IntoPath, bytes: impl AsRef<[u8]>) -> Result<Version> {
        let options = WriteOptions { parents: true, ..WriteOptions::default() };
        self.write_with(path, bytes.as_ref(), options).await
    }

    /// Writes a file atomically, and returns its new version.
    pub async fn write_with(
        &self,
        path: impl IntoPath,
        bytes: &[u8],
        options: WriteOptions,
    ) -> Result<Version> {
        let op = FileOp::Write { path: path.into_path()?, bytes, options };
        Ok(self.perform(&[op]).await?.pop().unwrap_or_default())
    }

    #[boxed]
    async fn perform_one(&self, op: FileOp) -> Result<()> {
        self.perform(&[op]).await.map(drop)
    }

    /// Sets the attributes of what `path` leads to.
    pub async fn set_attr(&self, path: impl IntoPath, set: SetAttr) -> Result<()> {
        self.perform_one(FileOp::SetAttr { path: path.into_path()?, set }).await
    }

    /// Makes a directory. With `parents` it also makes those above, and accepts one that exists.
    pub async fn mkdir(&self, path: impl IntoPath, parents: bool) -> Result<()> {
        self.perform_one(FileOp::Mkdir { path: path.into_path()?, parents }).await
    }

    /// Makes a symlink at `path`. The target is kept as given, and need not exist.
    pub async fn symlink(&self, target: impl AsRef<[u8]>, path: impl IntoPath) -> Result<()> {
        let target = Bytes::copy_from_slice(target.as_ref());
        self.perform_one(FileOp::Symlink { target, path: path.into_path()? }).await
    }

    /// Gives the node at `existing` the second name `new`.
    pub async fn hard_link(&self, existing: impl IntoPath, new: impl IntoPath) -> Result<()> {
        let existing = existing.into_path()?;
        let new = new.into_path()?;
        self.perform_one(FileOp::HardLink { existing, new }).await
    }

    /// Removes a file, a symlink or an empty directory; with `recursive`, any directory.
    pub async fn remove(&self, path: impl IntoPath, recursive: bool) -> Result<()> {
        self.perform_one(FileOp::Remove { path: path.into_path()?, recursive }).await
    }

    /// Moves an entry as POSIX's `rename` does: `to` is its new path, and is replaced.
    pub async fn rename(&self, from: impl IntoPath, to: impl IntoPath) -> Result<()> {
        let from = from.into_path()?;
        let to = to.into_path()?;
        self.perform_one(FileOp::Rename { from, to, replaces: true }).await
    }

    /// Copies a file over `to`, or a directory or symlink to the new path `to`. Content is
    /// shared, not copied, but a host file is first pinned.
    pub async fn copy(&self, from: impl IntoPath, to: impl IntoPath) -> Result<()> {
        let from = from.into_path()?;
        let to = to.into_path()?;
        self.perform_one(FileOp::Copy { from, to, replaces: true }).await
    }
}
