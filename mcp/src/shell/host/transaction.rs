//! The transaction in which one run of a script makes its changes.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use sandfs_core::{Error, ErrorKind, FileOp, Result, Transaction, Workspace};
use tokio::sync::Mutex;

use crate::{report, resolver::PathResolver};

/// The most that one script writes, which is held in memory until it is committed.
const MAX_WRITTEN: u64 = 512 << 20;
/// What an operation counts against [`MAX_WRITTEN`], beside its content.
const OPERATION_COST: u64 = 256;

/// A [`Transaction`] with the limits of a script. The commands `snapshot` and `restore` commit it
/// and continue in a new one.
pub(in crate::shell) struct ScriptTransaction {
    /// The workspace itself, without the script's uncommitted changes.
    pub(super) workspace: Workspace,
    pub(super) resolver: PathResolver,
    read_only: bool,
    /// The open transaction. It is `None` once the run is over, or after a commit in the middle of
    /// the run has failed.
    current: Mutex<Option<Transaction>>,
    written: AtomicU64,
    has_committed: AtomicBool,
}

fn closed() -> Error {
    Error::new(ErrorKind::Io, "the script has ended")
}

impl ScriptTransaction {
    pub async fn new(
        workspace: &Workspace,
        resolver: PathResolver,
        read_only: bool,
    ) -> Result<Self> {
        Ok(Self {
            current: Mutex::new(Some(workspace.transaction().await?)),
            workspace: workspace.clone(),
            resolver,
            read_only,
            written: AtomicU64::new(0),
            has_committed: AtomicBool::new(false),
        })
    }

    /// Returns the workspace with the script's changes so far.
    pub(super) async fn view(&self) -> Result<Workspace> {
        Ok(self.current.lock().await.as_ref().ok_or_else(closed)?.view().clone())
    }

    pub(super) fn is_closed(&self) -> bool {
        self.current.try_lock().is_ok_and(|current| current.is_none())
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
        self.current.lock().await.as_ref().ok_or_else(closed)?.perform(ops).await
    }

    /// Commits the changes so far, runs `work` on the workspace itself, and opens a new
    /// transaction.
    pub(super) async fn commit_then<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        if self.read_only {
            return Err(Error::new(ErrorKind::Policy, "the workspace is served read-only"));
        }
        let mut current = self.current.lock().await;
        current.take().ok_or_else(closed)?.commit().await?;
        self.has_committed.store(true, Relaxed);
        let outcome = work.await;
        *current = Some(self.workspace.transaction().await?);
        outcome
    }

    /// Ends the run. It commits the changes if `ended` is `Ok`, and drops them otherwise.
    pub async fn finish<T>(&self, ended: Result<T>) -> Result<T> {
        let current = self.current.lock().await.take();
        let value = ended?;
        current.ok_or_else(closed)?.commit().await?;
        Ok(value)
    }

    /// Returns whether a snapshot or a restore has committed a part of the script's changes.
    pub fn has_committed(&self) -> bool {
        self.has_committed.load(Relaxed)
    }
}
