//! The store: a set of saved workspaces. It loads them, compacts their chains and collects their
//! garbage.
//!
//! The files that hold them are the job of [`crate::storage`].

mod destination_locks;
mod duplicates;
mod families;
mod gc;
mod maintenance;
mod marks;
mod merge_bases;
mod state;

use std::{
    path::Path,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use self::gc::Collected;
pub(crate) use self::state::StoreState;
use crate::{
    Disk, Error, ErrorKind, Globs, NewMapping, Result, SourceOpener, Timestamp, Workspace,
    audit_log::{remove_log_files, remove_orphaned_log_files},
    blocking, boxed, quote,
    storage::{self, Chain, ChainId, ChainInfo, Journal, Storage},
    workspace::first_state,
};

pub(crate) const MAX_WORKSPACE_NAME: usize = 128;

/// Saved workspaces, which share content with their forks. One process at a time can open it.
///
/// A change reaches the operating system before its call returns, and the disk within about a
/// second. Only the workspaces in use are loaded.
///
/// ```
/// use sandfs_core::Store;
/// use sandfs_sources::Opener;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> sandfs_core::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// let store = Store::open(&folder, Opener::default())?;
/// store.create("notes", Vec::new()).await?.write("todo.txt", "rest").await?;
/// store.close()?;
///
/// let store = Store::open(&folder, Opener::default())?;
/// assert_eq!(store.workspace("notes").await?.read("todo.txt").await?, "rest");
/// # store.close()?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Store(Arc<StoreState>);

/// Settings for [`Store::open_on`].
#[derive(Clone, Copy, Debug)]
pub struct StoreOptions {
    /// Whether background threads sync, compact and collect garbage. They do by default.
    pub background: bool,
    /// The size at which a new file is begun. 64 MiB by default.
    pub segment_size: u64,
}

impl Default for StoreOptions {
    fn default() -> Self {
        Self { background: true, segment_size: storage::SEGMENT_SIZE }
    }
}

/// What is known of a saved workspace without loading it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkspaceInfo {
    /// A number that the store never gives to another workspace.
    pub id: u64,
    /// Its name.
    pub name: String,
    /// The name of the workspace that it was forked from, which may be gone.
    pub parent: Option<String>,
    /// When it was made or forked.
    pub created: Timestamp,
    /// The labels of its sources.
    pub sources: Vec<String>,
    /// Its policy.
    pub policy: Globs,
    /// See [`Workspace::bytes`].
    pub bytes: u64,
    /// What [`Store::set_note`] saved. A fork starts with none.
    pub note: Bytes,
}

/// Fails unless `name` can name a workspace. A valid name is also safe as the name of a folder or a
/// share.
pub fn check_workspace_name(name: &str) -> Result<()> {
    let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.' | '+');
    let rule = if name.is_empty() || name.len() > MAX_WORKSPACE_NAME {
        format!("use 1 to {MAX_WORKSPACE_NAME} bytes")
    } else if name.starts_with(['-', '.']) || !name.chars().all(is_plain) {
        "use letters, digits, \"_\" and \"+\", and after the first also \"-\" and \".\"".into()
    } else {
        return Ok(());
    };
    let message = format!("'{}' cannot name a workspace; {rule}", quote(name.as_bytes()));
    Err(Error::new(ErrorKind::Invalid, message))
}

fn workspace_info(id: ChainId, chain: &Chain) -> Option<WorkspaceInfo> {
    let ChainInfo { name, parent, created, sources, policy, note, .. } =
        ChainInfo::clone(chain.info.as_ref()?);
    let sources = sources.to_vec();
    let bytes = chain.bytes.live;
    Some(WorkspaceInfo { id, name, parent, created, sources, policy, bytes, note })
}

impl Store {
    /// Opens or makes the store in `dir`, and recovers it after a crash. Blocks.
    pub fn open(dir: impl AsRef<Path>, opener: impl SourceOpener) -> Result<Self> {
        Self::open_on(storage::folder_disk(dir.as_ref())?, opener, StoreOptions::default())
    }

