//! A workspace: its present state behind a lock, and the basic operations on it.

mod append_only;
mod batch;
mod commit;
mod fork;
mod kernel;
mod live;
mod mapping;
mod monitor_tokens;
mod nodes;
mod open;
mod open_databases;
mod paths;
mod read_cache;
mod role;
mod transaction;

use std::{
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::{Mutex, RwLock};

pub use self::{
    batch::FileOp,
    kernel::{FollowedFile, KernelCache},
    live::LiveDirectories,
    mapping::{Mapping, NewMapping},
    nodes::{AttrPurpose, DirEntry, DirPage, Nodes},
    open::OpenFile,
    role::{Actor, Interface},
    transaction::Transaction,
};
pub(crate) use self::{
    mapping::{check_unchanged, first_state},
    monitor_tokens::Observation,
    read_cache::ReadCache,
};
use crate::{
    Error, ErrorKind, Result, Source, Space,
    audit_log::AuditLog,
    blocking,
    history::Steps,
    index::Index,
    storage::{ChainId, Guard, Storage},
    store::StoreState,
    tree::{BaseVersions, Mutation, State, StateRef, Tree},
};

/// Sources placed at paths, and a copy-on-write overlay of every write, rename and deletion.
///
/// A clone is another handle to the same workspace; [`Workspace::fork`] makes an independent
/// one. Each operation is atomic, and none holds a lock while it waits for a source.
///
/// ```
/// use sandfs_core::Workspace;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> sandfs_core::Result<()> {
/// let workspace = Workspace::new();
/// workspace.write("src/main.rs", "fn main() {}").await?;
/// workspace.clone().rename("src", "app").await?;
///
/// assert_eq!(workspace.read("app/main.rs").await?, "fn main() {}");
/// assert!(!workspace.exists("src").await?);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Workspace(pub(crate) Arc<Inner>, pub(crate) Option<Arc<role::Role>>);

/// See [`Workspace::hold_state`].
#[derive(Clone)]
pub struct StateHold {
    _state: Arc<State>,
}

/// What all handles to one workspace share.
pub(crate) struct Inner {
    pub id: ChainId,
    pub store: Arc<StoreState>,
    /// The present state. A writer holds the upgradable lock, so readers wait only while the
    /// pointer is replaced.
    pub state: RwLock<Arc<State>>,
    pub deleted: AtomicBool,
    /// The amount of content that was written since the workspace was loaded.
    pub written: AtomicU64,
    /// For a read-only view, such as that of a snapshot, the state that it shows.
    pub past: Option<StateRef>,
    /// For the view of a published workspace, its source.
    pub published: Option<Arc<dyn Source>>,
    /// For the private copy in a [`Transaction`], the workspace that it will be committed to.
    pub target: Option<Arc<Inner>>,
    pub steps: Mutex<Steps>,
    pub audit_log: OnceLock<Box<Mutex<AuditLog>>>,
    /// The operation lock. It is held by an operation that plans on one state and needs the base
    /// layer to stay as it is until it commits.
    pub operation_lock: tokio::sync::Mutex<()>,
    pub monitor_tokens: Mutex<monitor_tokens::MonitorTokens>,
    kernel: RwLock<Option<Arc<dyn KernelCache>>>,
    live: RwLock<Option<Arc<dyn LiveDirectories>>>,
    /// The state that unsaved forks of the present state start with, cached by the first such fork.
    /// It is used only while `state` is locked.
    fork_state: Mutex<Option<Arc<State>>>,
}

crate::send_and_sync!(Inner {
    id,
    store,
    state,
    deleted,
    written,
    past,
    published,
    target,
    steps,
    audit_log,
    operation_lock,
    monitor_tokens,
    kernel,
    live,
    fork_state
});

impl Inner {
    pub fn new(store: &Arc<StoreState>, id: ChainId, state: Arc<State>) -> Self {
        Self {
            id,
            store: store.clone(),
            state: RwLock::new(state),
            deleted: AtomicBool::new(false),
            written: AtomicU64::new(0),
            past: None,
            published: None,
            target: None,
            steps: Mutex::default(),
            audit_log: OnceLock::new(),
            operation_lock: Default::default(),
            monitor_tokens: Mutex::default(),
            kernel: RwLock::new(None),
            live: RwLock::new(None),
            fork_state: Mutex::new(None),
        }
    }

    /// Replaces the state, and clears the cached fork state. Returns both old values, so that they
    /// can be dropped with no lock held.
    fn advance(&self, present: &mut Arc<State>, new: Arc<State>) -> [Option<Arc<State>>; 2] {
        [Some(std::mem::replace(present, new)), self.fork_state.lock().take()]
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if self.store.storage.journal.is_some() {
            self.flush_audit_log();
        }
        self.store.unload(self);
    }
}

impl Workspace {
    /// Makes an empty workspace that lives in this process alone. What is written to it and its
    /// forks goes to nameless files in the temporary folder.
    pub fn new() -> Self {
        let store = StoreState::new(Storage::scratch(), true);
        let state =
            State { tree: Tree::default(), index: Index::unsaved(&store.storage), at: None };
        let bases = BaseVersions::new();
        let mut mutation = Mutation::new(state, &bases);
        mutation.create_root().expect("an unsaved state takes any root");
        store.register_unsaved(Arc::new(mutation.state))
    }

    /// Returns a number that no other workspace of its store, or of its family of unsaved forks,
    /// ever had.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// Returns a number that is the same for a workspace and its forks while any of them is loaded.
    /// No other workspace of this process has it.
    #[doc(hidden)]
    pub fn family(&self) -> u64 {
        self.0.state.read().index.serial
    }

    /// Returns the ids of the workspaces that this one was forked or merged from, the latest first.
    pub fn ancestors(&self) -> Vec<u64> {
        let mut lineage = Vec::from_iter(self.0.state.read().tree.lineage.clone());
        lineage.sort_unstable_by_key(|(_, state_ref)| std::cmp::Reverse(state_ref.order));
        lineage.into_iter().map(|(id, _)| id).collect()
    }

    /// Returns whether both are handles to one workspace, or to one view of a snapshot.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Returns the size of the content that it has in the store, shared with other forks or not.
    pub fn bytes(&self) -> u64 {
        self.0.state.read().tree.bytes.live
    }

    /// Returns a number that changes with each commit to a saved workspace. It can also change when
    /// no file has. Writes that a live directory still holds do not count yet.
    #[doc(hidden)]
    pub fn revision(&self) -> u64 {
        self.0.state.read().at.map_or(0, |at| at.address)
    }

    /// Returns the size and the free space of the disk that takes its writes.
    pub fn space(&self) -> Result<Space> {
        self.storage().space()
    }

    /// Waits until everything that was written before would survive a power cut.
    pub async fn sync(&self) -> Result<()> {
        let storage = self.0.store.storage.clone();
        blocking(move || storage.sync()).await
    }

    /// Returns the operations by node number, for a file server.
    pub fn nodes(&self) -> Nodes<'_> {
        Nodes::new(self)
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.0.store.storage
    }

    /// Keeps the present state in memory, so that the caller decides when the next commit's old
    /// state is freed.
    #[doc(hidden)]
    pub fn hold_state(&self) -> StateHold {
        StateHold { _state: self.0.state.read().clone() }
    }

    /// Returns whether the workspace was deleted.
    #[doc(hidden)]
    pub fn is_deleted(&self) -> bool {
        self.0.deleted.load(Relaxed)
    }

    /// Fails if the workspace was deleted.
    fn check_present(&self) -> Result<()> {
        if self.is_deleted() { Err(Error::deleted()) } else { Ok(()) }
    }

    /// Returns the present state. To read stored content, use [`Self::guarded_state`].
    pub(crate) fn state(&self) -> Result<Arc<State>> {
        self.check_present()?;
        Ok(self.0.state.read().clone())
    }

    /// Fails if this is a read-only view, such as that of a snapshot.
    pub fn check_current(&self) -> Result<()> {
        let message = match self.0.published {
            Some(_) => "a published workspace can only be read; fork it first",
            None => "a snapshot can only be read; fork it, or restore it",
        };
        self.0.past.as_ref().map_or(Ok(()), |_| Err(Error::new(ErrorKind::NotPermitted, message)))
    }

    /// Returns its name, if it is saved.
    pub fn name(&self) -> Option<String> {
        Some(self.storage().journal.as_ref()?.chain(self.0.id).ok()?.info?.name.clone())
    }

    /// Returns the present state, whose content stays readable while the guard is held.
    pub(crate) fn guarded_state(&self) -> Result<(Guard, Arc<State>)> {
        let guard = self.storage().epoch.enter();
        Ok((guard, self.state()?))
    }
}

impl Default for Workspace {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Workspace").field(&self.0.id).finish()
    }
}
