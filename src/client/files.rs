//! Reads a file of any size through requests of bounded size.

use bytes::Bytes;
use sandfs_core::{ErrorKind, Result, Version, WorkspacePath};

use super::WorkspaceClient;
use crate::api::{OpenForReading, ReadFile, ReadOpenFile};

/// The most bytes of a file that one request reads.
const PART: u64 = 64 << 20;
/// How often a larger file is read from its start, when its source changes it meanwhile.
const ATTEMPTS: usize = 3;

impl WorkspaceClient {
    /// Reads up to `len` bytes of a file from `offset`. All of them come from one version.
    pub async fn read(&self, path: &WorkspacePath, offset: u64, len: u64) -> Result<Bytes> {
        let first = |name| ReadFile { name, path: path.clone(), offset, len: len.min(PART) };
        let (part, attr) = self.request(first).await?;
        if len <= PART || (part.len() as u64) < PART {
            return Ok(part);
        }
        let mut start = Some((part, attr.version));
        let mut attempts = 1;
        loop {
            match self.read_in_parts(path, offset, len, start.take()).await {
                Err(error) if error.kind() == ErrorKind::SourceChanged && attempts < ATTEMPTS => {
                    attempts += 1;
                }
                outcome => return outcome,
            }
        }
    }

    /// Opens the present version of a file, and reads it. `start` is a first part that was read
    /// before, and is used if it belongs to that version.
    async fn read_in_parts(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: u64,
        start: Option<(Bytes, Version)>,
    ) -> Result<Bytes> {
        let mut channel = self.channel(&[]).await?;
        channel.request(OpenForReading { name: self.request_name(), path: path.clone() }).await?;
        let mut all = Vec::new();
        if let Some((part, version)) = start {
            let (_, attr) = channel.request(ReadOpenFile { offset, len: 0 }).await?;
            if attr.version == version {
                all = part.into();
            }
        }
        loop {
            let done = all.len() as u64;
            let next =
                ReadOpenFile { offset: offset.saturating_add(done), len: PART.min(len - done) };
            let (part, _) = channel.request(next).await?;
            all.extend_from_slice(&part);
            if (part.len() as u64) < PART {
                return Ok(all.into());
            }
        }
    }
}
