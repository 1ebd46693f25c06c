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
    pub(in crate::daemon::live) fn watch(&self, root: &Path, may_write: bool) -> Watch {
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
        let watcher = may_write.then(start).flatten();
        let has_failed = watcher.is_none().into();
        Watch { _watcher: watcher, root: root.into(), sink, cookies: cookies.into(), has_failed }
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

    fn await_cookie(&self) -> bool {
        let cookies = self.cookies.lock();
        let name = format!("{COOKIE}{:08x}", fastrand::u32(..));
        let path = self.root.join(&name);
        if File::create_new(&path).map(drop).and_then(|()| fs::remove_file(&path)).is_err() {
            return false;
        }
        let has_come =
            std::iter::from_fn(|| cookies.recv_timeout(PATIENCE).ok()).any(|it| it == name);
        if !has_come {
            self.give_up();
        }
        has_come
    }

    /// All that happened between the last call and this one.
    pub(in crate::daemon::live) fn take(&self) -> Events {
        let is_complete = self.is_reliable() && self.await_cookie();
        let mut events = std::mem::take(&mut *self.sink.events.lock());
        events.is_incomplete |= !is_complete;
        events
    }
}
