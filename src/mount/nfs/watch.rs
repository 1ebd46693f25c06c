//! The serving process's view of the table of mounts, which it keeps current.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use parking_lot::{Mutex, RwLock};
use sandfs_core::Result;
use sandfs_sources::{PathClass, PathClassifier};

use super::{
    MountTable,
    os::{Probe, rows},
};
use crate::{
    mount::live::copies,
    platform::{Home, cannot},
};

/// File systems that can say at once whether they have something at hand.
const LOCAL: [&str; 8] = ["ext4", "xfs", "btrfs", "f2fs", "bcachefs", "zfs", "tmpfs", "overlay"];

pub(crate) struct MountWatch {
    home: Home,
    addresses: Box<dyn Fn() -> Vec<SocketAddr> + Send + Sync>,
    table: RwLock<Arc<MountTable>>,
    grounds: RwLock<HashMap<OsString, PathClass, foldhash::fast::RandomState>>,
    /// The copy directories, which sources skip as they do mounts.
    copies: Mutex<HashSet<PathBuf>>,
    /// Tells of a change since it was last polled. Held while the table is read.
    probe: Mutex<Probe>,
    on_change: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

fn open_probe() -> Result<Probe> {
    Probe::new().map_err(cannot("watch the table of mounts"))
}

impl MountWatch {
    pub fn new(home: &Home) -> Result<Arc<Self>> {
        let served = home.clone();
        Self::of(home, move || served.addresses())
    }

    /// For the mounts of a server at `addresses`.
    pub fn of(
        home: &Home,
        addresses: impl Fn() -> Vec<SocketAddr> + Send + Sync + 'static,
    ) -> Result<Arc<Self>> {
        let ((table, grounds, on_change), probe) = (Default::default(), open_probe()?.into());
        let watch = Self {
            home: home.clone(),
            addresses: Box::new(addresses),
            table,
            grounds,
            copies: Mutex::new(
                copies::records(home)
                    .iter()
                    .filter(|it| !it.is_lost)
                    .map(|it| it.dir().into())
                    .collect(),
            ),
            probe,
            on_change,
        };
        watch.reload()?;
        Ok(Arc::new(watch))
    }

    /// Keeps the table current from now on, and calls `on_change` when the home's mounts change.
    pub fn follow(self: &Arc<Self>, on_change: impl Fn() + Send + Sync + 'static) -> Result<()> {
        let _ = self.on_change.set(Box::new(on_change));
        let (watch, bell) = (self.clone(), open_probe()?);
        let run = move || {
            loop {
                watch.catch_up();
                bell.has_changed(true);
            }
        };
        let thread = std::thread::Builder::new().name("sandfs-mounts".into()).spawn(run);
        thread.map(drop).map_err(cannot("start a thread"))
    }

    pub fn catch_up(&self) {
        let probe = self.probe.lock();
        if probe.has_changed(false)
            && let Err(error) = self.reload()
        {
            tracing::warn!("{error}");
        }
    }

    fn reload(&self) -> Result<()> {
        let rows = rows()?;
        let table = Arc::new(MountTable::among(&rows, &(self.addresses)()));
        let ground =
            |kind: &str| if LOCAL.contains(&kind) { PathClass::Local } else { PathClass::Unknown };
        let copies = self.copies.lock().clone();
        let own = table.mounts.iter().map(|mount| &*mount.dir).chain([self.home.dir()]);
        let own = own.chain(copies.iter().map(PathBuf::as_path));
        *self.grounds.write() =
            (rows.iter().map(|row| (row.dir.clone().into(), ground(&row.kind))))
                .chain(own.map(|dir| (dir.into(), PathClass::Skipped)))
                .collect();
        let old = std::mem::replace(&mut *self.table.write(), table.clone());
        if let Some(on_change) = self.on_change.get().filter(|_| old != table) {
            on_change();
        }
        Ok(())
    }

    /// Has sources skip a copy directory, or show it again. Returns whether that is a change.
    pub fn skip(&self, dir: &Path, is_skipped: bool) -> bool {
        let _turn = self.probe.lock();
        let is_change = match is_skipped {
            true => self.copies.lock().insert(dir.into()),
            false => self.copies.lock().remove(dir),
        };
        self.reload().unwrap_or_else(|error| tracing::warn!("{error}"));
        is_change
    }

    /// The home's mounts and copy directories.
    pub fn own_dirs(&self) -> Vec<PathBuf> {
        self.table()
            .mounts
            .iter()
            .map(|it| it.dir.clone())
            .chain(self.copies.lock().clone())
            .collect()
    }

    /// A mount of any kind that lies inside `dir`, or the home if that does.
    pub fn mount_under(&self, dir: &Path) -> Option<PathBuf> {
        let copies = self.copies.lock().clone();
        let grounds = self.grounds.read();
        let inner = grounds.keys().map(Path::new).filter(|it| it.starts_with(dir) && *it != dir);
        inner.filter(|it| !copies.contains(*it)).min().map(Into::into)
    }

    /// Whether every write under `dir` causes a file event. On a network file system, another
    /// machine's do not.
    pub fn has_events(&self, dir: &Path) -> bool {
        let grounds = self.grounds.read();
        let mut above = dir.ancestors().filter_map(|it| grounds.get(it.as_os_str()));
        !cfg!(target_os = "linux")
            || above.find(|it| **it != PathClass::Skipped) != Some(&PathClass::Unknown)
    }

    pub fn table(&self) -> Arc<MountTable> {
        self.table.read().clone()
    }
}

impl PathClassifier for MountWatch {
    fn at(&self, path: &Path) -> PathClass {
        let grounds = self.grounds.read();
        let above = path.ancestors().filter_map(|dir| grounds.get(dir.as_os_str()).copied());
        let nearest_unless_skipped = |near, far| if far == PathClass::Skipped { far } else { near };
        above.reduce(nearest_unless_skipped).unwrap_or(PathClass::Unknown)
    }
}
