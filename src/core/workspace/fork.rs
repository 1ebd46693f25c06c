//! Forking: a new workspace that starts from the same state.

use std::sync::Arc;

use super::Workspace;
use crate::{
    ErrorKind, Result, Timestamp, blocking, check_workspace_name,
    storage::{About, Journal},
    store::MAX_WORKSPACE_NAME,
    tree::{Bases, Edit, HistoryEdit, Moment, State, Txn},
};

impl Workspace {
    /// A new workspace with this one's present state. Neither sees the other's later writes.
    /// Costs the same whatever the workspace holds. The fork of a saved workspace is saved too,
    /// under the first free name of the form `NAME-1`.
    pub async fn fork(&self) -> Result<Self> {
        let Some(journal) = &self.storage().journal else { return self.fork_unsaved().await };
        let about = journal.chain(self.0.id)?.about.ok_or(ErrorKind::Invalid)?;
        let stem = &about.name[..about.name.floor_char_boundary(MAX_WORKSPACE_NAME - 11)];
        for name in (1..u32::MAX).map(|number| format!("{stem}-{number}")) {
            if journal.find(&name).is_none() {
                match self.fork_as(&name).await {
                    Err(error) if error.kind() == ErrorKind::Exists => {}
                    outcome => return outcome,
                }
            }
        }
        Err(ErrorKind::Exists.into())
    }

    /// Like [`Self::fork`], under a name that must be free. An unsaved workspace has no use for it.
    pub async fn fork_as(&self, name: &str) -> Result<Self> {
        check_workspace_name(name)?;
        self.fork_named(name).await
    }

    pub(crate) async fn fork_named(&self, name: &str) -> Result<Self> {
        let Some(journal) = &self.storage().journal else { return self.fork_unsaved().await };
        self.flush_all().await?;
        if self.0.past.is_none() && journal.chain(self.0.id)?.is_long() {
            // Else every fork would inherit the backlog, and fold a copy of its own.
            let parent = self.clone();
            let _ =
                blocking(move || parent.0.keeper.fold_if(&parent, |chain| chain.is_long())).await;
        }
        let (id, state) = self.fork_saved(journal, name)?;
        let fork = match self.0.keeper.register(id, state)? {
            Some(fork) => fork,
            None => self.0.keeper.workspace(id).await?,
        };
        Ok(Self(fork.0, self.1.clone()))
    }

    /// What [`Self::fork`] would give, if it is unsaved and has no mount to wait for.
    pub fn fork_at_once(&self) -> Option<Result<Self>> {
        (self.storage().journal.is_none() && !self.has_other_writers()).then(|| self.fork_present())
    }

    async fn fork_unsaved(&self) -> Result<Self> {
        self.flush_all().await?;
        self.fork_present()
    }

    fn fork_present(&self) -> Result<Self> {
        let present = self.0.state.read();
        let state = match &mut *self.0.offspring.lock() {
            Some(state) => state.clone(),
            none => {
                none.insert(Arc::new(self.offspring(&present, &self.point(&present)?)?.0)).clone()
            }
        };
        // In this order, so that a collection that begins in between finds the fork.
        let fork = self.0.keeper.register_unsaved(state.clone());
        self.0.keeper.witness(&state);
        Ok(Self(fork.0, self.1.clone()))
    }

    fn fork_saved(&self, journal: &Journal, name: &str) -> Result<(u64, Arc<State>)> {
        let (_guard, present) = (self.storage().epoch.enter(), self.0.state.upgradable_read());
        let parent = journal.chain(self.0.id)?.about.ok_or(ErrorKind::Invalid)?;
        let about = About {
            name: name.into(),
            parent: Some(parent.name.clone()),
            created: Timestamp::now(),
            sources: if self.0.past.is_some() { present.labels()? } else { parent.sources.clone() },
            policy: present.tree.policy.globs(),
            index: present.index.id,
            note: Default::default(),
        };
        let point = self.point(&present)?;
        let (mut state, body) = self.offspring(&present, &point)?;
        self.storage().check_writable()?;
        self.storage().room.claim(4096)?;
        let (id, span) =
            journal.start(Some((self.0.id, point.at)), Some(about), state.tree.bytes, &body)?;
        state.at = Some(span);
        let state = Arc::new(state);
        self.0.keeper.witness(&state);
        Ok((id, state))
    }

    /// The first state of a fork, and the edits to it. It has no history, and none of the files
    /// that only a client of this workspace keeps.
    fn offspring(&self, state: &State, point: &Moment) -> Result<(State, Vec<u8>)> {
        let bases = Bases::new();
        let mut txn = Txn::new(state.clone(), &bases);
        txn.release_all()?;
        txn.push(Edit::History(HistoryEdit::Clear))?;
        if self.0.past.is_some() {
            // The record of a snapshot has the policy of its time.
            txn.push(Edit::Policy(state.tree.policy.clone(), state.tree.policy_time))?;
        }
        txn.descend_from(self.0.id, point)?;
        Ok((txn.state, txn.body))
    }
}
