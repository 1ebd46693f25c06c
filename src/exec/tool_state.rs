//! What a workspace's commands have written in the home directory: caches, downloads and settings.
//!
//! It is kept as overlay layers. A workspace has a list of them, and a fork starts with its
//! parent's list. A layer is changed only while a single list names it.

use std::{
    collections::{HashMap, HashSet},
    fs, io,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use crate::platform::{remove_tree, run_folder::remove_later, system};

/// The oldest layers go beyond this many, since the kernel takes only a page of their names.
const MAX_LAYERS: usize = 64;
const LIST: &str = "list";
const LAYER: &str = "layer";
/// The extension of a workspace's plain cache folder, for a sandbox with no overlay.
const CACHES: &str = "caches";

pub(super) struct ToolState {
    dir: PathBuf,
}

/// Held while lists are read or written. Only one process uses a folder of tool state.
static TURN: Mutex<()> = Mutex::new(());

/// Moves all of an overlay's upper folder into the layer that was directly under it.
fn fold(upper: &Path, layer: &Path) -> io::Result<()> {
    let mode = |dir: &Path| fs::symlink_metadata(dir).map(|it| it.permissions());
    let wanted = mode(upper)?;
    [upper, layer].into_iter().try_for_each(|dir| system::set_mode(dir, 0o700))?;
    for entry in fs::read_dir(upper)? {
        let (entry, to) = entry.map(|it| (it.path(), layer.join(it.file_name())))?;
        let is_dir = |path: &Path| fs::symlink_metadata(path).is_ok_and(|it| it.is_dir());
        if is_dir(&entry) && is_dir(&to) && !system::is_opaque(&entry) {
            fold(&entry, &to)?;
            continue;
        }
        if is_dir(&to) {
            remove_tree(&to);
        } else {
            let _ = fs::remove_file(&to);
        }
        // Moving a directory writes to it.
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

/// Whether a tree holds anything but the directories that were made to mount it.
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

    /// The names of the layers in a list, from the top.
    fn read(&self, key: &str) -> Vec<String> {
        fs::read_to_string(self.file(key, LIST))
            .unwrap_or_default()
            .lines()
            .map(Into::into)
            .collect()
    }

    fn write(&self, key: &str, layers: &[String]) -> io::Result<()> {
        system::private_dirs(&self.dir)?;
        let draft = self.file(key, "new");
        fs::write(&draft, layers.join("\n")).and_then(|()| fs::rename(draft, self.file(key, LIST)))
    }

    fn names(&self, kind: &str) -> Vec<String> {
        let entries = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        let stem = |name: &str| Some(name.strip_suffix(kind)?.strip_suffix('.')?.to_owned());
        entries.filter_map(|it| stem(it.file_name().to_str()?)).collect()
    }

    /// How many lists name each layer.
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
    /// its layers' folders, from the top.
    pub fn inherit(&self, key: &str, parents: impl IntoIterator<Item = String>) -> Vec<PathBuf> {
        let _turn = TURN.lock();
        let mut layers = self.read(key);
        if layers.is_empty() {
            let inherited = parents.into_iter().map(|it| self.read(&it)).find(|it| !it.is_empty());
            layers = inherited.filter(|it| self.write(key, it).is_ok()).unwrap_or_default();
        }
        layers.iter().map(|name| self.file(name, LAYER)).collect()
    }

    /// Drops the list `user`, which a sandbox had, and adds its `upper` folder to the list `key`.
    pub fn keep(&self, user: &str, key: &str, upper: &Path) -> io::Result<()> {
        let _turn = TURN.lock();
        let under = self.read(user);
        let mut layers = self.read(key);
        let _ = fs::remove_file(self.file(user, LIST));
        if !has_files(upper) {
            return Ok(());
        }
        match layers.first() {
            Some(top) if under.first() == Some(top) && self.references().get(top) == Some(&1) => {
                fold(upper, &self.file(top, LAYER))
            }
            _ => {
                let name = format!("{:016x}", fastrand::u64(..));
                system::private_dirs(&self.dir)?;
                fs::rename(upper, self.file(&name, LAYER))?;
                layers.insert(0, name);
                layers.truncate(MAX_LAYERS);
                self.write(key, &layers)
            }
        }
    }

    /// Drops the lists and caches of `key`, and in the background the layers that only it had.
    pub fn forget(&self, key: &str) {
        let _turn = TURN.lock();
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

    /// Removes all that belongs to no key in `wanted`. Blocks.
    pub fn sweep(&self, wanted: &HashSet<String>) {
        let turn = TURN.lock();
        for key in self.names(LIST).iter().filter(|it| !wanted.contains(*it)) {
            let _ = fs::remove_file(self.file(key, LIST));
        }
        let used = self.references();
        let layers = self.names(LAYER).into_iter().filter(|it| !used.contains_key(it));
        let caches = self.names(CACHES).into_iter().filter(|it| !wanted.contains(it));
        let spare = Vec::from_iter(
            layers.map(|it| self.file(&it, LAYER)).chain(caches.map(|it| self.caches(&it))),
        );
        drop(turn);
        spare.iter().for_each(|dir| remove_tree(dir));
    }
}
