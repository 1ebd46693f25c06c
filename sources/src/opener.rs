//! Turns the saved form of a source back into the source.

use std::{io, sync::Arc};

use sandfs_core::{Source, SourceOpener, SourceSpec};

use crate::{AnyTerrain, FolderSource, MemorySource, Terrain};

/// Opens every kind of source in this crate. The default is on [`AnyTerrain`].
#[derive(Clone)]
pub struct Opener {
    terrain: Arc<dyn Terrain>,
}

impl Opener {
    /// An opener whose folder sources stand on `terrain`.
    pub fn new(terrain: Arc<dyn Terrain>) -> Self {
        Self { terrain }
    }
}

impl Default for Opener {
    fn default() -> Self {
        Self::new(Arc::new(AnyTerrain))
    }
}

impl SourceOpener for Opener {
    fn open(&self, spec: &SourceSpec) -> io::Result<Arc<dyn Source>> {
        Ok(match spec.kind.as_str() {
            FolderSource::KIND => {
                Arc::new(FolderSource::restore(&spec.data, self.terrain.clone())?)
            }
            MemorySource::KIND => Arc::new(MemorySource::restore(&spec.data)?),
            kind => {
                let message = format!("this sandfs has no source of kind {kind:?}; upgrade sandfs");
                return Err(io::Error::new(io::ErrorKind::Unsupported, message));
            }
        })
    }
}
