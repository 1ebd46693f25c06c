//! Runs a mutation on the present state, fetches what it stops for, and commits it.
//!
//! Futures that seldom run are boxed, which keeps the future of every change small and cheap to
//! move.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use parking_lot::{RwLockUpgradableReadGuard, RwLockWriteGuard};

use super::Workspace;
use crate::{
    ErrorKind, Ino, LogEntry, Result, blocking, boxed,
    index::Index,
    storage::{CHUNK, RecordContent},
    tree::{BaseVersions, Client, Mutation, State, Stop, TreeResult},
};

/// Less garbage than this is not worth a garbage collection while a writer waits.
const WORTH_COLLECTING: u64 = 256 << 10;

/// The lock on a workspace's state that keeps other writers out and lets readers in.
type WriterLock<'a> = RwLockUpgradableReadGuard<'a, Arc<State>>;

/// What saving a mutation added to the journal. The default is nothing.
#[derive(Default)]
struct Appended {
    /// The length of the record, which becomes garbage when its chain is compacted.
    len: u64,
    /// Whether the chain has grown long enough to be compacted.
    needs_compaction: bool,
}

/// Fetches the listings or base versions that a mutation stopped for, or returns its failure.
#[boxed]
pub(super) async fn fetch(index: &Index, stop: Stop, bases: &mut BaseVersions) -> Result<()> {
    match stop {
        Stop::Failed(error) => return Err(error),
        Stop::NeedsListings(dirs) => {
            for dir in dirs {
                index.list(dir).await?;
            }
        }
        Stop::NeedsBases(files, level) => {
            for ino in files {
                bases.insert(ino, index.base_version(ino, level).await?);
            }
        }
    }
    Ok(())
}

impl Workspace {
    /// Makes one atomic change, and returns its result and the nodes that it touched.
    /// `operation` may run several times, under a lock, so it must not wait or have other effects.
    pub(crate) async fn mutate<T>(
        &self,
        tag: Option<u64>,
        mut operation: impl FnMut(&mut Mutation<'_>) -> TreeResult<T>,
    ) -> Result<(T, Vec<Ino>)> {
        let mut outcome = self.mutate_guarded(tag, &mut operation).await;
        // On a full disk, the first round frees the garbage, and the second what only `undo` still
        // needs.
        for forgets in [false, true] {
            // A transaction holds a guard, for which garbage collection would wait.
            let is_full = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NoSpace);
            if !is_full || self.0.target.is_some() {
                break;
            }
            if forgets && self.undo_bytes() >= WORTH_COLLECTING {
                let _ = self.forget_steps().await;
            }
            let store = self.0.store.clone();
            if self.storage().garbage_bytes.load(Relaxed) >= WORTH_COLLECTING
                && blocking(move || store.collect()).await.is_ok()
            {
                outcome = self.mutate_guarded(tag, &mut operation).await;
            }
        }
        outcome
    }

