//! Watches a tree for file events, and reports them as a set of changed paths.

#[cfg_attr(target_os = "linux", path = "inotify.rs")]
#[cfg_attr(not(target_os = "linux"), path = "recursive.rs")]
mod backend;

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use sandfs_core::WorkspacePath;
use tokio::sync::Notify;

pub(super) use self::backend::{Watch, Watcher};

/// Beyond this many paths, a scan costs little more than looking at each.
const MAX_PATHS: usize = 500_000;

/// The events in a tree since they were last taken.
#[derive(Default)]
pub(super) struct Events {
    /// The changed paths. The flag is set if a writer closed the file, which is the only event that
    /// a write to mapped memory causes.
    pub paths: BTreeMap<WorkspacePath, bool>,
    /// Whether events were lost, so that the whole tree must be scanned.
    pub is_incomplete: bool,
}

/// Collects the events of one tree.
#[derive(Default)]
struct Sink {
    events: Mutex<Events>,
    /// The tasks to wake at each event.
    listeners: Mutex<Vec<std::sync::Weak<Notify>>>,
}

impl Sink {
    fn add(&self, path: WorkspacePath, was_written: bool) {
        let mut events = self.events.lock();
        *events.paths.entry(path).or_default() |= was_written;
        if events.paths.len() > MAX_PATHS {
            *events = Events { is_incomplete: true, ..Events::default() };
        }
        drop(events);
        self.wake();
    }

    /// Records that events were lost.
    fn overflow(&self) {
        self.events.lock().is_incomplete = true;
        self.wake();
    }

    fn wake(&self) {
        self.listeners.lock().retain(|listener| {
            let Some(listener) = listener.upgrade() else { return false };
            listener.notify_one();
            true
        });
    }
}

impl Watch {
    /// Notifies `listener` at each event, for as long as it exists.
    pub fn subscribe(&self, listener: &Arc<Notify>) {
        self.sink().listeners.lock().push(Arc::downgrade(listener));
    }
}
