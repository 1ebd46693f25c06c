//! Keeps a mount's cache coherent while the workspace is also used by path.

use std::{collections::BTreeSet, io, sync::Arc};

use async_trait::async_trait;

use super::Workspace;
use crate::{
    Error, ErrorKind, Ino, Pinning, Result, WorkspacePath,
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

    /// Returns whether a mount trusts its cache when a file is opened.
    #[doc(hidden)]
    fn has_nocto_mount(&self) -> bool {
        false
    }

    /// Like [`Self::revalidate`], for those mounts alone.
    #[doc(hidden)]
    async fn revalidate_nocto(&self, _paths: Vec<WorkspacePath>) -> io::Result<()> {
        Ok(())
    }

    /// Reports that such a mount is about to cache a file that its source can change. From then on,
    /// the implementation must find out when that happens.
    #[doc(hidden)]
    fn watch(&self, _workspace: &Workspace, _file: &FollowedFile) {}
}

/// A file that follows its source. See [`KernelCache::watch`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FollowedFile {
    /// Its node.
    pub ino: Ino,
    /// Its [address](crate::Source::address) in the source.
    pub address: Vec<u8>,
    /// How many directories lie above it, up to the one that holds the source.
    pub depth: usize,
    /// The [revision](crate::Attr::revision) that the mount is given.
    pub revision: u32,
    /// Whether a program is opening it.
    pub is_opened: bool,
}

/// Runs a revalidation in a task of its own, so that a cancelled caller leaves no stale cache.
async fn to_its_end(revalidation: impl Future<Output = io::Result<()>> + Send + 'static) {
    if let Ok(Err(cause)) = tokio::spawn(revalidation).await {
        tracing::warn!("a mount may show old content for up to an hour: {cause}");
    }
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
        self.revalidate_paths(|| self.sorted_paths(touched)).await
    }

    fn sorted_paths(&self, nodes: Vec<Ino>) -> Vec<WorkspacePath> {
        let state = self.0.state.read().clone();
        let paths = nodes.into_iter().filter_map(|ino| state.live().path(ino));
        BTreeSet::from_iter(paths).into_iter().collect()
    }

    /// Waits until the mount shows `paths` as they are, and the live directories are up to date. In
    /// `paths`, each directory must come before its entries.
    pub(crate) async fn revalidate_paths(&self, paths: impl FnOnce() -> Vec<WorkspacePath>) {
        if let Some(live) = self.live() {
            live.update().await;
        }
        if self.kernel().is_some() {
            self.revalidate_mounts(paths()).await;
        }
    }

    /// Like [`Self::revalidate_paths`], for the mounts alone.
    pub(crate) async fn revalidate_mounts(&self, paths: Vec<WorkspacePath>) {
        if let Some(cache) = self.kernel() {
            to_its_end(async move { cache.revalidate(paths).await }).await;
        }
    }

    pub(super) fn nocto_cache(&self) -> Option<Arc<dyn KernelCache>> {
        self.0.kernel.read().clone().filter(|cache| cache.has_nocto_mount())
    }

    /// Waits until the mounts that trust their cache show `nodes` as they are.
    #[doc(hidden)]
    #[crate::boxed]
    pub async fn revalidate_nocto_mounts(&self, nodes: Vec<Ino>) {
        if let Some(cache) = self.nocto_cache() {
            let paths = self.sorted_paths(nodes);
            to_its_end(async move { cache.revalidate_nocto(paths).await }).await;
        }
    }

    /// Returns every directory whose entries a mount may have cached.
    #[doc(hidden)]
    pub fn listed_dirs(&self) -> Result<Vec<Ino>> {
        let state = self.state()?;
        let mut listed = Vec::new();
        let mut pending = vec![Ino::ROOT];
        while let Some(ino) = pending.pop() {
            if let Ok(dir) = state.live().dir(ino) {
                pending.extend(dir.after(0).filter(|it| it.1.is_dir).map(|it| it.1.ino));
                listed.push(ino);
            }
        }
        Ok(listed)
    }

    /// Returns whether each source is immutable, is frozen, or is a work tree whose files are
    /// frozen unless git ignores them.
    #[doc(hidden)]
    pub fn has_only_frozen_sources(&self) -> Result<bool> {
        let state = self.state()?;
        for &root in state.tree.mappings.values() {
            let found = state.index.find(root)?;
            if found.root.mutable
                && found.root.pinning != Pinning::Frozen
                && !state.index.source(&found)?.freezable().is_some_and(|it| it.is_frozen())
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
