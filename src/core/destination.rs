//! The contract with a place that changes are written to.

use std::{fs::File, io, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Kind, Name, Timestamp, Version, WorkspacePath};

/// The writing side of a [`Source`](crate::Source), with the same paths.
///
/// No method follows a symlink or removes anything recursively. What to write, in which order,
/// and what to do about a conflict is the workspace's business.
#[async_trait]
pub trait Destination: Send + Sync {
    /// Carries out one operation. If a path does not hold what the operation expects, it is left as
    /// it is, and the error is [`io::ErrorKind::AlreadyExists`].
    async fn perform(&self, op: WriteOp) -> io::Result<()>;

    /// Carries out operations in order, and stops at the first that fails. The error comes with that
    /// operation's position. Implement it where one call for many operations is faster.
    async fn perform_all(&self, ops: Vec<WriteOp>) -> Result<(), (usize, io::Error)> {
        for (position, op) in ops.into_iter().enumerate() {
            self.perform(op).await.map_err(|cause| (position, cause))?;
        }
        Ok(())
    }

    /// Fails if it could not replace what has the type `before` by what has the type `after`.
    /// `None` stands for nothing at `path`. It is asked for each path before anything is written.
    /// [`io::ErrorKind::AlreadyExists`] makes an apply plan again.
    async fn check_change(
        &self,
        _path: &WorkspacePath,
        _before: Option<Kind>,
        _after: Option<Kind>,
    ) -> io::Result<()> {
        Ok(())
    }

    /// Reports what can be made in an existing directory.
    async fn inspect(&self, dir: &WorkspacePath) -> io::Result<DirCapabilities>;

    /// Returns whether a program has the SQLite database with this main file open.
    async fn is_database_open(&self, _path: &WorkspacePath) -> io::Result<bool> {
        Ok(false)
    }

    /// Makes a temporary file that shares all blocks of `original`, and returns whether the disk
    /// could.
    async fn reflink(&self, _temp_file: &TempFile, _original: File) -> bool {
        false
    }
}

/// A file under a temporary name, in a directory on the disk that it is meant for. Where the
/// source is a single file, the root stands for the directory that holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "a directory and a name in it")]
pub struct TempFile {
    pub dir: WorkspacePath,
    pub name: Name,
}

/// The attributes that finish a temporary regular file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinalAttrs {
    /// Its length. What was not written is a hole.
    pub size: u64,
    /// Its permission bits.
    pub mode: u32,
    /// Its time, if that is not to be the present.
    pub mtime: Option<Timestamp>,
    /// The file that it will replace, whose owner and extended attributes it keeps.
    pub like: Option<WorkspacePath>,
    /// Whether it must be on the disk when the call returns.
    pub is_durable: bool,
}

/// One change to a [`Destination`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's text describes its fields")]
pub enum WriteOp {
    /// Writes to the temporary regular file `draft`. With `is_new` the file is made first, and with
    /// `seal` it is finished afterwards.
    Write { draft: TempFile, is_new: bool, offset: u64, bytes: Bytes, seal: Option<FinalAttrs> },
    /// Makes a symlink under the temporary name `draft`.
    Symlink { draft: TempFile, target: Arc<[u8]> },
    /// Makes a fifo or a socket under the temporary name `draft`.
    Special { draft: TempFile, kind: Kind, mode: u32 },
    /// Removes the temporary file `draft`, if it is there.
    Discard { draft: TempFile },
    /// Renames the temporary file `draft` to `path`, which must hold the version `replaces`, or
    /// nothing.
    Install { draft: TempFile, path: WorkspacePath, replaces: Option<Version> },
    /// Removes anything but a directory, if it has this version or is gone already.
    Remove { path: WorkspacePath, version: Version },
    /// Makes a directory, unless there is one.
    MakeDir { path: WorkspacePath, mode: u32 },
    /// Removes a directory, if it is empty or gone already.
    RemoveDir { path: WorkspacePath },
    /// Sets the permission bits of anything but a symlink.
    SetMode { path: WorkspacePath, mode: u32 },
    /// Makes the names in these directories durable, and with `all` everything on their disks.
    Sync { dirs: Vec<WorkspacePath>, all: bool },
}

/// What a directory of a [`Destination`] allows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DirCapabilities {
    /// Whether names can be added and removed.
    pub is_writable: bool,
    /// Whether names that differ only in letter case are one name.
    pub folds_case: bool,
    /// Whether it reserves the names and characters that Windows does.
    pub is_windows: bool,
    /// Whether a name must be UTF-8, with no control character.
    pub needs_text: bool,
}
