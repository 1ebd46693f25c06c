//! Version 3 of NFS. This module decodes a call's file handle and dispatches to the procedure.

mod apple_double;
mod attrs;
mod create;
mod listing;
mod overview;
mod permissions;
mod read;
mod remove;
mod status;
mod write;

use nfsserve::nfs::nfsstat3::{NFS3_OK, NFS3ERR_ACCES, NFS3ERR_ROFS, NFS3ERR_XDEV};
use sandfs_core::{Ino, Nodes, Timestamp};

use self::{
    attrs::AttrEncoder,
    status::{Failure, Outcome},
    write::WriteArgs,
};
use crate::{
    MAX_IO, OVERVIEW, ShareOptions,
    handle::HandleCodec,
    reply_cache,
    rpc::{self, Call, Rejection},
    xdr::{GarbageArgs, Reader, Reply},
};

pub(crate) const PROGRAM: u32 = nfsserve::nfs::PROGRAM;
pub(crate) const READ: u32 = 6;
const MAX_HANDLE: usize = nfsserve::nfs::NFS3_FHSIZE as usize;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Procedure {
    GetAttr,
    SetAttr,
    Lookup,
    Access,
    ReadLink,
    Read,
    Write,
    Create,
    MkDir,
    Symlink,
    MkNod,
    Remove,
    RmDir,
    Rename,
    Link,
    ReadDir,
    ReadDirPlus,
    FsStat,
    FsInfo,
    PathConf,
    Commit,
}

impl Procedure {
    /// Returns the procedure with this number. NULL gives `None`, since it takes no file handle.
    fn from_number(number: u32) -> Option<Self> {
        use Procedure::*;
        #[rustfmt::skip]
        const ALL: [Procedure; 21] = [
            GetAttr, SetAttr, Lookup, Access, ReadLink, Read, Write, Create, MkDir, Symlink, MkNod,
            Remove, RmDir, Rename, Link, ReadDir, ReadDirPlus, FsStat, FsInfo, PathConf, Commit,
        ];
        ALL.get(number.checked_sub(1)? as usize).copied()
    }

    fn is_mutating(self) -> bool {
        use Procedure::*;
        matches!(
            self,
            SetAttr | Write | Create | MkDir | Symlink | MkNod | Remove | RmDir | Rename | Link
        )
    }

    /// Returns whether the procedure reveals no more than `stat` and `df` do about a directory that
    /// the user cannot enter. Every user of the machine comes across a mount point, and Linux turns
    /// a refusal of these procedures into ESTALE.
    fn is_stat_like(self) -> bool {
        matches!(self, Self::GetAttr | Self::FsStat | Self::FsInfo | Self::PathConf)
    }

    /// Returns how many optional attributes the procedure's failure reply has.
    fn attributes_on_failure(self) -> usize {
        match self {
            Self::GetAttr => 0,
            Self::Rename => 4,
            Self::Link => 3,
            _ if self.is_mutating() || self == Self::Commit => 2,
            _ => 1,
        }
    }
}

/// Returns the most bytes that a READ, READDIR or READDIRPLUS call allows in its reply. Other
/// procedures have small replies, and give `None`.
pub(crate) fn max_reply_size(procedure: u32, mut args: Reader<'_>) -> Option<usize> {
    let skipped = match Procedure::from_number(procedure)? {
        Procedure::Read => 8,
        Procedure::ReadDir => 16,
        Procedure::ReadDirPlus => 20,
        _ => return None,
    };
    args.opaque(MAX_HANDLE).ok()?;
    Some(Reader(args.0.get(skipped..)?).u32().ok()?.min(MAX_IO) as usize)
}

/// An NFS call in progress on a workspace: its remaining arguments, its node and its reply so far.
/// The procedures are its methods.
struct Request<'a> {
    call: Call<'a>,
    encoder: AttrEncoder,
    options: ShareOptions,
    nodes: Nodes<'a>,
    /// The node of the call's first file handle.
    ino: Ino,
    reply: &'a mut Reply,
}

