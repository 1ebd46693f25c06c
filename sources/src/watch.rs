//! Tells which folders of a workspace's sources may have changed.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::mpsc::{Receiver, channel},
    time::{Duration, Instant},
};

use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};
use sandfs_core::{RefreshOptions, Refreshed, WorkspacePath};

use crate::folder::host_path_of;

/// Events that are less than this apart go into one refresh. They delay it by at most ten times
/// this long.
const DEBOUNCE: Duration = Duration::from_millis(30);
/// The shortest pause between two full rescans.
const MIN_RESCAN_PAUSE: Duration = Duration::from_secs(2);
/// The pause after a rescan is at least this many times as long as the rescan took.
const RESCAN_PAUSE_FACTOR: u32 = 20;

/// Decides when to refresh a workspace, and which of its directories.
///
/// It asks for a partial refresh on file events, and now and then for a full rescan, which finds
/// what events miss. Only the directories that a workspace has listed are watched.
///
/// Call [`Self::next_refresh`], refresh with its result, pass the outcome to [`Self::refreshed`],
/// and repeat.
pub struct FolderWatch {
    /// `None` where the system gives no events.
    watcher: Option<RecommendedWatcher>,
    events: Receiver<notify::Result<Event>>,
    /// For each watched host directory, the workspace paths at which it is mapped.
    dirs: HashMap<PathBuf, Vec<WorkspacePath>>,
    /// When the next rescan is due.
    rescan_due: Instant,
    /// When the rescan that is under way began.
    rescan_start: Option<Instant>,
}

impl Default for FolderWatch {
    fn default() -> Self {
        let (sender, events) = channel();
        let watcher = notify::recommended_watcher(sender).ok();
        Self {
            watcher,
            events,
            dirs: HashMap::new(),
            rescan_due: Instant::now(),
            rescan_start: None,
        }
    }
}

impl FolderWatch {
    /// Blocks until there is reason to refresh. The first call asks for a rescan at once.
    pub fn next_refresh(&mut self) -> RefreshOptions {
        let mut changed = BTreeSet::new();
        let mut deadline = self.rescan_due;
        while let Some(remaining) = deadline.checked_duration_since(Instant::now()) {
            match self.events.recv_timeout(if changed.is_empty() {
                remaining
            } else {
                remaining.min(DEBOUNCE)
            }) {
                Ok(Ok(event)) if event.need_rescan() => self.rescan_due = Instant::now(),
                Ok(Ok(event)) if !event.kind.is_access() => {
                    let dirs = event.paths.iter().filter_map(|path| self.dirs.get(path.parent()?));
                    changed.extend(dirs.flatten().cloned());
                }
                Ok(_) => {}
                Err(_) if changed.is_empty() => std::thread::sleep(deadline - Instant::now()),
                Err(_) => break,
            }
            deadline = deadline.min(if changed.is_empty() {
                self.rescan_due
            } else {
                Instant::now() + DEBOUNCE * 10
            });
        }
        let now = Instant::now();
        self.rescan_start = (now >= self.rescan_due).then_some(now);
        let dirs = self.rescan_start.is_none().then(|| Vec::from_iter(changed));
        RefreshOptions { unattended: true, dirs, verify: false }
    }

    /// Updates the set of watched directories from the outcome of a rescan. The outcome of a
    /// partial refresh is ignored.
    pub fn refreshed(&mut self, found: &Refreshed) {
        let Some(began) = self.rescan_start.take() else { return };
        self.rescan_due =
            Instant::now() + MIN_RESCAN_PAUSE.max(began.elapsed() * RESCAN_PAUSE_FACTOR);
        let mut dirs = HashMap::<PathBuf, Vec<WorkspacePath>>::new();
        for (dir, address) in &found.dirs {
            dirs.entry(host_path_of(address)).or_default().push(dir.clone());
        }
        let old = std::mem::replace(&mut self.dirs, dirs);
        let Some(watcher) = &mut self.watcher else { return };
        for dir in old.keys().filter(|dir| !self.dirs.contains_key(*dir)) {
            let _ = watcher.unwatch(dir);
        }
        // A directory that exceeds the system's limit on watches is still covered by rescans.
        let is_new = |dir: &&PathBuf| !old.contains_key(*dir) && Path::is_absolute(dir);
        for dir in self.dirs.keys().filter(is_new) {
            let _ = watcher.watch(dir, RecursiveMode::NonRecursive);
        }
    }
}
