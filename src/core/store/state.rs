//! The in-memory state of a store: which workspaces and indexes are loaded. It loads and compacts
//! them.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use dashmap::{DashMap, Entry};
use parking_lot::Mutex;
use quick_cache::sync::Cache;

use super::{destination_locks::DestinationLocks, maintenance::Maintenance};
use crate::{
    Error, ErrorKind, Result, Workspace, blocking,
    index::Index,
    storage::{self, Chain, ChainId, Journal, Span, Storage},
    tree::{State, StateRef, Tree},
    workspace::{Inner, ReadCache},
};

/// How many states are cached beyond those of the loaded workspaces.
const CACHED_STATES: usize = 32;

/// What a [`Store`](super::Store) and its workspaces share. A family of unsaved forks has one too.
pub(crate) struct StoreState {
    pub storage: Arc<Storage>,
    workspaces: DashMap<ChainId, Weak<Inner>, foldhash::fast::RandomState>,
    pub read_cache: OnceLock<ReadCache>,
    /// The read-only views, whose states garbage collection must keep.
    pub(super) views: Mutex<Vec<Weak<Inner>>>,
    pub destinations: DestinationLocks,
    pub(super) indexes: Mutex<HashMap<ChainId, Weak<Index>>>,
    /// Recent states by their last record. They save a reload between two operations, and let
    /// loaded forks share their memory.
    pub(super) states: Cache<Span, Arc<State>>,
    /// Held during a load.
    loading: Mutex<()>,
    /// Held during a compaction.
    pub(super) compacting: Mutex<()>,
    /// Held during a garbage collection.
    pub(super) collecting: Mutex<()>,
    /// During a garbage collection, the states that gained stored content after it began. They are
    /// grouped by workspace, because marking a state costs its difference from the one before.
    pub(super) barrier_states: Mutex<Option<BTreeMap<ChainId, Vec<Arc<State>>>>>,
    /// The content below this address has been searched for duplicates since the store was opened.
    pub(super) examined: AtomicU64,
    pub(super) maintenance: Maintenance,
}

crate::send_and_sync!(StoreState {
    storage,
    workspaces,
    read_cache,
    views,
    destinations,
    indexes,
    states,
    loading,
    compacting,
    collecting,
    barrier_states,
    examined,
    maintenance
});

impl StoreState {
    pub fn new(storage: Storage, background: bool) -> Arc<Self> {
        let maintenance = Maintenance::new(background, storage.data.end());
        Arc::new(Self {
            storage: Arc::new(storage),
            workspaces: DashMap::default(),
            read_cache: OnceLock::new(),
            views: Mutex::default(),
            destinations: DestinationLocks::default(),
            indexes: Mutex::default(),
            states: Cache::new(CACHED_STATES),
            loading: Mutex::default(),
            compacting: Mutex::default(),
            collecting: Mutex::default(),
            barrier_states: Mutex::default(),
            examined: AtomicU64::new(0),
            maintenance,
        })
    }

    pub fn journal(&self) -> Result<&Journal> {
        let unsaved = || Error::new(ErrorKind::Invalid, "the workspace is not saved");
        self.storage.journal.as_ref().ok_or_else(unsaved)
    }

    /// Reports a state to a running garbage collection, which may have missed some of its content.
    /// `origin` is the workspace that has the state, or that it was made from.
    pub fn gc_barrier(&self, origin: ChainId, state: &Arc<State>) {
        if let Some(states) = &mut *self.barrier_states.lock() {
            states.entry(origin).or_default().push(state.clone());
        }
    }

    pub fn loaded(&self, id: ChainId) -> Option<Workspace> {
        self.workspaces.get(&id)?.upgrade().map(|inner| Workspace(inner, None))
    }

    pub(super) fn loaded_ids(&self) -> Vec<ChainId> {
        self.workspaces.iter().map(|entry| *entry.key()).collect()
    }

    pub(super) fn flush_audit_logs(&self) {
        let loaded = self.loaded_ids().into_iter().filter_map(|id| self.loaded(id));
        loaded.for_each(|workspace| workspace.0.flush_audit_log());
    }

    pub fn register_unsaved(self: &Arc<Self>, state: Arc<State>) -> Workspace {
        let inner = Arc::new(Inner::new(self, self.storage.numbers(1), state));
        self.workspaces.insert(inner.id, Arc::downgrade(&inner));
        Workspace(inner, None)
    }

    /// Returns the one loaded instance of a saved workspace, which is made from `state` if there is
    /// none. Returns `None` if there is none and `state` is outdated.
    pub fn register(self: &Arc<Self>, id: ChainId, state: Arc<State>) -> Result<Option<Workspace>> {
        let entry = self.workspaces.entry(id);
        if let Entry::Occupied(present) = &entry
            && let Some(inner) = present.get().upgrade()
        {
            return Ok(Some(Workspace(inner, None)));
        }
        if self.journal()?.chain(id)?.head != state.at {
            return Ok(None);
        }
        let inner = Arc::new(Inner::new(self, id, state));
        entry.insert(Arc::downgrade(&inner));
        Ok(Some(Workspace(inner, None)))
    }

