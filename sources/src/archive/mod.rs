//! A source that shows a zip or tar file as a tree.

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
use self::{catalog::Catalog, content::MemberReader};
use crate::{
    Opener, PathClass,
    blocking::run_blocking,
    cache::Key,
    error::{check_dir, check_file},
    folder::resolve::canonical,
    range::clamp_range,
    spec,
    warnings::Warnings,
};

/// Part of a cached catalog's key. Raise it when catalogs are encoded differently, or when the same
/// archive would give a different catalog.
const CATALOG_FORMAT: u64 = 2;

/// A zip file, or a tar file that is plain or compressed with gzip, bzip2, xz or zstd.
#[derive(Clone)]
pub struct ArchiveSource(Arc<Archive>);

/// The state that all clones of an [`ArchiveSource`] share.
struct Archive {
    path: PathBuf,
    opener: Opener,
    latest: Mutex<Option<Arc<OpenArchive>>>,
    warnings: Warnings,
}

/// One version of the archive file, scanned and open for reading.
struct OpenArchive {
    catalog: Catalog,
    contents: MemberReader,
}

/// Returns a key that differs after any write to the file.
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
    /// Names the archive in an error, and drops the error's kind. A missing archive file must not
    /// look like a path that the archive lacks.
    fn error(&self, cause: io::Error) -> io::Error {
        io::Error::other(format!("{}: {cause}", quote(self.path.as_os_str().as_encoded_bytes())))
    }

    /// Returns the present version of the file. It scans the file unless its catalog is cached.
    fn load(&self) -> io::Result<Arc<OpenArchive>> {
        if self.opener.classifier().at(&self.path) == PathClass::Skipped {
            return Err(io::Error::other("it lies in sandfs's own home or mounts; copy it out"));
        }
        // Opening a fifo would wait for a writer.
        if !self.path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a file; give a folder without \"archive:\""));
        }
        let file = File::open(&self.path)?;
        let key = fingerprint(&self.path, &file)?;
        let mut latest = self.latest.lock();
        if let Some(loaded) = latest.as_ref().filter(|it| it.contents.key == key) {
            return Ok(loaded.clone());
        }
        let cache = self.opener.cache();
        let contents = MemberReader::new(file, key)?;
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
        Ok(latest.insert(Arc::new(OpenArchive { catalog, contents })).clone())
    }

    fn check_unchanged(&self, contents: &MemberReader) -> io::Result<()> {
        match fingerprint(&self.path, &contents.file)? == contents.key {
            true => Ok(()),
            false => Err(io::Error::other("it was written to while it was read; try again")),
        }
    }
}

impl ArchiveSource {
    pub(crate) const KIND: &str = "archive";

    /// Opens the archive at `path`. It only resolves the path; the file is read on first use.
    pub fn open(path: impl AsRef<Path>, opener: &Opener) -> io::Result<Self> {
        let path = path.as_ref();
        let name_archive = |cause| {
            io::Error::other(format!("{}: {cause}", quote(path.as_os_str().as_encoded_bytes())))
        };
        Ok(Self::new(canonical(path, opener.classifier()).map_err(name_archive)?, opener))
    }

    fn new(path: PathBuf, opener: &Opener) -> Self {
        Self(Arc::new(Archive {
            path,
            opener: opener.clone(),
            latest: Mutex::default(),
            warnings: Warnings::default(),
        }))
    }

    pub(crate) fn restore(spec: &SourceSpec, opener: &Opener) -> io::Result<Self> {
        Ok(Self::new(spec::decode::<OsString>(spec)?.into(), opener))
    }

    /// Runs `work` on a blocking thread, with the present version of the archive.
    async fn with_loaded<T: Send + 'static>(
        &self,
        path: &WorkspacePath,
        work: impl FnOnce(&Archive, &OpenArchive, &WorkspacePath) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let archive = self.0.clone();
        let path = path.clone();
        run_blocking(move || {
            work(&archive, &*archive.load().map_err(|it| archive.error(it))?, &path)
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
        spec::encode(Self::KIND, &self.0.path.as_os_str())
    }

    fn is_perishable(&self) -> bool {
        true
    }

    /// Allows for scanning a compressed tar, which is read to its end before the first call
    /// returns.
    fn time_limit(&self) -> Duration {
        Duration::from_secs(30 * 60)
    }

    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        self.with_loaded(path, |_, loaded, path| Ok(loaded.catalog.get(path)?.meta.clone())).await
    }

    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        self.with_loaded(dir, |_, loaded, dir| {
            check_dir(dir, loaded.catalog.get(dir)?.meta.kind)?;
            Ok(loaded.catalog.list(dir))
        })
        .await
    }

    async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)> {
        self.with_loaded(path, move |archive, OpenArchive { catalog, contents }, path| {
            let member = catalog.get(path)?;
            check_file(path, member.meta.kind)?;
            let range = clamp_range(member.meta.size, offset, len);
            let read = contents.read(archive.opener.cache(), member, range);
            let read = archive.check_unchanged(contents).and(read);
            Ok((read.map_err(|cause| archive.error(cause))?, member.meta.clone()))
        })
        .await
    }

    fn take_warnings(&self) -> Vec<String> {
        self.0.warnings.take()
    }
}
