//! ONC RPC (RFC 5531): who calls which procedure, and the head of the reply.

use std::{net::IpAddr, sync::Arc};

use bytes::Bytes;
use sandfs_core::Owner;

use crate::{
    Admission, Server, ShareOptions, mount, nfs3, portmap,
    wire::{Garbage, Reader, Reply},
};

const CALL: u32 = 0;
const REPLY: u32 = 1;
const VERSION: u32 = 2;
const AUTH_NONE: u32 = 0;
pub(crate) const AUTH_SYS: u32 = 1;
const MAX_AUTH: usize = 400;
const MAX_GROUPS: usize = 16;
/// The user -2, as whom the Client for NFS calls by default.
const WINDOWS_ANONYMOUS: u32 = u32::MAX - 1;

/// Why a call is not carried out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Refusal {
    RpcVersion,
    Credentials,
    Program,
    /// The program has this version alone.
    ProgramVersion(u32),
    Procedure,
    Arguments,
}

impl From<Garbage> for Refusal {
    fn from(_: Garbage) -> Self {
        Self::Arguments
    }
}

/// The user that a call claims to come from.
#[derive(Clone, Copy)]
pub(crate) struct Caller {
    pub uid: u32,
    pub gid: u32,
    /// Unused places repeat `gid`.
    groups: [u32; MAX_GROUPS],
    /// Whether it sent a user with an empty machine name, as macOS does. Linux and libnfs send one.
    pub lacks_machine_name: bool,
}

impl Caller {
    fn decode(flavor: u32, mut body: Reader<'_>, owner: Owner) -> Result<Self, Garbage> {
        let (mut uid, mut gid, mut count) = (owner.uid, owner.gid, 0);
        let mut lacks_machine_name = false;
        match flavor {
            // Whoever was let in could as well have claimed to be the owner.
            AUTH_NONE => {}
            AUTH_SYS => {
                let _stamp = body.u32()?;
                lacks_machine_name = body.opaque(255)?.is_empty();
                (uid, gid, count) = (body.u32()?, body.u32()?, body.u32()? as usize);
            }
            _ => return Err(Garbage),
        }
        let mut groups = [gid; MAX_GROUPS];
        for group in groups.get_mut(..count).ok_or(Garbage)? {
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
    pub door: Admission,
    pub address: IpAddr,
}

/// One call, up to its arguments.
pub(crate) struct Call<'a> {
    pub server: &'a Server,
    pub origin: Origin,
    pub xid: u32,
    pub procedure: u32,
    pub caller: Caller,
    pub args: Reader<'a>,
}

impl Call<'_> {
    /// The user that a call counts as, if its mount came in with a ticket.
    ///
    /// The user numbers of another machine mean nothing here, so the holder of a ticket counts as
    /// the owner. Root stays root. The claimed user also stands if the share is meant for several
    /// users, or if the client is this machine's kernel, whose mount every local user can reach.
    pub fn ticket_holder(&self, options: ShareOptions) -> Caller {
        let is_local_user = if cfg!(target_os = "linux") {
            // A Windows guest reaches the loopback port through QEMU's user network.
            self.origin.door != Admission::Tickets && self.caller.uid != WINDOWS_ANONYMOUS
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

/// The head of a reply that succeeds.
pub(crate) fn accepted(xid: u32) -> Reply {
    let mut reply = Reply { head: Vec::with_capacity(320), payload: Bytes::new() };
    reply.u32(xid).u32(REPLY).u32(0).u32(AUTH_NONE).u32(0).u32(0);
    reply
}

pub(crate) fn refused(xid: u32, refusal: Refusal) -> Reply {
    let words: &[u32] = match refusal {
        Refusal::RpcVersion => &[1, 0, VERSION, VERSION],
        Refusal::Credentials => &[1, 1, 1],
        Refusal::Program => &[0, AUTH_NONE, 0, 1],
        Refusal::ProgramVersion(only) => &[0, AUTH_NONE, 0, 2, only, only],
        Refusal::Procedure => &[0, AUTH_NONE, 0, 3],
        Refusal::Arguments => &[0, AUTH_NONE, 0, 4],
    };
    let head = [xid, REPLY].iter().chain(words).flat_map(|word| word.to_be_bytes()).collect();
    Reply { head, payload: Bytes::new() }
}

/// The program, version, procedure, credentials and arguments.
type Parts<'a> = ([u32; 3], (u32, Reader<'a>), Reader<'a>);

fn split(mut reader: Reader<'_>) -> Result<Parts<'_>, Refusal> {
    if reader.u32()? != VERSION {
        return Err(Refusal::RpcVersion);
    }
    let address = [reader.u32()?, reader.u32()?, reader.u32()?];
    let mut auth = || Ok((reader.u32()?, Reader(reader.opaque(MAX_AUTH)?)));
    let (credentials, _verifier) = auth()
        .and_then(|credentials| Ok((credentials, auth()?)))
        .map_err(|_: Garbage| Refusal::Credentials)?;
    Ok((address, credentials, reader))
}

/// About how much memory a call holds until it is answered.
pub(crate) fn weight(record: &[u8]) -> usize {
    let answer = match split(Reader(record.get(8..).unwrap_or_default())) {
        Ok(([nfs3::PROGRAM, _, procedure], _, args)) => nfs3::answer_size(procedure, args),
        _ => None,
    };
    record.len() + answer.unwrap_or(0)
}

/// The reply to a record; `None` if it is no call, so that the stream makes no sense.
pub(crate) async fn answer(server: Arc<Server>, origin: Origin, record: Bytes) -> Option<Reply> {
    let mut reader = Reader(&record);
    let xid = reader.u32().ok()?;
    if reader.u32().ok()? != CALL {
        return None;
    }
    Some(dispatch(&server, origin, xid, reader).await.unwrap_or_else(|refusal| {
        tracing::debug!(%origin.address, ?refusal, "refused a call");
        refused(xid, refusal)
    }))
}

async fn dispatch(
    server: &Server,
    origin: Origin,
    xid: u32,
    reader: Reader<'_>,
) -> Result<Reply, Refusal> {
    let ([program, version, procedure], (flavor, credentials), args) = split(reader)?;
    let caller =
        Caller::decode(flavor, credentials, server.owner).map_err(|_| Refusal::Credentials)?;
    let call = Call { server, origin, xid, procedure, caller, args };
    match (origin.door, program) {
        (Admission::Portmap { port }, _) => portmap::serve(call, program, version, port),
        (_, nfs3::PROGRAM | mount::PROGRAM) if version != 3 => Err(Refusal::ProgramVersion(3)),
        (_, nfs3::PROGRAM) => nfs3::serve(call).await,
        (_, mount::PROGRAM) => Box::pin(mount::serve(call)).await,
        _ => Err(Refusal::Program),
    }
}
