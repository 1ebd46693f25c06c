//! Collects a source's warnings until the workspace takes them.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use sandfs_core::MAX_WARNINGS;

/// A set of at most [`MAX_WARNINGS`] distinct messages.
#[derive(Debug, Default)]
pub(crate) struct Warnings(Mutex<BTreeSet<String>>);

impl Warnings {
    pub fn add(&self, text: impl Into<String>) {
        let mut all = self.0.lock();
        if all.len() < MAX_WARNINGS {
            all.insert(text.into());
        }
    }

    /// Warns that the entry `name` does not appear in the source, and says why.
    pub fn left_out(&self, name: &[u8], why: &str) {
        self.add(format!("left out {}: {why}", sandfs_core::quote(name)));
    }

    pub fn take(&self) -> Vec<String> {
        Vec::from_iter(std::mem::take(&mut *self.0.lock()))
    }
}
