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

/// Events that follow each other so closely are taken together, for ten times as long at most.
const LULL: Duration = Duration::from_millis(30);
/// The shortest time between two rescans, and how many times its own length each is left alone.
const RESCAN: Duration = Duration::from_secs(2);
const REST: u32 = 20;

/// Decides when to refresh, and which directories: on file events, and now and then all of them,
/// for what events miss. Only the directories that a workspace has listed are watched.
///
/// Call [`Self::next_refresh`], refresh with its result, pass that to [`Self::refreshed`], and repeat.
pub struct FolderWatch {
    /// `None` where the system gives no events.
    watcher: Option<RecommendedWatcher>,
    events: Receiver<notify::Result<Event>>,
    /// The workspace's directories that each watched one shows as.
    dirs: HashMap<PathBuf, Vec<WorkspacePath>>,
    due: Instant,
    /// When the rescan that is under way began.
    rescan: Option<Instant>,
}

impl Default for FolderWatch {
    fn default() -> Self {
        let (sender, events) = channel();
        let watcher = notify::recommended_watcher(sender).ok();
        Self { watcher, events, dirs: HashMap::new(), due: Instant::now(), rescan: None }
    }
}

impl FolderWatch {
    /// Blocks until there is reason to refresh. The first call asks for a rescan at once.
    pub fn next_refresh(&mut self) -> RefreshOptions {
        let (mut changed, mut until) = (BTreeSet::new(), self.due);
        while let Some(left) = until.checked_duration_since(Instant::now()) {
            match self.events.recv_timeout(if changed.is_empty() { left } else { left.min(LULL) }) {
                Ok(Ok(event)) if event.need_rescan() => self.due = Instant::now(),
                Ok(Ok(event)) if !event.kind.is_access() => {
                    let dirs = event.paths.iter().filter_map(|path| self.dirs.get(path.parent()?));
                    changed.extend(dirs.flatten().cloned());
                }
                Ok(_) => {}
                Err(_) if changed.is_empty() => std::thread::sleep(until - Instant::now()),
                Err(_) => break,
            }
            until =
                until.min(if changed.is_empty() { self.due } else { Instant::now() + LULL * 10 });
        }
        self.rescan = Some(Instant::now()).filter(|now| *now >= self.due);
        let dirs = self.rescan.is_none().then(|| Vec::from_iter(changed));
        RefreshOptions { unattended: true, dirs, verify: false }
    }

    /// Takes the directories to watch from a rescan.
    pub fn refreshed(&mut self, found: &Refreshed) {
        let Some(began) = self.rescan.take() else { return };
        self.due = Instant::now() + RESCAN.max(began.elapsed() * REST);
        let mut dirs = HashMap::<PathBuf, Vec<WorkspacePath>>::new();
        for (dir, address) in &found.dirs {
            dirs.entry(host_path_of(address)).or_default().push(dir.clone());
        }
        let old = std::mem::replace(&mut self.dirs, dirs);
        let Some(watcher) = &mut self.watcher else { return };
        old.keys()
            .filter(|dir| !self.dirs.contains_key(*dir))
            .for_each(|dir| _ = watcher.unwatch(dir));
        // One that the system has no watch left for is still rescanned.
        let is_new = |dir: &&PathBuf| !old.contains_key(*dir) && Path::is_absolute(dir);
        self.dirs
            .keys()
            .filter(is_new)
            .for_each(|dir| _ = watcher.watch(dir, RecursiveMode::NonRecursive));
    }
}
