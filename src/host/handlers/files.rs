//! Requests about files. Each is one call of the core.

use bytes::Bytes;
use sandfs_core::{Attr, DirEntry, Entries, Grep, Result, Version};

use crate::{
    api::*,
    host::{Session, session::not_open},
};

impl Handles<Stat> for Session {
    async fn handle(&mut self, Stat { name, path, follows }: Stat) -> Result<Attr> {
        let workspace = self.workspace(&name).await?;
        if follows { workspace.stat(&path).await } else { workspace.lstat(&path).await }
    }
}

impl Handles<ReadFile> for Session {
    async fn handle(&mut self, request: ReadFile) -> Result<(Bytes, Attr)> {
        let ReadFile { name, path, offset, len } = request;
        self.workspace(&name).await?.read_range(&path, offset, len).await
    }
}

impl Handles<OpenForReading> for Session {
    async fn handle(&mut self, OpenForReading { name, path }: OpenForReading) -> Result<()> {
        self.open.file = Some(self.workspace(&name).await?.open(&path).await?);
        Ok(())
    }
}

impl Handles<ReadOpenFile> for Session {
    async fn handle(&mut self, request: ReadOpenFile) -> Result<(Bytes, Attr)> {
        let mut file = self.open.file.take().ok_or_else(|| not_open("open file"))?;
        let (bytes, attr) = file.read_part(request.offset, request.len).await?;
        if bytes.len() as u64 == request.len {
            self.open.file = Some(file);
        }
        Ok((bytes, attr))
    }
}

impl Handles<ReadLink> for Session {
    async fn handle(&mut self, ReadLink { name, path }: ReadLink) -> Result<Vec<u8>> {
        Ok(self.workspace(&name).await?.read_link(&path).await?.to_vec())
    }
}

impl Handles<ListDir> for Session {
    async fn handle(&mut self, ListDir { name, path }: ListDir) -> Result<Vec<DirEntry>> {
        self.workspace(&name).await?.list(&path).await
    }
}

impl Handles<Find> for Session {
    async fn handle(&mut self, Find { name, query }: Find) -> Result<Entries> {
        self.workspace(&name).await?.tree(&query).await
    }
}

impl Handles<Search> for Session {
    async fn handle(&mut self, Search { name, query }: Search) -> Result<Grep> {
        self.workspace(&name).await?.grep(&query).await
    }
}

impl Handles<Perform> for Session {
    async fn handle(&mut self, Perform { name, ops }: Perform) -> Result<Vec<Version>> {
        self.workspace(&name).await?.perform(&ops).await
    }
}

impl Handles<Flush> for Session {
    async fn handle(&mut self, Flush { name }: Flush) -> Result<()> {
        let workspace = self.workspace(&name).await?;
        workspace.flush_all().await?;
        workspace.sync().await
    }
}
