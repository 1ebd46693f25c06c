//! Pins: copies of a source's files in the store, taken before a workspace builds on them.

use std::{ops::Range, sync::Arc};

use super::{
    Index, IndexEntry, ReadPurpose,
    fetch::{changed_error, with_time_limit},
};
use crate::{
    DataRanges, ErrorKind, Ino, Kind, Pinning, Result, SourceMeta, blocking, boxed,
    file_format::has_byte_lines,
    sqlite_files,
    storage::{Blob, CHUNK, LargeBlob},
};

/// The largest file that is pinned when it is moved, or, if it is text, emptied or deleted.
const SMALL: u64 = 1 << 20;
/// From this size on a pin has a file of its own, which a reflink needs.
const LARGE: u64 = 4 << 20;
/// The limit that replaces [`SMALL`] for a SQLite database in WAL mode, and for its log.
const SMALL_DATABASE: u64 = 64 << 20;
/// How often a file that keeps changing is copied before the pin fails.
const ATTEMPTS: usize = 3;

/// How much an operation needs pinned of a file's present content. Each level includes the one
/// before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PinLevel {
    /// The file's fingerprint, and its bytes if it is a small text. This never fails.
    SmallText,
    /// Its fingerprint, and its bytes if the file is small. Fails only if its size is unknown.
    Small,
    /// The fingerprint, and the bytes of a file of any size, if they can be read. This never fails.
    Available,
    /// The bytes, unless the file's mapping has [`Pinning::Never`].
    All,
    /// The bytes, whatever the mapping's pinning is.
    Always,
}

/// The version of a source's file that a change starts from.
#[derive(Clone)]
pub(crate) struct BaseVersion {
    pub entry: Ino,
    pub level: PinLevel,
    pub meta: SourceMeta,
    pub pin: Option<Blob>,
    /// Whether a user read an earlier version, on which the change may really be based.
    pub has_stale_read: bool,
}

impl BaseVersion {
    /// Returns the base version as far as the index knows it, without calling the source.
    pub fn known(found: &IndexEntry, level: PinLevel) -> Self {
        let meta = found.meta().clone();
        let has_stale_read = found.status.first_read.is_some_and(|first| first != meta.version);
        Self { entry: found.ino, level, pin: found.pin_of(meta.version), meta, has_stale_read }
    }
}

impl Index {
    /// Finds the present version of a file, and pins it as far as `level` and its mapping require.
    /// The caller must hold a guard until a saved state refers to the pin.
    #[boxed]
    pub async fn base_version(&self, ino: Ino, level: PinLevel) -> Result<BaseVersion> {
        let _lock = self.entry_locks.enter(ino).await;
        let mut found = self.find(ino)?;
        let mut attempts = 1;
        loop {
            match self.pin(&mut found, level).await {
                Err(e) if e.kind() == ErrorKind::SourceChanged && attempts < ATTEMPTS => {
                    attempts += 1;
                }
                // A moved file of unknown size would be taken for empty, and lose its content.
                Err(error)
                    if level >= PinLevel::All
                        || (level == PinLevel::Small && found.meta().is_unsized) =>
                {
                    return Err(error);
                }
                _ => return Ok(BaseVersion::known(&found, level)),
            }
        }
    }

    /// Freezes a file at the version `meta`, with `pin` as its content, unless it is frozen
    /// already.
    pub fn freeze(&self, ino: Ino, meta: &SourceMeta, pin: Option<Blob>) -> Result<()> {
        // No workspace shows an entry that garbage collection has just dropped.
        let Ok(found) = self.find(ino) else { return Ok(()) };
        if found.is_retained || found.meta().kind != Kind::File || (pin.is_none() && meta.size > 0)
        {
            return Ok(());
        }
        self.update_status(ino, None, |status| {
            if !status.frozen {
                let seen = (meta != found.listed_meta()).then(|| Box::new(meta.clone()));
                status.revision += u32::from(seen != status.seen);
                status.seen = seen;
                status.frozen = true;
                status.pin = pin.map(|pin| (meta.version, pin));
            }
        })
    }

