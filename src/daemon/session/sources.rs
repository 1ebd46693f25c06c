//! Opens the sources that requests name, and those that workspaces have saved.

use std::{ffi::OsStr, io, os::unix::ffi::OsStrExt, path::Path, sync::Arc};

use sandfs_core::{NewMapping, Pinning, Result, Source, SourceOpener, SourceSpec, blocking};
use sandfs_sources::{FolderSource, Opener};

use crate::daemon::{
    Home, cannot,
    mounts::{Located, MountWatch},
    process::folder::MountedFolder,
    request::{SourceAt, SourceName},
};

#[derive(Clone)]
pub(crate) struct Sources {
    pub home: Home,
    pub watch: Arc<MountWatch>,
}

impl Sources {
    fn source(&self, name: &SourceName) -> Result<Arc<dyn Source>> {
        match name {
            SourceName::Folder(path) => {
                Ok(Arc::new(FolderSource::open_in(path, self.watch.clone())?))
            }
            SourceName::Saved(spec) => self.open(spec).map_err(cannot("open the source")),
        }
    }

    pub async fn mappings(
        &self,
        sources: Vec<SourceAt>,
        pinning: Pinning,
    ) -> Result<Vec<NewMapping>> {
        let this = self.clone();
        let open = move |(at, name)| Ok(NewMapping { at, source: this.source(&name)?, pinning });
        blocking(move || sources.into_iter().map(open).collect()).await
    }

    /// A folder or a file for one operation, which unlike a mapped one may lie in a mount.
    pub async fn passing(&self, name: SourceName) -> Result<Arc<dyn Source>> {
        let this = self.clone();
        blocking(move || {
            let SourceName::Folder(path) = &name else { return this.source(&name) };
            match this.watch.table().locate(Path::new(path))? {
                Located::Outside(_) => this.source(&name),
                _ => Ok(Arc::new(MountedFolder::new(&this.home, path.into()))),
            }
        })
        .await
    }
}

impl SourceOpener for Sources {
    fn open(&self, spec: &SourceSpec) -> io::Result<Arc<dyn Source>> {
        match spec.kind.as_str() {
            MountedFolder::KIND => {
                Ok(Arc::new(MountedFolder::new(&self.home, OsStr::from_bytes(&spec.data).into())))
            }
            _ => Opener::new(self.watch.clone()).open(spec),
        }
    }
}
