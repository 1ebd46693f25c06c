//! The cache of lower layers for overlays. A layer is an immutable folder that the workspaces of
//! one family share.
//!
//! A layer holds the difference between its baseline and its parent's. All layers are in one
//! folder, which is removed after the process that made them has ended.

mod build;
mod layer;
mod unlisted;

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sandfs_core::{Baseline, Result, WorkspacePath};

pub(crate) use self::{build::RootFolder, layer::Layer};
use self::{
    layer::{LayerState, versions},
    unlisted::unlisted_after_change,
};
use super::{LiveContext, SourceCursor, stat_cache::CacheEntry};
use crate::platform::{
    cannot,
    exec_folder::{ExecFolder, OwnerLock},
    remove_later, remove_tree,
};

/// The most layers that are kept.
const MAX_LAYERS: usize = 256;
/// How long an unused layer is kept.
pub(crate) const LIFETIME: Duration = Duration::from_secs(6 * 3600);

/// The layers of one process.
#[derive(Default)]
pub(crate) struct Layers {
    /// The lock on the folder that holds the layers.
    owner_lock: Mutex<Option<OwnerLock>>,
    all: Mutex<Vec<Arc<Layer>>>,
    /// A lock for each family, held while a layer is built. Forks wait for that layer instead of
    /// building their own.
    building: Mutex<HashMap<u64, Weak<tokio::sync::Mutex<()>>>>,
}

impl Layers {
    fn new_dir(&self, live: &LiveContext) -> Result<PathBuf> {
        Ok(self.folder(live)?.join(format!("{:016x}", fastrand::u64(..))))
    }

    /// Returns the folder of the layers, and creates it if need be. It lasts as long as this
    /// process, or a sandbox that uses it.
    pub fn folder(&self, live: &LiveContext) -> Result<PathBuf> {
        let mut owner_lock = self.owner_lock.lock();
        let found = owner_lock.take().filter(|it| it.folder.0.exists());
        let found = found.map_or_else(|| ExecFolder::create(&live.home), Ok);
        Ok(owner_lock
            .insert(found.map_err(cannot("make a folder for the command"))?)
            .folder
            .0
            .clone())
    }

    fn add(&self, live: &LiveContext, layer: Layer) -> Arc<Layer> {
        let layer = self.all.lock().push_mut(Arc::new(layer)).clone();
        self.trim(live.layer_limit, LIFETIME).into_iter().for_each(remove_later);
        layer
    }

    /// Adds an overlay's upper folder as a layer, which shows `baseline` on top of `parent`.
    pub(super) fn adopt(
        &self,
        live: &LiveContext,
        parent: Arc<Layer>,
        (upper, entries): (&Path, BTreeMap<WorkspacePath, CacheEntry>),
        baseline: Baseline,
        source_cursor: SourceCursor,
    ) {
        let Ok(dir) = self.new_dir(live) else { return };
        let mut state = parent.state.lock().clone();
        if fs::rename(upper, &dir).is_ok() {
            // The sandbox has seen source changes that its workspace may not list.
            let changes =
                state.source_cursor.advance(live, &baseline, false, parent.source.is_some());
            let changed = changes.map(|it| it.in_root_folder).unwrap_or_default();
            state
                .unlisted
                .extend(changed.iter().flat_map(|it| unlisted_after_change(live, &baseline, it)));
            let state = Mutex::new(LayerState {
                last_used: Instant::now(),
                source_cursor: source_cursor.without_listener(),
                ..state
            });
            let bytes = entries.values().map(|it| it.stat.size.next_multiple_of(4096)).sum();
            let source = parent.source.clone();
            let versions = versions(entries);
            self.add(
                live,
                Layer { dir, parent: Some(parent), source, baseline, versions, bytes, state },
            );
        }
    }

    /// Drops unused layers, the least recently used first, until the rest are within the limits.
    /// Returns their folders, which the caller must remove.
    fn trim(&self, max_bytes: u64, lifetime: Duration) -> Vec<PathBuf> {
        let mut all = self.all.lock();
        let mut dropped = Vec::new();
        loop {
            let unused = all.iter().enumerate().filter(|it| Arc::strong_count(it.1) == 1);
            let Some((last_used, position)) =
                unused.map(|(at, it)| (it.state.lock().last_used, at)).min()
            else {
                break;
            };
            let is_over =
                all.len() > MAX_LAYERS || all.iter().map(|it| it.bytes).sum::<u64>() > max_bytes;
            if !is_over && last_used.elapsed() < lifetime {
                break;
            }
            dropped.extend(
                Arc::into_inner(all.remove(position)).map(|mut it| std::mem::take(&mut it.dir)),
            );
        }
        dropped
    }

    /// Drops the layers that have been unused for longer than [`LIFETIME`].
    pub fn expire(&self, live: &LiveContext) {
        self.trim(live.layer_limit, LIFETIME).into_iter().for_each(remove_later);
    }

    /// Removes all layers that no sandbox uses, and returns whether there were any. Blocks.
    pub fn drop_unused(&self) -> bool {
        let dropped = self.trim(0, Duration::ZERO);
        dropped.iter().for_each(|dir| remove_tree(dir));
        !dropped.is_empty()
    }

    /// Returns the folder of this process's layers, if it has one, and their total size.
    pub fn usage(&self) -> Option<(PathBuf, u64)> {
        let folder = self.owner_lock.lock().as_ref()?.folder.0.clone();
        Some((folder, self.all.lock().iter().map(|it| it.bytes).sum()))
    }

    /// Removes the whole folder, unless a sandbox still uses it. Blocks.
    pub fn remove(&self) {
        if let Some(owner_lock) = self.owner_lock.lock().take_if(|it| !it.folder.is_busy()) {
            remove_tree(&owner_lock.folder.0);
        }
    }
}
