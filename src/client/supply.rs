//! Supplies the sources of saved workspaces from this process, for as long as it lives.

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use sandfs_core::{ErrorKind, Globs, Pinning, Result, WorkspacePath, boxed};
use sandfs_sources::{SuppliedSpec, Supplier};
use tokio::io::AsyncWriteExt;

use super::{Connector, WorkspaceClient};
use crate::{
    api::{
        ChangePolicy, Create, Inspect, Map, MapReadOnly, SourceName,
        supply::{self, HEARTBEAT, SOCKET_PREFIX, SupplyFrame, SupplyRequest},
    },
    host::read_only_rule,
    platform::{Home, cannot, control, frame, system},
};

/// The socket on which this process answers the daemon of one home.
pub(super) struct SupplyServer {
    home: Home,
    socket_name: String,
    /// The supplier of each source, by the source's folder.
    suppliers: Mutex<HashMap<PathBuf, Arc<dyn Supplier>>>,
}

fn is_dead(home: &Home, socket_name: &str) -> bool {
    let connected = control::connect_async_at(&home.runtime_file(socket_name));
    connected.is_err_and(|cause| control::has_no_listener(&cause))
}

/// Removes the sockets of processes that have ended. A new socket may not be listening yet.
fn remove_dead_sockets(home: &Home) {
    for name in supply::suppliers(&home.runtime_file("")) {
        let socket = home.runtime_file(&name);
        let age = socket.metadata().and_then(|it| it.modified()).ok().map(|time| time.elapsed());
        if matches!(age, Some(Ok(age)) if age > Duration::from_secs(60)) && is_dead(home, &name) {
            let _ = fs::remove_file(socket);
        }
    }
}

impl SupplyServer {
    /// Starts listening in the current runtime.
    pub fn start(home: &Home) -> Result<Arc<Self>> {
        home.prepare()?;
        remove_dead_sockets(home);
        let socket_name = format!("{SOCKET_PREFIX}{:016x}", fastrand::u64(..));
        let mut listener = control::Listener::bind(&home.runtime_file(&socket_name))
            .map_err(cannot("listen for the daemon"))?;
        let server = Arc::new(Self { home: home.clone(), socket_name, suppliers: <_>::default() });
        let this = server.clone();
        tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => drop(tokio::spawn(this.clone().answer(stream))),
                    // The process may be out of descriptors for a while.
                    Err(_) => tokio::time::sleep(HEARTBEAT / 10).await,
                }
            }
        });
        Ok(server)
    }

    /// Returns whether the socket is still there. It is gone if the home was removed.
    pub fn is_reachable(&self) -> bool {
        self.home.runtime_file(&self.socket_name).exists()
    }

    async fn answer(self: Arc<Self>, mut stream: control::Accepted) -> io::Result<()> {
        let SupplyRequest { spec, call } = frame::decode(&frame::receive_body(&mut stream).await?)?;
        let supplier = self.suppliers.lock().get(&spec.dir(&self.home.supplied())).cloned();
        let supplier = supplier.ok_or(io::ErrorKind::NotFound)?;
        let mut call = supplier.call(call);
        let outcome = loop {
            match tokio::time::timeout(HEARTBEAT, &mut call).await {
                Ok(outcome) => break outcome,
                Err(_) => stream.write_all(&frame::encode(&SupplyFrame::Working)?).await?,
            }
        };
        let failed = |cause: io::Error| {
            frame::encode(&SupplyFrame::Failed(cause.kind().into(), cause.to_string()))
        };
        let reply = outcome.and_then(|reply| frame::encode(&SupplyFrame::Reply(reply)));
        stream.write_all(&reply.or_else(failed)?).await
    }

    /// Makes this process the first that the daemon asks for a source.
    fn register(&self, spec: &SuppliedSpec, supplier: Arc<dyn Supplier>) -> io::Result<()> {
        let dir = spec.dir(&self.home.supplied());
        system::create_private_dirs(&dir)?;
        for name in supply::suppliers(&dir).iter().filter(|name| is_dead(&self.home, name)) {
            let _ = fs::remove_file(dir.join(name));
        }
        let mut suppliers = self.suppliers.lock();
        // A source's folder goes with its last workspace. Looking only now and then keeps the cost
        // of many sources linear.
        if suppliers.len().is_power_of_two() {
            suppliers.retain(|dir, _| dir.exists());
        }
        suppliers.insert(dir.clone(), supplier);
        File::create(dir.join(&self.socket_name))?.set_modified(SystemTime::now())
    }
}

