//! Requests about single files. Each is one call of the core.

use bytes::Bytes;
use sandfs_core::{Attr, Result, Version};

use super::Service;
use crate::daemon::request::*;

impl Service {
    pub async fn stat(&self, Stat { name, path }: Stat) -> Result<Option<Attr>> {
        let workspace = self.workspace(&name).await?;
        if workspace.exists(&path).await? {
            workspace.stat(&path).await.map(Some)
        } else {
            Ok(None)
        }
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
