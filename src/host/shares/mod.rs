//! The table of a host's NFS shares, with the server and the listeners that serve them.

mod catalog;
mod listeners;
mod notes;

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, OnceLock},
};

use sandfs_core::{Error, ErrorKind, Result, Store, Workspace, blocking};
use sandfs_nfs::{Admission, Backend, OVERVIEW, Server, ShareOptions, ShareRecord};
use tokio::sync::{Mutex, MutexGuard, OnceCell};

pub(crate) use self::notes::ShareNote;
use self::{
    catalog::{Catalog, Entries},
    listeners::Listeners,
    notes::{Endpoints, SavedNotes},
};
use crate::{
    api::{ExportOptions, Share},
    mount::nfs::{
        FollowedFiles, Mount, MountWatch, guard_port,
        helper::{HelperRequest, Helpers},
    },
    platform::{Home, cannot, into_async, listen, system},
};

pub(super) struct Shares {
    catalog: Arc<Catalog>,
    /// The daemon has it from the start. An in-process host gets it at its first export.
    serving: OnceCell<Serving>,
    /// The server's loopback address, by which the table of mounts tells which mounts are its own.
    address: Arc<OnceLock<SocketAddr>>,
}

struct Serving {
    server: Arc<Server>,
    loopback: SocketAddr,
    /// Locked while a share begins, changes or ends.
    listeners: Mutex<Listeners>,
}

fn catalog(home: &Home, entries: Entries, watch: Arc<MountWatch>) -> Arc<Catalog> {
    let helpers = Arc::new(Helpers::new(home));
    let followed = FollowedFiles::new(watch.clone(), helpers.clone());
    Arc::new(Catalog { entries, watch, helpers, followed })
}

/// Makes the `nocto` mounts of an earlier serving process look up each name again. That process
/// may have died before it told them of a change, and its watches have gone with it.
async fn revalidate_old_mounts(catalog: Arc<Catalog>, ids: Vec<u64>) {
    for id in ids {
        let revalidate = async {
            let workspace = catalog.open(id).await?;
            workspace.revalidate_nocto_mounts(workspace.listed_dirs()?).await;
            Ok::<_, Error>(())
        };
        if let Err(error) = revalidate.await {
            tracing::warn!("a mount may show old content for up to an hour: {error}");
        }
    }
}

impl Shares {
    /// Makes the empty table of an in-process host.
    pub fn in_memory(home: &Home) -> Result<Arc<Self>> {
        let address = Arc::new(OnceLock::new());
        let known = address.clone();
        let watch = MountWatch::for_addresses(home, move || Vec::from_iter(known.get().copied()))?;
        let catalog = catalog(home, Entries::InMemory(Default::default()), watch);
        Ok(Arc::new(Self { catalog, serving: OnceCell::new(), address }))
    }

    /// Makes the daemon's table, with every share that was saved in the store. The daemon itself
    /// accepts the connections on `loopback`.
    pub fn restore(
        home: &Home,
        store: &Store,
        watch: Arc<MountWatch>,
        loopback: SocketAddr,
    ) -> Result<Arc<Self>> {
        let catalog = catalog(home, Entries::Saved(SavedNotes::new(home, store)), watch);
        let overview = match catalog.note(OVERVIEW)?.record {
            Some(record) => record,
            None => {
                let record = ShareRecord::new(ShareOptions::default())?;
                catalog.save(OVERVIEW, &record)?;
                record
            }
        };
        let server = Server::new(system::owner(), overview, catalog.clone());
        let mut listeners = Listeners::new(Some(home), &server, loopback);
        let workspaces = store.list().into_iter().map(|info| (info.id, info.name));
        let mut nocto_shares = Vec::new();
        for (id, name) in workspaces.chain([(OVERVIEW, String::new())]) {
            let note = match catalog.note(id) {
                Ok(note) => note,
                Err(error) => {
                    tracing::error!("{error}");
                    continue;
                }
            };
            if let Err(error) = listeners.set(id, note.endpoints) {
                tracing::error!("{error}");
            }
            if id != OVERVIEW
                && let Some(record) = note.record
            {
                server.restore(id, &name, record);
                nocto_shares.extend(catalog.watch.table().has_nocto_mount(&name).then_some(id));
            }
        }
        tokio::spawn(revalidate_old_mounts(catalog.clone(), nocto_shares));
        let notified = server.clone();
        catalog.watch.start(move || notified.overview_changed())?;
        let serving = OnceCell::from(Serving { server, loopback, listeners: listeners.into() });
        Ok(Arc::new(Self { catalog, serving, address: Arc::new(loopback.into()) }))
    }

