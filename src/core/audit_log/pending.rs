//! Gathers what is done to a workspace into log entries. A call's entry is written when the call
//! ends. Any other entry is written in parts, about once a second.

use std::{
    collections::HashSet,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use tokio::sync::mpsc;

use super::{
    LogEntry,
    files::{LogFiles, LogKind, LogRecord},
    net_changes::NetChanges,
};
use crate::{
    Error, Ino, Timestamp, Workspace, WorkspacePath, history::OpenScope, tree::State,
    workspace::Inner,
};

/// An entry with more paths than this is written in parts.
const MAX_PATHS_PER_PART: usize = 4096;
const TICK: Duration = Duration::from_secs(1);
/// How many entries of calls that only read wait to be written together.
const BACKLOG: usize = 256;

/// A log entry that is still being added to.
struct PendingEntry {
    kind: LogKind,
    /// The call that it belongs to, if any.
    call: Option<u64>,
    entry: LogEntry,
    began: Instant,
    is_part: bool,
    changes: NetChanges,
    read: HashSet<Ino, foldhash::fast::RandomState>,
}

/// The audit log of one loaded workspace.
#[derive(Default)]
pub(crate) struct AuditLog {
    pending: Vec<PendingEntry>,
    backlog: Vec<LogRecord>,
    pub(super) files: LogFiles,
    /// The feeds that get the changes of each operation.
    pub(super) watchers: Vec<mpsc::Sender<LogEntry>>,
    /// The feeds that get each entry as it is written. The flag says whether they get those of
    /// reads.
    pub(super) followers: Vec<(mpsc::Sender<LogEntry>, bool)>,
    pub(super) has_ended: bool,
}

impl AuditLog {
    pub fn is_watched(&self) -> bool {
        !self.watchers.is_empty()
    }

    /// Writes the pending entries that `is_due` accepts.
    fn close(&mut self, inner: &Inner, is_due: impl Fn(&PendingEntry) -> bool) {
        let due: Vec<_> = self.pending.extract_if(.., |it| is_due(it)).collect();
        for PendingEntry { kind, mut entry, is_part, changes, .. } in due {
            entry.changes = changes.into_changes();
            self.followers.retain(|(follower, with_reads)| {
                (kind == LogKind::Reads && !with_reads) || follower.try_send(entry.clone()).is_ok()
            });
            let record = LogRecord { entry, is_part };
            match kind {
                _ if inner.deleted.load(Relaxed) => {}
                LogKind::Changes => {
                    self.files.append(&inner.store.storage, inner.id, kind, &record)
                }
                LogKind::Reads => self.backlog.push(record),
            }
        }
        if self.backlog.len() >= BACKLOG {
            self.write_backlog(inner);
        }
    }

    fn write_backlog(&mut self, inner: &Inner) {
        for record in self.backlog.drain(..) {
            if !inner.deleted.load(Relaxed) {
                self.files.append(&inner.store.storage, inner.id, LogKind::Reads, &record);
            }
        }
    }

    /// Writes all that is not part of a call which is still under way.
    pub(super) fn flush(&mut self, inner: &Inner) {
        self.close(inner, |it| it.call.is_none());
        self.write_backlog(inner);
    }
}

impl Inner {
    pub fn flush_audit_log(&self) {
        if let Some(audit_log) = self.audit_log.get() {
            audit_log.lock().flush(self);
        }
    }

    /// Ends every feed, for a workspace that was deleted.
    pub fn end_audit_log(&self) {
        if let Some(audit_log) = self.audit_log.get() {
            *audit_log.lock() = AuditLog::default();
        }
    }

    pub(super) fn audit_log(&self) -> parking_lot::MutexGuard<'_, AuditLog> {
        self.audit_log.get_or_init(Default::default).lock()
    }
}

