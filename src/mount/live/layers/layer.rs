//! One layer, and lookups in a stack of layers.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;
use sandfs_core::{Baseline, ManifestEntry, Version, WorkspacePath};

use crate::{
    mount::live::{
        SourceCursor,
        export::is_current,
        stat::{NodeType, Stat},
        stat_cache::{CacheEntry, Origin},
    },
    platform::{remove_later, system},
};

/// One lower layer. With its chain of parents it forms a stack. Dropping it removes its folder.
pub(crate) struct Layer {
    pub(super) dir: PathBuf,
    pub(super) parent: Option<Arc<Layer>>,
    /// The source folder under the lowest layer, if it was too large to copy.
    pub(super) source: Option<PathBuf>,
    /// The state that this layer shows together with those under it.
    pub(super) baseline: Baseline,
    /// The files in this layer, each with its version if that is known.
    pub(super) versions: HashMap<WorkspacePath, Option<Version>>,
    pub(super) bytes: u64,
    pub(super) state: Mutex<LayerState>,
}

/// The part of a layer that changes when the layer is reused.
#[derive(Clone)]
pub(super) struct LayerState {
    /// When the layer was last used.
    pub(super) last_used: Instant,
    pub(super) source_cursor: SourceCursor,
    /// The paths that could not be read, each with a warning.
    pub(super) failed: BTreeMap<WorkspacePath, String>,
    /// The paths in the source folder that may be missing from the workspace's listings.
    pub(super) unlisted: BTreeSet<WorkspacePath>,
}

impl Drop for Layer {
    fn drop(&mut self) {
        // `Layers::trim` leaves an empty path when it takes over the removal.
        if self.dir.is_absolute() {
            remove_later(std::mem::take(&mut self.dir));
        }
    }
}

/// What a stack of layers has at a path.
pub(super) enum Lookup {
    Node(Stat),
    /// A layer hides the path, by a whiteout, an opaque directory or a file above it.
    Hidden,
    /// No layer has the path, so a source folder under the stack would show through.
    Absent,
}

impl Layer {
    /// Returns this layer and those under it, from the top.
    pub(super) fn stack(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |layer| layer.parent.as_deref())
    }

    /// Returns the folders to mount, from the top.
    pub fn folders(&self) -> Vec<PathBuf> {
        self.stack().map(|it| it.dir.clone()).chain(self.source.clone()).collect()
    }

    /// Returns the source folder, if it is mounted as the lowest layer.
    pub fn source(&self) -> Option<&Path> {
        self.source.as_deref()
    }

    /// Returns the version of a file in the stack, if that is known.
    pub(in crate::mount::live) fn version(&self, path: &WorkspacePath) -> Option<Version> {
        *self.stack().find_map(|it| it.versions.get(path))?
    }

    /// Looks a path up in the stack, as overlayfs would.
    pub(super) fn find(&self, path: &WorkspacePath) -> Lookup {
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

    /// Returns whether the stack shows a file with the content, mode and time of `entry`.
    pub(super) fn has_file(&self, path: &WorkspacePath, entry: &ManifestEntry) -> bool {
        let attr = &entry.attr;
        let Lookup::Node(stat) = self.find(path) else { return false };
        is_current(&stat, self.version(path), attr)
            && (stat.mode, stat.mtime) == (attr.mode, attr.mtime.0)
    }
}

/// Returns the version of each file among `entries`, where that is known.
pub(super) fn versions(
    entries: BTreeMap<WorkspacePath, CacheEntry>,
) -> HashMap<WorkspacePath, Option<Version>> {
    let files = entries.into_iter().filter(|it| it.1.stat.kind == NodeType::File);
    let version = |origin| if let Origin::Written(version) = origin { Some(version) } else { None };
    files.map(|(path, entry)| (path, version(entry.origin))).collect()
}
