//! Operations on a file's content and attributes.

use super::{Body, Content, Edit, Extent, Meta, NodeEdit, Side, Step, Stop, Txn};
use crate::{
    Error, ErrorKind, Ino, Result, SetAttr, SetTime,
    index::{Basis, Found, Want},
};

/// The largest size of a file, in bytes.
pub const MAX_FILE_SIZE: u64 = i64::MAX as u64;
/// A longer write is stored in parts, between which other writers get their turn.
const PART: usize = 8 << 20;

impl Txn<'_> {
    fn known_basis(&self, found: &Found, want: Want) -> Option<Basis> {
        match self.bases.get(&found.ino) {
            Some(basis) if basis.want >= want => Some(basis.clone()),
            _ => (!found.is_perishable()).then(|| Basis::known(found, want)),
        }
    }

    /// Stops once for all of `files` that lack a basis, where each would else stop by itself.
    pub fn require_bases(&self, files: impl Iterator<Item = Ino>, want: Want) -> Step<()> {
        let followed = files.filter_map(|ino| self.view().followed(ino).ok()?);
        let lacking = followed.filter(|found| self.known_basis(found, want).is_none());
        let lacking: Vec<Ino> = lacking.map(|found| found.ino).collect();
        if lacking.is_empty() { Ok(()) } else { Err(Stop::Bases(lacking, want)) }
    }

    /// The basis of a file that follows its source; `None` for any other node.
    pub(super) fn basis(&mut self, ino: Ino, want: Want) -> Step<Option<(Found, Basis)>> {
        let Some(found) = self.view().followed(ino)? else { return Ok(None) };
        let basis =
            self.known_basis(&found, want).ok_or_else(|| Stop::Bases(vec![found.ino], want))?;
        self.imports |= basis.pin.is_some();
        Ok(Some((found, basis)))
    }

    /// Records the version of a source's file that the change about to be made starts from.
    pub fn fix_base(&mut self, ino: Ino, want: Want) -> Step<Option<Basis>> {
        if !self.is_change() {
            return Ok(None);
        }
        let Some((found, basis)) = self.basis(ino, want)? else { return Ok(None) };
        let base = self.state.view(Side::Base);
        let Ok(fixed) = base.node(ino).map(|node| node.meta) else { return Ok(Some(basis)) };
        let follows = base.followed(ino)?.is_some_and(|other| other.ino == found.ino);
        let is_same = fixed.version == basis.meta.version;
        // An earlier change, such as a move, may have fixed the base without its bytes.
        let gains_pin = is_same && basis.pin.is_some() && base.node(ino)?.stored() == 0;
        if basis.moved_on || (!follows && !is_same) {
            self.push(Edit::UnsafeBase(ino, true))?;
        }
        if (follows || gains_pin) && found.root.perishable {
            let side = std::mem::replace(&mut self.side, Side::Base);
            self.stop_following(ino, &basis)?;
            self.side = side;
        }
        Ok(Some(basis))
    }

    pub(super) fn stop_following(&mut self, ino: Ino, basis: &Basis) -> Result<()> {
        let untouched = self.view().own(ino)?.is_none();
        let mut node = self.view().node(ino)?.into_owned();
        node.meta = match untouched {
            true => Meta::of_source(&basis.meta),
            false => node.meta.following(&basis.meta),
        };
        node.body = Body::File(Content::of_source(basis.entry, &basis.meta, basis.pin));
        self.put(ino, node)
    }

    /// Makes a file's content its own, ready to be changed, and returns its size.
    pub fn own_content(&mut self, ino: Ino, want: Want) -> Step<u64> {
        if let Some(basis) = self.fix_base(ino, want)? {
            self.stop_following(ino, &basis)?;
        }
        Ok(self.view().content(ino)?.size)
    }

    /// Stores `bytes` at once, so it must be the last step that can stop an operation.
    pub fn write(&mut self, ino: Ino, offset: u64, bytes: &[u8]) -> Step<()> {
        if offset.saturating_add(bytes.len() as u64) > MAX_FILE_SIZE {
            return Err(ErrorKind::TooLarge.into());
        }
        if bytes.is_empty() {
            return Ok(self.view().content(ino).map(drop)?);
        }
        let range = (offset, offset + bytes.len() as u64);
        self.permit_change(ino, || true)?;
        self.own_content(ino, Want::All)?;
        self.pin_database_of(ino)?;
        let is_vacant = |content: &Content| content.gaps(range.0, range.1) == [range];
        self.permit_change(ino, || self.view().content(ino).is_ok_and(|it| is_vacant(&it)))?;
        self.frees = false;
        for (position, part) in (offset..).step_by(PART).zip(bytes.chunks(PART)) {
            let blob = self.storage().write_blob(part)?;
            self.blobs.push(blob);
            self.edit(ino, NodeEdit::Write(position, Extent::whole(blob)))?;
        }
        Ok(self.modified(ino)?)
    }

    pub fn resize(&mut self, ino: Ino, size: u64) -> Step<()> {
        if size > MAX_FILE_SIZE {
            return Err(ErrorKind::TooLarge.into());
        }
        self.permit_change(ino, || true)?;
        let old = self.own_content(ino, if size == 0 { Want::SmallText } else { Want::All })?;
        self.permit_change(ino, || size >= old)?;
        self.pin_database_of(ino)?;
        self.frees = size < old;
        self.edit(ino, NodeEdit::Resize(size))?;
        Ok(self.modified(ino)?)
    }

    /// Gives the file `to` the content of the file `from`, without copying a byte.
    pub fn share_content(&mut self, from: Ino, to: Ino) -> Step<()> {
        if from == to {
            return Err(Error::new(ErrorKind::Invalid, "a file cannot be copied to itself").into());
        }
        self.view().content(from)?;
        let old = self.own_content(to, Want::SmallText)?;
        self.permit_change(to, || old == 0)?;
        self.pin_database_of(to)?;
        match self.basis(from, Want::All)? {
            Some((found, basis)) => {
                self.state.index.note_read(&found, basis.meta.version);
                let content = Content::of_source(found.ino, &basis.meta, basis.pin);
                self.edit(to, NodeEdit::Body(Body::File(content)))?;
            }
            None => self.push(Edit::Share(from, to))?,
        }
        Ok(self.modified(to)?)
    }

    pub fn set_attr(&mut self, ino: Ino, set: SetAttr) -> Step<()> {
        self.permit_change(ino, || true)?;
        if let Some(size) = set.size {
            self.resize(ino, size)?;
        }
        if (SetAttr { size: None, ..set }) != SetAttr::default() || set.size.is_none() {
            self.stamp(ino, |meta| meta.set(set))?;
        }
        Ok(())
    }
}

impl Meta {
    pub(super) fn set(&mut self, set: SetAttr) {
        let now = self.ctime;
        let time = |time| if let SetTime::To(time) = time { time } else { now };
        self.mode = set.mode.map_or(self.mode, |mode| mode & 0o7777);
        self.owner = set.owner.or(self.owner);
        self.atime = set.atime.map_or(self.atime, time);
        self.mtime = set.mtime.map_or(self.mtime, time);
    }
}
