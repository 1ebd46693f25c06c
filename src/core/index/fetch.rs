//! Calls to a source, each under its time limit, and what the index learns from them.

use std::{io, sync::Arc, task::Poll};

use bytes::Bytes;

use super::{
    FileStatus, Index, IndexEntry, ListedEntry, Listing, ListingKind, data::IndexEdit,
    freeze::retain_edit,
};
use crate::{
    DataRanges, Error, ErrorKind, Ino, Kind, Name, Result, Source, SourceMeta, Version,
    WorkspacePath, blocking, boxed, sparse::MIN_SPARSE,
};

/// Why a file is read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReadPurpose {
    /// For a user, whose later write may be based on what was read.
    Use,
    /// To compare or to pin.
    Internal,
}

fn is_gone(cause: &io::Error) -> bool {
    use io::ErrorKind::{IsADirectory, NotADirectory, NotFound};
    matches!(cause.kind(), NotFound | NotADirectory | IsADirectory)
}

/// Awaits a call to `source` under its time limit, and converts its error.
pub(crate) async fn with_time_limit<T>(
    source: &dyn Source,
    call: impl Future<Output = io::Result<T>>,
) -> Result<T> {
    // Most calls finish at once, and need no timer.
    let mut call = std::pin::pin!(call);
    let outcome = match std::future::poll_fn(|cx| Poll::Ready(call.as_mut().poll(cx))).await {
        Poll::Ready(outcome) => Ok(outcome),
        Poll::Pending => Box::pin(tokio::time::timeout(source.time_limit(), call)).await,
    };
    let Ok(outcome) = outcome else {
        let message = format!("{} gave no answer in {:?}", source.label(), source.time_limit());
        return Err(Error::new(ErrorKind::TimedOut, message));
    };
    outcome.map_err(|cause| {
        let kind = match cause.kind() {
            _ if is_gone(&cause) => ErrorKind::SourceChanged,
            io::ErrorKind::PermissionDenied => ErrorKind::Denied,
            io::ErrorKind::TimedOut => ErrorKind::TimedOut,
            _ => ErrorKind::Source,
        };
        let message = match kind {
            ErrorKind::SourceChanged => format!("it is gone from the source ({cause})"),
            _ => format!("cannot read the source: {cause}"),
        };
        Error::new(kind, message).caused_by(cause)
    })
}

/// Makes the error for a file that changed in its source during an operation.
pub(super) fn changed_error(found: &IndexEntry) -> Error {
    let path = found.path();
    let label = &found.root.label;
    Error::new(ErrorKind::SourceChanged, format!("{path} changed in {label} while it was in use"))
}

