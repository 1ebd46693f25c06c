//! The top of the share `/`: a read-only directory with an entry for each exported workspace.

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
    attrs::Teller,
    listing::{Details, Page},
    permit::require,
    read::{ACCESS_LOOKUP, ACCESS_READ, describe_share},
};
use crate::{
    Admission, Server,
    handle::{Mint, Route},
    rpc::Call,
    share::Share,
    wire::Reply,
};

/// Stands for the symlink to a workspace that has a mount of its own. No node has this number.
pub(super) const LINK: Ino = Ino(0);

fn teller(server: &Server, share: Arc<Share>, route: Route) -> Result<Teller, Failure> {
    let since = share.workspace.get().map(Workspace::policy_time).unwrap_or_default();
    let mint = Mint::new(server, share, route).ok_or(NFS3ERR_STALE)?;
    Ok(Teller { mint, owner: server.owner, since })
}

/// The target of a workspace's symlink, which would mean nothing on another machine.
fn elsewhere(call: &Call<'_>, share: &Share) -> Option<Vec<u8>> {
    call.server.backend.mounted_at(&share.name).filter(|_| call.origin.door == Admission::Loopback)
}

/// The directory itself, or with a target one of its symlinks.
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

fn details(teller: &Teller, attr: &Attr) -> Details {
    (teller.post_op(attr), teller.mint.handle(attr.ino))
}

/// Answers a LOOKUP that leads to the directory.
pub(super) fn find_top(server: &Server, route: Route, reply: &mut Reply) -> Outcome {
    let top = teller(server, server.overview.clone(), route)?;
    let (attr, handle) = details(&top, &attr(server, None));
    reply.opaque(&handle).put(&attr).put(&post_op_attr::Void);
    Ok(())
}

pub(super) async fn serve(
    mut call: Call<'_>,
    procedure: Procedure,
    own: &Teller,
    ino: Ino,
    reply: &mut Reply,
) -> Outcome {
    let server = call.server;
    let target = match ino {
        LINK => Some(elsewhere(&call, &own.mint.share).ok_or(NFS3ERR_STALE)?),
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
            b"." | b".." => find_top(server, own.mint.route, reply)?,
            name => {
                let (attr, handle) = lookup(&call, own.mint.route, name).await?;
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
                && let Some(share) = server.plain_shares(0).next()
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
    require(server.serves(&call.caller, server.options_on(&share, route)), NFS3ERR_ACCES)?;
    let attr = match elsewhere(call, &share) {
        Some(target) => attr(server, Some(&target)),
        None => server.workspace(&share).await?.nodes().attr(Ino::ROOT)?,
    };
    Ok(details(&teller(server, share, route)?, &attr))
}

/// Gives no details of a workspace, which would have to be loaded for them.
fn list(call: &Call<'_>, own: &Teller, top: &Attr, mut page: Page, reply: &mut Reply) -> Outcome {
    let server = call.server;
    let (dots, has_all_dots) = page.dots();
    for (cookie, name) in dots {
        page.entry(reply, (Ino::ROOT.0, name, cookie), || Some(details(own, top)));
    }
    for share in server.plain_shares(page.cookie.saturating_sub(1)) {
        if !page.fits(share.name.as_bytes()) {
            return page.finish(reply, false);
        }
        let ino = if elsewhere(call, &share).is_some() { LINK } else { Ino::ROOT };
        let file_id = teller(server, share.clone(), own.mint.route)?.mint.file_id(ino);
        page.entry(reply, (file_id, share.name.as_bytes(), share.id + 2), || None);
    }
    page.finish(reply, has_all_dots)
}
