//! Gives a destination its operations in batches, because a call to it costs more than most
//! operations do.

use super::tasks::{Task, Writer, failed};
use crate::{Error, Result, WriteOp};

const MAX_OPS: usize = 256;
const MAX_BYTES: usize = 4 << 20;

/// Operations for one destination, each with its task.
#[derive(Default)]
pub(super) struct Batch<'a> {
    tasks: Vec<&'a Task>,
    ops: Vec<WriteOp>,
    bytes: usize,
    /// How far the progress advances once the operations are done.
    pub progress: u64,
}

impl<'a> Batch<'a> {
    /// Returns whether an operation for `task` can be added.
    pub fn takes(&self, task: &Task) -> bool {
        let is_full = self.ops.len() >= MAX_OPS || self.bytes >= MAX_BYTES;
        !is_full && self.tasks.first().is_none_or(|first| first.root.ino == task.root.ino)
    }

    pub fn push(&mut self, task: &'a Task, op: WriteOp) {
        if let WriteOp::Write { bytes, .. } = &op {
            self.bytes += bytes.len();
        }
        self.tasks.push(task);
        self.ops.push(op);
    }

    pub fn is_empty(&self) -> bool {
        self.ops.is_empty()
    }
}

impl Writer<'_> {
    /// Carries out a batch in order, up to the first operation that fails. Returns that one's
    /// position and error.
    pub async fn try_batch(&self, batch: Batch<'_>) -> Result<Option<(usize, Error)>> {
        let Some(first) = batch.tasks.first() else { return Ok(None) };
        let destination = self.destination(&first.root, &first.path)?;
        let Err((position, cause)) = destination.perform_all(batch.ops).await else {
            self.progress.advance(batch.progress);
            return Ok(None);
        };
        let task = batch.tasks.get(position).unwrap_or(first);
        Ok(Some((position, failed(&task.path)(cause))))
    }

    pub async fn perform_batch(&self, batch: Batch<'_>) -> Result<()> {
        self.try_batch(batch).await?.map_or(Ok(()), |(_, error)| Err(error))
    }
}
