//! The connections and the in-process host that the workspace clients of one process share.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use sandfs_core::{Actor, Result};
use sandfs_sources::Environment;

use super::{Pool, supply::SupplyServer};
use crate::{
    host::Host,
    platform::{Home, program},
};

/// Gives [`WorkspaceClient`](super::WorkspaceClient)s their host. It starts nothing before the
/// first request needs it.
pub struct Connector {
    actor: Actor,
    environment: Mutex<Environment>,
    host: OnceLock<Host>,
    /// One pool for each home, by its folder.
    pools: Mutex<HashMap<PathBuf, Arc<Pool>>>,
    /// One server for each home whose workspaces have a source that this process supplies.
    supply_servers: Mutex<HashMap<PathBuf, Arc<SupplyServer>>>,
}

impl Connector {
    /// `actor` is whom the audit log names, and `environment` is where sources find credentials.
    pub fn new(actor: Actor, environment: Environment) -> Arc<Self> {
        Arc::new(Self {
            actor,
            environment: Mutex::new(environment),
            host: OnceLock::new(),
            pools: Mutex::default(),
            supply_servers: Mutex::default(),
        })
    }

    /// Returns whom the audit log names.
    pub fn actor(&self) -> &Actor {
        &self.actor
    }

    pub(super) fn environment(&self) -> Environment {
        self.environment.lock().clone()
    }

    /// Makes later requests find their credentials in `environment`.
    pub fn set_environment(&self, environment: Environment) {
        *self.environment.lock() = environment.clone();
        for pool in self.pools.lock().values() {
            pool.set_environment(&environment);
        }
    }

    /// Returns the host of the in-process workspaces.
    pub fn host(&self) -> Result<&Host> {
        match self.host.get() {
            Some(host) => Ok(host),
            None => Host::new().map(|host| self.host.get_or_init(|| host)),
        }
    }

    /// Returns that host only if something has needed it so far.
    pub fn host_if_started(&self) -> Option<&Host> {
        self.host.get()
    }

    /// Returns the server that answers the daemon of `home`, and starts it on first use.
    pub(super) fn supply_server(&self, home: &Home) -> Result<Arc<SupplyServer>> {
        let mut servers = self.supply_servers.lock();
        if let Some(server) = servers.get(home.dir()).filter(|server| server.is_reachable()) {
            return Ok(server.clone());
        }
        let server = SupplyServer::start(home)?;
        servers.insert(home.dir().into(), server.clone());
        Ok(server)
    }

    /// Returns the connections to the daemon of `home`.
    pub fn pool(&self, home: &Home) -> Arc<Pool> {
        let new = || Pool::new(home.clone(), program(), self.actor.clone(), self.environment());
        self.pools.lock().entry(home.dir().into()).or_insert_with(|| Arc::new(new())).clone()
    }
}