impl Workspace {
    /// Lets `note` add to the pending entry for what this handle is doing. `note` returns whether
    /// it added anything.
    fn note(
        &self,
        kind: LogKind,
        number: Option<u64>,
        note: impl FnOnce(&mut PendingEntry) -> bool,
    ) {
        let inner = self.0.target.as_ref().unwrap_or(&self.0);
        let opened: Option<Arc<OpenScope>> = inner.steps.lock().innermost(self.role_id());
        let call = opened.as_ref().filter(|it| it.is_call()).map(|it| it.id);
        let mut audit_log = inner.audit_log();
        let found = audit_log.pending.iter().rposition(|it| {
            (it.kind, it.call) == (kind, call)
                && (call.is_some() || (it.entry.number == number && self.is_for(&it.entry.actor)))
        });
        let index = found.unwrap_or_else(|| {
            audit_log.close(inner, |it| {
                it.call.is_none() && it.kind == kind && it.entry.number != number
            });
            let step = match (&opened, kind) {
                (Some(opened), _) if call.is_some() || kind == LogKind::Changes => &opened.label,
                (_, LogKind::Changes) => "writes",
                (_, LogKind::Reads) => "reads",
            };
            let (time, began) = match opened.as_ref().filter(|it| it.is_call()) {
                Some(opened) => (opened.time, opened.began),
                None => (Timestamp::now(), Instant::now()),
            };
            let entry =
                LogEntry { number, time, actor: self.actor(), step: step.into(), ..<_>::default() };
            let changes = NetChanges::default();
            let read = HashSet::default();
            let is_part = call.is_none();
            audit_log.pending.push(PendingEntry {
                kind,
                call,
                entry,
                began,
                is_part,
                changes,
                read,
            });
            audit_log.pending.len() - 1
        });
        let pending = &mut audit_log.pending[index];
        pending.entry.number = pending.entry.number.or(number);
        if note(pending) {
            pending.entry.duration = pending.began.elapsed();
            let is_full =
                |it: &PendingEntry| it.changes.len() + it.read.len() >= MAX_PATHS_PER_PART;
            // An unsaved workspace has no sync thread to write old entries, so that is done here.
            let is_old = |it: &PendingEntry| it.call.is_none() && it.entry.duration >= TICK;
            if is_full(pending) || is_old(pending) {
                pending.is_part = true;
                audit_log.close(inner, |it| is_full(it) || is_old(it));
            }
        }
    }

    /// Logs an operation that led from one state to the other, as part of the step `number`.
    /// Returns the event for the watchers, if there are any.
    pub(crate) fn note_changes(
        &self,
        states: [&State; 2],
        touched: &[Ino],
        number: Option<u64>,
    ) -> Option<LogEntry> {
        let changes = NetChanges::of(states.map(State::live), touched).into_changes();
        let is_call =
            || self.0.steps.lock().innermost(self.role_id()).is_some_and(|it| it.is_call());
        if changes.is_empty() && number.is_none() && !is_call() {
            return None;
        }
        let mut event = None;
        let is_watched = !changes.is_empty() && !self.0.audit_log().watchers.is_empty();
        self.note(LogKind::Changes, number, |pending| {
            event = is_watched.then(|| LogEntry {
                time: Timestamp::now(),
                duration: Duration::ZERO,
                changes: changes.clone(),
                ..pending.entry.clone()
            });
            pending.changes.extend(changes);
            true
        });
        event
    }

    pub(crate) fn tell_watchers(&self, event: &LogEntry) {
        self.0.audit_log().watchers.retain(|watcher| watcher.try_send(event.clone()).is_ok());
    }

    /// Ends every feed after the entries that it already has. This is for an unsaved workspace that
    /// its owner is done with, which a feed would otherwise keep alive forever.
    pub fn end_feeds(&self) {
        if self.0.past.is_none()
            && let Some(audit_log) = self.0.audit_log.get()
        {
            *audit_log.lock() = AuditLog { has_ended: true, ..AuditLog::default() };
        }
    }

    /// Logs that a policy refused a change.
    pub(crate) fn note_refusal(&self, error: &Error) {
        self.note(LogKind::Changes, None, |pending| {
            let refused = &mut pending.entry.refused;
            let message = error.to_string();
            if refused.len() < 100 && !refused.contains(&message) {
                refused.push(message);
            }
            true
        });
    }

    /// Logs that a file's content was read. `path` is called once for each log entry.
    pub(crate) fn note_read(&self, ino: Ino, path: impl FnOnce() -> Option<WorkspacePath>) {
        if self.0.past.is_none() {
            self.note(LogKind::Reads, None, |pending| {
                let is_new = pending.read.insert(ino);
                pending.entry.reads.extend(is_new.then(path).flatten());
                is_new
            });
        }
    }

    /// Writes the entries of a call that has ended. At the end of a step, it writes all that belong
    /// to no call.
    pub(crate) fn note_end(&self, opened: &OpenScope) {
        let Some(mut audit_log) = self.0.audit_log.get().map(|audit_log| audit_log.lock()) else {
            return;
        };
        let call = opened.is_call().then_some(opened.id);
        for pending in audit_log.pending.iter_mut().filter(|it| it.call == call) {
            pending.entry.duration = pending.began.elapsed();
        }
        audit_log.close(&self.0, |it| it.call == call);
    }
}
