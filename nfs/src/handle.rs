//! File handles. A handle holds a share, a node and the mount's route, followed by a MAC over them.

use std::sync::Arc;

use nfsserve::nfs::nfsstat3;
use sandfs_core::Ino;
use siphasher::sip128::SipHasher24;

use crate::{
    Admission, Server,
    share::{Key, Share, constant_time_eq},
    xdr::{GarbageArgs, Reader},
};

/// The length of a handle without its MAC.
const FIELDS_LEN: usize = 24;
pub(crate) const HANDLE_LEN: usize = FIELDS_LEN + 16;

/// How a client mounted a share. Every handle of that mount carries the route.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Route {
    /// Whether the client mounted the share `/`.
    pub by_overview: bool,
    /// Whether the client is macOS.
    pub is_macos: bool,
    /// For a mount that trusts its cache at `open`, the [run](Server::run) of the server that it was
    /// made in. It is 0 for any other.
    pub nocto_run: u16,
    /// The number of the mount's ticket, or 0 if it used none.
    pub ticket: u32,
}

impl Route {
    pub fn is_nocto(self) -> bool {
        self.nocto_run != 0
    }
}

/// Encodes and verifies the file handles and file ids of one workspace on one route.
#[derive(Clone)]
pub(crate) struct HandleCodec {
    pub share: Arc<Share>,
    pub route: Route,
    /// The key of the share and ticket that the client mounted.
    pub key: Key,
    /// The secret of the workspace's own share. With it, unexporting the workspace also invalidates
    /// the handles that were obtained through `/`.
    salt: [u8; 16],
}

impl HandleCodec {
    /// Returns `None` if the route's ticket no longer exists.
    pub fn new(server: &Server, share: Arc<Share>, route: Route) -> Option<Self> {
        let mounted = if route.by_overview { &server.overview } else { &share };
        let mut key = mounted.record.read().key(route.ticket)?;
        // Linux shares one cache between mounts with the same fsid, whose handles must then agree.
        key.fsid ^= u64::from(route.nocto_run);
        let salt = share.record.read().plain.secret;
        Some(Self { share, route, key, salt })
    }

    pub fn encode(&self, ino: Ino) -> [u8; HANDLE_LEN] {
        let mut handle = [0; HANDLE_LEN];
        handle[..2].copy_from_slice(&self.route.nocto_run.to_be_bytes());
        handle[2] = self.route.is_macos.into();
        handle[3] = self.route.by_overview.into();
        handle[4..8].copy_from_slice(&self.route.ticket.to_be_bytes());
        handle[8..16].copy_from_slice(&self.share.id.to_be_bytes());
        handle[16..FIELDS_LEN].copy_from_slice(&ino.0.to_be_bytes());
        handle[FIELDS_LEN..].copy_from_slice(&self.salt);
        let mac = SipHasher24::new_with_key(&self.key.secret).hash(&handle);
        handle[FIELDS_LEN..].copy_from_slice(&mac.as_bytes());
        handle
    }

    /// Returns a node's `fileid`. Under `/` all workspaces have one fsid, so the top 24 bits tell
    /// them apart.
    pub fn file_id(&self, ino: Ino) -> u64 {
        if self.route.by_overview { (self.share.id << 40) ^ ino.0 } else { ino.0 }
    }

    /// Verifies that this server issued `handle` and that it is still valid, and returns its codec
    /// and node.
    pub fn decode(
        server: &Server,
        admission: Admission,
        handle: &[u8],
    ) -> Result<(Self, Ino), nfsstat3> {
        let (route, id, ino) = match decode_fields(Reader(handle)) {
            Ok(fields) if handle.len() == HANDLE_LEN => fields,
            _ => return Err(nfsstat3::NFS3ERR_BADHANDLE),
        };
        let codec = server.share(id).and_then(|share| Self::new(server, share, route));
        let is_admitted = admission == Admission::Loopback || route.ticket != 0;
        match codec {
            Some(codec) if constant_time_eq(&codec.encode(ino), handle) && is_admitted => {
                Ok((codec, ino))
            }
            _ => Err(nfsstat3::NFS3ERR_STALE),
        }
    }
}

/// Reads the route, share id and node from a handle, without checking its MAC.
fn decode_fields(mut handle: Reader<'_>) -> Result<(Route, u64, Ino), GarbageArgs> {
    let flags = handle.u32()?;
    let [_, _, is_macos, by_overview] = flags.to_be_bytes().map(|byte| byte != 0);
    let route =
        Route { by_overview, is_macos, nocto_run: (flags >> 16) as u16, ticket: handle.u32()? };
    Ok((route, handle.u64()?, Ino(handle.u64()?)))
}
