//! A lock for each entry, so that concurrent cache misses make only one call to the source.

use std::sync::Arc;

use dashmap::DashMap;
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::Ino;

/// The locks of the entries that are being fetched. An unused lock is removed.
pub(super) struct EntryLocks(DashMap<Ino, Arc<Mutex<()>>>);

/// Holds the lock of one entry until it is dropped.
pub(super) struct EntryLock<'a> {
    entry_locks: &'a EntryLocks,
    ino: Ino,
    held: Option<OwnedMutexGuard<()>>,
}

impl Default for EntryLocks {
    fn default() -> Self {
        Self(DashMap::with_shard_amount(4))
    }
}

impl EntryLocks {
    pub async fn enter(&self, ino: Ino) -> EntryLock<'_> {
        // This is made first, so that a task which is cancelled while it waits tidies up too.
        let mut entry_lock = EntryLock { entry_locks: self, ino, held: None };
        let lock = self.0.entry(ino).or_default().clone();
        entry_lock.held = Some(lock.lock_owned().await);
        entry_lock
    }
}

impl Drop for EntryLock<'_> {
    fn drop(&mut self) {
        self.held = None;
        self.entry_locks.0.remove_if(&self.ino, |_, lock| Arc::strong_count(lock) == 1);
    }
}