    /// Like [`Self::mutate`], but never collects garbage. It is for a caller that holds a guard,
    /// for which garbage collection would wait.
    pub(crate) async fn mutate_guarded<T>(
        &self,
        tag: Option<u64>,
        operation: &mut impl FnMut(&mut Mutation<'_>) -> TreeResult<T>,
    ) -> Result<(T, Vec<Ino>)> {
        let _guard = self.storage().epoch.enter();
        self.check_current()?;
        let mut bases = BaseVersions::new();
        loop {
            match self.try_mutate(tag, operation, &bases) {
                Ok(done) => return Ok(done),
                Err(stop) => {
                    if let Stop::Failed(error) = &stop
                        && error.kind() == ErrorKind::Policy
                    {
                        self.note_refusal(error);
                    }
                    let index = self.0.state.read().index.clone();
                    fetch(&index, stop, &mut bases).await?;
                }
            }
        }
    }

    /// Runs `operation` once, and saves its edits unless it stops.
    pub(crate) fn try_mutate<T>(
        &self,
        tag: Option<u64>,
        operation: &mut impl FnMut(&mut Mutation<'_>) -> TreeResult<T>,
        bases: &BaseVersions,
    ) -> TreeResult<(T, Vec<Ino>)> {
        let present = self.0.state.upgradable_read();
        self.check_present()?;
        let mut mutation = Mutation::new(State::clone(&present), bases);
        let outcome = operation(&mut mutation);
        let written = mutation.written_bytes();
        let outcome = outcome.and_then(|value| Ok((value, self.commit(present, mutation, tag)?)));
        if outcome.is_err() {
            self.storage().garbage_bytes.fetch_add(written, Relaxed);
        }
        outcome
    }

    /// Saves a finished mutation and makes its state the present one. Returns the touched nodes.
    ///
    /// Only recording the step and appending the record can fail. Both come before anything else
    /// sees the new state.
    fn commit(
        &self,
        present: WriterLock<'_>,
        mut mutation: Mutation<'_>,
        tag: Option<u64>,
    ) -> Result<Vec<Ino>> {
        if self.0.target.is_some() {
            self.commit_privately(present, mutation);
            return Ok(Vec::new());
        }

        let step = if mutation.is_step && mutation.is_edited {
            Some(self.record_step(&present, &mut mutation)?)
        } else {
            None
        };
        let appended = self.append_record(&mut mutation, tag)?;
        let is_external = mutation.client != Client::NoctoMount && !mutation.touched.is_empty();
        mutation.state.tree.external_commits += u64::from(is_external);
        if let Some(step) = step {
            self.0.steps.lock().wrote(step);
        }

        let written = mutation.written_bytes();
        let garbage = mutation.state.tree.released - present.tree.released + appended.len;
        let event = self.note_changes(
            [&present, &mutation.state],
            &mutation.touched,
            step.map(|step| step.number),
        );
        let state = Arc::new(mutation.state);
        if mutation.imports {
            self.report_imports(&present, &state);
        }
        self.publish(present, state, event);
        self.after_commit(written, garbage, appended.needs_compaction);
        Ok(mutation.touched)
    }

    /// Commits to the private copy of a [`Transaction`](crate::Transaction), which saves and logs
    /// nothing. Its content counts as garbage, because the transaction's commit writes it again.
    fn commit_privately(&self, present: WriterLock<'_>, mutation: Mutation<'_>) {
        self.storage().garbage_bytes.fetch_add(mutation.written_bytes(), Relaxed);
        self.0.advance(&mut RwLockUpgradableReadGuard::upgrade(present), Arc::new(mutation.state));
    }

    /// Appends the edits to the workspace's chain as one record, and points the new state at it.
    /// Does nothing if the workspace is not saved, or if there are no edits.
    fn append_record(&self, mutation: &mut Mutation<'_>, tag: Option<u64>) -> Result<Appended> {
        let storage = self.storage();
        let Some(journal) = &storage.journal else { return Ok(Appended::default()) };
        if mutation.body.is_empty() {
            return Ok(Appended::default());
        }

        let entry = || RecordContent { body: &mutation.body, blobs: mutation.blobs.clone(), tag };
        let append = || journal.extend(self.0.id, mutation.state.tree.bytes, entry());
        let (span, chain) = if mutation.frees {
            storage.with_reserve(append)?
        } else {
            storage.check_writable()?;
            storage.space_budget.claim(mutation.body.len() as u64)?;
            append()?
        };
        mutation.state.at = Some(span);
        Ok(Appended { len: span.len, needs_compaction: chain.is_long() })
    }

    /// Tells a running garbage collection that `new` refers to content that `old` did not.
    fn report_imports(&self, old: &State, new: &Arc<State>) {
        // A saved state with no new record imports nothing, and compaction may have freed its
        // old record.
        if new.at.is_none() || new.at != old.at {
            self.0.store.gc_barrier(self.0.id, new);
        }
    }

    /// Replaces the present state, sends `event` to the watchers, and releases the lock.
    fn publish(&self, present: WriterLock<'_>, state: Arc<State>, event: Option<LogEntry>) {
        let mut present = RwLockUpgradableReadGuard::upgrade(present);
        let old_states = self.0.advance(&mut present, state);
        // Readers are let in, so a watcher can read what it is told of. Writers still wait, so
        // the events are in the order of the changes.
        let lock = RwLockWriteGuard::downgrade_to_upgradable(present);
        if let Some(event) = event {
            self.tell_watchers(&event);
        }
        // Freeing a state can take long, so nobody should wait for it.
        drop(lock);
        drop(old_states);
    }

    /// Tells the live directories and the store's maintenance about a commit, with no lock held.
    fn after_commit(&self, written: u64, garbage: u64, needs_compaction: bool) {
        if let Some(live) = self.live() {
            live.changed();
        }
        let before = self.0.written.fetch_add(written, Relaxed);
        if before / CHUNK != (before + written) / CHUNK {
            self.0.store.after_unsaved_content();
        }
        self.0.store.after_write(garbage, needs_compaction);
    }
}
