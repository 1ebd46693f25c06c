//! The files on disk: a heap of file content, a journal of records, and a catalog that says where
//! both end.
//!
//! This layer deals in bytes and addresses. It does not know what a record means: [`crate::store`]
//! builds workspaces from records.
//!
//! Locks are taken in the order workspace, index, journal, heap.

mod aliases;
mod blob;
mod catalog;
mod catalog_files;
mod disk;
mod epoch;
mod format;
mod frame;
mod heap;
mod host_disk;
mod journal;
mod large_blob;
mod recover;
mod segment;
mod space_budget;
mod sweep;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::{
    path::Path,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use self::{
    aliases::Aliases, catalog_files::SavedCatalog, epoch::Epoch, heap::Heap,
    space_budget::SpaceBudget,
};
pub(crate) use self::{
    blob::{Blob, BlobRange, CHUNK, NewBlob},
    catalog::{Chain, ChainId, ChainInfo, Span, Usage},
    epoch::Guard,
    format::read_file,
    frame::{batches, decode_all, encode_onto},
    journal::{Journal, RecordContent},
    large_blob::LargeBlob,
    segment::ReadWindow,
    sweep::NewAliases,
};
pub use self::{
    disk::{Disk, DiskFile, Space},
    format::{FORMAT_VERSION, check_format},
};
use crate::{Error, ErrorKind, Result, SourceOpener, Timestamp, Version};

pub(crate) const SEGMENT_SIZE: u64 = 64 << 20;

/// The files that all workspaces of one store share. A family of unsaved forks has one too, in
/// temporary files.
pub(crate) struct Storage {
    pub disk: Arc<dyn Disk>,
    /// The content of files.
    pub data: Heap,
    aliases: Aliases,
    pub space_budget: SpaceBudget,
    pub epoch: Epoch,
    /// The records of all workspaces. It is `None` for unsaved workspaces, and so is `opener`.
    pub journal: Option<Journal>,
    pub opener: Option<Arc<dyn SourceOpener>>,
    /// An upper bound on the bytes that became garbage since the last garbage collection.
    pub garbage_bytes: AtomicU64,
    /// The next free number for a node or a directory entry.
    numbers: Arc<AtomicU64>,
    versions: AtomicU64,
    /// The catalog of the last sync, if that succeeded. The lock is held while a sync runs.
    synced: Mutex<Option<SavedCatalog>>,
    /// Once it is set, the error with which every write fails.
    write_error: OnceLock<Error>,
}

/// How the catalog is saved.
#[derive(Clone, Copy, PartialEq)]
enum Save {
    /// Only what has changed is written, if that is possible.
    Update,
    Whole,
    /// The whole catalog is written, with the mark of a clean shutdown.
    Closing,
}

/// Opens the folder `dir` as a disk, after checking the format of the store in it.
pub(crate) fn folder_disk(dir: &Path) -> Result<Arc<dyn Disk>> {
    check_format(dir)?;
    Ok(Arc::new(host_disk::FolderDisk::open(dir)?))
}

impl Storage {
    fn on(disk: Arc<dyn Disk>, segment_size: u64) -> Self {
        Self {
            data: Heap::new(disk.clone(), "data-", segment_size),
            aliases: Aliases::new(disk.clone()),
            space_budget: SpaceBudget::new(disk.clone()),
            disk,
            epoch: Epoch::default(),
            journal: None,
            opener: None,
            garbage_bytes: AtomicU64::new(0),
            numbers: Arc::new(AtomicU64::new(recover::FIRST_NUMBER)),
            // The start is random, so that a version that was lost in a power cut is not given out
            // again.
            versions: AtomicU64::new(getrandom::u64().unwrap_or(Timestamp::now().0 as u64)),
            synced: Mutex::new(None),
            write_error: OnceLock::new(),
        }
    }

    /// Makes the storage for a family of unsaved workspaces.
    pub fn scratch() -> Self {
        Self::on(Arc::new(host_disk::ScratchDisk::default()), SEGMENT_SIZE)
    }

    /// Opens a store's files, and recovers them if the store was not closed cleanly.
    pub fn open(
        disk: Arc<dyn Disk>,
        opener: Arc<dyn SourceOpener>,
        segment_size: u64,
    ) -> Result<Self> {
        let mut storage = Self::on(disk.clone(), segment_size);
        let log = Heap::new(disk.clone(), "log-", segment_size);
        let catalog = recover::recover(&storage, &log)?;
        storage.numbers.store(catalog.next_number, Relaxed);
        storage.garbage_bytes.store(catalog.garbage_bytes, Relaxed);
        storage.journal = Some(Journal::new(log, catalog, storage.numbers.clone()));
        storage.opener = Some(opener);
        match format::upgrade(&*disk).and_then(|()| storage.sync()) {
            // A full disk must still open, or nothing could be deleted from it.
            Err(error) if error.kind() != ErrorKind::NoSpace => return Err(error),
            _ => storage.space_budget.restore_reserve(),
        }
        Ok(storage)
    }

