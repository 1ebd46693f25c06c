//! What Python passes in, checked once.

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
use sandfs_core::WorkspacePath;

use crate::{errors::OrRaise, exit::Pass};

/// A name or a path of any bytes: `str` as `os.fsdecode` gives it, `bytes`, or path-like.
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
        let _pass = Pass::new(py);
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

/// One value or several, or `None` for none.
pub struct Several<T>(pub Vec<T>);

impl<T> Default for Several<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'py, T: FromPyObjectOwned<'py>> FromPyObject<'_, 'py> for Several<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let _pass = Pass::new(object.py());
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

/// The paths to narrow something to. An empty list would be taken for all, so it is refused.
pub fn filter(paths: Option<Several<Path>>) -> PyResult<Vec<WorkspacePath>> {
    if paths.as_ref().is_some_and(|paths| paths.0.is_empty()) {
        return Err(PyValueError::new_err("paths is empty; for all of them, leave it out"));
    }
    Ok(paths.unwrap_or_default().0.into_iter().map(|path| path.0).collect())
}

/// A file's content: text, which is stored as UTF-8, or anything that holds bytes.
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
        let _pass = Pass::new(object.py());
        match PyMemoryView::from(&object) {
            Ok(view) => view.call_method0("tobytes")?.extract(),
            Err(_) => Err(PyTypeError::new_err(format!(
                "expected bytes or str, not {}",
                object.get_type().name()?
            ))),
        }
    }
}

/// A snapshot: its name, its number, or the object that describes it.
pub struct Label(pub String);

impl<'py> FromPyObject<'_, 'py> for Label {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let _pass = Pass::new(object.py());
        let label = object.getattr("number").unwrap_or_else(|_| object.to_owned());
        let label =
            label.extract::<u64>().map(|number| number.to_string()).or_else(|_| label.extract());
        label.map(Self).map_err(|_| PyTypeError::new_err("give a snapshot, or its name or number"))
    }
}

/// A path of this machine, from the present folder.
pub struct HostPath(pub PathBuf);

impl<'py> FromPyObject<'_, 'py> for HostPath {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let _pass = Pass::new(object.py());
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

pub fn seconds(seconds: f64) -> PyResult<Duration> {
    const YEAR: f64 = 365.0 * 86_400.0;
    let time =
        Duration::try_from_secs_f64(seconds.clamp(0.0, YEAR)).ok().filter(|it| !it.is_zero());
    time.ok_or_else(|| PyValueError::new_err("timeout is a number of seconds above 0"))
}

/// The value that goes with `word` among `choices`.
pub fn choice<T: Copy>(what: &str, word: &str, choices: &[(&str, T)]) -> PyResult<T> {
    choices.iter().find(|it| it.0 == word).map(|it| it.1).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|it| it.0).collect();
        PyValueError::new_err(format!("{what} is one of {words:?}, not {word:?}"))
    })
}
