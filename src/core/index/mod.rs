//! The source index: every listing read so far, with a number per entry. Forks share it.

mod fetch;
mod freeze;
mod gate;
mod known;
mod listing;
mod loose;
mod pin;

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use parking_lot::{RwLock, RwLockUpgradableReadGuard};

pub(crate) use self::{
    fetch::{Purpose, limited},
    known::{Facts, Found, Known, Root},
    listing::{Cover, Listed, Listing},
    pin::{Basis, Want},
};
use self::{gate::Gates, known::Edit};
use crate::{
    Error, ErrorKind, Ino, Kind, Pinning, Result, Source, Version, WorkspacePath,
    git_index::TrackedCache,
    storage::{self, Blob, ChainId, Entry, Journal, Storage, Usage},
};

/// The most warnings that are kept of one source.
pub const MAX_WARNINGS: usize = 100;

/// The index of one family of forks. What it has listed stays as it was listed.
pub(crate) struct Index {
    pub id: ChainId,
    /// A number that is unique among the indexes that this process has loaded, in any store.
    pub serial: u64,
    pub storage: Arc<Storage>,
    known: RwLock<Known>,
    gates: Gates,
    /// The paths of the host at which programs see the root of one of these workspaces.
    pub aliases: RwLock<Vec<WorkspacePath>>,
    pub tracked: OnceLock<TrackedCache>,
}

impl Index {
    fn with(storage: &Arc<Storage>, id: ChainId, known: Known) -> Arc<Self> {
        static LOADED: AtomicU64 = AtomicU64::new(0);
        let known = RwLock::new(known);
        Arc::new(Self {
            id,
            serial: LOADED.fetch_add(1, Relaxed),
            storage: storage.clone(),
            known,
            gates: Gates::default(),
            aliases: RwLock::default(),
            tracked: OnceLock::new(),
        })
    }

    pub fn create(storage: &Arc<Storage>) -> Result<Arc<Self>> {
        let id = match &storage.journal {
            Some(journal) => storage.insist(|| journal.start(None, None, Usage::default(), &[]))?.0,
            None => return Ok(Self::unsaved(storage)),
        };
        Ok(Self::with(storage, id, Known::default()))
    }

    pub fn unsaved(storage: &Arc<Storage>) -> Arc<Self> {
        Self::with(storage, storage.numbers(1), Known::default())
    }

    pub fn load(storage: &Arc<Storage>, journal: &Journal, id: ChainId) -> Result<Arc<Self>> {
        let mut known = Known::default();
        let (_, bodies) = journal.read_back(journal.chain(id)?.head, |_| None::<()>)?;
        for (_, body) in bodies {
            storage::decode_all(&body).try_for_each(|edit| edit.map(|edit| known.apply(edit)))?;
        }
        Ok(Self::with(storage, id, known))
    }

    /// Rewrites the chain as the edits that build its present state.
    pub fn fold(&self, journal: &Journal) -> Result<()> {
        let (known, head) = {
            let known = self.known.upgradable_read();
            (known.clone(), journal.chain(self.id)?.head)
        };
        journal.fold(self.id, head, storage::batches(known.edits()))
    }

    pub fn known(&self) -> Known {
        self.known.read().clone()
    }

    pub fn find(&self, ino: Ino) -> Result<Found> {
        self.known.read().find(ino).ok_or_else(|| ErrorKind::Stale.into())
    }

    pub fn listing(&self, dir: Ino) -> Option<Arc<Listing>> {
        self.known.read().listings.get(&dir).cloned()
    }

