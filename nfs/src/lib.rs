//! NFSv3 and MOUNT (RFC 1813) and portmap (RFC 1833) over sandfs workspaces.
//!
//! One [`Server`] offers each exported workspace as the share `/NAME`, and all of them as folders
//! of the share `/`. One TCP port carries both NFS and MOUNT.

mod connection;
mod handle;
mod listen;
mod mount;
mod nfs3;
mod peer;
mod portmap;
mod record;
mod replay;
mod rpc;
mod server;
mod share;
mod wire;

pub use connection::{MAX_CALL_BYTES, MAX_CALLS};
pub use listen::{Door, MAX_CONNECTIONS};
pub use record::{MAX_IO, MAX_RECORD};
pub use server::{Backend, OVERVIEW, Server};
pub use share::{ShareOptions, ShareRecord, TICKET_LIFE, TICKET_MARK};
