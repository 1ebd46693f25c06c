//! Sends [requests](crate::api) to the daemon of a home, or to a host in this process.
//!
//! [`WorkspaceClient`] is the async client of one workspace, saved or not. It is built on a
//! [`Pool`] of connections. [`Client`] is one blocking connection, for a program that needs no
//! runtime.
//!
//! ```no_run
//! use sandfs::{Home, api::List, client::Client};
//!
//! let mut client = Client::open(&Home::from_env()?, "sandfs".as_ref())?;
//! for workspace in client.request(List {})? {
//!     println!("{}", workspace.name);
//! }
//! # Ok::<(), sandfs_core::Error>(())
//! ```
//!
//! The steps that a daemon cannot do for its client are also here. Mounting needs the client's
//! sudo, and a command needs its terminal.

mod blocking;
mod connector;
mod destination;
mod files;
mod mcp;
mod mounted;
mod mounts;
mod pool;
pub mod prune;
mod sandboxes;
mod scoped_mount;
mod streams;
mod supply;
mod temporary;
mod workspace;

pub use self::{
    blocking::Client,
    connector::Connector,
    destination::{create_destination, split_destination},
    mcp::McpListener,
    mounted::Mounted,
    mounts::{delete_workspace, detach_all, detach_workspace, unexport_workspace},
    pool::{Connection, Pool},
    scoped_mount::ScopedMount,
    streams::{DiffStream, Step},
    supply::SuppliedObject,
    temporary::TemporaryName,
    workspace::{Channel, SavedWorkspace, WorkspaceClient, uncancellable},
};