impl Index {
    /// Returns the source of an entry, which is opened at its first use.
    pub fn source<'a>(&self, found: &'a IndexEntry) -> Result<&'a dyn Source> {
        let root = &found.root;
        if let Some(source) = root.source.get() {
            return Ok(&**source);
        }
        let (opener, spec) =
            self.storage.opener.as_ref().zip(root.spec.as_ref()).ok_or(ErrorKind::Source)?;
        let source = opener.open(spec).map_err(|cause| {
            Error::new(ErrorKind::Source, format!("cannot open {}: {cause}", root.label))
        })?;
        Ok(&**root.source.get_or_init(|| source))
    }

    /// Like [`Self::source`], for a caller that keeps the source.
    pub fn shared_source(&self, found: &IndexEntry) -> Result<Arc<dyn Source>> {
        self.source(found)?;
        found.root.source.get().cloned().ok_or_else(|| ErrorKind::Source.into())
    }

    /// Returns the listing of a source directory, which is read from the source once.
    #[boxed]
    pub async fn list(&self, dir: Ino) -> Result<Arc<Listing>> {
        let found = self.find(dir)?;
        let source = self.source(&found)?;
        let path = found.path();
        let work = async {
            let _lock = self.entry_locks.enter(dir).await;
            if let Some(listing) = self.listing(dir) {
                return Ok(Ok(listing));
            }
            let entries = match source.list(&path).await {
                // A directory that is gone is empty, because its files follow the source. But if
                // the whole source is gone, it is more likely a disk that is not mounted.
                Err(cause) if is_gone(&cause) && found.root.perishable && !path.is_root() => {
                    source.stat(&WorkspacePath::root()).await.map(|_| Vec::new())
                }
                outcome => outcome,
            }?;
            let listing = self.keep_warnings(found.root.ino, source).and_then(|()| {
                self.new_listing((ListingKind::Whole, dir, found.root.ino), path.clone(), entries)
            });
            let save = |listing: Arc<Listing>| {
                let is_private = |entry: &&ListedEntry| {
                    source.freezable().is_some_and(|it| it.is_private(&path.join(&entry.name)))
                };
                let private =
                    retain_edit(listing.entries.iter().filter(is_private).map(|it| it.ino));
                let edits = [IndexEdit::Listing(listing.clone())].into_iter().chain(private);
                self.add(edits.collect()).map(|()| listing)
            };
            Ok(listing.and_then(save))
        };
        with_time_limit(source, work).await?
    }

    /// Gives the entries of the directory at `path` their numbers, in the order of their names.
    pub(super) fn new_listing(
        &self,
        (kind, dir, root): (ListingKind, Ino, Ino),
        path: WorkspacePath,
        mut all: Vec<(Name, SourceMeta)>,
    ) -> Result<Arc<Listing>> {
        all.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let numbered = (self.storage.numbers(all.len() as u64)..).zip(all);
        let entries = numbered.map(|(ino, (name, meta))| ListedEntry { ino: Ino(ino), name, meta });
        Ok(Arc::new(Listing::new(kind, dir, root, path, entries.collect())?))
    }

    /// Updates `found` from the source, if it is a file that follows its source.
    pub async fn restat(&self, found: &mut IndexEntry) -> Result<()> {
        if !found.is_following() || found.meta().kind != Kind::File {
            return Ok(());
        }
        let source = self.source(found)?;
        let meta = with_time_limit(source, source.stat(&found.path())).await?;
        self.observe(found, meta)
    }

    /// Records `meta` as the latest description of a file.
    fn observe(&self, found: &mut IndexEntry, meta: SourceMeta) -> Result<()> {
        if meta.kind != Kind::File {
            return Err(changed_error(found));
        }
        if meta != *found.meta() && !(meta.is_unsized && meta.version == found.meta().version) {
            let seen = Some(Box::new(meta));
            // The error is ignored, so that reads still work on a full disk.
            let _ = self.update_status(found.ino, None, |status| {
                if status.seen != seen && !status.frozen {
                    status.seen = seen;
                    status.revision = status.revision.wrapping_add(1);
                }
                found.status = status.clone();
            });
        }
        Ok(())
    }

    /// Records that a user read this version of a file, unless an earlier read is recorded.
    pub fn note_read(&self, found: &IndexEntry, version: Version) {
        let is_first = |status: &FileStatus| status.first_read.is_none() || status.is_assumed;
        // A frozen file counts too, because a refresh can replace it after it was read.
        if found.root.mutable && is_first(&found.status) {
            let _ = self.update_status(found.ino, None, |status| {
                if is_first(status) {
                    status.first_read = Some(version);
                    status.is_assumed = false;
                }
            });
        }
    }

    /// Reads a range of a file as it is now. Afterwards `found` describes the version that was
    /// read.
    pub async fn read(
        &self,
        found: &mut IndexEntry,
        offset: u64,
        len: u64,
        purpose: ReadPurpose,
    ) -> Result<Bytes> {
        let due = |meta: &SourceMeta| meta.size.saturating_sub(offset).min(len);
        let asked = usize::try_from(len).unwrap_or(usize::MAX);
        let check = |bytes: &Bytes, meta: &SourceMeta| {
            if bytes.len() as u64 == due(meta) || meta.is_unsized {
                return Ok(());
            }
            let message = format!("the source gave {} bytes of {}", bytes.len(), due(meta));
            Err(Error::new(ErrorKind::Source, message))
        };
        if purpose == ReadPurpose::Use && !found.is_following() {
            self.note_read(found, found.meta().version);
        }
        if (!found.root.mutable || found.is_retained)
            && !found.status.frozen
            && found.pin_of(found.meta().version).is_none()
        {
            let source = self.source(found)?;
            let path = found.path();
            let read =
                with_time_limit(source, source.read_listed(&path, found.meta(), offset, asked));
            let bytes = read
                .await?
                .ok_or_else(|| changed_error(found).with_advice("refresh the workspace"))?;
            return check(&bytes, found.meta()).map(|()| bytes);
        }
        if found.is_following() {
            let source = self.source(found)?;
            let (bytes, meta) =
                with_time_limit(source, source.read(&found.path(), offset, asked)).await?;
            check(&bytes, &meta)?;
            let version = meta.version;
            self.observe(found, meta)?;
            if version == found.meta().version {
                if purpose == ReadPurpose::Use {
                    self.note_read(found, version);
                }
                return Ok(bytes);
            }
        }
        if found.status.frozen && found.meta().size == 0 {
            return Ok(Bytes::new());
        }
        let pin = found.pin_of(found.meta().version).ok_or_else(|| changed_error(found))?;
        self.storage.read_blob(pin.range(offset.min(pin.len), due(found.meta())))
    }

    /// Returns the ranges that are not holes in one version of a file, which has `size` bytes. If
    /// that cannot be told, it has no holes.
    #[boxed]
    pub async fn data_ranges(
        &self,
        found: &IndexEntry,
        version: Version,
        size: u64,
    ) -> Result<DataRanges> {
        if let Some(pin) = found.pin_of(version) {
            return self.storage.data_ranges(pin.range(0, size));
        }
        let source = self.source(found)?;
        let path = found.path();
        if let Some(tree) = source.published() {
            return Ok(with_time_limit(source, tree.data_ranges(&path))
                .await?
                .into_iter()
                .collect());
        }
        let whole = DataRanges::whole(size);
        if size < MIN_SPARSE {
            return Ok(whole);
        }
        let host_file = with_time_limit(source, async { Ok(source.host_file(&path).await) });
        let Some(host_file) = host_file.await? else { return Ok(whole) };
        let ranges = blocking(move || Ok(DataRanges::of_host_file(&host_file, size))).await?;
        if ranges == whole {
            return Ok(whole);
        }
        // The host's file may be a later version.
        let now = with_time_limit(source, source.stat(&path)).await;
        Ok(if now.is_ok_and(|now| now.version == version) { ranges } else { whole })
    }

    /// Reads a range of one version of a file. Fails if neither a pin nor the source has that
    /// version.
    #[boxed]
    pub async fn read_version(
        &self,
        ino: Ino,
        version: Version,
        offset: u64,
        len: u64,
    ) -> Result<Bytes> {
        let mut found = self.find(ino)?;
        if let Some(pin) = found.pin_of(version) {
            return self.storage.read_blob(pin.range(offset, len));
        }
        let bytes = self.read(&mut found, offset, len, ReadPurpose::Internal).await?;
        if found.meta().version == version { Ok(bytes) } else { Err(changed_error(&found)) }
    }
}
