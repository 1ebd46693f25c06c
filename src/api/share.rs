//! The options and replies of the requests for NFS shares and copy directories.

use std::net::SocketAddr;

use sandfs_nfs::ShareOptions;
use serde::{Deserialize, Serialize};

/// How a share treats its clients, and where they can reach it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExportOptions {
    /// How the share treats its clients.
    pub options: ShareOptions,
    /// An address beside the loopback one, for clients with a ticket. Port 0 picks a free port.
    pub listen: Option<SocketAddr>,
    /// Whether a portmap service on port 111 tells clients the NFS port.
    pub portmap: bool,
}

impl ExportOptions {
    /// Returns these options with those of `new` added.
    pub(crate) fn and(self, new: Self) -> Self {
        let options = self.options.and(new.options);
        Self { options, listen: new.listen.or(self.listen), portmap: self.portmap || new.portmap }
    }
}

/// All that a client needs to mount a share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Share {
    /// The workspace's name, or `None` for the share `/`.
    pub name: Option<String>,
    /// The address of the NFS server.
    pub address: SocketAddr,
    /// All options that the share has now.
    pub offer: ExportOptions,
    /// The secret that admits one mount, if the share needs one.
    pub ticket: Option<String>,
}

/// How to make a copy directory.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CopyOptions {
    /// Copies the workspace whatever its size. Otherwise a very large one is refused.
    pub any_size: bool,
    /// Imports no change that is made in the directory.
    pub read_only: bool,
    /// Removes the directory once the process with this id has ended.
    pub owner: Option<u32>,
}
