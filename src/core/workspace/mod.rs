//! A workspace: the present state behind a lock, and what can be done with it.

mod append_only;
mod batch;
mod commit;
mod fork;
mod kernel;
mod live;
mod mapping;
mod nodes;
mod open;
mod open_databases;
mod paths;
mod rehearsal;
mod reread;
mod role;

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
    kernel::KernelCache,
    live::LiveDirectories,
    mapping::{Mapping, NewMapping},
    nodes::{DirEntry, DirPage, Nodes},
    open::OpenFile,
    rehearsal::Transaction,
    role::{Actor, Interface},
};
pub(crate) use self::{
    mapping::{check_unchanged, first_state},
    reread::Rereads,
};
use crate::{
    Error, ErrorKind, Result, Space,
    audit_log::Trail,
    blocking,
    history::Steps,
    index::Index,
    storage::{ChainId, Guard, Storage},
    store::Keeper,
    tree::{Bases, Moment, State, Tree, Txn},
};

/// Sources placed at paths, and a copy-on-write overlay of every write, rename and deletion.
///
/// A clone is another handle to the same workspace; [`Workspace::fork`] makes an independent
/// one. Each operation is atomic, and none holds a lock while it waits for a source.
#[derive(Clone)]
pub struct Workspace(pub(crate) Arc<Inner>, pub(crate) Option<Arc<role::Role>>);

pub(crate) struct Inner {
    pub id: ChainId,
    pub keeper: Arc<Keeper>,
    /// A writer holds the upgradable lock, so readers wait only while the pointer is replaced.
    pub state: RwLock<Arc<State>>,
    pub deleted: AtomicBool,
    /// The content written through this value.
    pub written: AtomicU64,
    /// The snapshot that this value shows, in one that can only be read.
    pub past: Option<Moment>,
    /// The workspace that this value is a private copy of, in a [`Transaction`].
    pub real: Option<Arc<Inner>>,
    pub steps: Mutex<Steps>,
    pub trail: OnceLock<Box<Mutex<Trail>>>,
    /// Held by an operation that plans on one state and must find the base unmoved afterwards.
    pub turn: tokio::sync::Mutex<()>,
    kernel: RwLock<Option<Arc<dyn KernelCache>>>,
    live: RwLock<Option<Arc<dyn LiveDirectories>>>,
    /// The state that unsaved forks of the present one start with, once there was such a fork.
    /// Whoever uses it holds `state`.
    offspring: Mutex<Option<Arc<State>>>,
}

impl Inner {
    pub fn new(keeper: &Arc<Keeper>, id: ChainId, state: Arc<State>) -> Self {
        Self {
            id,
            keeper: keeper.clone(),
            state: RwLock::new(state),
            deleted: AtomicBool::new(false),
            written: AtomicU64::new(0),
            past: None,
            real: None,
            steps: Mutex::default(),
            trail: OnceLock::new(),
            turn: Default::default(),
            kernel: RwLock::new(None),
            live: RwLock::new(None),
            offspring: Mutex::new(None),
        }
    }

    /// Replaces the state, and returns the old ones, to be dropped with no lock held.
    fn advance(&self, present: &mut Arc<State>, new: Arc<State>) -> [Option<Arc<State>>; 2] {
        [Some(std::mem::replace(present, new)), self.offspring.lock().take()]
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if self.keeper.storage.journal.is_some() {
            self.flush_trail();
        }
        self.keeper.unload(self);
    }
}

impl Workspace {
    /// An empty workspace that lives in this process alone. What is written to it and its forks
    /// goes to nameless files in the temporary folder.
    pub fn new() -> Self {
        let keeper = Keeper::new(Storage::scratch(), true);
        let state =
            State { tree: Tree::default(), index: Index::unsaved(&keeper.storage), at: None };
        let bases = Bases::new();
        let mut txn = Txn::new(state, &bases);
        txn.plant().expect("an unsaved state takes any root");
        keeper.register_unsaved(Arc::new(txn.state))
    }

    /// Tells this workspace from all others that its store, or its family of forks, ever had.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// The same for a workspace and its forks while any of them is loaded, and for no other
    /// workspace of this process.
    pub fn family(&self) -> u64 {
        self.0.state.read().index.serial
    }

    /// The ids of the workspaces that this one was forked or merged from, the latest first.
    pub fn ancestors(&self) -> Vec<u64> {
        let mut lineage = Vec::from_iter(self.0.state.read().tree.lineage.clone());
        lineage.sort_unstable_by_key(|(_, moment)| std::cmp::Reverse(moment.order));
        lineage.into_iter().map(|(id, _)| id).collect()
    }

    /// Whether both are handles to one workspace, or to one view of a snapshot.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The size of the content that it has in the store, shared with other forks or not.
    pub fn bytes(&self) -> u64 {
        self.0.state.read().tree.bytes.live
    }

    /// The room on the disk that takes its writes.
    pub fn space(&self) -> Result<Space> {
        self.storage().space()
    }

    /// Returns once all that was written before would survive a power cut.
    pub async fn sync(&self) -> Result<()> {
        let storage = self.0.keeper.storage.clone();
        blocking(move || storage.sync()).await
    }

    /// The operations by node number, for a file server.
    pub fn nodes(&self) -> Nodes<'_> {
        Nodes::new(self)
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.0.keeper.storage
    }

    fn check_present(&self) -> Result<()> {
        if self.0.deleted.load(Relaxed) { Err(Error::deleted()) } else { Ok(()) }
    }

    /// The present state, for what reads no stored content.
    pub(crate) fn state(&self) -> Result<Arc<State>> {
        self.check_present()?;
        Ok(self.0.state.read().clone())
    }

    /// Fails for the view of a snapshot.
    pub fn check_current(&self) -> Result<()> {
        let message = "a snapshot can only be read; fork it, or restore it";
        self.0.past.as_ref().map_or(Ok(()), |_| Err(Error::new(ErrorKind::NotPermitted, message)))
    }

    /// Its name, if it is saved.
    pub fn name(&self) -> Option<String> {
        Some(self.storage().journal.as_ref()?.chain(self.0.id).ok()?.about?.name.clone())
    }

    /// The present state, whose content stays readable while the guard is held.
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
