//! The parts of [`Source`](sandfs_core::Source)'s contract that every source keeps in the same way.

use std::{io, ops::Range};

use sandfs_core::{Kind, SourceSpec, WorkspacePath};
use serde::{Serialize, de::DeserializeOwned};

pub(crate) fn failure(path: &WorkspacePath, kind: io::ErrorKind) -> io::Error {
    io::Error::new(kind, format!("{path}: {kind}"))
}

pub(crate) fn missing(path: &WorkspacePath) -> io::Error {
    failure(path, io::ErrorKind::NotFound)
}

/// Fails unless a path of this kind can be read.
pub(crate) fn check_file(path: &WorkspacePath, kind: Kind) -> io::Result<()> {
    match kind {
        Kind::File => Ok(()),
        Kind::Dir => Err(failure(path, io::ErrorKind::IsADirectory)),
        _ => Err(failure(path, io::ErrorKind::InvalidInput)),
    }
}

pub(crate) fn check_dir(path: &WorkspacePath, kind: Kind) -> io::Result<()> {
    if kind == Kind::Dir { Ok(()) } else { Err(failure(path, io::ErrorKind::NotADirectory)) }
}

/// The part of a file of `size` bytes that a read asks for.
pub(crate) fn span(size: u64, offset: u64, len: usize) -> Range<u64> {
    offset.min(size)..offset.saturating_add(len as u64).min(size)
}

pub(crate) fn save(kind: &str, saved: &impl Serialize) -> Option<SourceSpec> {
    Some(SourceSpec { kind: kind.into(), data: postcard::to_stdvec(saved).ok()?.into() })
}

pub(crate) fn restore<T: DeserializeOwned>(spec: &SourceSpec) -> io::Result<T> {
    postcard::from_bytes(&spec.data).map_err(|cause| {
        let message = format!("the saved {} source cannot be read: {cause}", spec.kind);
        io::Error::new(io::ErrorKind::InvalidData, message)
    })
}

/// Runs work that waits on a thread that may block.
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(io::Error::other)?
}

/// An error and its causes as text, under a kind that does not say that a path is gone.
pub(crate) fn trouble(error: impl std::error::Error) -> io::Error {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |it| it.source()).map(|it| it.to_string()) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    io::Error::other(text)
}
