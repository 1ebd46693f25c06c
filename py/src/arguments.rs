//! The types into which Python arguments are converted and validated.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use bytes::Bytes;
use pyo3::{
    exceptions::{PyTypeError, PyValueError},
    intern,
    prelude::*,
    pybacked::PyBackedBytes,
    types::{PyBytes, PyMemoryView, PyString},
};
use sandfs::api::SourceName;
use sandfs_core::{Pick, WorkspacePath};

use crate::{errors::OrRaise, exit::ExitGuard, results::class};

/// A name or a path as raw bytes. It accepts `bytes`, a path-like object, or a `str` with the
/// escapes of `os.fsdecode`.
pub struct Text(pub Vec<u8>);

impl<'py> FromPyObject<'_, 'py> for Text {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let py = object.py();
        if let Ok(text) = object.cast::<PyString>() {
            let escaped =
                || object.call_method1(intern!(py, "encode"), ("utf-8", "surrogateescape"));
            return match text.to_cow() {
                Ok(text) => Ok(Self(text.into_owned().into_bytes())),
                Err(_) => escaped()?.extract(),
            };
        }
        if let Ok(bytes) = object.cast::<PyBytes>() {
            return Ok(Self(bytes.as_bytes().into()));
        }
        let _exit_guard = ExitGuard::new(py);
        py.import("os")?.call_method1("fspath", (object,))?.extract()
    }
}

/// A path in a workspace.
pub struct Path(pub WorkspacePath);

impl Path {
    pub fn root() -> Self {
        Self(WorkspacePath::root())
    }
}

impl<'py> FromPyObject<'_, 'py> for Path {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        WorkspacePath::new(object.extract::<Text>()?.0).map(Self).or_raise(object.py())
    }
}

/// A list argument. It accepts an iterable, a single value, or `None` for an empty list.
pub struct OneOrMany<T>(pub Vec<T>);

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'py, T: FromPyObjectOwned<'py>> FromPyObject<'_, 'py> for OneOrMany<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let _exit_guard = ExitGuard::new(object.py());
        let one = |item: Bound<'py, PyAny>| item.extract::<T>().map_err(Into::into);
        let is_text = object.is_instance_of::<PyString>() || object.is_instance_of::<PyBytes>();
        match object.try_iter() {
            _ if object.is_none() => Ok(Vec::new()),
            Ok(items) if !is_text => items.map(|item| one(item?)).collect(),
            _ => one(object.to_owned()).map(|item| vec![item]),
        }
        .map(Self)
    }
}

/// Converts a `paths` argument that narrows an operation. An empty list is refused, because a
/// request would treat it as all paths.
pub fn path_filter(paths: Option<OneOrMany<Path>>) -> PyResult<Vec<WorkspacePath>> {
    if paths.as_ref().is_some_and(|paths| paths.0.is_empty()) {
        return Err(PyValueError::new_err("paths is empty; for all of them, leave it out"));
    }
    Ok(paths.unwrap_or_default().0.into_iter().map(|path| path.0).collect())
}

/// A `sandfs.Hunk` that was picked.
pub struct Picked(Pick);

impl<'py> FromPyObject<'_, 'py> for Picked {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if !object.is_instance(&class(object.py(), "Hunk")?)? {
            let found = object.get_type().name()?;
            return Err(PyTypeError::new_err(format!("expected a sandfs.Hunk, not {found}")));
        }
        let id = object.getattr("id")?.extract::<String>()?.parse().or_raise(object.py())?;
        Ok(Self(Pick::new(object.getattr("path")?.extract::<Path>()?.0, id)))
    }
}

/// Converts a `hunks` argument, which stands in place of `paths`.
pub fn picks(
    hunks: Option<OneOrMany<Picked>>,
    paths: &[WorkspacePath],
) -> PyResult<Option<Vec<Pick>>> {
    if hunks.is_some() && !paths.is_empty() {
        return Err(PyValueError::new_err("give either paths or hunks"));
    }
    Ok(hunks.map(|hunks| hunks.0.into_iter().map(|hunk| hunk.0).collect()))
}

/// A file's content. It accepts a `str`, which is stored as UTF-8, or any bytes-like object.
#[derive(Default)]
pub struct Data(pub Bytes);

impl<'py> FromPyObject<'_, 'py> for Data {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(bytes) = object.cast::<PyBytes>() {
            return Ok(Self(Bytes::from_owner(PyBackedBytes::from(bytes.to_owned()))));
        }
        if object.is_instance_of::<PyString>() {
            return Ok(Self(object.extract::<Text>()?.0.into()));
        }
        let _exit_guard = ExitGuard::new(object.py());
        match PyMemoryView::from(&object) {
            Ok(view) => view.call_method0("tobytes")?.extract(),
            Err(_) => Err(PyTypeError::new_err(format!(
                "expected bytes or str, not {}",
                object.get_type().name()?
            ))),
        }
    }
}

/// A snapshot's label. It accepts a name, a number, or a `sandfs.Snapshot`.
pub struct Label(pub String);

impl<'py> FromPyObject<'_, 'py> for Label {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let _exit_guard = ExitGuard::new(object.py());
        let label = object.getattr("number").unwrap_or_else(|_| object.to_owned());
        let label =
            label.extract::<u64>().map(|number| number.to_string()).or_else(|_| label.extract());
        label.map(Self).map_err(|_| PyTypeError::new_err("give a snapshot, or its name or number"))
    }
}

/// An absolute host path. A relative argument is resolved against the current folder.
pub struct HostPath(pub PathBuf);

impl<'py> FromPyObject<'_, 'py> for HostPath {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let _exit_guard = ExitGuard::new(object.py());
        let text: OsString =
            object.py().import("os")?.call_method1("fsdecode", (object,))?.extract()?;
        let empty = |_| PyValueError::new_err("the path is empty; the present folder is \".\"");
        std::path::absolute(text).map(Self).map_err(empty)
    }
}

impl From<HostPath> for SourceName {
    fn from(path: HostPath) -> Self {
        Self::Folder(path.0.into())
    }
}

/// Converts a number of seconds above 0 to a duration of at most one year.
pub fn seconds(seconds: f64) -> PyResult<Duration> {
    const YEAR: f64 = 365.0 * 86_400.0;
    let time =
        Duration::try_from_secs_f64(seconds.clamp(0.0, YEAR)).ok().filter(|it| !it.is_zero());
    time.ok_or_else(|| PyValueError::new_err("timeout is a number of seconds above 0"))
}

/// Returns the value that `word` selects from `choices`. `what` names the argument in the error.
pub fn choice<T: Copy>(what: &str, word: &str, choices: &[(&str, T)]) -> PyResult<T> {
    choices.iter().find(|it| it.0 == word).map(|it| it.1).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|it| it.0).collect();
        PyValueError::new_err(format!("{what} is one of {words:?}, not {word:?}"))
    })
}
