//! Requests that give a patch in batches, so that neither side holds all of it.

use sandfs_core::{Changes, DiffReader, Result};

use super::{Session, out_of_turn};
use crate::daemon::request::{BeginDiff, ContinueDiff, DiffPart};

/// A batch ends once it has so many bytes of the patch, or so many parts.
const BATCH_BYTES: usize = 1 << 20;
const BATCH_PARTS: usize = 1000;

/// A patch that a client has begun to read.
pub(super) struct OpenDiff {
    reader: DiffReader,
    with_patch: bool,
}

impl OpenDiff {
    async fn next_part(&mut self) -> Result<Option<DiffPart>> {
        if self.with_patch
            && let Some(piece) = self.reader.next_piece().await?
        {
            return Ok(Some(DiffPart::Patch(piece)));
        }
        Ok(self.reader.next_file().await?.map(DiffPart::File))
    }
}

impl Session {
    pub(crate) async fn begin_diff(&mut self, request: BeginDiff) -> Result<Changes> {
        let BeginDiff { query, options, with_patch } = request;
        let (workspace, query) = self.query(query).await?;
        let reader = workspace.read_diff(&query, options).await?;
        Ok(self.diff.insert(OpenDiff { reader, with_patch }).reader.changes().clone())
    }

    pub(crate) async fn continue_diff(&mut self, _: ContinueDiff) -> Result<Vec<DiffPart>> {
        let mut diff = self.diff.take().ok_or_else(|| out_of_turn("diff"))?;
        let mut parts = Vec::new();
        let mut bytes = 0;
        while bytes < BATCH_BYTES
            && parts.len() < BATCH_PARTS
            && let Some(part) = diff.next_part().await?
        {
            if let DiffPart::Patch(piece) = &part {
                bytes += piece.len();
            }
            parts.push(part);
        }
        if !parts.is_empty() {
            self.diff = Some(diff);
        }
        Ok(parts)
    }
}
