//! The supplied sources of saved workspaces. Each has a folder that keeps what was read of it.

use std::{
    collections::HashMap,
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use sandfs_core::SourceSpec;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::{ContentCache, SuppliedSource, Supplier, known::Known, tree::Tree};
use crate::{Cache, Opener, blocking::run_blocking, cache::create_private_dir, families, spec};

/// The files in a source's folder. The number is that of their format.
const LOG: &str = "log-1";
const CONTENTS: &str = "contents-1";

/// The saved form of a supplied source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SuppliedSpec {
    id: u128,
    label: String,
}

impl SuppliedSpec {
    /// The [kind](SourceSpec::kind) of its spec.
    pub const KIND: &str = "supplied";

    /// Makes the spec of a new source, which users know as `label`.
    pub fn new(label: String) -> Self {
        Self { id: fastrand::u128(..), label }
    }

    /// Decodes the spec of a supplied source. Returns `None` for that of any other source.
    pub fn decode(spec: &SourceSpec) -> Option<Self> {
        if spec.kind == Self::KIND { spec::decode(spec).ok() } else { None }
    }

    /// Returns the form in which requests and the store hold it.
    pub fn encode(&self) -> Option<SourceSpec> {
        spec::encode(Self::KIND, self)
    }

    /// Returns the name by which users know the source.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// Returns the source's folder, within the folder of all supplied sources.
    pub fn dir(&self, all: &Path) -> PathBuf {
        all.join(format!("{:032x}", self.id))
    }
}

/// A saved source, whose folder is read on first use.
pub(super) struct Saved {
    pub spec: SuppliedSpec,
    pub dir: PathBuf,
    supplier: Arc<dyn Supplier>,
    cache: ContentCache,
    scratch: Arc<Cache>,
    tree: OnceCell<Tree>,
}

impl Saved {
    pub async fn tree(&self) -> io::Result<&Tree> {
        self.tree.get_or_try_init(|| Box::pin(self.load())).await
    }

    async fn load(&self) -> io::Result<Tree> {
        let dir = self.dir.clone();
        let read = move || {
            create_private_dir(&dir)?;
            let mut options = File::options();
            options.read(true).write(true).create(true).truncate(false);
            Ok((Known::load(options.open(dir.join(LOG))?)?, options.open(dir.join(CONTENTS))?))
        };
        // No error of the folder may be taken for a file that the supplier lacks.
        let (known, contents) = run_blocking(read).await.map_err(|cause| {
            io::Error::other(format!("cannot use {}: {cause}", self.dir.display()))
        })?;
        Ok(Tree {
            known: Mutex::new(known),
            content_file: contents.into(),
            is_saved: true,
            scratch: self.scratch.clone(),
            ..Tree::new(self.spec.label.clone(), self.supplier.clone(), self.cache.clone())
        })
    }
}

/// Opens the supplied sources of one store. Only one process may do so at a time.
pub struct SuppliedSources {
    dir: PathBuf,
    cache: ContentCache,
    scratch: Arc<Cache>,
    /// The sources that are in use, since each log must have only one writer.
    open: Mutex<HashMap<u128, Weak<Saved>>>,
}

impl SuppliedSources {
    /// `dir` holds a folder for each source. Temporary files go to the disk of `opener`'s cache.
    pub fn new(dir: PathBuf, opener: &Opener) -> Self {
        let scratch = opener.shared_cache();
        Self { dir, cache: ContentCache::default(), scratch, open: Mutex::default() }
    }

    /// Opens a source without any I/O. It asks `supplier` for what its folder does not have.
    pub fn open(&self, spec: SuppliedSpec, supplier: Arc<dyn Supplier>) -> SuppliedSource {
        let mut open = self.open.lock();
        open.retain(|_, source| source.strong_count() > 0);
        let id = spec.id;
        let saved = open.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| {
            Arc::new(Saved {
                dir: spec.dir(&self.dir),
                spec,
                supplier,
                cache: self.cache.clone(),
                scratch: self.scratch.clone(),
                tree: OnceCell::new(),
            })
        });
        open.insert(id, Arc::downgrade(&saved));
        SuppliedSource(super::State::Saved(saved))
    }

    /// Removes the folder of each source that no family of workspaces needs. `is_needed` is called
    /// with a family's id. Blocks.
    pub fn remove_unused(&self, is_needed: impl Fn(u64) -> bool) {
        families::remove_unused(&self.dir, is_needed);
    }
}
