//! The listeners that shares need beside the loopback one. Each is open while a share needs it.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    net::{IpAddr, SocketAddr, UdpSocket},
    sync::Arc,
};

use sandfs_core::{Error, ErrorKind, Result};
use sandfs_nfs::{Admission, Server};
use tokio::task::JoinSet;

use super::notes::Endpoints;
use crate::platform::{Home, cannot, into_async, listen};

const PORTMAP: u16 = 111;

pub(crate) struct Listeners {
    /// The home whose file lists the addresses. Only the daemon writes that file.
    home: Option<Home>,
    server: Arc<Server>,
    loopback: SocketAddr,
    /// What each share needs, by its id.
    wanted: HashMap<u64, Endpoints>,
    /// The tasks that serve NFS on each address. Dropping them closes the listener.
    nfs: BTreeMap<SocketAddr, JoinSet<()>>,
    /// The tasks that serve portmap on each address, with the NFS port that they announce.
    portmap: HashMap<IpAddr, (u16, JoinSet<()>)>,
}

impl Listeners {
    pub(super) fn new(home: Option<&Home>, server: &Arc<Server>, loopback: SocketAddr) -> Self {
        Self {
            home: home.cloned(),
            server: server.clone(),
            loopback,
            wanted: HashMap::new(),
            nfs: BTreeMap::new(),
            portmap: HashMap::new(),
        }
    }

    /// Opens the listeners that a share needs, and closes those that no share needs any more.
    /// Returns the endpoints with a port 0 replaced by the real port.
    pub(super) fn set(&mut self, id: u64, endpoints: Endpoints) -> Result<Endpoints> {
        if self.wanted.get(&id).copied().unwrap_or_default() == endpoints {
            return Ok(endpoints);
        }
        let opened = self.open(endpoints);
        if let Ok(endpoints) = opened {
            self.wanted.insert(id, endpoints);
        }
        self.close_unused();
        if let Some(home) = &self.home {
            let addresses = [self.loopback].into_iter().chain(self.nfs.keys().copied());
            home.set_addresses(&Vec::from_iter(addresses))?;
        }
        opened
    }

    fn close_unused(&mut self) {
        self.wanted.retain(|_, endpoints| *endpoints != Endpoints::default());
        let wanted = || self.wanted.values();
        let ip = |endpoints: &Endpoints| endpoints.listen.unwrap_or(self.loopback).ip();
        self.nfs.retain(|&address, _| wanted().any(|one| one.listen == Some(address)));
        self.portmap.retain(|&at, _| wanted().any(|one| one.portmap && ip(one) == at));
    }

    fn open(&mut self, endpoints: Endpoints) -> Result<Endpoints> {
        let listen = endpoints.listen.map(|address| self.open_nfs(address)).transpose()?;
        if endpoints.portmap {
            self.open_portmap(listen.unwrap_or(self.loopback))?;
        }
        Ok(Endpoints { listen, ..endpoints })
    }

    fn open_nfs(&mut self, wanted: SocketAddr) -> Result<SocketAddr> {
        let fits = |open: &&SocketAddr| {
            **open == wanted || (wanted.port() == 0 && wanted.ip() == open.ip())
        };
        if let Some(&address) = self.nfs.keys().find(fits) {
            return Ok(address);
        }
        let opened =
            listen(wanted).and_then(|listener| Ok((listener.local_addr()?, into_async(listener)?)));
        let (address, listener) = opened.map_err(|cause| {
            let message =
                format!("cannot listen on {wanted}: {cause}; give --listen another address");
            Error::new(ErrorKind::Busy, message)
        })?;
        let serve = self.server.clone().serve(listener, Admission::Tickets);
        self.nfs.entry(address).or_default().spawn(serve);
        Ok(address)
    }

    /// Makes port 111, at the IP address of `nfs`, announce the port of `nfs`.
    fn open_portmap(&mut self, nfs: SocketAddr) -> Result<()> {
        let address = SocketAddr::new(nfs.ip(), PORTMAP);
        let port = nfs.port();
        match self.portmap.get(&nfs.ip()) {
            Some(&(announced, _)) if announced == port => return Ok(()),
            Some((announced, _)) => {
                let message =
                    format!("portmap on {address} tells port {announced}; listen on that one");
                return Err(Error::new(ErrorKind::Busy, message));
            }
            None => {}
        }
        let bind = || {
            let udp = UdpSocket::bind(address)?;
            udp.set_nonblocking(true)?;
            Ok((into_async(listen(address)?)?, tokio::net::UdpSocket::from_std(udp)?))
        };
        let action = format!("serve portmap on {address} (see \"sandfs check\")");
        let (tcp, udp) = bind().map_err(cannot::<io::Error>(action))?;
        let mut tasks = JoinSet::new();
        tasks.spawn(self.server.clone().serve(tcp, Admission::Portmap { port }));
        tasks.spawn(self.server.clone().serve_portmap(udp, port));
        self.portmap.insert(nfs.ip(), (port, tasks));
        Ok(())
    }

    pub(super) async fn close(&mut self) {
        for tasks in self.nfs.values_mut() {
            tasks.shutdown().await;
        }
    }
}
