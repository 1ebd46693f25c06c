//! Tracks which files of a workspace's sources may have changed since they were copied.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use sandfs_core::{Baseline, Name, Pinning, Result, WorkspacePath};
use sandfs_sources::{FolderSource, PathClass, PathClassifier};
use tokio::sync::Notify;

use super::{
    LiveContext,
    stat::{Identity, NodeType, Stat},
    watch::Watch,
};
use crate::platform::system;

/// The most changed paths that are remembered for one folder. Beyond that, the whole folder counts
/// as changed.
const MAX_CHANGED: usize = 100_000;

/// Calls `visit` for each entry under `top` that a source does not skip, until it returns false.
/// Each directory is passed to `enter` before it is listed. Returns whether the walk was completed.
fn walk(
    live: &LiveContext,
    (root, top): (&Path, WorkspacePath),
    enter: impl Fn(&WorkspacePath, &Path),
    mut visit: impl FnMut(WorkspacePath, &fs::DirEntry) -> bool,
) -> bool {
    let is_shown = |host: &PathBuf| live.mounts.at(host) != PathClass::Skipped;
    let mut pending = vec![top];
    while let Some(dir) = pending.pop() {
        let Some(host) = dir.under(root).ok().filter(is_shown) else { continue };
        enter(&dir, &host);
        for entry in fs::read_dir(&host).into_iter().flatten().flatten() {
            let Ok(name) = Name::new(entry.file_name().as_encoded_bytes()) else { continue };
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if !is_shown(&entry.path()) {
                    continue;
                }
                pending.push(dir.join(&name));
            }
            if !visit(dir.join(&name), &entry) {
                return false;
            }
        }
    }
    true
}

/// Returns a file's length without its holes.
fn bytes_to_copy(meta: &fs::Metadata) -> u64 {
    if Stat::from(meta).is_sparse { system::allocated(meta) } else { meta.len() }
}

/// Returns all paths in a source folder and their total size, or `None` once either passes its
/// limit.
pub(crate) fn measure(
    live: &LiveContext,
    root: &Path,
    (max_paths, max_bytes): (usize, u64),
) -> Option<(Vec<WorkspacePath>, u64)> {
    let mut paths = Vec::new();
    let mut bytes = 0u64;
    let count = |path, entry: &fs::DirEntry| {
        bytes = bytes.saturating_add(entry.metadata().map_or(0, |it| bytes_to_copy(&it)));
        paths.push(path);
        paths.len() <= max_paths && bytes <= max_bytes
    };
    walk(live, (root, WorkspacePath::root()), |_, _| {}, count).then_some((paths, bytes))
}

/// The changes in one source folder, for any number of readers.
struct SourceWatch {
    root: PathBuf,
    watch: Watch,
    log: Mutex<ChangeLog>,
}

/// The changes that one [`SourceWatch`] has seen.
#[derive(Default)]
struct ChangeLog {
    /// The folder's identity at the last look, which shows whether it was replaced.
    identity: Option<Identity>,
    /// Grows with each batch of changes. A reader remembers the last value that it saw.
    serial: u64,
    /// Each changed path with the serial number of its last change.
    changed: BTreeMap<WorkspacePath, u64>,
}

impl SourceWatch {
    /// Returns the paths that changed after the serial number `cursor`, and the current number.
    /// Returns `None` while the folder is missing, because its files must not count as deleted
    /// then.
    fn changes(&self, live: &LiveContext, cursor: u64) -> Option<(Vec<WorkspacePath>, u64)> {
        let identity = Stat::of(&self.root).ok()?.identity;
        let mut log = self.log.lock();
        let root = WorkspacePath::root();
        let events = self.watch.take();
        let is_replaced = log.identity.replace(identity) != Some(identity);
        let mut paths = Vec::from_iter(events.paths.into_keys().filter(|path| !path.is_root()));
        if is_replaced || events.is_incomplete || log.changed.len() + paths.len() > MAX_CHANGED {
            log.changed.clear();
            paths = vec![root];
        }
        log.serial += u64::from(!paths.is_empty());
        for path in paths {
            let found = path.under(&self.root).and_then(|host| Stat::of(&host));
            if found.is_ok_and(|it| it.kind == NodeType::Dir) && self.watch.is_reliable() {
                let add = |dir: &WorkspacePath, host: &Path| self.watch.add_dir(dir, host);
                walk(live, (&self.root, path.clone()), add, |_, _| true);
            }
            let serial = log.serial;
            log.changed.insert(path, serial);
        }
        if cursor >= log.serial {
            return Some((Vec::new(), log.serial));
        }
        Some((
            log.changed.iter().filter(|it| *it.1 > cursor).map(|it| it.0.clone()).collect(),
            log.serial,
        ))
    }
}