    /// Returns whether a file of a folder is a database in WAL mode, or its log. A program that
    /// only reads them replaces both, and only their old bytes can show later that it changed
    /// nothing.
    async fn is_rewritten_by_readers(&self, found: &IndexEntry) -> bool {
        let SourceMeta { size, version, .. } = *found.meta();
        if !found.root.mutable || size > SMALL_DATABASE {
            return false;
        }
        if matches!(sqlite_files::main_of(&found.path()), Some((_, sqlite_files::WAL))) {
            return true;
        }
        sqlite_files::is_main_size(size) && {
            let head = self.read_version(found.ino, version, 0, sqlite_files::HEADER).await;
            head.is_ok_and(|head| sqlite_files::is_in_wal_mode(&head))
        }
    }

    /// Copies a file into the store, if `level` and its mapping require that.
    async fn pin(&self, found: &mut IndexEntry, mut level: PinLevel) -> Result<()> {
        self.restat(found).await?;
        let SourceMeta { size, version, .. } = *found.meta();
        let needless = size == 0 || found.pin_of(version).is_some() || !found.is_perishable();
        let is_declined = found.root.pinning == Pinning::Never && level != PinLevel::Always;
        if needless || is_declined {
            return Ok(());
        }
        if level < PinLevel::Available && Box::pin(self.is_rewritten_by_readers(found)).await {
            level = PinLevel::All;
        }
        if size > SMALL && level < PinLevel::Available {
            return Ok(());
        }
        let blob = if size >= LARGE {
            self.copy_large(found).await?
        } else {
            let bytes = self.read(found, 0, size, ReadPurpose::Internal).await?;
            if found.meta().version != version {
                return Err(changed_error(found));
            }
            if level == PinLevel::SmallText && !has_byte_lines(&bytes) {
                return Ok(());
            }
            self.storage.write_blob(&bytes)?
        };
        found.status.pin = None;
        self.update_status(found.ino, Some(blob), |status| {
            if !status.frozen {
                status.pin = Some((version, blob));
            }
        })?;
        found.status.pin = Some((version, blob));
        Ok(())
    }

    /// Copies a file into a segment of its own, by reflink if possible.
    async fn copy_large(&self, found: &mut IndexEntry) -> Result<Blob> {
        self.storage.check_writable()?;
        let SourceMeta { size, version, .. } = *found.meta();
        let data = self.data_ranges(found, version, size).await?;
        let copy = Arc::new(LargeBlob::new(&self.storage, size, &data)?);
        let source = self.source(found)?;
        let path = found.path();
        // A retained version is read in another way once the source's file has changed.
        let is_retained = found.is_retained;
        let is_replaced = async || {
            is_retained && !source.stat(&path).await.is_ok_and(|now| now.version == version)
        };
        let cloned =
            match with_time_limit(source, async { Ok(source.host_file(&path).await) }).await? {
                Some(original) if !is_replaced().await => {
                    let copy = copy.clone();
                    blocking(move || copy.reflink(&original)).await?
                }
                _ => false,
            };
        if cloned && is_replaced().await {
            return Err(changed_error(found));
        }
        let unwritten = if cloned { DataRanges::default() } else { copy.data.clone() };
        for Range { start, end } in unwritten.chunks(CHUNK) {
            let chunk = self.read_version(found.ino, version, start, end - start).await?;
            let copy = copy.clone();
            blocking(move || copy.write(start, &chunk)).await?;
        }
        self.restat(found).await?;
        if found.meta().version != version {
            return Err(changed_error(found));
        }
        let copy = Arc::into_inner(copy).ok_or(ErrorKind::Busy)?;
        blocking(move || copy.finish()).await
    }
}