    /// Starts the NFS server of an in-process host, unless it runs.
    pub async fn start(&self) -> Result<()> {
        let start = async || {
            let open = || {
                let listener = listen((Ipv4Addr::LOCALHOST, 0).into())?;
                Ok((listener.local_addr()?, into_async(listener)?))
            };
            let (loopback, listener) = open().map_err(cannot::<std::io::Error>("listen"))?;
            let overview = ShareRecord::new(ShareOptions::default())?;
            let server = Server::new(system::owner(), overview, self.catalog.clone());
            blocking(move || guard_port(loopback.port())).await?;
            let _ = self.address.set(loopback);
            self.watch().start(|| ())?;
            tokio::spawn(server.clone().serve(listener, Admission::LOCAL));
            let listeners = Listeners::new(None, &server, loopback).into();
            Ok(Serving { server, loopback, listeners })
        };
        self.serving.get_or_try_init(start).await.map(drop)
    }

    fn serving(&self) -> Result<&Serving> {
        let not_started = || Error::new(ErrorKind::Invalid, "no workspace has been exported yet");
        self.serving.get().ok_or_else(not_started)
    }

    pub fn server(&self) -> Result<&Arc<Server>> {
        Ok(&self.serving()?.server)
    }

    pub fn watch(&self) -> &Arc<MountWatch> {
        &self.catalog.watch
    }

    /// Loads the workspace of the share with this id, whether or not it is exported now.
    pub async fn open(&self, id: u64) -> Result<Workspace> {
        self.catalog.open(id).await
    }

    /// See [`Catalog::add_unsaved`].
    pub fn add_unsaved(&self, workspace: &Workspace, name: &str) -> (u64, String) {
        self.catalog.add_unsaved(workspace, name)
    }

    /// Returns the id of an in-process workspace's share, if it has one.
    pub fn id_of(&self, workspace: &Workspace) -> Option<u64> {
        self.catalog.id_of(workspace)
    }

    /// Returns the options of a share, if it is being served.
    pub fn options(&self, id: u64) -> Option<ShareOptions> {
        self.server().ok()?.options(id)
    }

    /// Returns what is kept about a share. Fails if that is damaged.
    pub fn note(&self, id: u64) -> Result<ShareNote> {
        self.catalog.note(id)
    }

