//! Attributes and names, between the core's form and the wire's.

use nfsserve::nfs::{
    fattr3, ftype3, nfsstat3::NFS3ERR_INVAL, nfstime3, post_op_attr, pre_op_attr, sattr3,
    set_atime, set_gid3, set_mode3, set_mtime, set_size3, set_uid3, specdata3, wcc_attr, wcc_data,
};
use sandfs_core::{Attr, Kind, Name, Owner, SetAttr, SetTime, Timestamp, Transition};

use super::Failure;
use crate::{MAX_RECORD, handle::Mint, wire::Reader};

/// Describes the nodes of one workspace to one mount.
pub(super) struct Teller {
    pub mint: Mint,
    /// Owns the nodes that have no owner of their own.
    pub owner: Owner,
    /// No ctime is earlier, so that a client asks again what a new policy lets it see and do.
    pub since: Timestamp,
}

/// The wire has no time before 1970 or after 2106.
fn wire_time(time: Timestamp) -> nfstime3 {
    let (seconds, nseconds) = time.split();
    nfstime3 { seconds: seconds.clamp(0, u32::MAX.into()) as u32, nseconds }
}

impl Teller {
    pub fn owner_of(&self, attr: &Attr) -> Owner {
        attr.owner.unwrap_or(self.owner)
    }

    pub fn ctime(&self, ctime: Timestamp) -> nfstime3 {
        wire_time(ctime.max(self.since))
    }

    /// macOS keeps a directory's cached names for as long as its mtime stays the same. So a
    /// directory that has not changed since the policy did has the policy's time there.
    fn mtime(&self, kind: Kind, mtime: Timestamp, ctime: Timestamp) -> nfstime3 {
        let follows_policy = self.mint.route.is_macos && kind == Kind::Dir && ctime < self.since;
        wire_time(if follows_policy { self.since } else { mtime })
    }

    pub fn attr(&self, attr: &Attr) -> fattr3 {
        let Owner { uid, gid } = self.owner_of(attr);
        fattr3 {
            ftype: match attr.kind {
                Kind::File => ftype3::NF3REG,
                Kind::Dir => ftype3::NF3DIR,
                Kind::Symlink => ftype3::NF3LNK,
                Kind::Fifo => ftype3::NF3FIFO,
                Kind::Socket => ftype3::NF3SOCK,
                Kind::CharDevice => ftype3::NF3CHR,
                Kind::BlockDevice => ftype3::NF3BLK,
            },
            mode: attr.mode,
            nlink: attr.links,
            uid,
            gid,
            size: attr.size,
            used: attr.used.checked_next_multiple_of(4096).unwrap_or(attr.used),
            rdev: specdata3 { specdata1: attr.device.0, specdata2: attr.device.1 },
            fsid: self.mint.key.fsid,
            fileid: self.mint.file_id(attr.ino),
            atime: wire_time(attr.atime),
            mtime: self.mtime(attr.kind, attr.mtime, attr.ctime),
            ctime: self.ctime(attr.ctime),
        }
    }

    pub fn post_op(&self, attr: &Attr) -> post_op_attr {
        post_op_attr::attributes(self.attr(attr))
    }

    pub fn wcc(&self, Transition { before, after }: &Transition) -> wcc_data {
        let mtime = self.mtime(after.kind, before.mtime, before.ctime);
        let ctime = self.ctime(before.ctime);
        let before = pre_op_attr::attributes(wcc_attr { size: before.size, mtime, ctime });
        wcc_data { before, after: self.post_op(after) }
    }

    /// For a call that changed nothing this time.
    pub fn unchanged(&self, attr: &Attr) -> wcc_data {
        wcc_data { before: pre_op_attr::Void, after: self.post_op(attr) }
    }
}

/// Attributes that a caller asks for. User and group come apart, as in chown(2).
#[derive(Clone, Copy, Default)]
pub(super) struct Asked {
    pub set: SetAttr,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

fn given_time(time: nfstime3) -> Result<SetTime, Failure> {
    match time.nseconds {
        0..1_000_000_000 => Ok(SetTime::To(Timestamp::new(time.seconds.into(), time.nseconds))),
        _ => Err(NFS3ERR_INVAL.into()),
    }
}

impl<'a> Reader<'a> {
    pub(super) fn asked(&mut self) -> Result<Asked, Failure> {
        let wire: sattr3 = self.fixed()?;
        let set = SetAttr {
            mode: if let set_mode3::mode(mode) = wire.mode { Some(mode & 0o7777) } else { None },
            owner: None,
            size: if let set_size3::size(size) = wire.size { Some(size) } else { None },
            atime: match wire.atime {
                set_atime::DONT_CHANGE => None,
                set_atime::SET_TO_SERVER_TIME => Some(SetTime::Now),
                set_atime::SET_TO_CLIENT_TIME(time) => Some(given_time(time)?),
            },
            mtime: match wire.mtime {
                set_mtime::DONT_CHANGE => None,
                set_mtime::SET_TO_SERVER_TIME => Some(SetTime::Now),
                set_mtime::SET_TO_CLIENT_TIME(time) => Some(given_time(time)?),
            },
        };
        let uid = if let set_uid3::uid(uid) = wire.uid { Some(uid) } else { None };
        let gid = if let set_gid3::gid(gid) = wire.gid { Some(gid) } else { None };
        let is_real = |id: &u32| *id != u32::MAX;
        Ok(Asked { set, uid: uid.filter(is_real), gid: gid.filter(is_real) })
    }

    /// A name or a path, whose length the core judges.
    pub(super) fn text(&mut self) -> Result<&'a [u8], Failure> {
        Ok(self.opaque(MAX_RECORD)?)
    }

    pub(super) fn name(&mut self) -> Result<Name, Failure> {
        Ok(Name::new(self.text()?)?)
    }
}
