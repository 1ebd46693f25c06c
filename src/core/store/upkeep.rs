//! What the store does by itself: it syncs every second, folds long chains and collects garbage.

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

use super::Keeper;
use crate::{Error, ErrorKind, Result, storage::Chain};

const TICK: Duration = Duration::from_secs(1);
const IDLE_TICKS: u32 = 2;
/// The least garbage that is collected during work, and in a pause.
const BUSY_GARBAGE: u64 = 64 << 20;
const IDLE_GARBAGE: u64 = 128 << 10;

pub(super) struct Upkeep {
    enabled: AtomicBool,
    /// Dropping the sender ends the thread that syncs.
    clock: Mutex<Option<(mpsc::Sender<()>, JoinHandle<()>)>>,
    /// Folds and collects, so that neither delays a sync. It runs only while there is work.
    janitor: Mutex<Option<JoinHandle<()>>>,
    schedule: Mutex<Schedule>,
}

#[derive(Default)]
struct Schedule {
    /// The store's size, and how much had been written when it was measured.
    size: Option<(u64, u64)>,
    /// No collection starts by itself before this, so that they take a small part of the time.
    next_collection: Option<Instant>,
    next_fold: Option<Instant>,
}

fn has_come(time: Option<Instant>) -> bool {
    time.is_none_or(|time| time <= Instant::now())
}

impl Upkeep {
    pub fn new(enabled: bool) -> Self {
        let (clock, janitor, schedule) = Default::default();
        Self { enabled: AtomicBool::new(enabled), clock, janitor, schedule }
    }

    pub fn measured(&self, size: u64, written: u64) {
        self.schedule.lock().size = Some((size, written));
    }
}

impl Keeper {
    pub(super) fn start_clock(self: &Arc<Self>) -> Result<()> {
        if !self.upkeep.enabled.load(Relaxed) {
            return Ok(());
        }
        let (keeper, (stop, stopped)) = (Arc::downgrade(self), mpsc::channel());
        let run = move || {
            let (mut written, mut quiet, mut wait, mut failing) = (0, 0, TICK, false);
            while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout)
                && let Some(keeper) = keeper.upgrade()
            {
                let began = Instant::now();
                keeper.flush_trails();
                let outcome = keeper.storage.sync();
                if let Some(error) = outcome.as_ref().err().filter(|_| !failing) {
                    tracing::error!("cannot sync the store: {error}");
                }
                failing = outcome.is_err();
                let before = std::mem::replace(&mut written, keeper.storage.written());
                quiet = if before == written { quiet + 1 } else { 0 };
                if keeper.is_collection_due(quiet >= IDLE_TICKS) {
                    keeper.call_janitor(true);
                }
                wait = TICK.saturating_sub(began.elapsed());
            }
        };
        let thread = thread::Builder::new().name("sandfs-sync".into()).spawn(run);
        let thread = thread.map_err(|e| Error::new(ErrorKind::Io, format!("no thread: {e}")))?;
        *self.upkeep.clock.lock() = Some((stop, thread));
        Ok(())
    }

    pub(super) fn stop_threads(&self) {
        self.upkeep.enabled.store(false, Relaxed);
        let clock = self.upkeep.clock.lock().take().map(|(_stop, thread)| thread);
        let janitor = self.upkeep.janitor.lock().take();
        clock.into_iter().chain(janitor).for_each(|thread| _ = thread.join());
    }

    /// Notes a change that made at most `garbage` bytes useless.
    pub fn after_write(self: &Arc<Self>, garbage: u64, is_long: bool) {
        if garbage > 0
            && self.storage.churn.fetch_add(garbage, Relaxed) + garbage > BUSY_GARBAGE
            && self.is_collection_due(false)
        {
            self.call_janitor(true);
        } else if is_long && has_come(self.upkeep.schedule.lock().next_fold) {
            self.call_janitor(false);
        }
    }

    fn is_collection_due(&self, is_idle: bool) -> bool {
        let (garbage, ran_out) = (self.storage.churn.load(Relaxed), &self.storage.room.ran_out);
        let mut schedule = self.upkeep.schedule.lock();
        if garbage < IDLE_GARBAGE || !has_come(schedule.next_collection) {
            return false;
        }
        let written = self.storage.written();
        let measure = || (self.storage.size().unwrap_or(0), written);
        let (size, then) = *schedule.size.get_or_insert_with(measure);
        let size = size + written.saturating_sub(then);
        ran_out.load(Relaxed)
            || garbage > BUSY_GARBAGE.max(size / 2)
            || (is_idle && garbage > size / 3)
    }

    fn call_janitor(self: &Arc<Self>, collect: bool) {
        let mut janitor = self.upkeep.janitor.lock();
        if self.upkeep.enabled.load(Relaxed) && janitor.as_ref().is_none_or(JoinHandle::is_finished)
        {
            let keeper = self.clone();
            let work = move || if collect { keeper.collect_unasked() } else { keeper.fold_long() };
            *janitor = thread::Builder::new().name("sandfs-janitor".into()).spawn(work).ok();
        }
    }

    fn collect_unasked(self: &Arc<Self>) {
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
        self.upkeep.schedule.lock().next_collection = Some(Instant::now() + pause);
    }

    fn fold_long(&self) {
        let chains = self.journal().map(|journal| journal.chains()).unwrap_or_default();
        let long = chains.iter().filter(|(_, chain)| chain.is_long());
        for workspace in long.filter_map(|(&id, _)| self.loaded(id)) {
            if let Err(error) = self.fold_if(&workspace, Chain::is_long) {
                tracing::debug!("cannot fold a journal: {error}");
                self.upkeep.schedule.lock().next_fold = Some(Instant::now() + TICK * 10);
            }
        }
    }
}