/// The watches on source folders, by path. A watch ends when no cursor uses it.
#[derive(Default)]
pub(super) struct SourceWatches(Mutex<HashMap<PathBuf, Weak<SourceWatch>>>);

impl SourceWatches {
    /// Returns the watch on a folder, and starts one if there is none.
    fn watch(&self, live: &LiveContext, root: PathBuf) -> Arc<SourceWatch> {
        let mut all = self.0.lock();
        all.retain(|_, it| it.strong_count() > 0);
        if let Some(known) = all.get(&root).and_then(Weak::upgrade) {
            return known;
        }
        let watch = live.watcher.watch(&root, false);
        if !live.mounts.has_events(&root) {
            watch.disable();
        }
        let source = Arc::new(SourceWatch { root: root.clone(), watch, log: Mutex::default() });
        all.insert(root, Arc::downgrade(&source));
        source
    }
}

/// How far one copy or layer of a workspace has caught up with the changes in its source folders.
#[derive(Clone, Default)]
pub(crate) struct SourceCursor {
    /// Each folder's watch and the last serial number that was read, by the path at which the
    /// folder is mapped.
    folders: HashMap<WorkspacePath, (Arc<SourceWatch>, u64)>,
    listener: Option<Arc<Notify>>,
}

/// What [`SourceCursor::advance`] found.
#[derive(Default)]
pub(super) struct SourceChanges {
    /// The workspace's paths at or under which files may have changed.
    pub paths: BTreeSet<WorkspacePath>,
    /// The changes in the folder that is mapped at the root, by their paths in that folder.
    pub in_root_folder: Vec<WorkspacePath>,
}

impl SourceCursor {
    /// Notifies `listener` whenever a source changes.
    pub(super) fn subscribe(&mut self, listener: &Arc<Notify>) {
        self.folders.values().for_each(|(source, _)| source.watch.subscribe(listener));
        self.listener = Some(listener.clone());
    }

    pub(super) fn without_listener(self) -> Self {
        Self { listener: None, ..self }
    }

    /// Returns the changes since the last call. The first call reports everything. Blocks.
    ///
    /// Sources that give no file events count as changed with `checks_unwatched`, and otherwise as
    /// unchanged. With `is_source_mounted`, the folder at the root is skipped, because an overlay
    /// shows it directly.
    pub(super) fn advance(
        &mut self,
        live: &LiveContext,
        state: &Baseline,
        checks_unwatched: bool,
        is_source_mounted: bool,
    ) -> Result<SourceChanges> {
        let mut found = SourceChanges::default();
        let mappings = state.view().mappings()?;
        self.folders.retain(|at, _| mappings.iter().any(|it| it.at == *at));
        for mapping in mappings.into_iter().filter(|it| it.pinning != Pinning::Frozen) {
            let at = mapping.at;
            let folder = mapping.spec.as_ref().and_then(FolderSource::path_in);
            let Some(folder) = folder.filter(|it| !it.is_file()) else {
                found.paths.extend((checks_unwatched && state.can_change(&at)).then_some(at));
                continue;
            };
            if is_source_mounted && at.is_root() {
                continue;
            }
            if self.folders.get(&at).is_none_or(|it| it.0.root != folder) {
                let source = live.source_watches.watch(live, folder);
                if let Some(listener) = &self.listener {
                    source.watch.subscribe(listener);
                }
                self.folders.insert(at.clone(), (source, 0));
            }
            let Some((source, cursor)) = self.folders.get_mut(&at) else { continue };
            if !checks_unwatched && !source.watch.is_reliable() {
                continue;
            }
            let Some((changed, serial)) = source.changes(live, *cursor) else { continue };
            *cursor = serial;
            found.paths.extend(changed.iter().flat_map(|below| state.paths_showing(&at, below)));
            if at.is_root() {
                found.in_root_folder = changed;
            }
        }
        Ok(found)
    }
}
