//! Requests that begin and end the NFS shares of saved workspaces.

use sandfs_core::Result;
use sandfs_nfs::OVERVIEW;

use crate::{
    api::*,
    host::{Session, saved::SavedStore, shares::Shares},
    mount::live::venv,
};

/// Returns the id of a workspace's share, or with no name that of the share `/`.
fn share_id(saved: &SavedStore, name: Option<&str>) -> Result<u64> {
    name.map_or(Ok(OVERVIEW), |name| Ok(saved.info(name)?.id))
}

/// Frees the removed files that an NFS client still had open when it went away.
async fn release_open_files(saved: &SavedStore, name: &str) {
    let release =
        async { saved.workspace(&WorkspaceRef::parse(name)).await?.nodes().release_all().await };
    if let Err(error) = release.await {
        tracing::warn!("cannot free the open files of {name}: {error}");
    }
}

/// Like [`release_open_files`], if no mount is left that could have them open.
async fn release_if_unmounted(shares: &Shares, saved: &SavedStore, name: &str) {
    let Ok(info) = saved.info(name) else { return };
    // The mounts of other machines are not in this machine's table.
    let is_local = shares.note(info.id).is_ok_and(|note| note.endpoints.listen.is_none());
    if is_local && shares.mounts(Some(name)).is_empty() {
        release_open_files(saved, name).await;
    }
}

impl Handles<Export> for Session {
    async fn handle(&mut self, Export { name, mut offer, for_mount }: Export) -> Result<Share> {
        let host = &self.host;
        let saved = host.saved()?;
        let reference = name.as_deref().map(WorkspaceRef::parse);
        if let Some(snapshot) = reference.as_ref().filter(|reference| reference.is_snapshot()) {
            saved.ensure_snapshot_fork(snapshot).await?;
            offer.options.read_only = true;
        }
        let id = share_id(saved, name.as_deref())?;
        if offer.options.read_only {
            host.shares.flush(name.as_deref()).await?;
        }
        if for_mount && let Some(reference) = &reference {
            venv::relocate(&host.sandboxes.live, &saved.mountable(reference).await?).await;
        }
        host.shares.export(id, name, offer, for_mount).await
    }
}

impl Handles<Unexport> for Session {
    async fn handle(&mut self, Unexport { name }: Unexport) -> Result<()> {
        let saved = self.host.saved()?;
        let shares = &self.host.shares;
        let reference = WorkspaceRef::parse(&name);
        if reference.is_snapshot() {
            return saved.delete_internal_forks(|other| *other == reference).await.map(drop);
        }
        let id = saved.info(&name)?.id;
        // A share whose note is damaged is not served, but the note must still be removed.
        if shares.options(id).is_none() && shares.note(id).is_ok() {
            return Ok(());
        }
        shares.flush(Some(&name)).await?;
        shares.end(id).await?;
        release_open_files(saved, &name).await;
        saved.store.sync().await
    }
}

impl Handles<Revoke> for Session {
    async fn handle(&mut self, Revoke { name, ticket }: Revoke) -> Result<bool> {
        let id = share_id(self.host.saved()?, name.as_deref())?;
        self.host.shares.server()?.revoke_ticket(id, &ticket)
    }
}

impl Handles<MountsChanged> for Session {
    async fn handle(&mut self, MountsChanged { names }: MountsChanged) -> Result<()> {
        let saved = self.host.saved()?;
        let shares = &self.host.shares;
        for name in names {
            release_if_unmounted(shares, saved, &name).await;
        }
        shares.revalidate_overviews().await;
        saved.store.sync().await
    }
}
