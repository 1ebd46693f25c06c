//! Snapshots and checkpoints: earlier states that can be read, forked and restored.

use std::sync::Arc;

use crate::{
    Error, ErrorKind, Result, Snapshot, Workspace, blocking, boxed, check_workspace_name, quote,
    storage::Guard,
    tree::{Edit, History, HistoryEdit, Mutation, SnapshotRecord, State, StateRef},
    workspace::Inner,
};

impl History {
    pub(super) fn find(&self, label: &str) -> Result<Arc<SnapshotRecord>> {
        let found = match label.parse::<u64>() {
            Ok(number) => self.snapshots.get(&number),
            Err(_) => self.snapshots.values().find(|it| it.info.name.as_deref() == Some(label)),
        };
        found.cloned().ok_or_else(|| {
            let label = quote(label.as_bytes());
            let message = format!("there is no snapshot {label}; list the snapshots to see which");
            Error::new(ErrorKind::NotFound, message)
        })
    }
}

impl Workspace {
    /// Returns a reference by which `state` can be loaded again. `state` must be the present one,
    /// and the caller must keep writers out.
    pub(crate) fn state_ref(&self, state: &State, with_lineage: bool) -> Result<StateRef> {
        if let Some(past) = self.0.past.as_ref().filter(|past| past.at.is_some()) {
            return Ok(past.clone());
        }
        if let Some(journal) = &self.storage().journal {
            let at = journal.chain(self.0.id)?.head;
            return Ok(StateRef { order: at.map_or(0, |at| at.address), at, state: None });
        }
        // Without this, each state would keep all earlier ones in memory.
        let mut state = state.clone();
        state.tree.history = History::default();
        if !with_lineage {
            state.tree.lineage.clear();
        }
        let order =
            self.0.past.as_ref().map_or_else(|| self.storage().numbers(1), |past| past.order);
        Ok(StateRef { order, at: None, state: Some(Arc::new(state)) })
    }

    /// Loads an earlier state.
    pub(crate) async fn load_state(&self, state_ref: &StateRef, _: &Guard) -> Result<Arc<State>> {
        if let Some(state) = &state_ref.state {
            return Ok(state.clone());
        }
        let store = self.0.store.clone();
        let state_ref = state_ref.clone();
        blocking(move || store.load_state(&state_ref)).await
    }

    /// Makes `mutation` save `state` as a snapshot.
    pub(super) fn add_snapshot(
        &self,
        state: &State,
        mutation: &mut Mutation<'_>,
        name: Option<String>,
        step: String,
    ) -> Result<Snapshot> {
        let number = mutation.state.tree.history.count + 1;
        let tree = &state.tree;
        let info = Snapshot { number, name, time: mutation.now, step, bytes: tree.bytes.live };
        let state_ref = self.state_ref(state, true)?;
        let record = SnapshotRecord { info: info.clone(), state_ref, released: tree.released };
        mutation.push(Edit::History(HistoryEdit::Snapshot(number, Some(Arc::new(record)))))?;
        Ok(info)
    }

    /// Keeps the present state until it is deleted, under `name` or else under a name like `s7`. It
    /// costs the same whatever the workspace holds, and returns once everything is on the disk.
    ///
    /// ```
    /// use sandfs_core::Workspace;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> sandfs_core::Result<()> {
    /// let workspace = Workspace::new();
    /// workspace.write("a.txt", "good").await?;
    /// workspace.snapshot(Some("before")).await?;
    /// workspace.write("a.txt", "bad").await?;
    /// assert_eq!(workspace.at("before").await?.read("a.txt").await?, "good");
    /// # Ok(())
    /// # }
    /// ```
    #[boxed]
    pub async fn snapshot(&self, name: Option<&str>) -> Result<Snapshot> {
        if let Some(name) = name
            && (check_workspace_name(name).is_err() || name.parse::<u64>().is_ok())
        {
            let name = quote(name.as_bytes());
            let rule = "use letters, digits, \"-\", \"_\" and \".\", and begin with a letter";
            let message = format!("'{name}' cannot name a snapshot; {rule}");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        self.flush_all().await?;
        let _call = self.call(name.map_or("snapshot".into(), |name| format!("snapshot {name}")));
        let take = |mutation: &mut Mutation<'_>| {
            let history = &mutation.state.tree.history;
            let is_free = |name: &String| history.find(name).is_err();
            let name = match name {
                Some(name) => Some(name.to_owned()).filter(is_free).ok_or_else(|| {
                    let message =
                        format!("a snapshot named {name} exists already; choose another name");
                    Error::new(ErrorKind::Exists, message)
                })?,
                None => {
                    (history.count + 1..).map(|n| format!("s{n}")).find(is_free).unwrap_or_default()
                }
            };
            self.0.steps.lock().end_burst();
            Ok(self.add_snapshot(&mutation.state.clone(), mutation, Some(name), String::new())?)
        };
        let (snapshot, _) = self.mutate(None, take).await?;
        self.sync().await.map(|()| snapshot)
    }

