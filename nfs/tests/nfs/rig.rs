//! The program around a server: a store, the saved records, and listeners on the loopback address.

use std::{
    collections::HashMap,
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use sandfs_core::{
    Name, NewMapping, Owner, Result, Source, SourceMeta, Store, StoreOptions, Workspace,
    WorkspacePath,
};
use sandfs_nfs::{Admission, Backend, OVERVIEW, Server, ShareOptions, ShareRecord};
use sandfs_sources::{MemorySource, Opener};
use tokio::{net::TcpListener, runtime::Runtime, sync::watch};

use crate::{client::Client, disk::MemoryDisk};

/// Not root, whose calls pass most checks, unless another user runs the tests.
pub fn owner() -> u32 {
    #[cfg(unix)]
    if !rustix::process::geteuid().is_root() {
        return rustix::process::geteuid().as_raw();
    }
    1000
}

/// Waits for what is bound to happen. The limit only keeps a failing test from hanging.
#[track_caller]
pub fn eventually(mut has_happened: impl FnMut() -> bool) {
    let began = Instant::now();
    while !has_happened() {
        assert!(began.elapsed() < Duration::from_secs(60), "waited in vain");
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[derive(Default)]
struct Shelf {
    workspaces: Mutex<HashMap<u64, Workspace>>,
    records: Mutex<HashMap<u64, ShareRecord>>,
}

#[async_trait]
impl Backend for Shelf {
    async fn open(&self, id: u64) -> Result<Workspace> {
        Ok(self.workspaces.lock()[&id].clone())
    }

    fn save(&self, id: u64, record: &ShareRecord) -> Result<()> {
        self.records.lock().insert(id, record.clone());
        Ok(())
    }
}

/// Serves the saved workspace `w`, whose source has `base` and `dir/inner`, with their own names
/// as content.
pub struct Rig {
    pub runtime: Runtime,
    pub server: Arc<Server>,
    pub address: SocketAddr,
    pub workspace: Workspace,
    shelf: Arc<Shelf>,
    disk: Arc<MemoryDisk>,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(ShareOptions::default())
    }

    pub fn with(options: ShareOptions) -> Self {
        let overview = ShareRecord::new(ShareOptions::default()).unwrap();
        let rig = Self::start(MemoryDisk::default(), [(OVERVIEW, overview)].into());
        rig.server.export(rig.workspace.id(), "w", options).unwrap();
        rig
    }

    fn start(disk: MemoryDisk, records: HashMap<u64, ShareRecord>) -> Self {
        let (runtime, disk) = (Runtime::new().unwrap(), Arc::new(disk));
        let options = StoreOptions { background: false, ..StoreOptions::default() };
        let store = Store::open_on(disk.clone(), Opener::default(), options).unwrap();
        let workspace = runtime.block_on(async {
            if store.list().is_empty() {
                let source = MemorySource::new([("base", "base"), ("dir/inner", "inner")])?;
                store.create("w", vec![NewMapping::new("/", source)?]).await?.sync().await?;
            }
            store.workspace("w").await
        });
        let workspace = workspace.unwrap();
        let workspaces = Mutex::new([(workspace.id(), workspace.clone())].into());
        let shelf = Arc::new(Shelf { workspaces, records: records.clone().into() });
        let owner = Owner { uid: owner(), gid: owner() };
        let server = Server::new(owner, records[&OVERVIEW].clone(), shelf.clone());
        if let Some(record) = records.get(&workspace.id()) {
            server.restore(workspace.id(), "w", record.clone());
        }
        let door = if Admission::LOCAL == Admission::Loopback {
            Admission::Loopback
        } else {
            Admission::Trusted
        };
        let address = listen(&runtime, &server, door);
        Self { runtime, server, address, workspace, shelf, disk }
    }

    /// The server that follows if this one is killed now.
    pub fn after_kill(&self) -> Self {
        Self::start(self.disk.remains(true), self.shelf.records.lock().clone())
    }

    pub fn after_power_cut(&self) -> Self {
        Self::start(self.disk.remains(false), self.shelf.records.lock().clone())
    }

    pub fn listen(&self, door: Admission) -> SocketAddr {
        listen(&self.runtime, &self.server, door)
    }

    /// Exports one more workspace, which is not saved.
    pub fn export(&self, id: u64, name: &str, source: impl Source) {
        let workspace = self.runtime.block_on(async {
            let workspace = Workspace::new();
            workspace.map("/", source).await.map(|()| workspace)
        });
        self.shelf.workspaces.lock().insert(id, workspace.unwrap());
        self.server.export(id, name, ShareOptions::default()).unwrap();
    }

    pub fn connect(&self) -> Client {
        Client::connect(self.address)
    }

    /// A client that has mounted `path`.
    #[track_caller]
    pub fn mount(&self, path: &str) -> Client {
        let mut client = self.connect();
        client.root = client.mnt(path).unwrap();
        client
    }

    /// The paths that `w` has changed.
    pub fn changes(&self) -> Vec<String> {
        let found = self.runtime.block_on(self.workspace.changes(&Default::default())).unwrap();
        found.changes.iter().map(|change| change.path.to_string()).collect()
    }
}

fn listen(runtime: &Runtime, server: &Arc<Server>, door: Admission) -> SocketAddr {
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(server.clone().serve(listener, door));
    address
}

/// A source with the one file `slow`, whose reads wait until it is opened.
#[derive(Clone)]
pub struct Gate(Arc<(MemorySource, watch::Sender<bool>, AtomicUsize)>);

impl Gate {
    pub const SIZE: usize = 2 << 20;

    pub fn new() -> Self {
        let source = MemorySource::new([("slow", vec![7; Self::SIZE])]).unwrap();
        Self(Arc::new((source, watch::Sender::new(false), AtomicUsize::new(0))))
    }

    /// Lets all reads go on, and returns how many were waiting.
    pub fn open(&self) -> usize {
        let waiting = self.waiting();
        self.0.1.send_replace(true);
        waiting
    }

    pub fn waiting(&self) -> usize {
        self.0.2.load(SeqCst)
    }
}

#[async_trait]
impl Source for Gate {
    fn label(&self) -> String {
        "gate".into()
    }

    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        self.0.0.stat(path).await
    }

    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        self.0.0.list(dir).await
    }

    async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)> {
        self.0.2.fetch_add(1, SeqCst);
        self.0.1.subscribe().wait_for(|&is_open| is_open).await.unwrap();
        self.0.0.read(path, offset, len).await
    }
}
