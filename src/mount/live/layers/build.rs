//! Finds or builds the stack of layers that shows a state of a workspace.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::PathBuf,
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;
use sandfs_core::{
    Baseline, ContentChange, ErrorKind, Kind, ManifestEntry, Progress, Recheck, Result, Update,
    WorkspacePath, blocking,
};

use super::{
    Layers,
    layer::{Layer, LayerState, Lookup, versions},
    unlisted::{is_unlisted, unlisted_after_change},
};
use crate::{
    mount::live::{
        LiveContext, SourceCursor, block_on,
        populate::{EntryMap, Purpose, populate},
    },
    platform::{cannot, remove_tree, system},
};

/// The most layers in one overlay. A lookup of a missing name searches each of them.
const MAX_DEPTH: usize = 16;

/// A stack of layers that shows a workspace.
pub(crate) struct LayerStack {
    pub top: Arc<Layer>,
    pub source_cursor: SourceCursor,
    /// The warnings about paths that were left out.
    pub warnings: Vec<String>,
    /// The paths that are in the source folder, and that the workspace does not list.
    pub unlisted: Vec<WorkspacePath>,
    /// The number of further unlisted paths, if the source folder is mounted directly.
    pub more_unlisted: u64,
}

/// How the first layer of a stack gets the folder that is mapped at the workspace's root.
pub(crate) enum RootFolder {
    /// No folder needs to be considered.
    None,
    /// The folder is copied into the first layer. These are the paths in it.
    Copied(Vec<WorkspacePath>),
    /// The folder is too large to copy, and is mounted as the lowest layer.
    Mounted(PathBuf),
}

/// Returns the entries that a new layer over `parent` must hold, and the files that were checked
/// and found up to date.
///
/// If the source folder is mounted, `over_source` has the entries that it does not show by itself.
fn entries_to_write(
    parent: Option<&Layer>,
    updates: BTreeMap<WorkspacePath, Update>,
    over_source: Option<EntryMap>,
) -> (EntryMap, Vec<ManifestEntry>) {
    let mut entries = EntryMap::new();
    let mut unchanged = EntryMap::new();
    let mut current = Vec::new();
    let find = |path: &WorkspacePath| parent.map_or(Lookup::Absent, |it| it.find(path));
    for (path, entry) in over_source.iter().flatten().filter(|it| !updates.contains_key(it.0)) {
        let is_shown = match (entry, find(path)) {
            (None, found) => matches!(found, Lookup::Hidden),
            (Some(entry), _) if entry.attr.kind == Kind::File => {
                parent.is_some_and(|it| it.has_file(path, entry))
            }
            (Some(_), found) => {
                matches!(found, Lookup::Node(_)) || (path.is_root() && parent.is_some())
            }
        };
        if is_shown { &mut unchanged } else { &mut entries }.insert(path.clone(), entry.clone());
    }
    for (path, Update { before, after, content, .. }) in updates {
        let is_in_source =
            over_source.as_ref().is_some_and(|over_source| !over_source.contains_key(&path));
        let is_needed = match &after {
            _ if is_in_source && matches!(find(&path), Lookup::Absent) => false,
            None => match find(&path) {
                Lookup::Absent => over_source.is_some(),
                found => matches!(found, Lookup::Node(_)),
            },
            Some(entry) if entry.attr.kind == Kind::Dir => {
                let shape = |it: sandfs_core::Attr| (it.kind, it.mode, it.owner, it.mtime);
                before.map(shape) != Some(shape(entry.attr))
            }
            Some(entry) if content == ContentChange::Unknown && entry.attr.links == 1 => {
                let is_shown = parent.is_some_and(|it| it.has_file(&path, entry));
                if is_shown {
                    current.push(entry.clone());
                }
                !is_shown
            }
            Some(_) => true,
        };
        if is_needed { &mut entries } else { &mut unchanged }.insert(path, after);
    }
    // A whiteout or a file hides everything that was under its path.
    let is_dir =
        |entry: &Option<ManifestEntry>| entry.as_ref().is_some_and(|it| it.attr.kind == Kind::Dir);
    let covers = BTreeSet::from_iter(
        entries.iter().chain(&unchanged).filter(|it| !is_dir(it.1)).map(|it| it.0.clone()),
    );
    entries.retain(|path, _| !path.ancestors().skip(1).any(|dir| covers.contains(&dir)));
    // A layer must have the directories above each of its entries.
    for path in Vec::from_iter(entries.keys().cloned()) {
        entries.extend(path.ancestors().skip(1).filter_map(|dir| unchanged.remove_entry(&dir)));
    }
    (entries, current)
}

impl Layers {
    /// Returns the layer on top of which the least must be written to show `target`.
    fn nearest(&self, target: &Baseline) -> Option<Arc<Layer>> {
        let mut all = self.all.lock();
        all.retain(|it| it.dir.exists());
        let mut related =
            Vec::from_iter(all.iter().filter(|it| it.baseline.is_comparable(target)).cloned());
        drop(all);
        let root = |state: &Baseline| {
            let mappings = state.view().mappings().unwrap_or_default().into_iter();
            mappings.filter(|it| it.at.is_root()).map(|it| it.spec).next()
        };
        related.retain(|it| it.source.is_none() || root(&it.baseline) == root(target));
        let mut best = related.into_iter().rev().min_by_key(|it| it.baseline.distance(target))?;
        // A stack at the depth limit drops its small upper layers. The new layer then replaces
        // them.
        if best.stack().count() >= MAX_DEPTH {
            let mut dropped = 0;
            while let Some(parent) = best.parent.clone()
                && (best.stack().count() > MAX_DEPTH - 4 || best.bytes <= dropped)
            {
                dropped += best.bytes;
                best = parent;
            }
        }
        Some(best)
    }

