//! Version 3 of NFS: finds the node that a call is about, and hands it to its procedure.

mod apple_double;
mod attrs;
mod create;
mod listing;
mod overview;
mod permit;
mod read;
mod remove;
mod status;
mod write;

use nfsserve::nfs::nfsstat3::{NFS3_OK, NFS3ERR_ACCES, NFS3ERR_ROFS, NFS3ERR_XDEV};
use sandfs_core::{Ino, Nodes, Timestamp};

use self::{
    attrs::Teller,
    status::{Failure, Outcome},
};
use crate::{
    MAX_IO, OVERVIEW, ShareOptions,
    handle::Mint,
    replay,
    rpc::{self, Call, Refusal},
    wire::{Reader, Reply},
};

pub(crate) const PROGRAM: u32 = nfsserve::nfs::PROGRAM;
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
    /// `None` for NULL too, which is about no node.
    fn numbered(number: u32) -> Option<Self> {
        use Procedure::*;
        #[rustfmt::skip]
        const ALL: [Procedure; 21] = [
            GetAttr, SetAttr, Lookup, Access, ReadLink, Read, Write, Create, MkDir, Symlink, MkNod,
            Remove, RmDir, Rename, Link, ReadDir, ReadDirPlus, FsStat, FsInfo, PathConf, Commit,
        ];
        ALL.get(number.checked_sub(1)? as usize).copied()
    }

    fn changes(self) -> bool {
        use Procedure::*;
        matches!(
            self,
            SetAttr | Write | Create | MkDir | Symlink | MkNod | Remove | RmDir | Rename | Link
        )
    }

    /// Whether it tells no more than `stat` and `df` do of a closed folder. Every user of the
    /// machine meets a mount point, and Linux turns a refusal of these into ESTALE.
    fn only_describes(self) -> bool {
        matches!(self, Self::GetAttr | Self::FsStat | Self::FsInfo | Self::PathConf)
    }

    /// How many optional attributes a reply has that fails.
    fn attributes_on_failure(self) -> usize {
        match self {
            Self::GetAttr => 0,
            Self::Rename => 4,
            Self::Link => 3,
            _ if self.changes() || self == Self::Commit => 2,
            _ => 1,
        }
    }
}

/// The size that a call allows its answer, where that can be large.
pub(crate) fn answer_size(procedure: u32, mut args: Reader<'_>) -> Option<usize> {
    let skipped = match Procedure::numbered(procedure)? {
        Procedure::Read => 8,
        Procedure::ReadDir => 16,
        Procedure::ReadDirPlus => 20,
        _ => return None,
    };
    args.opaque(MAX_HANDLE).ok()?;
    Some(Reader(args.0.get(skipped..)?).u32().ok()?.min(MAX_IO) as usize)
}

/// A call about a node of a workspace, with the rest of its arguments and its reply so far.
struct Job<'a> {
    call: Call<'a>,
    teller: Teller,
    options: ShareOptions,
    nodes: Nodes<'a>,
    ino: Ino,
    reply: &'a mut Reply,
}

pub(crate) async fn serve(call: Call<'_>) -> Result<Reply, Refusal> {
    let Some(procedure) = Procedure::numbered(call.procedure) else {
        return if call.procedure == 0 {
            Ok(rpc::accepted(call.xid))
        } else {
            Err(Refusal::Procedure)
        };
    };
    let (mut reply, mut args) = (rpc::accepted(call.xid), call.args);
    let opened = Mint::open(call.server, call.origin.door, args.opaque(MAX_HANDLE)?);
    let (mint, ino) = match opened {
        Ok(opened) => opened,
        Err(status) => return status::fail(reply, procedure, status.into()),
    };
    // Writing the same bytes again after a restart does no harm, so no tag of a write is saved.
    let is_write = procedure == Procedure::Write;
    let tag = (procedure.changes() && !is_write).then(|| replay::tag(&call));
    let key = tag.or_else(|| is_write.then(|| replay::passing_tag(&call)));
    let slot = key.map(|key| call.server.replays.slot(key));
    // Pinned here, or each step below would move all of it.
    let work = std::pin::pin!(async {
        reply.put(&NFS3_OK);
        match run(Call { args, ..call }, procedure, mint, ino, tag, &mut reply).await {
            Ok(()) => Ok(reply),
            Err(failure) => status::fail(rpc::accepted(call.xid), procedure, failure),
        }
    });
    let Some(slot) = slot else { return work.await };
    let head = slot.get_or_try_init(|| async { work.await.map(|reply| reply.head) }).await?;
    Ok(Reply { head: head.clone(), ..Reply::default() })
}

