//! Lets one task at a time ask a source about a node, so that concurrent misses make one call.

use std::sync::Arc;

use dashmap::DashMap;
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::Ino;

pub(super) struct Gates(DashMap<Ino, Arc<Mutex<()>>>);

pub(super) struct Turn<'a> {
    gates: &'a Gates,
    ino: Ino,
    held: Option<OwnedMutexGuard<()>>,
}

impl Default for Gates {
    fn default() -> Self {
        Self(DashMap::with_shard_amount(4))
    }
}

impl Gates {
    pub async fn enter(&self, ino: Ino) -> Turn<'_> {
        // Made first, so that a task that is cancelled while it waits tidies up too.
        let mut turn = Turn { gates: self, ino, held: None };
        let gate = self.0.entry(ino).or_default().clone();
        turn.held = Some(gate.lock_owned().await);
        turn
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.held = None;
        self.gates.0.remove_if(&self.ino, |_, gate| Arc::strong_count(gate) == 1);
    }
}
