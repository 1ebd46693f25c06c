//! The contract for merging files whose lines conflict, or that have no lines.

use std::{pin::Pin, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;

use crate::{Result, Source, WorkspacePath};

/// A path of a workspace, with the source that is mapped there.
#[derive(Clone)]
#[non_exhaustive]
pub struct FileLocation {
    /// The path in the workspace.
    pub path: WorkspacePath,
    /// The source and the path in it. The source need not have a file there.
    pub source: Option<(Arc<dyn Source>, WorkspacePath)>,
}

/// Reads the common ancestor, our side and their side of a file when it is awaited. It gives `None`
/// if one of them is too large, or can no longer be read.
pub type Versions<'a> = Pin<Box<dyn Future<Output = Result<Option<[Bytes; 3]>>> + Send + 'a>>;

/// Merges a file that both sides changed, after a merge by lines has failed. See
/// [`Workspace::with_file_merger`](crate::Workspace::with_file_merger).
///
/// An operation that plans again asks again, so an implementation must have no lasting effect.
#[async_trait]
pub trait FileMerger: Send + Sync + 'static {
    /// Returns the size of the largest version that is to be read.
    fn max_size(&self) -> u64;

    /// Returns content that has the edits of both sides, or `None` if they conflict.
    async fn merge(&self, file: FileLocation, versions: Versions<'_>) -> Result<Option<Bytes>>;
}
