//! Operations on directory entries.

use std::sync::Arc;

use super::{Body, Content, Dir, Edit, Entry, Link, Meta, Node, NodeEdit, Place, Side, Step, Txn};
use crate::{Error, ErrorKind, Ino, Kind, MAX_DEPTH, Result, SetAttr, index::Want, sqlite_files};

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
    /// What differs from the defaults.
    pub attrs: SetAttr,
    /// If a node made with the same value has the name, that node is the result, not an error.
    pub verifier: Option<u64>,
}

impl From<NewNodeKind> for NewNode {
    fn from(shape: NewNodeKind) -> Self {
        Self { shape, attrs: SetAttr::default(), verifier: None }
    }
}

impl Txn<'_> {
    pub(super) fn existing(&self, place: &Place) -> Step<Link> {
        let found = self.view().lookup(place.dir, &place.name)?;
        Ok(found
            .filter(|link| !self.view().hides(place, link.is_dir))
            .ok_or(ErrorKind::NotFound)?)
    }

    /// Sets an entry, and leaves the places of the nodes concerned to the caller.
    pub fn set_entry(&mut self, place: &Place, link: Option<Link>) -> Step<()> {
        let dir = self.view().dir(place.dir)?;
        let hides = dir.listing.is_some_and(|listing| listing.find(&place.name).is_some());
        let entry = link.map(Entry::Link).or(hides.then_some(Entry::Removed));
        self.edit(place.dir, NodeEdit::Entry(place.name.clone(), entry))?;
        Ok(self.modified(place.dir)?)
    }

    pub fn new_link(&self, ino: Ino, is_dir: bool) -> Link {
        Link { ino, cookie: self.storage().numbers(1), is_dir }
    }

    /// What has a name that is wanted for something new. A hidden entry is refused, not reported.
    fn occupant(&self, place: &Place, for_dir: bool) -> Step<Option<Link>> {
        let found = self.view().lookup(place.dir, &place.name)?;
        match found {
            Some(link) if !self.view().hides(place, link.is_dir) => {}
            _ => self.permit_new(place, found.map_or(for_dir, |link| link.is_dir))?,
        }
        Ok(found)
    }

    pub fn create(&mut self, place: &Place, new: &NewNode) -> Step<Ino> {
        if let Some(link) = self.occupant(place, matches!(new.shape, NewNodeKind::Dir))? {
            let is_repeat =
                new.verifier.is_some() && self.view().node(link.ino)?.meta.verifier == new.verifier;
            return if is_repeat { Ok(link.ino) } else { Err(ErrorKind::Exists.into()) };
        }
        let (mode, body) = self.body_for(place, &new.shape)?;
        if matches!(new.shape, NewNodeKind::File)
            && sqlite_files::split(&place.name).1 != sqlite_files::MAIN
        {
            self.pin_database_at(place, false)?;
        }
        let ino = Ino(self.storage().numbers(1));
        let link = Link { ino, cookie: ino.0, is_dir: matches!(body, Body::Dir(_)) };
        let mut meta = Meta::new(mode, self.now, self.storage().new_version());
        meta.set(new.attrs);
        meta.verifier = new.verifier;
        self.put(ino, Node { meta, places: vec![place.clone()], body })?;
        self.set_entry(place, Some(link))?;
        if matches!(new.shape, NewNodeKind::File) && new.attrs.size.is_some_and(|size| size > 0) {
            self.set_attr(ino, new.attrs)?;
        }
        Ok(ino)
    }

    fn body_for(&self, place: &Place, shape: &NewNodeKind) -> Result<(u32, Body)> {
        Ok(match *shape {
            NewNodeKind::File => (0o644, Body::File(Content::default())),
            NewNodeKind::Dir if self.view().climb(place.dir).count() >= MAX_DEPTH => {
                let message = format!("directories nest at most {MAX_DEPTH} deep");
                return Err(Error::new(ErrorKind::NameTooLong, message));
            }
            NewNodeKind::Dir => (0o755, Body::Dir(Dir::default())),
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

    pub fn link(&mut self, ino: Ino, place: &Place) -> Step<()> {
        let attr = self.view().attr(ino)?;
        if self.occupant(place, false)?.is_some() {
            return Err(ErrorKind::Exists.into());
        }
        self.permit_change(ino, || false)?;
        if attr.kind == Kind::Dir {
            let message = "a directory cannot have a hard link";
            return Err(Error::new(ErrorKind::NotPermitted, message).into());
        }
        if attr.links >= MAX_LINKS {
            return Err(ErrorKind::TooManyLinks.into());
        }
        self.edit(ino, NodeEdit::AddPlace(place.clone()))?;
        self.pin_database_of(ino)?;
        self.stamp(ino, |_| ())?;
        self.set_entry(place, Some(self.new_link(ino, false)))
    }

    /// Takes one name from a node, which goes with its last.
    pub(super) fn unname(&mut self, ino: Ino, place: &Place) -> Step<()> {
        let node = self.view().node(ino)?;
        let (is_last, is_held) =
            (node.places.len() == 1, node.meta.held > 0 && self.side == Side::Live);
        let base = self.state.view(Side::Base).node(ino);
        if is_last || base.is_ok_and(|node| node.places.contains(place)) {
            self.fix_base(ino, Want::SmallText)?;
        }
        if is_last && !is_held {
            return Ok(self.discard(ino)?);
        }
        self.edit(ino, NodeEdit::RemovePlace(place.clone()))?;
        Ok(self.stamp(ino, |_| ())?)
    }

    /// Whether a node can be removed by an operation that expects a directory, or expects none.
    fn check_removable(&self, link: Link, as_dir: bool) -> Step<()> {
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
    pub fn remove(&mut self, place: &Place, as_dir: bool) -> Step<()> {
        let link = self.existing(place)?;
        self.permit_loss(place, link.is_dir)?;
        self.check_removable(link, as_dir)?;
        self.unname(link.ino, place)?;
        self.frees = true;
        self.set_entry(place, None)
    }

    pub fn rename(&mut self, from: &Place, to: &Place) -> Step<()> {
        let link = self.existing(from)?;
        let replaced = self.view().lookup(to.dir, &to.name)?;
        if replaced.is_some_and(|other| other.ino == link.ino) {
            return Ok(());
        }
        if link.is_dir && self.view().is_within(to.dir, link.ino) {
            let message = "a directory cannot be moved into itself";
            return Err(Error::new(ErrorKind::Invalid, message).into());
        }
        self.permit_move(from, to, link)?;
        if let Some(other) = replaced {
            self.permit_loss(to, other.is_dir)?;
            if other.is_dir && self.view().is_within(from.dir, other.ino) {
                return Err(ErrorKind::NotEmpty.into());
            }
            self.check_removable(other, link.is_dir)?;
            self.unname(other.ino, to)?;
        }
        if let Some(basis) = self.fix_base(link.ino, Want::Small)?
            && (basis.pin.is_some() || basis.meta.size == 0)
        {
            self.stop_following(link.ino, &basis)?;
        }
        self.edit(link.ino, NodeEdit::RemovePlace(from.clone()))?;
        self.edit(link.ino, NodeEdit::AddPlace(to.clone()))?;
        if !link.is_dir {
            self.pin_database_of(link.ino)?;
        }
        self.stamp(link.ino, |_| ())?;
        // A listing that is under way meets neither name twice, and does not miss a replaced one.
        let cookie = match replaced {
            Some(other) => other.cookie,
            None if from.dir == to.dir => link.cookie,
            None => self.storage().numbers(1),
        };
        self.set_entry(from, None)?;
        self.set_entry(to, Some(Link { cookie, ..link }))
    }

    /// Removes a file's name, but keeps the file under the hidden name `held`.
    pub fn hold(&mut self, place: &Place, held: &Place) -> Step<()> {
        let link = self.existing(place)?;
        self.release(held)?;
        self.is_step = true;
        self.stamp(link.ino, |meta| meta.held += 1)?;
        self.push(Edit::Held(held.clone(), Some(link.ino)))?;
        self.remove(place, false)
    }

    /// Drops a hidden name, if there is one. Its directory may be gone.
    pub fn release(&mut self, held: &Place) -> Result<bool> {
        let Some(&ino) = self.state.tree.held.get(held) else { return Ok(false) };
        (self.frees, self.is_step) = (true, false);
        self.push(Edit::Held(held.clone(), None))?;
        let node = self.view().node(ino)?;
        if node.places.is_empty() && node.meta.held == 1 {
            self.discard(ino)?;
        } else {
            self.stamp(ino, |meta| meta.held -= 1)?;
        }
        Ok(true)
    }

    pub fn release_all(&mut self) -> Result<()> {
        self.state.tree.held.clone().keys().try_for_each(|held| self.release(held).map(drop))
    }
}
