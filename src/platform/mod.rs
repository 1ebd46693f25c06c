//! What every layer needs from the machine: the home folder, sockets, child processes, and the
//! system calls that differ between systems.

#[cfg_attr(unix, path = "control/unix.rs")]
#[cfg_attr(windows, path = "control/windows.rs")]
pub(crate) mod control;
pub(crate) mod exec_folder;
pub(crate) mod frame;
mod home;
mod listen;
mod program;
mod remove_tree;
#[cfg_attr(unix, path = "system/unix.rs")]
#[cfg_attr(windows, path = "system/windows.rs")]
pub(crate) mod system;
mod temporary;

use std::{fmt, io};

pub(crate) use sandfs_core::quote_path;
use sandfs_core::{Error, ErrorKind};

pub use self::{
    home::Home,
    program::{program, set_program},
};
pub(crate) use self::{
    listen::{into_async, listen},
    program::{child_error, runtime, sandfs_command, use_workers},
    remove_tree::{await_removals, remove_later, remove_tree},
    temporary::TemporaryMark,
};

/// Logs the error of work whose result nobody waits for.
pub(crate) fn log_failure<T>(outcome: Result<T, Error>) {
    if let Err(error) = outcome {
        tracing::warn!("{error}");
    }
}

/// Returns a function that turns a failed system call into the error "cannot `action`: cause".
pub(crate) fn cannot<E: Into<io::Error>>(action: impl fmt::Display) -> impl FnOnce(E) -> Error {
    move |cause| io_error(&action, cause.into())
}

fn io_error(action: &dyn fmt::Display, cause: io::Error) -> Error {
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
