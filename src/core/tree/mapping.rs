//! Placing a source in the tree. Both layers get it, so it is no change.

use super::{Body, Dir, Edit, Link, Meta, Node, NodeEdit, Place, Side, Step, Stop, Txn};
use crate::{Error, ErrorKind, Ino, Kind, Result, WorkspacePath, index::Found};

impl Txn<'_> {
    /// Gives a new state its empty root.
    pub fn plant(&mut self) -> Result<()> {
        self.push(Edit::Generation(self.state.index.id))?;
        let root = self.plain_dir(Vec::new());
        for side in [Side::Base, Side::Live] {
            self.side = side;
            self.put(Ino::ROOT, root.clone())?;
        }
        Ok(())
    }

    fn plain_dir(&self, places: Vec<Place>) -> Node {
        let meta = Meta::new(0o755, self.now, self.storage().new_version());
        Node { meta, places, body: Body::Dir(Dir::default()) }
    }

    /// Shows the source `root` at `at`, in place of whatever unchanged entry was there.
    pub fn map(&mut self, at: &WorkspacePath, root: &Found) -> Step<()> {
        let refuse = |why: &str| Err(Error::new(ErrorKind::Exists, why).at(at).into());
        let mappings = &self.state.tree.mappings;
        if mappings.contains_key(at) {
            return refuse("a source is mapped there already; unmap it first");
        }
        if at.is_root() {
            self.map_root(root)?;
        } else {
            let taken = self.view().at(at)?.is_some();
            if taken && mappings.keys().any(|other| other.starts_with(at)) {
                return refuse("another source is mapped below it; map the outer one first");
            }
            if taken && !self.is_replaceable(at)? {
                return refuse("the workspace has changes there; move them away first");
            }
            self.map_below(at, root).map_err(|stop| stop.at(at))?;
        }
        Ok(self.push(Edit::Mapping(at.clone(), Some(root.ino)))?)
    }

    fn is_replaceable(&self, at: &WorkspacePath) -> Step<bool> {
        let (base, live) = (self.state.view(Side::Base), self.state.live());
        let Some(ino) = live.at(at)? else { return Ok(true) };
        if live.attr(ino)?.kind == Kind::Dir && live.lower(ino).is_none() {
            return Ok(live.dir(ino)?.is_empty() && base.at(at)?.is_none());
        }
        let is_inside = |view: super::View<'_>, other: Ino| {
            let places = view.node(other).map(|node| node.places.clone()).unwrap_or_default();
            other == ino || places.iter().any(|place| view.is_within(place.dir, ino))
        };
        let touched = base.differing(live);
        Ok(base.at(at)? == Some(ino)
            && !touched.into_iter().any(|other| is_inside(base, other) || is_inside(live, other)))
    }

    fn map_root(&mut self, root: &Found) -> Step<()> {
        if root.meta().kind != Kind::Dir {
            let message = format!("{} is a file, so it needs a name to go by", root.root.label);
            return Err(Error::new(ErrorKind::NotDir, message).into());
        }
        for side in [Side::Base, Side::Live] {
            self.side = side;
            for (name, _) in self.view().dir(Ino::ROOT)?.all() {
                let listing = self.state.index.listing(root.ino).ok_or(Stop::Listing(root.ino))?;
                if listing.find(&name).is_some() {
                    let message = format!("both the workspace and the source have /{name}");
                    return Err(Error::new(ErrorKind::Exists, message).into());
                }
            }
            self.edit(Ino::ROOT, NodeEdit::Lower(Some(root.ino)))?;
            let source = Meta::of_source(root.meta());
            self.stamp(Ino::ROOT, |meta| *meta = Meta { ctime: meta.ctime, ..source })?;
        }
        Ok(())
    }

    fn map_below(&mut self, at: &WorkspacePath, root: &Found) -> Step<()> {
        // The directories on the way, whose numbers the base then takes if they are free there.
        let mut way = Vec::new();
        for side in [Side::Live, Side::Base] {
            self.side = side;
            let mut dir = Ino::ROOT;
            for (depth, name) in at.parent().iter().flat_map(WorkspacePath::names).enumerate() {
                let place = Place { dir, name };
                dir = match self.view().lookup(dir, &place.name)? {
                    Some(link) => link.ino,
                    None => {
                        let free =
                            way.get(depth).copied().filter(|&i| self.view().attr(i).is_err());
                        let ino = free.unwrap_or_else(|| Ino(self.storage().numbers(1)));
                        self.put(ino, self.plain_dir(vec![place.clone()]))?;
                        self.set_entry(&place, Some(self.new_link(ino, true)))?;
                        ino
                    }
                };
                way.push(dir);
            }
            let place = Place { dir, name: at.name().ok_or(ErrorKind::Invalid)? };
            if let Some(covered) = self.view().lookup(dir, &place.name)? {
                self.known_subtree(covered).into_iter().try_for_each(|ino| self.discard(ino))?;
            }
            let node = Node::of_source(root, vec![place.clone()]);
            let link = self.new_link(root.ino, node.kind() == Kind::Dir);
            self.put(root.ino, node)?;
            self.set_entry(&place, Some(link))?;
        }
        self.side = Side::Live;
        Ok(())
    }

    /// A node and all under it that has a number so far.
    fn known_subtree(&self, top: Link) -> Vec<Ino> {
        let (mut ahead, mut all) = (vec![top], Vec::new());
        while let Some(link) = ahead.pop() {
            all.push(link.ino);
            if let Ok(dir) = self.view().dir(link.ino) {
                ahead.extend(dir.after(0).map(|(_, link)| link));
            }
        }
        all
    }
}
