//! One live directory, and the state by which it is kept in sync with its workspace.

mod commands;
mod databases;
mod export;
mod import;
mod recover;
mod teardown;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    path::PathBuf,
    sync::Arc,
};

use sandfs_core::{Baseline, Recheck, Result, Timestamp, Unobserved, Workspace, WorkspacePath};
use tokio::sync::Notify;

use self::commands::RunningCommand;
use super::{
    Layer, LiveContext, Populated, SourceCursor,
    access::TreeAccess,
    scan::{DirtyPaths, Scanner},
    stat::{Identity, NodeType, Stat},
    stat_cache::{CacheEntry, Origin, StatCache},
    watch::Watch,
};
use crate::platform::{cannot, quote_path, system};

/// Whether a live directory is a copy or an overlay.
pub(crate) enum DirectoryLayout {
    /// The folder holds all files. If `identity` is given, the directory is detached once its path
    /// leads to another folder.
    Copy { identity: Option<Identity> },
    /// The folder is the upper folder of an overlay.
    Overlay {
        /// The root of the mounted overlay. Without it nothing can be exported.
        merged: Option<File>,
        /// The top layer, unless an earlier process mounted the overlay.
        lower: Option<Arc<Layer>>,
        /// Set if the lowest layer is the source folder itself.
        unobserved: Option<Unobserved>,
    },
}

/// The configuration of a [`LiveDirectory`].
pub(crate) struct DirectoryConfig {
    /// The id under which the directory's baselines are saved.
    pub id: String,
    /// The name by which conflicts and warnings refer to the directory.
    pub name: String,
    /// The folder that programs' writes end up in.
    pub files: PathBuf,
    pub layout: DirectoryLayout,
    /// The folder that holds the stat cache.
    pub state_dir: PathBuf,
    /// The workspace handle whose actor and policy apply to the directory's changes.
    pub workspace: Workspace,
    /// Whether the directory outlasts one command. If so, it is also imported in the background.
    pub is_lasting: bool,
}

/// A host directory that shows a workspace as real files. Imports bring programs' changes into the
/// workspace, and exports write the workspace's changes out.
pub(crate) struct LiveDirectory {
    pub(super) config: DirectoryConfig,
    live: Arc<LiveContext>,
    /// The state of the workspace that the directory is known to hold.
    baseline: Baseline,
    /// The workspace's state at the last export, unless a program's change blocked that export or
    /// was imported since.
    exported: Option<Baseline>,
    /// The id of the saved baseline.
    saved: Option<u64>,
    /// Whether the baseline or the stat cache has changed since it was saved.
    is_unsaved: bool,
    cache: StatCache,
    watch: Watch,
    /// The paths that may have changed since the last import.
    dirty: DirtyPaths,
    /// Whether the next poll must scan the whole directory.
    needs_scan: bool,
    source_cursor: SourceCursor,
    /// The paths that the next export must check even if the workspace has not changed there.
    recheck: Recheck,
    /// The paths whose changes could not be imported, each with the reason.
    left_out: BTreeMap<WorkspacePath, String>,
    /// The paths that could not be exported, each with the reason.
    not_exported: BTreeMap<WorkspacePath, String>,
    /// When the workspace's policy last changed. A new policy may allow what was left out.
    policy_time: Timestamp,
    /// Whether the final import has begun.
    is_final: bool,
    /// Whether this is the copy of a sandbox that has ended, which gets no more exports.
    is_retired: bool,
    writers: Vec<RunningCommand>,
}

/// The circumstances of an import.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ImportKind {
    /// Programs may go on writing in the directory.
    Regular,
    /// No program will write in the directory again, so the store may adopt some files without
    /// copying them.
    Final,
    /// Like `Final`, on a disk that has no space to copy the files into the store.
    FinalOnFullDisk,
}

impl LiveDirectory {
    /// Makes a directory that needs a full scan, and has exported and saved nothing yet.
    fn assemble(
        live: &Arc<LiveContext>,
        mut config: DirectoryConfig,
        baseline: Baseline,
        cache: StatCache,
    ) -> Self {
        config.workspace = config.workspace.for_import();
        let watch = live.watcher.watch(&config.files, true);
        let is_overlay = matches!(config.layout, DirectoryLayout::Overlay { .. });
        if !live.mounts.has_events(&config.files) || (is_overlay && !system::has_upper_events()) {
            watch.disable();
        }
        Self {
            policy_time: config.workspace.policy_time(),
            config,
            live: live.clone(),
            baseline,
            exported: None,
            saved: None,
            is_unsaved: true,
            cache,
            watch,
            dirty: DirtyPaths::new(),
            needs_scan: true,
            source_cursor: SourceCursor::default(),
            recheck: Recheck::default(),
            left_out: BTreeMap::new(),
            not_exported: BTreeMap::new(),
            is_final: false,
            is_retired: false,
            writers: Vec::new(),
        }
    }

