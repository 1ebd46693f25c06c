//! Background maintenance: the store syncs every second, compacts long chains and collects garbage.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::StoreState;
use crate::{
    Error, ErrorKind, Result,
    storage::{Chain, Storage},
};

const TICK: Duration = Duration::from_secs(1);
/// After so many ticks without a write, the store is idle.
const IDLE_TICKS: u32 = 2;
/// The least garbage that is collected while the store is busy.
const BUSY_GARBAGE: u64 = 64 << 20;
/// The least garbage that is collected while the store is idle or full.
const IDLE_GARBAGE: u64 = 128 << 10;
/// The least new content that is searched for duplicates while the store is busy.
const BUSY_CONTENT: u64 = 1 << 30;
/// The least new content that is searched for duplicates while the store is idle or full.
const IDLE_CONTENT: u64 = 16 << 20;

/// The background threads of a store, and their schedule.
pub(super) struct Maintenance {
    enabled: AtomicBool,
    /// The thread that syncs. Dropping the sender ends it.
    sync_thread: Mutex<Option<(mpsc::Sender<()>, JoinHandle<()>)>>,
    /// The thread that compacts and collects, so that neither delays a sync. It runs only while
    /// there is work.
    worker: Mutex<Option<JoinHandle<()>>>,
    schedule: Mutex<Schedule>,
}

#[derive(Default)]
struct Schedule {
    /// The store's size, and how much had been written when it was measured.
    size: Option<(u64, u64)>,
    /// The end of the data heap at the last collection, or when the store was opened.
    collected_to: u64,
    /// No automatic collection starts before this, so that collections take only a small part of
    /// the time.
    next_collection: Option<Instant>,
    next_compaction: Option<Instant>,
}

fn has_come(time: Option<Instant>) -> bool {
    time.is_none_or(|time| time <= Instant::now())
}

impl Maintenance {
    pub fn new(enabled: bool, data_end: u64) -> Self {
        Self {
            enabled: AtomicBool::new(enabled),
            sync_thread: Mutex::default(),
            worker: Mutex::default(),
            schedule: Mutex::new(Schedule { collected_to: data_end, ..Schedule::default() }),
        }
    }

    /// Records that a collection has left the store with `size` bytes.
    pub fn collected(&self, storage: &Storage, size: u64) {
        let mut schedule = self.schedule.lock();
        schedule.size = Some((size, storage.written()));
        schedule.collected_to = storage.data.end();
    }
}

impl StoreState {
    pub(super) fn start_sync_thread(self: &Arc<Self>) -> Result<()> {
        if !self.maintenance.enabled.load(Relaxed) {
            return Ok(());
        }
        let store = Arc::downgrade(self);
        let (stop, stopped) = mpsc::channel();
        let run = move || {
            let mut written = 0;
            let mut quiet = 0;
            let mut wait = TICK;
            let mut failing = false;
            while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout)
                && let Some(store) = store.upgrade()
            {
                let began = Instant::now();
                store.flush_audit_logs();
                let outcome = store.storage.sync();
                if !failing && let Err(error) = &outcome {
                    tracing::error!("cannot sync the store: {error}");
                }
                failing = outcome.is_err();
                let before = std::mem::replace(&mut written, store.storage.written());
                quiet = if before == written { quiet + 1 } else { 0 };
                if store.is_collection_due(quiet >= IDLE_TICKS) {
                    store.start_worker(true);
                }
                wait = TICK.saturating_sub(began.elapsed());
            }
        };
        let thread = thread::Builder::new().name("sandfs-sync".into()).spawn(run);
        let thread = thread.map_err(|e| {
            Error::new(ErrorKind::Io, format!("cannot start the thread that syncs: {e}"))
        })?;
        *self.maintenance.sync_thread.lock() = Some((stop, thread));
        Ok(())
    }

    pub(super) fn stop_threads(&self) {
        self.maintenance.enabled.store(false, Relaxed);
        let sync_thread = self.maintenance.sync_thread.lock().take().map(|(_stop, thread)| thread);
        let worker = self.maintenance.worker.lock().take();
        for thread in sync_thread.into_iter().chain(worker) {
            let _ = thread.join();
        }
    }

    /// Counts the `garbage` bytes of a change, and starts a garbage collection or a compaction if
    /// one is due.
    pub fn after_write(self: &Arc<Self>, garbage: u64, is_long: bool) {
        if garbage > 0
            && self.storage.garbage_bytes.fetch_add(garbage, Relaxed) + garbage > BUSY_GARBAGE
            && self.is_collection_due(false)
        {
            self.start_worker(true);
        } else if is_long && has_come(self.maintenance.schedule.lock().next_compaction) {
            self.start_worker(false);
        }
    }

    /// Starts a collection in a family of unsaved forks, which has no thread that checks whether one
    /// is due, if new content calls for it.
    pub fn after_unsaved_content(self: &Arc<Self>) {
        if self.storage.journal.is_none() && self.is_collection_due(false) {
            self.start_worker(true);
        }
    }

    fn is_collection_due(&self, is_idle: bool) -> bool {
        let garbage = self.storage.garbage_bytes.load(Relaxed);
        let ran_out = &self.storage.space_budget.ran_out;
        let mut schedule = self.maintenance.schedule.lock();
        let new_content = self.storage.data.end().saturating_sub(schedule.collected_to);
        let is_worthwhile = garbage >= IDLE_GARBAGE || new_content >= IDLE_CONTENT;
        if !is_worthwhile || !has_come(schedule.next_collection) {
            return false;
        }
        let written = self.storage.written();
        let measure = || (self.storage.size().unwrap_or(0), written);
        let (size, then) = *schedule.size.get_or_insert_with(measure);
        let size = size + written.saturating_sub(then);
        ran_out.load(Relaxed)
            || garbage > BUSY_GARBAGE.max(size / 2)
            || new_content > BUSY_CONTENT.max(size / 2)
            || (is_idle && garbage > IDLE_GARBAGE.max(size / 3))
            || (is_idle && new_content > IDLE_CONTENT.max(size / 4))
    }

    /// Starts a garbage collection, or with `collect` unset a compaction, unless the worker is
    /// still running.
    fn start_worker(self: &Arc<Self>, collect: bool) {
        let mut worker = self.maintenance.worker.lock();
        if self.maintenance.enabled.load(Relaxed)
            && worker.as_ref().is_none_or(JoinHandle::is_finished)
        {
            let store = self.clone();
            let work =
                move || if collect { store.collect_in_background() } else { store.compact_long() };
            *worker = thread::Builder::new().name("sandfs-janitor".into()).spawn(work).ok();
        }
    }

    fn collect_in_background(self: &Arc<Self>) {
        let began = Instant::now();
        let pause = match self.collect() {
            Ok(sizes) => {
                tracing::debug!(sizes.before, sizes.after, "collected");
                began.elapsed() * 4
            }
            Err(error) => {
                tracing::warn!("{error}");
                Duration::from_secs(60)
            }
        };
        self.maintenance.schedule.lock().next_collection = Some(Instant::now() + pause);
    }

    fn compact_long(&self) {
        let chains = self.journal().map(|journal| journal.chains()).unwrap_or_default();
        let long = chains.iter().filter(|(_, chain)| chain.is_long());
        for workspace in long.filter_map(|(&id, _)| self.loaded(id)) {
            if let Err(error) = self.compact_if(&workspace, Chain::is_long) {
                tracing::debug!("cannot compact a journal: {error}");
                self.maintenance.schedule.lock().next_compaction = Some(Instant::now() + TICK * 10);
            }
        }
    }
}
