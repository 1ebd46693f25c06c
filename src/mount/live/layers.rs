//! The lower layers of overlays: immutable folders that workspaces of one family share.
//!
//! A layer holds the difference between its baseline and its parent's. The layers are a cache, and
//! live in a folder that goes with the process that made them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sandfs_core::{
    Baseline, ContentChange, ErrorKind, Kind, ManifestEntry, Progress, Recheck, Result, Update,
    Version, WorkspacePath, blocking,
};

use super::{
    Followed, Live,
    export::is_current,
    populate::{Pieces, Purpose, populate},
    stats::{Entry, NodeType, Origin, Stat},
    wait,
};
use crate::platform::{
    cannot, remove_tree,
    run_folder::{Claim, RunFolder, remove_later},
    system,
};

/// The most layers in one overlay. A lookup of a missing name asks each of them.
const MAX_DEPTH: usize = 16;
/// The most layers that are kept, and for how long one that nothing uses is.
const MAX_LAYERS: usize = 256;
pub(crate) const LIFETIME: Duration = Duration::from_secs(6 * 3600);

pub(crate) struct Layer {
    dir: PathBuf,
    parent: Option<Arc<Layer>>,
    /// The source folder under the lowest layer, if it was too large to copy.
    source: Option<PathBuf>,
    /// What this layer shows together with those under it.
    baseline: Baseline,
    /// The files in this layer, each with its version if that is known.
    versions: HashMap<WorkspacePath, Option<Version>>,
    bytes: u64,
    state: Mutex<LayerState>,
}

#[derive(Clone)]
struct LayerState {
    used: Instant,
    followed: Followed,
    /// The paths that could not be read, each with a warning.
    failed: BTreeMap<WorkspacePath, String>,
    /// The paths of the source folder that the workspace may not list.
    unlisted: BTreeSet<WorkspacePath>,
}

impl Drop for Layer {
    fn drop(&mut self) {
        if self.dir.is_absolute() {
            remove_later(std::mem::take(&mut self.dir));
        }
    }
}

/// What a stack of layers has at a path.
enum Lookup {
    Node(Stat),
    Hidden,
    /// No layer has the path, so a source folder under the stack would show through.
    Absent,
}

impl Layer {
    fn stack(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |layer| layer.parent.as_deref())
    }

    /// The folders to mount, from the top.
    pub fn folders(&self) -> Vec<PathBuf> {
        self.stack().map(|it| it.dir.clone()).chain(self.source.clone()).collect()
    }

    pub fn source(&self) -> Option<&Path> {
        self.source.as_deref()
    }

    pub(super) fn version(&self, path: &WorkspacePath) -> Option<Version> {
        *self.stack().find_map(|it| it.versions.get(path))?
    }

    fn find(&self, path: &WorkspacePath) -> Lookup {
        let ancestors = Vec::from_iter(path.ancestors());
        for layer in self.stack() {
            let mut is_last = false;
            for above in ancestors.iter().rev().skip(1) {
                let Ok((stat, host)) =
                    above.under(&layer.dir).and_then(|it| Ok((Stat::of(&it)?, it)))
                else {
                    break;
                };
                match stat.kind {
                    NodeType::Whiteout => return Lookup::Hidden,
                    _ if above == path => return Lookup::Node(stat),
                    NodeType::Dir => is_last |= system::is_opaque(&host),
                    _ => return Lookup::Hidden,
                }
            }
            if is_last {
                return Lookup::Hidden;
            }
        }
        Lookup::Absent
    }

    /// Whether the stack shows a file as `piece` has it.
    fn has_file(&self, path: &WorkspacePath, piece: &ManifestEntry) -> bool {
        let attr = &piece.attr;
        let Lookup::Node(stat) = self.find(path) else { return false };
        is_current(&stat, self.version(path), attr)
            && (stat.mode, stat.mtime) == (attr.mode, attr.mtime.0)
    }
}

/// A stack of layers that shows a workspace.
pub(crate) struct Provided {
    pub top: Arc<Layer>,
    pub followed: Followed,
    pub warnings: Vec<String>,
    /// The paths that are in the source folder, and that the workspace does not list.
    pub unlisted: Vec<WorkspacePath>,
    /// The number of further unlisted paths, if the source folder is mounted directly.
    pub more_unlisted: u64,
}

