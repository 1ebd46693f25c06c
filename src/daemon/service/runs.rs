//! What running a command needs of a home's workspaces and shares.

use std::{path::PathBuf, sync::Arc};

use sandfs_core::{Result, Timestamp, Workspace};
use sandfs_nfs::{Backend, ShareOptions};

use super::{Service, steps::recent_step};

/// The id of the sandbox, the copy directory or the step that an anchor belongs to.
pub(super) fn owner_of(anchor: &str) -> Option<&str> {
    anchor.split_once("@.")?.1.split('.').next()
}

impl Service {
    /// Attaches the copy directories and the sandboxes that an earlier serving process had.
    pub async fn resume_runs(self: &Arc<Self>) {
        let mut ids = self.runs.copies.resume(self).await;
        ids.extend(self.runs.resume(self).await);
        ids.extend(self.shelf.store.list().iter().filter_map(recent_step).map(String::from));
        let is_spare =
            |name: &str| owner_of(name).is_some_and(|owner| !ids.iter().any(|id| id == owner));
        if let Err(error) = self.drop_stand_ins(is_spare).await {
            tracing::warn!("{error}");
        }
    }

    /// The baselines that were saved for a sandbox or a copy directory, the latest last.
    pub async fn baselines(&self, id: &str) -> Result<Vec<Workspace>> {
        let mut saved = self.shelf.store.list();
        saved.retain(|info| owner_of(&info.name) == Some(id));
        saved.sort_unstable_by_key(|info| info.id);
        let mut all = Vec::new();
        for info in saved {
            all.push(self.shelf.store.workspace_by_id(info.id).await?);
        }
        Ok(all)
    }

    /// Deletes the fork that an ephemeral sandbox in a mount has worked in, if it had one.
    pub async fn drop_anchor(&self, workspace: &Workspace, id: &str) -> Result<()> {
        let anchor = format!("{}@.{id}", workspace.name().unwrap_or_default());
        if self.shelf.store.info(&anchor).is_ok() {
            self.drop_stand_ins(|name| name == anchor).await?;
        }
        Ok(())
    }

    /// Deletes a workspace that nobody was told of.
    pub fn discard(&self, id: u64) -> Result<()> {
        self.shelf.store.delete(id)
    }

    /// When the oldest of a workspace and those that it was forked from was made.
    pub fn family_created(&self, workspace: &Workspace) -> Timestamp {
        let ids = workspace.ancestors().into_iter().chain([workspace.id()]);
        ids.filter_map(|id| Some(self.shelf.store.info_by_id(id).ok()?.created))
            .min()
            .unwrap_or(Timestamp(0))
    }

    /// The saved workspace that a copy directory of `name` shows. For a snapshot that is its
    /// stand-in.
    pub async fn mountable(&self, name: &str) -> Result<Workspace> {
        if !name.contains('@') {
            return self.workspace(name).await;
        }
        self.provide_stand_in(name).await?;
        self.shelf.open(self.info(name)?.id).await
    }

    /// The workspace with this id, unless it was deleted.
    pub async fn find(&self, id: u64) -> Result<Option<Workspace>> {
        match self.shelf.store.info_by_id(id) {
            Ok(_) => self.shelf.open(id).await.map(Some),
            Err(_) => Ok(None),
        }
    }

    /// Where a workspace is mounted for writing, or where its `anchor` will be once it is shown.
    pub fn window(&self, workspace: &Workspace, anchor: Option<&String>) -> Option<PathBuf> {
        let table = self.shelf.watch.table();
        let windows = match anchor {
            Some(anchor) => table.folders(anchor),
            None => {
                self.server.options(workspace.id()).filter(|it| !it.read_only)?;
                table.windows(&workspace.name()?)
            }
        };
        windows.into_iter().find(|it| it.top.is_root()).map(|it| it.dir)
    }

    /// Makes an anchor a folder in the mounts of all workspaces.
    pub async fn show_anchor(&self, anchor: &Workspace) -> Result<()> {
        self.server.export(
            anchor.id(),
            &anchor.name().unwrap_or_default(),
            ShareOptions::default(),
        )?;
        self.show_shares().await;
        Ok(())
    }
}
