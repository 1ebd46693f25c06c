//! A cache of small files that were read whole, keyed by state and path.
//!
//! A state never changes, so no entry is ever outdated. Forks that have not written yet share their
//! entries.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use quick_cache::{Equivalent, Weighter, sync::Cache};

use super::{OpenFile, Workspace};
use crate::{
    Ino, Result, WorkspacePath, boxed,
    tree::{Backing, State, View},
};

/// The largest file that is cached.
const MAX_FILE_BYTES: u64 = 64 << 10;
/// The capacity of the cache, in bytes.
const CAPACITY: u64 = 64 << 20;

pub(crate) type ReadCache = Cache<Key, CachedFile, ByLength, foldhash::fast::RandomState>;

/// The cache's key: the memory address of a state, and a path.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Key(usize, WorkspacePath);

/// A borrowed [`Key`], so that a lookup allocates nothing.
#[derive(Hash)]
struct KeyRef<'a>(usize, &'a WorkspacePath);

impl Equivalent<Key> for KeyRef<'_> {
    fn equivalent(&self, key: &Key) -> bool {
        self.0 == key.0 && *self.1 == key.1
    }
}

#[derive(Clone)]
pub(crate) struct CachedFile {
    ino: Ino,
    bytes: Bytes,
    /// Keeps the address from being given to another state.
    _state: Weak<dyn Send + Sync>,
}

#[derive(Clone)]
pub(crate) struct ByLength;

impl Weighter<Key, CachedFile> for ByLength {
    fn weight(&self, key: &Key, file: &CachedFile) -> u64 {
        (size_of::<State>() + key.1.as_bytes().len() + file.bytes.len()) as u64
    }
}

/// Returns whether the file's content is fixed, so that no source can change what a read returns.
fn has_fixed_content(view: View<'_>, ino: Ino) -> Result<bool> {
    Ok(match view.followed(ino)? {
        Some(found) => !found.is_following(),
        None => view.content(ino)?.extents().all(|it| matches!(it.1.backing, Backing::Stored(_))),
    })
}

impl Workspace {
    /// Returns a file's content if [`Self::read_whole`] has cached it. Makes no system call.
    pub fn reread(&self, path: &WorkspacePath) -> Option<Bytes> {
        let read_cache = self.0.store.read_cache.get()?;
        // The cache is skipped for a guest, who may see less, and for a mount, which may hold newer
        // bytes.
        if self.limits().is_some() || self.has_other_writers() || self.check_present().is_err() {
            return None;
        }
        let file = read_cache.get(&KeyRef(Arc::as_ptr(&self.0.state.read()) as usize, path))?;
        self.note_read(file.ino, || Some(path.clone()));
        Some(file.bytes)
    }

    /// Reads all of a file that this workspace has opened. The content is cached for
    /// [`Self::reread`] if it is small and its source cannot change it.
    #[boxed]
    pub async fn read_whole(&self, mut file: OpenFile) -> Result<Bytes> {
        let (bytes, attr) = file.read_part(0, u64::MAX).await?;
        let OpenFile { state, ino, path, .. } = file;
        if attr.size <= MAX_FILE_BYTES && !attr.is_unsized && has_fixed_content(state.live(), ino)?
        {
            let new = || Cache::with(1024, CAPACITY, ByLength, <_>::default(), <_>::default());
            // The bytes are copied, because they may be a slice of something much larger.
            let bytes = Bytes::copy_from_slice(&bytes);
            let _state = Arc::downgrade(&state);
            let key = Key(Arc::as_ptr(&state) as usize, path);
            self.0.store.read_cache.get_or_init(new).insert(key, CachedFile { ino, bytes, _state });
        }
        Ok(bytes)
    }
}
