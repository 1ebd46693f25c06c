//! File events on Linux. All trees of a [`Watcher`] share one inotify instance, since a user may have only 128.
//!
//! The kernel queues an event before the call that caused it returns. Reading the queue to its end
//! therefore gives every earlier change, and no cookie file is needed.

use std::{
    collections::HashMap,
    mem::MaybeUninit,
    os::fd::OwnedFd,
    path::Path,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use rustix::{
    fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
    io::Errno,
};
use sandfs_core::{Name, WorkspacePath};
use tokio::io::{Interest, unix::AsyncFd};

use super::{Events, Sink};

/// For each watch descriptor, the trees that contain its directory, with the directory's path in
/// each.
type Subscribers = HashMap<i32, Vec<(Arc<Sink>, WorkspacePath)>>;

/// An inotify instance.
struct Instance {
    fd: Arc<OwnedFd>,
    subscribers: Mutex<Subscribers>,
}

/// Starts the watches of one process.
#[derive(Default)]
pub(crate) struct Watcher {
    /// The instance, which is opened at first use. It is `None` if the kernel refused one.
    instance: OnceLock<Option<Arc<Instance>>>,
    is_immediate: bool,
}

impl Instance {
    /// Opens an instance, and starts a task that reads its events as they arrive.
    #[allow(unsafe_code, reason = "tokio cannot tell that a descriptor stays open")]
    fn open(is_immediate: bool) -> Option<Arc<Self>> {
        let fd = Arc::new(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?);
        // SAFETY: the value owns its descriptor, which therefore stays open and the same.
        let readable =
            unsafe { AsyncFd::register_with_interest(fd.clone(), Interest::READABLE) }.ok()?;
        let instance = Arc::new(Self { fd, subscribers: Mutex::default() });
        let weak = Arc::downgrade(&instance);
        tokio::spawn(async move {
            while let Ok(mut ready) = readable.readable().await {
                ready.clear_ready();
                let Some(instance) = weak.upgrade() else { return };
                instance.drain();
                drop(instance);
                // The kernel merges equal events in its queue, so a pause makes a busy writer
                // cheaper.
                if !is_immediate {
                    tokio::time::sleep(std::time::Duration::from_millis(5)).await;
                }
            }
        });
        Some(instance)
    }

    /// Reads all queued events, and passes each to the trees that it concerns.
    fn drain(&self) {
        let mut subscribers = self.subscribers.lock();
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(&*self.fd, &mut buffer);
        loop {
            let event = match reader.next() {
                Ok(event) => event,
                Err(Errno::INTR) => continue,
                Err(_) => return,
            };
            let flags = event.events();
            if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
                subscribers.values().flatten().for_each(|(sink, _)| sink.overflow());
            } else if flags.contains(ReadFlags::IGNORED) {
                subscribers.remove(&event.wd());
            }
            let name = event.file_name().and_then(|name| Name::new(name.to_bytes()).ok());
            for (sink, dir) in subscribers.get(&event.wd()).into_iter().flatten() {
                match &name {
                    Some(name) => sink.add(dir.join(name), flags.contains(ReadFlags::CLOSE_WRITE)),
                    // An event of any other directory itself is also reported by its parent.
                    None if dir.is_root() => sink.add(dir.clone(), false),
                    None => {}
                }
            }
        }
    }
}

/// The events of one tree. Each of its directories must be [added](Self::add_dir).
pub(crate) struct Watch {
    instance: Option<Arc<Instance>>,
    sink: Arc<Sink>,
    has_failed: AtomicBool,
}

impl Watcher {
    /// Makes a watcher that reports each event at once, which costs more beside a busy writer.
    pub fn immediate() -> Self {
        Self { is_immediate: true, ..Self::default() }
    }

    pub(in crate::mount) fn watch(&self, _root: &Path, _may_write: bool) -> Watch {
        let instance = self.instance.get_or_init(|| Instance::open(self.is_immediate)).clone();
        Watch { has_failed: instance.is_none().into(), instance, sink: Arc::default() }
    }
}

impl Watch {
    pub(super) fn sink(&self) -> &Sink {
        &self.sink
    }

    /// Reports the directory's entries from now on. Call it before listing them.
    pub fn add_dir(&self, path: &WorkspacePath, host: &Path) {
        if !self.is_reliable() {
            return;
        }
        let Some(instance) = &self.instance else { return };
        let changes = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE;
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let own = WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF;
        let how = WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW | WatchFlags::EXCL_UNLINK;
        let mut subscribers = instance.subscribers.lock();
        match inotify::add_watch(&*instance.fd, host, changes | names | own | how) {
            Ok(number) => {
                let trees = subscribers.entry(number).or_default();
                trees.retain(|(sink, _)| !Arc::ptr_eq(sink, &self.sink));
                trees.push((self.sink.clone(), path.clone()));
            }
            // A directory that is gone or unreadable needs no watch. Its parent reports when that
            // changes.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => {}
            Err(cause) => {
                tracing::warn!("no file events ({cause}); raise fs.inotify.max_user_watches");
                drop(subscribers);
                self.disable();
            }
        }
    }

    /// Stops watching. Every later call of [`Self::take`] asks for a scan.
    pub fn disable(&self) {
        self.has_failed.store(true, Relaxed);
        let Some(instance) = &self.instance else { return };
        instance.subscribers.lock().retain(|&number, trees| {
            trees.retain(|(sink, _)| !Arc::ptr_eq(sink, &self.sink));
            if trees.is_empty() {
                let _ = inotify::remove_watch(&*instance.fd, number);
            }
            !trees.is_empty()
        });
    }

    /// Returns whether every change causes an event.
    pub fn is_reliable(&self) -> bool {
        !self.has_failed.load(Relaxed)
    }

    /// Returns the events since the last call.
    pub(in crate::mount) fn take(&self) -> Events {
        if let Some(instance) = &self.instance {
            instance.drain();
        }
        let mut events = std::mem::take(&mut *self.sink.events.lock());
        events.is_incomplete |= !self.is_reliable();
        events
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.disable();
    }
}
