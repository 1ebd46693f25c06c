//! Keeps enough of the disk free that removing things still works when it is full.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use super::disk::Disk;
use crate::{ErrorKind, Result};

/// The space that ordinary writes leave free, for removals and garbage collection. On a small disk
/// it is a sixteenth of the disk.
const MARGIN: u64 = 16 << 20;
/// How much may be written before the free space is measured again.
const ALLOWANCE: u64 = 1 << 20;
/// A file that is deleted to free space when another program has filled the margin too.
const RESERVE: &str = "reserve";
const RESERVE_SIZE: usize = 64 << 10;

/// Decides whether a write may go ahead on a disk that is filling up.
pub(crate) struct SpaceBudget {
    disk: Arc<dyn Disk>,
    allowance: AtomicU64,
    /// Whether a write was refused since the last garbage collection.
    pub ran_out: AtomicBool,
    waivers: AtomicU64,
}

/// Lets all writes use the margin until it is dropped.
pub(crate) struct MarginWaiver<'a>(&'a SpaceBudget);

impl Drop for MarginWaiver<'_> {
    fn drop(&mut self) {
        self.0.waivers.fetch_sub(1, Relaxed);
    }
}

impl SpaceBudget {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        Self {
            disk,
            allowance: AtomicU64::new(0),
            ran_out: AtomicBool::new(false),
            waivers: AtomicU64::new(0),
        }
    }

    pub fn waive_margin(&self) -> MarginWaiver<'_> {
        self.waivers.fetch_add(1, Relaxed);
        MarginWaiver(self)
    }

    /// Fails if writing `bytes` would cut into the margin.
    pub fn claim(&self, bytes: u64) -> Result<()> {
        if self.allowance.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).is_ok() {
            return Ok(());
        }
        if self.waivers.load(Relaxed) > 0 {
            return Ok(());
        }
        // If the free space is unknown, the write itself will report a full disk.
        let usable = match self.disk.space() {
            Ok(space) if space.total > 0 => space.free.saturating_sub(MARGIN.min(space.total / 16)),
            _ => u64::MAX,
        };
        let Some(left) = usable.checked_sub(bytes) else {
            self.ran_out.store(true, Relaxed);
            return Err(ErrorKind::NoSpace.into());
        };
        self.allowance.store(left.min(ALLOWANCE), Relaxed);
        Ok(())
    }

    /// Runs `write`. If the disk is full, deletes the reserve file and runs it once more.
    pub fn with_reserve<T>(&self, mut write: impl FnMut() -> Result<T>) -> Result<T> {
        match write() {
            Err(error) if error.kind() == ErrorKind::NoSpace => {
                self.ran_out.store(true, Relaxed);
                self.allowance.store(0, Relaxed);
                if self.disk.remove(RESERVE).is_ok() { write() } else { Err(error) }
            }
            other => other,
        }
    }

    /// Writes the reserve file, if it is missing and there is space for it.
    pub fn restore_reserve(&self) {
        let size = self.disk.open(RESERVE).and_then(|file| file.size());
        if size.ok() != Some(RESERVE_SIZE as u64) && self.claim(RESERVE_SIZE as u64).is_ok() {
            // The bytes are random, because a compressing disk would otherwise set nothing aside.
            let mut filler = vec![0; RESERVE_SIZE];
            let _ = getrandom::fill(&mut filler);
            let _ = self.disk.create(RESERVE).and_then(|file| file.write_at(&[&filler], 0));
        }
    }
}
