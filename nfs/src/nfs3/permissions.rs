//! POSIX permission checks. An NFS client leaves most of them to the server.

use nfsserve::nfs::nfsstat3::{NFS3ERR_ACCES, NFS3ERR_NOTDIR, NFS3ERR_PERM};
use sandfs_core::{Attr, Ino, Kind, Owner, SetAttr, SetTime};

use super::{Failure, Outcome, Request, attrs::RequestedAttrs};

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

impl Request<'_> {
    /// Returns which of [`READ`], [`WRITE`] and [`EXECUTE`] the node's mode grants the caller.
    pub fn rights(&self, attr: &Attr) -> u32 {
        let caller = &self.call.caller;
        let owner = self.encoder.owner_of(attr);
        if caller.is_root() {
            READ | WRITE | u32::from(attr.kind == Kind::Dir || attr.mode & 0o111 != 0)
        } else if caller.uid == owner.uid {
            attr.mode >> 6 & 7
        } else if caller.is_in(owner.gid) {
            attr.mode >> 3 & 7
        } else {
            attr.mode & 7
        }
    }

    fn owns(&self, attr: &Attr) -> bool {
        self.call.caller.is_root() || self.call.caller.uid == self.encoder.owner_of(attr).uid
    }

    fn may_use_group(&self, gid: u32) -> bool {
        self.call.caller.is_root() || self.call.caller.is_in(gid)
    }

    /// Checks that the caller has one of the rights in `any_of` on a file. The owner always passes,
    /// because a file that is open must stay usable whatever its mode.
    pub fn check_content_access(&self, attr: &Attr, any_of: u32) -> Outcome {
        require(self.owns(attr) || self.rights(attr) & any_of != 0, NFS3ERR_ACCES)
    }

    /// Checks that `ino` is a directory on which the caller has all the rights in `all_of`, and
    /// returns its attributes.
    pub fn check_directory(&self, ino: Ino, all_of: u32) -> Result<Attr, Failure> {
        let attr = self.nodes.attr(ino)?;
        require(attr.kind == Kind::Dir, NFS3ERR_NOTDIR)?;
        require(self.rights(&attr) & all_of == all_of, NFS3ERR_ACCES)?;
        Ok(attr)
    }

    /// Returns whether the sticky bit of `dir` limits the caller to removing their own entries.
    pub fn is_restricted(&self, dir: &Attr) -> bool {
        dir.mode & STICKY != 0 && !self.owns(dir)
    }

    pub fn check_removal(&self, dir: &Attr, victim: &Attr) -> Outcome {
        require(!self.is_restricted(dir) || self.owns(victim), NFS3ERR_PERM)
    }

    /// Returns `mode` without the set-user-ID and set-group-ID bits that a change of content or
    /// owner clears.
    fn without_set_id(&self, attr: &Attr, mode: u32) -> u32 {
        let keeps_group =
            mode & GROUP_EXECUTE == 0 && self.may_use_group(self.encoder.owner_of(attr).gid);
        mode & !(SET_UID | if keeps_group { 0 } else { SET_GID })
    }

    /// Returns the mode that a file must get before the caller changes its content, or `None` if
    /// its mode can stay.
    pub fn mode_for_writing(&self, attr: &Attr) -> Option<u32> {
        let applies = attr.kind == Kind::File && !self.call.caller.is_root();
        let mode = self.without_set_id(attr, attr.mode);
        (applies && mode != attr.mode).then_some(mode)
    }

    /// Returns the owner that results from `requested`. Only root can give a node away.
    fn new_owner(&self, old: Owner, requested: &RequestedAttrs) -> Result<Owner, Failure> {
        let new =
            Owner { uid: requested.uid.unwrap_or(old.uid), gid: requested.gid.unwrap_or(old.gid) };
        let keeps_user = new.uid == old.uid || self.call.caller.is_root();
        require(keeps_user && (new.gid == old.gid || self.may_use_group(new.gid)), NFS3ERR_PERM)?;
        Ok(new)
    }

    /// Checks that the caller may set these attributes, and returns the change to make.
    pub fn check_set_attr(
        &self,
        attr: &Attr,
        requested: &RequestedAttrs,
    ) -> Result<SetAttr, Failure> {
        let mut set = requested.set;
        let changes_owner = requested.uid.is_some() || requested.gid.is_some();
        let gives_time = [set.atime, set.mtime].iter().any(|t| matches!(t, Some(SetTime::To(_))));
        if changes_owner || gives_time || set.mode.is_some() {
            require(self.owns(attr), NFS3ERR_PERM)?;
        }
        if set.size.is_some() || set.atime.is_some() || set.mtime.is_some() {
            self.check_content_access(attr, WRITE)?;
        }
        let owner = self.new_owner(self.encoder.owner_of(attr), requested)?;
        if !self.may_use_group(owner.gid) {
            set.mode = set.mode.map(|mode| mode & !SET_GID);
        }
        if changes_owner {
            set.owner = Some(owner);
            let without_set_id = self.without_set_id(attr, set.mode.unwrap_or(attr.mode));
            if attr.kind != Kind::Dir && (set.mode.is_some() || without_set_id != attr.mode) {
                set.mode = Some(without_set_id);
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

    /// Checks the attributes requested for a new node in `dir`, and returns those that it gets.
    pub fn check_new_attrs(
        &self,
        dir: &Attr,
        kind: Kind,
        requested: &RequestedAttrs,
    ) -> Result<SetAttr, Failure> {
        let caller = &self.call.caller;
        let inherits = dir.mode & SET_GID != 0;
        let mut set = requested.set;
        let gid = if inherits { self.encoder.owner_of(dir).gid } else { caller.gid };
        let owner = self.new_owner(Owner { uid: caller.uid, gid }, requested)?;
        set.owner = Some(owner).filter(|&owner| owner != self.encoder.owner);
        set.mode = match kind {
            Kind::Symlink => None,
            Kind::Dir if inherits => Some(set.mode.unwrap_or(0o755) | SET_GID),
            _ if self.may_use_group(owner.gid) => set.mode,
            _ => set.mode.map(|mode| mode & !SET_GID),
        };
        Ok(set)
    }
}
