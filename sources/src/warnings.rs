//! What a source has to tell its users, until the workspace takes it.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use sandfs_core::MAX_WARNINGS;

#[derive(Debug, Default)]
pub(crate) struct Warnings(Mutex<BTreeSet<String>>);

impl Warnings {
    pub fn add(&self, text: impl Into<String>) {
        let mut all = self.0.lock();
        if all.len() < MAX_WARNINGS {
            all.insert(text.into());
        }
    }

    pub fn left_out(&self, name: &[u8], why: &str) {
        self.add(format!("left out {}: {why}", sandfs_core::quote(name)));
    }

    pub fn take(&self) -> Vec<String> {
        Vec::from_iter(std::mem::take(&mut *self.0.lock()))
    }
}