/// Carries out an NFS call, or returns the cached reply if it is a retransmission.
pub(crate) async fn serve(call: Call<'_>) -> Result<Reply, Rejection> {
    let Some(procedure) = Procedure::from_number(call.procedure) else {
        return if call.procedure == 0 {
            Ok(rpc::accepted(call.xid))
        } else {
            Err(Rejection::Procedure)
        };
    };
    let mut reply = rpc::accepted(call.xid);
    let mut args = call.args;
    let handle = args.opaque(MAX_HANDLE)?;
    let (codec, ino) = match HandleCodec::decode(call.server, call.origin.admission, handle) {
        Ok(opened) => opened,
        Err(status) => return status::fail(reply, procedure, status.into()),
    };
    // A change's tag is saved with it, so that a retransmission is recognized after a restart. A
    // WRITE needs no saved tag, because writing the same bytes again does no harm.
    let is_write = procedure == Procedure::Write;
    let tag = (procedure.is_mutating() && !is_write).then(|| reply_cache::stable_tag(&call));
    let write = is_write.then(|| WriteArgs::decode(args)).transpose()?;
    let key = tag.or_else(|| Some(reply_cache::fast_tag(&call, (handle, write.as_ref()?))));
    let slot = key.map(|key| call.server.reply_cache.slot(key));
    // The future is large. Pinning it here avoids moving it into each wrapper below.
    let work = std::pin::pin!(async {
        reply.put(&NFS3_OK);
        match run(Call { args, ..call }, procedure, codec, ino, tag, write.as_ref(), &mut reply)
            .await
        {
            Ok(()) => Ok(reply),
            Err(failure) => status::fail(rpc::accepted(call.xid), procedure, failure),
        }
    });
    let Some(slot) = slot else { return work.await };
    let mut old_state = None;
    let first = async {
        let reply = work.await?;
        old_state = reply.old_state;
        Ok::<_, Rejection>(reply.head)
    };
    let head = slot.get_or_try_init(|| first).await?;
    Ok(Reply { head: head.clone(), old_state, ..Reply::default() })
}

/// Applies the share's options, and runs the procedure.
async fn run(
    mut call: Call<'_>,
    procedure: Procedure,
    codec: HandleCodec,
    ino: Ino,
    tag: Option<u64>,
    write: Option<&WriteArgs<'_>>,
    reply: &mut Reply,
) -> Outcome {
    let server = call.server;
    let options = call.server.effective_options(&codec.share, codec.route);
    if codec.route.ticket != 0 {
        call.caller = call.ticket_holder(options);
    }
    if !server.allows(&call.caller, options) && !procedure.is_stat_like() {
        return Err(NFS3ERR_ACCES.into());
    }
    let mut encoder = AttrEncoder { codec, owner: server.owner, policy_time: Timestamp::default() };
    if encoder.codec.share.id == OVERVIEW || ino == overview::LINK {
        return Box::pin(overview::serve(call, procedure, &encoder, ino, reply)).await;
    }
    if options.read_only && procedure.is_mutating() {
        return Err(NFS3ERR_ROFS.into());
    }
    let mut workspace = server.workspace(&encoder.codec.share).await?;
    encoder.policy_time = workspace.policy_time();
    let route = encoder.codec.route;
    if route.is_nocto() && route.nocto_run != server.run {
        // The earlier run may have died before it told this mount of a change.
        encoder.policy_time = encoder.policy_time.max(server.started);
    }
    if procedure.is_mutating() || procedure == Procedure::Read {
        workspace = encoder.codec.share.with_actor(&workspace, call.caller.uid);
    }
    if procedure.is_mutating() {
        reply.old_state = Some(workspace.hold_state());
    }
    let nodes = workspace.nodes().for_nfs_client(route.is_nocto());
    let nodes = tag.map_or(nodes, |tag| nodes.tagged(tag));
    let mut request = Request { call, encoder, options, nodes, ino, reply };
    let mut needs_sync = procedure.is_mutating() || procedure == Procedure::Commit;
    match procedure {
        Procedure::GetAttr => request.get_attr().await?,
        Procedure::SetAttr => request.set_attr().await?,
        Procedure::Lookup => request.lookup().await?,
        Procedure::Access => request.access().await?,
        Procedure::ReadLink => request.read_link()?,
        Procedure::Read => request.read().await?,
        Procedure::Write => needs_sync = request.write(write.ok_or(GarbageArgs)?).await?,
        Procedure::Create => request.create().await?,
        Procedure::MkDir => Box::pin(request.mkdir()).await?,
        Procedure::Symlink => Box::pin(request.symlink()).await?,
        Procedure::MkNod => Box::pin(request.mknod()).await?,
        Procedure::Remove => request.remove().await?,
        Procedure::RmDir => request.rmdir().await?,
        Procedure::Rename => Box::pin(request.rename()).await?,
        Procedure::Link => request.link().await?,
        Procedure::ReadDir => Box::pin(request.read_dir(false)).await?,
        Procedure::ReadDirPlus => Box::pin(request.read_dir(true)).await?,
        Procedure::Commit => request.commit()?,
        Procedure::FsStat | Procedure::FsInfo | Procedure::PathConf => {
            let attr = request.encoder.post_op(&request.nodes.attr(ino)?);
            read::describe_share(procedure, attr, || workspace.space(), request.reply)?;
        }
    }
    if needs_sync && options.sync {
        workspace.sync().await?;
    }
    Ok(())
}

impl Request<'_> {
    /// Decodes the next file handle in the arguments, which must belong to the same mount.
    fn second_node(&mut self) -> Result<Ino, Failure> {
        let handle = self.call.args.opaque(MAX_HANDLE)?;
        let (other, ino) =
            HandleCodec::decode(self.call.server, self.call.origin.admission, handle)?;
        let codec = &self.encoder.codec;
        let is_same = (other.share.id, other.route) == (codec.share.id, codec.route);
        if is_same { Ok(ino) } else { Err(NFS3ERR_XDEV.into()) }
    }
}
