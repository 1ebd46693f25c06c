//! Maps the id of a share to its workspace and its note, in a store or in memory.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use sandfs_core::{ErrorKind, Result, Workspace};
use sandfs_nfs::{Backend, ShareRecord};
use sandfs_sources::{FolderSource, MOUNT_CONFIG};

use super::notes::{SavedNotes, ShareNote};
use crate::mount::nfs::{
    FollowedFiles, MountKernelCache, MountWatch, git_monitor, helper::Helpers,
};

pub(super) struct Catalog {
    pub entries: Entries,
    pub watch: Arc<MountWatch>,
    pub helpers: Arc<Helpers>,
    pub followed: Arc<FollowedFiles>,
}

sandfs_core::send_and_sync!(Catalog { entries, watch, helpers, followed });

pub(super) enum Entries {
    /// A share has the id of its workspace in the store.
    Saved(SavedNotes),
    /// A share's id is its position, counted from 1. No position is used twice.
    InMemory(Mutex<Vec<Option<UnsavedShare>>>),
}

pub(super) struct UnsavedShare {
    name: String,
    workspace: Workspace,
    note: ShareNote,
}

fn slot(all: &mut [Option<UnsavedShare>], id: u64) -> Option<&mut Option<UnsavedShare>> {
    all.get_mut(usize::try_from(id.checked_sub(1)?).ok()?)
}

fn position_of(all: &[Option<UnsavedShare>], workspace: &Workspace) -> Option<usize> {
    all.iter().position(|share| share.as_ref().is_some_and(|share| share.workspace.is(workspace)))
}

impl Catalog {
    /// Makes the workspace keep the kernel's cache of the share `name` up to date.
    fn connect_kernel_cache(&self, workspace: &Workspace, name: String) {
        let watch = self.watch.clone();
        let helpers = self.helpers.clone();
        let followed = self.followed.clone();
        workspace.set_kernel_cache(Some(Arc::new(MountKernelCache {
            name,
            watch,
            helpers,
            followed,
        })));
    }

    /// Calls `visit` on an in-memory share, if there is one with this id.
    fn visit_unsaved<T>(&self, id: u64, visit: impl FnOnce(&mut UnsavedShare) -> T) -> Option<T> {
        let Entries::InMemory(all) = &self.entries else { return None };
        slot(&mut all.lock(), id)?.as_mut().map(visit)
    }

    /// Returns the id of an in-process workspace's share, if it has one.
    pub fn id_of(&self, workspace: &Workspace) -> Option<u64> {
        let Entries::InMemory(all) = &self.entries else { return None };
        Some(position_of(&all.lock(), workspace)? as u64 + 1)
    }

    /// Returns the id and the name of a workspace's share. A new in-process one gets an entry, with
    /// a number after its name if that is taken.
    pub fn add_unsaved(&self, workspace: &Workspace, name: &str) -> (u64, String) {
        let Entries::InMemory(all) = &self.entries else { return (workspace.id(), name.into()) };
        let mut all = all.lock();
        if let Some(position) = position_of(&all, workspace)
            && let Some(share) = &all[position]
        {
            return (position as u64 + 1, share.name.clone());
        }
        let is_taken = all.iter().flatten().any(|share| share.name == name);
        let name = if is_taken { format!("{name}+{}", all.len()) } else { name.into() };
        self.connect_kernel_cache(workspace, name.clone());
        let note = ShareNote::default();
        all.push(Some(UnsavedShare { name: name.clone(), workspace: workspace.clone(), note }));
        (all.len() as u64, name)
    }

    pub fn name(&self, id: u64) -> Result<String> {
        match &self.entries {
            Entries::Saved(notes) => Ok(notes.store.info_by_id(id)?.name),
            Entries::InMemory(_) => {
                Ok(self.visit_unsaved(id, |share| share.name.clone()).unwrap_or_default())
            }
        }
    }

    pub fn note(&self, id: u64) -> Result<ShareNote> {
        match &self.entries {
            Entries::Saved(notes) => notes.get(id),
            Entries::InMemory(_) => {
                Ok(self.visit_unsaved(id, |share| share.note.clone()).unwrap_or_default())
            }
        }
    }

    pub fn change_note(&self, id: u64, change: impl FnOnce(&mut ShareNote)) -> Result<()> {
        if let Entries::Saved(notes) = &self.entries {
            return notes.change(id, change);
        }
        self.visit_unsaved(id, |share| change(&mut share.note));
        Ok(())
    }

    /// Removes what is kept about a share.
    pub fn forget(&self, id: u64) -> Result<()> {
        match &self.entries {
            Entries::Saved(notes) => notes.clear(id),
            Entries::InMemory(all) => {
                slot(&mut all.lock(), id).and_then(Option::take);
                Ok(())
            }
        }
    }
}

#[async_trait]
impl Backend for Catalog {
    async fn open(&self, id: u64) -> Result<Workspace> {
        let Entries::Saved(notes) = &self.entries else {
            let workspace = self.visit_unsaved(id, |share| share.workspace.clone());
            return workspace.ok_or_else(|| ErrorKind::Stale.into());
        };
        let workspace = notes.store.workspace_by_id(id).await?;
        self.connect_kernel_cache(&workspace, self.name(id)?);
        let root = workspace.mappings()?.into_iter().find(|mapping| mapping.at.is_root());
        if let Some(folder) = root.and_then(|mapping| FolderSource::path_in(&mapping.spec?)) {
            workspace.add_alias(&folder);
        }
        Ok(workspace)
    }

    fn save(&self, id: u64, record: &ShareRecord) -> Result<()> {
        self.change_note(id, |note| note.record = Some(record.clone()))
    }

    /// git's hook asks the daemon, so a workspace that lives in another process has no monitor.
    fn git_dir_file(&self, name: &[u8]) -> Option<Vec<u8>> {
        let Entries::Saved(notes) = &self.entries else { return None };
        (name == MOUNT_CONFIG.as_bytes()).then(|| git_monitor::config(&notes.home))
    }

    fn mounted_at(&self, name: &str) -> Option<Vec<u8>> {
        Some(self.watch.table().own_mount(name)?.dir.as_os_str().as_encoded_bytes().to_vec())
    }
}
