//! Converts the core's errors to Python exceptions.

use std::fmt;

use pyo3::{exceptions::PyValueError, prelude::*};
use sandfs_core::{Error, ErrorKind, Remedy};

use crate::{
    exit::ExitGuard,
    results::{construct, text},
};

/// An exception that a Python source raised, and its message. The message is kept so that it can be
/// shown without the GIL.
#[derive(Debug)]
pub struct SourceFailure(pub PyErr, pub String);

impl fmt::Display for SourceFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.1)
    }
}

impl std::error::Error for SourceFailure {}

/// Returns the name of the error's `errno`, or `None` for an invalid argument.
fn errno(error: &Error) -> Option<&'static str> {
    use ErrorKind::*;
    let is_gone = || error.io_cause().is_some_and(|it| it.kind() == std::io::ErrorKind::NotFound);
    Some(match error.kind() {
        Invalid => return None,
        NotFound => "ENOENT",
        SourceChanged if is_gone() => "ENOENT",
        Exists => "EEXIST",
        NotDir => "ENOTDIR",
        IsDir => "EISDIR",
        NotEmpty => "ENOTEMPTY",
        NameTooLong => "ENAMETOOLONG",
        TooLarge => "EFBIG",
        TooManyLinks => "EMLINK",
        Loop => "ELOOP",
        NotPermitted => "EPERM",
        Denied | Policy => "EACCES",
        Stale | GuardFailed | VersionMismatch { .. } => "ESTALE",
        NoSpace => "ENOSPC",
        Busy => "EBUSY",
        SourceChanged | Source | TimedOut | Damaged | NewerFormat | Io => "EIO",
    })
}

fn exception(py: Python<'_>, error: &Error) -> PyResult<PyErr> {
    let path = error.path().map(|path| text(py, path.as_bytes())).transpose()?;
    let Some(errno) = errno(error) else {
        let Some(path) = path else { return Ok(PyValueError::new_err(error.to_string())) };
        let errno = py.import("errno")?.getattr("EINVAL")?;
        return construct(py, "InvalidOperation", (errno, error.problem(), path))
            .map(PyErr::from_value);
    };
    if let ErrorKind::VersionMismatch { expected, actual } = error.kind() {
        let versions = (path, expected.to_string(), actual.map(|it| it.to_string()));
        return construct(py, "VersionMismatch", versions).map(PyErr::from_value);
    }
    let class = if error.kind() == ErrorKind::TimedOut { "TimeoutError" } else { "OSError" };
    let class = py.import("builtins")?.getattr(class)?;
    let errno = py.import("errno")?.getattr(errno)?;
    Ok(PyErr::from_value(match path {
        Some(path) => class.call1((errno, error.problem(), path))?,
        None => class.call1((errno, error.problem()))?,
    }))
}

/// Rewords the advice in an error, so that it names Python's keywords.
fn remedy_text(remedy: Remedy) -> String {
    let or_else = "pull the file, or name the other paths";
    match remedy {
        Remedy::ReplaceOpenFile => "force=True writes it anyway".into(),
        Remedy::DiscardChanges => "pass force=True to lose them".into(),
        Remedy::ApplyToBranch => format!("apply with branch=NAME, {or_else}"),
        Remedy::ApplyToFolder => format!("apply with to=FOLDER, {or_else}"),
        Remedy::MapFileAtPath => "map it at a path, or use an ArchiveSource".into(),
        Remedy::Publish => "publish it and merge it where its folder is, or pass to=FOLDER".into(),
        Remedy::ExcludeSecrets => {
            "name each in exclude to leave it out, or in allow_secrets".into()
        }
        Remedy::Resend => "publish it again with resend=True from a machine that has it".into(),
        other => other.to_string(),
    }
}

/// Converts an error to an exception. If a Python source caused it, that exception is its
/// `__cause__`.
pub fn to_exception(py: Python<'_>, error: Error) -> PyErr {
    let error = error.word_remedy(remedy_text);
    let _exit_guard = ExitGuard::new(py);
    let error_object = exception(py, &error).unwrap_or_else(|other| other);
    let cause = error.io_cause().and_then(|cause| cause.get_ref()?.downcast_ref::<SourceFailure>());
    if let Some(SourceFailure(cause, _)) = cause {
        error_object.set_cause(py, Some(cause.clone_ref(py)));
    }
    error_object
}

/// Converts the error of a check that runs before a call starts.
pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for sandfs_core::Result<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| to_exception(py, error))
    }
}
