//! Keeps enough of the disk free that removing things still works when it is full.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use super::disk::Disk;
use crate::{ErrorKind, Result};

/// What writes leave free, for removals and collection. On a small disk it is a sixteenth.
const MARGIN: u64 = 16 << 20;
/// How much may be written before the disk is asked again.
const ALLOWANCE: u64 = 1 << 20;
/// A file that is given up when another program has filled the margin too.
const RESERVE: &str = "reserve";
const RESERVE_SIZE: usize = 64 << 10;

pub(crate) struct Room {
    disk: Arc<dyn Disk>,
    allowance: AtomicU64,
    /// Whether a write was refused since the last collection.
    pub ran_out: AtomicBool,
    waivers: AtomicU64,
}

/// Lets all writes use the margin until it is dropped.
pub(crate) struct Waiver<'a>(&'a Room);

impl Drop for Waiver<'_> {
    fn drop(&mut self) {
        self.0.waivers.fetch_sub(1, Relaxed);
    }
}

impl Room {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        Self {
            disk,
            allowance: AtomicU64::new(0),
            ran_out: AtomicBool::new(false),
            waivers: AtomicU64::new(0),
        }
    }

    pub fn waive(&self) -> Waiver<'_> {
        self.waivers.fetch_add(1, Relaxed);
        Waiver(self)
    }

    /// Fails if writing `bytes` would cut into the margin.
    pub fn claim(&self, bytes: u64) -> Result<()> {
        if self.allowance.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).is_ok() {
            return Ok(());
        }
        if self.waivers.load(Relaxed) > 0 {
            return Ok(());
        }
        // A disk that cannot say how full it is will say so when it is written.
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

    /// Runs `write`, and once more without the reserve if the disk is full.
    pub fn insist<T>(&self, mut write: impl FnMut() -> Result<T>) -> Result<T> {
        match write() {
            Err(error) if error.kind() == ErrorKind::NoSpace => {
                self.ran_out.store(true, Relaxed);
                self.allowance.store(0, Relaxed);
                if self.disk.remove(RESERVE).is_ok() { write() } else { Err(error) }
            }
            other => other,
        }
    }

    /// Sets the reserve aside, if it is missing and there is room.
    pub fn restock(&self) {
        let size = self.disk.open(RESERVE).and_then(|file| file.size());
        if size.ok() != Some(RESERVE_SIZE as u64) && self.claim(RESERVE_SIZE as u64).is_ok() {
            // Random, or a disk that compresses would set nothing aside.
            let mut filler = vec![0; RESERVE_SIZE];
            let _ = getrandom::fill(&mut filler);
            let _ = self.disk.create(RESERVE).and_then(|file| file.write_at(&[&filler], 0));
        }
    }
}
