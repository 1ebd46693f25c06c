//! How far a long operation has come.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

/// Counts the bytes of an operation, for another task to show. Clones share the count.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<[AtomicU64; 2]>);

impl Progress {
    /// Returns the bytes that are done, and all that are known of so far.
    pub fn get(&self) -> (u64, u64) {
        (self.0[0].load(Relaxed), self.0[1].load(Relaxed))
    }

    /// Counts bytes as done.
    pub fn advance(&self, bytes: u64) {
        self.0[0].fetch_add(bytes, Relaxed);
    }

    /// Counts bytes that are still to do.
    pub fn expect(&self, bytes: u64) {
        self.0[1].fetch_add(bytes, Relaxed);
    }
}
