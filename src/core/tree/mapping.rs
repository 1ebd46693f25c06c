//! Places sources in the tree, and takes them out. Both layers are edited, so a mapping is not a
//! change.

use super::{
    Body, Dentries, Dentry, Edit, Layer, Meta, Mutation, Node, NodeEdit, Side, Stop, TreeResult,
};
use crate::{Error, ErrorKind, Ino, Kind, Remedy, Result, WorkspacePath, index::IndexEntry};

impl Mutation<'_> {
    /// Gives a new state its empty root.
    pub fn create_root(&mut self) -> Result<()> {
        self.push(Edit::Index(self.state.index.id))?;
        let root = self.plain_dir(Dentries::new());
        for side in [Side::Base, Side::Live] {
            self.side = side;
            self.put(Ino::ROOT, root.clone())?;
        }
        Ok(())
    }

    /// Makes an empty directory with the default mode.
    pub(super) fn plain_dir(&self, dentries: Dentries) -> Node {
        let meta = Meta::new(0o755, self.now, self.storage().new_version());
        Node { meta, dentries, body: Body::empty_dir() }
    }

    /// Shows the source `root` at `at`, in place of whatever entry was there.
    pub fn map(&mut self, at: &WorkspacePath, root: &IndexEntry) -> TreeResult<()> {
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
            self.map_below(at, root).map_err(|stop| stop.at(at))?;
        }
        Ok(self.push(Edit::Mapping(at.clone(), Some(root.ino)))?)
    }

    /// Fails if anything at or under `at` differs from the earlier live layer `checked`.
    pub fn check_untouched(&self, at: &WorkspacePath, checked: &Layer) -> TreeResult<()> {
        let live = self.state.live();
        let earlier = super::View { layer: checked, ..live };
        let Some(top) = live.at(at)? else { return Ok(()) };
        let is_inside = |view: super::View<'_>, ino: Ino| {
            let dentries = view.node(ino).map(|node| node.dentries.clone()).unwrap_or_default();
            ino == top || dentries.iter().any(|dentry| view.is_within(dentry.dir, top))
        };
        let touched = earlier.differing(live);
        if touched.into_iter().any(|ino| is_inside(earlier, ino) || is_inside(live, ino)) {
            let message = "it is being written to; try again once that has ended";
            return Err(Error::new(ErrorKind::Busy, message).at(at).into());
        }
        Ok(())
    }

    /// Removes the source at `at` from both layers.
    pub fn unmap(&mut self, at: &WorkspacePath) -> TreeResult<()> {
        self.push(Edit::Mapping(at.clone(), None))?;
        self.is_rebase = true;
        let mappings = self.state.tree.mappings.clone();
        for side in [Side::Base, Side::Live] {
            self.side = side;
            if at.is_root() {
                let names = self.view().dir(Ino::ROOT).map(|dir| dir.all()).unwrap_or_default();
                for (name, _) in names {
                    self.remove_tree(&at.join(&name))?;
                }
                self.edit(Ino::ROOT, NodeEdit::Body(Body::empty_dir()))?;
                self.modified(Ino::ROOT)?;
            }
            // The empty directories that only led to the source are removed too.
            let mut next = Some(at.clone()).filter(|at| !at.is_root());
            while let Some(path) = next {
                self.remove_tree(&path)?;
                next = path.parent().filter(|dir| {
                    let is_mapped = dir.ancestors().any(|above| mappings.contains_key(&above));
                    let view = self.view();
                    let is_empty = |ino| view.dir(ino).is_ok_and(|dir| dir.is_empty());
                    !dir.is_root()
                        && !is_mapped
                        && matches!(view.at(dir), Ok(Some(ino)) if is_empty(ino))
                });
            }
        }
        Ok(())
    }

    fn map_root(&mut self, root: &IndexEntry) -> TreeResult<()> {
        if root.meta().kind != Kind::Dir {
            let message = format!("{} is a file, so it cannot be the root", root.root.label);
            let error = Error::new(ErrorKind::NotDir, message);
            return Err(error.with_remedy(Remedy::MapFileAtPath).into());
        }
        for side in [Side::Base, Side::Live] {
            self.side = side;
            for (name, _) in self.view().dir(Ino::ROOT)?.all() {
                let listing = self
                    .state
                    .index
                    .listing(root.ino)
                    .ok_or_else(|| Stop::NeedsListings(vec![root.ino]))?;
                if listing.find(&name).is_some() {
                    let message = format!("both the workspace and the source have /{name}");
                    return Err(Error::new(ErrorKind::Exists, message).into());
                }
            }
            self.edit(Ino::ROOT, NodeEdit::Lower(Some(root.ino)))?;
            let source = Meta::of_source(root.meta());
            self.update_meta(Ino::ROOT, |meta| *meta = Meta { ctime: meta.ctime, ..source })?;
        }
        Ok(())
    }

    fn map_below(&mut self, at: &WorkspacePath, root: &IndexEntry) -> TreeResult<()> {
        // The numbers of the directories above `at`. The base layer takes the same ones if they are
        // free there.
        let mut way = Vec::new();
        self.is_rebase = true;
        for side in [Side::Live, Side::Base] {
            self.side = side;
            let mut dir = Ino::ROOT;
            for (depth, name) in at.parent().iter().flat_map(WorkspacePath::names).enumerate() {
                let dentry = Dentry { dir, name };
                dir = match self.view().lookup(dir, &dentry.name)? {
                    Some(link) => link.ino,
                    None => {
                        let free =
                            way.get(depth).copied().filter(|&i| self.view().attr(i).is_err());
                        let ino = free.unwrap_or_else(|| Ino(self.storage().numbers(1)));
                        self.put(ino, self.plain_dir([dentry.clone()].into()))?;
                        self.set_entry(&dentry, Some(self.new_link(ino, true)))?;
                        ino
                    }
                };
                way.push(dir);
            }
            let dentry = Dentry { dir, name: at.name().ok_or(ErrorKind::Invalid)? };
            self.remove_tree(at)?;
            let node = Node::of_source(root, [dentry.clone()].into());
            let link = self.new_link(root.ino, node.kind() == Kind::Dir);
            self.put(root.ino, node)?;
            self.set_entry(&dentry, Some(link))?;
        }
        self.side = Side::Live;
        Ok(())
    }
}
