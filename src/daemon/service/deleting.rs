//! Keeps a workspace from coming into use between the check for its changes and its deletion.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

/// A lock for each workspace that somebody is deleting, or is making a live directory of.
#[derive(Default)]
pub(crate) struct DeletionLocks(Mutex<HashMap<u64, Weak<RwLock<()>>>>);

impl DeletionLocks {
    fn of(&self, id: u64) -> Arc<RwLock<()>> {
        let mut locks = self.0.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(&id).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(id, Arc::downgrade(&lock));
        lock
    }

    /// Holds off the deletion of a workspace, while a sandbox or a copy directory is made of it.
    pub async fn keep(&self, id: u64) -> OwnedRwLockReadGuard<()> {
        self.of(id).read_owned().await
    }

    /// Waits for those who keep a workspace, and holds off new ones.
    pub(super) async fn claim(&self, id: u64) -> OwnedRwLockWriteGuard<()> {
        self.of(id).write_owned().await
    }
}
