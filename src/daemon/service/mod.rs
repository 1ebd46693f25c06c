//! Carries out requests on a home's store and shares.

mod cache;
mod deleting;
mod landed;
mod listeners;
mod notes;
mod rename;
mod runs;
mod shares;
mod stand_ins;
mod steps;
mod usage;
mod workspaces;

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use sandfs_core::{Error, ErrorKind, Progress, Result, Store, Workspace, WorkspaceInfo};
use sandfs_nfs::{Backend, OVERVIEW, Server, ShareOptions, ShareRecord};

pub(super) use self::{cache::MountCache, listeners::serve_portmap, steps::StepStart};
use self::{deleting::DeletionLocks, listeners::Listeners, notes::Notes};
use super::{
    Home, log_failure,
    mounts::MountWatch,
    process::helper::Helpers,
    request::{Meter, ReadMeter, plain_name},
    run::{Runs, folder::await_removals},
    session::Sources,
    system,
};

pub(crate) struct Service {
    this: Weak<Self>,
    shelf: Arc<Shelf>,
    server: Arc<Server>,
    /// The loopback address.
    address: SocketAddr,
    /// Held while a share begins, changes or ends.
    listeners: tokio::sync::Mutex<Listeners>,
    sources: Sources,
    pub runs: Arc<Runs>,
    pub meters: parking_lot::Mutex<HashMap<Meter, Progress>>,
    pub deletions: DeletionLocks,
    /// Whether the serving process is ending, so that its connections end through no wish of theirs.
    is_closing: AtomicBool,
}

/// What requests and the NFS server both take workspaces from.
struct Shelf {
    store: Store,
    notes: Notes,
    watch: Arc<MountWatch>,
    helpers: Arc<Helpers>,
}

#[async_trait]
impl Backend for Shelf {
    async fn open(&self, id: u64) -> Result<Workspace> {
        let workspace = self.store.workspace_by_id(id).await?;
        workspace.set_kernel_cache(Some(Arc::new(self.cache(self.store.info_by_id(id)?.name))));
        let root = workspace.mappings()?.into_iter().find(|it| it.at.is_root());
        if let Some(folder) = root.and_then(|it| sandfs_sources::FolderSource::path_in(&it.spec?)) {
            workspace.add_alias(&folder);
        }
        Ok(workspace)
    }

    fn save(&self, id: u64, record: &ShareRecord) -> Result<()> {
        self.notes.change(id, |note| note.record = Some(record.clone()))
    }

    fn mounted_at(&self, name: &str) -> Option<Vec<u8>> {
        Some(self.watch.table().own_mount(name)?.dir.as_os_str().as_encoded_bytes().to_vec())
    }
}

impl Shelf {
    fn cache(&self, name: String) -> MountCache {
        MountCache { name, watch: self.watch.clone(), helpers: self.helpers.clone() }
    }
}

impl Service {
    /// Opens the store, and offers again every share that it had.
    pub async fn open(home: &Home, address: SocketAddr) -> Result<Arc<Self>> {
        let watch = MountWatch::new(home)?;
        let sources = Sources::new(home.clone(), watch.clone())?;
        let store = Store::open(home.store(), sources.clone())?;
        log_failure(rename::finish_interrupted(home, &store).await);
        let (notes, helpers) = (Notes::new(home, &store), Arc::new(Helpers::new(home)));
        let shelf = Arc::new(Shelf { store, notes, watch, helpers });
        let overview = match shelf.notes.get(OVERVIEW)?.record {
            Some(record) => record,
            None => {
                let record = ShareRecord::new(ShareOptions::default())?;
                shelf.save(OVERVIEW, &record).map(|()| record)?
            }
        };
        let server = Server::new(system::owner(), overview, shelf.clone());
        let mut listeners = Listeners::new(home, &server, address);
        let ids = shelf.store.list().into_iter().map(|info| (info.id, info.name));
        for (id, name) in ids.chain([(OVERVIEW, String::new())]) {
            let note = match shelf.notes.get(id) {
                Ok(note) => note,
                Err(error) => {
                    tracing::error!("{error}");
                    continue;
                }
            };
            if let Err(error) = listeners.want(id, note.reach) {
                tracing::error!("{error}");
            }
            if let Some(record) = note.record.filter(|_| id != OVERVIEW) {
                server.restore(id, &name, record);
            }
        }
        let told = server.clone();
        shelf.watch.follow(move || told.overview_changed())?;
        Ok(Arc::new_cyclic(|this| Self {
            this: this.clone(),
            shelf,
            server,
            address,
            listeners: listeners.into(),
            runs: Runs::new(sources.clone()),
            sources,
            meters: Default::default(),
            deletions: DeletionLocks::default(),
            is_closing: AtomicBool::new(false),
        }))
    }

    pub fn server(&self) -> Arc<Server> {
        self.server.clone()
    }

    /// Takes in every mount and unmount that happened before this call.
    pub fn look_at_mounts(&self) {
        self.shelf.watch.catch_up();
    }

    pub fn is_mounted(&self) -> bool {
        !self.shelf.watch.table().mounts.is_empty()
    }

    /// Returns once all is on the disk. Later writes fail.
    pub async fn close(&self) -> Result<()> {
        self.is_closing.store(true, Relaxed);
        self.listeners.lock().await.close().await;
        let closed = self.shelf.store.clone().close();
        self.runs.close();
        await_removals().await;
        closed
    }

    fn info(&self, name: &str) -> Result<WorkspaceInfo> {
        self.shelf.store.info(name).map_err(|error| {
            Error::new(ErrorKind::NotFound, format!("{error}; see \"sandfs list\""))
        })
    }

    /// Like [`Self::info`], but also takes an exact name.
    fn exact_info(&self, name: &str) -> Result<WorkspaceInfo> {
        let exact = name
            .split_once('#')
            .map(|(_, id)| id.parse().map(|id| self.shelf.store.info_by_id(id)));
        match exact {
            None => self.info(name),
            Some(Ok(Ok(info))) => Ok(info),
            Some(_) => {
                let message = format!("the workspace {} was deleted", plain_name(name));
                Err(Error::new(ErrorKind::Stale, message))
            }
        }
    }

    pub async fn workspace(&self, name: &str) -> Result<Workspace> {
        let (name, label) = name.split_once('@').map_or((name, None), |it| (it.0, Some(it.1)));
        let workspace = self.shelf.open(self.exact_info(name)?.id).await?;
        if let Some(label) = label { workspace.at(label).await } else { Ok(workspace) }
    }

    pub async fn read_meter(&self, ReadMeter { meter }: ReadMeter) -> Result<Option<(u64, u64)>> {
        Ok(self.meters.lock().get(&meter).map(Progress::get))
    }
}
