//! Requests about files. Each is one call of the core.

use bytes::Bytes;
use sandfs_core::{Attr, DirEntry, Entries, Grep, Result, Version};

use super::{Session, out_of_turn};
use crate::daemon::request::*;

impl Session {
    pub(crate) async fn stat(&mut self, Stat { name, path, follows }: Stat) -> Result<Attr> {
        let workspace = self.workspace(&name).await?;
        if follows { workspace.stat(&path).await } else { workspace.lstat(&path).await }
    }

    pub(crate) async fn read_file(&mut self, request: ReadFile) -> Result<(Bytes, Attr)> {
        let ReadFile { name, path, offset, len } = request;
        self.workspace(&name).await?.read_range(&path, offset, len).await
    }

    pub(crate) async fn open_for_reading(
        &mut self,
        OpenForReading { name, path }: OpenForReading,
    ) -> Result<()> {
        self.file = Some(self.workspace(&name).await?.open(&path).await?);
        Ok(())
    }

    pub(crate) async fn read_open_file(
        &mut self,
        ReadOpenFile { offset, len }: ReadOpenFile,
    ) -> Result<(Bytes, Attr)> {
        let mut file = self.file.take().ok_or_else(|| out_of_turn("open file"))?;
        let (bytes, attr) = file.read_part(offset, len).await?;
        if bytes.len() as u64 == len {
            self.file = Some(file);
        }
        Ok((bytes, attr))
    }

    pub(crate) async fn read_link(&mut self, ReadLink { name, path }: ReadLink) -> Result<Vec<u8>> {
        Ok(self.workspace(&name).await?.read_link(&path).await?.to_vec())
    }

    pub(crate) async fn list_dir(
        &mut self,
        ListDir { name, path }: ListDir,
    ) -> Result<Vec<DirEntry>> {
        self.workspace(&name).await?.list(&path).await
    }

    pub(crate) async fn find(&mut self, Find { name, query }: Find) -> Result<Entries> {
        self.workspace(&name).await?.tree(&query).await
    }

    pub(crate) async fn search(&mut self, Search { name, query }: Search) -> Result<Grep> {
        self.workspace(&name).await?.grep(&query).await
    }

    pub(crate) async fn perform(&mut self, Perform { name, ops }: Perform) -> Result<Vec<Version>> {
        self.workspace(&name).await?.perform(&ops).await
    }
}
