//! Operations on directory entries.

use std::sync::Arc;

use super::{
    Body, Content, Dentries, Dentry, Edit, EntryOverride, Extent, Link, Meta, Mutation, Node,
    NodeEdit, Side, TreeResult, mutation::CTIME_TICK,
};
use crate::{
    Error, ErrorKind, Ino, Kind, MAX_DEPTH, Result, SetAttr, index::PinLevel, sqlite_files,
};

/// The most names that one file can have.
pub const MAX_LINKS: u32 = 32_000;
/// The longest target of a symlink, in bytes.
pub const MAX_TARGET: usize = 4095;

/// What kind of node to make.
#[derive(Clone, Debug)]
pub enum NewNodeKind {
    /// An empty file, by default with mode 0644.
    File,
    /// An empty directory, by default with mode 0755.
    Dir,
    /// A symlink to a target, which is kept as given.
    Symlink(Arc<[u8]>),
    /// A fifo, a socket, or a device with its major and minor number.
    Special(Kind, (u32, u32)),
}

/// A node to make.
#[derive(Clone, Debug)]
pub struct NewNode {
    /// Its kind.
    pub shape: NewNodeKind,
    /// The attributes that differ from the defaults.
    pub attrs: SetAttr,
    /// Makes the creation repeatable. If the name belongs to a node that was made with the same
    /// value, that node is returned in place of an error.
    pub verifier: Option<u64>,
}

impl From<NewNodeKind> for NewNode {
    fn from(shape: NewNodeKind) -> Self {
        Self { shape, attrs: SetAttr::default(), verifier: None }
    }
}

