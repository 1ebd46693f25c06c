//! Operations that take paths, or go through whole directories.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Body, Dentry, LastSymlink, Mutation, NewNode, NewNodeKind, Stop, TreeResult, Walk};
use crate::{Error, ErrorKind, Ino, Kind, SetAttr, Version, WorkspacePath, index::PinLevel};

/// How [`Workspace::write_with`](crate::Workspace::write_with) writes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct WriteOptions {
    /// If this is set, the write fails unless the file exists and has this version.
    pub expected_version: Option<Version>,
    /// Whether the missing directories above the file are made.
    pub parents: bool,
    /// Whether the bytes are added to the end. By default they replace the content.
    pub append: bool,
    /// The permission bits. By default a file keeps its own, and a new one gets 0644.
    pub mode: Option<u32>,
}

impl Mutation<'_> {
    /// Returns the node at `path`. A symlink at its end is not followed.
    pub fn node_at(&self, path: &WorkspacePath) -> TreeResult<Ino> {
        let find = || Ok(self.view().walk(path, LastSymlink::Keep)?.ino()?);
        find().map_err(|stop: Stop| stop.at(path))
    }

    /// Returns the directory and the name that `path` leads to, whether that name exists or not.
    pub fn dentry_at(&self, path: &WorkspacePath) -> TreeResult<Dentry> {
        let find = || Ok(self.view().walk(path, LastSymlink::Keep)?.dentry()?);
        find().map_err(|stop: Stop| stop.at(path))
    }

    pub fn write_file(
        &mut self,
        path: &WorkspacePath,
        bytes: &[u8],
        how: WriteOptions,
    ) -> TreeResult<Version> {
        let walk = self.view().walk(path, LastSymlink::Follow)?;
        let mut actual = None;
        let mut end = 0;
        if let Walk::Found(ino, _) = walk {
            self.check_modify(ino, || true)?;
            end = self
                .own_content(ino, if how.append { PinLevel::All } else { PinLevel::SmallText })?;
            actual = Some(self.view().attr(ino)?.version);
        }
        if let Some(expected) = how.expected_version.filter(|&expected| Some(expected) != actual) {
            return Err(ErrorKind::VersionMismatch { expected, actual }.into());
        }
        let ino = match if how.parents { self.make_parents(walk)? } else { walk } {
            Walk::Found(ino, _) => ino,
            missing => self.create(&missing.dentry()?, &NewNodeKind::File.into())?,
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

    pub fn remove_at(&mut self, dentry: &Dentry, recursive: bool) -> TreeResult<()> {
        let top = self.existing(dentry)?;
        if top.is_dir && recursive {
            self.check_remove_tree(dentry, top)?;
            let all = self.view().descendants(top.ino)?;
            self.require_bases(all.iter().map(|(_, link)| link.ino), PinLevel::SmallText)?;
            all.iter().rev().try_for_each(|(dentry, link)| self.remove(dentry, link.is_dir))?;
        }
        self.remove(dentry, top.is_dir)
    }

    /// Copies a file over `to`, or a directory or symlink to the new path `to`.
    pub fn copy(&mut self, from: Ino, to: &WorkspacePath) -> TreeResult<()> {
        let kind = self.view().attr(from)?.kind;
        let last = if kind == Kind::File { LastSymlink::Follow } else { LastSymlink::Keep };
        let dentry = match self.view().walk(to, last)? {
            Walk::Found(target, _) if kind == Kind::File => {
                return self.share_content(from, target);
            }
            Walk::Found(..) => return Err(ErrorKind::Exists.into()),
            missing => missing.dentry()?,
        };
        if kind != Kind::Dir {
            return self.copy_node(from, &dentry).map(drop);
        }
        if self.view().is_within(dentry.dir, from) {
            let message = "a directory cannot be copied into itself";
            return Err(Error::new(ErrorKind::Invalid, message).into());
        }
        let mut all = self.view().descendants(from)?;
        all.retain(|(dentry, link)| !self.view().hides(dentry, link.is_dir));
        self.require_bases(all.iter().map(|(_, link)| link.ino), PinLevel::All)?;
        let mut copies = HashMap::from([(from, self.copy_node(from, &dentry)?)]);
        for (Dentry { dir, name }, link) in all {
            let dir = *copies.get(&dir).ok_or(ErrorKind::Stale)?;
            copies.insert(link.ino, self.copy_node(link.ino, &Dentry { dir, name })?);
        }
        Ok(())
    }

    /// Makes a node like `from`, but with no entries.
    fn copy_node(&mut self, from: Ino, dentry: &Dentry) -> TreeResult<Ino> {
        let node = self.view().node(from)?;
        let shape = match &node.body {
            Body::Follows(_) | Body::File(_) => NewNodeKind::File,
            Body::Dir(_) => NewNodeKind::Dir,
            Body::Symlink(target) => NewNodeKind::Symlink(target.clone()),
            &Body::Special(kind, device) => NewNodeKind::Special(kind, device),
        };
        let attrs = SetAttr { mode: Some(node.meta.mode), ..SetAttr::default() };
        let is_file = node.kind() == Kind::File;
        let copy = self.create(dentry, &NewNode { shape, attrs, verifier: None })?;
        if is_file {
            self.share_content(from, copy)?;
        }
        Ok(copy)
    }
}
