//! A zip or tar file as a tree.

mod catalog;
mod content;
pub mod reader;
mod registration;
mod scan;

use std::{
    ffi::OsString,
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use sandfs_core::{Name, Source, SourceMeta, SourceSpec, WorkspacePath, quote};

pub(crate) use self::registration::REGISTRATION;
use self::{catalog::Catalog, content::Contents};
use crate::{
    Opener, PathClass,
    cache::Key,
    contract::{self, check_dir, check_file, off_thread, span},
    folder::resolve::canonical,
    warnings::Warnings,
};

/// Raise it when a catalog is stored differently, or when an archive would give another one.
const CATALOG_FORMAT: u64 = 2;

/// A zip file, or a tar file that is plain or compressed with gzip, bzip2, xz or zstd.
#[derive(Clone)]
pub struct ArchiveSource(Arc<Archive>);

struct Archive {
    path: PathBuf,
    opener: Opener,
    latest: Mutex<Option<Arc<Edition>>>,
    warnings: Warnings,
}

/// One version of the file.
struct Edition {
    catalog: Catalog,
    contents: Contents,
}

/// Differs after any write to the file.
fn fingerprint(path: &Path, file: &File) -> io::Result<Key> {
    let meta = file.metadata()?;
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        (meta.ino(), meta.ctime(), meta.ctime_nsec())
    };
    #[cfg(not(unix))]
    let changed = ();
    let stamp = format!("{:?}", (meta.len(), meta.modified()?, changed));
    Ok(Key::of(&[b"archive 1", path.as_os_str().as_encoded_bytes(), stamp.as_bytes()]))
}

impl Archive {
    /// No fault of the file may pass for a path that the archive lacks.
    fn failed(&self, cause: io::Error) -> io::Error {
        io::Error::other(format!("{}: {cause}", quote(self.path.as_os_str().as_encoded_bytes())))
    }

    fn load(&self) -> io::Result<Arc<Edition>> {
        if self.opener.terrain().at(&self.path) == PathClass::Skipped {
            return Err(io::Error::other("it lies in sandfs's own home or mounts; copy it out"));
        }
        // Opening a fifo would wait for a writer.
        if !self.path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a file; give a folder without \"archive:\""));
        }
        let file = File::open(&self.path)?;
        let (key, mut latest) = (fingerprint(&self.path, &file)?, self.latest.lock());
        if let Some(edition) = latest.as_ref().filter(|it| it.contents.key == key) {
            return Ok(edition.clone());
        }
        let (cache, contents) = (self.opener.cache(), Contents::new(file, key)?);
        let catalog_key = key.part("catalog", CATALOG_FORMAT);
        let saved = cache.get(catalog_key).and_then(|bytes| postcard::from_bytes(&bytes).ok());
        let catalog: Catalog = match saved {
            Some(catalog) => catalog,
            None => {
                let catalog = contents.scan(cache)?;
                self.check_unchanged(&contents)?;
                cache.put(catalog_key, &postcard::to_stdvec(&catalog).map_err(io::Error::other)?);
                catalog
            }
        };
        catalog.warnings.iter().for_each(|text| self.warnings.add(text));
        Ok(latest.insert(Arc::new(Edition { catalog, contents })).clone())
    }

    fn check_unchanged(&self, contents: &Contents) -> io::Result<()> {
        match fingerprint(&self.path, &contents.file)? == contents.key {
            true => Ok(()),
            false => Err(io::Error::other("it was written to while it was read; try again")),
        }
    }
}

impl ArchiveSource {
    pub(crate) const KIND: &str = "archive";

    /// The archive at `path`, which is first read when the source is.
    pub fn open(path: impl AsRef<Path>, opener: &Opener) -> io::Result<Self> {
        let path = path.as_ref();
        let named = |cause| {
            io::Error::other(format!("{}: {cause}", quote(path.as_os_str().as_encoded_bytes())))
        };
        Ok(Self::at(canonical(path, opener.terrain()).map_err(named)?, opener))
    }

    fn at(path: PathBuf, opener: &Opener) -> Self {
        let (latest, warnings) = Default::default();
        Self(Arc::new(Archive { path, opener: opener.clone(), latest, warnings }))
    }

    pub(crate) fn restore(spec: &SourceSpec, opener: &Opener) -> io::Result<Self> {
        Ok(Self::at(contract::restore::<OsString>(spec)?.into(), opener))
    }

    async fn with<T: Send + 'static>(
        &self,
        path: &WorkspacePath,
        work: impl FnOnce(&Archive, &Edition, &WorkspacePath) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (archive, path) = (self.0.clone(), path.clone());
        off_thread(move || {
            work(&archive, &*archive.load().map_err(|it| archive.failed(it))?, &path)
        })
        .await
    }
}

#[async_trait]
impl Source for ArchiveSource {
    fn label(&self) -> String {
        format!("archive:{}", self.0.path.display())
    }

    fn spec(&self) -> Option<SourceSpec> {
        contract::save(Self::KIND, &self.0.path.as_os_str())
    }

    fn is_perishable(&self) -> bool {
        true
    }

    /// A compressed tar is read through before its first answer.
    fn time_limit(&self) -> Duration {
        Duration::from_secs(30 * 60)
    }

    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        self.with(path, |_, edition, path| Ok(edition.catalog.get(path)?.meta.clone())).await
    }

    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        self.with(dir, |_, edition, dir| {
            check_dir(dir, edition.catalog.get(dir)?.meta.kind)?;
            Ok(edition.catalog.list(dir))
        })
        .await
    }

    async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)> {
        self.with(path, move |archive, Edition { catalog, contents }, path| {
            let member = catalog.get(path)?;
            check_file(path, member.meta.kind)?;
            let range = span(member.meta.size, offset, len);
            let read = contents.read(archive.opener.cache(), member, range);
            let read = archive.check_unchanged(contents).and(read);
            Ok((read.map_err(|cause| archive.failed(cause))?, member.meta.clone()))
        })
        .await
    }

    fn take_warnings(&self) -> Vec<String> {
        self.0.warnings.take()
    }
}
