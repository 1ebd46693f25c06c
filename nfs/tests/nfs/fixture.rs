//! The test fixture: a server with a store, saved share records, and loopback listeners.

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

/// Returns the uid of the server's owner: the current user, or 1000 in place of root, whose calls
/// would pass most checks.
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
struct MemoryBackend {
    workspaces: Mutex<HashMap<u64, Workspace>>,
    records: Mutex<HashMap<u64, ShareRecord>>,
}

#[async_trait]
impl Backend for MemoryBackend {
    async fn open(&self, id: u64) -> Result<Workspace> {
        Ok(self.workspaces.lock()[&id].clone())
    }

    fn save(&self, id: u64, record: &ShareRecord) -> Result<()> {
        self.records.lock().insert(id, record.clone());
        Ok(())
    }
}

/// A server that exports the saved workspace `w`. Its source has the files `base` and `dir/inner`,
/// which contain their own names.
pub struct Fixture {
    pub runtime: Runtime,
    pub server: Arc<Server>,
    pub address: SocketAddr,
    pub workspace: Workspace,
    backend: Arc<MemoryBackend>,
    disk: Arc<MemoryDisk>,
}

impl Fixture {
    pub fn new() -> Self {
        Self::with(ShareOptions::default())
    }

    pub fn with(options: ShareOptions) -> Self {
        let overview = ShareRecord::new(ShareOptions::default()).unwrap();
        let fixture = Self::start(MemoryDisk::default(), [(OVERVIEW, overview)].into());
        fixture.server.export(fixture.workspace.id(), "w", options).unwrap();
        fixture
    }

    fn start(disk: MemoryDisk, records: HashMap<u64, ShareRecord>) -> Self {
        let runtime = Runtime::new().unwrap();
        let disk = Arc::new(disk);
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
        let backend = Arc::new(MemoryBackend { workspaces, records: records.clone().into() });
        let owner = Owner { uid: owner(), gid: owner() };
        let server = Server::new(owner, records[&OVERVIEW].clone(), backend.clone());
        if let Some(record) = records.get(&workspace.id()) {
            server.restore(workspace.id(), "w", record.clone());
        }
        let admission = if Admission::LOCAL == Admission::Loopback {
            Admission::Loopback
        } else {
            Admission::Trusted
        };
        let address = listen(&runtime, &server, admission);
        Self { runtime, server, address, workspace, backend, disk }
    }

    /// Returns the server that would start next if this one were killed now.
    pub fn after_kill(&self) -> Self {
        Self::start(self.disk.after_crash(true), self.backend.records.lock().clone())
    }

    pub fn after_power_cut(&self) -> Self {
        Self::start(self.disk.after_crash(false), self.backend.records.lock().clone())
    }

    pub fn listen(&self, admission: Admission) -> SocketAddr {
        listen(&self.runtime, &self.server, admission)
    }

    /// Exports one more workspace, which is not saved.
    pub fn export(&self, id: u64, name: &str, source: impl Source) {
        let workspace = self.runtime.block_on(async {
            let workspace = Workspace::new();
            workspace.map("/", source).await.map(|()| workspace)
        });
        self.backend.workspaces.lock().insert(id, workspace.unwrap());
        self.server.export(id, name, ShareOptions::default()).unwrap();
    }

    pub fn connect(&self) -> Client {
        Client::connect(self.address)
    }

    /// Returns a client that has mounted `path`.
    #[track_caller]
    pub fn mount(&self, path: &str) -> Client {
        let mut client = self.connect();
        client.root = client.mnt(path).unwrap();
        client
    }

    /// Returns the paths that have changed in `w`.
    pub fn changes(&self) -> Vec<String> {
        let found = self.runtime.block_on(self.workspace.changes(&Default::default())).unwrap();
        found.changes.iter().map(|change| change.path.to_string()).collect()
    }
}

fn listen(runtime: &Runtime, server: &Arc<Server>, admission: Admission) -> SocketAddr {
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(server.clone().serve(listener, admission));
    address
}

/// A source with the single file `slow`, whose reads wait until [`Self::open`] is called.
#[derive(Clone)]
pub struct GatedSource {
    source: Arc<MemorySource>,
    is_open: watch::Sender<bool>,
    reads: Arc<AtomicUsize>,
}

impl GatedSource {
    pub const SIZE: usize = 2 << 20;

    pub fn new() -> Self {
        let source = MemorySource::new([("slow", vec![7; Self::SIZE])]).unwrap();
        Self { source: Arc::new(source), is_open: watch::Sender::new(false), reads: Arc::default() }
    }

    /// Lets all reads go on, and returns how many were waiting.
    pub fn open(&self) -> usize {
        let waiting = self.waiting();
        self.is_open.send_replace(true);
        waiting
    }

    pub fn waiting(&self) -> usize {
        self.reads.load(SeqCst)
    }
}

#[async_trait]
impl Source for GatedSource {
    fn label(&self) -> String {
        "gate".into()
    }

    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        self.source.stat(path).await
    }

    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        self.source.list(dir).await
    }

    async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)> {
        self.reads.fetch_add(1, SeqCst);
        self.is_open.subscribe().wait_for(|&is_open| is_open).await.unwrap();
        self.source.read(path, offset, len).await
    }
}
