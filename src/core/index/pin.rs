//! Pins: copies of a source's files in the store, taken before a workspace builds on them.

use std::sync::Arc;

use super::{
    Found, Index, Purpose,
    fetch::{changed, limited},
};
use crate::{
    ErrorKind, Ino, Kind, Pinning, Result, SourceMeta, blocking,
    file_format::has_byte_lines,
    sqlite_files,
    storage::{Blob, CHUNK, LargeBlob},
};

/// The largest file that is pinned when it is moved, or, if it is text, emptied or deleted.
const SMALL: u64 = 1 << 20;
/// From this size on a pin has a file of its own, which a reflink needs.
const LARGE: u64 = 4 << 20;
/// The same limit for a SQLite database in WAL mode, and for its log.
const SMALL_DATABASE: u64 = 64 << 20;
const ATTEMPTS: usize = 3;

/// How much an operation needs of a file's present content. Each includes the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Want {
    /// Its fingerprint, and its bytes if a diff could show them. Never fails.
    SmallText,
    /// Its fingerprint, and its bytes if that is cheap. Fails only for want of its size.
    Small,
    /// Its fingerprint, and its bytes whatever their size, if they can be had. Never fails.
    Available,
    /// Its bytes, unless its mapping pins nothing.
    All,
    /// Its bytes, whatever its mapping says.
    Always,
}

/// The version of a source's file that a change starts from.
#[derive(Clone)]
pub(crate) struct Basis {
    pub entry: Ino,
    pub want: Want,
    pub meta: SourceMeta,
    pub pin: Option<Blob>,
    /// Whether an earlier version was read, on which the change may really rest.
    pub moved_on: bool,
}

impl Basis {
    /// The basis as far as the index knows it, without asking the source.
    pub fn known(found: &Found, want: Want) -> Self {
        let meta = found.meta().clone();
        let moved_on = found.facts.first_read.is_some_and(|first| first != meta.version);
        Self { entry: found.ino, want, pin: found.pin_of(meta.version), meta, moved_on }
    }
}

impl Index {
    /// Finds the present version of a file, and pins it as far as `want` and its mapping ask.
    /// The caller holds a guard until a saved state refers to the pin.
    pub async fn basis(&self, ino: Ino, want: Want) -> Result<Basis> {
        let _turn = self.gates.enter(ino).await;
        let mut found = self.find(ino)?;
        let mut attempts = 1;
        loop {
            match self.pin(&mut found, want).await {
                Err(e) if e.kind() == ErrorKind::SourceChanged && attempts < ATTEMPTS => {
                    attempts += 1;
                }
                // Taken for empty, a file that is only moved would lose its content.
                Err(error)
                    if want >= Want::All || (want == Want::Small && found.meta().is_unsized) =>
                {
                    return Err(error);
                }
                _ => return Ok(Basis::known(&found, want)),
            }
        }
    }

    /// Has a file show `meta` from now on, with `pin` as its content, unless it is frozen already.
    pub fn freeze(&self, ino: Ino, meta: &SourceMeta, pin: Option<Blob>) -> Result<()> {
        // An entry that a collection has just dropped shows nowhere.
        let Ok(found) = self.find(ino) else { return Ok(()) };
        if found.is_retained || found.meta().kind != Kind::File || (pin.is_none() && meta.size > 0)
        {
            return Ok(());
        }
        self.learn(ino, None, |facts| {
            if !facts.frozen {
                let seen = (meta != found.listed_meta()).then(|| Box::new(meta.clone()));
                facts.revision += u32::from(seen != facts.seen);
                (facts.seen, facts.frozen) = (seen, true);
                facts.pin = pin.map(|pin| (meta.version, pin));
            }
        })
    }

    /// Whether a file of a folder is a database in WAL mode, or its log. A program that only reads
    /// them replaces both, and only their old bytes can show later that it changed nothing.
    async fn is_rewritten_by_readers(&self, found: &Found) -> bool {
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

    async fn pin(&self, found: &mut Found, mut want: Want) -> Result<()> {
        self.restat(found).await?;
        let SourceMeta { size, version, .. } = *found.meta();
        let needless = size == 0 || found.pin_of(version).is_some() || !found.is_perishable();
        let is_declined = found.root.pinning == Pinning::Never && want != Want::Always;
        if needless || is_declined {
            return Ok(());
        }
        if want < Want::Available && Box::pin(self.is_rewritten_by_readers(found)).await {
            want = Want::All;
        }
        if size > SMALL && want < Want::Available {
            return Ok(());
        }
        let blob = if size >= LARGE {
            self.copy_large(found).await?
        } else {
            let bytes = self.read(found, 0, size, Purpose::Internal).await?;
            if found.meta().version != version {
                return Err(changed(found));
            }
            if want == Want::SmallText && !has_byte_lines(&bytes) {
                return Ok(());
            }
            self.storage.write_blob(&bytes)?
        };
        found.facts.pin = None;
        self.learn(found.ino, Some(blob), |facts| {
            if !facts.frozen {
                facts.pin = Some((version, blob));
            }
        })?;
        found.facts.pin = Some((version, blob));
        Ok(())
    }

    async fn copy_large(&self, found: &mut Found) -> Result<Blob> {
        self.storage.check_writable()?;
        let SourceMeta { size, version, .. } = *found.meta();
        let copy = Arc::new(LargeBlob::new(&self.storage, size)?);
        let (source, path) = (self.source(found)?, found.path());
        // A retained version is read in another way once the source's file has changed.
        let is_retained = found.is_retained;
        let is_replaced = async || {
            is_retained && !source.stat(&path).await.is_ok_and(|now| now.version == version)
        };
        let cloned = match limited(source, async { Ok(source.host_file(&path).await) }).await? {
            Some(original) if !is_replaced().await => {
                let copy = copy.clone();
                blocking(move || copy.reflink(&original)).await?
            }
            _ => false,
        };
        if cloned && is_replaced().await {
            return Err(changed(found));
        }
        for offset in (0..if cloned { 0 } else { size }).step_by(CHUNK as usize) {
            let chunk = self.read_version(found.ino, version, offset, CHUNK.min(size - offset));
            let (chunk, copy) = (chunk.await?, copy.clone());
            blocking(move || copy.write(offset, &chunk)).await?;
        }
        self.restat(found).await?;
        if found.meta().version != version {
            return Err(changed(found));
        }
        let copy = Arc::into_inner(copy).ok_or(ErrorKind::Busy)?;
        blocking(move || copy.finish()).await
    }
}
