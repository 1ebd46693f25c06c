//! Keeps the cache's folder under its limit.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use super::{Cache, SCRATCH};

/// A scratch folder that is older than this was left by a process that was killed.
const MAX_SCRATCH_AGE: Duration = Duration::from_secs(24 * 60 * 60);

/// Returns the disk space that a file of `len` bytes takes.
fn disk_usage(len: u64) -> u64 {
    len.next_multiple_of(4096)
}

/// Returns the time of last use, the disk space and the path of each entry in `dir`.
fn entries(dir: &Path) -> impl Iterator<Item = (SystemTime, u64, PathBuf)> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().filter_map(|entry| {
        let meta = entry.metadata().ok()?;
        Some((meta.modified().ok()?, disk_usage(meta.len()), entry.path()))
    })
}

impl Cache {
    /// Makes room for a new entry of `len` bytes by evicting the least recently used ones.
    ///
    /// It scans the folder only each time this process has written a tenth of the limit, and then
    /// frees room for the next tenth. Each other process that writes at the same time can therefore
    /// exceed the limit by a tenth.
    pub(super) fn make_room(&self, len: u64) {
        let Some(dir) = &self.dir else { return };
        let len = disk_usage(len);
        let mut write_budget = self.write_budget.lock();
        if let Some(left) = write_budget.checked_sub(len) {
            *write_budget = left;
            return;
        }
        *write_budget = self.limit / 10;
        let folders = (0..=u8::MAX).map(|byte| dir.join(format!("{byte:02x}")));
        let mut all: Vec<_> = folders.flat_map(|folder| entries(&folder)).collect();
        let mut needed = all.iter().map(|entry| entry.1).sum::<u64>() + len + *write_budget;
        all.sort_unstable();
        for (_, size, path) in all {
            if needed <= self.limit {
                break;
            }
            let _ = fs::remove_file(path);
            needed -= size;
        }
        for (used, _, path) in entries(&dir.join(SCRATCH)) {
            if used.elapsed().is_ok_and(|age| age > MAX_SCRATCH_AGE) {
                let _ = fs::remove_dir_all(path);
            }
        }
    }
}
