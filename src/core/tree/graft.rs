//! Setting what a path holds, whatever was there. No symlink is followed.

use super::{Body, Edit, Leaf, Meta, Node, NodeEdit, Place, Side, Step, Txn};
use crate::{ErrorKind, Ino, Kind, WorkspacePath, index::Want, sqlite_files};

impl Txn<'_> {
    /// Removes what is at `path`, with all that is under it. No directory is listed for that.
    pub fn prune(&mut self, path: &WorkspacePath) -> Step<()> {
        let Some((parent, name)) = path.parent().zip(path.name()) else { return Ok(()) };
        let Some(ino) = self.view().at(path)? else { return Ok(()) };
        let dir = self.view().at(&parent)?.ok_or(ErrorKind::NotFound)?;
        let mut all = vec![(Place { dir, name }, ino)];
        let mut next = 0;
        while let Some(&(_, dir)) = all.get(next) {
            let entries = self.view().dir(dir).map(|dir| dir.all()).unwrap_or_default();
            all.extend(entries.into_iter().map(|(name, link)| (Place { dir, name }, link.ino)));
            next += 1;
        }
        if self.is_change() {
            self.require_bases(all.iter().map(|&(_, ino)| ino), Want::SmallText)?;
        }
        for (place, ino) in all.iter().rev() {
            if self.side == Side::Base && self.state.tree.unsafe_bases.contains(ino) {
                self.push(Edit::UnsafeBase(*ino, false))?;
            }
            self.unname(*ino, place)?;
        }
        self.set_entry(&all[0].0, None)
    }

    /// The number that a new node gets, which is `wanted` if no other node has that.
    fn vacant(&self, wanted: Ino) -> Ino {
        let view = self.view();
        let is_taken =
            matches!(view.own(wanted), Ok(Some(_))) || view.whereabouts(wanted).is_some();
        if is_taken || wanted == Ino(0) { Ino(self.storage().numbers(1)) } else { wanted }
    }

    fn insert(&mut self, place: Place, leaf: &Leaf) -> Step<Ino> {
        // The entries of a source's directory know it by its entry's number.
        let lower = leaf.entry().filter(|_| leaf.is_dir());
        let ino = lower.unwrap_or_else(|| self.vacant(leaf.ino));
        let meta = Meta { ctime: self.now.after(leaf.meta.ctime), ..leaf.meta };
        self.put(ino, Node { meta, places: vec![place.clone()], body: leaf.body.clone() })?;
        self.set_entry(&place, Some(self.new_link(ino, leaf.is_dir())))?;
        Ok(ino)
    }

    /// The directory at `path`. One that is missing is made like the other layer's.
    fn directory(&mut self, path: &WorkspacePath) -> Step<Ino> {
        let other = if self.side == Side::Base { Side::Live } else { Side::Base };
        let (mut dir, mut so_far) = (Ino::ROOT, WorkspacePath::root());
        for name in path.names() {
            so_far = so_far.join(&name);
            dir = match self.view().lookup(dir, &name)? {
                Some(link) if link.is_dir => link.ino,
                _ => {
                    self.prune(&so_far)?;
                    let view = self.state.view(other);
                    let model = view.at(&so_far).ok().flatten().and_then(|ino| view.leaf(ino).ok());
                    let Node { meta, body, .. } = self.plain_dir(Vec::new());
                    let leaf =
                        model.filter(Leaf::is_dir).unwrap_or(Leaf { ino: Ino(0), meta, body });
                    self.insert(Place { dir, name }, &leaf)?
                }
            };
        }
        Ok(dir)
    }

    /// Puts `leaf` at `path`, and returns its number. A directory that is there stays with its
    /// entries, unless `leaf` brings its own. A file that is there keeps its number if `in_place`.
    pub fn graft(&mut self, path: &WorkspacePath, leaf: &Leaf, in_place: bool) -> Step<Ino> {
        self.imports = true;
        if let Body::File(content) = &leaf.body
            && self.is_change()
            && let Some((parent, name)) = path.parent().zip(path.name())
            && (sqlite_files::is_main_size(content.size)
                || sqlite_files::split(&name).1 != sqlite_files::MAIN)
            && let Some(dir) = self.view().at(&parent)?
            && self.view().attr(dir)?.kind == Kind::Dir
        {
            self.pin_database_at(&Place { dir, name }, content.size > 0)?;
        }
        if let Some(ino) = self.view().at(path)? {
            let old = self.view().attr(ino)?;
            let Meta { mode, owner, mtime, version, .. } = leaf.meta;
            if old.kind == Kind::Dir && leaf.is_dir() && (leaf.entry().is_none() || path.is_root())
            {
                if old.mode != mode {
                    self.stamp(ino, |meta| meta.mode = mode)?;
                }
                return Ok(ino);
            }
            // Another name of the file must keep its content, unless that is meant too.
            let is_alone = self.view().node(ino)?.places.len() == 1 || leaf.ino == ino;
            if in_place && is_alone && old.kind == Kind::File && leaf.kind() == Kind::File {
                self.fix_base(ino, Want::SmallText)?;
                self.edit(ino, NodeEdit::Body(leaf.body.clone()))?;
                let found = self.view().followed(ino)?.filter(|_| self.is_rebase);
                let salt = found.as_ref().map_or(0, |found| found.facts.salt);
                self.stamp(ino, |meta| {
                    meta.mtime = match found {
                        _ if old.version.0 == version.0 ^ salt => old.mtime,
                        Some(_) if salt == 0 && mtime != old.mtime => mtime,
                        _ => meta.ctime,
                    };
                    (meta.mode, meta.owner, meta.version) = (mode, owner, version);
                })?;
                return Ok(ino);
            }
            self.prune(path)?;
        }
        let (parent, name) = path.parent().zip(path.name()).ok_or(ErrorKind::IsDir)?;
        let dir = self.directory(&parent)?;
        let mut leaf = leaf.clone();
        if self.is_change() {
            // To a build it is new here, however old it is where it comes from.
            leaf.meta.mtime = self.now;
        }
        self.insert(Place { dir, name }, &leaf)
    }

    /// Puts a leaf in the base, under the number of the live node at `twin` if it can.
    pub fn graft_base(
        &mut self,
        path: &WorkspacePath,
        leaf: &Leaf,
        twin: &WorkspacePath,
    ) -> Step<()> {
        let live = self.state.live();
        let twin = live.at(twin)?.map(|ino| live.leaf(ino)).transpose()?;
        let twin = twin.filter(|twin| twin.kind() == leaf.kind());
        let wanted = Leaf { ino: twin.as_ref().map_or(leaf.ino, |twin| twin.ino), ..leaf.clone() };
        let ino = self.graft(path, &wanted, false)?;
        let is_alike = |twin: &Leaf| {
            (twin.ino, twin.entry(), twin.meta.mode) == (ino, leaf.entry(), leaf.meta.mode)
        };
        if matches!(leaf.body, Body::Follows(_))
            && twin.as_ref().is_some_and(is_alike)
            && self.state.live().node(ino)?.places == self.view().node(ino)?.places
        {
            self.push(Edit::Mirror(ino))?;
        }
        Ok(())
    }
}
