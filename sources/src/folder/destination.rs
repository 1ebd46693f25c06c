//! A folder as a place that changes are written to.

use std::{fs::File, io, path::PathBuf};

use async_trait::async_trait;
use sandfs_core::{Destination, DirCapabilities, Kind, TempFile, WorkspacePath, WriteOp};

use super::{FolderSource, host, locks, naming, off_thread, write};

impl FolderSource {
    /// The host path of a directory. For a source that is one file, the root is the one around it.
    fn dir(&self, dir: &WorkspacePath) -> io::Result<PathBuf> {
        let mut path = self.locate(dir)?.0;
        if dir.is_root() && !host::stat(&path).is_ok_and(|meta| meta.kind == Kind::Dir) {
            path.pop();
        }
        Ok(path)
    }

    fn draft(&self, draft: &TempFile) -> io::Result<PathBuf> {
        WorkspacePath::root().join(&draft.name).under(&self.dir(&draft.dir)?)
    }

    /// Blocks.
    fn carry_out(&self, deed: &WriteOp) -> io::Result<()> {
        let host_path = |path: &WorkspacePath| self.locate(path).map(|(path, _)| path);
        let subject = match deed {
            WriteOp::Sync { .. } => self.root.clone(),
            WriteOp::Write { draft, .. }
            | WriteOp::Symlink { draft, .. }
            | WriteOp::Special { draft, .. }
            | WriteOp::Discard { draft } => self.draft(draft)?,
            WriteOp::Install { path, .. }
            | WriteOp::Remove { path, .. }
            | WriteOp::MakeDir { path, .. }
            | WriteOp::RemoveDir { path }
            | WriteOp::SetMode { path, .. } => host_path(path)?,
        };
        let outcome = match deed {
            WriteOp::Write { is_new, offset, bytes, seal, .. } => {
                write::write(&subject, *is_new, *offset, bytes).and_then(|file| {
                    let Some(seal) = seal else { return Ok(()) };
                    write::seal(
                        &file,
                        seal,
                        seal.like.as_ref().map(host_path).transpose()?.as_deref(),
                    )
                })
            }
            WriteOp::Symlink { target, .. } => write::symlink(&subject, target),
            WriteOp::Special { kind, mode, .. } => write::special(&subject, *kind, *mode),
            WriteOp::Discard { .. } => write::discard(&subject),
            WriteOp::Install { draft, replaces, .. } => {
                write::install(&self.draft(draft)?, &subject, *replaces)
            }
            WriteOp::Remove { version, .. } => write::remove(&subject, *version),
            WriteOp::MakeDir { mode, .. } => write::make_dir(&subject, *mode),
            WriteOp::RemoveDir { .. } => write::remove_dir(&subject),
            WriteOp::SetMode { mode, .. } => write::set_mode(&subject, *mode),
            WriteOp::Sync { dirs, all } => write::sync(
                &dirs.iter().map(|dir| self.dir(dir)).collect::<io::Result<Vec<_>>>()?,
                *all,
            ),
        };
        outcome.map_err(|cause| naming(&subject, cause))
    }
}

#[async_trait]
impl Destination for FolderSource {
    async fn perform(&self, deed: WriteOp) -> io::Result<()> {
        let folder = self.clone();
        tokio::task::spawn_blocking(move || folder.carry_out(&deed)).await?
    }

    async fn inspect(&self, dir: &WorkspacePath) -> io::Result<DirCapabilities> {
        let (folder, dir) = (self.clone(), dir.clone());
        tokio::task::spawn_blocking(move || {
            let dir = folder.dir(&dir)?;
            write::inspect(&dir).map_err(|cause| naming(&dir, cause))
        })
        .await?
    }

    async fn is_database_open(&self, path: &WorkspacePath) -> io::Result<bool> {
        match off_thread(self.locate(path)?.0, locks::is_database_open).await {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
            outcome => outcome,
        }
    }

    async fn reflink(&self, draft: &TempFile, original: File) -> bool {
        let (folder, draft) = (self.clone(), draft.clone());
        let work = move || write::reflink(&folder.draft(&draft)?, &original);
        matches!(tokio::task::spawn_blocking(work).await, Ok(Ok(())))
    }
}
