//! One daemon for each home: its processes, its control socket, and the system's mounts of it.

mod client;
mod frame;
mod home;
mod local;
pub mod mounts;
mod pool;
pub(crate) mod process;
pub mod request;
mod service;
mod session;

use std::{fmt, io, os::unix::ffi::OsStrExt, path::Path};

use sandfs_core::{Error, ErrorKind, quote};

pub use self::{
    client::Client,
    frame::Greeting,
    home::Home,
    local::Local,
    pool::{Connection, Pool},
    process::{program, set_program},
    session::Session,
};

/// A host path, safe for a terminal.
pub(crate) fn shown(path: &Path) -> String {
    quote(path.as_os_str().as_bytes()).into_owned()
}

/// Turns a failed system call into "cannot `action`: why".
pub(crate) fn cannot<E: Into<io::Error>>(action: impl fmt::Display) -> impl FnOnce(E) -> Error {
    move |cause| {
        let cause = cause.into();
        let kind = match cause.kind() {
            io::ErrorKind::NotFound => ErrorKind::NotFound,
            io::ErrorKind::PermissionDenied => ErrorKind::Denied,
            io::ErrorKind::StorageFull => ErrorKind::NoSpace,
            io::ErrorKind::ResourceBusy | io::ErrorKind::AddrInUse => ErrorKind::Busy,
            io::ErrorKind::InvalidInput => ErrorKind::Invalid,
            _ => ErrorKind::Io,
        };
        Error::new(kind, format!("cannot {action}: {cause}"))
    }
}