async fn run(
    mut call: Call<'_>,
    procedure: Procedure,
    mint: Mint,
    ino: Ino,
    tag: Option<u64>,
    reply: &mut Reply,
) -> Outcome {
    let (server, options) = (call.server, call.server.options_on(&mint.share, mint.route));
    if mint.route.ticket != 0 {
        call.caller = call.ticket_holder(options);
    }
    if !server.serves(&call.caller, options) && !procedure.only_describes() {
        return Err(NFS3ERR_ACCES.into());
    }
    let mut teller = Teller { mint, owner: server.owner, since: Timestamp::default() };
    if teller.mint.share.id == OVERVIEW || ino == overview::LINK {
        return Box::pin(overview::serve(call, procedure, &teller, ino, reply)).await;
    }
    if options.read_only && procedure.changes() {
        return Err(NFS3ERR_ROFS.into());
    }
    let mut workspace = server.workspace(&teller.mint.share).await?;
    teller.since = workspace.policy_time();
    if procedure.changes() || procedure == Procedure::Read {
        workspace = teller.mint.share.with_actor(&workspace, call.caller.uid);
    }
    let nodes = tag.map_or(workspace.nodes(), |tag| workspace.nodes().tagged(tag));
    let mut job = Job { call, teller, options, nodes, ino, reply };
    let mut is_due = procedure.changes() || procedure == Procedure::Commit;
    match procedure {
        Procedure::GetAttr => job.get_attr().await?,
        Procedure::SetAttr => job.set_attr().await?,
        Procedure::Lookup => job.lookup().await?,
        Procedure::Access => job.access()?,
        Procedure::ReadLink => job.read_link()?,
        Procedure::Read => job.read().await?,
        Procedure::Write => is_due = job.write().await?,
        Procedure::Create => job.create().await?,
        Procedure::MkDir => job.mkdir().await?,
        Procedure::Symlink => job.symlink().await?,
        Procedure::MkNod => job.mknod().await?,
        Procedure::Remove => job.remove().await?,
        Procedure::RmDir => job.rmdir().await?,
        Procedure::Rename => job.rename().await?,
        Procedure::Link => job.link().await?,
        Procedure::ReadDir => job.read_dir(false).await?,
        Procedure::ReadDirPlus => job.read_dir(true).await?,
        Procedure::Commit => job.commit()?,
        Procedure::FsStat | Procedure::FsInfo | Procedure::PathConf => {
            let attr = job.teller.post_op(&job.nodes.attr(ino)?);
            read::describe_share(procedure, attr, || workspace.space(), job.reply)?;
        }
    }
    if is_due && options.sync {
        workspace.sync().await?;
    }
    Ok(())
}

impl Job<'_> {
    /// The node of the next handle in the arguments, which must be of the same mount.
    fn second_node(&mut self) -> Result<Ino, Failure> {
        let handle = self.call.args.opaque(MAX_HANDLE)?;
        let (other, ino) = Mint::open(self.call.server, self.call.origin.door, handle)?;
        let mint = &self.teller.mint;
        let is_same = (other.share.id, other.route) == (mint.share.id, mint.route);
        if is_same { Ok(ino) } else { Err(NFS3ERR_XDEV.into()) }
    }
}
