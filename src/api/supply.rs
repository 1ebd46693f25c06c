//! How the daemon reaches a process that supplies a source.
//!
//! The process listens on a socket among the home's runtime files. An empty file with the socket's
//! name, in the source's folder, registers it for that source. The daemon sends one
//! [`SupplyRequest`] on each connection, and gets [`SupplyFrame`]s back.

use std::{cmp::Reverse, fs, io, path::Path, time::Duration};

use sandfs_sources::{SuppliedSpec, SupplierCall, SupplierReply};
use serde::{Deserialize, Serialize};

/// How the name of a supplier's socket begins. The number is the version of these messages.
pub(crate) const SOCKET_PREFIX: &str = "supplier-1-";
/// How often a supplier says that it is still working on a call.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub(crate) struct SupplyRequest {
    pub spec: SuppliedSpec,
    pub call: SupplierCall,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum SupplyFrame {
    Working,
    Reply(SupplierReply),
    Failed(FailureKind, String),
}

/// The kinds of error that a supplied source tells apart.
#[derive(Serialize, Deserialize)]
pub(crate) enum FailureKind {
    NotFound,
    Changed,
    Denied,
    TimedOut,
    Other,
}

impl From<io::ErrorKind> for FailureKind {
    fn from(kind: io::ErrorKind) -> Self {
        match kind {
            io::ErrorKind::NotFound => Self::NotFound,
            io::ErrorKind::AlreadyExists => Self::Changed,
            io::ErrorKind::PermissionDenied => Self::Denied,
            io::ErrorKind::TimedOut => Self::TimedOut,
            _ => Self::Other,
        }
    }
}

impl From<FailureKind> for io::ErrorKind {
    fn from(kind: FailureKind) -> Self {
        match kind {
            FailureKind::NotFound => Self::NotFound,
            FailureKind::Changed => Self::AlreadyExists,
            FailureKind::Denied => Self::PermissionDenied,
            FailureKind::TimedOut => Self::TimedOut,
            FailureKind::Other => Self::Other,
        }
    }
}

/// Returns the names in `dir` that are those of suppliers' sockets, the newest first.
pub(crate) fn suppliers(dir: &Path) -> Vec<String> {
    let named = fs::read_dir(dir).into_iter().flatten().flatten().filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let is_supplier = name.starts_with(SOCKET_PREFIX);
        is_supplier.then(|| (Reverse(entry.metadata().and_then(|it| it.modified()).ok()), name))
    });
    let mut found = Vec::from_iter(named);
    found.sort();
    found.into_iter().map(|(_, name)| name).collect()
}
