//! The hooks that keep a workspace in step with directories of real files.

use std::sync::Arc;

use async_trait::async_trait;

use super::Workspace;
use crate::{Result, WorkspacePath, boxed};

/// The host directories that show one workspace as real files.
///
/// An implementation works through a handle from [`Workspace::for_import`]. It may be called while
/// the workspace's operation lock is held, so it must not start an operation that takes that lock,
/// such as a merge or a restore.
#[async_trait]
pub trait LiveDirectories: Send + Sync + 'static {
    /// Imports what programs have written. With `paths`, it may skip that unless something changed
    /// at, above or under one of them.
    async fn catch_up(&self, paths: Option<Vec<WorkspacePath>>) -> Result<()>;

    /// Writes out the workspace's present state. The change is made already, so this cannot fail.
    async fn update(&self);

    /// Reports that the workspace has changed, even if nobody will call [`Self::update`].
    fn changed(&self);

    /// Returns those of the SQLite databases with these main files that a program has open. Each
    /// comes with the name of a directory in which it is open.
    async fn open_databases(
        &self,
        _mains: Vec<WorkspacePath>,
    ) -> Result<Vec<(WorkspacePath, String)>> {
        Ok(Vec::new())
    }
}

impl Workspace {
    /// Sets the directories to keep in step while this workspace is loaded.
    #[doc(hidden)]
    pub fn set_live_directories(&self, live: Option<Arc<dyn LiveDirectories>>) {
        *self.0.live.write() = live;
    }

    pub(super) fn live(&self) -> Option<Arc<dyn LiveDirectories>> {
        if self.is_importer() { None } else { self.0.live.read().clone() }
    }

    /// Returns whether programs may have written something that the workspace does not have yet.
    pub(crate) fn has_other_writers(&self) -> bool {
        self.kernel().is_some() || self.live().is_some()
    }

    /// Returns whether a watcher or a mount needs to see each change at once.
    #[doc(hidden)]
    pub fn is_observed(&self) -> bool {
        self.kernel().is_some() || self.0.audit_log.get().is_some_and(|it| it.lock().is_watched())
    }

    /// Imports what programs have written in live directories, if it can affect `paths`.
    pub(super) async fn catch_up(&self, paths: &[&WorkspacePath]) -> Result<()> {
        let Some(live) = self.live() else { return Ok(()) };
        let state = self.state()?;
        // A path through a symlink can lead to any change.
        let is_direct =
            |path: &&WorkspacePath| state.live().real_path(path).is_ok_and(|it| it == **path);
        let is_scoped = paths.iter().all(is_direct);
        let scope = is_scoped.then(|| paths.iter().map(|&path| path.clone()).collect());
        live.catch_up(scope).await
    }

    /// Declares that programs see this workspace's root at the host path `path`. Paths and symlinks
    /// that begin with it then lead into the workspace and its forks, for as long as they are
    /// loaded.
    #[doc(hidden)]
    pub fn add_alias(&self, path: &std::path::Path) {
        let index = self.0.state.read().index.clone();
        if let Ok(alias) = WorkspacePath::from_host(path)
            && !alias.is_root()
            && !index.aliases.read().contains(&alias)
        {
            index.aliases.write().push(alias);
        }
    }

    /// Removes an [alias](Self::add_alias) from the beginning of each path that has one.
    #[doc(hidden)]
    #[boxed]
    pub async fn unaliased(&self, mut paths: Vec<WorkspacePath>) -> Result<Vec<WorkspacePath>> {
        let state = self.state()?;
        let view = state.live();
        for path in &mut paths {
            if let Some(inside) = view.with_listings(|| view.unaliased(path)).await? {
                *path = inside;
            }
        }
        Ok(paths)
    }
}
