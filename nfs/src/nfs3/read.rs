//! The procedures that look at one node.

use nfsserve::nfs::{
    FSF_CANSETTIME, FSF_HOMOGENEOUS, FSF_LINK, FSF_SYMLINK, fsinfo3, nfsstat3::NFS3ERR_IO,
    nfstime3, post_op_attr,
};
use sandfs_core::{Attr, Ino, Kind, MAX_FILE_SIZE, MAX_LINKS, MAX_NAME, Name, Protection, Space};

use super::{
    Failure, Job, Outcome, Procedure, overview,
    permit::{EXECUTE, READ, WRITE},
};
use crate::{MAX_IO, wire::Reply};

pub(super) const ACCESS_READ: u32 = 0x01;
pub(super) const ACCESS_LOOKUP: u32 = 0x02;
const ACCESS_MODIFY: u32 = 0x04;
const ACCESS_EXTEND: u32 = 0x08;
const ACCESS_DELETE: u32 = 0x10;
const ACCESS_EXECUTE: u32 = 0x20;

impl Job<'_> {
    /// Attributes by which a client decides whether its cached content still holds.
    pub async fn tell(&self, ino: Ino) -> Result<Attr, Failure> {
        let attr = self.nodes.fresh_attr(ino).await?;
        self.note_told(&attr);
        Ok(attr)
    }

    fn note_told(&self, attr: &Attr) {
        if attr.revision > 0 {
            let mut told = self.teller.mint.share.told.lock();
            let revision = told.entry(attr.ino).or_default();
            *revision = attr.revision.max(*revision);
        }
    }

    fn was_told(&self, attr: &Attr) -> bool {
        attr.revision == 0
            || self.teller.mint.share.told.lock().get(&attr.ino) == Some(&attr.revision)
    }

    pub async fn get_attr(&mut self) -> Outcome {
        let attr = self.tell(self.ino).await?;
        self.reply.put(&self.teller.attr(&attr));
        Ok(())
    }

    pub async fn lookup(&mut self) -> Outcome {
        let name = self.call.args.text()?;
        let dir = self.directory(self.ino, EXECUTE)?;
        let ino = match name {
            b".." if self.ino == Ino::ROOT && self.teller.mint.route.by_overview => {
                return overview::find_top(self.call.server, self.teller.mint.route, self.reply);
            }
            b".." => self.nodes.parent(self.ino)?,
            b"." => self.ino,
            name => self.nodes.lookup(self.ino, &Name::new(name)?).await?,
        };
        let attr = self.tell(ino).await?;
        let teller = &self.teller;
        self.reply.opaque(&teller.mint.handle(ino));
        self.reply.put(&teller.post_op(&attr)).put(&teller.post_op(&dir));
        Ok(())
    }

    pub fn access(&mut self) -> Outcome {
        let (asked, attr) = (self.call.args.u32()?, self.nodes.attr(self.ino)?);
        // Writing to a fifo, socket or device changes nothing in the share.
        let is_frozen = matches!(attr.kind, Kind::File | Kind::Dir)
            && (self.options.read_only
                || self.nodes.protection(self.ino) >= Some(Protection::ReadOnly));
        let rights = self.rights(&attr) & !(if is_frozen { WRITE } else { 0 });
        let grants = match attr.kind {
            Kind::Dir => [
                (READ, ACCESS_READ),
                (EXECUTE, ACCESS_LOOKUP),
                (WRITE, ACCESS_MODIFY | ACCESS_EXTEND | ACCESS_DELETE),
            ],
            _ => [
                (READ, ACCESS_READ),
                (EXECUTE, ACCESS_EXECUTE),
                (WRITE, ACCESS_MODIFY | ACCESS_EXTEND),
            ],
        };
        let granted: u32 = grants.iter().filter(|(r, _)| rights & r != 0).map(|(_, g)| g).sum();
        self.reply.put(&self.teller.post_op(&attr)).u32(granted & asked);
        Ok(())
    }

    pub fn read_link(&mut self) -> Outcome {
        let (target, attr) = (self.nodes.read_link(self.ino)?, self.nodes.attr(self.ino)?);
        self.reply.put(&self.teller.post_op(&attr)).opaque(&target);
        Ok(())
    }

    pub async fn read(&mut self) -> Outcome {
        let (offset, count) = (self.call.args.u64()?, self.call.args.u32()?);
        self.permit_content(&self.nodes.attr(self.ino)?, READ | EXECUTE)?;
        let (bytes, attr) = self.nodes.read(self.ino, offset, count.min(MAX_IO).into()).await?;
        let is_end = offset.saturating_add(bytes.len() as u64) >= attr.size;
        if !self.was_told(&attr) {
            // The client would cut these bytes to the old size, or join them to old ones.
            if offset > 0 || !is_end {
                tracing::warn!(ino = self.ino.0, "a host file changed while it was open");
                return Err(NFS3ERR_IO.into());
            }
            self.note_told(&attr);
        }
        self.reply.put(&self.teller.post_op(&attr)).u32(bytes.len() as u32).bool(is_end);
        self.reply.end_with(bytes);
        Ok(())
    }
}

/// FSSTAT, FSINFO or PATHCONF.
pub(super) fn describe_share(
    procedure: Procedure,
    attr: post_op_attr,
    space: impl FnOnce() -> sandfs_core::Result<Space>,
    reply: &mut Reply,
) -> Outcome {
    match procedure {
        Procedure::FsStat => {
            let Space { total, free } = space()?;
            // Nodes have no limit of their own, so they are counted as blocks.
            reply.put(&attr).u64(total).u64(free).u64(free);
            reply.u64(total / 4096).u64(free / 4096).u64(free / 4096).u32(0)
        }
        Procedure::FsInfo => reply.put(&fsinfo3 {
            obj_attributes: attr,
            rtmax: MAX_IO,
            rtpref: MAX_IO,
            rtmult: 4096,
            wtmax: MAX_IO,
            wtpref: MAX_IO,
            wtmult: 4096,
            dtpref: MAX_IO,
            maxfilesize: MAX_FILE_SIZE,
            time_delta: nfstime3 { seconds: 0, nseconds: 1 },
            properties: FSF_LINK | FSF_SYMLINK | FSF_HOMOGENEOUS | FSF_CANSETTIME,
        }),
        _ => {
            let (no_truncation, chown_restricted, folds_case, keeps_case) =
                (true, true, false, true);
            reply.put(&attr).u32(MAX_LINKS).u32(MAX_NAME as u32);
            reply.bool(no_truncation).bool(chown_restricted).bool(folds_case).bool(keeps_case)
        }
    };
    Ok(())
}
