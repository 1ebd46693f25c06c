//! An archive's entries as a tree, without those that would lead out of it.

use std::{collections::BTreeMap, io};

use sandfs_core::{
    Kind, MAX_DEPTH, MAX_TARGET, MAX_WARNINGS, Name, SourceMeta, Timestamp, WorkspacePath, quote,
};
use serde::{Deserialize, Serialize};

use super::reader::Location;
use crate::contract::missing;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Member {
    pub meta: SourceMeta,
    pub location: Location,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Catalog {
    root: Member,
    dirs: BTreeMap<WorkspacePath, BTreeMap<Name, Member>>,
    pub warnings: Vec<String>,
}

fn path_of(name: &[u8]) -> Result<WorkspacePath, &'static str> {
    let parts = || name.split(|&byte| byte == b'/');
    if name.starts_with(b"/") || parts().any(|part| part == b"..") {
        return Err("it points outside the archive");
    }
    WorkspacePath::new(name)
        .ok()
        .filter(|_| parts().count() <= MAX_DEPTH)
        .ok_or("no file can have that name")
}

impl Catalog {
    /// `time` is that of directories which have no entry.
    pub fn new(time: Timestamp) -> Self {
        let root = Member { meta: SourceMeta::dir(time), location: Location::Nowhere };
        Self { root, dirs: BTreeMap::new(), warnings: Vec::new() }
    }

    pub fn get(&self, path: &WorkspacePath) -> io::Result<&Member> {
        let Some((dir, name)) = path.parent().zip(path.name()) else { return Ok(&self.root) };
        self.dirs.get(&dir).and_then(|entries| entries.get(&name)).ok_or_else(|| missing(path))
    }

    pub fn list(&self, dir: &WorkspacePath) -> Vec<(Name, SourceMeta)> {
        let entries = self.dirs.get(dir).into_iter().flatten();
        entries.map(|(name, member)| (name.clone(), member.meta.clone())).collect()
    }

    pub fn leave_out(&mut self, name: &[u8], why: &str) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(format!("left out {}: {why}", quote(name)));
        }
    }

    /// Takes in an entry, in place of an earlier one with its name.
    pub fn add(&mut self, name: &[u8], member: Member) {
        if let Err(why) = path_of(name).and_then(|path| self.place(&path, member)) {
            self.leave_out(name, why);
        }
    }

    /// Takes in another name for an earlier entry.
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

    fn place(&mut self, path: &WorkspacePath, mut member: Member) -> Result<(), &'static str> {
        let is_unfit = |it: &[u8]| it.is_empty() || it.len() > MAX_TARGET || it.contains(&0);
        if member.meta.target.as_deref().is_some_and(is_unfit) {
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
        for (above, name) in absent.iter().filter_map(|it| it.parent().zip(it.name())) {
            self.dirs.entry(above).or_default().insert(name, self.root.clone());
        }
        self.dirs.entry(dir).or_default().insert(name, member);
        Ok(())
    }
}
