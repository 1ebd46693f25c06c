//! The private copy of a workspace that one run of a script changes.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use sandfs_core::{Error, ErrorKind, FileOp, Result, Transaction, Workspace};
use tokio::sync::Mutex;

use crate::{places::Places, report};

/// The most that one script writes, which is held in memory until it is committed.
const MAX_WRITTEN: u64 = 512 << 20;
/// What an operation counts against [`MAX_WRITTEN`], beside its content.
const OPERATION_COST: u64 = 256;

pub(in crate::shell) struct Stage {
    pub(super) real: Workspace,
    pub(super) places: Places,
    read_only: bool,
    /// `None` once the run is over, or a commit in its middle has failed.
    rehearsal: Mutex<Option<Transaction>>,
    written: AtomicU64,
    has_committed: AtomicBool,
}

fn closed() -> Error {
    Error::new(ErrorKind::Io, "the script has ended")
}

impl Stage {
    pub async fn new(real: &Workspace, places: Places, read_only: bool) -> Result<Self> {
        Ok(Self {
            rehearsal: Mutex::new(Some(real.transaction().await?)),
            real: real.clone(),
            places,
            read_only,
            written: AtomicU64::new(0),
            has_committed: AtomicBool::new(false),
        })
    }

    /// The workspace as the script has made it so far.
    pub(super) async fn view(&self) -> Result<Workspace> {
        Ok(self.rehearsal.lock().await.as_ref().ok_or_else(closed)?.view().clone())
    }

    pub(super) fn is_closed(&self) -> bool {
        self.rehearsal.try_lock().is_ok_and(|rehearsal| rehearsal.is_none())
    }

    /// Counts an operation against the limit on what a script writes.
    pub(super) fn charge(&self, op: &FileOp) -> Result<()> {
        let len = if let FileOp::Write { bytes, .. } = op { bytes.len() as u64 } else { 0 };
        let cost = len + OPERATION_COST;
        if self.written.fetch_add(cost, Relaxed) + cost > MAX_WRITTEN {
            let message = format!("the script wrote over {}; split it", report::size(MAX_WRITTEN));
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        Ok(())
    }

    pub(super) async fn perform(&self, ops: Vec<FileOp>) -> Result<()> {
        ops.iter().try_for_each(|op| self.charge(op))?;
        self.rehearsal.lock().await.as_ref().ok_or_else(closed)?.perform(ops).await
    }

    /// Commits what was done so far, runs `work` on the real workspace, and goes on from there.
    pub(super) async fn commit_then<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        if self.read_only {
            return Err(Error::new(ErrorKind::Policy, "the workspace is served read-only"));
        }
        let mut rehearsal = self.rehearsal.lock().await;
        rehearsal.take().ok_or_else(closed)?.commit().await?;
        self.has_committed.store(true, Relaxed);
        let outcome = work.await;
        *rehearsal = Some(self.real.transaction().await?);
        outcome
    }

    /// Ends the run, and commits it if the script came to its end.
    pub async fn finish<T>(&self, ended: Result<T>) -> Result<T> {
        let rehearsal = self.rehearsal.lock().await.take();
        let value = ended?;
        rehearsal.ok_or_else(closed)?.commit().await?;
        Ok(value)
    }

    /// Whether a snapshot or a restore has committed a part of the script's changes.
    pub fn has_committed(&self) -> bool {
        self.has_committed.load(Relaxed)
    }
}
