//! Keeps the cache's folder under its limit.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use super::{Cache, SCRATCH};

/// After so long, what is in the scratch folder belongs to a process that was killed.
const ABANDONED: Duration = Duration::from_secs(24 * 60 * 60);

/// What a file of `len` bytes takes of the disk.
fn footprint(len: u64) -> u64 {
    len.next_multiple_of(4096)
}

fn entries(dir: &Path) -> impl Iterator<Item = (SystemTime, u64, PathBuf)> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().filter_map(|entry| {
        let meta = entry.metadata().ok()?;
        Some((meta.modified().ok()?, footprint(meta.len()), entry.path()))
    })
}

impl Cache {
    /// Measures the folder after each tenth of the limit, and frees the next tenth. Other
    /// processes that write at the same time can so pass the limit by a tenth each.
    pub(super) fn make_room(&self, len: u64) {
        let (Some(dir), len) = (&self.dir, footprint(len)) else { return };
        let mut allowance = self.allowance.lock();
        if let Some(left) = allowance.checked_sub(len) {
            *allowance = left;
            return;
        }
        *allowance = self.limit / 10;
        let folders = (0..=u8::MAX).map(|byte| dir.join(format!("{byte:02x}")));
        let mut all: Vec<_> = folders.flat_map(|folder| entries(&folder)).collect();
        let mut wanted = all.iter().map(|entry| entry.1).sum::<u64>() + len + *allowance;
        all.sort_unstable();
        for (_, size, path) in all {
            if wanted <= self.limit {
                break;
            }
            let _ = fs::remove_file(path);
            wanted -= size;
        }
        for (used, _, path) in entries(&dir.join(SCRATCH)) {
            if used.elapsed().is_ok_and(|age| age > ABANDONED) {
                let _ = fs::remove_dir_all(path);
            }
        }
    }
}