/// The folder at a workspace's root, as a first layer needs to know it.
pub(crate) enum RootFolder {
    None,
    /// The folder is copied into the first layer. These are the paths in it.
    Copied(Vec<WorkspacePath>),
    /// The folder is too large to copy, and is mounted as the lowest layer.
    Mounted(PathBuf),
}

/// The layers of one process.
#[derive(Default)]
pub(crate) struct Layers {
    claim: Mutex<Option<Claim>>,
    all: Mutex<Vec<Arc<Layer>>>,
    /// Held while a layer is made for a family, so that its forks wait for that one.
    building: Mutex<HashMap<u64, Weak<tokio::sync::Mutex<()>>>>,
}

/// Leaves out of `updates` what the stack under `parent` shows already. `own` has the paths that a
/// mounted source folder does not show by itself. Returns the files that were found up to date too.
fn needed(
    parent: Option<&Layer>,
    updates: BTreeMap<WorkspacePath, Update>,
    own: Option<Pieces>,
) -> (Pieces, Vec<ManifestEntry>) {
    let mut pieces = Pieces::new();
    let mut dirs = Pieces::new();
    let mut current = Vec::new();
    let find = |path: &WorkspacePath| parent.map_or(Lookup::Absent, |it| it.find(path));
    for (path, piece) in own.iter().flatten().filter(|it| !updates.contains_key(it.0)) {
        let is_shown = match (piece, find(path)) {
            (None, found) => matches!(found, Lookup::Hidden),
            (Some(piece), _) if piece.attr.kind == Kind::File => {
                parent.is_some_and(|it| it.has_file(path, piece))
            }
            (Some(_), found) => {
                matches!(found, Lookup::Node(_)) || (path.is_root() && parent.is_some())
            }
        };
        if is_shown { &mut dirs } else { &mut pieces }.insert(path.clone(), piece.clone());
    }
    for (path, Update { before, after, content, .. }) in updates {
        let is_in_source = own.as_ref().is_some_and(|own| !own.contains_key(&path));
        let is_needed = match &after {
            _ if is_in_source && matches!(find(&path), Lookup::Absent) => false,
            None => match find(&path) {
                Lookup::Absent => own.is_some(),
                found => matches!(found, Lookup::Node(_)),
            },
            Some(piece) if piece.attr.kind == Kind::Dir => {
                let shape = |it: sandfs_core::Attr| (it.kind, it.mode, it.owner, it.mtime);
                before.map(shape) != Some(shape(piece.attr))
            }
            Some(piece) if content == ContentChange::Unknown && piece.attr.links == 1 => {
                let is_shown = parent.is_some_and(|it| it.has_file(&path, piece));
                current.extend(is_shown.then(|| piece.clone()));
                !is_shown
            }
            Some(_) => true,
        };
        if is_needed { &mut pieces } else { &mut dirs }.insert(path, after);
    }
    // A whiteout or a file covers all that was under its path.
    let is_dir =
        |piece: &Option<ManifestEntry>| piece.as_ref().is_some_and(|it| it.attr.kind == Kind::Dir);
    let covers = BTreeSet::from_iter(
        pieces.iter().chain(&dirs).filter(|it| !is_dir(it.1)).map(|it| it.0.clone()),
    );
    pieces.retain(|path, _| !path.ancestors().skip(1).any(|dir| covers.contains(&dir)));
    for path in Vec::from_iter(pieces.keys().cloned()) {
        pieces.extend(path.ancestors().skip(1).filter_map(|dir| dirs.remove_entry(&dir)));
    }
    (pieces, current)
}

impl Layers {
    fn new_dir(&self, live: &Live) -> Result<PathBuf> {
        Ok(self.folder(live)?.join(format!("{:016x}", fastrand::u64(..))))
    }

    /// A folder in the home that lasts as long as this process, or a sandbox that uses it.
    pub fn folder(&self, live: &Live) -> Result<PathBuf> {
        let mut claim = self.claim.lock();
        let found = claim.take().filter(|it| it.folder.0.exists());
        let found = found.map_or_else(|| RunFolder::make(&live.home), Ok);
        Ok(claim.insert(found.map_err(cannot("make a folder for the command"))?).folder.0.clone())
    }

    /// The layer from which the least must be written to show `target`.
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
        // A full stack gives up its small upper layers, which are then written again as one.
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

