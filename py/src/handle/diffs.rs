//! The methods that give the changes as a patch: whole, in pieces, or as counts.

use std::sync::Arc;

use pyo3::{prelude::*, types::PyBytes};
use sandfs::api::*;
use sandfs_core::DiffOptions;

use super::{Handle, landing::scope};
use crate::{
    arguments::{Path, Several},
    call::{Object, drive},
    exit::Pass,
    process::{Own, Process},
    results::{shown, text},
};
use sandfs::client::DiffStream;

/// A patch that is made as it is read.
#[pyclass(frozen, module = "sandfs._native")]
pub struct PatchReader(Own<Arc<tokio::sync::Mutex<DiffStream>>>);

#[pymethods]
impl PatchReader {
    /// The next bytes. There are none at the end, and after `close`.
    fn read<'py>(&self, py: Python<'py>, is_async: bool) -> Object<'py> {
        let reading = self.0.get();
        let work = async move {
            let mut bytes = Vec::new();
            if let Some(reading) = reading {
                let mut reading = reading.lock().await;
                while bytes.is_empty() && reading.append_to(&mut bytes).await? {}
            }
            Ok(bytes)
        };
        drive(py, is_async, work, |py, bytes| Ok(PyBytes::new(py, &bytes).into_any()))
    }

    /// Gives the rest up.
    fn close(&self) {
        self.0.take();
    }
}

impl Handle {
    fn reading(
        &self,
        since: Option<Bound<'_, PyAny>>,
        paths: Option<Several<Path>>,
        include_ignored: bool,
        patch: Option<DiffOptions>,
    ) -> PyResult<DiffStream> {
        let (query, others) = self.query(since, paths, scope(include_ignored))?;
        let request =
            BeginDiff { query, options: patch.unwrap_or_default(), with_patch: patch.is_some() };
        Ok(self.client()?.diff(others, request))
    }
}

#[pymethods]
impl Handle {
    /// The changes as a patch that `git apply` takes: those that `apply` would write. Bytes that
    /// are not UTF-8 come as `surrogateescape` gives them.
    #[pyo3(signature = (since=None, *, paths=None, include_ignored=false, binary=false, context=3))]
    fn diff<'py>(
        &self,
        py: Python<'py>,
        since: Option<Bound<'py, PyAny>>,
        paths: Option<Several<Path>>,
        include_ignored: bool,
        binary: bool,
        context: u32,
    ) -> Object<'py> {
        let options = DiffOptions { binary, context };
        let mut reading = self.reading(since, paths, include_ignored, Some(options))?;
        let work = async move {
            let mut patch = Vec::new();
            while reading.append_to(&mut patch).await? {}
            Ok(patch)
        };
        drive(py, self.is_async, work, |py, patch| text(py, &patch))
    }

    /// The patch of `diff` as an iterator over pieces of bytes, for one of any size. It is that of
    /// the moment at which the first piece is asked for. That needs no `await`.
    #[pyo3(signature = (since=None, *, paths=None, include_ignored=false, binary=false, context=3))]
    fn iter_diff<'py>(
        &self,
        py: Python<'py>,
        since: Option<Bound<'py, PyAny>>,
        paths: Option<Several<Path>>,
        include_ignored: bool,
        binary: bool,
        context: u32,
    ) -> Object<'py> {
        let options = DiffOptions { binary, context };
        let reading = self.reading(since, paths, include_ignored, Some(options))?;
        let reader = PatchReader(Own::new(Process::current()?, Arc::new(reading.into())));
        let _pass = Pass::new(py);
        let function = if self.is_async { "async_pieces" } else { "pieces" };
        py.import("sandfs._patches")?.call_method1(function, (reader,))
    }

    /// The lines that the patch of `diff` adds to each file and removes from it.
    #[pyo3(signature = (since=None, *, paths=None, include_ignored=false))]
    fn diff_stat<'py>(
        &self,
        py: Python<'py>,
        since: Option<Bound<'py, PyAny>>,
        paths: Option<Several<Path>>,
        include_ignored: bool,
    ) -> Object<'py> {
        let mut reading = self.reading(since, paths, include_ignored, None)?;
        let work = async move {
            let mut files = Vec::new();
            loop {
                let parts = reading.next().await?;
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
        drive(py, self.is_async, work, shown)
    }
}
