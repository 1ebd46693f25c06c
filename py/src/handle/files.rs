//! The methods about files. In this process they go straight to the core.

use bytes::Bytes;
use pyo3::{prelude::*, types::PyBytes};
use sandfs::api::*;
use sandfs_core::{
    Attr, DirEntry, ErrorKind, FileOp, GrepQuery, Result, SetAttr, SetTime, Timestamp, TreeQuery,
    Version, WorkspacePath, WriteOptions,
};

use super::Handle;
use crate::{
    arguments::{Data, Path, Text},
    call::{Object, hop},
    errors::{OrRaise, raised},
    results::{none, shown, text},
};
use sandfs::client::WorkspaceClient;

/// More than this is not copied while the GIL is held.
const SMALL: u64 = 256 << 10;

async fn read(
    client: WorkspaceClient,
    path: WorkspacePath,
    offset: u64,
    len: u64,
) -> Result<Bytes> {
    let Some(workspace) = client.as_in_process() else {
        return Box::pin(client.read(&path, offset, len)).await;
    };
    let is_whole = (offset, len) == (0, u64::MAX);
    if is_whole && let Some(bytes) = workspace.reread(&path) {
        return Ok(bytes);
    }
    let mut file = workspace.open(path).await?;
    if len > SMALL && file.size() > SMALL {
        hop().await;
    }
    if is_whole {
        workspace.read_whole(file).await
    } else {
        Ok(file.read_part(offset, len).await?.0)
    }
}

async fn stat(client: WorkspaceClient, path: WorkspacePath, follows: bool) -> Result<Attr> {
    match client.as_in_process() {
        Some(workspace) if follows => workspace.stat(path).await,
        Some(workspace) => workspace.lstat(path).await,
        None => Box::pin(client.request(|name| Stat { name, path, follows })).await,
    }
}

async fn exists(client: WorkspaceClient, path: WorkspacePath) -> Result<bool> {
    if let Some(workspace) = client.as_in_process() {
        return workspace.exists(path).await;
    }
    match stat(client, path, true).await {
        Ok(_) => Ok(true),
        Err(error) => match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotDir | ErrorKind::Loop => Ok(false),
            _ => Err(error),
        },
    }
}

async fn list(client: WorkspaceClient, path: WorkspacePath) -> Result<Vec<DirEntry>> {
    match client.as_in_process() {
        Some(workspace) => workspace.list(path).await,
        None => client.request(|name| ListDir { name, path }).await,
    }
}

async fn perform(client: WorkspaceClient, op: FileOp) -> Result<Option<Version>> {
    let Some(workspace) = client.as_in_process() else {
        return Ok(Box::pin(client.request(|name| Perform { name, ops: vec![op] })).await?.pop());
    };
    let is_large = match &op {
        FileOp::Write { bytes, .. } => bytes.len() as u64 > SMALL,
        op => matches!(op, FileOp::Copy { .. } | FileOp::Remove { recursive: true, .. }),
    };
    if is_large {
        hop().await;
    }
    Ok(workspace.perform(&[op]).await?.pop())
}

impl Handle {
    fn perform<'py>(&self, py: Python<'py>, op: FileOp) -> Object<'py> {
        self.run(py, |client| perform(client, op), shown)
    }

    fn put<'py>(
        &self,
        py: Python<'py>,
        path: Path,
        data: Data,
        expected: Option<String>,
        options: WriteOptions,
    ) -> Object<'py> {
        let expected_version = expected.map(|it| it.parse()).transpose().or_raise(py)?;
        let options = WriteOptions { expected_version, parents: true, ..options };
        self.perform(py, FileOp::Write { path: path.0, bytes: data.0, options })
    }

    fn set<'py>(&self, py: Python<'py>, path: Path, set: SetAttr) -> Object<'py> {
        self.perform(py, FileOp::SetAttr { path: path.0, set })
    }
}

