//! The methods that return the changes as a patch: whole, in chunks, or as line counts.

use std::sync::Arc;

use pyo3::{prelude::*, types::PyBytes};
use sandfs::{api::*, client::DiffStream};
use sandfs_core::DiffOptions;
use sandfs_formats::{RichFile, RichOptions};

use super::{Handle, review::scope};
use crate::{
    arguments::{OneOrMany, Path},
    call::{Object, dispatch},
    exit::ExitGuard,
    process::{Process, ProcessLocal},
    results::{into_python, text},
};

/// A patch that is generated while it is read.
#[pyclass(frozen, module = "sandfs._native")]
pub struct PatchReader(ProcessLocal<Arc<tokio::sync::Mutex<DiffStream>>>);

#[pymethods]
impl PatchReader {
    /// Returns the next chunk. It is empty at the end, and after `close`.
    fn read<'py>(&self, py: Python<'py>, is_async: bool) -> Object<'py> {
        let stream = self.0.get();
        let work = async move {
            let mut bytes = Vec::new();
            if let Some(stream) = stream {
                let mut stream = stream.lock().await;
                while bytes.is_empty() && stream.append_to(&mut bytes).await? {}
            }
            Ok(bytes)
        };
        dispatch(py, is_async, work, |py, bytes| Ok(PyBytes::new(py, &bytes).into_any()))
    }

    /// Discards the rest of the patch.
    fn close(&self) {
        self.0.take();
    }
}

impl Handle {
    /// Returns the stream of a diff. Without `patch` it has only each file's line counts.
    fn diff_stream(
        &self,
        since: Option<Bound<'_, PyAny>>,
        paths: Option<OneOrMany<Path>>,
        include_ignored: bool,
        patch: Option<DiffOptions>,
    ) -> PyResult<DiffStream> {
        let (query, others) = self.query(since, paths, scope(include_ignored))?;
        let request =
            BeginDiff { query, options: patch.unwrap_or_default(), with_patch: patch.is_some() };
        Ok(self.client()?.diff(others, request))
    }

    /// Returns the future of a rich diff.
    fn rich_files(
        &self,
        since: Option<Bound<'_, PyAny>>,
        paths: Option<OneOrMany<Path>>,
        include_ignored: bool,
        context: u32,
    ) -> PyResult<impl Future<Output = sandfs_core::Result<Vec<RichFile>>> + Send + use<>> {
        let (query, others) = self.query(since, paths, scope(include_ignored))?;
        let mut options = RichOptions::default();
        options.context = context;
        let client = self.client()?.clone();
        Ok(async move {
            client
                .rich_diff(others, BeginRichDiff { of: ChangesOf::Workspace(query), options })
                .await
        })
    }
}

#[pymethods]
impl Handle {
    /// Returns the changes that `apply` would write, as a patch for `git apply`. Bytes that are not
    /// UTF-8 are decoded with `surrogateescape`.
    ///
    /// With `rich`, it returns the text of `rich_diff` for people to read, which is not a patch.
    #[pyo3(signature = (since=None, *, paths=None, include_ignored=false, binary=false, context=3, rich=false))]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn diff<'py>(
        &self,
        py: Python<'py>,
        since: Option<Bound<'py, PyAny>>,
        paths: Option<OneOrMany<Path>>,
        include_ignored: bool,
        binary: bool,
        context: u32,
        rich: bool,
    ) -> Object<'py> {
        if rich {
            let work = self.rich_files(since, paths, include_ignored, context)?;
            return dispatch(py, self.is_async, work, |py, files| {
                text(py, Vec::from_iter(files.iter().map(RichFile::to_text)).join("\n").as_bytes())
            });
        }
        let options = DiffOptions { binary, context };
        let mut stream = self.diff_stream(since, paths, include_ignored, Some(options))?;
        let work = async move {
            let mut patch = Vec::new();
            while stream.append_to(&mut patch).await? {}
            Ok(patch)
        };
        dispatch(py, self.is_async, work, |py, patch| text(py, &patch))
    }

    /// Compares each changed file in its own format: the cells of spreadsheets and CSV files, the
    /// paragraphs of documents, the cells of notebooks, the rows of databases, and so on.
    #[pyo3(signature = (since=None, *, paths=None, include_ignored=false, context=3))]
    fn rich_diff<'py>(
        &self,
        py: Python<'py>,
        since: Option<Bound<'py, PyAny>>,
        paths: Option<OneOrMany<Path>>,
        include_ignored: bool,
        context: u32,
    ) -> Object<'py> {
        dispatch(
            py,
            self.is_async,
            self.rich_files(since, paths, include_ignored, context)?,
            into_python,
        )
    }

    /// Returns the patch of `diff` as an iterator over chunks of bytes, for a patch of any size.
    /// The patch shows the workspace as it is when the first chunk is requested. This call needs no
    /// `await`.
    #[pyo3(signature = (since=None, *, paths=None, include_ignored=false, binary=false, context=3))]
    fn iter_diff<'py>(
        &self,
        py: Python<'py>,
        since: Option<Bound<'py, PyAny>>,
        paths: Option<OneOrMany<Path>>,
        include_ignored: bool,
        binary: bool,
        context: u32,
    ) -> Object<'py> {
        let options = DiffOptions { binary, context };
        let stream = self.diff_stream(since, paths, include_ignored, Some(options))?;
        let reader = PatchReader(ProcessLocal::new(Process::current()?, Arc::new(stream.into())));
        let _exit_guard = ExitGuard::new(py);
        let function = if self.is_async { "async_pieces" } else { "pieces" };
        py.import("sandfs._patches")?.call_method1(function, (reader,))
    }

    /// Returns how many lines the patch of `diff` adds to and removes from each file.
    #[pyo3(signature = (since=None, *, paths=None, include_ignored=false))]
    fn diff_stat<'py>(
        &self,
        py: Python<'py>,
        since: Option<Bound<'py, PyAny>>,
        paths: Option<OneOrMany<Path>>,
        include_ignored: bool,
    ) -> Object<'py> {
        let mut stream = self.diff_stream(since, paths, include_ignored, None)?;
        let work = async move {
            let mut files = Vec::new();
            loop {
                let parts = stream.next().await?;
                if parts.is_empty() {
                    return Ok(files);
                }
                for part in parts {
                    if let DiffPart::File(file) = part {
                        files.push(file);
                    }
                }
            }
        };
        dispatch(py, self.is_async, work, into_python)
    }
}
