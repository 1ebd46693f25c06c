//! NFSv3 and MOUNT (RFC 1813) and portmap (RFC 1833) over sandfs workspaces.
//!
//! One [`Server`] offers each exported workspace as the share `/NAME`, and all of them as folders
//! of the share `/`. One TCP port carries both NFS and MOUNT.

mod connection;
mod deprecated;
mod handle;
mod listen;
mod mount;
mod nfs3;
#[cfg(target_os = "linux")]
mod peer;
mod portmap;
mod record;
mod replay;
mod rpc;
mod server;
mod share;
mod vigil;
mod wire;

pub use connection::{MAX_CALL_BYTES, MAX_CALLS};
pub use deprecated::*;
pub use listen::{Admission, MAX_CONNECTIONS};
pub use record::{MAX_IO, MAX_RECORD};
pub use server::{Backend, OVERVIEW, Server};
pub use share::{ShareOptions, ShareRecord, TICKET_LIFE, TICKET_MARK};

/// On macOS, a chmod to this mode changes nothing, and so only has the client take the node's
/// attributes anew. One to the mode that it has cached could undo another door's.
pub const REVALIDATE_MODE: u32 = 0o1000;
