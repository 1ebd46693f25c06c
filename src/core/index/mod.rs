//! The source index: every listing read so far, with a number per entry. Forks share it.

mod data;
mod entry_locks;
mod fetch;
mod freeze;
mod listing;
mod loose;
mod pin;
mod publications;

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use parking_lot::{RwLock, RwLockUpgradableReadGuard};

use self::{data::IndexEdit, entry_locks::EntryLocks};
pub(crate) use self::{
    data::{FileStatus, IndexData, IndexEntry, Root},
    fetch::{ReadPurpose, with_time_limit},
    listing::{ListedEntry, Listing, ListingKind},
    pin::{BaseVersion, PinLevel},
    publications::Publication,
};
use crate::{
    Error, ErrorKind, Ino, Kind, Pinning, Result, Source, Version, WorkspacePath,
    git_index::GitIndexCache,
    storage::{self, Blob, ChainId, Journal, RecordContent, Storage, Usage},
};

/// The most warnings that are kept of one source.
pub const MAX_WARNINGS: usize = 100;

/// Everything that one family of forks has read of its sources. A listing never changes once it is
/// in here.
pub(crate) struct Index {
    pub id: ChainId,
    /// A number that is unique among the indexes that this process has loaded, in any store.
    pub serial: u64,
    pub storage: Arc<Storage>,
    data: RwLock<IndexData>,
    entry_locks: EntryLocks,
    /// The host paths at which programs see the root of one of these workspaces.
    pub aliases: RwLock<Vec<WorkspacePath>>,
    /// The git indexes that were decoded last.
    pub tracked: OnceLock<GitIndexCache>,
}

crate::send_and_sync!(Index { id, serial, storage, data, entry_locks, aliases, tracked });

impl Index {
    fn with(storage: &Arc<Storage>, id: ChainId, data: IndexData) -> Arc<Self> {
        static LOADED: AtomicU64 = AtomicU64::new(0);
        let data = RwLock::new(data);
        Arc::new(Self {
            id,
            serial: LOADED.fetch_add(1, Relaxed),
            storage: storage.clone(),
            data,
            entry_locks: EntryLocks::default(),
            aliases: RwLock::default(),
            tracked: OnceLock::new(),
        })
    }

    pub fn create(storage: &Arc<Storage>) -> Result<Arc<Self>> {
        let id = match &storage.journal {
            Some(journal) => {
                storage.with_reserve(|| journal.start(None, None, Usage::default(), &[]))?.0
            }
            None => return Ok(Self::unsaved(storage)),
        };
        Ok(Self::with(storage, id, IndexData::default()))
    }

    pub fn unsaved(storage: &Arc<Storage>) -> Arc<Self> {
        Self::with(storage, storage.numbers(1), IndexData::default())
    }

    pub fn load(storage: &Arc<Storage>, journal: &Journal, id: ChainId) -> Result<Arc<Self>> {
        let mut data = IndexData::default();
        let (_, bodies) = journal.read_back(journal.chain(id)?.head, |_| None::<()>)?;
        for record in bodies {
            storage::decode_all(&record?.1)
                .try_for_each(|edit| edit.map(|edit| data.apply(edit)))?;
        }
        Ok(Self::with(storage, id, data))
    }

    /// Rewrites the chain as the edits that build its present state.
    pub fn compact(&self, journal: &Journal) -> Result<()> {
        let (data, head) = {
            let data = self.data.upgradable_read();
            (data.clone(), journal.chain(self.id)?.head)
        };
        journal.compact(self.id, head, storage::batches(data.edits()))
    }

    /// Returns the present content of the index. That copies only pointers.
    pub fn data(&self) -> IndexData {
        self.data.read().clone()
    }

    pub fn find(&self, ino: Ino) -> Result<IndexEntry> {
        self.data.read().find(ino).ok_or_else(|| ErrorKind::Stale.into())
    }

    pub fn listing(&self, dir: Ino) -> Option<Arc<Listing>> {
        self.data.read().listings.get(&dir).cloned()
    }

