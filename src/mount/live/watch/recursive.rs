//! File events on macOS and Windows, which watch a whole tree at once and report late.
//!
//! A cookie file is therefore made and removed before the events are taken. Once its event has
//! come, so have all earlier ones.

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

const COOKIE: &str = ".sandfs-cookie-";
const PATIENCE: Duration = Duration::from_secs(2);

/// Makes and removes a cookie in `dir`, and returns its name.
fn make_cookie(dir: &Path) -> Option<String> {
    let name = format!("{COOKIE}{:08x}", fastrand::u32(..));
    let path = dir.join(&name);
    drop(File::create_new(&path).ok()?);
    fs::remove_file(&path).ok()?;
    Some(name)
}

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
    /// A tree in which no cookie may be written gets no events, since they could be late.
    pub(in crate::mount::live) fn watch(&self, root: &Path, may_write: bool) -> Watch {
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
                    _ if name.starts_with(COOKIE) => _ = seen.send(name.into_owned()),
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
            watch.give_up();
        }
        watch
    }
}

impl Watch {
    pub(super) fn sink(&self) -> &Sink {
        &self.sink
    }

    pub fn add_dir(&self, _: &WorkspacePath, _: &Path) {}

    /// Has every later call of [`Self::take`] ask for a scan.
    pub fn give_up(&self) {
        self.has_failed.store(true, Relaxed);
    }

    pub fn is_reliable(&self) -> bool {
        !self.has_failed.load(Relaxed)
    }

    /// Makes a cookie in the root. Returns the other cookies whose events came before its own, or
    /// `None` if that did not come.
    fn await_cookie(&self) -> Option<Vec<String>> {
        let cookies = self.cookies.lock();
        let name = make_cookie(&self.root)?;
        let mut earlier = Vec::new();
        while let Ok(seen) = cookies.recv_timeout(PATIENCE) {
            if seen == name {
                return Some(earlier);
            }
            earlier.push(seen);
        }
        self.give_up();
        None
    }

    /// Some systems, such as Wine, report nothing from directories that are older than the watch.
    fn covers_subdirectories(&self) -> bool {
        let entries = fs::read_dir(&self.root).into_iter().flatten().flatten();
        let mut dirs = entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
        let Some(name) = dirs.find_map(|it| make_cookie(&it.path())) else { return true };
        self.await_cookie().is_some_and(|earlier| earlier.contains(&name))
    }

    /// All that happened between the last call and this one.
    pub(in crate::mount::live) fn take(&self) -> Events {
        let is_complete = self.is_reliable() && self.await_cookie().is_some();
        let mut events = std::mem::take(&mut *self.sink.events.lock());
        events.is_incomplete |= !is_complete;
        events
    }
}
