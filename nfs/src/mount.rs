//! Version 3 of the MOUNT protocol, which turns a path into a mount's first file handle.

use nfsserve::nfs::nfsstat3::{self, NFS3ERR_ACCES, NFS3ERR_IO, NFS3ERR_NOENT, NFS3ERR_NOTDIR};
use sandfs_core::{ErrorKind, Ino, Kind, Name, Timestamp};

use crate::{
    Admission, NOCTO_MARK, OVERVIEW, TICKET_MARK,
    handle::{HANDLE_LEN, HandleCodec, Route},
    rpc::{self, AUTH_SYS, Call, Rejection},
    xdr::Reply,
};

pub(crate) const PROGRAM: u32 = 100_005;
const NULL: u32 = 0;
const MNT: u32 = 1;
const DUMP: u32 = 2;
const UMNT: u32 = 3;
const UMNTALL: u32 = 4;
const EXPORT: u32 = 5;
const MAX_PATH: usize = 1024;

pub(crate) async fn serve(mut call: Call<'_>) -> Result<Reply, Rejection> {
    let mut reply = rpc::accepted(call.xid);
    match call.procedure {
        NULL | UMNTALL => {}
        UMNT => _ = call.args.opaque(MAX_PATH)?,
        DUMP => _ = reply.bool(false),
        MNT => {
            let path = call.args.opaque(MAX_PATH)?;
            match mount(&call, path).await {
                Ok(handle) => reply.u32(0).opaque(&handle).u32(1).u32(AUTH_SYS),
                // MOUNT gives these errors the numbers that NFS does.
                Err(status) => reply.put(&status),
            };
        }
        EXPORT => {
            if call.origin.admission == Admission::Loopback {
                let all = call.server.ticketless_shares(0);
                for share in all.filter(|share| call.server.allows(&call.caller, share.options())) {
                    reply.bool(true).opaque(format!("/{}", share.name).as_bytes()).bool(false);
                }
            }
            reply.bool(false);
        }
        _ => return Err(Rejection::Procedure),
    }
    Ok(reply)
}

/// Carries out MNT. The path is `/`, `/NAME` or `/NAME/a/folder`, with a ticket after the name if
/// the share needs one, and then [`NOCTO_MARK`] for such a mount.
async fn mount(call: &Call<'_>, path: &[u8]) -> Result<[u8; HANDLE_LEN], nfsstat3> {
    let server = call.server;
    let is_trusted = call.origin.admission == Admission::Loopback;
    let mut parts = path.split(|&byte| byte == b'/').filter(|part| !part.is_empty());
    let first = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let unmarked = first.strip_suffix(NOCTO_MARK);
    // Text after a second mark is ignored. It is a label for whoever reads the client's mount
    // table.
    let mut marked = unmarked.unwrap_or(&first).split(TICKET_MARK);
    let name = marked.next().unwrap_or_default();
    let ticket = marked.next();
    let share = match name {
        "" => Some(server.overview.clone()),
        name => server.share_named(name.as_bytes()),
    };
    // An untrusted client must not learn which names exist.
    let share = share.ok_or(if is_trusted { NFS3ERR_NOENT } else { NFS3ERR_ACCES })?;
    let options = share.options();
    let caller = if ticket.is_some() { call.ticket_holder(options) } else { call.caller };
    if !server.allows(&caller, options) {
        return Err(NFS3ERR_ACCES);
    }
    let ticket = match ticket {
        Some(text) => server
            .update_record(share.id, |record| {
                record.spend(text, Timestamp::now()).ok_or_else(|| ErrorKind::Denied.into())
            })
            .map_err(|_| NFS3ERR_ACCES)?,
        None if is_trusted && !options.ticket => 0,
        None => return Err(NFS3ERR_ACCES),
    };
    // Every mount by macOS has a ticket, which rules out most other clients that send no name.
    let is_macos = ticket != 0 && caller.lacks_machine_name;
    let nocto_run = if unmarked.is_some() { server.run } else { 0 };
    let route = Route { by_overview: share.id == OVERVIEW, is_macos, nocto_run, ticket };
    let codec = HandleCodec::new(server, share, route).ok_or(NFS3ERR_ACCES)?;
    let mut ino = Ino::ROOT;
    for part in parts {
        let found = async {
            let workspace = server.workspace(&codec.share).await?;
            let nodes = workspace.nodes();
            nodes.attr(nodes.lookup(ino, &Name::new(part)?).await?)
        };
        ino = match found.await {
            Ok(attr) if attr.kind == Kind::Dir => attr.ino,
            Ok(_) => return Err(NFS3ERR_NOTDIR),
            Err(error) if matches!(error.kind(), ErrorKind::Source | ErrorKind::Damaged) => {
                return Err(NFS3ERR_IO);
            }
            Err(_) => return Err(NFS3ERR_NOENT),
        };
    }
    Ok(codec.encode(ino))
}
