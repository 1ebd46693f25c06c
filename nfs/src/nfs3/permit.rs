//! POSIX's rules on who may do what. A client leaves most of them to the server.

use nfsserve::nfs::nfsstat3::{NFS3ERR_ACCES, NFS3ERR_NOTDIR, NFS3ERR_PERM};
use sandfs_core::{Attr, Ino, Kind, Owner, SetAttr, SetTime};

use super::{Failure, Job, Outcome, attrs::Asked};

pub(super) const READ: u32 = 4;
pub(super) const WRITE: u32 = 2;
pub(super) const EXECUTE: u32 = 1;
const SET_UID: u32 = 0o4000;
const SET_GID: u32 = 0o2000;
const STICKY: u32 = 0o1000;
const GROUP_EXECUTE: u32 = 0o010;

pub(super) fn require(is_allowed: bool, otherwise: nfsserve::nfs::nfsstat3) -> Outcome {
    if is_allowed { Ok(()) } else { Err(otherwise.into()) }
}

impl Job<'_> {
    /// Which of [`READ`], [`WRITE`] and [`EXECUTE`] the mode gives the caller.
    pub fn rights(&self, attr: &Attr) -> u32 {
        let (caller, owner) = (&self.call.caller, self.teller.owner_of(attr));
        match () {
            () if caller.is_root() => {
                READ | WRITE | u32::from(attr.kind == Kind::Dir || attr.mode & 0o111 != 0)
            }
            () if caller.uid == owner.uid => attr.mode >> 6 & 7,
            () if caller.is_in(owner.gid) => attr.mode >> 3 & 7,
            () => attr.mode & 7,
        }
    }

    fn owns(&self, attr: &Attr) -> bool {
        self.call.caller.is_root() || self.call.caller.uid == self.teller.owner_of(attr).uid
    }

    fn may_use_group(&self, gid: u32) -> bool {
        self.call.caller.is_root() || self.call.caller.is_in(gid)
    }

    /// The owner needs none of `any_of`: a file that it has open stays usable whatever its mode.
    pub fn permit_content(&self, attr: &Attr, any_of: u32) -> Outcome {
        require(self.owns(attr) || self.rights(attr) & any_of != 0, NFS3ERR_ACCES)
    }

    /// A directory on which the caller has `all_of`.
    pub fn directory(&self, ino: Ino, all_of: u32) -> Result<Attr, Failure> {
        let attr = self.nodes.attr(ino)?;
        require(attr.kind == Kind::Dir, NFS3ERR_NOTDIR)?;
        require(self.rights(&attr) & all_of == all_of, NFS3ERR_ACCES)?;
        Ok(attr)
    }

    /// Whether the caller may take from `dir` only what is the caller's own.
    pub fn is_restricted(&self, dir: &Attr) -> bool {
        dir.mode & STICKY != 0 && !self.owns(dir)
    }

    pub fn permit_removal(&self, dir: &Attr, victim: &Attr) -> Outcome {
        require(!self.is_restricted(dir) || self.owns(victim), NFS3ERR_PERM)
    }

    /// The mode without the privileges that a change of content or owner takes away.
    fn disarmed(&self, attr: &Attr, mode: u32) -> u32 {
        let keeps_group =
            mode & GROUP_EXECUTE == 0 && self.may_use_group(self.teller.owner_of(attr).gid);
        mode & !(SET_UID | if keeps_group { 0 } else { SET_GID })
    }

    /// The mode that a file must get before the caller changes its content, if not its own.
    pub fn mode_for_writing(&self, attr: &Attr) -> Option<u32> {
        let applies = attr.kind == Kind::File && !self.call.caller.is_root();
        Some(self.disarmed(attr, attr.mode)).filter(|&mode| applies && mode != attr.mode)
    }

    /// The owner after `asked`, which only root can give away.
    fn new_owner(&self, old: Owner, asked: &Asked) -> Result<Owner, Failure> {
        let new = Owner { uid: asked.uid.unwrap_or(old.uid), gid: asked.gid.unwrap_or(old.gid) };
        let keeps_user = new.uid == old.uid || self.call.caller.is_root();
        require(keeps_user && (new.gid == old.gid || self.may_use_group(new.gid)), NFS3ERR_PERM)?;
        Ok(new)
    }

    /// What SETATTR does to a node when this caller asks.
    pub fn permit_set(&self, attr: &Attr, asked: &Asked) -> Result<SetAttr, Failure> {
        let (mut set, changes_owner) = (asked.set, asked.uid.is_some() || asked.gid.is_some());
        let gives_time = [set.atime, set.mtime].iter().any(|t| matches!(t, Some(SetTime::To(_))));
        if changes_owner || gives_time || set.mode.is_some() {
            require(self.owns(attr), NFS3ERR_PERM)?;
        }
        if set.size.is_some() || set.atime.is_some() || set.mtime.is_some() {
            self.permit_content(attr, WRITE)?;
        }
        let owner = self.new_owner(self.teller.owner_of(attr), asked)?;
        if !self.may_use_group(owner.gid) {
            set.mode = set.mode.map(|mode| mode & !SET_GID);
        }
        if changes_owner {
            set.owner = Some(owner);
            let disarmed = self.disarmed(attr, set.mode.unwrap_or(attr.mode));
            if attr.kind != Kind::Dir && (set.mode.is_some() || disarmed != attr.mode) {
                set.mode = Some(disarmed);
            }
        }
        if set.size.is_some() {
            set.mode = set.mode.or(self.mode_for_writing(attr));
        }
        if attr.kind == Kind::Symlink {
            set.mode = None;
        }
        Ok(set)
    }

    /// The attributes of a node that this caller makes in `dir`.
    pub fn permit_new(&self, dir: &Attr, kind: Kind, asked: &Asked) -> Result<SetAttr, Failure> {
        let (caller, inherits, mut set) = (&self.call.caller, dir.mode & SET_GID != 0, asked.set);
        let gid = if inherits { self.teller.owner_of(dir).gid } else { caller.gid };
        let owner = self.new_owner(Owner { uid: caller.uid, gid }, asked)?;
        set.owner = Some(owner).filter(|&owner| owner != self.teller.owner);
        set.mode = match kind {
            Kind::Symlink => None,
            Kind::Dir if inherits => Some(set.mode.unwrap_or(0o755) | SET_GID),
            _ if self.may_use_group(owner.gid) => set.mode,
            _ => set.mode.map(|mode| mode & !SET_GID),
        };
        Ok(set)
    }
}
