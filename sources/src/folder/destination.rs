//! Writes changes back to a folder.

use std::{fs::File, io, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use sandfs_core::{Destination, DirCapabilities, Kind, TempFile, WorkspacePath, WriteOp};

use super::{FolderSource, host, locks, run_on_path, with_path, write};

impl FolderSource {
    /// Returns whether the source is one file, whose root then stands for the file's directory.
    fn is_single_file(&self) -> bool {
        !host::stat(&self.root).is_ok_and(|meta| meta.kind == Kind::Dir)
    }

    /// Returns the host path of a directory.
    fn dir(&self, dir: &WorkspacePath, is_single_file: bool) -> io::Result<PathBuf> {
        let mut path = self.locate(dir)?.0;
        if dir.is_root() && is_single_file {
            path.pop();
        }
        Ok(path)
    }

    /// Returns the host path of a temp file.
    fn temp_path(&self, temp: &TempFile, is_single_file: bool) -> io::Result<PathBuf> {
        WorkspacePath::root().join(&temp.name).under(&self.dir(&temp.dir, is_single_file)?)
    }

    /// Performs one write operation. Blocks.
    fn perform_blocking(&self, op: &WriteOp, is_single_file: bool) -> io::Result<()> {
        let host_path = |path: &WorkspacePath| self.locate(path).map(|(path, _)| path);
        let target_path = match op {
            WriteOp::Sync { .. } => self.root.clone(),
            WriteOp::Write { draft: temp, .. }
            | WriteOp::Symlink { draft: temp, .. }
            | WriteOp::Special { draft: temp, .. }
            | WriteOp::Discard { draft: temp } => self.temp_path(temp, is_single_file)?,
            WriteOp::Install { path, .. }
            | WriteOp::Remove { path, .. }
            | WriteOp::MakeDir { path, .. }
            | WriteOp::RemoveDir { path }
            | WriteOp::SetMode { path, .. } => host_path(path)?,
        };
        let outcome = match op {
            WriteOp::Write { is_new, offset, bytes, seal: final_attrs, .. } => {
                write::write(&target_path, *is_new, *offset, bytes).and_then(|file| {
                    let Some(attrs) = final_attrs else { return Ok(()) };
                    if bytes.is_empty() || offset + bytes.len() as u64 != attrs.size {
                        file.set_len(attrs.size)?;
                    }
                    let like = attrs.like.as_ref().map(host_path).transpose()?;
                    write::finish(&file, attrs, like.as_deref())
                })
            }
            WriteOp::Symlink { target, .. } => write::symlink(&target_path, target),
            WriteOp::Special { kind, mode, .. } => write::special(&target_path, *kind, *mode),
            WriteOp::Discard { .. } => write::discard(&target_path),
            WriteOp::Install { draft: temp, replaces, .. } => {
                write::install(&self.temp_path(temp, is_single_file)?, &target_path, *replaces)
            }
            WriteOp::Remove { version, .. } => write::remove(&target_path, *version),
            WriteOp::MakeDir { mode, .. } => write::make_dir(&target_path, *mode),
            WriteOp::RemoveDir { .. } => write::remove_dir(&target_path),
            WriteOp::SetMode { mode, .. } => write::set_mode(&target_path, *mode),
            WriteOp::Sync { dirs, all } => write::sync(
                &dirs
                    .iter()
                    .map(|dir| self.dir(dir, is_single_file))
                    .collect::<io::Result<Vec<_>>>()?,
                *all,
            ),
        };
        outcome.map_err(|cause| with_path(&target_path, cause))
    }
}

#[async_trait]
impl Destination for FolderSource {
    async fn perform(&self, op: WriteOp) -> io::Result<()> {
        self.perform_all(vec![op]).await.map_err(|(_, cause)| cause)
    }

    async fn perform_all(&self, ops: Vec<WriteOp>) -> Result<(), (usize, io::Error)> {
        let folder = self.clone();
        // This is dropped with the future, so a caller that is cancelled ends the writing too.
        let caller = Arc::new(());
        let waiting = Arc::downgrade(&caller);
        let work = move || {
            let is_single_file = folder.is_single_file();
            let wanted = ops.iter().enumerate().take_while(|_| waiting.strong_count() > 0);
            for (position, op) in wanted {
                folder.perform_blocking(op, is_single_file).map_err(|cause| (position, cause))?;
            }
            Ok(())
        };
        tokio::task::spawn_blocking(work).await.map_err(|cause| (0, cause.into()))?
    }

    async fn inspect(&self, dir: &WorkspacePath) -> io::Result<DirCapabilities> {
        let folder = self.clone();
        let dir = dir.clone();
        tokio::task::spawn_blocking(move || {
            let dir = folder.dir(&dir, folder.is_single_file())?;
            write::inspect(&dir).map_err(|cause| with_path(&dir, cause))
        })
        .await?
    }

    async fn is_database_open(&self, path: &WorkspacePath) -> io::Result<bool> {
        match run_on_path(self.locate(path)?.0, locks::is_database_open).await {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
            outcome => outcome,
        }
    }

    async fn reflink(&self, temp: &TempFile, original: File) -> bool {
        let folder = self.clone();
        let temp = temp.clone();
        let work =
            move || write::reflink(&folder.temp_path(&temp, folder.is_single_file())?, &original);
        matches!(tokio::task::spawn_blocking(work).await, Ok(Ok(())))
    }
}
