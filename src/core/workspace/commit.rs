//! Runs an operation on the present state, fetches what it stops for, and saves its edits.
//!
//! What seldom runs is boxed, which keeps the future of every change small and cheap to move.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use parking_lot::{RwLockUpgradableReadGuard, RwLockWriteGuard};

use super::Workspace;
use crate::{
    ErrorKind, Ino, Result, blocking,
    index::Index,
    storage::Entry,
    tree::{Bases, State, Step, Stop, Txn},
};

/// Less garbage than this is not worth a collection while a writer waits.
const WORTH_COLLECTING: u64 = 256 << 10;

pub(super) async fn fetch(index: &Index, stop: Stop, bases: &mut Bases) -> Result<()> {
    match stop {
        Stop::Failed(error) => return Err(error),
        Stop::Listings(dirs) => {
            for dir in dirs {
                index.list(dir).await?;
            }
        }
        Stop::Bases(files, want) => {
            for ino in files {
                bases.insert(ino, index.basis(ino, want).await?);
            }
        }
    }
    Ok(())
}

impl Workspace {
    /// Makes one atomic change, and returns its result and the nodes that it touched.
    /// `operation` may run several times, under a lock, so it must not wait or have other effects.
    pub(crate) async fn transact<T>(
        &self,
        tag: Option<u64>,
        mut operation: impl FnMut(&mut Txn<'_>) -> Step<T>,
    ) -> Result<(T, Vec<Ino>)> {
        let mut outcome = self.persevere(tag, &mut operation).await;
        // A full disk takes back the garbage first, and then what only `undo` still needs.
        for forgets in [false, true] {
            // A rehearsal holds a guard, for which a collection would wait.
            let is_full = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NoSpace);
            if !is_full || self.0.real.is_some() {
                break;
            }
            if forgets && self.undo_bytes() >= WORTH_COLLECTING {
                let _ = Box::pin(self.forget_steps()).await;
            }
            let keeper = self.0.keeper.clone();
            if self.storage().churn.load(Relaxed) >= WORTH_COLLECTING
                && blocking(move || keeper.collect()).await.is_ok()
            {
                outcome = self.persevere(tag, &mut operation).await;
            }
        }
        outcome
    }

    /// Like [`Self::transact`], for a caller that holds a guard and so cannot wait for a collection.
    pub(crate) async fn persevere<T>(
        &self,
        tag: Option<u64>,
        operation: &mut impl FnMut(&mut Txn<'_>) -> Step<T>,
    ) -> Result<(T, Vec<Ino>)> {
        let _guard = self.storage().epoch.enter();
        self.check_current()?;
        let mut bases = Bases::new();
        loop {
            match self.attempt(tag, operation, &bases) {
                Ok(done) => return Ok(done),
                Err(stop) => {
                    if let Stop::Failed(error) = &stop
                        && error.kind() == ErrorKind::Policy
                    {
                        self.note_refusal(error);
                    }
                    let index = self.0.state.read().index.clone();
                    Box::pin(fetch(&index, stop, &mut bases)).await?;
                }
            }
        }
    }

    /// Runs `operation` once, and saves its edits unless it stops.
    pub(crate) fn attempt<T>(
        &self,
        tag: Option<u64>,
        operation: &mut impl FnMut(&mut Txn<'_>) -> Step<T>,
        bases: &Bases,
    ) -> Step<(T, Vec<Ino>)> {
        let present = self.0.state.upgradable_read();
        self.check_present()?;
        let mut txn = Txn::new(State::clone(&present), bases);
        let outcome = operation(&mut txn);
        let written = txn.blobs.iter().map(|blob| blob.len).sum();
        let outcome = outcome.and_then(|value| Ok((value, self.commit(present, txn, tag)?)));
        outcome.inspect_err(|_| _ = self.storage().churn.fetch_add(written, Relaxed))
    }

    fn commit(
        &self,
        present: RwLockUpgradableReadGuard<'_, Arc<State>>,
        mut txn: Txn<'_>,
        tag: Option<u64>,
    ) -> Result<Vec<Ino>> {
        if self.0.real.is_some() {
            self.storage().churn.fetch_add(txn.blobs.iter().map(|blob| blob.len).sum(), Relaxed);
            self.0.advance(&mut RwLockUpgradableReadGuard::upgrade(present), Arc::new(txn.state));
            return Ok(Vec::new());
        }
        let is_step = txn.is_step && txn.is_edited;
        let step = is_step.then(|| self.record_step(&present, &mut txn)).transpose()?;
        let (Txn { mut state, body, blobs, touched, imports, frees, .. }, keeper) =
            (txn, &self.0.keeper);
        let storage = self.storage();
        let written: u64 = blobs.iter().map(|blob| blob.len).sum();
        let mut garbage = state.tree.released - present.tree.released;
        let mut is_long = false;
        if let Some(journal) = &storage.journal
            && !body.is_empty()
        {
            let entry = || Entry { body: &body, blobs: blobs.clone(), tag };
            let append = || journal.extend(self.0.id, state.tree.bytes, entry());
            let (span, chain) = if frees {
                storage.insist(append)?
            } else {
                storage.check_writable()?;
                storage.room.claim(body.len() as u64)?;
                append()?
            };
            (state.at, is_long) = (Some(span), chain.is_long());
            garbage += span.len;
        }
        if let Some(step) = step {
            self.0.steps.lock().wrote(step);
        }
        let news = self.note_changes([&present, &state], &touched, step.map(|step| step.number));
        let state = Arc::new(state);
        // A state with no new record imports nothing, and a fold may have freed its old one.
        if imports && (state.at.is_none() || state.at != present.at) {
            keeper.witness(&state);
        }
        let mut present = RwLockUpgradableReadGuard::upgrade(present);
        let old = self.0.advance(&mut present, state);
        // A watcher can read what it is told of, and is told before the next writer's turn.
        let turn = RwLockWriteGuard::downgrade_to_upgradable(present);
        news.inspect(|news| self.tell_watchers(news));
        drop((turn, old));
        if let Some(live) = self.live() {
            live.changed();
        }
        self.0.written.fetch_add(written, Relaxed);
        keeper.after_write(garbage, is_long);
        Ok(touched)
    }
}
