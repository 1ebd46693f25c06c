//! What a folder source may assume about the places on this machine that it reads.

use std::path::Path;

/// What lies at a host path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathClass {
    /// Not to be touched, such as a mount that this process serves. Listings leave it out, and
    /// no system call is made on it.
    Skipped,
    /// A local disk. What the kernel has cached is read without a change of thread.
    Local,
    /// Anything else. Every call may block.
    Unknown,
}

/// Tells a folder source what lies where.
pub trait PathClassifier: Send + Sync + 'static {
    /// What lies at an absolute path without symlinks. All that is under a skipped path is
    /// skipped too. Asked once for each call and each listed entry, so it must not block.
    fn at(&self, canonical_host_path: &Path) -> PathClass;
}

/// The terrain of a process that serves no mounts: [`PathClass::Unknown`] everywhere.
#[derive(Clone, Copy, Debug, Default)]
pub struct NullClassifier;

impl PathClassifier for NullClassifier {
    fn at(&self, _: &Path) -> PathClass {
        PathClass::Unknown
    }
}
