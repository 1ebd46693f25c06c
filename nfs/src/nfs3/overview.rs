//! The root of the share `/`: a read-only directory with an entry for each exported workspace.

use std::sync::Arc;

use nfsserve::nfs::{
    nfsstat3::{
        NFS3ERR_ACCES, NFS3ERR_INVAL, NFS3ERR_NOENT, NFS3ERR_NOTDIR, NFS3ERR_ROFS, NFS3ERR_STALE,
        NFS3ERR_XDEV,
    },
    post_op_attr,
};
use sandfs_core::{Attr, Ino, Kind, Space, Version, Workspace};

use super::{
    Failure, Outcome, Procedure,
    attrs::AttrEncoder,
    listing::{Details, Page},
    permissions::require,
    read::{ACCESS_LOOKUP, ACCESS_READ, describe_share},
};
use crate::{
    Admission, Server,
    handle::{HandleCodec, Route},
    rpc::Call,
    share::Share,
    xdr::Reply,
};

/// The number of the symlink to a workspace that has a mount of its own. No real node has this
/// number.
pub(super) const LINK: Ino = Ino(0);

fn encoder_for(server: &Server, share: Arc<Share>, route: Route) -> Result<AttrEncoder, Failure> {
    let policy_time = share.workspace.get().map(Workspace::policy_time).unwrap_or_default();
    let codec = HandleCodec::new(server, share, route).ok_or(NFS3ERR_STALE)?;
    Ok(AttrEncoder { codec, owner: server.owner, policy_time })
}

/// Returns the mount point that a workspace's entry links to, if it has one. Only local clients get
/// a symlink, since the path would mean nothing on another machine.
fn link_target(call: &Call<'_>, share: &Share) -> Option<Vec<u8>> {
    if call.origin.admission != Admission::Loopback {
        return None;
    }
    call.server.backend.mounted_at(&share.name)
}

/// Returns the attributes of the root directory or, given a `target`, of one of its symlinks.
fn attr(server: &Server, target: Option<&[u8]>) -> Attr {
    let time = *server.overview_time.lock();
    let (ino, kind, mode, size) = match target {
        Some(target) => (LINK, Kind::Symlink, 0o777, target.len() as u64),
        None => (Ino::ROOT, Kind::Dir, 0o555, 4096),
    };
    Attr {
        ino,
        kind,
        mode,
        owner: None,
        links: 1,
        size,
        is_unsized: false,
        used: 0,
        device: (0, 0),
        atime: time,
        mtime: time,
        ctime: time,
        version: Version::default(),
        revision: 0,
    }
}

fn details(encoder: &AttrEncoder, attr: &Attr) -> Details {
    (encoder.post_op(attr), encoder.codec.encode(attr.ino))
}

/// Writes the result of a LOOKUP that leads to the root directory.
pub(super) fn lookup_root(server: &Server, route: Route, reply: &mut Reply) -> Outcome {
    let top = encoder_for(server, server.overview.clone(), route)?;
    let (attr, handle) = details(&top, &attr(server, None));
    reply.opaque(&handle).put(&attr).put(&post_op_attr::Void);
    Ok(())
}

/// Carries out a procedure on the root directory or on one of its symlinks.
pub(super) async fn serve(
    mut call: Call<'_>,
    procedure: Procedure,
    own: &AttrEncoder,
    ino: Ino,
    reply: &mut Reply,
) -> Outcome {
    let server = call.server;
    let target = match ino {
        LINK => Some(link_target(&call, &own.codec.share).ok_or(NFS3ERR_STALE)?),
        _ => None,
    };
    let attr = attr(server, target.as_deref());
    let described = own.post_op(&attr);
    match procedure {
        Procedure::GetAttr => _ = reply.put(&own.attr(&attr)),
        Procedure::Access => {
            reply.put(&described).u32(call.args.u32()? & (ACCESS_READ | ACCESS_LOOKUP));
        }
        Procedure::ReadLink => _ = reply.put(&described).opaque(&target.ok_or(NFS3ERR_INVAL)?),
        Procedure::Lookup | Procedure::ReadDir | Procedure::ReadDirPlus if target.is_some() => {
            return Err(NFS3ERR_NOTDIR.into());
        }
        Procedure::Lookup => match call.args.text()? {
            b"." | b".." => lookup_root(server, own.codec.route, reply)?,
            name => {
                let (attr, handle) = lookup(&call, own.codec.route, name).await?;
                reply.opaque(&handle).put(&attr).put(&described);
            }
        },
        Procedure::ReadDir | Procedure::ReadDirPlus => {
            let page = Page::decode(&mut call.args, procedure == Procedure::ReadDirPlus)?;
            list(&call, own, &attr, page, reply.put(&described).u64(0))?;
        }
        Procedure::FsStat | Procedure::FsInfo | Procedure::PathConf => {
            let mut space = Ok(Space { total: 0, free: 0 });
            if procedure == Procedure::FsStat
                && let Some(share) = server.ticketless_shares(0).next()
            {
                space = server.workspace(&share).await.and_then(|workspace| workspace.space());
            }
            describe_share(procedure, described, || space, reply)?;
        }
        Procedure::Read => return Err(NFS3ERR_INVAL.into()),
        Procedure::Link => return Err(NFS3ERR_XDEV.into()),
        _ => return Err(NFS3ERR_ROFS.into()),
    }
    Ok(())
}

async fn lookup(call: &Call<'_>, route: Route, name: &[u8]) -> Result<Details, Failure> {
    let server = call.server;
    let share = server.share_named(name).filter(|s| !s.options().ticket).ok_or(NFS3ERR_NOENT)?;
    require(server.allows(&call.caller, server.effective_options(&share, route)), NFS3ERR_ACCES)?;
    let attr = match link_target(call, &share) {
        Some(target) => attr(server, Some(&target)),
        None => server.workspace(&share).await?.nodes().attr(Ino::ROOT)?,
    };
    Ok(details(&encoder_for(server, share, route)?, &attr))
}

/// Lists the shares. Their entries have no attributes or handles, because those would require
/// loading each workspace.
fn list(
    call: &Call<'_>,
    own: &AttrEncoder,
    top: &Attr,
    mut page: Page,
    reply: &mut Reply,
) -> Outcome {
    let server = call.server;
    let (dots, has_all_dots) = page.dots();
    for (cookie, name) in dots {
        page.entry(reply, (Ino::ROOT.0, name, cookie), || Some(details(own, top)));
    }
    for share in server.ticketless_shares(page.cookie.saturating_sub(1)) {
        if !page.reserve(share.name.as_bytes()) {
            return page.finish(reply, false);
        }
        let ino = if link_target(call, &share).is_some() { LINK } else { Ino::ROOT };
        let file_id = encoder_for(server, share.clone(), own.codec.route)?.codec.file_id(ino);
        page.entry(reply, (file_id, share.name.as_bytes(), share.id + 2), || None);
    }
    page.finish(reply, has_all_dots)
}