    /// Keeps shares from beginning, changing or ending until the result is dropped.
    pub async fn lock(&self) -> Result<MutexGuard<'_, Listeners>> {
        Ok(self.serving()?.listeners.lock().await)
    }

    /// Returns the folders that show the share `name`, or with no name the mounts of the share `/`.
    pub fn mounts(&self, name: Option<&str>) -> Vec<Mount> {
        let table = self.watch().table();
        match name {
            Some(name) => table.distinct_mounts(name),
            None => table.overviews().cloned().collect(),
        }
    }

    /// Makes the kernel send the writes that it still holds for a share's mounts.
    pub async fn flush(&self, name: Option<&str>) -> Result<()> {
        for mount in self.mounts(name) {
            let flushed = self.catalog.helpers.run(&HelperRequest::Flush(mount.dir.into())).await;
            flushed.map_err(cannot("get the mount's latest writes"))?;
        }
        Ok(())
    }

    /// Begins a share, or adds options to one. See [`Export`](crate::api::Export).
    pub async fn export(
        &self,
        id: u64,
        name: Option<String>,
        requested: ExportOptions,
        for_mount: bool,
    ) -> Result<Share> {
        let Serving { server, loopback, .. } = self.serving()?;
        let mut listeners = self.lock().await?;
        let old = self.note(id)?;
        let is_fresh =
            old.record.is_none() || (old.for_mount && self.mounts(name.as_deref()).is_empty());
        let kept = if is_fresh { None } else { old.export_options() };
        let offer = kept.unwrap_or_default().and(requested);

        let wanted = Endpoints { listen: offer.listen, portmap: offer.portmap };
        // The client of Windows finds the port only through portmap. An export that is not for a
        // mount may be meant for another client, so it can do without.
        let with_portmap = Endpoints { portmap: wanted.portmap || cfg!(windows), ..wanted };
        let endpoints = match listeners.set(id, with_portmap) {
            Err(_) if cfg!(windows) && !for_mount => listeners.set(id, wanted)?,
            endpoints => endpoints?,
        };
        let had_no_options = old.export_options() == Some(ExportOptions::default());
        self.catalog.change_note(id, |note| {
            note.endpoints = endpoints;
            note.for_mount = for_mount && (is_fresh || had_no_options || old.for_mount);
        })?;
        server.export(id, name.as_deref().unwrap_or_default(), offer.options)?;

        let is_for_elsewhere = !for_mount && requested.listen.is_some();
        let other_address = if is_for_elsewhere { endpoints.listen } else { None };
        let needs_ticket = offer.options.ticket
            || other_address.is_some()
            || Admission::LOCAL == Admission::Tickets;
        let ticket = if needs_ticket { Some(server.issue_ticket(id)?) } else { None };
        drop(listeners);
        self.revalidate_overviews().await;
        let offer = ExportOptions { listen: endpoints.listen, portmap: endpoints.portmap, ..offer };
        Ok(Share { name, address: other_address.unwrap_or(*loopback), offer, ticket })
    }

    /// Shares new forks, given by id and name, with the options that they inherit.
    pub async fn export_forks(
        &self,
        forks: &[(u64, &str)],
        options: ShareOptions,
        for_mount: bool,
    ) -> Result<()> {
        let _lock = self.lock().await?;
        for &(id, name) in forks {
            self.catalog.change_note(id, |note| note.for_mount = for_mount)?;
            self.server()?.export(id, name, options)?;
        }
        Ok(())
    }

    /// Ends a share, and removes what is kept about it.
    pub async fn end(&self, id: u64) -> Result<()> {
        self.end_with(id, || self.catalog.forget(id)).await
    }

    /// Ends a share, and calls `persist` to make that last. If `persist` fails, the share goes on.
    pub async fn end_with(&self, id: u64, persist: impl FnOnce() -> Result<()>) -> Result<()> {
        let server = self.server()?;
        let mut listeners = self.lock().await?;
        let name = self.catalog.name(id)?;
        server.unexport(id);
        if let Err(error) = persist() {
            if let Ok(ShareNote { record: Some(record), .. }) = self.note(id) {
                server.restore(id, &name, record);
            }
            return Err(error);
        }
        let _ = listeners.set(id, Endpoints::default());
        drop(listeners);
        self.revalidate_overviews().await;
        Ok(())
    }

    /// Makes each mount of the share `/` forget which folders it has seen or missed.
    pub async fn revalidate_overviews(&self) {
        let dirs = Vec::from_iter(self.mounts(None).into_iter().map(|mount| mount.dir.into()));
        if !dirs.is_empty()
            && let Err(cause) = self.catalog.helpers.run(&HelperRequest::Revalidate(dirs)).await
        {
            tracing::warn!("a mount of all workspaces may list old names: {cause}");
        }
    }

    /// Closes the listeners on other addresses than the loopback one.
    pub async fn close_listeners(&self) {
        if let Ok(mut listeners) = self.lock().await {
            listeners.close().await;
        }
    }
}
