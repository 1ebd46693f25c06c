//! Gives each workspace that has a sandbox a range of ports that no other has.

use std::{
    fs::File,
    net::{Ipv4Addr, TcpListener},
};

use crate::platform::{Home, system};

/// The ranges lie under the ports that systems give to outgoing connections.
const FIRST: u16 = 20_000;
const RANGES: u16 = 1200;
const LEN: u16 = 10;

/// Ten ports, which are reserved for as long as this exists, in all processes that use the home.
pub(super) struct Ports {
    pub first: u16,
    _lock: File,
}

impl Ports {
    /// Reserves the range that begins at `first`, whatever listens there.
    pub fn reserve(home: &Home, first: u16) -> Option<Self> {
        let dir = home.dir().join("ports");
        let lock = system::private_dirs(&dir)
            .and_then(|()| File::create(dir.join(first.to_string())))
            .ok()?;
        lock.try_lock().ok().map(|()| Self { first, _lock: lock })
    }

    /// Reserves a range on which nothing listens. The same `seed` gives the same while it is free.
    pub fn find(home: &Home, seed: &str) -> Option<Self> {
        let seed = [home.dir().as_os_str().as_encoded_bytes(), seed.as_bytes()].concat();
        let start = (crc32fast::hash(&seed) % u32::from(RANGES)) as u16;
        let is_free = |port| {
            let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).err();
            taken.is_none_or(|cause| cause.kind() != std::io::ErrorKind::AddrInUse)
        };
        let firsts = (0..RANGES).map(|step| FIRST + (start + step) % RANGES * LEN);
        firsts
            .filter(|&first| (first..first + LEN).all(is_free))
            .find_map(|first| Self::reserve(home, first))
    }
}
