//! Requests about what one workspace holds. Each is one call of the core.

use bytes::Bytes;
use sandfs_core::{Attr, ChangeQuery, Changes, Result, Version};

use super::Service;
use crate::daemon::request::*;

impl Service {
    pub async fn changes(&self, request: ListChanges) -> Result<Changes> {
        let ListChanges { name, since, paths, scope } = request;
        let since = match since {
            Some(other) => Some(self.workspace(&other).await?),
            None => None,
        };
        self.workspace(&name).await?.changes(&ChangeQuery { since, paths, scope }).await
    }

    pub async fn read_file(&self, request: ReadFile) -> Result<(Bytes, Attr)> {
        let ReadFile { name, path, offset, len } = request;
        self.workspace(&name).await?.read_range(&path, offset, len).await
    }

    pub async fn write_file(&self, request: WriteFile) -> Result<Version> {
        let WriteFile { name, path, bytes, options } = request;
        self.workspace(&name).await?.write_with(&path, &bytes, options).await
    }

    pub async fn remove(&self, Remove { name, path, recursive }: Remove) -> Result<()> {
        self.workspace(&name).await?.remove(&path, recursive).await
    }

    pub async fn rename(&self, Rename { name, from, to }: Rename) -> Result<()> {
        self.workspace(&name).await?.rename(&from, &to).await
    }
}
