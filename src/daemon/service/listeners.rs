//! The listeners that shares asked for beside the loopback one. Each is open while one wants it.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    net::{IpAddr, SocketAddr, UdpSocket},
    sync::Arc,
};

use sandfs_core::{Error, ErrorKind, Result};
use sandfs_nfs::{Admission, Server};
use tokio::task::JoinSet;

use super::notes::Reach;
use crate::daemon::{Home, cannot, process::supervise::listen};

const PORTMAP: u16 = 111;

pub(super) struct Listeners {
    home: Home,
    server: Arc<Server>,
    loopback: SocketAddr,
    wanted: HashMap<u64, Reach>,
    nfs: BTreeMap<SocketAddr, JoinSet<()>>,
    /// With the port that each one tells.
    portmap: HashMap<IpAddr, (u16, JoinSet<()>)>,
}

fn for_tokio(listener: std::net::TcpListener) -> io::Result<tokio::net::TcpListener> {
    listener.set_nonblocking(true)?;
    tokio::net::TcpListener::from_std(listener)
}

/// Has port 111 at the address of `nfs` tell its port, for as long as the tasks last.
pub(crate) fn serve_portmap(server: &Arc<Server>, nfs: SocketAddr) -> Result<JoinSet<()>> {
    let (address, port) = (SocketAddr::new(nfs.ip(), PORTMAP), nfs.port());
    let bind = || {
        let udp = UdpSocket::bind(address)?;
        udp.set_nonblocking(true)?;
        Ok((for_tokio(listen(address)?)?, tokio::net::UdpSocket::from_std(udp)?))
    };
    let action = format!("serve portmap on {address} (see \"sandfs check\")");
    let (tcp, udp) = bind().map_err(cannot::<io::Error>(action))?;
    let mut tasks = JoinSet::new();
    tasks.spawn(server.clone().serve(tcp, Admission::Portmap { port }));
    tasks.spawn(server.clone().serve_portmap(udp, port));
    Ok(tasks)
}

impl Listeners {
    pub fn new(home: &Home, server: &Arc<Server>, loopback: SocketAddr) -> Self {
        let (wanted, nfs, portmap) = Default::default();
        Self { home: home.clone(), server: server.clone(), loopback, wanted, nfs, portmap }
    }

    /// Opens what a share wants, and closes what none wants now. Returns it with its port chosen.
    pub fn want(&mut self, id: u64, reach: Reach) -> Result<Reach> {
        if self.wanted.get(&id).copied().unwrap_or_default() == reach {
            return Ok(reach);
        }
        let opened = self.open(reach);
        if let Ok(reach) = opened {
            self.wanted.insert(id, reach);
        }
        self.wanted.retain(|_, reach| *reach != Reach::default());
        let (wanted, loopback) = (self.wanted.values(), self.loopback);
        let ip = |reach: &Reach| reach.listen.unwrap_or(loopback).ip();
        self.nfs.retain(|&address, _| wanted.clone().any(|reach| reach.listen == Some(address)));
        self.portmap.retain(|&at, _| wanted.clone().any(|reach| reach.portmap && ip(reach) == at));
        let addresses: Vec<_> = [loopback].into_iter().chain(self.nfs.keys().copied()).collect();
        self.home.set_addresses(&addresses).and(opened)
    }

    fn open(&mut self, reach: Reach) -> Result<Reach> {
        let listen = reach.listen.map(|address| self.open_nfs(address)).transpose()?;
        if reach.portmap {
            self.open_portmap(listen.unwrap_or(self.loopback))?;
        }
        Ok(Reach { listen, ..reach })
    }

    fn open_nfs(&mut self, asked: SocketAddr) -> Result<SocketAddr> {
        let fits =
            |open: &&SocketAddr| **open == asked || (asked.port(), asked.ip()) == (0, open.ip());
        if let Some(&address) = self.nfs.keys().find(fits) {
            return Ok(address);
        }
        let opened = listen(asked).and_then(|it| Ok((it.local_addr()?, for_tokio(it)?)));
        let (address, listener) = opened.map_err(|cause| {
            let message =
                format!("cannot listen on {asked}: {cause}; give --listen another address");
            Error::new(ErrorKind::Busy, message)
        })?;
        self.nfs
            .entry(address)
            .or_default()
            .spawn(self.server.clone().serve(listener, Admission::Tickets));
        Ok(address)
    }

    fn open_portmap(&mut self, nfs: SocketAddr) -> Result<()> {
        let (address, port) = (SocketAddr::new(nfs.ip(), PORTMAP), nfs.port());
        match self.portmap.get(&nfs.ip()) {
            Some(&(told, _)) if told == port => return Ok(()),
            Some((told, _)) => {
                let message = format!("portmap on {address} tells port {told}; listen on that one");
                return Err(Error::new(ErrorKind::Busy, message));
            }
            None => {}
        }
        let tasks = serve_portmap(&self.server, nfs)?;
        self.portmap.insert(nfs.ip(), (port, tasks));
        Ok(())
    }

    pub async fn close(&mut self) {
        for tasks in self.nfs.values_mut() {
            tasks.shutdown().await;
        }
    }
}