    /// Makes a directory for files that were just written from `baseline` and that no program has
    /// used yet. Blocks.
    pub fn new(
        live: &Arc<LiveContext>,
        config: DirectoryConfig,
        baseline: Baseline,
        populated: Populated,
        source_cursor: SourceCursor,
    ) -> Result<Self> {
        let mut entries = populated.entries;
        let stat = Stat::of(&config.files)
            .map_err(cannot(format!("read {}", quote_path(&config.files))))?;
        entries.insert(WorkspacePath::root(), CacheEntry { stat, origin: Origin::Imported });
        let log = config.workspace.name().map(|_| config.state_dir.join("stats"));
        let mut this = Self::assemble(live, config, baseline.clone(), StatCache::new(log, entries));
        let mut access = TreeAccess::new(&this.config.files);
        this.needs_scan = false;
        for (path, entry) in this.cache.entries.iter().filter(|it| it.1.stat.kind == NodeType::Dir)
        {
            this.needs_scan |= entry.stat.mode & 0o500 != 0o500;
            if let Ok(host) = access.host_path(path) {
                this.watch.add_dir(path, &host);
            }
        }
        this.exported = Some(baseline);
        this.source_cursor = source_cursor;
        this.not_exported = populated.failed;
        this.save()?;
        Ok(this)
    }

    /// Notifies `listener` of every event in the directory and in its sources.
    pub(super) fn subscribe(&mut self, listener: &Arc<Notify>) {
        self.watch.subscribe(listener);
        self.source_cursor.subscribe(listener);
    }

    /// Returns whether the directory was deleted, moved or replaced.
    pub(super) fn is_lost(&self) -> bool {
        let DirectoryLayout::Copy { identity: Some(own) } = self.config.layout else {
            return false;
        };
        system::folder_identity(&self.config.files).ok() != Some(own)
    }

    /// Returns a message for each path at which the directory and the workspace cannot be synced.
    pub fn problems(&self) -> Vec<String> {
        let left_out = self.left_out.values().map(|why| format!("not kept: {why}"));
        left_out.chain(self.not_exported.values().cloned()).collect()
    }

    /// Returns the reason for each change that could not be imported.
    pub fn left_out(&self) -> Vec<String> {
        self.left_out.values().cloned().collect()
    }

    fn scanner<'a>(&'a self, access: &'a mut TreeAccess) -> Scanner<'a> {
        let is_overlay = matches!(self.config.layout, DirectoryLayout::Overlay { .. });
        Scanner { access, cache: &self.cache, watch: &self.watch, is_overlay, named: &self.dirty }
    }

    /// Makes the next poll scan the whole directory.
    pub fn rescan(&mut self) {
        self.needs_scan = true;
    }

    /// Marks as dirty every path that may have changed before this call.
    pub(super) fn poll(&mut self) {
        let events = self.watch.take();
        for (path, was_written) in events.paths {
            *self.dirty.entry(path).or_default() |= was_written;
        }
        if std::mem::take(&mut self.needs_scan) || events.is_incomplete {
            let found = self.scanner(&mut TreeAccess::new(&self.config.files)).everything();
            let changed = found.stats.keys().filter(|path| !found.is_trivial(&self.cache, path));
            for path in changed.chain(found.failed.keys()).chain(self.left_out.keys()) {
                self.dirty.entry(path.clone()).or_default();
            }
        }
        let policy_time = self.config.workspace.policy_time();
        if std::mem::replace(&mut self.policy_time, policy_time) != policy_time {
            for path in self.left_out.keys() {
                self.dirty.entry(path.clone()).or_default();
            }
        }
    }

    /// Returns whether a change that waits to be imported can affect `path`.
    pub(super) fn has_change_near(&self, path: &WorkspacePath) -> bool {
        let is_linked = self
            .cache
            .get(path)
            .is_some_and(|it| it.stat.kind == NodeType::File && it.stat.links > 1);
        (is_linked && !self.dirty.is_empty())
            || path.ancestors().any(|above| self.dirty.contains_key(&above))
            || self.dirty.range(path.below()).next().is_some()
    }

    /// Returns a path to the files as programs see them. An overlay that is not mounted has none.
    fn shown_root(&self) -> Option<PathBuf> {
        match &self.config.layout {
            DirectoryLayout::Copy { .. } => Some(self.config.files.clone()),
            DirectoryLayout::Overlay { merged, .. } => merged.as_ref().map(system::path_of_open),
        }
    }

    /// Drops the events that this process caused itself at `paths`. A path stays dirty if it has
    /// changed again since.
    fn forget_own_events(&mut self, paths: &BTreeSet<WorkspacePath>) {
        if paths.is_empty() || !self.watch.is_reliable() {
            return;
        }
        self.poll();
        let mut access = TreeAccess::new(&self.config.files);
        for path in paths {
            let is_same =
                match (access.host_path(path).and_then(|it| Stat::of(&it)), self.cache.get(path)) {
                    (Ok(now), Some(known)) => now.matches(&known.stat),
                    (now, known) => now.is_err() && known.is_none(),
                };
            if is_same {
                self.dirty.remove(path);
            }
        }
    }

    /// Saves the baseline and the stat cache, so that a later process can recover the directory.
    pub(super) fn save(&mut self) -> Result<()> {
        if !self.is_unsaved {
            return Ok(());
        }
        let tag = format!("{}.{:08x}", self.config.id, fastrand::u32(..));
        let Some(new) = self.baseline.save(&self.config.workspace, &tag)? else { return Ok(()) };
        let old = self.saved.replace(new);
        let logged = self.cache.save(Some(new), Vec::new());
        self.is_unsaved = false;
        old.map_or(Ok(()), |old| Baseline::discard(&self.config.workspace, old))?;
        logged.map_err(cannot("save the state of the directory"))
    }
}
