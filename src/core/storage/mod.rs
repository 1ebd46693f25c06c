//! Bytes on disk: a heap of file content, a log of records, and the catalog that anchors both.
//!
//! Locks are taken in the order workspace, index, journal, heap.

mod blob;
mod catalog;
mod disk;
mod epoch;
mod format;
mod frame;
mod heap;
mod host_disk;
mod journal;
mod recover;
mod room;
mod segment;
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

pub(crate) use self::{
    blob::{Blob, CHUNK, LargeBlob},
    catalog::{About, Chain, ChainId, Span, Usage},
    epoch::Guard,
    format::read_file,
    frame::{batches, decode_all, encode_onto},
    journal::{Entry, Journal},
    segment::Window,
};
pub use self::{
    disk::{Disk, DiskFile, Space},
    format::{FORMAT_VERSION, check_format},
};
use self::{epoch::Epoch, heap::Heap, room::Room};
use crate::{Error, ErrorKind, Result, SourceOpener, Timestamp, Version};

pub(crate) const SEGMENT_SIZE: u64 = 64 << 20;

/// What all workspaces of one store, or one in-process family of forks, have in common.
pub(crate) struct Storage {
    pub disk: Arc<dyn Disk>,
    pub data: Heap,
    pub room: Room,
    pub epoch: Epoch,
    /// `None` in a process's own workspaces, which are never saved. So is `opener`.
    pub journal: Option<Journal>,
    pub opener: Option<Arc<dyn SourceOpener>>,
    /// At most this many bytes became garbage since the last collection.
    pub churn: AtomicU64,
    numbers: Arc<AtomicU64>,
    versions: AtomicU64,
    /// The end of the log at the last sync, if that succeeded. Held while one runs.
    synced: Mutex<Option<u64>>,
    /// Why nothing more may be written.
    refusal: OnceLock<Error>,
}

pub(crate) fn folder_disk(dir: &Path) -> Result<Arc<dyn Disk>> {
    check_format(dir)?;
    Ok(Arc::new(host_disk::FolderDisk::open(dir)?))
}

impl Storage {
    fn on(disk: Arc<dyn Disk>, segment_size: u64) -> Self {
        Self {
            data: Heap::new(disk.clone(), "data-", segment_size),
            room: Room::new(disk.clone()),
            disk,
            epoch: Epoch::default(),
            journal: None,
            opener: None,
            churn: AtomicU64::new(0),
            numbers: Arc::new(AtomicU64::new(recover::FIRST_NUMBER)),
            // A random start, so that a version lost in a power cut is not given out again.
            versions: AtomicU64::new(getrandom::u64().unwrap_or(Timestamp::now().0 as u64)),
            synced: Mutex::new(None),
            refusal: OnceLock::new(),
        }
    }

    pub fn scratch() -> Self {
        Self::on(Arc::new(host_disk::ScratchDisk::default()), SEGMENT_SIZE)
    }

    pub fn open(
        disk: Arc<dyn Disk>,
        opener: Arc<dyn SourceOpener>,
        segment_size: u64,
    ) -> Result<Self> {
        let mut storage = Self::on(disk.clone(), segment_size);
        let log = Heap::new(disk.clone(), "log-", segment_size);
        let catalog = recover::recover(&*disk, &log, &storage.data)?;
        storage.numbers.store(catalog.next_number, Relaxed);
        storage.churn.store(catalog.churn, Relaxed);
        storage.journal = Some(Journal::new(log, catalog, storage.numbers.clone()));
        storage.opener = Some(opener);
        match storage.sync() {
            // A full disk must still open, or nothing could be deleted from it.
            Err(error) if error.kind() != ErrorKind::NoSpace => return Err(error),
            _ => storage.room.restock(),
        }
        Ok(storage)
    }

    /// The first of `count` numbers that no node or directory entry of this store has had.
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
        self.refusal.get().cloned().map_or(Ok(()), Err)
    }

    /// The caller holds a [`Guard`] until a record names the blob.
    pub fn write_blob(&self, bytes: &[u8]) -> Result<Blob> {
        self.check_writable()?;
        self.room.claim(bytes.len() as u64)?;
        self.data.write_blob(bytes)
    }

    /// Writes a record that may use the disk's last room, because it frees some or serves a read.
    pub fn insist<T>(&self, write: impl FnMut() -> Result<T>) -> Result<T> {
        self.check_writable()?;
        self.room.insist(write)
    }

    /// Blocks until all that was written before is durable.
    pub fn sync(&self) -> Result<()> {
        self.save(false)
    }

    /// Syncs, and refuses later writes.
    pub fn close(&self) -> Result<()> {
        self.save(true)?;
        let _ = self.refusal.set(Error::new(ErrorKind::Io, "the store is closed"));
        Ok(())
    }

    fn save(&self, closed: bool) -> Result<()> {
        let Some(journal) = &self.journal else { return Ok(()) };
        let mut synced = self.synced.lock();
        self.check_writable()?;
        let mut catalog = {
            let catalog = &mut journal.books.lock().catalog;
            if *synced == Some(catalog.log_end) && !closed {
                return Ok(());
            }
            catalog.serial += 1;
            catalog.clone()
        };
        if let Err(error) = self.data.sync().and_then(|()| journal.log.sync()) {
            // The system may have dropped what it failed to write, so a retry would prove nothing.
            let message = format!("the store's disk failed ({error}); restart to write again");
            return Err(self.refusal.get_or_init(|| Error::new(error.kind(), message)).clone());
        }
        catalog.next_number = catalog.next_number.max(self.numbers.load(Relaxed));
        (catalog.closed, catalog.churn) = (closed, self.churn.load(Relaxed));
        self.room.insist(|| catalog.save(&*self.disk, synced.take().is_some()))?;
        *synced = Some(catalog.log_end);
        Ok(())
    }

    /// Whether the change with this tag was among the last before the store was opened.
    pub fn was_done(&self, tag: u64) -> bool {
        self.journal.as_ref().is_some_and(|journal| journal.earlier_tags.contains(&tag))
    }

    /// How many bytes were ever appended.
    pub fn written(&self) -> u64 {
        self.data.end() + self.journal.as_ref().map_or(0, |journal| journal.log.end())
    }

    /// The length of all segment files.
    pub fn size(&self) -> Result<u64> {
        Ok(self.data.size()? + self.journal.as_ref().map_or(Ok(0), |journal| journal.log.size())?)
    }
}
