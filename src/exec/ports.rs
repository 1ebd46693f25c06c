//! Gives each workspace that has a sandbox a range of ports that no other has.

use std::{
    fs::File,
    net::{Ipv4Addr, TcpListener},
};

use crate::platform::{Home, system};

/// The first port of the first range. All ranges lie below the ports that systems give to outgoing
/// connections.
const FIRST_PORT: u16 = 20_000;
const RANGE_COUNT: u16 = 1200;
const RANGE_LEN: u16 = 10;

/// A range of ten ports. While this value exists, no process that uses the home reserves them
/// again.
pub(super) struct Ports {
    pub first: u16,
    _lock: File,
}

impl Ports {
    /// Reserves the range that begins at `first`, even if something listens there.
    pub fn reserve(home: &Home, first: u16) -> Option<Self> {
        let dir = home.dir().join("ports");
        let lock = system::create_private_dirs(&dir)
            .and_then(|()| File::create(dir.join(first.to_string())))
            .ok()?;
        lock.try_lock().ok().map(|()| Self { first, _lock: lock })
    }

    /// Reserves a range on which nothing listens. The same `seed` gives the same range while that
    /// is free.
    pub fn find(home: &Home, seed: &str) -> Option<Self> {
        let seed = [home.dir().as_os_str().as_encoded_bytes(), seed.as_bytes()].concat();
        let start = (crc32fast::hash(&seed) % u32::from(RANGE_COUNT)) as u16;
        let is_free = |port| {
            let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).err();
            taken.is_none_or(|cause| cause.kind() != std::io::ErrorKind::AddrInUse)
        };
        let firsts =
            (0..RANGE_COUNT).map(|offset| FIRST_PORT + (start + offset) % RANGE_COUNT * RANGE_LEN);
        firsts
            .filter(|&first| (first..first + RANGE_LEN).all(is_free))
            .find_map(|first| Self::reserve(home, first))
    }
}
