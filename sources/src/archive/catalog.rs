//! Arranges an archive's entries as a tree, and leaves out those that would lead out of it.

use std::{collections::BTreeMap, io};

use sandfs_core::{
    Kind, MAX_DEPTH, MAX_TARGET, MAX_WARNINGS, Name, SourceMeta, Timestamp, WorkspacePath, quote,
};
use serde::{Deserialize, Serialize};

use super::reader::DataLocation;
use crate::error::not_found;

/// One node of the tree: its metadata, and where its content is stored.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Member {
    pub meta: SourceMeta,
    pub location: DataLocation,
}

/// The tree of one archive. It is cached, so that a large archive is scanned only once.
#[derive(Serialize, Deserialize)]
pub(super) struct Catalog {
    root: Member,
    dirs: BTreeMap<WorkspacePath, BTreeMap<Name, Member>>,
    pub warnings: Vec<String>,
}

/// Converts an entry's name to a path, or returns why it cannot be one.
fn path_of(name: &[u8]) -> Result<WorkspacePath, &'static str> {
    let parts = || name.split(|&byte| byte == b'/');
    if name.starts_with(b"/") || parts().any(|part| part == b"..") {
        return Err("it points outside the archive");
    }
    match WorkspacePath::new(name) {
        Ok(path) if parts().count() <= MAX_DEPTH => Ok(path),
        _ => Err("no file can have that name"),
    }
}

impl Catalog {
    /// Creates an empty catalog. Directories that have no entry of their own get the time `time`.
    pub fn new(time: Timestamp) -> Self {
        let root = Member { meta: SourceMeta::dir(time), location: DataLocation::Nowhere };
        Self { root, dirs: BTreeMap::new(), warnings: Vec::new() }
    }

    pub fn get(&self, path: &WorkspacePath) -> io::Result<&Member> {
        let Some((dir, name)) = path.parent().zip(path.name()) else { return Ok(&self.root) };
        self.dirs.get(&dir).and_then(|entries| entries.get(&name)).ok_or_else(|| not_found(path))
    }

    pub fn list(&self, dir: &WorkspacePath) -> Vec<(Name, SourceMeta)> {
        let entries = self.dirs.get(dir).into_iter().flatten();
        entries.map(|(name, member)| (name.clone(), member.meta.clone())).collect()
    }

    /// Records a warning that the entry `name` is left out.
    pub fn leave_out(&mut self, name: &[u8], why: &str) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(format!("left out {}: {why}", quote(name)));
        }
    }

    /// Adds an entry, in place of an earlier one with its name. An unusable one is left out with a
    /// warning.
    pub fn add(&mut self, name: &[u8], member: Member) {
        if let Err(why) = path_of(name).and_then(|path| self.insert(&path, member)) {
            self.leave_out(name, why);
        }
    }

    /// Adds a hard link, as a copy of the earlier entry `original`.
    pub fn link(&mut self, name: &[u8], original: &[u8]) {
        let found = path_of(original).and_then(|path| {
            let member = self.get(&path).ok().filter(|it| it.meta.kind != Kind::Dir);
            member.cloned().ok_or("it is a link to a file that the archive lacks")
        });
        match found {
            Ok(member) => self.add(name, member),
            Err(why) => self.leave_out(name, why),
        }
    }

    /// Inserts a member and its missing parents, or returns why that is not possible.
    fn insert(&mut self, path: &WorkspacePath, mut member: Member) -> Result<(), &'static str> {
        let is_invalid_target =
            |it: &[u8]| it.is_empty() || it.len() > MAX_TARGET || it.contains(&0);
        if member.meta.target.as_deref().is_some_and(is_invalid_target) {
            return Err("no symlink can have its target");
        }
        let is_dir = member.meta.kind == Kind::Dir;
        member.meta.mode &= 0o777;
        let Some((dir, name)) = path.parent().zip(path.name()) else {
            return if is_dir { Ok(()) } else { Err("it has no name") };
        };
        if !is_dir && self.dirs.contains_key(path) {
            return Err("a directory with entries has its name");
        }
        let absent: Vec<_> = dir.ancestors().take_while(|it| self.get(it).is_err()).collect();
        let nearest = dir.ancestors().nth(absent.len()).unwrap_or_else(WorkspacePath::root);
        if !self.get(&nearest).is_ok_and(|it| it.meta.kind == Kind::Dir) {
            return Err("it lies under a symlink or a file");
        }
        for (parent, name) in absent.iter().filter_map(|it| it.parent().zip(it.name())) {
            self.dirs.entry(parent).or_default().insert(name, self.root.clone());
        }
        self.dirs.entry(dir).or_default().insert(name, member);
        Ok(())
    }
}