    /// Allocates `count` consecutive numbers that no node or directory entry of this store has had,
    /// and returns the first.
    pub fn numbers(&self, count: u64) -> u64 {
        self.numbers.fetch_add(count, Relaxed)
    }

    pub fn new_version(&self) -> Version {
        Version(self.versions.fetch_add(1, Relaxed))
    }

    pub fn space(&self) -> Result<Space> {
        self.disk.space().map_err(|cause| Error::disk("the folder", cause))
    }

    pub fn check_writable(&self) -> Result<()> {
        self.write_error.get().cloned().map_or(Ok(()), Err)
    }

    /// Stores file content. The caller must hold a [`Guard`] until a record refers to the blob.
    pub fn write_blob(&self, bytes: &[u8]) -> Result<Blob> {
        self.write_new_blob(&NewBlob::new(bytes))
    }

    pub fn write_new_blob(&self, new: &NewBlob<'_>) -> Result<Blob> {
        self.check_writable()?;
        self.space_budget.claim(new.bytes.len() as u64)?;
        self.data.write_blob(new)
    }

    /// Runs `write`, which may use up the disk's reserved space. That is for records that free
    /// space or that a read needs.
    pub fn with_reserve<T>(&self, write: impl FnMut() -> Result<T>) -> Result<T> {
        self.check_writable()?;
        self.space_budget.with_reserve(write)
    }

    /// Blocks until all that was written before is durable.
    pub fn sync(&self) -> Result<()> {
        self.save(Save::Update)
    }

    /// Like [`Self::sync`], and leaves no earlier catalog on the disk, from which a recovery might
    /// need records that are about to be freed.
    pub fn sync_for_sweep(&self) -> Result<()> {
        self.save(Save::Whole)
    }

    /// Syncs, and refuses later writes.
    pub fn close(&self) -> Result<()> {
        self.save(Save::Closing)?;
        let _ = self.write_error.set(Error::new(ErrorKind::Io, "the store is closed"));
        Ok(())
    }

    /// Syncs both heaps and then saves the catalog.
    fn save(&self, how: Save) -> Result<()> {
        let Some(journal) = &self.journal else { return Ok(()) };
        let mut synced = self.synced.lock();
        self.check_writable()?;
        let mut catalog = {
            let catalog = &mut journal.named_catalog.lock().catalog;
            let is_saved = |saved: &SavedCatalog| {
                saved.catalog.log_end == catalog.log_end
                    && (how == Save::Update || (how == Save::Whole && !saved.has_updates()))
            };
            if synced.as_ref().is_some_and(is_saved) {
                return Ok(());
            }
            catalog.serial += 1;
            catalog.clone()
        };
        self.data
            .sync()
            .and_then(|()| journal.log.sync())
            .map_err(|error| self.refuse_writes_after(&error))?;
        catalog.next_number = catalog.next_number.max(self.numbers.load(Relaxed));
        catalog.closed = how == Save::Closing;
        catalog.garbage_bytes = self.garbage_bytes.load(Relaxed);
        let disk = &*self.disk;
        let saved = self.space_budget.with_reserve(|| match synced.take() {
            Some(saved) if how == Save::Update => {
                match catalog_files::update(disk, &saved, &catalog) {
                    // Overwriting the files may need no new block.
                    Err(error) if error.kind() == ErrorKind::NoSpace => {
                        catalog_files::rewrite(disk, &catalog, false)
                    }
                    outcome => outcome,
                }
            }
            saved => catalog_files::rewrite(disk, &catalog, saved.is_some()),
        })?;
        *synced = Some(saved);
        Ok(())
    }

    /// Syncs content that no record refers to yet, which [`Self::sync`] may leave alone.
    pub fn sync_content(&self) -> Result<()> {
        let _only_sync = self.synced.lock();
        self.check_writable()?;
        self.data.sync().map_err(|error| self.refuse_writes_after(&error))
    }

    /// Makes the store read-only after a failed sync, and returns the error for later writes.
    ///
    /// The system may have dropped what it failed to write, so a retry would prove nothing.
    fn refuse_writes_after(&self, error: &Error) -> Error {
        let message = format!("the store's disk failed ({error}); restart to write again");
        self.write_error.get_or_init(|| Error::new(error.kind(), message)).clone()
    }

    /// Returns whether the change with this tag was among the last before the store was opened.
    pub fn was_done(&self, tag: u64) -> bool {
        self.journal.as_ref().is_some_and(|journal| journal.earlier_tags.contains(&tag))
    }

    /// Returns how many bytes were ever appended.
    pub fn written(&self) -> u64 {
        self.data.end() + self.journal.as_ref().map_or(0, |journal| journal.log.end())
    }

    /// Returns the length of all segments and tables of aliases.
    pub fn size(&self) -> Result<u64> {
        let log = self.journal.as_ref().map_or(Ok(0), |journal| journal.log.size())?;
        Ok(self.data.size()? + self.aliases.size()? + log)
    }
}
