//! Reading a workspace's trail: what it holds, and what is added from now on.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::{
    Trail,
    changed::Tally,
    volumes::{Record, Topic, records},
};
use crate::{
    Actor, Change, Error, ErrorKind, Result, Timestamp, Workspace, WorkspacePath, blocking,
};

/// How far a feed can fall behind.
const FEED: usize = 1 << 17;
/// Reads that are closer together make one entry.
const QUIET: Duration = Duration::from_secs(2);

/// What one client did in one step, or read in one call or burst.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LogEntry {
    /// The automatic snapshot from before it, which may have expired; `None` if it is no step.
    pub number: Option<u64>,
    /// When it began.
    pub time: Timestamp,
    /// How long it took.
    pub duration: Duration,
    /// Who did it.
    pub actor: Actor,
    /// What it was, such as `edit`, `merge try-1` or `writes`.
    pub step: String,
    /// Sorted by path, with nothing left out. A directory that was moved stands for all in it.
    pub changes: Vec<Change>,
    /// The files whose content it was given, in the order of their first reads.
    pub reads: Vec<WorkspacePath>,
    /// The changes that a policy refused, as messages.
    pub refused: Vec<String>,
}

/// Which entries [`Workspace::log`] gives. By default all but those of reads.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LogQuery {
    /// Only the latest so many.
    pub limit: Option<usize>,
    /// Includes the entries of reads.
    pub reads: bool,
}

/// A part of the trail.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Log {
    /// Oldest first.
    pub entries: Vec<LogEntry>,
    /// How many older entries the limit left out.
    pub earlier: usize,
    /// How many records were left out because they are damaged, as a power cut can leave them.
    pub damaged: usize,
}

/// Entries as they happen. It keeps its workspace loaded.
pub struct Feed {
    entries: mpsc::Receiver<LogEntry>,
    workspace: Workspace,
}

impl Feed {
    /// Waits for the next entries. Fails once the workspace is gone, or after the last entry
    /// that was kept for a reader who fell too far behind.
    pub async fn next(&mut self) -> Result<Vec<LogEntry>> {
        let mut entries = Vec::new();
        if self.entries.recv_many(&mut entries, FEED).await > 0 {
            return Ok(entries);
        }
        self.workspace.state()?;
        if self.workspace.0.trail().has_ended {
            return Err(Error::new(ErrorKind::Stale, "the workspace was closed"));
        }
        let message = format!("over {FEED} changes waited to be read, so later ones were missed");
        Err(Error::new(ErrorKind::Busy, message))
    }
}

impl LogEntry {
    /// The time from its start to the start of `later`.
    fn until(&self, later: &Self) -> Duration {
        Duration::from_nanos(later.time.0.saturating_sub(self.time.0).max(0) as u64)
    }

    fn goes_on_in(&self, part: &Self) -> bool {
        (self.number, &self.actor, &self.step) == (part.number, &part.actor, &part.step)
            && (self.number.is_some() || self.until(part) < self.duration + QUIET)
    }
}

/// Joins the parts of each entry, and counts the damaged records.
fn assemble(mut bytes: Vec<u8>, log: &mut Log) {
    let mut all = Vec::<(Record, Tally)>::new();
    for record in records(&mut bytes) {
        let Some(mut record) = record else {
            log.damaged += 1;
            continue;
        };
        let changes = std::mem::take(&mut record.entry.changes);
        let mut recent = all.iter_mut().rev().take(16).filter(|(it, _)| it.is_part);
        let is_same = |old: &Record| {
            (record.is_part || old.entry.time == record.entry.time)
                && old.entry.goes_on_in(&record.entry)
        };
        let tally = match recent.find(|(old, _)| is_same(old)) {
            Some((Record { entry, .. }, tally)) => {
                entry.duration = entry.until(&record.entry) + record.entry.duration;
                entry.reads.extend(record.entry.reads);
                entry.refused.extend(record.entry.refused);
                tally
            }
            None => &mut all.push_mut((record, Tally::default())).1,
        };
        tally.extend(changes);
    }
    log.entries.extend(all.into_iter().map(|(Record { mut entry, .. }, tally)| {
        let mut seen = std::collections::HashSet::new();
        entry.reads.retain(|path| seen.insert(path.clone()));
        LogEntry { changes: tally.into_summary(), ..entry }
    }));
}

impl Workspace {
    /// What was done here. A fork begins with nothing, and the oldest entries expire by size.
    pub async fn log(&self, query: LogQuery) -> Result<Log> {
        self.log_and(query, |_| ()).await
    }

    /// Like [`Self::log`], with a feed of all later entries. A long step comes in parts.
    pub async fn follow_log(&self, query: LogQuery) -> Result<(Log, Feed)> {
        let (sender, entries) = mpsc::channel(FEED);
        let log = self.log_and(query, move |it| it.followers.push((sender, query.reads))).await?;
        Ok((log, Feed { entries, workspace: self.clone() }))
    }

    /// A feed with one entry for each operation that changes a path from now on, through any
    /// door. Its changes include directories, each before what it holds.
    pub fn watch(&self) -> Result<Feed> {
        self.check_current().and(self.state())?;
        let (sender, entries) = mpsc::channel(FEED);
        self.0.trail().watchers.push(sender);
        Ok(Feed { entries, workspace: self.clone() })
    }

    async fn log_and(
        &self,
        query: LogQuery,
        then: impl FnOnce(&mut Trail) + Send + 'static,
    ) -> Result<Log> {
        self.check_current().and(self.state())?;
        self.flush_all().await?;
        let inner = self.0.clone();
        blocking(move || {
            let mut trail = inner.trail();
            trail.flush(&inner);
            let topics = [Topic::Reads, Topic::Changes].into_iter().skip(usize::from(!query.reads));
            let loaded = topics.map(|it| trail.volumes.load(&inner.keeper.storage, inner.id, it));
            let (loaded, mut log) = (loaded.collect::<Result<Vec<_>>>()?, Log::default());
            then(&mut trail);
            drop(trail);
            loaded.into_iter().for_each(|bytes| assemble(bytes, &mut log));
            log.entries.sort_by_key(|entry| entry.time);
            log.earlier = log.entries.len().saturating_sub(query.limit.unwrap_or(usize::MAX));
            log.entries.drain(..log.earlier);
            Ok(log)
        })
        .await
    }
}
