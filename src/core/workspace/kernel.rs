//! Keeps a mount's cache coherent while the workspace is also used by path.

use std::{collections::BTreeSet, io, sync::Arc};

use async_trait::async_trait;

use super::Workspace;
use crate::{
    Error, ErrorKind, Ino, Result, WorkspacePath,
    tree::{LastSymlink, Mutation, TreeResult, Walk},
};

/// The cache that an operating system keeps for its mount of a workspace.
///
/// No lock is held during a call, which may use the workspace through the mount.
#[async_trait]
pub trait KernelCache: Send + Sync + 'static {
    /// Returns whether there is a mount now. If not, nothing else is called.
    fn is_in_use(&self) -> bool {
        true
    }

    /// Makes the mount write out all data that it still holds.
    async fn flush_all(&self) -> io::Result<()>;

    /// For each path in turn, makes the mount write out what it holds of that node, and then read
    /// its attributes again. No path leads through a symlink, and a missing one is not an error.
    async fn revalidate(&self, paths: Vec<WorkspacePath>) -> io::Result<()>;
}

fn failed(cause: io::Error) -> Error {
    let timed_out = cause.kind() == io::ErrorKind::TimedOut;
    let kind = if timed_out { ErrorKind::TimedOut } else { ErrorKind::Io };
    Error::new(kind, format!("cannot get the mount's latest writes: {cause}"))
}

impl Workspace {
    /// Sets the cache to keep coherent while this workspace is loaded.
    pub fn set_kernel_cache(&self, cache: Option<Arc<dyn KernelCache>>) {
        *self.0.kernel.write() = cache;
    }

    pub(super) fn kernel(&self) -> Option<Arc<dyn KernelCache>> {
        self.0.kernel.read().clone().filter(|cache| cache.is_in_use())
    }

    /// Imports all that programs have written in the workspace's mounts and live directories.
    #[crate::boxed]
    pub async fn flush_all(&self) -> Result<()> {
        if let Some(cache) = self.kernel() {
            cache.flush_all().await.map_err(failed)?;
        }
        match self.live() {
            Some(live) => live.catch_up(None).await,
            None => Ok(()),
        }
    }

    /// Like [`Self::flush_all`], for one file.
    pub(crate) async fn flush(&self, path: &WorkspacePath, last: LastSymlink) -> Result<()> {
        self.catch_up(&[path]).await?;
        let Some(cache) = self.kernel() else { return Ok(()) };
        let state = self.state()?;
        let view = self.visible(&state);
        match view.with_listings(|| view.walk(path, last)).await? {
            Walk::Found(ino, _) => cache.revalidate(Vec::from_iter(view.path(ino))).await,
            Walk::Missing(..) => Ok(()),
        }
        .map_err(failed)
    }

    /// Makes a change that does not come from the mount, and returns once the mount shows it.
    pub(crate) async fn change<T>(
        &self,
        operation: impl FnMut(&mut Mutation<'_>) -> TreeResult<T>,
    ) -> Result<T> {
        let (value, touched) = self.mutate(None, operation).await?;
        self.revalidate_nodes(touched).await;
        Ok(value)
    }

    /// Like [`Self::change`], for a caller that holds a guard.
    pub(crate) async fn change_guarded<T>(
        &self,
        mut operation: impl FnMut(&mut Mutation<'_>) -> TreeResult<T>,
    ) -> Result<T> {
        let (value, touched) = self.mutate_guarded(None, &mut operation).await?;
        self.revalidate_nodes(touched).await;
        Ok(value)
    }

    /// Revalidates the paths of the `touched` nodes. See [`Self::revalidate_paths`].
    async fn revalidate_nodes(&self, touched: Vec<Ino>) {
        self.revalidate_paths(|| {
            let state = self.0.state.read().clone();
            let paths = touched.into_iter().filter_map(|ino| state.live().path(ino));
            BTreeSet::from_iter(paths).into_iter().collect()
        })
        .await
    }

    /// Waits until the mount shows `paths` as they are, and the live directories are up to date. In
    /// `paths`, each directory must come before its entries.
    pub(crate) async fn revalidate_paths(&self, paths: impl FnOnce() -> Vec<WorkspacePath>) {
        if let Some(live) = self.live() {
            live.update().await;
        }
        let Some(cache) = self.kernel() else { return };
        let paths = paths();
        // This runs in a task of its own, so that a cancelled caller leaves no stale cache.
        if let Ok(Err(cause)) = tokio::spawn(async move { cache.revalidate(paths).await }).await {
            tracing::warn!("the mount may show old attributes until a file is opened: {cause}");
        }
    }
}
