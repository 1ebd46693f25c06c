//! Knows which workspaces and indexes are loaded, and loads and folds them.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock, Weak, atomic::Ordering::Relaxed},
};

use dashmap::{DashMap, Entry};
use parking_lot::Mutex;
use quick_cache::sync::Cache;

use super::{destination_locks::DestinationLocks, upkeep::Upkeep};
use crate::{
    Error, ErrorKind, Result, Workspace, blocking,
    index::Index,
    storage::{self, Chain, ChainId, Journal, Span, Storage},
    tree::{Moment, State, Tree},
    workspace::{Inner, Rereads},
};

/// How many states are kept that no workspace in use has.
const SPARE_STATES: usize = 32;

pub(crate) struct Keeper {
    pub storage: Arc<Storage>,
    workspaces: DashMap<ChainId, Weak<Inner>, foldhash::fast::RandomState>,
    pub rereads: OnceLock<Rereads>,
    pub(super) views: Mutex<Vec<Weak<Inner>>>,
    pub destinations: DestinationLocks,
    pub(super) indexes: Mutex<HashMap<ChainId, Weak<Index>>>,
    /// Spares a reload between two commands, and lets forks that are loaded share their memory.
    pub(super) states: Cache<Span, Arc<State>>,
    /// Held during a load, a fold and a collection.
    loading: Mutex<()>,
    pub(super) folding: Mutex<()>,
    pub(super) collecting: Mutex<()>,
    /// During a collection: the states that took in stored content after it began.
    pub(super) witnessed: Mutex<Option<Vec<Arc<State>>>>,
    pub(super) upkeep: Upkeep,
}

impl Keeper {
    pub fn new(storage: Storage, background: bool) -> Arc<Self> {
        Arc::new(Self {
            storage: Arc::new(storage),
            workspaces: DashMap::default(),
            rereads: OnceLock::new(),
            views: Mutex::default(),
            destinations: DestinationLocks::default(),
            indexes: Mutex::default(),
            states: Cache::new(SPARE_STATES),
            loading: Mutex::default(),
            folding: Mutex::default(),
            collecting: Mutex::default(),
            witnessed: Mutex::default(),
            upkeep: Upkeep::new(background),
        })
    }

    pub fn journal(&self) -> Result<&Journal> {
        let unsaved = || Error::new(ErrorKind::Invalid, "the workspace is not saved");
        self.storage.journal.as_ref().ok_or_else(unsaved)
    }

    /// Tells a collection that is under way of a state with content that it may have missed.
    pub fn witness(&self, state: &Arc<State>) {
        if let Some(states) = &mut *self.witnessed.lock() {
            states.push(state.clone());
        }
    }

    pub fn loaded(&self, id: ChainId) -> Option<Workspace> {
        self.workspaces.get(&id)?.upgrade().map(|inner| Workspace(inner, None))
    }

    pub(super) fn loaded_ids(&self) -> Vec<ChainId> {
        self.workspaces.iter().map(|entry| *entry.key()).collect()
    }

    pub(super) fn flush_trails(&self) {
        let loaded = self.loaded_ids().into_iter().filter_map(|id| self.loaded(id));
        loaded.for_each(|workspace| workspace.0.flush_trail());
    }

    pub fn register_unsaved(self: &Arc<Self>, state: Arc<State>) -> Workspace {
        let inner = Arc::new(Inner::new(self, self.storage.numbers(1), state));
        self.workspaces.insert(inner.id, Arc::downgrade(&inner));
        Workspace(inner, None)
    }

    /// The one live value of a saved workspace; `None` if there is none and `state` is outdated.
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

    pub fn unload(self: &Arc<Self>, inner: &Inner) {
        self.workspaces.remove_if(&inner.id, |_, weak| weak.strong_count() == 0);
        let state = inner.state.read();
        match state.at {
            _ if inner.past.is_some() || inner.real.is_some() => {}
            Some(_) if inner.deleted.load(Relaxed) => {}
            Some(at) => self.states.insert(at, state.clone()),
            None => self.after_write(inner.written.load(Relaxed), false),
        }
    }

    pub async fn workspace(self: &Arc<Self>, id: ChainId) -> Result<Workspace> {
        if let Some(workspace) = self.loaded(id) {
            return Ok(workspace);
        }
        let keeper = self.clone();
        blocking(move || keeper.load(id)).await
    }

    pub(super) fn load(self: &Arc<Self>, id: ChainId) -> Result<Workspace> {
        let (_guard, _turn) = (self.storage.epoch.enter(), self.loading.lock());
        loop {
            if let Some(workspace) = self.loaded(id) {
                return Ok(workspace);
            }
            let chain = self.journal()?.chain(id)?;
            let name = &chain.about.as_ref().ok_or_else(Error::deleted)?.name;
            let state = self
                .replay(chain.head, chain.origin)
                .map_err(|e| e.within(format!("cannot open {name}")))?;
            if let Some(workspace) = self.register(id, state)? {
                return Ok(workspace);
            }
        }
    }

    /// The state of an earlier moment. Blocks. The caller holds a guard.
    pub fn recall(&self, moment: &Moment) -> Result<Arc<State>> {
        let (None, Some(at)) = (&moment.state, moment.at) else {
            return moment.state.clone().ok_or_else(|| ErrorKind::Stale.into());
        };
        let _turn = self.loading.lock();
        let state = self.replay(Some(at), None)?;
        self.states.insert(at, state.clone());
        Ok(state)
    }

    /// Has collections spare an earlier state for as long as `view` is in use.
    pub fn register_view(&self, view: &Workspace) {
        let mut views = self.views.lock();
        views.retain(|view| view.strong_count() > 0);
        views.push(Arc::downgrade(&view.0));
    }

    /// Also keeps the state at `origin`, which other forks start from too.
    fn replay(&self, head: Option<Span>, origin: Option<Span>) -> Result<Arc<State>> {
        let (start, bodies) = self.journal()?.read_back(head, |at| self.states.get(&at))?;
        let mut tree = start.as_ref().map_or_else(Tree::default, |state| state.tree.clone());
        for (at, body) in bodies {
            storage::decode_all(&body).try_for_each(|edit| tree.apply(edit?))?;
            if Some(at) == origin {
                self.states.insert(at, self.state(tree.clone(), Some(at))?);
            }
        }
        self.state(tree, head)
    }

    fn state(&self, tree: Tree, at: Option<Span>) -> Result<Arc<State>> {
        Ok(Arc::new(State { index: self.index(tree.index)?, tree, at }))
    }

    /// The caller holds `loading`, so no other thread loads the same one.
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

    /// Rewrites a workspace's chain as the edits that build its present state. Blocks.
    pub fn fold_if(&self, workspace: &Workspace, is_due: impl Fn(&Chain) -> bool) -> Result<()> {
        let (journal, _turn) = (self.journal()?, self.folding.lock());
        let (state, chain) = {
            let present = workspace.0.state.upgradable_read();
            (present.clone(), journal.chain(workspace.id())?)
        };
        if is_due(&chain) {
            self.prepare_fold(&chain)?;
            journal.fold(workspace.id(), chain.head, storage::batches(state.tree.edits()))?;
        }
        Ok(())
    }

    pub(super) fn prepare_fold(&self, chain: &Chain) -> Result<()> {
        self.storage.check_writable()?;
        self.storage.room.claim(chain.size())?;
        self.storage.churn.fetch_add(chain.saved, Relaxed);
        Ok(())
    }
}
