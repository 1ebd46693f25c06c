//! Reads a workspace's audit log: the entries so far, and those that are added from now on.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::{
    AuditLog,
    files::{LogKind, LogRecord, records},
    net_changes::NetChanges,
};
use crate::{
    Actor, Change, Error, ErrorKind, Result, Timestamp, Workspace, WorkspacePath, blocking, boxed,
};

/// How many entries a feed can fall behind.
const FEED_CAPACITY: usize = 1 << 17;
/// Reads that are closer together make one entry.
const QUIET: Duration = Duration::from_secs(2);

/// What one client did in one step, or read in one call or burst.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LogEntry {
    /// The number of the automatic snapshot from before it, which may have expired. It is `None` if
    /// the entry is not an undo step.
    pub number: Option<u64>,
    /// When it began.
    pub time: Timestamp,
    /// How long it took.
    pub duration: Duration,
    /// Who did it.
    pub actor: Actor,
    /// What it was, such as `edit`, `merge try-1` or `writes`.
    pub step: String,
    /// The changes, sorted by path, with nothing left out. A directory that was moved stands for
    /// everything in it.
    pub changes: Vec<Change>,
    /// The files whose content the client was given, in the order of their first reads.
    pub reads: Vec<WorkspacePath>,
    /// The changes that a policy refused, as messages.
    pub refused: Vec<String>,
}

/// Which entries [`Workspace::log`] returns. By default all but those of reads.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LogQuery {
    /// Only the latest so many.
    pub limit: Option<usize>,
    /// Whether the entries of reads are included.
    pub reads: bool,
}

/// A part of the audit log.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Log {
    /// The entries, oldest first.
    pub entries: Vec<LogEntry>,
    /// How many older entries the limit left out.
    pub earlier: usize,
    /// How many records were left out because they are damaged, as a power cut can leave them.
    pub damaged: usize,
}

/// A stream of log entries as they happen. It keeps its workspace loaded.
pub struct Feed {
    entries: mpsc::Receiver<LogEntry>,
    workspace: Workspace,
}

impl Feed {
    /// Waits for the next entries. Fails once the workspace is gone, or after the last entry
    /// that was kept for a reader who fell too far behind.
    #[boxed]
    pub async fn next(&mut self) -> Result<Vec<LogEntry>> {
        let mut entries = Vec::new();
        if self.entries.recv_many(&mut entries, FEED_CAPACITY).await > 0 {
            return Ok(entries);
        }
        self.workspace.state()?;
        if self.workspace.0.audit_log().has_ended {
            return Err(Error::new(ErrorKind::Stale, "the workspace was closed"));
        }
        let message =
            format!("over {FEED_CAPACITY} changes waited to be read, so later ones were missed");
        Err(Error::new(ErrorKind::Busy, message))
    }
}

impl LogEntry {
    /// Returns the time from its start to the start of `later`.
    fn until(&self, later: &Self) -> Duration {
        Duration::from_nanos(later.time.0.saturating_sub(self.time.0).max(0) as u64)
    }

    /// Returns whether `part` continues this entry.
    fn is_continued_by(&self, part: &Self) -> bool {
        (self.number, &self.actor, &self.step) == (part.number, &part.actor, &part.step)
            && (self.number.is_some() || self.until(part) < self.duration + QUIET)
    }
}

/// Joins the parts of each entry, and counts the damaged records.
fn assemble(mut bytes: Vec<u8>, log: &mut Log) {
    let mut all = Vec::<(LogRecord, NetChanges)>::new();
    for record in records(&mut bytes) {
        let Some(mut record) = record else {
            log.damaged += 1;
            continue;
        };
        let changes = std::mem::take(&mut record.entry.changes);
        let mut recent = all.iter_mut().rev().take(16).filter(|(it, _)| it.is_part);
        let is_same = |old: &LogRecord| {
            (record.is_part || old.entry.time == record.entry.time)
                && old.entry.is_continued_by(&record.entry)
        };
        let net_changes = match recent.find(|(old, _)| is_same(old)) {
            Some((LogRecord { entry, .. }, net_changes)) => {
                entry.duration = entry.until(&record.entry) + record.entry.duration;
                entry.reads.extend(record.entry.reads);
                entry.refused.extend(record.entry.refused);
                net_changes
            }
            None => &mut all.push_mut((record, NetChanges::default())).1,
        };
        net_changes.extend(changes);
    }
    log.entries.extend(all.into_iter().map(|(LogRecord { mut entry, .. }, net_changes)| {
        let mut seen = std::collections::HashSet::new();
        entry.reads.retain(|path| seen.insert(path.clone()));
        LogEntry { changes: net_changes.into_summary(), ..entry }
    }));
}

impl Workspace {
    /// Reads the audit log. A fork begins with an empty one, and the oldest entries expire by size.
    #[boxed]
    pub async fn log(&self, query: LogQuery) -> Result<Log> {
        self.read_log_then(query, |_| ()).await
    }

    /// Like [`Self::log`], with a feed of all later entries. A long step comes in parts.
    #[boxed]
    pub async fn follow_log(&self, query: LogQuery) -> Result<(Log, Feed)> {
        let (sender, entries) = mpsc::channel(FEED_CAPACITY);
        let log =
            self.read_log_then(query, move |it| it.followers.push((sender, query.reads))).await?;
        Ok((log, Feed { entries, workspace: self.clone() }))
    }

    /// Returns a feed with one entry for each operation that changes a path from now on, through
    /// any interface. Its changes include directories, each before its entries.
    pub fn watch(&self) -> Result<Feed> {
        self.check_current().and(self.state())?;
        let (sender, entries) = mpsc::channel(FEED_CAPACITY);
        self.0.audit_log().watchers.push(sender);
        Ok(Feed { entries, workspace: self.clone() })
    }

    /// Reads the log, and calls `then` before any later entry can be added.
    async fn read_log_then(
        &self,
        query: LogQuery,
        then: impl FnOnce(&mut AuditLog) + Send + 'static,
    ) -> Result<Log> {
        self.check_current().and(self.state())?;
        self.flush_all().await?;
        let inner = self.0.clone();
        blocking(move || {
            let mut audit_log = inner.audit_log();
            audit_log.flush(&inner);
            let kinds =
                [LogKind::Reads, LogKind::Changes].into_iter().skip(usize::from(!query.reads));
            let loaded = kinds.map(|it| audit_log.files.load(&inner.store.storage, inner.id, it));
            let loaded = loaded.collect::<Result<Vec<_>>>()?;
            let mut log = Log::default();
            then(&mut audit_log);
            drop(audit_log);
            loaded.into_iter().for_each(|bytes| assemble(bytes, &mut log));
            log.entries.sort_by_key(|entry| entry.time);
            log.earlier = log.entries.len().saturating_sub(query.limit.unwrap_or(usize::MAX));
            log.entries.drain(..log.earlier);
            Ok(log)
        })
        .await
    }
}
