//! Opens sources from their addresses and saved forms, and holds what those sources share.

use std::{
    fmt, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use sandfs_core::{Error, ErrorKind, Result, Source, SourceOpener, SourceSpec};

use crate::{
    Cache, Commits, Environment, FolderSource, NullClassifier, PathClassifier, SourceAddress,
    cache::Key, environment::Keyring, families, registry, remote::RemoteCaches,
};

/// Opens every kind of source in this crate. Clones share a cache and credentials.
///
/// The default uses [`NullClassifier`] and a cache that has no folder.
#[derive(Clone)]
pub struct Opener {
    classifier: Arc<dyn PathClassifier>,
    cache: Arc<Cache>,
    keyring: Arc<Keyring>,
    /// The folder that holds the repository copies of work tree sources.
    repository_copies: Option<Arc<Path>>,
    /// Recent results of counting commits, keyed by a hash of everything that they depend on.
    pub(crate) commit_counts: Arc<quick_cache::sync::Cache<Key, (Commits, Vec<String>)>>,
    pub(crate) remote_caches: Arc<RemoteCaches>,
}

impl Opener {
    /// Creates an opener whose sources classify host paths with `classifier`, and keep what they
    /// fetch in `cache`.
    pub fn new(classifier: Arc<dyn PathClassifier>, cache: Cache) -> Self {
        Self {
            classifier,
            cache: Arc::new(cache),
            keyring: Arc::default(),
            repository_copies: None,
            commit_counts: Arc::new(quick_cache::sync::Cache::new(1024)),
            remote_caches: Arc::default(),
        }
    }

    /// Sets the folder in which [`WorkTreeSource`](crate::WorkTreeSource)s keep their repository
    /// copies.
    ///
    /// The path must be absolute and have no symlinks. The folder is not a cache: saved workspaces
    /// need it as much as their store.
    pub fn with_repository_copies(self, dir: PathBuf) -> Self {
        Self { repository_copies: Some(dir.into()), ..self }
    }

    /// Removes each repository copy that no process holds and no family of workspaces needs.
    /// `is_needed` is called with a family's id. Blocks.
    pub fn remove_unused_repository_copies(&self, is_needed: impl Fn(u64) -> bool) {
        if let Some(dir) = &self.repository_copies {
            families::remove_unused(dir, is_needed);
        }
    }

    /// Opens a folder as [`FolderSource::open_in`] does, with this opener's classifier. The source
    /// finds the user's git settings through the environment that was
    /// [offered](Self::offer_credentials) last.
    pub fn folder(&self, path: impl AsRef<Path>) -> Result<FolderSource> {
        Ok(FolderSource::open_in(path, self.classifier.clone())?.with_keyring(&self.keyring))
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

    /// Restores the folder source with this saved path, without any I/O.
    pub(crate) fn saved_folder(&self, path: &[u8]) -> io::Result<FolderSource> {
        Ok(FolderSource::restore(path, self.classifier.clone())?.with_keyring(&self.keyring))
    }

    pub(crate) fn repository_copies(&self) -> io::Result<&Path> {
        let message =
            "the opener has no folder for repository copies; set one with with_repository_copies";
        self.repository_copies.as_deref().ok_or_else(|| io::Error::other(message))
    }

    /// Returns the environment in which git runs.
    pub(crate) fn environment(&self) -> Environment {
        self.keyring.for_git()
    }

    /// Offers credentials to the sources that lack their own, or whose own are refused. Keys for a
    /// bucket service go only to buckets at the same endpoint.
    pub fn offer_credentials(&self, environment: &Environment) {
        for offer in registry::KINDS.iter().filter_map(|kind| kind.offer_credentials) {
            offer(environment, self);
        }
    }

    /// Returns the cache in which its sources keep what they have fetched.
    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    pub(crate) fn shared_cache(&self) -> Arc<Cache> {
        self.cache.clone()
    }

    pub(crate) fn classifier(&self) -> &dyn PathClassifier {
        &*self.classifier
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
