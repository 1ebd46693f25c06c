//! READDIR and READDIRPLUS, which share their cookies.

use nfsserve::nfs::{nfsstat3::NFS3ERR_TOOSMALL, post_op_attr};
use sandfs_core::{AttrPurpose, DirPage, Ino, Kind, Name};

use super::{
    Failure, Outcome, Request,
    permissions::{EXECUTE, READ, require},
};
use crate::{
    MAX_IO,
    handle::HANDLE_LEN,
    xdr::{GarbageArgs, Reader, Reply},
};

/// The size of a reply without entries.
const EMPTY_REPLY_LEN: usize = 4 + 88 + 8 + 8;
/// The size that READDIRPLUS adds to each entry.
const PLUS_ENTRY_LEN: usize = 88 + 8 + HANDLE_LEN;

/// A node's attributes and handle.
pub(super) type Details = (post_op_attr, [u8; HANDLE_LEN]);

/// The position and the remaining space of one READDIR or READDIRPLUS reply.
#[derive(Clone)]
pub(super) struct Page {
    /// The cookie of the entry after which the listing continues.
    pub cookie: u64,
    is_plus: bool,
    /// The bytes left for entries without their attributes and handles (`dircount`).
    name_room: usize,
    /// The bytes left in the whole reply (`maxcount`).
    room: usize,
    count: usize,
}

impl Page {
    pub fn decode(args: &mut Reader<'_>, is_plus: bool) -> Result<Self, GarbageArgs> {
        // Cookies stay valid for ever, so the cookie verifier is ignored.
        let cookie = args.u64()?;
        let _verifier = args.u64()?;
        let first = args.u32()?;
        let size = if is_plus { args.u32()? } else { first };
        let room = (size.min(MAX_IO) as usize).saturating_sub(EMPTY_REPLY_LEN);
        Ok(Self { cookie, is_plus, name_room: first as usize, room, count: 0 })
    }

    /// Reserves room for an entry, and returns whether it fits. Once one entry does not fit, no
    /// later one does.
    pub fn reserve(&mut self, name: &[u8]) -> bool {
        let plain = 24 + name.len().next_multiple_of(4);
        let whole = plain + if self.is_plus { PLUS_ENTRY_LEN } else { 0 };
        if whole > self.room || (self.count > 0 && plain > self.name_room) {
            self.room = 0;
            return false;
        }
        self.room -= whole;
        self.name_room = self.name_room.saturating_sub(plain);
        self.count += 1;
        true
    }

    /// Reserves room for those of `.` and `..` that come after the cookie. Returns the ones that
    /// fit, with their cookies, and whether all of them did.
    pub fn dots(&mut self) -> (Vec<(u64, &'static [u8])>, bool) {
        let mut due: Vec<(u64, &[u8])> = vec![(1, b"."), (2, b"..")];
        due.retain(|&(cookie, _)| cookie > self.cookie);
        let count = due.len();
        due.retain(|(_, name)| self.reserve(name));
        let is_whole = due.len() == count;
        (due, is_whole)
    }

    /// Writes one entry. `details` is called only for READDIRPLUS.
    pub fn entry(
        &self,
        reply: &mut Reply,
        (file_id, name, cookie): (u64, &[u8], u64),
        details: impl FnOnce() -> Option<Details>,
    ) {
        reply.bool(true).u64(file_id).opaque(name).u64(cookie);
        if self.is_plus {
            match details() {
                Some((attr, handle)) => reply.put(&attr).bool(true).opaque(&handle),
                None => reply.bool(false).bool(false),
            };
        }
    }

    /// Ends the list. Fails if entries remain and not even one of them fitted.
    pub fn finish(&self, reply: &mut Reply, is_end: bool) -> Outcome {
        reply.bool(false).bool(is_end);
        require(is_end || self.count > 0, NFS3ERR_TOOSMALL)
    }
}

impl Request<'_> {
    /// Returns the entries for `page`. If all that fit are AppleDouble files, it continues with the
    /// following ones, since an empty reply would give the client no cookie to continue from.
    async fn listed_entries(&self, page: &mut Page) -> Result<DirPage, Failure> {
        let unfilled = page.clone();
        let mut cookie = page.cookie;
        loop {
            let reserve = |name: &Name| page.reserve(name.as_bytes());
            let mut found = self.nodes.read_dir(self.ino, cookie, reserve).await?;
            let Some(last) = found.entries.last() else { return Ok(found) };
            cookie = last.cookie;
            let mut listed = Vec::with_capacity(found.entries.len());
            for entry in std::mem::take(&mut found.entries) {
                if !self.is_apple_double(&entry).await? {
                    listed.push(entry);
                }
            }
            if found.end || !listed.is_empty() {
                return Ok(DirPage { entries: listed, ..found });
            }
            *page = unfilled.clone();
        }
    }

    pub async fn read_dir(&mut self, is_plus: bool) -> Outcome {
        let mut page = Page::decode(&mut self.call.args, is_plus)?;
        let may_search = self.rights(&self.check_directory(self.ino, READ)?) & EXECUTE != 0;
        let (dots, has_all_dots) = page.dots();
        let mut found = self.listed_entries(&mut page).await?;
        if is_plus && self.is_nocto() {
            for entry in found.entries.iter_mut().filter(|it| it.attr.kind == Kind::File) {
                let fresh = self.report_attr(entry.attr.ino, AttrPurpose::Listing).await;
                entry.attr = fresh.unwrap_or(entry.attr);
            }
        }

        let encoder = &self.encoder;
        let codec = &self.encoder.codec;
        // For a file whose size is not known yet, the client must look it up.
        let details = |attr: sandfs_core::Attr| {
            (may_search && !attr.is_unsized)
                .then(|| (encoder.post_op(&attr), codec.encode(attr.ino)))
        };
        self.reply.put(&encoder.post_op(&found.dir)).u64(0);
        for (cookie, name) in dots {
            if name == b".." && self.ino == Ino::ROOT && codec.route.by_overview {
                page.entry(self.reply, (Ino::ROOT.0, name, cookie), || None);
                continue;
            }
            let attr = match name {
                b"." => found.dir,
                _ => self.nodes.attr(self.nodes.parent(self.ino)?)?,
            };
            page.entry(self.reply, (codec.file_id(attr.ino), name, cookie), || details(attr));
        }
        for entry in &found.entries {
            let basics = (codec.file_id(entry.attr.ino), entry.name.as_bytes(), entry.cookie);
            page.entry(self.reply, basics, || details(entry.attr));
        }
        page.finish(self.reply, found.end && has_all_dots)
    }
}
