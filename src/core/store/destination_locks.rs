//! Lets one apply at a time write to a folder or a bucket, while those to other places go on.

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{Result, probe::SourceProbe};

/// The labels of the sources that applies are writing to.
#[derive(Default)]
pub(crate) struct DestinationLocks {
    held: Mutex<Vec<String>>,
    released: Notify,
}

/// Keeps other applies away from some sources until it is dropped.
pub(crate) struct DestinationLock<'a> {
    locks: &'a DestinationLocks,
    labels: Vec<String>,
}

/// Normalises a label so that it starts with the label of each source that contains it.
fn comparable(label: &str) -> String {
    // Quoting doubles the backslashes of Windows.
    let parts = label.trim_matches('"').split(['/', '\\']).filter(|part| !part.is_empty());
    parts.flat_map(|part| [part, "/"]).collect()
}

impl DestinationLocks {
    /// Waits until no other apply writes to the targets, or to a place inside or around them.
    pub(crate) async fn lock(&self, probe: SourceProbe<'_>) -> Result<DestinationLock<'_>> {
        let mut labels = Vec::new();
        for &root in probe.targets.values() {
            labels.push(comparable(&probe.index.find(root)?.root.label));
        }
        loop {
            let released = self.released.notified();
            if self.try_lock(&labels) {
                return Ok(DestinationLock { locks: self, labels });
            }
            released.await;
        }
    }

    fn try_lock(&self, labels: &[String]) -> bool {
        let mut held = self.held.lock();
        let overlaps = |a: &String| labels.iter().any(|b| a.starts_with(b) || b.starts_with(a));
        if held.iter().any(overlaps) {
            return false;
        }
        held.extend_from_slice(labels);
        true
    }
}

impl Drop for DestinationLock<'_> {
    fn drop(&mut self) {
        self.locks.held.lock().retain(|label| !self.labels.contains(label));
        self.locks.released.notify_waiters();
    }
}
