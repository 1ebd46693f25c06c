//! File handles: which node of which workspace, reached which way, and a MAC over all that.

use std::sync::Arc;

use nfsserve::nfs::nfsstat3;
use sandfs_core::Ino;
use siphasher::sip128::SipHasher24;

use crate::{
    Admission, Server,
    share::{Key, Share, same},
    wire::{Garbage, Reader},
};

const FIELDS: usize = 24;
pub(crate) const HANDLE_LEN: usize = FIELDS + 16;

/// The way by which a mount came in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Route {
    /// Whether it mounted the share `/`.
    pub by_overview: bool,
    /// Whether the client is macOS.
    pub is_macos: bool,
    /// The number of its ticket, or 0.
    pub ticket: u32,
}

/// Makes the handles and file ids of one workspace on one route.
#[derive(Clone)]
pub(crate) struct Mint {
    pub share: Arc<Share>,
    pub route: Route,
    pub key: Key,
    /// The workspace's own secret, so that its handles end with its share on every route.
    salt: [u8; 16],
}

impl Mint {
    /// `None` if the route's ticket is gone.
    pub fn new(server: &Server, share: Arc<Share>, route: Route) -> Option<Self> {
        let entrance = if route.by_overview { &server.overview } else { &share };
        let key = entrance.record.read().key(route.ticket)?;
        let salt = share.record.read().plain.secret;
        Some(Self { share, route, key, salt })
    }

    pub fn handle(&self, ino: Ino) -> [u8; HANDLE_LEN] {
        let mut handle = [0; HANDLE_LEN];
        handle[2] = self.route.is_macos.into();
        handle[3] = self.route.by_overview.into();
        handle[4..8].copy_from_slice(&self.route.ticket.to_be_bytes());
        handle[8..16].copy_from_slice(&self.share.id.to_be_bytes());
        handle[16..FIELDS].copy_from_slice(&ino.0.to_be_bytes());
        handle[FIELDS..].copy_from_slice(&self.salt);
        let mac = SipHasher24::new_with_key(&self.key.secret).hash(&handle);
        handle[FIELDS..].copy_from_slice(&mac.as_bytes());
        handle
    }

    /// Under `/`, where all workspaces have one fsid, the top 24 bits tell them apart.
    pub fn file_id(&self, ino: Ino) -> u64 {
        if self.route.by_overview { (self.share.id << 40) ^ ino.0 } else { ino.0 }
    }

    /// The node that a client's handle names, if this server gave it out and it still holds.
    pub fn open(server: &Server, door: Admission, handle: &[u8]) -> Result<(Self, Ino), nfsstat3> {
        let (route, id, ino) = match fields(Reader(handle)) {
            Ok(fields) if handle.len() == HANDLE_LEN => fields,
            _ => return Err(nfsstat3::NFS3ERR_BADHANDLE),
        };
        let share = server.share(id);
        share
            .and_then(|share| Self::new(server, share, route))
            .filter(|mint| same(&mint.handle(ino), handle))
            .filter(|_| door == Admission::Loopback || route.ticket != 0)
            .map(|mint| (mint, ino))
            .ok_or(nfsstat3::NFS3ERR_STALE)
    }
}

fn fields(mut handle: Reader<'_>) -> Result<(Route, u64, Ino), Garbage> {
    let [_, _, is_macos, by_overview] = handle.u32()?.to_be_bytes().map(|byte| byte != 0);
    let route = Route { by_overview, is_macos, ticket: handle.u32()? };
    Ok((route, handle.u64()?, Ino(handle.u64()?)))
}
