//! Converts attributes and names between the core's types and those of NFS.

use nfsserve::nfs::{
    fattr3, ftype3, nfsstat3::NFS3ERR_INVAL, nfstime3, post_op_attr, pre_op_attr, sattr3,
    set_atime, set_gid3, set_mode3, set_mtime, set_size3, set_uid3, specdata3, wcc_attr, wcc_data,
};
use sandfs_core::{Attr, Kind, Name, Owner, SetAttr, SetTime, Timestamp, Transition};

use super::Failure;
use crate::{MAX_RECORD, handle::HandleCodec, xdr::Reader};

/// Encodes the attributes of one workspace's nodes for one mount.
pub(super) struct AttrEncoder {
    pub codec: HandleCodec,
    /// The owner of every node that has no owner of its own.
    pub owner: Owner,
    /// When the policy last changed, or when a `nocto` mount may last have missed a change. No
    /// reported ctime is earlier, so that the client then drops its cached lookups and access rights.
    pub policy_time: Timestamp,
}

/// Converts a time, clamping it to the years 1970 to 2106 that NFSv3 can express.
fn wire_time(time: Timestamp) -> nfstime3 {
    let (seconds, nseconds) = time.split();
    nfstime3 { seconds: seconds.clamp(0, u32::MAX.into()) as u32, nseconds }
}

impl AttrEncoder {
    pub fn owner_of(&self, attr: &Attr) -> Owner {
        attr.owner.unwrap_or(self.owner)
    }

    pub fn ctime(&self, ctime: Timestamp) -> nfstime3 {
        wire_time(ctime.max(self.policy_time))
    }

    /// Returns the mtime to report. macOS keeps a directory's cached names for as long as its mtime
    /// stays the same. So a directory that has not changed since the policy did reports the
    /// policy's time.
    fn mtime(&self, kind: Kind, mtime: Timestamp, ctime: Timestamp) -> nfstime3 {
        let follows_policy =
            self.codec.route.is_macos && kind == Kind::Dir && ctime < self.policy_time;
        wire_time(if follows_policy { self.policy_time } else { mtime })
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
            fsid: self.codec.key.fsid,
            fileid: self.codec.file_id(attr.ino),
            atime: wire_time(attr.atime),
            mtime: self.mtime(attr.kind, attr.mtime, attr.ctime),
            ctime: self.ctime(attr.ctime),
        }
    }

    pub fn post_op(&self, attr: &Attr) -> post_op_attr {
        post_op_attr::attributes(self.attr(attr))
    }

    /// Returns the weak cache consistency data for a change.
    pub fn wcc(&self, Transition { before, after }: &Transition) -> wcc_data {
        let mtime = self.mtime(after.kind, before.mtime, before.ctime);
        let ctime = self.ctime(before.ctime);
        let before = pre_op_attr::attributes(wcc_attr { size: before.size, mtime, ctime });
        wcc_data { before, after: self.post_op(after) }
    }

    /// Returns the weak cache consistency data for a call that changed nothing, such as a
    /// retransmission.
    pub fn unchanged(&self, attr: &Attr) -> wcc_data {
        wcc_data { before: pre_op_attr::Void, after: self.post_op(attr) }
    }
}

/// The attributes that a caller asks to set (`sattr3`). The user and the group can be set
/// separately, as in chown(2).
#[derive(Clone, Copy, Default)]
pub(super) struct RequestedAttrs {
    pub set: SetAttr,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

fn client_time(time: nfstime3) -> Result<SetTime, Failure> {
    match time.nseconds {
        0..1_000_000_000 => Ok(SetTime::To(Timestamp::new(time.seconds.into(), time.nseconds))),
        _ => Err(NFS3ERR_INVAL.into()),
    }
}

impl<'a> Reader<'a> {
    pub(super) fn requested_attrs(&mut self) -> Result<RequestedAttrs, Failure> {
        let wire: sattr3 = self.fixed()?;
        let set = SetAttr {
            mode: if let set_mode3::mode(mode) = wire.mode { Some(mode & 0o7777) } else { None },
            owner: None,
            size: if let set_size3::size(size) = wire.size { Some(size) } else { None },
            atime: match wire.atime {
                set_atime::DONT_CHANGE => None,
                set_atime::SET_TO_SERVER_TIME => Some(SetTime::Now),
                set_atime::SET_TO_CLIENT_TIME(time) => Some(client_time(time)?),
            },
            mtime: match wire.mtime {
                set_mtime::DONT_CHANGE => None,
                set_mtime::SET_TO_SERVER_TIME => Some(SetTime::Now),
                set_mtime::SET_TO_CLIENT_TIME(time) => Some(client_time(time)?),
            },
        };
        let uid = if let set_uid3::uid(uid) = wire.uid { Some(uid) } else { None };
        let gid = if let set_gid3::gid(gid) = wire.gid { Some(gid) } else { None };
        let is_real = |id: &u32| *id != u32::MAX;
        Ok(RequestedAttrs { set, uid: uid.filter(is_real), gid: gid.filter(is_real) })
    }

    /// Reads a name or a path. The core checks its length.
    pub(super) fn text(&mut self) -> Result<&'a [u8], Failure> {
        Ok(self.opaque(MAX_RECORD)?)
    }

    pub(super) fn name(&mut self) -> Result<Name, Failure> {
        Ok(Name::new(self.text()?)?)
    }
}
