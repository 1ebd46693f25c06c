//! The file system that a script sees: the workspace, and in memory `/tmp` and `/dev`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use async_trait::async_trait;
use bashkit::{DirEntry, FileSystem, FileSystemExt, FileType, FsLimits, InMemoryFs, Metadata};
use bytes::Bytes;
use sandfs_core::{
    Attr, Error, ErrorKind, FileOp, Kind, Protection, SetAttr, SetTime, Timestamp, WorkspacePath,
    WriteOptions,
};

use super::{
    MAX_FILE,
    names::{io_error, parse, to_bytes, to_text},
    stage::Stage,
};

type Result<T> = bashkit::Result<T>;

pub(super) struct Files {
    pub stage: Arc<Stage>,
    scratch: InMemoryFs,
    /// The folders that are in `scratch`, because the workspace has none of their name.
    scratch_dirs: Vec<WorkspacePath>,
}

fn metadata(attr: &Attr, protection: Option<Protection>) -> Metadata {
    let file_type = match attr.kind {
        Kind::File => FileType::File,
        Kind::Dir => FileType::Directory,
        Kind::Symlink => FileType::Symlink,
        _ => FileType::Fifo,
    };
    let time = |time: Timestamp| UNIX_EPOCH + Duration::from_nanos(time.0.max(0) as u64);
    let mode = attr.mode & !if protection == Some(Protection::ReadOnly) { 0o222 } else { 0 };
    Metadata {
        file_type,
        size: attr.size,
        mode,
        modified: time(attr.mtime),
        created: time(attr.ctime),
    }
}

impl Files {
    pub async fn new(stage: Arc<Stage>) -> Self {
        let mut scratch_dirs = Vec::new();
        for dir in ["tmp", "dev"].into_iter().filter_map(|name| WorkspacePath::new(name).ok()) {
            if stage.places.prefix.is_some() || stage.real.lstat(&dir).await.is_err() {
                scratch_dirs.push(dir);
            }
        }
        let limits = FsLimits::new().max_file_size(MAX_FILE).max_total_bytes(4 * MAX_FILE);
        Self { stage, scratch: InMemoryFs::with_limits(limits), scratch_dirs }
    }

    /// What to say about files that go with the script's end.
    pub async fn farewell(&self) -> String {
        let left = self.scratch.read_dir(Path::new("/tmp")).await.unwrap_or_default();
        let note = "sandfs: /tmp is no part of the workspace, and what was left there is gone\n";
        if left.is_empty() { String::new() } else { note.into() }
    }

    /// The workspace's path; `None` for one in memory.
    async fn locate(&self, path: &Path) -> Result<Option<WorkspacePath>> {
        let (path, stage) = (parse(path).map_err(io_error)?, &self.stage);
        let behind = stage.places.behind(&stage.real, &path).await;
        let is_scratch = self.scratch_dirs.iter().any(|dir| path.starts_with(dir));
        Ok(behind.or((!is_scratch).then_some(path)))
    }

    async fn perform(&self, op: FileOp) -> Result<()> {
        self.stage.perform(vec![op]).await.map_err(io_error)
    }

    async fn write(&self, at: &Path, bytes: &[u8], append: bool) -> Result<()> {
        let found = self.locate(at).await?;
        let path = found.clone().map_or_else(|| parse(at), Ok).map_err(io_error)?;
        self.stage.check_write(&path, bytes).map_err(io_error)?;
        if found.is_some() {
            let options = WriteOptions { append, ..WriteOptions::default() };
            return self
                .perform(FileOp::Write { path, bytes: Bytes::copy_from_slice(bytes), options })
                .await;
        }
        let written = match append {
            true => self.scratch.append_file(at, bytes).await,
            false => self.scratch.write_file(at, bytes).await,
        };
        written.inspect_err(|error| {
            if self.scratch.usage().total_bytes + bytes.len() as u64 > MAX_FILE {
                self.stage.spoil(Error::new(ErrorKind::TooLarge, error.to_string()).at(&path));
            }
        })
    }

    /// Copies between the workspace and memory.
    async fn carry(&self, from: &Path, to: &Path) -> Result<()> {
        let mut ahead = vec![(from.to_owned(), to.to_owned())];
        while let Some((from, to)) = ahead.pop() {
            let found = self.lstat(&from).await?;
            match found.file_type {
                FileType::Symlink => self.symlink(&self.read_link(&from).await?, &to).await?,
                FileType::Directory => {
                    self.mkdir(&to, false).await?;
                    let entries = self.read_dir(&from).await?.into_iter();
                    ahead.extend(entries.map(|it| (from.join(&it.name), to.join(&it.name))));
                }
                _ => {
                    self.write_file(&to, &self.read_file(&from).await?).await?;
                    self.chmod(&to, found.mode).await?;
                }
            }
        }
        Ok(())
    }

    pub async fn hard_link(&self, existing: &Path, new: &Path) -> Result<()> {
        match (self.locate(existing).await?, self.locate(new).await?) {
            (Some(existing), Some(new)) => self.perform(FileOp::HardLink { existing, new }).await,
            _ => Err(std::io::Error::other("/tmp has no hard links; use cp").into()),
        }
    }

