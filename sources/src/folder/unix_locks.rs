//! Finds out whether a program has a SQLite database open, on Linux and macOS.
//!
//! SQLite holds a POSIX lock on the main file during each transaction, and in WAL mode for as long
//! as a connection lasts. Asking for that lock needs a descriptor, and closing one drops all locks
//! that this process has on the file. Open descriptors are therefore looked for first, which also
//! finds this process's own connections.

use std::{io, os::fd::AsFd, path::Path};

use rustix::{
    fs::{Mode, OFlags},
    process::{Flock, FlockOffsetType, FlockType, fcntl_getlk},
};

use super::{host, platform};

/// The bytes that SQLite locks: the pending byte, the reserved byte, and 510 shared ones.
const LOCKED_START: u64 = 1 << 30;
const LOCKED_LENGTH: u64 = 512;

pub(super) fn is_database_open(path: &Path) -> io::Result<bool> {
    if platform::has_descriptor(path)? {
        return Ok(true);
    }
    Ok(is_locked(&host::open_file(path)?.0))
}

pub(super) fn is_database_locked(path: &Path) -> bool {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::open(path, flags, Mode::empty()).is_ok_and(|file| is_locked(&file))
}

fn is_locked(file: &impl AsFd) -> bool {
    let wanted = Flock {
        start: LOCKED_START,
        length: LOCKED_LENGTH,
        pid: None,
        typ: FlockType::WriteLock,
        offset_type: FlockOffsetType::Set,
    };
    // On a disk that has no locks, SQLite holds none either.
    fcntl_getlk(file, &wanted).is_ok_and(|holder| holder.is_some())
}