    /// Returns a stack that shows `target`, and builds a layer if none does. `root_folder` is
    /// called only if no existing layer can be built on.
    pub async fn provide(
        live: &Arc<LiveContext>,
        target: Baseline,
        root_folder: impl FnOnce(&LiveContext) -> Result<RootFolder> + Send + 'static,
        progress: Progress,
    ) -> Result<LayerStack> {
        let build_lock = {
            let mut building = live.layers.building.lock();
            building.retain(|_, it| it.strong_count() > 0);
            let known = building.entry(target.view().family()).or_default();
            let build_lock = known.upgrade().unwrap_or_default();
            *known = Arc::downgrade(&build_lock);
            build_lock
        };
        let build_lock = build_lock.lock_owned().await;
        let live = live.clone();
        blocking(move || {
            let _build_lock = build_lock;
            let parent = live.layers.nearest(&target);
            let folder = match &parent {
                Some(parent) => parent.source.clone().map_or(RootFolder::None, RootFolder::Mounted),
                None => root_folder(&live)?,
            };
            let build = || live.layers.build(&live, parent.as_ref(), &target, &folder, &progress);
            match build() {
                Err(error) if error.kind() == ErrorKind::NoSpace && live.layers.drop_unused() => {
                    build()
                }
                outcome => outcome,
            }
        })
        .await
    }

    /// Builds a layer over `parent` that shows `target`. If `parent` shows it already, that is
    /// reused.
    fn build(
        &self,
        live: &LiveContext,
        parent: Option<&Arc<Layer>>,
        target: &Baseline,
        folder: &RootFolder,
        progress: &Progress,
    ) -> Result<LayerStack> {
        let source = if let RootFolder::Mounted(dir) = folder { Some(dir.clone()) } else { None };
        let mut state = match parent {
            Some(parent) => parent.state.lock().clone(),
            None => LayerState {
                last_used: Instant::now(),
                source_cursor: <_>::default(),
                failed: <_>::default(),
                unlisted: <_>::default(),
            },
        };
        state.last_used = Instant::now();
        let changes = state.source_cursor.advance(live, target, true, source.is_some())?;
        let mut recheck = Recheck { paths: changes.paths, everything: false };
        recheck.paths.extend(std::mem::take(&mut state.failed).into_keys());
        let manifest =
            source.as_ref().map(|_| block_on(target.view().manifest(true))).transpose()?;
        let (updates, mut warnings) = match (parent, &manifest) {
            (None, Some(_)) => Default::default(),
            _ => {
                if source.is_some() {
                    // Nothing watches a mounted source, so all copies of its files are checked.
                    let copied = parent.iter().flat_map(|it| it.stack());
                    recheck.paths.extend(copied.flat_map(|it| it.versions.keys().cloned()));
                }
                block_on(target.updates(parent.map(|it| &it.baseline), &recheck, |_, _| false))?
            }
        };
        match folder {
            RootFolder::Copied(paths) => {
                state.unlisted.extend(paths.iter().filter(|it| !updates.contains_key(it)).cloned());
            }
            _ => state.unlisted.extend(
                changes
                    .in_root_folder
                    .iter()
                    .flat_map(|it| unlisted_after_change(live, target, it)),
            ),
        }
        let (more_unlisted, over_source) = manifest.map(|it| (it.newcomers, it.pieces)).unzip();
        let (mut entries, current) = entries_to_write(parent.map(|it| &**it), updates, over_source);
        let mut closed_dirs = Vec::new();
        if parent.is_none() && source.is_some() {
            // The frozen files of a work tree must not come from the mounted folder, which goes on
            // changing.
            let frozen = block_on(target.frozen_part())?;
            entries.extend(frozen.entries.into_iter().map(|(path, entry)| (path, Some(entry))));
            closed_dirs = frozen.closed_dirs;
        }
        target.note_reads(&Vec::from_iter(current.iter().map(|it| (it.attr.ino, it.attr.version))));

        let top = match parent {
            Some(parent) if entries.is_empty() => {
                *parent.state.lock() = state.clone();
                parent.clone()
            }
            _ => {
                let dir = self.new_dir(live)?;
                fs::create_dir(&dir).map_err(cannot("make a layer"))?;
                let repository_copies = live.home.repositories();
                let make_opaque =
                    |path: &WorkspacePath| path.under(&dir).and_then(|it| system::make_opaque(&it));
                let done =
                    populate(target, &dir, &entries, Purpose::Layer(&repository_copies), progress)
                        .and_then(|done| {
                            closed_dirs
                                .iter()
                                .try_for_each(make_opaque)
                                .map_err(cannot("make a layer"))?;
                            Ok(done)
                        })
                        .inspect_err(|_| remove_tree(&dir))?;
                state.failed = done.failed;
                self.add(
                    live,
                    Layer {
                        dir,
                        parent: parent.cloned(),
                        source,
                        baseline: target.clone(),
                        versions: versions(done.entries),
                        bytes: done.bytes,
                        state: Mutex::new(state.clone()),
                    },
                )
            }
        };
        warnings.extend(state.failed.into_values());
        let unlisted =
            state.unlisted.iter().filter(|it| is_unlisted(target, it)).cloned().collect();
        Ok(LayerStack {
            top,
            source_cursor: state.source_cursor,
            warnings,
            unlisted,
            more_unlisted: more_unlisted.unwrap_or(0),
        })
    }
}