    async fn set(&self, path: WorkspacePath, set: SetAttr) -> Result<()> {
        self.perform(FileOp::SetAttr { path, set }).await
    }
}

#[async_trait]
impl FileSystemExt for Files {}

#[async_trait]
impl FileSystem for Files {
    async fn read_file(&self, at: &Path) -> Result<Vec<u8>> {
        let Some(path) = self.locate(at).await? else { return self.scratch.read_file(at).await };
        Ok(self.stage.read(&path).await.map_err(io_error)?.into())
    }

    async fn write_file(&self, at: &Path, content: &[u8]) -> Result<()> {
        self.write(at, content, false).await
    }

    async fn append_file(&self, at: &Path, content: &[u8]) -> Result<()> {
        self.write(at, content, true).await
    }

    async fn mkdir(&self, at: &Path, parents: bool) -> Result<()> {
        let Some(path) = self.locate(at).await? else {
            return self.scratch.mkdir(at, parents).await;
        };
        self.perform(FileOp::Mkdir { path, parents }).await
    }

    async fn remove(&self, at: &Path, recursive: bool) -> Result<()> {
        let Some(path) = self.locate(at).await? else {
            return self.scratch.remove(at, recursive).await;
        };
        self.perform(FileOp::Remove { path, recursive }).await
    }

    /// The library follows a last symlink itself.
    async fn stat(&self, at: &Path) -> Result<Metadata> {
        let Some(path) = self.locate(at).await? else { return self.scratch.stat(at).await };
        let view = self.stage.view().await.map_err(io_error)?;
        Ok(metadata(&view.lstat(&path).await.map_err(io_error)?, None))
    }

    async fn read_dir(&self, at: &Path) -> Result<Vec<DirEntry>> {
        let Some(path) = self.locate(at).await? else { return self.scratch.read_dir(at).await };
        let view = self.stage.view().await.map_err(io_error)?;
        let entry = |it: sandfs_core::DirEntry| DirEntry {
            name: to_text(it.name.as_bytes()),
            metadata: metadata(&it.attr, view.nodes().protection(it.attr.ino)),
        };
        Ok(view.list(&path).await.map_err(io_error)?.into_iter().map(entry).collect())
    }

    async fn exists(&self, at: &Path) -> Result<bool> {
        let Some(path) = self.locate(at).await? else { return self.scratch.exists(at).await };
        self.stage.view().await.map_err(io_error)?.exists(&path).await.map_err(io_error)
    }

    async fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        match (self.locate(from).await?, self.locate(to).await?) {
            (Some(from), Some(to)) => {
                self.perform(FileOp::Rename { from, to, replaces: true }).await
            }
            (None, None) => self.scratch.rename(from, to).await,
            _ => {
                self.carry(from, to).await?;
                self.remove(from, true).await
            }
        }
    }

    async fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        match (self.locate(from).await?, self.locate(to).await?) {
            (Some(from), Some(to)) => self.perform(FileOp::Copy { from, to, replaces: true }).await,
            (None, None) => self.scratch.copy(from, to).await,
            _ => self.carry(from, to).await,
        }
    }

    async fn symlink(&self, target: &Path, at: &Path) -> Result<()> {
        let Some(path) = self.locate(at).await? else {
            return self.scratch.symlink(target, at).await;
        };
        let (stage, mut bytes) = (&self.stage, to_bytes(&target.to_string_lossy()));
        // No other door knows the prefix, and a link to a source's own path would leave the sandbox.
        if let Some(whole) = parse(target).ok().filter(|_| bytes.starts_with(b"/"))
            && let Some(inner) = stage.places.behind(&stage.real, &whole).await
        {
            bytes = [
                &b"../".repeat(path.names().count().saturating_sub(1))[..],
                b"./",
                inner.relative(),
            ]
            .concat();
        }
        self.perform(FileOp::Symlink { target: bytes.into(), path }).await
    }

    async fn read_link(&self, at: &Path) -> Result<PathBuf> {
        let Some(path) = self.locate(at).await? else { return self.scratch.read_link(at).await };
        let target = self.stage.view().await.map_err(io_error)?.read_link(&path).await;
        Ok(to_text(&target.map_err(io_error)?).into())
    }

    async fn chmod(&self, at: &Path, mode: u32) -> Result<()> {
        let Some(path) = self.locate(at).await? else { return self.scratch.chmod(at, mode).await };
        self.set(path, SetAttr { mode: Some(mode), ..SetAttr::default() }).await
    }

    async fn set_modified_time(&self, at: &Path, time: SystemTime) -> Result<()> {
        let Some(path) = self.locate(at).await? else {
            return self.scratch.set_modified_time(at, time).await;
        };
        let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let time = Timestamp::new(since.as_secs() as i64, since.subsec_nanos());
        self.set(path, SetAttr { mtime: Some(SetTime::To(time)), ..SetAttr::default() }).await
    }
}
