//! Keeps an up-to-date view of the mount table, and classifies host paths by it.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use parking_lot::{Mutex, RwLock};
use sandfs_core::{Result, os_str};
use sandfs_sources::{PathClass, PathClassifier};

use super::{
    MountTable,
    os::{ChangeDetector, rows},
};
use crate::{
    mount::copy_records,
    platform::{Home, cannot},
};

/// The local file systems, which can report without blocking whether data is cached.
const LOCAL_FILE_SYSTEMS: [&str; 8] =
    ["ext4", "xfs", "btrfs", "f2fs", "bcachefs", "zfs", "tmpfs", "overlay"];

/// The current mounts of one NFS server. As a [`PathClassifier`] it makes sources skip the home,
/// those mounts and the copy directories.
pub(crate) struct MountWatch {
    home: Home,
    /// Returns the addresses of the server.
    addresses: Box<dyn Fn() -> Vec<SocketAddr> + Send + Sync>,
    table: RwLock<Arc<MountTable>>,
    /// The class of every mount point, of the home, and of each copy directory.
    classes: RwLock<HashMap<OsString, PathClass, foldhash::fast::RandomState>>,
    /// No path in `classes` is longer than this.
    longest: AtomicUsize,
    /// The copy directories, which sources skip as they do mounts.
    copies: Mutex<HashSet<PathBuf>>,
    /// Detects changes to the table. Its lock is held while the table is reloaded.
    detector: Mutex<ChangeDetector>,
    on_change: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

fn open_detector() -> Result<ChangeDetector> {
    ChangeDetector::new().map_err(cannot("watch the table of mounts"))
}

impl MountWatch {
    /// Makes a watch for the mounts of the home's daemon.
    pub fn new(home: &Home) -> Result<Arc<Self>> {
        let served = home.clone();
        Self::for_addresses(home, move || served.addresses())
    }

    /// Makes a watch for the mounts of a server at `addresses`.
    pub fn for_addresses(
        home: &Home,
        addresses: impl Fn() -> Vec<SocketAddr> + Send + Sync + 'static,
    ) -> Result<Arc<Self>> {
        let detector = open_detector()?.into();
        let watch = Self {
            home: home.clone(),
            addresses: Box::new(addresses),
            table: RwLock::default(),
            classes: RwLock::default(),
            longest: AtomicUsize::new(0),
            copies: Mutex::new(
                copy_records::read_all(home)
                    .iter()
                    .filter(|it| !it.is_lost)
                    .map(|it| it.dir().into())
                    .collect(),
            ),
            detector,
            on_change: OnceLock::new(),
        };
        watch.reload()?;
        Ok(Arc::new(watch))
    }

    /// Starts a thread that keeps the table current, and calls `on_change` when the server's mounts
    /// change.
    pub fn start(self: &Arc<Self>, on_change: impl Fn() + Send + Sync + 'static) -> Result<()> {
        let _ = self.on_change.set(Box::new(on_change));
        let watch = self.clone();
        // The thread waits on a second detector, so that it holds no lock meanwhile.
        let wakeup = open_detector()?;
        let run = move || {
            loop {
                watch.reload_if_changed();
                wakeup.has_changed(true);
            }
        };
        let thread = std::thread::Builder::new().name("sandfs-mounts".into()).spawn(run);
        thread.map(drop).map_err(cannot("start a thread"))
    }

    /// Reloads the table if anything was mounted or unmounted since it was last read.
    pub fn reload_if_changed(&self) {
        let detector = self.detector.lock();
        if detector.has_changed(false)
            && let Err(error) = self.reload()
        {
            tracing::warn!("{error}");
        }
    }

    fn reload(&self) -> Result<()> {
        let rows = rows()?;
        let table = Arc::new(MountTable::from_rows(&rows, &(self.addresses)()));
        let class_of = |kind: &str| {
            if LOCAL_FILE_SYSTEMS.contains(&kind) { PathClass::Local } else { PathClass::Unknown }
        };
        let copies = self.copies.lock().clone();
        let own = table.mounts.iter().map(|mount| &*mount.dir).chain([self.home.dir()]);
        let own = own.chain(copies.iter().map(PathBuf::as_path));
        let classes: HashMap<OsString, _, _> =
            (rows.iter().map(|row| (row.dir.clone().into(), class_of(&row.kind))))
                .chain(own.map(|dir| (dir.into(), PathClass::Skipped)))
                .collect();
        self.longest.fetch_max(classes.keys().map(|it| it.len()).max().unwrap_or(0), Relaxed);
        *self.classes.write() = classes;
        let old = std::mem::replace(&mut *self.table.write(), table.clone());
        if old != table
            && let Some(on_change) = self.on_change.get()
        {
            on_change();
        }
        Ok(())
    }

    /// Makes sources skip a copy directory, or show it again. Returns whether that changed
    /// anything.
    pub fn set_skipped(&self, dir: &Path, is_skipped: bool) -> bool {
        let _lock = self.detector.lock();
        let is_change = match is_skipped {
            true => self.copies.lock().insert(dir.into()),
            false => self.copies.lock().remove(dir),
        };
        self.reload().unwrap_or_else(|error| tracing::warn!("{error}"));
        is_change
    }

    /// Returns the home's mounts and copy directories.
    pub fn own_dirs(&self) -> Vec<PathBuf> {
        self.table()
            .mounts
            .iter()
            .map(|it| it.dir.clone())
            .chain(self.copies.lock().clone())
            .collect()
    }

    /// Returns a mount point of any file system, or the home, if one lies strictly inside `dir`.
    pub fn mount_under(&self, dir: &Path) -> Option<PathBuf> {
        let copies = self.copies.lock().clone();
        let classes = self.classes.read();
        let inner = classes.keys().map(Path::new).filter(|it| it.starts_with(dir) && *it != dir);
        inner.filter(|it| !copies.contains(*it)).min().map(Into::into)
    }

    /// Returns whether every write under `dir` causes a file event. On a network file system,
    /// writes by other machines do not.
    pub fn has_events(&self, dir: &Path) -> bool {
        let classes = self.classes.read();
        let mut above = dir.ancestors().filter_map(|it| classes.get(it.as_os_str()));
        !cfg!(target_os = "linux")
            || above.find(|it| **it != PathClass::Skipped) != Some(&PathClass::Unknown)
    }

    pub fn table(&self) -> Arc<MountTable> {
        self.table.read().clone()
    }
}

impl PathClassifier for MountWatch {
    fn at(&self, path: &Path) -> PathClass {
        let classes = self.classes.read();
        // Hashing every ancestor of a deep path would cost the square of its length.
        let bytes = path.as_os_str().as_encoded_bytes();
        let start = os_str(&bytes[..bytes.len().min(self.longest.load(Relaxed) + 1)]);
        let path = if bytes.len() > start.len() { Path::new(&start) } else { path };
        let above = path.ancestors().filter_map(|dir| classes.get(dir.as_os_str()).copied());
        let nearest_unless_skipped = |near, far| if far == PathClass::Skipped { far } else { near };
        above.reduce(nearest_unless_skipped).unwrap_or(PathClass::Unknown)
    }
}