    /// Like [`Self::open`], on any disk.
    pub fn open_on(
        disk: Arc<dyn Disk>,
        opener: impl SourceOpener,
        options: StoreOptions,
    ) -> Result<Self> {
        let storage = Storage::open(disk, Arc::new(opener), options.segment_size)?;
        remove_orphaned_log_files(&storage);
        let store = StoreState::new(storage, options.background);
        store.start_sync_thread()?;
        Ok(Self(store))
    }

    fn journal(&self) -> Result<&Journal> {
        self.0.journal()
    }

    /// Returns every workspace, sorted by name.
    pub fn list(&self) -> Vec<WorkspaceInfo> {
        let chains = self.journal().map(Journal::chains).unwrap_or_default();
        let mut all: Vec<_> =
            chains.iter().filter_map(|(&id, chain)| workspace_info(id, chain)).collect();
        all.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// Describes the workspace of this name.
    pub fn info(&self, name: &str) -> Result<WorkspaceInfo> {
        let found = self.journal()?.find(name).and_then(|id| self.info_by_id(id).ok());
        found.ok_or_else(|| {
            let message = format!("there is no workspace named {}", quote(name.as_bytes()));
            Error::new(ErrorKind::NotFound, message)
        })
    }

    /// Describes the workspace with this [id](Workspace::id).
    pub fn info_by_id(&self, id: u64) -> Result<WorkspaceInfo> {
        workspace_info(id, &self.journal()?.chain(id)?).ok_or_else(Error::deleted)
    }

    /// Makes a workspace. No source is listed, unless another is mapped inside it.
    #[boxed]
    pub async fn create(&self, name: &str, mappings: Vec<NewMapping>) -> Result<Workspace> {
        check_workspace_name(name)?;
        self.create_internal(name, mappings).await
    }

    /// Like [`Self::create`], but also accepts the names that no ordinary workspace can have.
    #[doc(hidden)]
    #[boxed]
    pub async fn create_internal(
        &self,
        name: &str,
        mappings: Vec<NewMapping>,
    ) -> Result<Workspace> {
        let storage = &self.0.storage;
        let _guard = self.0.storage.epoch.enter();
        storage.space_budget.claim(4096)?;
        let (mut state, body) = first_state(self.0.new_index()?, mappings).await?;
        let info = ChainInfo {
            name: name.into(),
            parent: None,
            created: Timestamp::now(),
            sources: state.labels()?,
            policy: state.tree.policy.globs(),
            index: state.index.id,
            note: Bytes::new(),
        };
        storage.check_writable()?;
        let (id, span) = self.journal()?.start(None, Some(info), state.tree.bytes, &body)?;
        state.at = Some(span);
        let state = Arc::new(state);
        self.0.gc_barrier(id, &state);
        match self.0.register(id, state)? {
            Some(workspace) => Ok(workspace),
            None => self.0.workspace(id).await,
        }
    }

    /// Returns the workspace of this name, which is loaded if nothing has it in use.
    #[boxed]
    pub async fn workspace(&self, name: &str) -> Result<Workspace> {
        self.0.workspace(self.info(name)?.id).await
    }

    /// Returns the workspace with this [id](Workspace::id).
    #[boxed]
    pub async fn workspace_by_id(&self, id: u64) -> Result<Workspace> {
        self.0.workspace(id).await
    }

    /// Saves a few bytes with a workspace, for the program that keeps the store.
    pub fn set_note(&self, id: u64, note: Bytes) -> Result<()> {
        let journal = self.journal()?;
        self.0.storage.with_reserve(|| journal.describe(id, |info| info.note = note.clone()))
    }

    /// Gives a workspace a name that must be free. Its id and its handles stay valid, and its
    /// forks show the new name as their parent. Costs one record for each fork.
    ///
    /// After a crash the workspace has one name or the other. If it has the old one, some forks
    /// may show the new one already, and calling this again finishes the rename.
    pub fn rename(&self, id: u64, name: &str) -> Result<()> {
        check_workspace_name(name)?;
        let journal = self.journal()?;
        self.0.storage.with_reserve(|| journal.rename(id, name))
    }

    /// Deletes a workspace with all its changes, even a damaged one. Its forks are not affected.
    pub fn delete(&self, id: u64) -> Result<()> {
        let journal = self.journal()?;
        let chain = journal.chain(id)?;
        chain.info.as_ref().ok_or_else(Error::deleted)?;
        self.0.storage.with_reserve(|| journal.remove(id))?;
        self.finish_deletion(id, &chain)
    }

    /// Deletes a workspace that is still as its [checkpoint](Workspace::checkpoint) shows it. Fails
    /// with [`ErrorKind::GuardFailed`] if anything was written to it since. So a concurrent write
    /// is in the checkpoint, prevents the deletion, or fails.
    #[doc(hidden)]
    pub fn delete_if_unchanged(&self, workspace: &Workspace, checkpoint: &Workspace) -> Result<()> {
        let id = workspace.id();
        let is_own = |it: &Workspace| it.id() == id && Arc::ptr_eq(&it.0.store, &self.0);
        if !is_own(workspace) || !is_own(checkpoint) {
            return Err(Error::new(ErrorKind::Invalid, "that is a state of another workspace"));
        }
        workspace.check_current()?;
        let journal = self.journal()?;
        let checked = checkpoint.state()?;
        let present = workspace.0.state.upgradable_read();
        if present.at != checked.at {
            return Err(Error::new(ErrorKind::GuardFailed, "it was written to just now"));
        }
        let chain = journal.chain(id)?;
        self.0.storage.with_reserve(|| journal.remove(id))?;
        workspace.0.deleted.store(true, Relaxed);
        drop(present);
        self.finish_deletion(id, &chain)
    }

    /// Finishes the deletion of a workspace whose `chain` was just removed.
    fn finish_deletion(&self, id: u64, chain: &Chain) -> Result<()> {
        let journal = self.journal()?;
        let index = chain.info.as_ref().ok_or_else(Error::deleted)?.index;
        if let Some(workspace) = self.0.loaded(id) {
            workspace.0.deleted.store(true, Relaxed);
            workspace.0.end_audit_log();
        }
        remove_log_files(&self.0.storage, id);
        let chains = journal.chains();
        let is_shared = chains.values().flat_map(|c| &c.info).any(|a| a.index == index);
        let listed = if is_shared { 0 } else { chains.get(&index).map_or(0, Chain::size) };
        // A hidden workspace shares its content with the workspace that it is named after.
        let has_own = chain.info.as_ref().is_some_and(|it| !it.name.contains('@'));
        let bytes = if has_own { chain.bytes } else { Default::default() };
        let freed = [bytes.live, bytes.base, chain.size(), listed];
        self.0.after_write(freed.into_iter().fold(0, u64::saturating_add), false);
        Ok(())
    }

    /// Waits until everything that was written before would survive a power cut.
    pub async fn sync(&self) -> Result<()> {
        let storage = self.0.storage.clone();
        blocking(move || storage.sync()).await
    }

    /// Frees what no workspace refers to. Other operations go on meanwhile. While the records of
    /// a workspace are damaged nothing is freed, and the error names that workspace.
    #[boxed]
    pub async fn gc(&self) -> Result<Collected> {
        let store = self.0.clone();
        blocking(move || store.collect()).await
    }

    /// Ends the background threads, syncs, and refuses later writes. Blocks. The folder is free
    /// for another process once the store and all its workspaces are dropped.
    pub fn close(self) -> Result<()> {
        self.0.stop_threads();
        self.0.flush_audit_logs();
        self.0.storage.close()
    }
}
