//! Small files that were read whole, kept by state and path. A state never changes, so nothing here
//! is ever outdated, and forks that have not written yet share their entries.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use quick_cache::{Equivalent, Weighter, sync::Cache};

use super::{OpenFile, Workspace};
use crate::{
    Ino, Result, WorkspacePath,
    tree::{Backing, State, View},
};

const SMALL: u64 = 16 << 10;
const MEMORY: u64 = 4 << 20;

pub(crate) type Rereads = Cache<Key, Reread, ByLength, foldhash::fast::RandomState>;

/// A state's address, and a path.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Key(usize, WorkspacePath);

#[derive(Hash)]
struct Sought<'a>(usize, &'a WorkspacePath);

impl Equivalent<Key> for Sought<'_> {
    fn equivalent(&self, key: &Key) -> bool {
        self.0 == key.0 && *self.1 == key.1
    }
}

#[derive(Clone)]
pub(crate) struct Reread {
    ino: Ino,
    bytes: Bytes,
    /// Keeps the address from being given to another state.
    _state: Weak<dyn Send + Sync>,
}

#[derive(Clone)]
pub(crate) struct ByLength;

impl Weighter<Key, Reread> for ByLength {
    fn weight(&self, key: &Key, file: &Reread) -> u64 {
        (size_of::<State>() + key.1.as_bytes().len() + file.bytes.len()) as u64
    }
}

/// Whether no source has a say in what reading the file gives.
fn is_settled(view: View<'_>, ino: Ino) -> Result<bool> {
    Ok(match view.followed(ino)? {
        Some(found) => !found.root.mutable,
        None => view.content(ino)?.extents().all(|it| matches!(it.1.backing, Backing::Stored(_))),
    })
}

impl Workspace {
    /// What [`Self::read_whole`] would give, if that is at hand. Makes no system call.
    pub fn reread(&self, path: &WorkspacePath) -> Option<Bytes> {
        let rereads = self.0.keeper.rereads.get()?;
        // A guest may see less, and a mount may hold newer bytes.
        if self.limits().is_some() || self.has_other_writers() || self.check_present().is_err() {
            return None;
        }
        let file = rereads.get(&Sought(Arc::as_ptr(&self.0.state.read()) as usize, path))?;
        self.note_read(file.ino, || Some(path.clone()));
        Some(file.bytes)
    }

    /// All of a file that this workspace has opened, kept for [`Self::reread`] if it is small and
    /// its source cannot change it.
    pub async fn read_whole(&self, mut file: OpenFile) -> Result<Bytes> {
        let (bytes, attr) = file.read_part(0, u64::MAX).await?;
        let OpenFile { state, ino, path, .. } = file;
        if attr.size <= SMALL && !attr.is_unsized && is_settled(state.live(), ino)? {
            let new = || Cache::with(1024, MEMORY, ByLength, <_>::default(), <_>::default());
            // A copy, since they may be a part of something much larger.
            let (bytes, _state) = (Bytes::copy_from_slice(&bytes), Arc::downgrade(&state));
            let key = Key(Arc::as_ptr(&state) as usize, path);
            self.0.keeper.rereads.get_or_init(new).insert(key, Reread { ino, bytes, _state });
        }
        Ok(bytes)
    }
}