#[pymethods]
impl Handle {
    /// A file's bytes, or up to `length` of them from `offset`. A source is asked for that alone.
    #[pyo3(signature = (path, offset=0, length=None))]
    fn read<'py>(
        &self,
        py: Python<'py>,
        path: Path,
        offset: u64,
        length: Option<u64>,
    ) -> Object<'py> {
        if (offset, length) == (0, None)
            && let Some(bytes) = self.at_once(|workspace, _| workspace.reread(&path.0))
        {
            return Ok(PyBytes::new(py, &bytes).into_any());
        }
        self.run(py, |client| read(client, path.0, offset, length.unwrap_or(u64::MAX)), shown)
    }

    /// A file's text. Line ends stay as they are.
    #[pyo3(signature = (path, encoding=None, errors=None))]
    fn read_text<'py>(
        &self,
        py: Python<'py>,
        path: Path,
        encoding: Option<String>,
        errors: Option<String>,
    ) -> Object<'py> {
        self.run(
            py,
            |client| read(client, path.0, 0, u64::MAX),
            move |py, bytes| {
                let how =
                    (encoding.as_deref().unwrap_or("utf-8"), errors.as_deref().unwrap_or("strict"));
                PyBytes::new(py, &bytes).call_method1(pyo3::intern!(py, "decode"), how)
            },
        )
    }

    /// Makes or replaces a file, with the folders above it, and returns its new version. Text is
    /// stored as UTF-8. Raises `VersionMismatch` unless the file has `expected_version`.
    #[pyo3(signature = (path, data, *, expected_version=None, mode=None))]
    fn write<'py>(
        &self,
        py: Python<'py>,
        path: Path,
        data: Data,
        expected_version: Option<String>,
        mode: Option<u32>,
    ) -> Object<'py> {
        self.put(py, path, data, expected_version, WriteOptions { mode, ..WriteOptions::default() })
    }

    /// Like `write`, but adds to the end.
    #[pyo3(signature = (path, data, *, expected_version=None))]
    fn append<'py>(
        &self,
        py: Python<'py>,
        path: Path,
        data: Data,
        expected_version: Option<String>,
    ) -> Object<'py> {
        self.put(
            py,
            path,
            data,
            expected_version,
            WriteOptions { append: true, ..WriteOptions::default() },
        )
    }

    /// Describes a path. A file whose source left its size out is read once for that.
    #[pyo3(signature = (path, *, follow_symlinks=true))]
    fn stat<'py>(&self, py: Python<'py>, path: Path, follow_symlinks: bool) -> Object<'py> {
        self.run(py, |client| stat(client, path.0, follow_symlinks), shown)
    }

    /// Whether a path leads to anything.
    fn exists<'py>(&self, py: Python<'py>, path: Path) -> Object<'py> {
        self.run(py, |client| exists(client, path.0), shown)
    }

    /// A folder's entries, sorted by name.
    #[pyo3(signature = (path=Path::root()))]
    fn list<'py>(&self, py: Python<'py>, path: Path) -> Object<'py> {
        self.run(py, |client| list(client, path.0), shown)
    }

    /// The paths that a glob such as `src/**/*.py` matches from `path`. With `skip_ignored`, not
    /// those in `.git` or that a `.gitignore` ignores.
    #[pyo3(signature = (pattern, path=Path::root(), *, skip_ignored=false, limit=None))]
    fn glob<'py>(
        &self,
        py: Python<'py>,
        pattern: String,
        path: Path,
        skip_ignored: bool,
        limit: Option<usize>,
    ) -> Object<'py> {
        let dirs = pattern.ends_with('/').then_some(true);
        let query = TreeQuery {
            glob: Some(pattern),
            dirs,
            skips_ignored: skip_ignored,
            limit,
            ..TreeQuery::under(path.0)
        };
        self.request(
            py,
            |name| Find { name, query },
            |py, mut found| match found.failures.pop() {
                Some(error) => Err(raised(py, error)),
                None => shown(py, Vec::from_iter(found.entries.into_iter().map(|it| it.path))),
            },
        )
    }

    /// The lines of text files that a regular expression matches, in ripgrep's syntax. `glob`
    /// narrows the files as it does for ripgrep, and `context` adds the lines around.
    #[pyo3(signature = (pattern, path=Path::root(), *, glob=None, ignore_case=false, literal=false, context=0, skip_ignored=false, limit=None))]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn grep<'py>(
        &self,
        py: Python<'py>,
        pattern: String,
        path: Path,
        glob: Option<String>,
        ignore_case: bool,
        literal: bool,
        context: u16,
        skip_ignored: bool,
        limit: Option<usize>,
    ) -> Object<'py> {
        let files = TreeQuery {
            glob,
            floats: true,
            skips_ignored: skip_ignored,
            ..TreeQuery::under(path.0)
        };
        let query = GrepQuery {
            ignore_case,
            literal,
            context: context.into(),
            limit,
            ..GrepQuery::new(pattern, files)
        };
        self.request(
            py,
            |name| Search { name, query },
            |py, mut found| match found.failures.pop() {
                Some(error) => Err(raised(py, error)),
                None => shown(py, found.hits),
            },
        )
    }

    /// Makes a folder. With `parents` it also makes those above, and accepts one that exists.
    #[pyo3(signature = (path, parents=false))]
    fn mkdir<'py>(&self, py: Python<'py>, path: Path, parents: bool) -> Object<'py> {
        self.perform(py, FileOp::Mkdir { path: path.0, parents })
    }

    /// Removes a file, a symlink or an empty folder; with `recursive`, any folder.
    #[pyo3(signature = (path, recursive=false))]
    fn remove<'py>(&self, py: Python<'py>, path: Path, recursive: bool) -> Object<'py> {
        self.perform(py, FileOp::Remove { path: path.0, recursive })
    }

    /// Copies a file over `dst`, or a folder to the new path `dst`. No content is copied.
    fn copy<'py>(&self, py: Python<'py>, src: Path, dst: Path) -> Object<'py> {
        self.perform(py, FileOp::Copy { from: src.0, to: dst.0, replaces: true })
    }

    /// Moves a file or a folder as `os.replace` does: `dst` is its whole new path.
    #[pyo3(name = "move")]
    fn rename<'py>(&self, py: Python<'py>, src: Path, dst: Path) -> Object<'py> {
        self.perform(py, FileOp::Rename { from: src.0, to: dst.0, replaces: true })
    }

    /// Makes a symlink at `path`. It resolves inside the workspace, never on this machine.
    fn symlink<'py>(&self, py: Python<'py>, target: Text, path: Path) -> Object<'py> {
        self.perform(py, FileOp::Symlink { target: target.0.into(), path: path.0 })
    }

    /// A symlink's target.
    fn read_link<'py>(&self, py: Python<'py>, path: Path) -> Object<'py> {
        self.request(py, |name| ReadLink { name, path: path.0 }, |py, target| text(py, &target))
    }

    /// Gives the file at `existing` the second name `path`.
    fn hard_link<'py>(&self, py: Python<'py>, existing: Path, path: Path) -> Object<'py> {
        self.perform(py, FileOp::HardLink { existing: existing.0, new: path.0 })
    }

    /// Sets the permission bits.
    fn chmod<'py>(&self, py: Python<'py>, path: Path, mode: u32) -> Object<'py> {
        self.set(py, path, SetAttr { mode: Some(mode), ..SetAttr::default() })
    }

    /// Cuts a file to `size` bytes, or extends it with zeros.
    fn truncate<'py>(&self, py: Python<'py>, path: Path, size: u64) -> Object<'py> {
        self.set(py, path, SetAttr { size: Some(size), ..SetAttr::default() })
    }

    /// Sets the time of last modification, by default to now.
    #[pyo3(signature = (path, mtime_ns=None))]
    fn utime<'py>(&self, py: Python<'py>, path: Path, mtime_ns: Option<i64>) -> Object<'py> {
        let mtime = Some(mtime_ns.map_or(SetTime::Now, |time| SetTime::To(Timestamp(time))));
        self.set(py, path, SetAttr { mtime, ..SetAttr::default() })
    }

    /// Returns once all that was written to a saved workspace would survive a power cut.
    fn sync<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.request(py, |name| Flush { name }, none)
    }
}
