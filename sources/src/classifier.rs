//! Classifies host paths, so that a source knows which it may touch and which may block.

use std::path::Path;

/// The kind of filesystem at a host path, as a [`PathClassifier`] reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathClass {
    /// A path that must not be touched, such as a mount that this process serves. Listings leave it
    /// out, and no system call is made on it.
    Skipped,
    /// A local disk. Data in the kernel's cache is read on the calling thread.
    Local,
    /// Anything else. Every call may block.
    Unknown,
}

/// Tells sources which [`PathClass`] each host path has.
pub trait PathClassifier: Send + Sync + 'static {
    /// Classifies an absolute path without symlinks. Everything under a skipped path must be
    /// skipped too.
    ///
    /// It is called once for each source operation and each listed entry, so it must not block.
    fn at(&self, canonical_host_path: &Path) -> PathClass;
}

/// The classifier for a process that serves no mounts. Every path is [`PathClass::Unknown`].
#[derive(Clone, Copy, Debug, Default)]
pub struct NullClassifier;

impl PathClassifier for NullClassifier {
    fn at(&self, _: &Path) -> PathClass {
        PathClass::Unknown
    }
}
