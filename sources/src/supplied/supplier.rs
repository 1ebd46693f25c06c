//! The contract with the code that answers for a supplied source.

use std::{io, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use sandfs_core::{Name, WorkspacePath};
use serde::{Deserialize, Serialize};

/// Answers the calls of a [`SuppliedSource`](super::SuppliedSource), such as a Python object does.
///
/// It needs no state, and enforces its own time limit. A missing path is
/// [`io::ErrorKind::NotFound`]. A write or a removal that was refused because the file has just
/// changed is [`io::ErrorKind::AlreadyExists`].
#[async_trait]
pub trait Supplier: Send + Sync + 'static {
    /// Carries out one call. Several calls run at once.
    async fn call(&self, call: SupplierCall) -> io::Result<SupplierReply>;
}

/// What a source asks of its [`Supplier`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum SupplierCall {
    /// Asks which optional calls the supplier takes.
    Methods,
    /// Lists a directory.
    List(WorkspacePath),
    /// Reads a whole file.
    Read(WorkspacePath),
    /// Reads from a file at an offset, for a length.
    ReadRange(WorkspacePath, u64, u64),
    /// Makes or replaces a file.
    Write(WorkspacePath, Bytes),
    /// Removes a file.
    Remove(WorkspacePath),
}

/// The result of a [`SupplierCall`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant is named after what it holds")]
pub enum SupplierReply {
    Methods(OptionalMethods),
    Listing(Vec<SuppliedEntry>),
    Content(Bytes),
    Done,
}

/// Which of the optional calls a [`Supplier`] takes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each field is named after its call")]
pub struct OptionalMethods {
    pub read_range: bool,
    pub write: bool,
    pub remove: bool,
}

/// One entry of a [`Supplier`]'s listing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SuppliedEntry {
    /// Its name.
    pub name: Name,
    /// Whether it is a directory. Otherwise it is a regular file.
    pub is_dir: bool,
    /// A file's length, if that is known without reading it.
    pub size: Option<u64>,
    /// Whether a file is executable.
    pub is_executable: bool,
}

/// Makes the calls of a [`Supplier`], and unwraps their replies.
pub(super) struct SupplierClient(pub Arc<dyn Supplier>);

fn wrong_reply<T>() -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::InvalidData, "its supplier replied to another call"))
}

impl SupplierClient {
    pub async fn methods(&self) -> io::Result<OptionalMethods> {
        match self.0.call(SupplierCall::Methods).await? {
            SupplierReply::Methods(methods) => Ok(methods),
            _ => wrong_reply(),
        }
    }

    pub async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<SuppliedEntry>> {
        match self.0.call(SupplierCall::List(dir.clone())).await? {
            SupplierReply::Listing(entries) => Ok(entries),
            _ => wrong_reply(),
        }
    }

    pub async fn content(&self, call: SupplierCall) -> io::Result<Bytes> {
        match self.0.call(call).await? {
            SupplierReply::Content(bytes) => Ok(bytes),
            _ => wrong_reply(),
        }
    }

    pub async fn change(&self, call: SupplierCall) -> io::Result<()> {
        match self.0.call(call).await? {
            SupplierReply::Done => Ok(()),
            _ => wrong_reply(),
        }
    }
}
