//! Operations on a file's content and attributes.

use std::hash::{Hash, Hasher};

use super::{
    Body, Content, Edit, Extent, Meta, Mutation, NodeEdit, Side, Stop, TreeResult,
    mutation::CTIME_TICK,
};
use crate::{
    Error, ErrorKind, Ino, Result, SetAttr, SetTime,
    index::{BaseVersion, IndexEntry, PinLevel},
    storage::NewBlob,
};

/// The largest size of a file, in bytes.
pub const MAX_FILE_SIZE: u64 = i64::MAX as u64;
/// A longer write is stored in parts of this size, so that other writers can append in between.
const PART: usize = 8 << 20;

/// The bytes of a write with their checksums, which are computed before any lock is taken.
pub struct PreparedWrite<'a> {
    pub(crate) bytes: &'a [u8],
    parts: Vec<NewBlob<'a>>,
}

impl<'a> PreparedWrite<'a> {
    /// Reads `bytes` once.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, parts: bytes.chunks(PART).map(NewBlob::new).collect() }
    }
}

/// Covers every byte, and for a long write costs far less than hashing them.
impl Hash for PreparedWrite<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.parts.hash(state);
    }
}

impl Mutation<'_> {
    /// Returns the base version of a file, if it was fetched already or needs no fetching.
    fn known_base_version(&self, found: &IndexEntry, level: PinLevel) -> Option<BaseVersion> {
        match self.bases.get(&found.ino) {
            Some(base_version) if base_version.level >= level => Some(base_version.clone()),
            _ => (!found.is_perishable()).then(|| BaseVersion::known(found, level)),
        }
    }

    /// Stops once for all of `files` that lack a base version. Otherwise each would cause a stop of
    /// its own.
    pub fn require_bases(
        &self,
        files: impl Iterator<Item = Ino>,
        level: PinLevel,
    ) -> TreeResult<()> {
        let followed = files.filter_map(|ino| self.view().followed(ino).ok()?);
        let lacking = followed.filter(|found| self.known_base_version(found, level).is_none());
        let lacking: Vec<Ino> = lacking.map(|found| found.ino).collect();
        if lacking.is_empty() { Ok(()) } else { Err(Stop::NeedsBases(lacking, level)) }
    }

    /// Returns the base version of a file that follows its source, and `None` for any other node.
    pub(super) fn base_version(
        &mut self,
        ino: Ino,
        level: PinLevel,
    ) -> TreeResult<Option<(IndexEntry, BaseVersion)>> {
        let Some(found) = self.view().followed(ino)? else { return Ok(None) };
        let base_version = self
            .known_base_version(&found, level)
            .ok_or_else(|| Stop::NeedsBases(vec![found.ino], level))?;
        self.imports |= base_version.pin.is_some();
        Ok(Some((found, base_version)))
    }

    /// Records in the base layer which version of a source's file the coming change starts from.
    pub fn record_base(&mut self, ino: Ino, level: PinLevel) -> TreeResult<Option<BaseVersion>> {
        if !self.is_change() {
            return Ok(None);
        }
        let Some((found, base_version)) = self.base_version(ino, level)? else { return Ok(None) };
        let base = self.state.view(Side::Base);
        let Ok(fixed) = base.node(ino).map(|node| node.meta) else { return Ok(Some(base_version)) };
        let follows = base.followed(ino)?.is_some_and(|other| other.ino == found.ino);
        let is_same = fixed.version == base_version.meta.version;
        // An earlier change, such as a move, may have recorded the base without its bytes.
        let gains_pin = is_same && base_version.pin.is_some() && base.node(ino)?.stored() == 0;
        // The base of a published workspace differs wherever that workspace had a change.
        let has_moved_on = !follows && !is_same && self.state.index.published(&found).is_none();
        if base_version.has_stale_read || has_moved_on {
            self.push(Edit::StaleBase(ino, true))?;
        }
        if (follows || gains_pin) && found.root.perishable {
            let side = std::mem::replace(&mut self.side, Side::Base);
            self.stop_following(ino, &base_version)?;
            self.side = side;
        }
        Ok(Some(base_version))
    }

    /// Gives a file that follows its source the fixed content of `base_version`.
    pub(super) fn stop_following(&mut self, ino: Ino, base_version: &BaseVersion) -> Result<()> {
        let untouched = self.view().own(ino)?.is_none();
        let mut node = self.view().node(ino)?.into_owned();
        node.meta = match untouched {
            true => Meta::of_source(&base_version.meta),
            false => node.meta.following(&base_version.meta),
        };
        node.body = Body::File(Content::of_source(
            base_version.entry,
            &base_version.meta,
            base_version.pin,
        ));
        self.put(ino, node)
    }

    /// Stops a file from following its source, so that its content can be changed. Returns its
    /// size.
    pub fn own_content(&mut self, ino: Ino, level: PinLevel) -> TreeResult<u64> {
        if let Some(base_version) = self.record_base(ino, level)? {
            self.stop_following(ino, &base_version)?;
        }
        Ok(self.view().content(ino)?.size)
    }

    /// Writes to a file. It stores `bytes` at once, so nothing after it in the operation should
    /// stop for a fetch.
    pub fn write(&mut self, ino: Ino, offset: u64, bytes: &[u8]) -> TreeResult<()> {
        self.write_prepared(ino, offset, &PreparedWrite::new(bytes))
    }

    /// Like [`Self::write`], for bytes that were prepared before the lock was taken.
    pub fn write_prepared(
        &mut self,
        ino: Ino,
        offset: u64,
        data: &PreparedWrite<'_>,
    ) -> TreeResult<()> {
        let len = data.bytes.len() as u64;
        if offset.saturating_add(len) > MAX_FILE_SIZE {
            return Err(ErrorKind::TooLarge.into());
        }
        if len == 0 {
            return Ok(self.view().content(ino).map(drop)?);
        }
        let range = (offset, offset + len);
        self.check_modify(ino, || true)?;
        self.own_content(ino, PinLevel::All)?;
        self.pin_database_of(ino)?;
        let is_vacant = |content: &Content| content.gaps(range.0, range.1) == [range];
        self.check_modify(ino, || self.view().content(ino).is_ok_and(|it| is_vacant(&it)))?;
        self.frees = false;
        for (position, part) in (offset..).step_by(PART).zip(&data.parts) {
            let blob = self.storage().write_new_blob(part)?;
            self.blobs.push(blob);
            self.edit(ino, NodeEdit::Write(position, Extent::whole(blob)))?;
        }
        Ok(self.modified(ino)?)
    }

    pub fn resize(&mut self, ino: Ino, size: u64) -> TreeResult<()> {
        if size > MAX_FILE_SIZE {
            return Err(ErrorKind::TooLarge.into());
        }
        self.check_modify(ino, || true)?;
        let old =
            self.own_content(ino, if size == 0 { PinLevel::SmallText } else { PinLevel::All })?;
        self.check_modify(ino, || size >= old)?;
        self.pin_database_of(ino)?;
        self.frees = size < old;
        self.edit(ino, NodeEdit::Resize(size))?;
        Ok(self.modified(ino)?)
    }

    /// Gives the file `to` the content of the file `from`, without copying a byte.
    pub fn share_content(&mut self, from: Ino, to: Ino) -> TreeResult<()> {
        if from == to {
            return Err(Error::new(ErrorKind::Invalid, "a file cannot be copied to itself").into());
        }
        self.view().content(from)?;
        let old = self.own_content(to, PinLevel::SmallText)?;
        self.check_modify(to, || old == 0)?;
        self.pin_database_of(to)?;
        match self.base_version(from, PinLevel::All)? {
            Some((found, base_version)) => {
                self.state.index.note_read(&found, base_version.meta.version);
                let content = Content::of_source(found.ino, &base_version.meta, base_version.pin);
                self.edit(to, NodeEdit::Body(Body::File(content)))?;
            }
            None => self.push(Edit::Share(from, to))?,
        }
        Ok(self.modified(to)?)
    }

    pub fn set_attr(&mut self, ino: Ino, set: SetAttr) -> TreeResult<()> {
        self.check_modify(ino, || true)?;
        if let Some(size) = set.size {
            self.resize(ino, size)?;
        }
        if (SetAttr { size: None, ..set }) != SetAttr::default() || set.size.is_none() {
            let sets_now = [set.atime, set.mtime].contains(&Some(SetTime::Now));
            let kept = if sets_now { None } else { self.kept_ctime(ino, Some(CTIME_TICK))? };
            self.update_meta(ino, |meta| {
                meta.set(set);
                meta.ctime = kept.unwrap_or(meta.ctime);
            })?;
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