    /// Returns the snapshots, named and automatic, oldest first. A fork begins with none.
    pub fn snapshots(&self) -> Result<Vec<Snapshot>> {
        self.check_current()?;
        Ok(self.state()?.tree.history.snapshots.values().map(|it| it.info.clone()).collect())
    }

    /// Deletes the snapshot with this name or number. Forks of it are not affected.
    #[boxed]
    pub async fn delete_snapshot(&self, label: &str) -> Result<()> {
        let delete = |mutation: &mut Mutation<'_>| {
            let Snapshot { number, bytes, .. } = mutation.state.tree.history.find(label)?.info;
            mutation.frees = true;
            Ok(mutation.drop_snapshot(number, bytes)?)
        };
        self.mutate(None, delete).await.map(drop)
    }

    /// Returns the snapshot with this name or number, as a workspace that can be read and forked.
    #[boxed]
    pub async fn at(&self, label: &str) -> Result<Self> {
        self.check_current()?;
        let (guard, present) = self.guarded_state()?;
        let state_ref = present.tree.history.find(label)?.state_ref.clone();
        let mut state = State::clone(&*self.load_state(&state_ref, &guard).await?);
        // What is hidden now must not show in the past.
        state.tree.policy = present.tree.policy.clone();
        Ok(self.read_only_view(state_ref, Arc::new(state)))
    }

    /// Returns the present state, as a workspace that can be read, forked and [returned
    /// to](Self::return_to). Unlike a snapshot it is not saved, and lasts until it is dropped.
    #[boxed]
    pub async fn checkpoint(&self) -> Result<Self> {
        self.flush_all().await?;
        let _guard = self.guarded_state()?;
        let present = self.0.state.upgradable_read();
        Ok(self.read_only_view(self.state_ref(&present, true)?, present.clone()))
    }

    /// Makes a read-only view of `state`, which garbage collection keeps while the view is in use.
    pub(crate) fn read_only_view(&self, state_ref: StateRef, state: Arc<State>) -> Self {
        let mut inner = Inner::new(&self.0.store, self.0.id, state.clone());
        inner.past = Some(state_ref);
        let view = Self(Arc::new(inner), self.1.clone());
        self.0.store.register_view(&view);
        self.0.store.gc_barrier(self.0.id, &state);
        view
    }

    /// Saves the present state as a fork named `NAME@.TAG`, so that it survives a restart. No
    /// ordinary workspace can have such a name.
    #[boxed]
    pub async fn save_checkpoint(&self, tag: &str) -> Result<Self> {
        self.fork_named(&format!("{}@.{tag}", self.name().unwrap_or_default())).await
    }

    /// Saves a fork of a snapshot under the name `NAME@SNAPSHOT`, for a server that needs a
    /// workspace of its own to offer. No ordinary workspace can have such a name.
    #[boxed]
    pub async fn fork_snapshot(&self, label: &str) -> Result<Self> {
        let name = format!("{}@{label}", self.name().unwrap_or_default());
        self.at(label).await?.fork_named(&name).await
    }
}
