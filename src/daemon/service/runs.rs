//! What running a command needs of a home's workspaces and shares.

use std::{path::PathBuf, sync::Arc};

use sandfs_core::{Result, Workspace};
use sandfs_nfs::{Backend, ShareOptions};

use super::Service;
use crate::daemon::run::is_anchor;

impl Service {
    /// Takes back what the commands of an earlier serving process wrote, as each of them ends.
    pub async fn resume_runs(self: &Arc<Self>) {
        if let Err(error) =
            self.drop_stand_ins(|name| is_anchor(name) && !self.runs.has_run_for(name)).await
        {
            tracing::warn!("{error}");
        }
        self.runs.sweep(Some(self));
        // So that the first request sees them, unless they take long or fail.
        for _ in (0..500).take_while(|_| self.runs.has_orphans()) {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    }

    /// Whether a command runs in a workspace, or has changes that are not taken back yet.
    pub(super) fn has_run(&self, name: &str) -> bool {
        let prefix = format!("{name}@.");
        self.shelf.store.list().iter().any(|info| info.name.starts_with(&prefix))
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