    /// A stack that shows `target`. `root_folder` is asked only if its family has no layer yet.
    pub async fn provide(
        live: &Arc<Live>,
        target: Baseline,
        root_folder: impl FnOnce(&Live) -> Result<RootFolder> + Send + 'static,
        progress: Progress,
    ) -> Result<Provided> {
        let turn = {
            let mut building = live.layers.building.lock();
            building.retain(|_, it| it.strong_count() > 0);
            let known = building.entry(target.view().family()).or_default();
            let turn = known.upgrade().unwrap_or_default();
            *known = Arc::downgrade(&turn);
            turn
        };
        let turn = turn.lock_owned().await;
        let live = live.clone();
        blocking(move || {
            let _turn = turn;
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

    fn build(
        &self,
        live: &Live,
        parent: Option<&Arc<Layer>>,
        target: &Baseline,
        folder: &RootFolder,
        progress: &Progress,
    ) -> Result<Provided> {
        let source = if let RootFolder::Mounted(dir) = folder { Some(dir.clone()) } else { None };
        let mut state = match parent {
            Some(parent) => parent.state.lock().clone(),
            None => LayerState {
                used: Instant::now(),
                followed: <_>::default(),
                failed: <_>::default(),
                unlisted: <_>::default(),
            },
        };
        state.used = Instant::now();
        let changes = state.followed.advance(live, target, true, source.is_some())?;
        let mut recheck = Recheck { paths: changes.paths, everything: false };
        recheck.paths.extend(std::mem::take(&mut state.failed).into_keys());
        let outline = source.as_ref().map(|_| wait(target.view().manifest(true))).transpose()?;
        let (updates, mut warnings) = match (parent, &outline) {
            (None, Some(_)) => Default::default(),
            _ => {
                if source.is_some() {
                    // Nothing watches a mounted source, so all copies of its files are checked.
                    let copied = parent.iter().flat_map(|it| it.stack());
                    recheck.paths.extend(copied.flat_map(|it| it.versions.keys().cloned()));
                }
                wait(target.updates(parent.map(|it| &it.baseline), &recheck, |_, _| false))?
            }
        };
        match folder {
            RootFolder::Copied(paths) => {
                state.unlisted.extend(paths.iter().filter(|it| !updates.contains_key(it)).cloned());
            }
            _ => state
                .unlisted
                .extend(changes.in_root_folder.iter().flat_map(|it| newcomers(live, target, it))),
        }
        let (more_unlisted, own) = outline.map(|it| (it.newcomers, it.pieces)).unzip();
        let (mut pieces, current) = needed(parent.map(|it| &**it), updates, own);
        let mut closed_dirs = Vec::new();
        if parent.is_none() && source.is_some() {
            // The frozen files of a work tree must not come from the folder, which goes on changing.
            let frozen = wait(target.frozen_part())?;
            pieces.extend(frozen.pieces.into_iter().map(|(path, piece)| (path, Some(piece))));
            closed_dirs = frozen.closed_dirs;
        }
        target.note_reads(&Vec::from_iter(current.iter().map(|it| (it.attr.ino, it.attr.version))));

        let top = match parent {
            Some(parent) if pieces.is_empty() => {
                *parent.state.lock() = state.clone();
                parent.clone()
            }
            _ => {
                let dir = self.new_dir(live)?;
                fs::create_dir(&dir).map_err(cannot("make a layer"))?;
                let snapshots = live.home.repositories();
                let close =
                    |path: &WorkspacePath| path.under(&dir).and_then(|it| system::make_opaque(&it));
                let done = populate(target, &dir, &pieces, Purpose::Layer(&snapshots), progress)
                    .and_then(|done| {
                        closed_dirs.iter().try_for_each(close).map_err(cannot("make a layer"))?;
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
        Ok(Provided {
            top,
            followed: state.followed,
            warnings,
            unlisted,
            more_unlisted: more_unlisted.unwrap_or(0),
        })
    }

    fn add(&self, live: &Live, layer: Layer) -> Arc<Layer> {
        let layer = self.all.lock().push_mut(Arc::new(layer)).clone();
        self.trim(live.layer_limit, LIFETIME).into_iter().for_each(remove_later);
        layer
    }

    /// Takes over an overlay's upper folder, which shows `baseline` on top of `parent`.
    pub(super) fn adopt(
        &self,
        live: &Live,
        parent: Arc<Layer>,
        (upper, entries): (&Path, BTreeMap<WorkspacePath, Entry>),
        baseline: Baseline,
        followed: Followed,
    ) {
        let Ok(dir) = self.new_dir(live) else { return };
        let mut state = parent.state.lock().clone();
        if fs::rename(upper, &dir).is_ok() {
            // The sandbox has seen source changes that its workspace may not list.
            let changes = state.followed.advance(live, &baseline, false, parent.source.is_some());
            let changed = changes.map(|it| it.in_root_folder).unwrap_or_default();
            state.unlisted.extend(changed.iter().flat_map(|it| newcomers(live, &baseline, it)));
            let state = Mutex::new(LayerState {
                used: Instant::now(),
                followed: followed.without_listener(),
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

    /// Drops unused layers, the longest unused first, until the rest are within both limits.
    /// Returns their folders, to be removed.
    fn trim(&self, max_bytes: u64, lifetime: Duration) -> Vec<PathBuf> {
        let mut all = self.all.lock();
        let mut dropped = Vec::new();
        loop {
            let unused = all.iter().enumerate().filter(|it| Arc::strong_count(it.1) == 1);
            let Some((used, position)) = unused.map(|(at, it)| (it.state.lock().used, at)).min()
            else {
                break;
            };
            let is_over =
                all.len() > MAX_LAYERS || all.iter().map(|it| it.bytes).sum::<u64>() > max_bytes;
            if !is_over && used.elapsed() < lifetime {
                break;
            }
            dropped.extend(
                Arc::into_inner(all.remove(position)).map(|mut it| std::mem::take(&mut it.dir)),
            );
        }
        dropped
    }

    /// Drops the layers that have not been used for long.
    pub fn expire(&self, live: &Live) {
        self.trim(live.layer_limit, LIFETIME).into_iter().for_each(remove_later);
    }

    /// Removes all layers that no sandbox uses, and returns whether there were any. Blocks.
    pub fn drop_unused(&self) -> bool {
        let dropped = self.trim(0, Duration::ZERO);
        dropped.iter().for_each(|dir| remove_tree(dir));
        !dropped.is_empty()
    }

    /// The folder of this process's layers, if it has one, with their bytes.
    pub fn usage(&self) -> Option<(PathBuf, u64)> {
        let folder = self.claim.lock().as_ref()?.folder.0.clone();
        Some((folder, self.all.lock().iter().map(|it| it.bytes).sum()))
    }

    /// Removes the whole folder, unless a sandbox still uses it. Blocks.
    pub fn remove(&self) {
        if let Some(claim) = self.claim.lock().take_if(|it| !it.folder.is_busy()) {
            remove_tree(&claim.folder.0);
        }
    }
}

fn versions(entries: BTreeMap<WorkspacePath, Entry>) -> HashMap<WorkspacePath, Option<Version>> {
    let files = entries.into_iter().filter(|it| it.1.stat.kind == NodeType::File);
    let version = |origin| if let Origin::Written(version) = origin { Some(version) } else { None };
    files.map(|(path, entry)| (path, version(entry.origin))).collect()
}

fn root_folder_of(state: &Baseline) -> Option<PathBuf> {
    let root = state.view().mappings().ok()?.into_iter().find(|it| it.at.is_root())?;
    sandfs_sources::FolderSource::path_in(&root.spec?)
}

/// Whether the folder at the root has an entry at `path` that the workspace does not list.
fn is_unlisted(state: &Baseline, path: &WorkspacePath) -> bool {
    state.lacks_entry(&WorkspacePath::root(), path)
        && root_folder_of(state)
            .is_some_and(|root| path.under(&root).is_ok_and(|it| it.symlink_metadata().is_ok()))
}

/// What may be unlisted after a change at `path` of the folder at the root.
fn newcomers(live: &Live, state: &Baseline, path: &WorkspacePath) -> Vec<WorkspacePath> {
    let all = if path.is_root() { root_folder_of(state) } else { None };
    let all = all.and_then(|root| super::measure(live, &root, (usize::MAX, u64::MAX)));
    let mut paths = all.map_or_else(|| vec![path.clone()], |it| it.0);
    paths.retain(|it| is_unlisted(state, it));
    paths
}
