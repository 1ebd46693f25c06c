//! Requests that measure a home and free its space.

use std::{fs, path::Path};

use sandfs_core::{Collected, Result, blocking};

use crate::{
    api::*,
    host::{Host, Session},
    mount::live::reserve,
    platform::system,
};

/// Sums the allocated bytes of the entries under `top` that `counts` accepts. It does not look into
/// the folder `skipped`.
fn bytes_under(top: &Path, skipped: Option<&Path>, counts: fn(&fs::Metadata) -> bool) -> u64 {
    let mut bytes = 0;
    let mut pending = vec![top.to_owned()];
    while let Some(dir) = pending.pop() {
        for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
            let Ok(meta) = entry.metadata() else { continue };
            if counts(&meta) {
                bytes += system::allocated(&meta);
            }
            if meta.is_dir() && Some(&*entry.path()) != skipped {
                pending.push(entry.path());
            }
        }
    }
    bytes
}

fn file_bytes(path: &Path) -> u64 {
    path.metadata().map_or(0, |meta| system::allocated(&meta))
}

impl Host {
    /// Removes the repository copies and the folders of supplied sources that no workspace needs.
    pub(super) async fn remove_unused_source_folders(&self) -> Result<()> {
        let store = self.saved()?.store.clone();
        let sources = self.sources.clone();
        // The store is asked again for each folder, since a workspace may be made meanwhile.
        let is_needed = move |family| store.families().map_or(true, |all| all.contains(&family));
        blocking(move || {
            sources.opener.remove_unused_repository_copies(&is_needed);
            sources.supplied.remove_unused(&is_needed);
            Ok(())
        })
        .await
    }
}

impl Handles<MeasureHome> for Session {
    async fn handle(&mut self, _: MeasureHome) -> Result<HomeUsage> {
        let home = self.host.home().clone();
        // The size of the layers is known, which spares a walk through what may be many files.
        let (layer_dir, layer_bytes) = self.host.sandboxes.live.layers.usage().unzip();
        blocking(move || {
            let tree_bytes = |dir: &Path| bytes_under(dir, None, |_| true);
            let reserve = layer_dir.as_ref().map_or(0, |dir| file_bytes(&dir.join(reserve::NAME)));
            Ok(HomeUsage {
                store: tree_bytes(&home.store()) + tree_bytes(&home.supplied()),
                repositories: bytes_under(&home.repositories(), None, system::is_only_link),
                cache: tree_bytes(&home.cache()),
                layers: layer_bytes.unwrap_or(0),
                sandboxes: bytes_under(&home.exec_folders(), layer_dir.as_deref(), |_| true),
                tools: tree_bytes(&home.tools()),
                other: tree_bytes(&home.copies()) + file_bytes(&home.log()) + reserve,
            })
        })
        .await
    }
}

impl Handles<Collect> for Session {
    async fn handle(&mut self, Collect { drops_undo }: Collect) -> Result<Collected> {
        let saved = self.host.saved()?;
        if drops_undo {
            for info in saved.list() {
                let workspace = saved.store.workspace_by_id(info.id).await?;
                workspace.forget_steps().await?;
                workspace.forget_apply().await?;
            }
        }
        self.host.delete_abandoned_workspaces().await;
        saved.templates.delete_unused(&saved.store).await?;
        let existing = saved.store.list().iter().map(|info| info.id).collect();
        self.host.sandboxes.collect_garbage(existing).await?;
        self.host.remove_unused_source_folders().await?;
        saved.store.gc().await
    }
}

impl Handles<DropToolState> for Session {
    async fn handle(&mut self, _: DropToolState) -> Result<()> {
        // The tool state in the home belongs to the daemon.
        self.host.saved()?;
        self.host.sandboxes.collect_garbage(Vec::new()).await
    }
}
