//! Forking: a new workspace that starts from the same state.

use std::sync::Arc;

use super::Workspace;
use crate::{
    ErrorKind, Result, Timestamp, blocking, boxed, check_workspace_name,
    storage::{ChainInfo, Journal},
    store::MAX_WORKSPACE_NAME,
    tree::{BaseVersions, Edit, HistoryEdit, Mutation, State, StateRef},
};

impl Workspace {
    /// Makes a new workspace with this one's present state. Neither sees the other's later writes.
    ///
    /// It costs the same whatever the workspace holds. The fork of a saved workspace is saved too,
    /// under the first free name of the form `NAME-1`.
    ///
    /// ```
    /// use sandfs_core::Workspace;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> sandfs_core::Result<()> {
    /// let parent = Workspace::new();
    /// parent.write("a.txt", "old").await?;
    /// let fork = parent.fork().await?;
    /// parent.write("a.txt", "new").await?;
    /// assert_eq!(fork.read("a.txt").await?, "old");
    /// # Ok(())
    /// # }
    /// ```
    pub async fn fork(&self) -> Result<Self> {
        // Allocating the boxed future would double the time of a fork in memory.
        match self.fork_at_once() {
            Some(outcome) => outcome,
            None => self.fork_with_default_name().await,
        }
    }

    #[boxed]
    async fn fork_with_default_name(&self) -> Result<Self> {
        let Some(journal) = &self.storage().journal else { return self.fork_unsaved().await };
        let info = journal.chain(self.0.id)?.info.ok_or(ErrorKind::Invalid)?;
        let stem = &info.name[..info.name.floor_char_boundary(MAX_WORKSPACE_NAME - 11)];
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

    /// Like [`Self::fork`], under a name that must be free. The fork of an unsaved workspace gets
    /// no name.
    #[boxed]
    pub async fn fork_as(&self, name: &str) -> Result<Self> {
        check_workspace_name(name)?;
        self.fork_named(name).await
    }

    /// Like [`Self::fork_as`], but also accepts the hidden names that contain `@`.
    pub(crate) async fn fork_named(&self, name: &str) -> Result<Self> {
        let Some(journal) = &self.storage().journal else { return self.fork_unsaved().await };
        self.flush_all().await?;
        if self.0.past.is_none() && journal.chain(self.0.id)?.is_long() {
            // Otherwise every fork would inherit the long chain, and compact a copy of its own.
            let parent = self.clone();
            let _ =
                blocking(move || parent.0.store.compact_if(&parent, |chain| chain.is_long())).await;
        }
        let (id, state) = self.fork_saved(journal, name)?;
        let fork = match self.0.store.register(id, state)? {
            Some(fork) => fork,
            None => self.0.store.workspace(id).await?,
        };
        Ok(Self(fork.0, self.1.clone()))
    }

    /// Forks without waiting, if the workspace is unsaved and has no mount or live directory to
    /// flush. Otherwise returns `None`.
    pub fn fork_at_once(&self) -> Option<Result<Self>> {
        (self.storage().journal.is_none() && !self.has_other_writers()).then(|| self.fork_present())
    }

    /// Makes the next unsaved fork note the present time as its start, although the state is
    /// unchanged.
    pub(crate) fn forget_fork_state(&self) {
        let _present = self.0.state.read();
        self.0.fork_state.lock().take();
    }

    async fn fork_unsaved(&self) -> Result<Self> {
        self.flush_all().await?;
        self.fork_present()
    }

    fn fork_present(&self) -> Result<Self> {
        let present = self.0.state.read();
        let state = match &mut *self.0.fork_state.lock() {
            Some(state) => state.clone(),
            none => none
                .insert(Arc::new(self.first_fork_state(&present, &self.merge_base(&present)?)?.0))
                .clone(),
        };
        // The fork is registered first, so that a garbage collection that begins in between finds
        // it.
        let fork = self.0.store.register_unsaved(state.clone());
        self.0.store.gc_barrier(self.0.id, &state);
        Ok(Self(fork.0, self.1.clone()))
    }

    fn fork_saved(&self, journal: &Journal, name: &str) -> Result<(u64, Arc<State>)> {
        let _guard = self.storage().epoch.enter();
        let present = self.0.state.upgradable_read();
        let parent = journal.chain(self.0.id)?.info.ok_or(ErrorKind::Invalid)?;
        let info = ChainInfo {
            name: name.into(),
            parent: Some(parent.name.clone()),
            created: Timestamp::now(),
            sources: if self.0.past.is_some() { present.labels()? } else { parent.sources.clone() },
            policy: present.tree.policy.globs(),
            index: present.index.id,
            note: Default::default(),
        };
        let merge_base = self.merge_base(&present)?;
        let (mut state, body) = self.first_fork_state(&present, &merge_base)?;
        self.storage().check_writable()?;
        self.storage().space_budget.claim(4096)?;
        let (id, span) =
            journal.start(Some((self.0.id, merge_base.at)), Some(info), state.tree.bytes, &body)?;
        state.at = Some(span);
        let state = Arc::new(state);
        self.0.store.gc_barrier(self.0.id, &state);
        Ok((id, state))
    }

    /// Returns the first state of a fork, and the encoded edits that lead to it. It has no history
    /// and no held files.
    fn first_fork_state(&self, state: &State, merge_base: &StateRef) -> Result<(State, Vec<u8>)> {
        let bases = BaseVersions::new();
        let mut mutation = Mutation::new(state.clone(), &bases);
        mutation.release_all()?;
        mutation.push(Edit::History(HistoryEdit::Clear))?;
        if self.0.past.is_some() {
            // A snapshot's record has the policy of its own time, and the fork needs the present
            // one.
            mutation.push(Edit::Policy(state.tree.policy.clone(), state.tree.policy_time))?;
        }
        mutation.descend_from(self.0.id, merge_base)?;
        Ok((mutation.state, mutation.body))
    }
}
