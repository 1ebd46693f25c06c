//! Turns the saved form of a source back into the source, and holds what sources share.

use std::{
    fmt, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use sandfs_core::{Error, ErrorKind, Result, Source, SourceOpener, SourceSpec};

use crate::{
    Cache, Commits, Environment, FolderSource, NullClassifier, PathClassifier, SourceAddress,
    cache::Key, environment::Keyring, registry, work_tree,
};

/// Opens every kind of source in this crate. Clones share a cache and credentials. The default
/// is on [`NullClassifier`], with a cache that has no folder.
#[derive(Clone)]
pub struct Opener {
    terrain: Arc<dyn PathClassifier>,
    cache: Arc<Cache>,
    keyring: Arc<Keyring>,
    snapshots: Option<Arc<Path>>,
    /// The counts of commits that were worked out last, by all that they depend on.
    pub(crate) commit_counts: Arc<quick_cache::sync::Cache<Key, Commits>>,
}

impl Opener {
    /// An opener whose sources stand on `terrain`, and keep what they fetch in `cache`.
    pub fn new(terrain: Arc<dyn PathClassifier>, cache: Cache) -> Self {
        Self {
            terrain,
            cache: Arc::new(cache),
            keyring: Arc::default(),
            snapshots: None,
            commit_counts: Arc::new(quick_cache::sync::Cache::new(1024)),
        }
    }

    /// The same opener, with `dir` as the folder for the snapshots of [`WorkTreeSource`]s. The
    /// path is absolute and has no symlinks. The folder belongs with the store: it is no cache.
    pub fn with_snapshots(self, dir: PathBuf) -> Self {
        Self { snapshots: Some(dir.into()), ..self }
    }

    /// Removes the snapshots that no process holds, and for whose family `is_needed` is false. Blocks.
    pub fn remove_unused_snapshots(&self, is_needed: impl Fn(u64) -> bool) {
        if let Some(dir) = &self.snapshots {
            work_tree::remove_unused(dir, is_needed);
        }
    }

    /// Like [`FolderSource::open_in`], on this opener's terrain. The source finds the user's git
    /// settings through the environment that was [lent](Self::offer_credentials) last.
    pub fn folder(&self, path: impl AsRef<Path>) -> Result<FolderSource> {
        Ok(FolderSource::open_in(path, self.terrain.clone())?.with_keyring(&self.keyring))
    }

    /// Opens the source that a user has named. Blocks, and may fetch from a server.
    ///
    /// `is_root` says whether it will be mapped at the root of a workspace, where a git source
    /// gets a `.git`. An unknown kind fails with [`ErrorKind::Invalid`].
    pub fn open_address(&self, address: &SourceAddress, is_root: bool) -> Result<Arc<dyn Source>> {
        let Some(addressing) = registry::addressing(&address.kind) else {
            let known = Vec::from_iter(registry::addressable().map(|(name, _)| name)).join(", ");
            let message =
                format!("no source address has the kind {:?}; use one of {known}", address.kind);
            return Err(Error::new(ErrorKind::Invalid, message));
        };
        let cannot_use = |kind, cause: &dyn fmt::Display| {
            Error::new(kind, format!("cannot use the {}: {cause}", addressing.noun))
        };
        if address.revision.is_some() && !addressing.has_revisions {
            return Err(cannot_use(
                ErrorKind::Invalid,
                &"it has no revisions; name it without one",
            ));
        }
        (addressing.open)(address, is_root, self)
            .map_err(|cause| cannot_use(error_kind_of(&cause), &cause))
    }

    pub(crate) fn saved_folder(&self, path: &[u8]) -> io::Result<FolderSource> {
        Ok(FolderSource::restore(path, self.terrain.clone())?.with_keyring(&self.keyring))
    }

    pub(crate) fn snapshots(&self) -> io::Result<&Path> {
        let message = "the opener has no folder for snapshots; give it one with with_snapshots";
        self.snapshots.as_deref().ok_or_else(|| io::Error::other(message))
    }

    pub(crate) fn environment(&self) -> Environment {
        self.keyring.for_git()
    }

    /// Offers credentials to the sources that lack their own, or whose own are refused. A
    /// bucket's go only to buckets at the same endpoint.
    pub fn offer_credentials(&self, environment: &Environment) {
        for offer in registry::KINDS.iter().filter_map(|kind| kind.offer_credentials) {
            offer(environment, self);
        }
    }

    /// Where its sources keep what they have fetched.
    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    pub(crate) fn terrain(&self) -> &dyn PathClassifier {
        &*self.terrain
    }

    pub(crate) fn keyring(&self) -> &Keyring {
        &self.keyring
    }
}

impl Default for Opener {
    fn default() -> Self {
        Self::new(Arc::new(NullClassifier), Cache::default())
    }
}

impl SourceOpener for Opener {
    fn open(&self, spec: &SourceSpec) -> io::Result<Arc<dyn Source>> {
        if spec.kind == SourceAddress::SPEC_KIND {
            let message = "a source address is not a saved source; open it with open_address";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let Some(kind) = registry::find(&spec.kind) else {
            let message =
                format!("this sandfs has no source of kind {:?}; upgrade sandfs", spec.kind);
            return Err(io::Error::new(io::ErrorKind::Unsupported, message));
        };
        (kind.restore)(spec, self)
    }
}

/// Returns the kind under which a failure to open an address is reported.
fn error_kind_of(cause: &io::Error) -> ErrorKind {
    match cause.kind() {
        io::ErrorKind::NotFound => ErrorKind::NotFound,
        io::ErrorKind::PermissionDenied => ErrorKind::Denied,
        io::ErrorKind::StorageFull => ErrorKind::NoSpace,
        io::ErrorKind::ResourceBusy | io::ErrorKind::AddrInUse => ErrorKind::Busy,
        io::ErrorKind::InvalidInput => ErrorKind::Invalid,
        _ => ErrorKind::Io,
    }
}
