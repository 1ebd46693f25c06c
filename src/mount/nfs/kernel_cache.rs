//! Keeps the kernel's cache of a mounted workspace up to date, through helper processes.

use std::{io, sync::Arc};

use async_trait::async_trait;
use sandfs_core::{FollowedFile, KernelCache, Workspace, WorkspacePath};

use crate::mount::nfs::{
    FollowedFiles, Mount, MountWatch,
    helper::{HelperRequest, Helpers},
};

/// The most paths in one request to a helper. They share one time limit.
const BATCH: usize = 1024;

/// The [`KernelCache`] of the workspace `name`, which covers all of its NFS mounts.
pub(crate) struct MountKernelCache {
    pub name: String,
    pub watch: Arc<MountWatch>,
    pub helpers: Arc<Helpers>,
    pub followed: Arc<FollowedFiles>,
}

impl MountKernelCache {
    async fn revalidate_in(&self, mounts: Vec<Mount>, paths: &[WorkspacePath]) -> io::Result<()> {
        for mount in mounts {
            let on_host = |path: &WorkspacePath| {
                let below = path.strip_prefix(&mount.top)?;
                Some(below.under(&mount.dir).ok()?.into())
            };
            for batch in paths.chunks(BATCH) {
                self.helpers
                    .run(&HelperRequest::Revalidate(batch.iter().filter_map(on_host).collect()))
                    .await?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl KernelCache for MountKernelCache {
    fn is_in_use(&self) -> bool {
        let table = self.watch.table();
        table.mounts.iter().any(|mount| mount.name.as_ref().is_none_or(|name| *name == self.name))
    }

    async fn flush_all(&self) -> io::Result<()> {
        for mount in self.watch.table().distinct_mounts(&self.name) {
            self.helpers.run(&HelperRequest::Flush(mount.dir.into())).await?;
        }
        Ok(())
    }

    async fn revalidate(&self, paths: Vec<WorkspacePath>) -> io::Result<()> {
        self.revalidate_in(self.watch.table().distinct_mounts(&self.name), &paths).await
    }

    fn has_nocto_mount(&self) -> bool {
        self.watch.table().has_nocto_mount(&self.name)
    }

    async fn revalidate_nocto(&self, paths: Vec<WorkspacePath>) -> io::Result<()> {
        let mut mounts = self.watch.table().distinct_mounts(&self.name);
        mounts.retain(|mount| mount.is_nocto);
        self.revalidate_in(mounts, &paths).await
    }

    fn watch(&self, workspace: &Workspace, file: &FollowedFile) {
        self.followed.add(&self.name, workspace, file);
    }
}
