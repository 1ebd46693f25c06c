//! Opens TCP listeners.

use std::{
    io,
    net::{SocketAddr, TcpListener},
};

/// The ports to choose from. They lie below those that systems give to outgoing connections.
const PORTS: std::ops::Range<u16> = 20_000..32_000;

/// Listens on `address`. For port 0 it picks a free port that is likely to be free again after a
/// restart, which the system's own choice is not.
pub(crate) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let mut tries = if address.port() == 0 { 100 } else { 1 };
    loop {
        let port = if address.port() == 0 { fastrand::u16(PORTS) } else { address.port() };
        tries -= 1;
        match TcpListener::bind((address.ip(), port)) {
            Err(cause) if cause.kind() == io::ErrorKind::AddrInUse && tries > 0 => {}
            other => return other,
        }
    }
}

/// Registers a listener with the current tokio runtime.
pub(crate) fn into_async(listener: TcpListener) -> io::Result<tokio::net::TcpListener> {
    listener.set_nonblocking(true)?;
    tokio::net::TcpListener::from_std(listener)
}
