//! Tool state, which is what a workspace's commands have written in the home directory: caches,
//! downloads and settings.
//!
//! It is kept as overlay layers. Each workspace and each sandbox has a list of them, and a fork
//! starts with its parent's list. A layer is changed only while a single list names it.

use std::{
    collections::{HashMap, HashSet},
    fs, io,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use crate::platform::{remove_later, remove_tree, system};

/// The most layers in a list. Older ones are dropped, because the kernel accepts only one page of
/// layer names.
const MAX_LAYERS: usize = 64;
/// The extension of a file that lists layers.
const LIST: &str = "list";
/// The extension of a layer's folder.
const LAYER: &str = "layer";
/// The extension of a workspace's plain cache folder, for a sandbox with no overlay.
const CACHES: &str = "caches";

/// A folder of tool state. Its lists are named by keys.
pub(super) struct ToolState {
    dir: PathBuf,
}

/// Held while lists are read or written. Only one process uses a folder of tool state.
static LOCK: Mutex<()> = Mutex::new(());

/// Moves everything in an overlay's upper folder into the layer that was directly under it.
fn merge_into(upper: &Path, layer: &Path) -> io::Result<()> {
    let mode = |dir: &Path| fs::symlink_metadata(dir).map(|it| it.permissions());
    let wanted = mode(upper)?;
    [upper, layer].into_iter().try_for_each(|dir| system::set_mode(dir, 0o700))?;
    for entry in fs::read_dir(upper)? {
        let (entry, to) = entry.map(|it| (it.path(), layer.join(it.file_name())))?;
        let is_dir = |path: &Path| fs::symlink_metadata(path).is_ok_and(|it| it.is_dir());
        if is_dir(&entry) && is_dir(&to) && !system::is_opaque(&entry) {
            merge_into(&entry, &to)?;
            continue;
        }
        if is_dir(&to) {
            remove_tree(&to);
        } else {
            let _ = fs::remove_file(&to);
        }
        // Moving a directory needs write permission on it.
        let own = mode(&entry)?;
        if is_dir(&entry) {
            system::set_mode(&entry, 0o700)?;
        }
        fs::rename(&entry, &to)?;
        if is_dir(&to) {
            fs::set_permissions(&to, own)?;
        }
    }
    fs::set_permissions(layer, wanted)
}

/// Returns whether a tree holds anything but directories, such as those that were created to mount
/// it.
pub(super) fn has_files(top: &Path) -> bool {
    let Ok(entries) = fs::read_dir(top) else { return top.symlink_metadata().is_ok() };
    entries
        .flatten()
        .any(|it| !it.file_type().is_ok_and(|kind| kind.is_dir()) || has_files(&it.path()))
}

impl ToolState {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir }
    }

    fn file(&self, key: &str, kind: &str) -> PathBuf {
        self.dir.join(format!("{key}.{kind}"))
    }

    /// Returns the names of the layers in a list, from the top.
    fn read(&self, key: &str) -> Vec<String> {
        fs::read_to_string(self.file(key, LIST))
            .unwrap_or_default()
            .lines()
            .map(Into::into)
            .collect()
    }

    fn write(&self, key: &str, layers: &[String]) -> io::Result<()> {
        system::create_private_dirs(&self.dir)?;
        let temp_file = self.file(key, "new");
        fs::write(&temp_file, layers.join("\n"))
            .and_then(|()| fs::rename(temp_file, self.file(key, LIST)))
    }

    /// Returns the names, without their extension, of the entries with the extension `kind`.
    fn names(&self, kind: &str) -> Vec<String> {
        let entries = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        let stem = |name: &str| Some(name.strip_suffix(kind)?.strip_suffix('.')?.to_owned());
        entries.filter_map(|it| stem(it.file_name().to_str()?)).collect()
    }

    /// Returns how many lists name each layer.
    fn references(&self) -> HashMap<String, usize> {
        let mut counts = HashMap::new();
        self.names(LIST)
            .iter()
            .flat_map(|key| self.read(key))
            .for_each(|it| *counts.entry(it).or_default() += 1);
        counts
    }

    pub fn caches(&self, key: &str) -> PathBuf {
        self.file(key, CACHES)
    }

    /// Gives `key` the list of the first of `parents` that has one, unless it has its own. Returns
    /// the folders of its layers, from the top.
    pub fn inherit(&self, key: &str, parents: impl IntoIterator<Item = String>) -> Vec<PathBuf> {
        let _lock = LOCK.lock();
        let mut layers = self.read(key);
        if layers.is_empty() {
            let inherited = parents.into_iter().map(|it| self.read(&it)).find(|it| !it.is_empty());
            layers = inherited.filter(|it| self.write(key, it).is_ok()).unwrap_or_default();
        }
        layers.iter().map(|name| self.file(name, LAYER)).collect()
    }

    /// Drops the list of the sandbox `sandbox_id`, and adds that sandbox's `upper` folder to the
    /// list `key`.
    pub fn keep(&self, sandbox_id: &str, key: &str, upper: &Path) -> io::Result<()> {
        let _lock = LOCK.lock();
        let under = self.read(sandbox_id);
        let mut layers = self.read(key);
        let _ = fs::remove_file(self.file(sandbox_id, LIST));
        if !has_files(upper) {
            return Ok(());
        }
        match layers.first() {
            Some(top) if under.first() == Some(top) && self.references().get(top) == Some(&1) => {
                merge_into(upper, &self.file(top, LAYER))
            }
            _ => {
                let name = format!("{:016x}", fastrand::u64(..));
                system::create_private_dirs(&self.dir)?;
                fs::rename(upper, self.file(&name, LAYER))?;
                layers.insert(0, name);
                layers.truncate(MAX_LAYERS);
                self.write(key, &layers)
            }
        }
    }

    /// Drops the list and the caches of `key`, and the layers that no other list names. Folders are
    /// removed in the background.
    pub fn forget(&self, key: &str) {
        let _lock = LOCK.lock();
        let layers = self.read(key);
        let caches = self.caches(key);
        let _ = fs::remove_file(self.file(key, LIST));
        if caches.exists() {
            remove_later(caches);
        }
        if !layers.is_empty() {
            let used = self.references();
            layers
                .iter()
                .filter(|it| !used.contains_key(*it))
                .for_each(|it| remove_later(self.file(it, LAYER)));
        }
    }

    /// Removes everything that belongs to no key in `wanted`. Blocks.
    pub fn sweep(&self, wanted: &HashSet<String>) {
        let lock = LOCK.lock();
        for key in self.names(LIST).iter().filter(|it| !wanted.contains(*it)) {
            let _ = fs::remove_file(self.file(key, LIST));
        }
        let used = self.references();
        let layers = self.names(LAYER).into_iter().filter(|it| !used.contains_key(it));
        let caches = self.names(CACHES).into_iter().filter(|it| !wanted.contains(it));
        let unused = Vec::from_iter(
            layers.map(|it| self.file(&it, LAYER)).chain(caches.map(|it| self.caches(&it))),
        );
        drop(lock);
        unused.iter().for_each(|dir| remove_tree(dir));
    }
}
