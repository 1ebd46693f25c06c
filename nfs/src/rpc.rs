//! ONC RPC (RFC 5531): decodes a call's header, dispatches it, and encodes the reply's header.

use std::{net::IpAddr, sync::Arc};

use bytes::Bytes;
use sandfs_core::Owner;

use crate::{
    Admission, Server, ShareOptions, mount, nfs3, portmap,
    xdr::{GarbageArgs, Reader, Reply},
};

const CALL: u32 = 0;
const REPLY: u32 = 1;
const VERSION: u32 = 2;
const AUTH_NONE: u32 = 0;
pub(crate) const AUTH_SYS: u32 = 1;
const MAX_AUTH: usize = 400;
const MAX_GROUPS: usize = 16;
/// The uid -2, which Windows' Client for NFS sends by default.
const WINDOWS_ANONYMOUS: u32 = u32::MAX - 1;

/// Why a call is rejected at the RPC level.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rejection {
    RpcVersion,
    Credentials,
    Program,
    /// The program supports only this version.
    ProgramVersion(u32),
    Procedure,
    Arguments,
}

impl From<GarbageArgs> for Rejection {
    fn from(_: GarbageArgs) -> Self {
        Self::Arguments
    }
}

/// The user that a call claims to come from.
#[derive(Clone, Copy)]
pub(crate) struct Caller {
    pub uid: u32,
    pub gid: u32,
    /// The supplementary groups. Unused elements repeat `gid`.
    groups: [u32; MAX_GROUPS],
    /// Whether the credentials have an empty machine name, as those of macOS do. Linux and libnfs
    /// send a name.
    pub lacks_machine_name: bool,
}

impl Caller {
    fn decode(flavor: u32, mut body: Reader<'_>, owner: Owner) -> Result<Self, GarbageArgs> {
        let mut uid = owner.uid;
        let mut gid = owner.gid;
        let mut count = 0;
        let mut lacks_machine_name = false;
        match flavor {
            // The call counts as the owner's, since an admitted client can claim any uid.
            AUTH_NONE => {}
            AUTH_SYS => {
                let _stamp = body.u32()?;
                lacks_machine_name = body.opaque(255)?.is_empty();
                (uid, gid, count) = (body.u32()?, body.u32()?, body.u32()? as usize);
            }
            _ => return Err(GarbageArgs),
        }
        let mut groups = [gid; MAX_GROUPS];
        for group in groups.get_mut(..count).ok_or(GarbageArgs)? {
            *group = body.u32()?;
        }
        Ok(Self { uid, gid, groups, lacks_machine_name })
    }

    pub fn is_root(&self) -> bool {
        self.uid == 0
    }

    pub fn is_in(&self, gid: u32) -> bool {
        self.gid == gid || self.groups.contains(&gid)
    }
}

/// Where a connection comes from.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub admission: Admission,
    pub address: IpAddr,
}

/// A call whose RPC header is decoded, and whose arguments are still to be read.
pub(crate) struct Call<'a> {
    pub server: &'a Server,
    pub origin: Origin,
    pub xid: u32,
    pub procedure: u32,
    pub caller: Caller,
    pub args: Reader<'a>,
}

impl Call<'_> {
    /// Returns the user that a call counts as, if its mount used a ticket.
    ///
    /// The uids of another machine mean nothing here, so the holder of a ticket counts as the
    /// owner. Root stays root. The claimed user also stands if the share is meant for several
    /// users, or if the client is this machine's kernel, whose mount every local user can reach.
    pub fn ticket_holder(&self, options: ShareOptions) -> Caller {
        let is_local_user = if cfg!(target_os = "linux") {
            // A Windows guest reaches the loopback port through QEMU's user network.
            self.origin.admission != Admission::Tickets && self.caller.uid != WINDOWS_ANONYMOUS
        } else {
            cfg!(unix) && self.origin.address.to_canonical().is_loopback()
        };
        if is_local_user || options.allow_other || self.caller.is_root() {
            return self.caller;
        }
        let Owner { uid, gid } = self.server.owner;
        if self.caller.uid == uid { self.caller } else { Caller { uid, gid, ..self.caller } }
    }
}

