//! Sets what a path holds, whatever was there before. No symlink is followed.

use super::{Body, Dentries, Dentry, Edit, Leaf, Meta, Mutation, Node, NodeEdit, Side, TreeResult};
use crate::{ErrorKind, Ino, Kind, WorkspacePath, index::PinLevel, sqlite_files};

impl Mutation<'_> {
    /// Removes what is at `path`, with everything under it. No directory is listed for that.
    pub fn remove_tree(&mut self, path: &WorkspacePath) -> TreeResult<()> {
        let Some((parent, name)) = path.parent().zip(path.name()) else { return Ok(()) };
        let Some(ino) = self.view().at(path)? else { return Ok(()) };
        let dir = self.view().at(&parent)?.ok_or(ErrorKind::NotFound)?;
        let mut all = vec![(Dentry { dir, name }, ino)];
        let mut next = 0;
        while let Some(&(_, dir)) = all.get(next) {
            let entries = self.view().dir(dir).map(|dir| dir.all()).unwrap_or_default();
            all.extend(entries.into_iter().map(|(name, link)| (Dentry { dir, name }, link.ino)));
            next += 1;
        }
        if self.is_change() {
            self.require_bases(all.iter().map(|&(_, ino)| ino), PinLevel::SmallText)?;
        }
        for (dentry, ino) in all.iter().rev() {
            if self.side == Side::Base && self.state.tree.stale_bases.contains(ino) {
                self.push(Edit::StaleBase(*ino, false))?;
            }
            self.remove_name(*ino, dentry)?;
        }
        self.set_entry(&all[0].0, None)
    }

    /// Returns `wanted` if no node has that number, and otherwise a new number.
    fn free_number(&self, wanted: Ino) -> Ino {
        let view = self.view();
        let is_taken =
            matches!(view.own(wanted), Ok(Some(_))) || view.reachable_path(wanted).is_some();
        if is_taken || wanted == Ino(0) { Ino(self.storage().numbers(1)) } else { wanted }
    }

    fn insert(&mut self, dentry: Dentry, leaf: &Leaf) -> TreeResult<Ino> {
        // The entries of a source's directory refer to it by its entry's number, so it must keep
        // that.
        let lower = if leaf.is_dir() { leaf.entry() } else { None };
        let ino = lower.unwrap_or_else(|| self.free_number(leaf.ino));
        let meta = Meta { ctime: self.now.after(leaf.meta.ctime), ..leaf.meta };
        self.put(ino, Node { meta, dentries: [dentry.clone()].into(), body: leaf.body.clone() })?;
        self.set_entry(&dentry, Some(self.new_link(ino, leaf.is_dir())))?;
        Ok(ino)
    }

    /// Returns the directory at `path`. A missing one is made, with the attributes that it has in
    /// the other layer.
    fn ensure_dir(&mut self, path: &WorkspacePath) -> TreeResult<Ino> {
        if let Some(ino) = self.view().at(path)?
            && self.view().attr(ino)?.kind == Kind::Dir
        {
            return Ok(ino);
        }
        let other = if self.side == Side::Base { Side::Live } else { Side::Base };
        let mut dir = Ino::ROOT;
        let mut so_far = WorkspacePath::root();
        for name in path.names() {
            so_far = so_far.join(&name);
            dir = match self.view().lookup(dir, &name)? {
                Some(link) if link.is_dir => link.ino,
                _ => {
                    self.remove_tree(&so_far)?;
                    let view = self.state.view(other);
                    let model = view.at(&so_far).ok().flatten().and_then(|ino| view.leaf(ino).ok());
                    let Node { meta, body, .. } = self.plain_dir(Dentries::new());
                    let leaf =
                        model.filter(Leaf::is_dir).unwrap_or(Leaf { ino: Ino(0), meta, body });
                    self.insert(Dentry { dir, name }, &leaf)?
                }
            };
        }
        Ok(dir)
    }

    /// Puts `leaf` at `path`, and returns its number. A directory that is there stays with its
    /// entries, unless `leaf` brings its own. A file that is there keeps its number if `in_place`.
    pub fn put_leaf(
        &mut self,
        path: &WorkspacePath,
        leaf: &Leaf,
        in_place: bool,
    ) -> TreeResult<Ino> {
        self.imports = true;
        if let Body::File(content) = &leaf.body
            && self.is_change()
            && let Some((parent, name)) = path.parent().zip(path.name())
            && (sqlite_files::is_main_size(content.size)
                || sqlite_files::split(&name).1 != sqlite_files::MAIN)
            && let Some(dir) = self.view().at(&parent)?
            && self.view().attr(dir)?.kind == Kind::Dir
        {
            self.pin_database_at(&Dentry { dir, name }, content.size > 0)?;
        }
        if let Some(ino) = self.view().at(path)? {
            let old = self.view().attr(ino)?;
            let Meta { mode, owner, mtime, version, .. } = leaf.meta;
            if old.kind == Kind::Dir && leaf.is_dir() && (leaf.entry().is_none() || path.is_root())
            {
                if old.mode != mode {
                    self.update_meta(ino, |meta| meta.mode = mode)?;
                }
                return Ok(ino);
            }
            // Another hard link of the file must keep its content, unless `leaf` is that very file.
            let is_alone = self.view().node(ino)?.dentries.len() == 1 || leaf.ino == ino;
            if in_place && is_alone && old.kind == Kind::File && leaf.kind() == Kind::File {
                self.record_base(ino, PinLevel::SmallText)?;
                self.edit(ino, NodeEdit::Body(leaf.body.clone()))?;
                let found = if self.is_rebase { self.view().followed(ino)? } else { None };
                let salt = found.as_ref().map_or(0, |found| found.status.salt);
                self.update_meta(ino, |meta| {
                    meta.mtime = match found {
                        _ if old.version.0 == version.0 ^ salt => old.mtime,
                        Some(_) if salt == 0 && mtime != old.mtime => mtime,
                        _ => meta.ctime,
                    };
                    meta.mode = mode;
                    meta.owner = owner;
                    meta.version = version;
                })?;
                return Ok(ino);
            }
            self.remove_tree(path)?;
        }
        let (parent, name) = path.parent().zip(path.name()).ok_or(ErrorKind::IsDir)?;
        let dir = self.ensure_dir(&parent)?;
        let mut leaf = leaf.clone();
        if self.is_change() {
            // A build must see the file as new, however old it was where it came from.
            leaf.meta.mtime = self.now;
        }
        self.insert(Dentry { dir, name }, &leaf)
    }

    /// Puts a leaf in the base layer, under the number of the live node at `twin` if it can.
    pub fn put_base_leaf(
        &mut self,
        path: &WorkspacePath,
        leaf: &Leaf,
        twin: &WorkspacePath,
    ) -> TreeResult<()> {
        let live = self.state.live();
        let twin = live.at(twin)?.map(|ino| live.leaf(ino)).transpose()?;
        let twin = twin.filter(|twin| twin.kind() == leaf.kind());
        let wanted = Leaf { ino: twin.as_ref().map_or(leaf.ino, |twin| twin.ino), ..leaf.clone() };
        let ino = self.put_leaf(path, &wanted, false)?;
        let is_alike = |twin: &Leaf| {
            (twin.ino, twin.entry(), twin.meta.mode) == (ino, leaf.entry(), leaf.meta.mode)
        };
        if matches!(leaf.body, Body::Follows(_))
            && twin.as_ref().is_some_and(is_alike)
            && self.state.live().node(ino)?.dentries == self.view().node(ino)?.dentries
        {
            self.push(Edit::Mirror(ino))?;
        }
        Ok(())
    }
}
