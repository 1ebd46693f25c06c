//! The methods that read and write files. For a workspace in this process, the common ones call the
//! core directly.

use bytes::Bytes;
use pyo3::{prelude::*, types::PyBytes};
use sandfs::{api::*, client::WorkspaceClient};
use sandfs_core::{
    Attr, DirEntry, ErrorKind, FileOp, GrepQuery, Result, SetAttr, SetTime, Timestamp, TreeQuery,
    Version, WorkspacePath, WriteOptions,
};

use super::Handle;
use crate::{
    arguments::{Data, Path, Text},
    call::{Object, yield_off_gil},
    errors::{OrRaise, to_exception},
    results::{into_python, none, text},
};

/// The most bytes that are copied while the GIL is held.
const MAX_COPY_WITH_GIL: u64 = 256 << 10;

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
    if len > MAX_COPY_WITH_GIL && file.size() > MAX_COPY_WITH_GIL {
        yield_off_gil().await;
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
        FileOp::Write { bytes, .. } => bytes.len() as u64 > MAX_COPY_WITH_GIL,
        op => matches!(op, FileOp::Copy { .. } | FileOp::Remove { recursive: true, .. }),
    };
    if is_large {
        yield_off_gil().await;
    }
    Ok(workspace.perform(&[op]).await?.pop())
}

impl Handle {
    fn perform<'py>(&self, py: Python<'py>, op: FileOp) -> Object<'py> {
        self.run(py, |client| perform(client, op), into_python)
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
    /// Returns a file's bytes, or up to `length` of them from `offset`. Only that range is
    /// requested from the source.
    #[pyo3(signature = (path, offset=0, length=None))]
    fn read<'py>(
        &self,
        py: Python<'py>,
        path: Path,
        offset: u64,
        length: Option<u64>,
    ) -> Object<'py> {
        if (offset, length) == (0, None)
            && let Some(bytes) = self.try_fast_path(|workspace, _| workspace.reread(&path.0))
        {
            return Ok(PyBytes::new(py, &bytes).into_any());
        }
        self.run(py, |client| read(client, path.0, offset, length.unwrap_or(u64::MAX)), into_python)
    }

    /// Returns a file's text. Line endings are not translated.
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

    /// Creates or replaces a file, with any missing parent folders, and returns its new version.
    /// Text is stored as UTF-8. If `expected_version` is given and the file has another, raises
    /// `VersionMismatch`.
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

    /// Like `write`, but appends to the file.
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

    /// Returns a path's `Stat`. If the source did not list a file's size, the file is read once to
    /// find it.
    #[pyo3(signature = (path, *, follow_symlinks=true))]
    fn stat<'py>(&self, py: Python<'py>, path: Path, follow_symlinks: bool) -> Object<'py> {
        self.run(py, |client| stat(client, path.0, follow_symlinks), into_python)
    }

    /// Returns whether a path exists. Symlinks are followed.
    fn exists<'py>(&self, py: Python<'py>, path: Path) -> Object<'py> {
        self.run(py, |client| exists(client, path.0), into_python)
    }

    /// Returns a folder's entries, sorted by name.
    #[pyo3(signature = (path=Path::root()))]
    fn list<'py>(&self, py: Python<'py>, path: Path) -> Object<'py> {
        self.run(py, |client| list(client, path.0), into_python)
    }

    /// Returns the paths under `path` that match a glob such as `src/**/*.py`. `skip_ignored`
    /// leaves out `.git` and whatever a `.gitignore` ignores.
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
                Some(error) => Err(to_exception(py, error)),
                None => {
                    into_python(py, Vec::from_iter(found.entries.into_iter().map(|it| it.path)))
                }
            },
        )
    }

    /// Returns the lines of text files that match a regular expression in ripgrep's syntax. `glob`
    /// selects files as it does for ripgrep, and `context` adds that many lines around each match.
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
                Some(error) => Err(to_exception(py, error)),
                None => into_python(py, found.hits),
            },
        )
    }

    /// Creates a folder. With `parents`, also creates missing parents and accepts an existing
    /// folder.
    #[pyo3(signature = (path, parents=false))]
    fn mkdir<'py>(&self, py: Python<'py>, path: Path, parents: bool) -> Object<'py> {
        self.perform(py, FileOp::Mkdir { path: path.0, parents })
    }

    /// Removes a file, a symlink or an empty folder; with `recursive`, any folder.
    #[pyo3(signature = (path, recursive=false))]
    fn remove<'py>(&self, py: Python<'py>, path: Path, recursive: bool) -> Object<'py> {
        self.perform(py, FileOp::Remove { path: path.0, recursive })
    }

    /// Copies a file over `dst`, or a folder to the new path `dst`. The copy shares the content.
    fn copy<'py>(&self, py: Python<'py>, src: Path, dst: Path) -> Object<'py> {
        self.perform(py, FileOp::Copy { from: src.0, to: dst.0, replaces: true })
    }

    /// Moves a file or a folder as `os.replace` does: `dst` is the full new path.
    #[pyo3(name = "move")]
    fn rename<'py>(&self, py: Python<'py>, src: Path, dst: Path) -> Object<'py> {
        self.perform(py, FileOp::Rename { from: src.0, to: dst.0, replaces: true })
    }

    /// Creates a symlink at `path`. It resolves inside the workspace, never to a file of this
    /// machine.
    fn symlink<'py>(&self, py: Python<'py>, target: Text, path: Path) -> Object<'py> {
        self.perform(py, FileOp::Symlink { target: target.0.into(), path: path.0 })
    }

    /// Returns a symlink's target.
    fn read_link<'py>(&self, py: Python<'py>, path: Path) -> Object<'py> {
        self.request(py, |name| ReadLink { name, path: path.0 }, |py, target| text(py, &target))
    }

    /// Creates a hard link at `path` to the file at `existing`.
    fn hard_link<'py>(&self, py: Python<'py>, existing: Path, path: Path) -> Object<'py> {
        self.perform(py, FileOp::HardLink { existing: existing.0, new: path.0 })
    }

    /// Sets the permission bits.
    fn chmod<'py>(&self, py: Python<'py>, path: Path, mode: u32) -> Object<'py> {
        self.set(py, path, SetAttr { mode: Some(mode), ..SetAttr::default() })
    }

    /// Shortens a file to `size` bytes, or extends it with zeros.
    fn truncate<'py>(&self, py: Python<'py>, path: Path, size: u64) -> Object<'py> {
        self.set(py, path, SetAttr { size: Some(size), ..SetAttr::default() })
    }

    /// Sets the time of last modification, by default to now.
    #[pyo3(signature = (path, mtime_ns=None))]
    fn utime<'py>(&self, py: Python<'py>, path: Path, mtime_ns: Option<i64>) -> Object<'py> {
        let mtime = Some(mtime_ns.map_or(SetTime::Now, |time| SetTime::To(Timestamp(time))));
        self.set(py, path, SetAttr { mtime, ..SetAttr::default() })
    }

    /// Returns once everything written to a saved workspace would survive a power cut.
    fn sync<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.request(py, |name| Flush { name }, none)
    }
}