/// Starts a reply with the header of a successful call.
pub(crate) fn accepted(xid: u32) -> Reply {
    let mut reply = Reply { head: Vec::with_capacity(320), ..Reply::default() };
    reply.u32(xid).u32(REPLY).u32(0).u32(AUTH_NONE).u32(0).u32(0);
    reply
}

/// Returns the complete reply to a rejected call.
pub(crate) fn rejected(xid: u32, rejection: Rejection) -> Reply {
    let words: &[u32] = match rejection {
        Rejection::RpcVersion => &[1, 0, VERSION, VERSION],
        Rejection::Credentials => &[1, 1, 1],
        Rejection::Program => &[0, AUTH_NONE, 0, 1],
        Rejection::ProgramVersion(only) => &[0, AUTH_NONE, 0, 2, only, only],
        Rejection::Procedure => &[0, AUTH_NONE, 0, 3],
        Rejection::Arguments => &[0, AUTH_NONE, 0, 4],
    };
    let head = [xid, REPLY].iter().chain(words).flat_map(|word| word.to_be_bytes()).collect();
    Reply { head, ..Reply::default() }
}

/// A call's program, version and procedure; its credentials with their flavor; and its arguments.
type Parts<'a> = ([u32; 3], (u32, Reader<'a>), Reader<'a>);

/// Decodes the part of a call's header that follows the message type.
fn decode_header(mut reader: Reader<'_>) -> Result<Parts<'_>, Rejection> {
    if reader.u32()? != VERSION {
        return Err(Rejection::RpcVersion);
    }
    let address = [reader.u32()?, reader.u32()?, reader.u32()?];
    let mut auth = || Ok((reader.u32()?, Reader(reader.opaque(MAX_AUTH)?)));
    let (credentials, _verifier) = auth()
        .and_then(|credentials| Ok((credentials, auth()?)))
        .map_err(|_: GarbageArgs| Rejection::Credentials)?;
    Ok((address, credentials, reader))
}

/// Estimates the bytes of memory that a call holds until its reply is sent.
pub(crate) fn memory_cost(record: &[u8]) -> usize {
    let reply_size = match decode_header(Reader(record.get(8..).unwrap_or_default())) {
        Ok(([nfs3::PROGRAM, _, procedure], _, args)) => nfs3::max_reply_size(procedure, args),
        _ => None,
    };
    record.len() + reply_size.unwrap_or(0)
}

/// Returns whether a record is a READ or a WRITE of so many bytes that another thread should take it.
pub(crate) fn is_large_transfer(record: &[u8]) -> bool {
    const LARGE: usize = 256 << 10;
    match decode_header(Reader(record.get(8..).unwrap_or_default())) {
        Ok(([nfs3::PROGRAM, _, nfs3::READ], ..)) => memory_cost(record) >= LARGE,
        _ => record.len() >= LARGE,
    }
}

/// Carries out the call in a record and returns the reply. Returns `None` if the record is not a
/// call, in which case the rest of the stream cannot be trusted.
pub(crate) async fn serve_record(
    server: Arc<Server>,
    origin: Origin,
    record: Bytes,
) -> Option<Reply> {
    let mut reader = Reader(&record);
    let xid = reader.u32().ok()?;
    if reader.u32().ok()? != CALL {
        return None;
    }
    Some(dispatch(&server, origin, xid, reader).await.unwrap_or_else(|rejection| {
        tracing::debug!(%origin.address, ?rejection, "refused a call");
        rejected(xid, rejection)
    }))
}

async fn dispatch(
    server: &Server,
    origin: Origin,
    xid: u32,
    reader: Reader<'_>,
) -> Result<Reply, Rejection> {
    let ([program, version, procedure], (flavor, credentials), args) = decode_header(reader)?;
    let caller =
        Caller::decode(flavor, credentials, server.owner).map_err(|_| Rejection::Credentials)?;
    let call = Call { server, origin, xid, procedure, caller, args };
    match (origin.admission, program) {
        (Admission::Portmap { port }, _) => portmap::serve(call, program, version, port),
        (_, nfs3::PROGRAM | mount::PROGRAM) if version != 3 => Err(Rejection::ProgramVersion(3)),
        (_, nfs3::PROGRAM) => nfs3::serve(call).await,
        (_, mount::PROGRAM) => Box::pin(mount::serve(call)).await,
        _ => Err(Rejection::Program),
    }
}
