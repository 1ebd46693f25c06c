//! NFSv3 and MOUNT (RFC 1813) and portmap (RFC 1833) over sandfs workspaces.
//!
//! One [`Server`] offers each exported workspace as the share `/NAME`, and all of them as folders
//! of the share `/`. One TCP port carries both NFS and MOUNT.

mod busy_poll;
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
mod reply_cache;
mod rpc;
mod server;
mod share;
mod xdr;

pub use connection::{MAX_CALL_BYTES, MAX_CALLS};
pub use deprecated::*;
pub use listen::{Admission, MAX_CONNECTIONS};
pub use record::{MAX_IO, MAX_RECORD};
pub use server::{Backend, OVERVIEW, Server};
pub use share::{NOCTO_MARK, ShareOptions, ShareRecord, TICKET_LIFE, TICKET_MARK};

/// On macOS, the server ignores a chmod to this mode, so the call only makes the client revalidate
/// the node's attributes. A chmod to the client's cached mode would not do, because it could undo a
/// change made through another interface.
pub const REVALIDATE_MODE: u32 = 0o1000;
