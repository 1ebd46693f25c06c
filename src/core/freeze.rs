//! The contract with a mutable source that can keep showing a part of itself as it once was.

use std::io;

use async_trait::async_trait;

use crate::{Name, SourceMeta, SourceSpec, WorkspacePath};

/// The most bytes that are copied into the store to freeze a source, or to refresh it.
pub const MAX_FROZEN_BYTES: u64 = 256 << 20;
/// The most files that are copied to freeze a source. The smallest are copied first, and the rest
/// go on following the source.
pub const MAX_FROZEN_FILES: usize = 20_000;

/// How a workspace keeps one entry of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Freeze {
    /// A file follows the source. A directory is listed when it is first used.
    No,
    /// A file is copied into the store. A directory is listed at once.
    Copy,
    /// The source itself keeps this version of the file, for
    /// [`Source::read_listed`](crate::Source::read_listed).
    Retained,
}

/// A mutable source that keeps an unchanging copy of a part of itself, such as a git work tree.
#[async_trait]
pub trait Freezable: Send + Sync {
    /// Returns whether the source shows its own unchanging copy at this path. A refresh does not
    /// merge it.
    fn is_private(&self, path: &WorkspacePath) -> bool;

    /// Returns the [address](crate::Source::address) and the description of the host file that
    /// holds a private path.
    async fn private_file(&self, path: &WorkspacePath) -> io::Result<(Vec<u8>, SourceMeta)>;

    /// Returns the saved form of the same source without its unchanging copy.
    fn unfrozen_spec(&self) -> SourceSpec;

    /// Returns whether files outside the private paths are frozen. Otherwise they follow the
    /// source.
    fn is_frozen(&self) -> bool;

    /// Starts a pass that freezes the source as it is now.
    fn begin(&self) -> Box<dyn FreezePlan>;
}

/// One pass over a [`Freezable`] source.
#[async_trait]
pub trait FreezePlan: Send + Sync {
    /// Decides how to keep each of these entries of the directory `dir`.
    async fn classify(
        &self,
        dir: &WorkspacePath,
        entries: Vec<(Name, SourceMeta)>,
    ) -> io::Result<Vec<Freeze>>;
}
