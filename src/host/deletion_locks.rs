//! Keeps a workspace from coming into use between the check for its changes and its deletion.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

/// One lock for each workspace that is being deleted, or is getting a live directory.
#[derive(Default)]
pub(super) struct DeletionLocks(Mutex<HashMap<u64, Weak<RwLock<()>>>>);

impl DeletionLocks {
    fn of(&self, id: u64) -> Arc<RwLock<()>> {
        let mut locks = self.0.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(&id).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(id, Arc::downgrade(&lock));
        lock
    }

    /// Delays the deletion of a workspace while a sandbox or a copy directory is made of it.
    pub async fn lock_for_use(&self, id: u64) -> OwnedRwLockReadGuard<()> {
        self.of(id).read_owned().await
    }

    /// Waits for those who hold [`Self::lock_for_use`], and blocks new ones.
    pub async fn lock_for_deletion(&self, id: u64) -> OwnedRwLockWriteGuard<()> {
        self.of(id).write_owned().await
    }
}
