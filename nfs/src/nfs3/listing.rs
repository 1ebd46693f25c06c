//! READDIR and READDIRPLUS, which share their cookies.

use nfsserve::nfs::{nfsstat3::NFS3ERR_TOOSMALL, post_op_attr};
use sandfs_core::{DirPage, Ino, Name};

use super::{
    Failure, Job, Outcome,
    permit::{EXECUTE, READ, require},
};
use crate::{
    MAX_IO,
    handle::HANDLE_LEN,
    wire::{Garbage, Reader, Reply},
};

/// The size of a reply without entries, and what READDIRPLUS adds to an entry.
const FRAME: usize = 4 + 88 + 8 + 8;
const EXTRAS: usize = 88 + 8 + HANDLE_LEN;

/// A node's attributes and handle.
pub(super) type Details = (post_op_attr, [u8; HANDLE_LEN]);

/// One reply's worth of a listing.
#[derive(Clone)]
pub(super) struct Page {
    /// The entry to go on after.
    pub cookie: u64,
    is_plus: bool,
    /// The room that is left for names alone, and in all.
    name_room: usize,
    room: usize,
    count: usize,
}

impl Page {
    pub fn decode(args: &mut Reader<'_>, is_plus: bool) -> Result<Self, Garbage> {
        // A cookie is good for ever, so there is nothing to verify.
        let (cookie, _verifier, first) = (args.u64()?, args.u64()?, args.u32()?);
        let size = if is_plus { args.u32()? } else { first };
        let room = (size.min(MAX_IO) as usize).saturating_sub(FRAME);
        Ok(Self { cookie, is_plus, name_room: first as usize, room, count: 0 })
    }

    /// Sets room aside for an entry. After one that does not fit, none does.
    pub fn fits(&mut self, name: &[u8]) -> bool {
        let plain = 24 + name.len().next_multiple_of(4);
        let whole = plain + if self.is_plus { EXTRAS } else { 0 };
        if whole > self.room || (self.count > 0 && plain > self.name_room) {
            self.room = 0;
            return false;
        }
        self.room -= whole;
        self.name_room = self.name_room.saturating_sub(plain);
        self.count += 1;
        true
    }

    /// Which of `.` and `..` are due and fit, with their cookies, and whether all that are due do.
    pub fn dots(&mut self) -> (Vec<(u64, &'static [u8])>, bool) {
        let mut due: Vec<(u64, &[u8])> = vec![(1, b"."), (2, b"..")];
        due.retain(|&(cookie, _)| cookie > self.cookie);
        let count = due.len();
        due.retain(|(_, name)| self.fits(name));
        let is_whole = due.len() == count;
        (due, is_whole)
    }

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

    pub fn finish(&self, reply: &mut Reply, is_end: bool) -> Outcome {
        reply.bool(false).bool(is_end);
        require(is_end || self.count > 0, NFS3ERR_TOOSMALL)
    }
}

impl Job<'_> {
    /// The entries for `page`. If all that fit are ones that the client does not get, it goes on
    /// to the next, since an empty reply would give the client no cookie to go on from.
    async fn listed_entries(&self, page: &mut Page) -> Result<DirPage, Failure> {
        let unfilled = page.clone();
        let mut cookie = page.cookie;
        loop {
            let fits = |name: &Name| page.fits(name.as_bytes());
            let mut found = self.nodes.read_dir(self.ino, cookie, fits).await?;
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
        let may_search = self.rights(&self.directory(self.ino, READ)?) & EXECUTE != 0;
        let (dots, has_all_dots) = page.dots();
        let found = self.listed_entries(&mut page).await?;

        let (teller, mint) = (&self.teller, &self.teller.mint);
        // For a file whose size is not known yet, the client must look it up.
        let details = |attr: sandfs_core::Attr| {
            (may_search && !attr.is_unsized).then(|| (teller.post_op(&attr), mint.handle(attr.ino)))
        };
        self.reply.put(&teller.post_op(&found.dir)).u64(0);
        for (cookie, name) in dots {
            if name == b".." && self.ino == Ino::ROOT && mint.route.by_overview {
                page.entry(self.reply, (Ino::ROOT.0, name, cookie), || None);
                continue;
            }
            let attr = match name {
                b"." => found.dir,
                _ => self.nodes.attr(self.nodes.parent(self.ino)?)?,
            };
            page.entry(self.reply, (mint.file_id(attr.ino), name, cookie), || details(attr));
        }
        for entry in &found.entries {
            let basics = (mint.file_id(entry.attr.ino), entry.name.as_bytes(), entry.cookie);
            page.entry(self.reply, basics, || details(entry.attr));
        }
        page.finish(self.reply, found.end && has_all_dots)
    }
}
