//! The procedures that read one node.

use nfsserve::nfs::{
    FSF_CANSETTIME, FSF_HOMOGENEOUS, FSF_LINK, FSF_SYMLINK, fsinfo3, nfsstat3::NFS3ERR_IO,
    nfstime3, post_op_attr,
};
use sandfs_core::{
    Attr, AttrPurpose, ErrorKind, Ino, Kind, MAX_FILE_SIZE, MAX_LINKS, MAX_NAME, Name, Protection,
    Space,
};

use super::{
    Failure, Outcome, Procedure, Request, overview,
    permissions::{EXECUTE, READ, WRITE},
};
use crate::{MAX_IO, xdr::Reply};

pub(super) const ACCESS_READ: u32 = 0x01;
pub(super) const ACCESS_LOOKUP: u32 = 0x02;
const ACCESS_MODIFY: u32 = 0x04;
const ACCESS_EXTEND: u32 = 0x08;
const ACCESS_DELETE: u32 = 0x10;
const ACCESS_EXECUTE: u32 = 0x20;

impl Request<'_> {
    pub fn is_nocto(&self) -> bool {
        self.encoder.codec.route.is_nocto()
    }

    /// Returns a node's attributes, checked against its source, and records their revision as
    /// reported. A client decides by these attributes whether its cached content is still valid.
    pub async fn report_attr(&self, ino: Ino, purpose: AttrPurpose) -> Result<Attr, Failure> {
        let attr = match self.is_nocto() {
            true => self.nodes.watched_attr(ino, purpose).await?,
            false => self.nodes.fresh_attr(ino).await?,
        };
        // An `open` sends GETATTR in other mounts, and in a `nocto` mount only ACCESS.
        self.record_reported(&attr, !self.is_nocto() || purpose == AttrPurpose::Open);
        Ok(attr)
    }

    fn record_reported(&self, attr: &Attr, is_opened: bool) {
        if attr.revision > 0 {
            let mut all = self.encoder.codec.share.reported_revisions.lock();
            let reported = all.entry(attr.ino).or_default();
            reported.described = reported.described.max(attr.revision);
            if is_opened {
                reported.opened = reported.opened.max(attr.revision);
            }
        }
    }

    /// Fails if the file has changed in its source, and a read of it might mix two versions.
    fn check_revision(&self, attr: &Attr, offset: u64, is_end: bool) -> Outcome {
        if attr.revision == 0 {
            return Ok(());
        }
        let all = &self.encoder.codec.share.reported_revisions;
        let reported = all.lock().get(&attr.ino).copied().unwrap_or_default();
        // A client that does not know the new size would cut the bytes to the old one, or join them
        // to old ones. A program that is past the file's start has read old ones itself.
        let starts_afresh = offset == 0 && (is_end || reported.described == attr.revision);
        if reported.opened != attr.revision && !starts_afresh {
            tracing::warn!(ino = self.ino.0, "a host file changed while it was open");
            return Err(NFS3ERR_IO.into());
        }
        self.record_reported(attr, true);
        Ok(())
    }

    /// Looks up a name, and makes the backend's file of that name if the directory is git's.
    async fn find(&self, name: &Name) -> sandfs_core::Result<Ino> {
        let outcome = self.nodes.lookup(self.ino, name).await;
        if self.is_nocto()
            && !self.options.read_only
            && outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
            && let Some(bytes) = self.call.server.backend.git_dir_file(name.as_bytes())
            && self.nodes.lookup(self.ino, &Name::new("HEAD")?).await.is_ok()
            && let Ok(ino) = Box::pin(self.nodes.hold_new(self.ino, name, &bytes)).await
        {
            return Ok(ino);
        }
        outcome
    }

    pub async fn get_attr(&mut self) -> Outcome {
        let attr = self.report_attr(self.ino, AttrPurpose::Stat).await?;
        self.reply.put(&self.encoder.attr(&attr));
        Ok(())
    }

    pub async fn lookup(&mut self) -> Outcome {
        let name = self.call.args.text()?;
        let dir = self.check_directory(self.ino, EXECUTE)?;
        let ino = match name {
            b".." if self.ino == Ino::ROOT && self.encoder.codec.route.by_overview => {
                return overview::lookup_root(
                    self.call.server,
                    self.encoder.codec.route,
                    self.reply,
                );
            }
            b".." => self.nodes.parent(self.ino)?,
            b"." => self.ino,
            name => self.find(&Name::new(name)?).await?,
        };
        let attr = self.report_attr(ino, AttrPurpose::Stat).await?;
        let encoder = &self.encoder;
        self.reply.opaque(&encoder.codec.encode(ino));
        self.reply.put(&encoder.post_op(&attr)).put(&encoder.post_op(&dir));
        Ok(())
    }

    pub async fn access(&mut self) -> Outcome {
        let requested = self.call.args.u32()?;
        let attr = match self.is_nocto() {
            true => self.report_attr(self.ino, AttrPurpose::Open).await?,
            false => self.nodes.attr(self.ino)?,
        };
        // Writing to a fifo, socket or device changes nothing in the share.
        let is_read_only = matches!(attr.kind, Kind::File | Kind::Dir)
            && (self.options.read_only
                || self.nodes.protection(self.ino) >= Some(Protection::ReadOnly));
        let rights = self.rights(&attr) & !(if is_read_only { WRITE } else { 0 });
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
        self.reply.put(&self.encoder.post_op(&attr)).u32(granted & requested);
        Ok(())
    }

    pub fn read_link(&mut self) -> Outcome {
        let target = self.nodes.read_link(self.ino)?;
        let attr = self.nodes.attr(self.ino)?;
        self.reply.put(&self.encoder.post_op(&attr)).opaque(&target);
        Ok(())
    }

    pub async fn read(&mut self) -> Outcome {
        let offset = self.call.args.u64()?;
        let count = self.call.args.u32()?;
        self.check_content_access(&self.nodes.attr(self.ino)?, READ | EXECUTE)?;
        let (bytes, attr) = self.nodes.read(self.ino, offset, count.min(MAX_IO).into()).await?;
        let is_end = offset.saturating_add(bytes.len() as u64) >= attr.size;
        self.check_revision(&attr, offset, is_end)?;
        self.reply.put(&self.encoder.post_op(&attr)).u32(bytes.len() as u32).bool(is_end);
        self.reply.end_with(bytes);
        Ok(())
    }
}

/// Writes the result of FSSTAT, FSINFO or PATHCONF.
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
            let no_truncation = true;
            let chown_restricted = true;
            let folds_case = false;
            let keeps_case = true;
            reply.put(&attr).u32(MAX_LINKS).u32(MAX_NAME as u32);
            reply.bool(no_truncation).bool(chown_restricted).bool(folds_case).bool(keeps_case)
        }
    };
    Ok(())
}
