//! Reads parts of a supplied file. A saved source keeps each part that it has read.

use std::io;

use bytes::Bytes;
use sandfs_core::WorkspacePath;

use super::{SupplierCall, known::Record, tree::Tree};

impl Tree {
    /// Returns a range of a file, if the kept parts cover all of it.
    pub(super) async fn kept_range(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: u64,
    ) -> Option<Bytes> {
        let end = offset.saturating_add(len);
        let parts = self.known.lock().ranges(path, offset, end);
        let mut bytes = Vec::new();
        let mut position = offset;
        for (start, extent) in parts {
            let skipped = position.checked_sub(start)?;
            let part = self.content_file.load(extent).await?;
            position = end.min(start + extent.len);
            bytes.extend_from_slice(&part[skipped as usize..(position - start) as usize]);
        }
        (len > 0 && position == end).then(|| bytes.into())
    }

    /// Asks the supplier for a range of a file.
    pub(super) async fn read_range(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: u64,
    ) -> io::Result<Bytes> {
        if len == 0 {
            return Ok(Bytes::new());
        }
        let call = SupplierCall::ReadRange(path.clone(), offset, len);
        let bytes = self.supplier.content(call).await?;
        if self.is_saved {
            self.keep_range(path, offset, &bytes).await?;
        }
        Ok(bytes)
    }

    /// Keeps those parts of `bytes` that are not kept yet.
    async fn keep_range(&self, path: &WorkspacePath, offset: u64, bytes: &Bytes) -> io::Result<()> {
        /// A part is read and checked as a whole, so it must be small.
        const MAX_PART: u64 = 256 << 10;
        let end = offset + bytes.len() as u64;
        let mut position = offset;
        while position < end {
            let limit = end.min(position + MAX_PART);
            let next_kept = self.known.lock().ranges(path, position, limit).first().copied();
            let gap_end = match next_kept {
                Some((start, extent)) if start <= position => {
                    position = start + extent.len;
                    continue;
                }
                Some((start, _)) => start,
                None => limit,
            };
            let part = bytes.slice((position - offset) as usize..(gap_end - offset) as usize);
            let extent = self.content_file.append(part).await?;
            let mut known = self.known.lock();
            // If another read has filled some of the gap meanwhile, the loop looks again.
            if known.ranges(path, position, gap_end).is_empty() {
                known.commit(vec![Record::Range(path.clone(), position, extent)])?;
                position = gap_end;
            }
        }
        Ok(())
    }
}
