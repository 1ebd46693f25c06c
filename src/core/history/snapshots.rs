//! Snapshots: frozen states that can be read, forked and restored.

use std::sync::Arc;

use crate::{
    Error, ErrorKind, Result, Snapshot, Workspace, blocking, check_workspace_name, quote,
    storage::Guard,
    tree::{Edit, History, HistoryEdit, Moment, State, Taken, Txn},
    workspace::Inner,
};

impl History {
    pub(super) fn find(&self, label: &str) -> Result<Arc<Taken>> {
        let found = match label.parse::<u64>() {
            Ok(number) => self.snapshots.get(&number),
            Err(_) => self.snapshots.values().find(|it| it.about.name.as_deref() == Some(label)),
        };
        found.cloned().ok_or_else(|| {
            let label = quote(label.as_bytes());
            let message = format!("there is no snapshot {label}; list the snapshots to see which");
            Error::new(ErrorKind::NotFound, message)
        })
    }
}

impl Workspace {
    /// How to find `state` again. It is the present one, and the caller keeps writers out.
    pub(crate) fn moment(&self, state: &State, with_lineage: bool) -> Result<Moment> {
        if let Some(past) = self.0.past.as_ref().filter(|past| past.at.is_some()) {
            return Ok(past.clone());
        }
        if let Some(journal) = &self.storage().journal {
            let at = journal.chain(self.0.id)?.head;
            return Ok(Moment { order: at.map_or(0, |at| at.address), at, state: None });
        }
        // Else each state would keep all earlier ones in memory.
        let mut state = state.clone();
        state.tree.history = History::default();
        if !with_lineage {
            state.tree.lineage.clear();
        }
        let order =
            self.0.past.as_ref().map_or_else(|| self.storage().numbers(1), |past| past.order);
        Ok(Moment { order, at: None, state: Some(Arc::new(state)) })
    }

    /// The caller holds a guard.
    pub(crate) async fn recall(&self, moment: &Moment, _: &Guard) -> Result<Arc<State>> {
        if let Some(state) = &moment.state {
            return Ok(state.clone());
        }
        let (keeper, moment) = (self.0.keeper.clone(), moment.clone());
        blocking(move || keeper.recall(&moment)).await
    }

    pub(super) fn add_snapshot(
        &self,
        state: &State,
        txn: &mut Txn<'_>,
        name: Option<String>,
        step: String,
    ) -> Result<Snapshot> {
        let (number, tree) = (txn.state.tree.history.count + 1, &state.tree);
        let about = Snapshot { number, name, time: txn.now, step, bytes: tree.bytes.live };
        let moment = self.moment(state, true)?;
        let taken = Taken { about: about.clone(), moment, released: tree.released };
        txn.push(Edit::History(HistoryEdit::Snapshot(number, Some(Arc::new(taken)))))?;
        Ok(about)
    }

    /// Keeps the present state until it is deleted, under `name` or else under one like `s7`.
    /// Costs the same whatever the workspace holds, and returns once all is on the disk.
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
        let take = |txn: &mut Txn<'_>| {
            let history = &txn.state.tree.history;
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
            Ok(self.add_snapshot(&txn.state.clone(), txn, Some(name), String::new())?)
        };
        let (snapshot, _) = self.transact(None, take).await?;
        self.sync().await.map(|()| snapshot)
    }

    /// The snapshots, named and automatic, oldest first. A fork begins with none.
    pub fn snapshots(&self) -> Result<Vec<Snapshot>> {
        self.check_current()?;
        Ok(self.state()?.tree.history.snapshots.values().map(|it| it.about.clone()).collect())
    }

    /// Deletes the snapshot with this name or number. Forks of it stay whole.
    pub async fn delete_snapshot(&self, label: &str) -> Result<()> {
        let delete = |txn: &mut Txn<'_>| {
            let Snapshot { number, bytes, .. } = txn.state.tree.history.find(label)?.about;
            txn.frees = true;
            Ok(txn.drop_snapshot(number, bytes)?)
        };
        self.transact(None, delete).await.map(drop)
    }

    /// The snapshot with this name or number, as a workspace that can be read and forked.
    pub async fn at(&self, label: &str) -> Result<Self> {
        self.check_current()?;
        let (guard, present) = self.guarded_state()?;
        let moment = present.tree.history.find(label)?.moment.clone();
        let mut state = State::clone(&*self.recall(&moment, &guard).await?);
        // What is hidden now must not show in the past.
        state.tree.policy = present.tree.policy.clone();
        Ok(self.frozen(moment, Arc::new(state)))
    }

    /// The present state, as a workspace that can be read, forked and [returned to](Self::return_to).
    /// Unlike a snapshot it is not saved, and lasts until it is dropped.
    pub async fn checkpoint(&self) -> Result<Self> {
        self.flush_all().await?;
        let _guard = self.guarded_state()?;
        let present = self.0.state.upgradable_read();
        Ok(self.frozen(self.moment(&present, true)?, present.clone()))
    }

    pub(crate) fn frozen(&self, moment: Moment, state: Arc<State>) -> Self {
        let mut inner = Inner::new(&self.0.keeper, self.0.id, state.clone());
        inner.past = Some(moment);
        let view = Self(Arc::new(inner), self.1.clone());
        self.0.keeper.register_view(&view);
        self.0.keeper.witness(&state);
        view
    }

    /// A saved fork under the name `NAME@.TAG`, which no other can have, that keeps the present
    /// state through a restart.
    pub async fn save_checkpoint(&self, tag: &str) -> Result<Self> {
        self.fork_named(&format!("{}@.{tag}", self.name().unwrap_or_default())).await
    }

    /// A saved fork of a snapshot under the name `NAME@SNAPSHOT`, which no other can have, for a
    /// server that needs a workspace of its own to offer.
    pub async fn fork_snapshot(&self, label: &str) -> Result<Self> {
        let name = format!("{}@{label}", self.name().unwrap_or_default());
        self.at(label).await?.fork_named(&name).await
    }
}
