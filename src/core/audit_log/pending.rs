//! Gathers what is done to a workspace into entries. A call's entry is written when it ends, and
//! any other in parts, about once a second.

use std::{
    collections::HashSet,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use tokio::sync::mpsc;

use super::{
    LogEntry,
    changed::Tally,
    volumes::{Record, Topic, Volumes},
};
use crate::{
    Error, Ino, Timestamp, Workspace, WorkspacePath, history::Opened, tree::State, workspace::Inner,
};

/// An entry with more paths is written in parts.
const PART: usize = 4096;
const TICK: Duration = Duration::from_secs(1);
/// How many entries of calls that only read wait to be written together.
const BACKLOG: usize = 256;

struct Pending {
    topic: Topic,
    /// The call that it belongs to, if any.
    call: Option<u64>,
    entry: LogEntry,
    began: Instant,
    is_part: bool,
    changes: Tally,
    read: HashSet<Ino, foldhash::fast::RandomState>,
}

#[derive(Default)]
pub(crate) struct Trail {
    pending: Vec<Pending>,
    backlog: Vec<Record>,
    pub(super) volumes: Volumes,
    /// Each gets every operation's changes.
    pub(super) watchers: Vec<mpsc::Sender<LogEntry>>,
    /// Each gets every entry as it is written, and those of reads if its flag is set.
    pub(super) followers: Vec<(mpsc::Sender<LogEntry>, bool)>,
    pub(super) has_ended: bool,
}

impl Trail {
    pub fn is_watched(&self) -> bool {
        !self.watchers.is_empty()
    }

    /// Writes the entries that `is_due`.
    fn close(&mut self, inner: &Inner, is_due: impl Fn(&Pending) -> bool) {
        let due: Vec<_> = self.pending.extract_if(.., |it| is_due(it)).collect();
        for Pending { topic, mut entry, is_part, changes, .. } in due {
            entry.changes = changes.into_changes();
            self.followers.retain(|(follower, with_reads)| {
                (topic == Topic::Reads && !with_reads) || follower.try_send(entry.clone()).is_ok()
            });
            let record = Record { entry, is_part };
            match topic {
                _ if inner.deleted.load(Relaxed) => {}
                Topic::Changes => {
                    self.volumes.append(&inner.keeper.storage, inner.id, topic, &record)
                }
                Topic::Reads => self.backlog.push(record),
            }
        }
        if self.backlog.len() >= BACKLOG {
            self.write_backlog(inner);
        }
    }

    fn write_backlog(&mut self, inner: &Inner) {
        for record in self.backlog.drain(..).filter(|_| !inner.deleted.load(Relaxed)) {
            self.volumes.append(&inner.keeper.storage, inner.id, Topic::Reads, &record);
        }
    }

    /// Writes all that is not part of a call which is still under way.
    pub(super) fn flush(&mut self, inner: &Inner) {
        self.close(inner, |it| it.call.is_none());
        self.write_backlog(inner);
    }
}

impl Inner {
    pub fn flush_trail(&self) {
        if let Some(trail) = self.trail.get() {
            trail.lock().flush(self);
        }
    }

    /// Ends every feed, for a workspace that was deleted.
    pub fn end_trail(&self) {
        if let Some(trail) = self.trail.get() {
            *trail.lock() = Trail::default();
        }
    }

    pub(super) fn trail(&self) -> parking_lot::MutexGuard<'_, Trail> {
        self.trail.get_or_init(Default::default).lock()
    }
}