    /// Takes in a source, of which only the top is described.
    pub async fn add_root(&self, source: Arc<dyn Source>, pinning: Pinning) -> Result<Found> {
        let label = source.label();
        let is_saved = self.storage.journal.is_some();
        // That of a source in memory would hold all of its files once more.
        let spec = (is_saved || source.is_mutable() || source.is_perishable())
            .then(|| source.spec())
            .flatten();
        if is_saved && spec.is_none() {
            let message = format!("{label} lives in this process, so it cannot be saved");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let meta = fetch::limited(&*source, source.stat(&WorkspacePath::root())).await?;
        if !matches!(meta.kind, Kind::Dir | Kind::File) {
            let message = format!("{label} is neither a directory nor a file");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let (ino, mutable) = (Ino(self.storage.numbers(1)), source.is_mutable());
        let (perishable, opened) =
            (mutable || source.is_perishable(), OnceLock::from(source.clone()));
        let root = Root { ino, label, spec, mutable, perishable, pinning, meta, source: opened };
        self.add(vec![Edit::Root(Arc::new(root))])?;
        self.keep_warnings(ino, &*source)?;
        if is_saved && let Some(snapshot) = source.freezable() {
            limited(&*source, snapshot.keep_for(self.id)).await?;
        }
        self.freeze_entries(vec![ino]).await?;
        self.find(ino)
    }

    /// Whether an entry is part of a source's private copy. See [`crate::Freezable::is_private`].
    pub fn is_private(&self, found: &Found) -> Result<bool> {
        Ok(self.source(found)?.freezable().is_some_and(|it| it.is_private(&found.path())))
    }

    /// Saves what the source with this root has to say, since its listings are not read twice.
    pub fn keep_warnings(&self, root: Ino, source: &dyn Source) -> Result<()> {
        self.warn(root, source.take_warnings())
    }

    fn warn(&self, root: Ino, told: Vec<String>) -> Result<()> {
        if told.is_empty() {
            return Ok(());
        }
        let kept = self.known.read().warnings.get(&root).cloned().unwrap_or_default();
        let new = told.into_iter().filter(|text| !kept.contains(text));
        let room = MAX_WARNINGS.saturating_sub(kept.len());
        self.add(new.take(room).map(|text| Edit::Warn(root, text)).collect())
    }

    /// Saves edits before anyone can see them, so that no number is known that a restart loses.
    fn add(&self, edits: Vec<Edit>) -> Result<()> {
        let known = self.known.upgradable_read();
        self.save(&edits, None)?;
        let mut known = RwLockUpgradableReadGuard::upgrade(known);
        edits.into_iter().for_each(|edit| known.apply(edit));
        Ok(())
    }

    /// Changes what is known of a file. That holds in this process even if it cannot be saved.
    pub fn learn(
        &self,
        ino: Ino,
        new: Option<Blob>,
        change: impl FnOnce(&mut Facts),
    ) -> Result<()> {
        let known = self.known.upgradable_read();
        let before = known.facts.get(&ino).cloned().unwrap_or_default();
        let mut facts = before.clone();
        change(&mut facts);
        if facts == before {
            return Ok(());
        }
        let saved = self.save(&[Edit::Facts(ino, facts.clone())], new);
        if saved.is_err() {
            (facts.pin, facts.frozen) = (before.pin, before.frozen);
        }
        RwLockUpgradableReadGuard::upgrade(known).apply(Edit::Facts(ino, facts));
        saved
    }

    /// Like [`Self::note_read`] for many entries, in few records.
    pub fn note_reads(&self, reads: impl Iterator<Item = (Ino, Version)>) {
        for batch in Vec::from_iter(reads).chunks(4096) {
            let known = self.known.upgradable_read();
            let first_read = |&(ino, version): &(Ino, Version)| {
                let facts = known.facts.get(&ino).cloned().unwrap_or_default();
                let is_first = facts.first_read.is_none() || facts.is_assumed;
                let facts = Facts { first_read: Some(version), is_assumed: false, ..facts };
                is_first.then_some(Edit::Facts(ino, facts))
            };
            let edits = Vec::from_iter(batch.iter().filter_map(first_read));
            // Reading goes on when the disk is full.
            let _ = self.save(&edits, None);
            let mut known = RwLockUpgradableReadGuard::upgrade(known);
            edits.into_iter().for_each(|edit| known.apply(edit));
        }
    }

    fn save(&self, edits: &[Edit], new: Option<Blob>) -> Result<()> {
        let Some(journal) = self.storage.journal.as_ref().filter(|_| !edits.is_empty()) else {
            return Ok(());
        };
        let body = &edits.iter().try_fold(Vec::new(), storage::encode_onto)?;
        let entry = || Entry { body, blobs: Vec::from_iter(new), tag: None };
        let (span, _) =
            self.storage.insist(|| journal.extend(self.id, Usage::default(), entry()))?;
        let is_lasting = |edit: &Edit| match edit {
            Edit::Listing(listing) => listing.cover == Cover::Whole,
            edit => matches!(edit, Edit::Retain(_)),
        };
        if !edits.iter().all(is_lasting) {
            self.storage.churn.fetch_add(span.len, Relaxed);
        }
        Ok(())
    }

    /// Forgets the pins that `is_wanted` rejects, unless they are frozen.
    pub fn forget_pins(&self, is_wanted: impl Fn(Blob) -> bool) -> Result<()> {
        let is_spare = |facts: &Facts| !facts.frozen && facts.pin.is_some_and(|p| !is_wanted(p.1));
        let spare = self.known().facts.into_iter().filter(|(_, facts)| is_spare(facts));
        spare.map(|(ino, _)| ino).try_for_each(|ino| {
            self.learn(ino, None, |facts| {
                if is_spare(facts) {
                    facts.pin = None;
                }
            })
        })
    }
}
