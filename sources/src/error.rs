//! Builds the errors that all sources report in the same way.

use std::io;

use sandfs_core::{Error, ErrorKind, Kind, WorkspacePath};

/// Returns an error of this kind whose message names the path.
pub(crate) fn path_error(path: &WorkspacePath, kind: io::ErrorKind) -> io::Error {
    io::Error::new(kind, format!("{path}: {kind}"))
}

pub(crate) fn not_found(path: &WorkspacePath) -> io::Error {
    path_error(path, io::ErrorKind::NotFound)
}

/// Fails unless `kind` is that of a regular file, the only kind that can be read.
pub(crate) fn check_file(path: &WorkspacePath, kind: Kind) -> io::Result<()> {
    match kind {
        Kind::File => Ok(()),
        Kind::Dir => Err(path_error(path, io::ErrorKind::IsADirectory)),
        _ => Err(path_error(path, io::ErrorKind::InvalidInput)),
    }
}

/// Fails unless `kind` is that of a directory.
pub(crate) fn check_dir(path: &WorkspacePath, kind: Kind) -> io::Result<()> {
    if kind == Kind::Dir { Ok(()) } else { Err(path_error(path, io::ErrorKind::NotADirectory)) }
}

/// Flattens an error and its causes into one message of kind [`io::ErrorKind::Other`].
///
/// The original kind is dropped on purpose. A workspace would take `NotFound` to mean that the path
/// which it asked for is gone.
pub(crate) fn other_error(error: impl std::error::Error) -> io::Error {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |it| it.source()).map(|it| it.to_string()) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    io::Error::other(text)
}

/// Converts an I/O error into a workspace error of kind [`ErrorKind::Source`].
pub(crate) fn source_error(cause: io::Error) -> Error {
    Error::new(ErrorKind::Source, cause.to_string())
}