impl Workspace {
    /// Has `note` add to the entry for what this handle does now, and say whether it added.
    fn note(&self, topic: Topic, number: Option<u64>, note: impl FnOnce(&mut Pending) -> bool) {
        let inner = self.0.real.as_ref().unwrap_or(&self.0);
        let opened: Option<Arc<Opened>> = inner.steps.lock().innermost(self.role_id());
        let call = opened.as_ref().filter(|it| it.is_call()).map(|it| it.id);
        let mut trail = inner.trail();
        let found = trail.pending.iter().rposition(|it| {
            (it.topic, it.call) == (topic, call)
                && (call.is_some() || (it.entry.number == number && self.is_for(&it.entry.actor)))
        });
        let index = found.unwrap_or_else(|| {
            trail.close(inner, |it| {
                it.call.is_none() && it.topic == topic && it.entry.number != number
            });
            let step = match (&opened, topic) {
                (Some(opened), _) if call.is_some() || topic == Topic::Changes => &opened.label,
                (_, Topic::Changes) => "writes",
                (_, Topic::Reads) => "reads",
            };
            let (time, began) = match opened.as_ref().filter(|it| it.is_call()) {
                Some(opened) => (opened.time, opened.began),
                None => (Timestamp::now(), Instant::now()),
            };
            let entry =
                LogEntry { number, time, actor: self.actor(), step: step.into(), ..<_>::default() };
            let (changes, read) = Default::default();
            let is_part = call.is_none();
            trail.pending.push(Pending { topic, call, entry, began, is_part, changes, read });
            trail.pending.len() - 1
        });
        let pending = &mut trail.pending[index];
        pending.entry.number = pending.entry.number.or(number);
        if note(pending) {
            pending.entry.duration = pending.began.elapsed();
            let is_full = |it: &Pending| it.changes.len() + it.read.len() >= PART;
            // An unsaved workspace has no clock.
            let is_old = |it: &Pending| it.call.is_none() && it.entry.duration >= TICK;
            if is_full(pending) || is_old(pending) {
                pending.is_part = true;
                trail.close(inner, |it| is_full(it) || is_old(it));
            }
        }
    }

    /// Notes an operation that led from one state to the other, as part of the step `number`.
    /// Returns what its watchers are to be told, if it has any.
    pub(crate) fn note_changes(
        &self,
        states: [&State; 2],
        touched: &[Ino],
        number: Option<u64>,
    ) -> Option<LogEntry> {
        let changes = Tally::of(states.map(State::live), touched).into_changes();
        let is_call =
            || self.0.steps.lock().innermost(self.role_id()).is_some_and(|it| it.is_call());
        if changes.is_empty() && number.is_none() && !is_call() {
            return None;
        }
        let mut news = None;
        let is_watched = !changes.is_empty() && !self.0.trail().watchers.is_empty();
        self.note(Topic::Changes, number, |pending| {
            news = is_watched.then(|| LogEntry {
                time: Timestamp::now(),
                duration: Duration::ZERO,
                changes: changes.clone(),
                ..pending.entry.clone()
            });
            pending.changes.extend(changes);
            true
        });
        news
    }

    pub(crate) fn tell_watchers(&self, news: &LogEntry) {
        self.0.trail().watchers.retain(|watcher| watcher.try_send(news.clone()).is_ok());
    }

    /// Ends every feed after what it has been given, for an unsaved workspace that its owner is
    /// done with. A feed would otherwise keep it for ever.
    pub fn end_feeds(&self) {
        if let Some(trail) = self.0.trail.get().filter(|_| self.0.past.is_none()) {
            *trail.lock() = Trail { has_ended: true, ..Trail::default() };
        }
    }

    pub(crate) fn note_refusal(&self, error: &Error) {
        self.note(Topic::Changes, None, |pending| {
            let (refused, message) = (&mut pending.entry.refused, error.to_string());
            if refused.len() < 100 && !refused.contains(&message) {
                refused.push(message);
            }
            true
        });
    }

    /// Notes that a file's content was given out. `path` is asked once for each entry.
    pub(crate) fn note_read(&self, ino: Ino, path: impl FnOnce() -> Option<WorkspacePath>) {
        if self.0.past.is_none() {
            self.note(Topic::Reads, None, |pending| {
                let is_new = pending.read.insert(ino);
                pending.entry.reads.extend(is_new.then(path).flatten());
                is_new
            });
        }
    }

    /// Writes the entries of a call that has ended, or of all before the end of a step.
    pub(crate) fn note_end(&self, opened: &Opened) {
        let Some(mut trail) = self.0.trail.get().map(|trail| trail.lock()) else { return };
        let call = opened.is_call().then_some(opened.id);
        for pending in trail.pending.iter_mut().filter(|it| it.call == call) {
            pending.entry.duration = pending.began.elapsed();
        }
        trail.close(&self.0, |it| it.call == call);
    }
}