/// A source that an object of this process supplies.
#[derive(Clone)]
pub struct SuppliedObject {
    /// The name by which users know it. It also tells which mapped source the object stands for.
    pub label: String,
    /// What answers its calls.
    pub supplier: Arc<dyn Supplier>,
}

impl SuppliedObject {
    fn register(&self, connector: &Connector, home: &Home, spec: &SuppliedSpec) -> Result<()> {
        let registered = connector.supply_server(home)?.register(spec, self.supplier.clone());
        registered.map_err(cannot(format!("supply {}", self.label)))
    }

    /// Supplies a new source, and returns the name by which a request maps it. If that request
    /// fails, garbage collection removes the source's folder.
    fn register_new(&self, connector: &Connector, home: &Home) -> Result<SourceName> {
        let spec = SuppliedSpec::new(self.label.clone());
        self.register(connector, home, &spec)?;
        Ok(SourceName::Saved(spec.encode().ok_or(ErrorKind::Invalid)?))
    }

    /// Supplies the source that the workspace `name` has at `at`, if that has this label. Returns
    /// whether it has.
    async fn take_over(
        &self,
        connector: &Connector,
        home: &Home,
        name: String,
        at: &WorkspacePath,
    ) -> Result<bool> {
        let mappings = connector.pool(home).request(Inspect { name }).await?.mappings;
        let spec = mappings.into_iter().find(|it| it.at == *at).and_then(|it| it.spec);
        match spec.as_ref().and_then(SuppliedSpec::decode) {
            Some(spec) if spec.label() == self.label => {
                self.register(connector, home, &spec).map(|()| true)
            }
            _ => Ok(false),
        }
    }

    /// Creates the saved workspace `name` with this source at its root. If that workspace exists
    /// and has such a source, this process supplies it from now on.
    #[boxed]
    pub async fn create(&self, connector: &Connector, home: &Home, name: String) -> Result<()> {
        let root = WorkspacePath::root();
        match self.take_over(connector, home, name.clone(), &root).await {
            Ok(true) => return Ok(()),
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let sources = vec![(root.clone(), self.register_new(connector, home)?)];
        let create = Create { name: name.clone(), sources, pinning: None, reuse: false };
        match connector.pool(home).request(create).await {
            // Another process may have made it meanwhile.
            Err(error)
                if error.kind() != ErrorKind::Exists
                    || !self.take_over(connector, home, name, &root).await? =>
            {
                Err(error)
            }
            _ => Ok(()),
        }
    }
}

impl WorkspaceClient {
    /// Maps a source that this process supplies into a saved workspace. If the workspace has such a
    /// source at `at` already, this process supplies that one from now on.
    #[boxed]
    pub async fn supply(
        &self,
        at: WorkspacePath,
        object: SuppliedObject,
        read_only: bool,
    ) -> Result<()> {
        let home = self.as_saved().ok_or(ErrorKind::Invalid)?.home();
        if object.take_over(&self.connector, home, self.request_name(), &at).await? {
            if read_only {
                let add = Globs { read_only: vec![read_only_rule(&at)], ..Globs::default() };
                let lift = Globs::default();
                self.request(|name| ChangePolicy { name, clears: false, lift, add }).await?;
            }
            return Ok(());
        }
        let sources = vec![(at, object.register_new(&self.connector, home)?)];
        let map = |name| Map { name, sources, pinning: Pinning::OnWrite };
        if read_only {
            self.request(|name| MapReadOnly { request: map(name) }).await
        } else {
            self.request(map).await
        }
    }
}
