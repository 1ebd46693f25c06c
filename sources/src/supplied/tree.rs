//! Lists and reads a supplied source, and gives its files their versions.
//!
//! The supplier is asked for each listing and each file once, and again by a refresh or an apply.
//! A file keeps its version until it is seen to have a different size or content.

use std::{
    collections::{BTreeSet, HashSet},
    io,
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;
use sandfs_core::{Name, SourceMeta, Timestamp, WorkspacePath};

use super::{
    ContentCache, Supplier, SupplierCall,
    contents::{Body, ContentFile, MAX_IN_MEMORY, digest},
    known::{Entry, Known, Record, new_version},
    supplier::SupplierClient,
};
use crate::{Cache, blocking::run_blocking, temp_files::TempFiles};

/// The state of one supplied source.
pub(super) struct Tree {
    pub label: String,
    pub supplier: SupplierClient,
    pub known: Mutex<Known>,
    pub content_file: ContentFile,
    pub cache: ContentCache,
    /// Whether all that is read is kept on disk.
    pub is_saved: bool,
    pub temp_files: TempFiles,
    /// The cache on whose disk the temporary files are.
    pub scratch: Arc<Cache>,
    /// The directories that an apply has made, and that the supplier may not have yet.
    pub made_dirs: Mutex<BTreeSet<WorkspacePath>>,
}

/// Keeps the workspace from taking an error to mean that a listed directory is empty.
fn not_as_missing(cause: io::Error) -> io::Error {
    if cause.kind() != io::ErrorKind::NotFound {
        return cause;
    }
    cause.into_inner().map_or_else(|| io::Error::other("it is missing"), io::Error::other)
}

impl Tree {
    /// Makes an unsaved tree, of which nothing is known yet.
    pub fn new(label: String, supplier: Arc<dyn Supplier>, cache: ContentCache) -> Self {
        Self {
            label,
            supplier: SupplierClient(supplier),
            known: Mutex::new(Known::new()),
            content_file: ContentFile::default(),
            cache,
            is_saved: false,
            temp_files: TempFiles::default(),
            scratch: Arc::default(),
            made_dirs: Mutex::default(),
        }
    }

    pub fn entry(&self, path: &WorkspacePath) -> Option<Entry> {
        self.known.lock().get(path).cloned()
    }

    /// Returns what is known about a path. Lists the directories above it if necessary.
    pub async fn find(&self, path: &WorkspacePath) -> io::Result<Entry> {
        loop {
            if let Some(entry) = self.entry(path) {
                return Ok(entry);
            }
            match path.ancestors().find_map(|it| Some((self.entry(&it)?, it))) {
                Some((entry, found)) if found == *path => return Ok(entry),
                Some((entry, dir)) if entry.is_dir() && !entry.is_listed => {
                    Box::pin(self.list(&dir)).await?;
                }
                _ => return Err(io::ErrorKind::NotFound.into()),
            }
        }
    }

    /// Asks the supplier for a directory's entries, and again for the files there that were read.
    pub async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        let own = self.find(dir).await?;
        let listing = self.supplier.list(dir).await.map_err(not_as_missing)?;
        let mut to_read = Vec::new();
        {
            let mut known = self.known.lock();
            let mut records = Vec::new();
            for listed in &listing {
                let path = dir.join(&listed.name);
                let old = known.get(&path);
                let entry = Entry::listed(listed, old);
                // A refresh merges a new file with the workspace's own, and so needs its size.
                let is_new = old.is_none_or(|old| old.meta.kind != entry.meta.kind);
                if entry.digest.is_some() || (own.is_listed && is_new && entry.meta.is_unsized) {
                    to_read.push(path.clone());
                }
                records.push(Record::Entry(path, entry));
            }
            let names: HashSet<_> = listing.iter().map(|listed| &listed.name).collect();
            let is_gone = |path: &&WorkspacePath| {
                path.parent().as_ref() == Some(dir)
                    && path.name().is_some_and(|name| !names.contains(&name))
            };
            records.extend(known.below(dir).filter(is_gone).cloned().map(Record::Removal));
            records.push(Record::Entry(dir.clone(), Entry { is_listed: true, ..own }));
            known.commit(records)?;
        }
        for path in to_read {
            self.read_again(&path).await.map_err(not_as_missing)?;
        }
        let known = self.known.lock();
        let described = listing.into_iter().filter_map(|listed| {
            let meta = known.get(&dir.join(&listed.name))?.meta.clone();
            Some((listed.name, meta))
        });
        Ok(described.collect())
    }

    /// Records `bytes` as the content of a known file, and returns its description.
    async fn record_content(
        &self,
        path: &WorkspacePath,
        bytes: Bytes,
    ) -> io::Result<(Body, SourceMeta)> {
        let size = bytes.len() as u64;
        let digest = digest(&bytes);
        let mut extent = self.entry(path).and_then(|it| it.extent).filter(|it| it.digest == digest);
        if extent.is_none() && (self.is_saved || bytes.len() > MAX_IN_MEMORY) {
            extent = Some(self.content_file.append(bytes.clone()).await?);
        }
        let (meta, log_to_sync) = {
            let mut known = self.known.lock();
            let old = known.get(path).filter(|it| !it.is_dir()).ok_or(io::ErrorKind::NotFound)?;
            let mut meta = SourceMeta { size, is_unsized: false, ..old.meta.clone() };
            let has_other_size = !old.meta.is_unsized && old.meta.size != size;
            if has_other_size || old.digest.is_some_and(|old| old != digest) {
                meta.version = new_version();
                meta.mtime = Timestamp::now();
                meta.ctime = meta.mtime;
            }
            let log_to_sync = if old.digest.is_none() { known.log_file() } else { None };
            let entry =
                Entry { meta: meta.clone(), digest: Some(digest), extent, is_listed: false };
            known.commit(vec![Record::Entry(path.clone(), entry)])?;
            (meta, log_to_sync)
        };
        // If a power cut lost the first digest, other content could get the same version. An apply
        // would then overwrite that content as if it were unchanged.
        if let Some(log) = log_to_sync {
            run_blocking(move || log.sync_data()).await?;
        }
        Ok((Body::of(bytes, extent), meta))
    }

    /// Asks the supplier for a known file, whether or not its content is kept.
    pub async fn read_again(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        let bytes = self.supplier.content(SupplierCall::Read(path.clone())).await?;
        self.keep_content(path, bytes).await
    }

    /// Like [`Self::record_content`], and also puts the content in the cache.
    pub async fn keep_content(&self, path: &WorkspacePath, bytes: Bytes) -> io::Result<SourceMeta> {
        let (body, meta) = self.record_content(path, bytes).await?;
        self.cache.0.insert(meta.version, (body, meta.clone()));
        Ok(meta)
    }

    /// Returns a whole file, from the supplier unless it is kept. Concurrent calls share one read.
    async fn fetch(&self, path: &WorkspacePath, entry: Entry) -> io::Result<(Body, SourceMeta)> {
        let version = entry.meta.version;
        let read = async {
            if let Some(extent) = entry.extent {
                if let Some(bytes) = self.content_file.load(extent).await {
                    return Ok((Body::of(bytes, Some(extent)), entry.meta));
                }
                let damaged = Record::Entry(path.clone(), Entry { extent: None, ..entry });
                self.known.lock().commit(vec![damaged])?;
            }
            let bytes = self.supplier.content(SupplierCall::Read(path.clone())).await?;
            let found = self.record_content(path, bytes).await?;
            if found.1.version != version {
                self.cache.0.insert(found.1.version, found.clone());
            }
            Ok(found)
        };
        self.cache.0.get_or_insert_async(&version, read).await
    }

    /// Describes a path. A file whose size was not listed has to be read for that.
    pub async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        match self.find(path).await? {
            entry if entry.meta.is_unsized => Ok(Box::pin(self.fetch(path, entry)).await?.1),
            entry => Ok(entry.meta),
        }
    }

    pub async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)> {
        let entry = self.find(path).await?;
        let available = |meta: &SourceMeta| meta.size.saturating_sub(offset).min(len as u64);
        let meta = &entry.meta;
        let cached = self.cache.0.get(&meta.version);
        if entry.extent.is_none() && cached.is_none() {
            let wanted = if meta.is_unsized { len as u64 } else { available(meta) };
            if let Some(bytes) = Box::pin(self.kept_range(path, offset, wanted)).await {
                return Ok((bytes, entry.meta));
            }
            let is_part =
                if meta.is_unsized { len < isize::MAX as usize } else { wanted < meta.size };
            if is_part && self.supplier.methods().await?.read_range {
                return Ok((Box::pin(self.read_range(path, offset, wanted)).await?, entry.meta));
            }
        }
        let (body, meta) = match cached {
            Some(found) => found,
            None => Box::pin(self.fetch(path, entry)).await?,
        };
        let start = offset.min(meta.size);
        let len = available(&meta) as usize;
        let bytes = match body {
            Body::InMemory(bytes) => bytes.slice(start as usize..start as usize + len),
            Body::InFile(at) => self.content_file.read(at + start, len).await?,
        };
        Ok((bytes, meta))
    }
}
