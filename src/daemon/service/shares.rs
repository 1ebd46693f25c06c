//! Requests that begin and end shares.

use sandfs_core::Result;
use sandfs_nfs::{Admission, OVERVIEW};

use super::{
    Service,
    notes::{Note, Reach},
};
use crate::daemon::{cannot, live::venv, mounts::Mount, process::helper::Chore, request::*};

impl Offer {
    /// Both offers together. An address that is asked for again keeps the port that it was given.
    fn and(self, new: Self) -> Self {
        let options = self.options.and(new.options);
        Self { options, listen: new.listen.or(self.listen), portmap: self.portmap || new.portmap }
    }
}

impl Service {
    fn share_id(&self, name: Option<&str>) -> Result<u64> {
        name.map_or(Ok(OVERVIEW), |name| Ok(self.info(name)?.id))
    }

    /// The ways into the kernel's caches of a workspace, or with no name of the share `/`.
    fn windows(&self, name: Option<&str>) -> Vec<Mount> {
        let table = self.shelf.watch.table();
        name.map_or_else(|| table.overviews().cloned().collect(), |name| table.windows(name))
    }

    /// Takes in what programs have written in a share's mounts, while it still can.
    async fn flush(&self, name: Option<&str>) -> Result<()> {
        for mount in self.windows(name) {
            let flushed = self.shelf.helpers.run(&Chore::Flush(mount.dir.into())).await;
            flushed.map_err(cannot("get the mount's latest writes"))?;
        }
        Ok(())
    }

    pub async fn export(
        &self,
        Export { name, offer: mut asked, for_mount }: Export,
    ) -> Result<Share> {
        if let Some(name) = name.as_ref().filter(|name| name.contains('@')) {
            self.provide_stand_in(name).await?;
            asked.options.read_only = true;
        }
        let id = self.share_id(name.as_deref())?;
        if asked.options.read_only {
            self.flush(name.as_deref()).await?;
        }
        if for_mount && let Some(name) = &name {
            venv::relocate(&self.runs.live, &self.mountable(name).await?).await;
        }
        let mut listeners = self.listeners.lock().await;
        let old = self.shelf.notes.get(id)?;
        let is_fresh =
            old.record.is_none() || (old.for_mount && self.windows(name.as_deref()).is_empty());
        let offer = old.offer().filter(|_| !is_fresh).unwrap_or_default().and(asked);
        let wanted = Reach { listen: offer.listen, portmap: offer.portmap };
        // The client of Windows finds the port in no other way, but an export may be for another.
        let reach = match listeners
            .want(id, Reach { portmap: wanted.portmap || cfg!(windows), ..wanted })
        {
            Err(_) if cfg!(windows) && !for_mount => listeners.want(id, wanted)?,
            reach => reach?,
        };
        self.shelf.notes.change(id, |note| {
            let is_plain = old.offer() == Some(Offer::default());
            (note.reach, note.for_mount) =
                (reach, for_mount && (is_fresh || is_plain || old.for_mount));
        })?;
        self.server.export(id, name.as_deref().unwrap_or_default(), offer.options)?;
        let elsewhere = reach.listen.filter(|_| !for_mount && asked.listen.is_some());
        let needs_ticket =
            offer.options.ticket || elsewhere.is_some() || Admission::LOCAL == Admission::Tickets;
        let ticket = needs_ticket.then(|| self.server.issue_ticket(id)).transpose()?;
        drop(listeners);
        self.show_shares().await;
        let offer = Offer { listen: reach.listen, portmap: reach.portmap, ..offer };
        Ok(Share { name, address: elsewhere.unwrap_or(self.address), offer, ticket })
    }

    pub async fn unexport(&self, Unexport { name }: Unexport) -> Result<()> {
        if name.contains('@') {
            return self.drop_stand_ins(|other| other == name).await.map(drop);
        }
        let id = self.info(&name)?.id;
        if self.server.options(id).is_none() && self.shelf.notes.get(id).is_ok() {
            return Ok(());
        }
        self.flush(Some(&name)).await?;
        self.end_share(id, || self.shelf.notes.clear(id)).await?;
        self.release_held(&name).await;
        self.shelf.store.sync().await
    }

    /// Ends a share, with `forget` as the step that makes this last.
    pub(super) async fn end_share(
        &self,
        id: u64,
        forget: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut listeners = self.listeners.lock().await;
        let name = self.shelf.store.info_by_id(id)?.name;
        self.server.unexport(id);
        if let Err(error) = forget() {
            let record = self.shelf.notes.get(id).ok().and_then(|note| note.record);
            record.into_iter().for_each(|record| self.server.restore(id, &name, record));
            return Err(error);
        }
        let _ = listeners.want(id, Reach::default());
        drop(listeners);
        self.show_shares().await;
        Ok(())
    }

    /// Why the share of a workspace is not served, if its record cannot be read.
    pub fn share_problem(&self, name: &str) -> Option<String> {
        Some(self.shelf.notes.get(self.exact_info(name).ok()?.id).err()?.to_string())
    }

    pub async fn revoke(&self, Revoke { name, ticket }: Revoke) -> Result<bool> {
        self.server.revoke_ticket(self.share_id(name.as_deref())?, &ticket)
    }

    pub async fn mounts_changed(&self, MountsChanged { names }: MountsChanged) -> Result<()> {
        for name in names {
            let Ok(info) = self.info(&name) else { continue };
            let is_remote = Note::decode(&info.note).is_none_or(|it| it.reach.listen.is_some());
            if !is_remote && self.windows(Some(&name)).is_empty() {
                self.release_held(&name).await;
            }
        }
        self.show_shares().await;
        self.shelf.store.sync().await
    }

    /// Frees the removed files that a client which has gone still had open.
    async fn release_held(&self, name: &str) {
        if let Err(error) = async { self.workspace(name).await?.nodes().release_all().await }.await
        {
            tracing::warn!("cannot free the open files of {name}: {error}");
        }
    }

    /// Has each mount of `/` forget which workspaces it has seen or missed.
    pub(super) async fn show_shares(&self) {
        let table = self.shelf.watch.table();
        let dirs: Vec<_> = table.overviews().map(|mount| mount.dir.clone().into()).collect();
        if !dirs.is_empty()
            && let Err(cause) = self.shelf.helpers.run(&Chore::Revalidate(dirs)).await
        {
            tracing::warn!("a mount of all workspaces may list old names: {cause}");
        }
    }
}
