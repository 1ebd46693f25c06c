//! Operations that take paths, or go through whole directories.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Body, Last, NewNode, NewNodeKind, Place, Step, Stop, Txn, Walk};
use crate::{Error, ErrorKind, Ino, Kind, SetAttr, Version, WorkspacePath, index::Want};

/// How [`Workspace::write_with`](crate::Workspace::write_with) writes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct WriteOptions {
    /// Writes only if the file exists and has this version.
    pub expected_version: Option<Version>,
    /// Makes the missing directories above the file.
    pub parents: bool,
    /// Adds to the end, where the default replaces the content.
    pub append: bool,
    /// The permission bits. By default a file keeps its own, and a new one gets 0644.
    pub mode: Option<u32>,
}

impl Txn<'_> {
    pub fn node_at(&self, path: &WorkspacePath) -> Step<Ino> {
        let find = || Ok(self.view().walk(path, Last::Keep)?.ino()?);
        find().map_err(|stop: Stop| stop.at(path))
    }

    pub fn place_of(&self, path: &WorkspacePath) -> Step<Place> {
        let find = || Ok(self.view().walk(path, Last::Keep)?.place()?);
        find().map_err(|stop: Stop| stop.at(path))
    }

    pub fn write_file(
        &mut self,
        path: &WorkspacePath,
        bytes: &[u8],
        how: WriteOptions,
    ) -> Step<Version> {
        let walk = self.view().walk(path, Last::Follow)?;
        let (mut actual, mut end) = (None, 0);
        if let Walk::Found(ino, _) = walk {
            self.permit_change(ino, || true)?;
            end = self.own_content(ino, if how.append { Want::All } else { Want::SmallText })?;
            actual = Some(self.view().attr(ino)?.version);
        }
        if let Some(expected) = how.expected_version.filter(|&expected| Some(expected) != actual) {
            return Err(ErrorKind::VersionMismatch { expected, actual }.into());
        }
        let ino = match if how.parents { self.make_parents(walk)? } else { walk } {
            Walk::Found(ino, _) => ino,
            missing => self.create(&missing.place()?, &NewNodeKind::File.into())?,
        };
        if !how.append && actual.is_some() {
            self.resize(ino, 0)?;
        }
        if how.mode.is_some() {
            self.set_attr(ino, SetAttr { mode: how.mode, ..SetAttr::default() })?;
        }
        self.write(ino, if how.append { end } else { 0 }, bytes)?;
        Ok(self.view().attr(ino)?.version)
    }

    pub fn remove_at(&mut self, place: &Place, recursive: bool) -> Step<()> {
        let top = self.existing(place)?;
        if top.is_dir && recursive {
            self.permit_uprooting(place, top)?;
            let all = self.view().descendants(top.ino)?;
            self.require_bases(all.iter().map(|(_, link)| link.ino), Want::SmallText)?;
            all.iter().rev().try_for_each(|(place, link)| self.remove(place, link.is_dir))?;
        }
        self.remove(place, top.is_dir)
    }

    pub fn copy(&mut self, from: Ino, to: &WorkspacePath) -> Step<()> {
        let kind = self.view().attr(from)?.kind;
        let last = if kind == Kind::File { Last::Follow } else { Last::Keep };
        let place = match self.view().walk(to, last)? {
            Walk::Found(target, _) if kind == Kind::File => {
                return self.share_content(from, target);
            }
            Walk::Found(..) => return Err(ErrorKind::Exists.into()),
            missing => missing.place()?,
        };
        if kind != Kind::Dir {
            return self.copy_node(from, &place).map(drop);
        }
        if self.view().is_within(place.dir, from) {
            let message = "a directory cannot be copied into itself";
            return Err(Error::new(ErrorKind::Invalid, message).into());
        }
        let mut all = self.view().descendants(from)?;
        all.retain(|(place, link)| !self.view().hides(place, link.is_dir));
        self.require_bases(all.iter().map(|(_, link)| link.ino), Want::All)?;
        let mut copies = HashMap::from([(from, self.copy_node(from, &place)?)]);
        for (Place { dir, name }, link) in all {
            let dir = *copies.get(&dir).ok_or(ErrorKind::Stale)?;
            copies.insert(link.ino, self.copy_node(link.ino, &Place { dir, name })?);
        }
        Ok(())
    }

    /// Makes a node like `from`, but with no entries.
    fn copy_node(&mut self, from: Ino, place: &Place) -> Step<Ino> {
        let node = self.view().node(from)?;
        let shape = match &node.body {
            Body::Follows(_) | Body::File(_) => NewNodeKind::File,
            Body::Dir(_) => NewNodeKind::Dir,
            Body::Symlink(target) => NewNodeKind::Symlink(target.clone()),
            &Body::Special(kind, device) => NewNodeKind::Special(kind, device),
        };
        let attrs = SetAttr { mode: Some(node.meta.mode), ..SetAttr::default() };
        let is_file = node.kind() == Kind::File;
        let copy = self.create(place, &NewNode { shape, attrs, verifier: None })?;
        if is_file {
            self.share_content(from, copy)?;
        }
        Ok(copy)
    }
}
