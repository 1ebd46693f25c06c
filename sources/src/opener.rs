//! Turns the saved form of a source back into the source, and holds what sources share.

use std::{io, sync::Arc};

use sandfs_core::{Source, SourceOpener, SourceSpec};

use crate::{
    AnyTerrain, ArchiveSource, BucketSource, Cache, Environment, FolderSource, GitSource,
    MemorySource, Terrain, environment::Keyring,
};

/// Opens every kind of source in this crate. Clones share a cache and credentials. The default
/// is on [`AnyTerrain`], with a cache that has no folder.
#[derive(Clone)]
pub struct Opener {
    terrain: Arc<dyn Terrain>,
    cache: Arc<Cache>,
    keyring: Arc<Keyring>,
}

impl Opener {
    /// An opener whose sources stand on `terrain`, and keep what they fetch in `cache`.
    pub fn new(terrain: Arc<dyn Terrain>, cache: Cache) -> Self {
        Self { terrain, cache: Arc::new(cache), keyring: Arc::default() }
    }

    /// Offers credentials to the sources that lack their own, or whose own are refused. A
    /// bucket's go only to buckets at the same endpoint.
    pub fn lend(&self, environment: &Environment) {
        self.keyring.keep(GitSource::KIND, environment);
        crate::bucket::services(environment).for_each(|it| self.keyring.keep(&it, environment));
    }

    /// Where its sources keep what they have fetched.
    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    pub(crate) fn terrain(&self) -> &dyn Terrain {
        &*self.terrain
    }

    pub(crate) fn keyring(&self) -> &Keyring {
        &self.keyring
    }
}

impl Default for Opener {
    fn default() -> Self {
        Self::new(Arc::new(AnyTerrain), Cache::default())
    }
}

impl SourceOpener for Opener {
    fn open(&self, spec: &SourceSpec) -> io::Result<Arc<dyn Source>> {
        Ok(match spec.kind.as_str() {
            ArchiveSource::KIND => Arc::new(ArchiveSource::restore(spec, self)?),
            BucketSource::KIND => Arc::new(BucketSource::restore(spec, self)?),
            FolderSource::KIND => {
                Arc::new(FolderSource::restore(&spec.data, self.terrain.clone())?)
            }
            GitSource::KIND => Arc::new(GitSource::restore(spec, self)?),
            MemorySource::KIND => Arc::new(MemorySource::restore(spec)?),
            kind => {
                let message = format!("this sandfs has no source of kind {kind:?}; upgrade sandfs");
                return Err(io::Error::new(io::ErrorKind::Unsupported, message));
            }
        })
    }
}
