//! File events on macOS and Windows, which watch a whole tree at once and report events late.
//!
//! A cookie file is therefore created and removed before the events are taken. Once its event has
//! arrived, so have all earlier ones.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{Receiver, channel},
    },
    time::Duration,
};

use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::Mutex;
use sandfs_core::WorkspacePath;

use super::{Events, Sink};

const COOKIE_PREFIX: &str = ".sandfs-cookie-";
const COOKIE_TIMEOUT: Duration = Duration::from_secs(2);

/// Creates and removes a cookie file in `dir`, and returns its name.
fn make_cookie(dir: &Path) -> Option<String> {
    let name = format!("{COOKIE_PREFIX}{:08x}", fastrand::u32(..));
    let path = dir.join(&name);
    drop(File::create_new(&path).ok()?);
    fs::remove_file(&path).ok()?;
    Some(name)
}

/// Starts the watches of one process.
#[derive(Default)]
pub(crate) struct Watcher(());

/// The events of one tree.
pub(crate) struct Watch {
    _watcher: Option<RecommendedWatcher>,
    root: PathBuf,
    sink: Arc<Sink>,
    /// The names of the cookies that were seen.
    cookies: Mutex<Receiver<String>>,
    has_failed: AtomicBool,
}

impl Watcher {
    /// Makes a watcher that reports each event as soon as the system does.
    pub fn immediate() -> Self {
        Self(())
    }

    /// Starts to watch a tree. Without `may_write` no cookie can be written, so the watch is
    /// unreliable from the start.
    pub(in crate::mount) fn watch(&self, root: &Path, may_write: bool) -> Watch {
        let sink = Arc::<Sink>::default();
        let (seen, cookies) = channel();
        let top = root.to_owned();
        let to = sink.clone();
        let report = move |event: notify::Result<Event>| {
            let Some(event) = event.ok().filter(|it| !it.need_rescan()) else {
                return to.overflow();
            };
            if event.kind.is_access() {
                return;
            }
            for path in &event.paths {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                let inside = path.strip_prefix(&top).ok().map(WorkspacePath::from_host);
                match inside {
                    _ if name.starts_with(COOKIE_PREFIX) => _ = seen.send(name.into_owned()),
                    Some(Ok(path)) => to.add(path, false),
                    _ => to.overflow(),
                }
            }
        };
        let start = || {
            let mut watcher = notify::recommended_watcher(report).ok()?;
            watcher.watch(root, RecursiveMode::Recursive).ok().map(|()| watcher)
        };
        let watcher = if may_write { start() } else { None };
        let has_failed = watcher.is_none().into();
        let watch = Watch {
            _watcher: watcher,
            root: root.into(),
            sink,
            cookies: cookies.into(),
            has_failed,
        };
        if watch.is_reliable() && !watch.covers_subdirectories() {
            watch.disable();
        }
        watch
    }
}

impl Watch {
    pub(super) fn sink(&self) -> &Sink {
        &self.sink
    }

    /// Does nothing, because the watch covers the whole tree.
    pub fn add_dir(&self, _: &WorkspacePath, _: &Path) {}

    /// Makes every later call of [`Self::take`] ask for a scan.
    pub fn disable(&self) {
        self.has_failed.store(true, Relaxed);
    }

    pub fn is_reliable(&self) -> bool {
        !self.has_failed.load(Relaxed)
    }

    /// Creates a cookie in the root and waits for its event. Returns the other cookies whose events
    /// came first, or `None` if its own did not arrive.
    fn await_cookie(&self) -> Option<Vec<String>> {
        let cookies = self.cookies.lock();
        let name = make_cookie(&self.root)?;
        let mut earlier = Vec::new();
        while let Ok(seen) = cookies.recv_timeout(COOKIE_TIMEOUT) {
            if seen == name {
                return Some(earlier);
            }
            earlier.push(seen);
        }
        self.disable();
        None
    }

    /// Returns whether a subdirectory gives events. Some systems, such as Wine, report nothing from
    /// directories that are older than the watch.
    fn covers_subdirectories(&self) -> bool {
        let entries = fs::read_dir(&self.root).into_iter().flatten().flatten();
        let mut dirs = entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
        let Some(name) = dirs.find_map(|it| make_cookie(&it.path())) else { return true };
        self.await_cookie().is_some_and(|earlier| earlier.contains(&name))
    }

    /// Returns the events since the last call.
    pub(in crate::mount) fn take(&self) -> Events {
        let is_complete = self.is_reliable() && self.await_cookie().is_some();
        let mut events = std::mem::take(&mut *self.sink.events.lock());
        events.is_incomplete |= !is_complete;
        events
    }
}
