//! Requests that return a patch in batches, so that neither side holds all of it.

use sandfs_core::{Changes, DiffReader, Result};

use crate::{
    api::*,
    host::{Session, session::not_open},
};

/// A batch ends once it has this many bytes of the patch, or this many parts.
const BATCH_BYTES: usize = 1 << 20;
const BATCH_PARTS: usize = 1000;

/// A patch that a client has begun to read.
pub(in crate::host) struct OpenDiff {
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

impl Handles<BeginDiff> for Session {
    async fn handle(&mut self, request: BeginDiff) -> Result<Changes> {
        let BeginDiff { query, options, with_patch } = request;
        let (workspace, query) = self.resolve_query(query).await?;
        let reader = workspace.read_diff(&query, options).await?;
        let changes = reader.changes().clone();
        self.open.diff = Some(OpenDiff { reader, with_patch });
        Ok(changes)
    }
}

impl Handles<ContinueDiff> for Session {
    async fn handle(&mut self, _: ContinueDiff) -> Result<Vec<DiffPart>> {
        let mut diff = self.open.diff.take().ok_or_else(|| not_open("diff"))?;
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
            self.open.diff = Some(diff);
        }
        Ok(parts)
    }
}