    /// Forgets a workspace whose last handle was dropped. Its state is cached if it is saved, and
    /// otherwise its content becomes garbage.
    pub fn unload(self: &Arc<Self>, inner: &Inner) {
        self.workspaces.remove_if(&inner.id, |_, weak| weak.strong_count() == 0);
        let state = inner.state.read();
        match state.at {
            _ if inner.past.is_some() || inner.target.is_some() => {}
            Some(_) if inner.deleted.load(Relaxed) => {}
            Some(at) => self.states.insert(at, state.clone()),
            None => self.after_write(inner.written.load(Relaxed), false),
        }
    }

    pub async fn workspace(self: &Arc<Self>, id: ChainId) -> Result<Workspace> {
        if let Some(workspace) = self.loaded(id) {
            return Ok(workspace);
        }
        let store = self.clone();
        blocking(move || store.load(id)).await
    }

    pub(super) fn load(self: &Arc<Self>, id: ChainId) -> Result<Workspace> {
        let _guard = self.storage.epoch.enter();
        let _lock = self.loading.lock();
        loop {
            if let Some(workspace) = self.loaded(id) {
                return Ok(workspace);
            }
            let chain = self.journal()?.chain(id)?;
            let name = &chain.info.as_ref().ok_or_else(Error::deleted)?.name;
            let state = self
                .replay(chain.head, chain.origin)
                .map_err(|e| e.within(format!("cannot open {name}")))?;
            if let Some(workspace) = self.register(id, state)? {
                return Ok(workspace);
            }
        }
    }

    /// Loads an earlier state. It blocks, and the caller must hold a guard.
    pub fn load_state(&self, state_ref: &StateRef) -> Result<Arc<State>> {
        let (None, Some(at)) = (&state_ref.state, state_ref.at) else {
            return state_ref.state.clone().ok_or_else(|| ErrorKind::Stale.into());
        };
        let _lock = self.loading.lock();
        let state = self.replay(Some(at), None)?;
        self.states.insert(at, state.clone());
        Ok(state)
    }

    /// Makes garbage collection keep the state of `view` for as long as the view is in use.
    pub fn register_view(&self, view: &Workspace) {
        let mut views = self.views.lock();
        views.retain(|view| view.strong_count() > 0);
        views.push(Arc::downgrade(&view.0));
    }

    /// Builds the state at `head` from its records. Also caches the state at `origin`, which other
    /// forks start from too.
    fn replay(&self, head: Option<Span>, origin: Option<Span>) -> Result<Arc<State>> {
        let (start, bodies) = self.journal()?.read_back(head, |at| self.states.get(&at))?;
        let mut tree = start.as_ref().map_or_else(Tree::default, |state| state.tree.clone());
        for record in bodies {
            let (at, body) = record?;
            storage::decode_all(&body).try_for_each(|edit| tree.replay(edit?))?;
            if Some(at) == origin {
                self.states.insert(at, self.state(tree.clone(), Some(at))?);
            }
        }
        self.state(tree, head)
    }

    fn state(&self, tree: Tree, at: Option<Span>) -> Result<Arc<State>> {
        Ok(Arc::new(State { index: self.index(tree.index)?, tree, at }))
    }

    /// Returns an index, which is loaded if necessary. The caller holds `loading`, so no other
    /// thread loads the same one.
    fn index(&self, id: ChainId) -> Result<Arc<Index>> {
        if let Some(index) = self.indexes.lock().get(&id).and_then(Weak::upgrade) {
            return Ok(index);
        }
        let index = Index::load(&self.storage, self.journal()?, id)?;
        self.indexes.lock().insert(id, Arc::downgrade(&index));
        Ok(index)
    }

    pub fn new_index(&self) -> Result<Arc<Index>> {
        let mut indexes = self.indexes.lock();
        let index = Index::create(&self.storage)?;
        indexes.insert(index.id, Arc::downgrade(&index));
        Ok(index)
    }

    /// Rewrites a workspace's chain as the edits that build its present state, if `is_due` accepts
    /// the chain. Blocks.
    pub fn compact_if(&self, workspace: &Workspace, is_due: impl Fn(&Chain) -> bool) -> Result<()> {
        let journal = self.journal()?;
        let _lock = self.compacting.lock();
        let (state, chain) = {
            let present = workspace.0.state.upgradable_read();
            (present.clone(), journal.chain(workspace.id())?)
        };
        if is_due(&chain) {
            self.prepare_compaction(&chain)?;
            journal.compact(workspace.id(), chain.head, storage::batches(state.tree.edits()))?;
        }
        Ok(())
    }

    /// Claims the space for compacting a chain, and counts its old saved state as garbage.
    pub(super) fn prepare_compaction(&self, chain: &Chain) -> Result<()> {
        self.storage.check_writable()?;
        self.storage.space_budget.claim(chain.size())?;
        self.storage.garbage_bytes.fetch_add(chain.saved, Relaxed);
        Ok(())
    }
}