impl Mutation<'_> {
    /// Looks up a name that must exist and must not be hidden.
    pub(super) fn existing(&self, dentry: &Dentry) -> TreeResult<Link> {
        let found = self.view().lookup(dentry.dir, &dentry.name)?;
        Ok(found
            .filter(|link| !self.view().hides(dentry, link.is_dir))
            .ok_or(ErrorKind::NotFound)?)
    }

    /// Sets a directory entry. The caller updates the dentries of the nodes concerned.
    pub fn set_entry(&mut self, dentry: &Dentry, link: Option<Link>) -> TreeResult<()> {
        let dir = self.view().dir(dentry.dir)?;
        let hides = dir.listing.is_some_and(|listing| listing.find(&dentry.name).is_some());
        let entry = link.map(EntryOverride::Link).or(hides.then_some(EntryOverride::Removed));
        self.edit(dentry.dir, NodeEdit::EntryOverride(dentry.name.clone(), entry))?;
        Ok(self.modified(dentry.dir)?)
    }

    pub fn new_link(&self, ino: Ino, is_dir: bool) -> Link {
        Link { ino, cookie: self.storage().numbers(1), is_dir }
    }

    /// Returns the node that occupies a name which is wanted for a new one. A hidden node gives a
    /// policy error, so that its existence is not revealed.
    fn occupant(&self, dentry: &Dentry, for_dir: bool) -> TreeResult<Option<Link>> {
        let found = self.view().lookup(dentry.dir, &dentry.name)?;
        match found {
            Some(link) if !self.view().hides(dentry, link.is_dir) => {}
            _ => self.check_create(dentry, found.map_or(for_dir, |link| link.is_dir))?,
        }
        Ok(found)
    }

    pub fn create(&mut self, dentry: &Dentry, new: &NewNode) -> TreeResult<Ino> {
        if let Some(link) = self.occupant(dentry, matches!(new.shape, NewNodeKind::Dir))? {
            let is_repeat =
                new.verifier.is_some() && self.view().node(link.ino)?.meta.verifier == new.verifier;
            return if is_repeat { Ok(link.ino) } else { Err(ErrorKind::Exists.into()) };
        }
        let (mode, body) = self.body_for(dentry, &new.shape)?;
        if matches!(new.shape, NewNodeKind::File)
            && sqlite_files::split(&dentry.name).1 != sqlite_files::MAIN
        {
            self.pin_database_at(dentry, false)?;
        }
        let ino = Ino(self.storage().numbers(1));
        let link = Link { ino, cookie: ino.0, is_dir: matches!(body, Body::Dir(_)) };
        let mut meta = Meta::new(mode, self.now, self.storage().new_version());
        meta.set(new.attrs);
        meta.verifier = new.verifier;
        self.put(ino, Node { meta, dentries: [dentry.clone()].into(), body })?;
        self.set_entry(dentry, Some(link))?;
        if matches!(new.shape, NewNodeKind::File) && new.attrs.size.is_some_and(|size| size > 0) {
            self.set_attr(ino, new.attrs)?;
        }
        Ok(ino)
    }

    fn body_for(&self, dentry: &Dentry, shape: &NewNodeKind) -> Result<(u32, Body)> {
        Ok(match *shape {
            NewNodeKind::File => (0o644, Body::File(Content::default())),
            NewNodeKind::Dir if self.view().ancestor_dentries(dentry.dir).count() >= MAX_DEPTH => {
                let message = format!("directories nest at most {MAX_DEPTH} deep");
                return Err(Error::new(ErrorKind::NameTooLong, message));
            }
            NewNodeKind::Dir => (0o755, Body::empty_dir()),
            NewNodeKind::Symlink(ref target) if target.len() > MAX_TARGET => {
                return Err(ErrorKind::NameTooLong.into());
            }
            NewNodeKind::Symlink(ref target) if target.is_empty() || target.contains(&0) => {
                return Err(Error::new(ErrorKind::Invalid, "a symlink needs a target without NUL"));
            }
            NewNodeKind::Symlink(ref target) => (0o777, Body::Symlink(target.clone())),
            NewNodeKind::Special(Kind::File | Kind::Dir | Kind::Symlink, _) => {
                return Err(ErrorKind::Invalid.into());
            }
            NewNodeKind::Special(kind, device) => (0o644, Body::Special(kind, device)),
        })
    }

    pub fn link(&mut self, ino: Ino, dentry: &Dentry) -> TreeResult<()> {
        let attr = self.view().attr(ino)?;
        if self.occupant(dentry, false)?.is_some() {
            return Err(ErrorKind::Exists.into());
        }
        self.check_modify(ino, || false)?;
        if attr.kind == Kind::Dir {
            let message = "a directory cannot have a hard link";
            return Err(Error::new(ErrorKind::NotPermitted, message).into());
        }
        if attr.links >= MAX_LINKS {
            return Err(ErrorKind::TooManyLinks.into());
        }
        self.edit(ino, NodeEdit::AddDentry(dentry.clone()))?;
        self.pin_database_of(ino)?;
        self.names_changed(ino, Some(CTIME_TICK))?;
        self.set_entry(dentry, Some(self.new_link(ino, false)))
    }

    /// Removes one name from a node. The node is removed with its last name, unless it is held.
    pub(super) fn remove_name(&mut self, ino: Ino, dentry: &Dentry) -> TreeResult<()> {
        let node = self.view().node(ino)?;
        let is_last = node.dentries.len() == 1;
        let is_held = node.meta.held > 0 && self.side == Side::Live;
        let base = self.state.view(Side::Base).node(ino);
        if is_last || base.is_ok_and(|node| node.dentries.contains(dentry)) {
            self.record_base(ino, PinLevel::SmallText)?;
        }
        if is_last && !is_held {
            return Ok(self.discard(ino)?);
        }
        self.edit(ino, NodeEdit::RemoveDentry(dentry.clone()))?;
        Ok(self.names_changed(ino, Some(CTIME_TICK))?)
    }

    /// Advances a node's ctime after it has gained or lost a name, unless that is
    /// [kept](Self::kept_ctime).
    fn names_changed(&mut self, ino: Ino, tick: Option<i64>) -> Result<()> {
        match self.kept_ctime(ino, tick)? {
            Some(_) => Ok(()),
            None => self.update_meta(ino, |_| ()),
        }
    }

    /// Fails unless the node is an empty directory with `as_dir`, or not a directory without it.
    fn check_removable(&self, link: Link, as_dir: bool) -> TreeResult<()> {
        match (link.is_dir, as_dir) {
            (true, false) => Err(ErrorKind::IsDir.into()),
            (false, true) => Err(ErrorKind::NotDir.into()),
            (true, true) if !self.view().dir(link.ino)?.is_empty() => {
                Err(ErrorKind::NotEmpty.into())
            }
            _ => Ok(()),
        }
    }

    /// Removes an empty directory, or else anything but a directory.
    pub fn remove(&mut self, dentry: &Dentry, as_dir: bool) -> TreeResult<()> {
        let link = self.existing(dentry)?;
        self.check_remove(dentry, link.is_dir)?;
        self.check_removable(link, as_dir)?;
        self.remove_name(link.ino, dentry)?;
        self.frees = true;
        self.set_entry(dentry, None)
    }

    pub fn rename(&mut self, from: &Dentry, to: &Dentry) -> TreeResult<()> {
        let link = self.existing(from)?;
        let replaced = self.view().lookup(to.dir, &to.name)?;
        if replaced.is_some_and(|other| other.ino == link.ino) {
            return Ok(());
        }
        if link.is_dir && self.view().is_within(to.dir, link.ino) {
            let message = "a directory cannot be moved into itself";
            return Err(Error::new(ErrorKind::Invalid, message).into());
        }
        self.check_move(from, to, link)?;
        if let Some(other) = replaced {
            self.check_remove(to, other.is_dir)?;
            if other.is_dir && self.view().is_within(from.dir, other.ino) {
                return Err(ErrorKind::NotEmpty.into());
            }
            self.check_removable(other, link.is_dir)?;
            self.remove_name(other.ino, to)?;
        }
        if let Some(base_version) = self.record_base(link.ino, PinLevel::Small)?
            && (base_version.pin.is_some() || base_version.meta.size == 0)
        {
            self.stop_following(link.ino, &base_version)?;
        }
        self.edit(link.ino, NodeEdit::RemoveDentry(from.clone()))?;
        self.edit(link.ino, NodeEdit::AddDentry(to.clone()))?;
        if !link.is_dir {
            self.pin_database_of(link.ino)?;
        }
        // POSIX leaves it open whether a rename changes the ctime.
        self.names_changed(link.ino, None)?;
        // With this cookie, a listing in progress sees neither name twice, and does not miss a
        // replaced one.
        let cookie = match replaced {
            Some(other) => other.cookie,
            None if from.dir == to.dir => link.cookie,
            None => self.storage().numbers(1),
        };
        self.set_entry(from, None)?;
        self.set_entry(to, Some(Link { cookie, ..link }))
    }

    /// Removes a file's name, but keeps the file under the hidden name `held`.
    pub fn hold(&mut self, dentry: &Dentry, held: &Dentry) -> TreeResult<()> {
        let link = self.existing(dentry)?;
        self.release(held)?;
        self.is_step = true;
        self.update_meta(link.ino, |meta| meta.held += 1)?;
        self.push(Edit::Held(held.clone(), Some(link.ino)))?;
        self.remove(dentry, false)
    }

    /// Makes a read-only file that has only the hidden name `held`.
    pub fn hold_new(&mut self, held: &Dentry, bytes: &[u8]) -> Result<Ino> {
        self.release(held)?;
        self.is_step = false;
        let ino = Ino(self.storage().numbers(1));
        let blob = *self.blobs.push_mut(self.state.index.storage.write_blob(bytes)?);
        let meta = Meta { held: 1, ..Meta::new(0o444, self.now, self.storage().new_version()) };
        let body = Body::File(Content::of_extent(Extent::whole(blob)));
        self.put(ino, Node { meta, dentries: Dentries::new(), body })?;
        self.push(Edit::Held(held.clone(), Some(ino))).map(|()| ino)
    }

    /// Drops a hidden name, if there is one. Its directory may be gone.
    pub fn release(&mut self, held: &Dentry) -> Result<bool> {
        let Some(&ino) = self.state.tree.held.get(held) else { return Ok(false) };
        self.frees = true;
        self.is_step = false;
        self.push(Edit::Held(held.clone(), None))?;
        let node = self.view().node(ino)?;
        if node.dentries.is_empty() && node.meta.held == 1 {
            self.discard(ino)?;
        } else {
            self.update_meta(ino, |meta| meta.held -= 1)?;
        }
        Ok(true)
    }

    pub fn release_all(&mut self) -> Result<()> {
        self.state.tree.held.clone().keys().try_for_each(|held| self.release(held).map(drop))
    }
}