    /// Adds a source to the index. Only its root is read, unless the source is to be frozen.
    pub async fn add_root(&self, source: Arc<dyn Source>, pinning: Pinning) -> Result<IndexEntry> {
        let label = source.label();
        let is_saved = self.storage.journal.is_some();
        // The spec of an in-memory source would hold a second copy of all its files.
        let spec = (is_saved || source.is_mutable() || source.is_perishable())
            .then(|| source.spec())
            .flatten();
        if is_saved && spec.is_none() {
            let message = format!("{label} lives in this process, so it cannot be saved");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let meta = fetch::with_time_limit(&*source, source.stat(&WorkspacePath::root())).await?;
        if !matches!(meta.kind, Kind::Dir | Kind::File) {
            let message = format!("{label} is neither a directory nor a file");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let ino = Ino(self.storage.numbers(1));
        let mutable = source.is_mutable();
        let perishable = mutable || source.is_perishable();
        let opened = OnceLock::from(source.clone());
        let root = Root { ino, label, spec, mutable, perishable, pinning, meta, source: opened };
        self.add(vec![IndexEdit::Root(Arc::new(root))])?;
        self.keep_warnings(ino, &*source)?;
        if is_saved {
            with_time_limit(&*source, source.keep_for(self.id)).await?;
        }
        self.freeze_entries(vec![ino]).await?;
        self.find(ino)
    }

    /// Returns whether an entry is part of a source's private copy. See
    /// [`crate::Freezable::is_private`].
    pub fn is_private(&self, found: &IndexEntry) -> Result<bool> {
        Ok(self.source(found)?.freezable().is_some_and(|it| it.is_private(&found.path())))
    }

    /// Saves the new warnings of the source with this root. It will not repeat them, because no
    /// directory is listed twice.
    pub fn keep_warnings(&self, root: Ino, source: &dyn Source) -> Result<()> {
        self.warn(root, source.take_warnings())
    }

    fn warn(&self, root: Ino, warnings: Vec<String>) -> Result<()> {
        if warnings.is_empty() {
            return Ok(());
        }
        let kept = self.data.read().warnings.get(&root).cloned().unwrap_or_default();
        let new = warnings.into_iter().filter(|text| !kept.contains(text));
        let free_slots = MAX_WARNINGS.saturating_sub(kept.len());
        self.add(new.take(free_slots).map(|text| IndexEdit::Warn(root, text)).collect())
    }

    /// Saves edits and then applies them, so that nobody learns a number that a restart would lose.
    fn add(&self, edits: Vec<IndexEdit>) -> Result<()> {
        let data = self.data.upgradable_read();
        self.save(&edits, None)?;
        let mut data = RwLockUpgradableReadGuard::upgrade(data);
        edits.into_iter().for_each(|edit| data.apply(edit));
        Ok(())
    }

    /// Lets `change` edit a file's status. `new` is content that was written for it. The change
    /// holds in this process even if it cannot be saved, except for the pin and the frozen flag.
    pub fn update_status(
        &self,
        ino: Ino,
        new: Option<Blob>,
        change: impl FnOnce(&mut FileStatus),
    ) -> Result<()> {
        let data = self.data.upgradable_read();
        let before = data.status.get(&ino).cloned().unwrap_or_default();
        let mut status = before.clone();
        change(&mut status);
        if status == before {
            return Ok(());
        }
        let saved = self.save(&[IndexEdit::FileStatus(ino, status.clone())], new);
        if saved.is_err() {
            status.pin = before.pin;
            status.frozen = before.frozen;
        }
        RwLockUpgradableReadGuard::upgrade(data).apply(IndexEdit::FileStatus(ino, status));
        saved
    }

    /// Like [`Self::update_status`] for many files, in few records. `change` must leave the pin and
    /// the frozen flag alone.
    pub fn update_statuses<T>(
        &self,
        files: &[(Ino, T)],
        change: impl Fn(&mut FileStatus, &T),
    ) -> Result<()> {
        let mut outcome = Ok(());
        for batch in files.chunks(4096) {
            let data = self.data.upgradable_read();
            let edit = |(ino, value): &(Ino, T)| {
                let before = data.status.get(ino).cloned().unwrap_or_default();
                let mut status = before.clone();
                change(&mut status, value);
                (status != before).then_some(IndexEdit::FileStatus(*ino, status))
            };
            let edits = Vec::from_iter(batch.iter().filter_map(edit));
            outcome = outcome.and(self.save(&edits, None));
            let mut data = RwLockUpgradableReadGuard::upgrade(data);
            edits.into_iter().for_each(|edit| data.apply(edit));
        }
        outcome
    }

    /// Like [`Self::note_read`] for many entries.
    pub fn note_reads(&self, reads: impl Iterator<Item = (Ino, Version)>) {
        // The error is ignored, so that reads still work on a full disk.
        let _ = self.update_statuses(&Vec::from_iter(reads), |status, &version| {
            if status.first_read.is_none() || status.is_assumed {
                status.first_read = Some(version);
                status.is_assumed = false;
            }
        });
    }

    /// Appends edits to the index's chain, if it is saved.
    fn save(&self, edits: &[IndexEdit], new: Option<Blob>) -> Result<()> {
        let Some(journal) = &self.storage.journal else { return Ok(()) };
        if edits.is_empty() {
            return Ok(());
        }
        let body = &edits.iter().try_fold(Vec::new(), storage::encode_onto)?;
        let entry = || RecordContent { body, blobs: Vec::from_iter(new), tag: None };
        let (span, _) =
            self.storage.with_reserve(|| journal.extend(self.id, Usage::default(), entry()))?;
        let is_lasting = |edit: &IndexEdit| match edit {
            IndexEdit::Listing(listing) => listing.kind == ListingKind::Whole,
            edit => matches!(edit, IndexEdit::Retain(_) | IndexEdit::Publications(_)),
        };
        if !edits.iter().all(is_lasting) {
            self.storage.garbage_bytes.fetch_add(span.len, Relaxed);
        }
        Ok(())
    }

    /// Forgets the pins that `is_wanted` rejects, unless they are frozen.
    pub fn forget_pins(&self, is_wanted: impl Fn(Blob) -> bool) -> Result<()> {
        let is_spare =
            |status: &FileStatus| !status.frozen && status.pin.is_some_and(|p| !is_wanted(p.1));
        let spare = self.data().status.into_iter().filter(|(_, status)| is_spare(status));
        spare.map(|(ino, _)| ino).try_for_each(|ino| {
            self.update_status(ino, None, |status| {
                if is_spare(status) {
                    status.pin = None;
                }
            })
        })
    }
}
