//! The nodes that a layer holds.

use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Content;
use crate::{Attr, Ino, Kind, Name, Owner, SourceMeta, Timestamp, Version, index::IndexEntry};

/// A file, directory, symlink or special file in a layer.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Node {
    pub meta: Meta,
    /// The node's names. The root has none, and neither has a file that is only held.
    pub dentries: Dentries,
    pub body: Body,
}

/// The stored attributes of a node.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Meta {
    pub mode: u32,
    pub owner: Option<Owner>,
    pub atime: Timestamp,
    pub mtime: Timestamp,
    pub ctime: Timestamp,
    /// The version of the content. In a file that follows its source, it is the version there to
    /// which the times above apply.
    pub version: Version,
    /// The number of hidden names that keep it alive.
    pub held: u32,
    /// The value that distinguishes a repeated exclusive creation from a second one.
    pub verifier: Option<u64>,
}

/// A name in a directory, whether it exists or not.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Dentry {
    pub dir: Ino,
    pub name: Name,
}

/// The names of a node. Most have one, which takes no memory beyond the node.
pub(crate) type Dentries = SmallVec<[Dentry; 1]>;

/// The kind and the content of a node.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Body {
    /// A file with whatever content this entry of a source has.
    Follows(Ino),
    File(Content),
    Dir(Box<Dir>),
    Symlink(Arc<[u8]>),
    Special(Kind, (u32, u32)),
}

/// A directory, as its differences from a source's directory.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Dir {
    /// The source directory whose entries show wherever `names` has nothing.
    pub lower: Option<Ino>,
    pub names: OrdMap<Name, EntryOverride>,
    /// The links among `names`, by cookie.
    pub order: OrdMap<u64, Name>,
    pub subdirs: u32,
}

/// What a directory has under one name, in place of what its source has.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum EntryOverride {
    Link(Link),
    /// Hides the source's entry.
    Removed,
}

/// A directory's reference to a node.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Link {
    pub ino: Ino,
    /// The position of this entry in listings.
    pub cookie: u64,
    pub is_dir: bool,
}

impl Body {
    pub fn empty_dir() -> Self {
        Self::Dir(Box::default())
    }

    /// Returns the source directory that shows through it, if it is a directory.
    pub fn lower(&self) -> Option<Ino> {
        if let Self::Dir(dir) = self { dir.lower } else { None }
    }

    pub fn kind(&self) -> Kind {
        match *self {
            Self::Follows(_) | Self::File(_) => Kind::File,
            Self::Dir(_) => Kind::Dir,
            Self::Symlink(_) => Kind::Symlink,
            Self::Special(kind, _) => kind,
        }
    }
}

impl Dir {
    /// Replaces `name` by the equal one among the entries, if there is one.
    pub(super) fn share_name(&self, name: &mut Name) {
        if let Some((own, _)) = self.names.get_key_value(name) {
            *name = own.clone();
        }
    }

    /// Makes both maps use one copy of each name.
    pub(super) fn share_names(&mut self) {
        for (name, entry) in &self.names {
            if let EntryOverride::Link(link) = entry
                && let Some(copy) = self.order.get_mut(&link.cookie)
            {
                *copy = name.clone();
            }
        }
    }

    pub fn set(&mut self, name: Name, entry: Option<EntryOverride>) {
        let old = match entry {
            Some(entry) => self.names.insert(name.clone(), entry),
            None => self.names.remove(&name),
        };
        if let Some(EntryOverride::Link(link)) = old {
            self.order.remove(&link.cookie);
            self.subdirs -= u32::from(link.is_dir);
        }
        if let Some(EntryOverride::Link(link)) = entry {
            self.order.insert(link.cookie, name);
            self.subdirs += u32::from(link.is_dir);
        }
    }
}

impl Meta {
    pub fn new(mode: u32, time: Timestamp, version: Version) -> Self {
        let atime = time;
        let mtime = time;
        let ctime = time;
        Self { mode, owner: None, atime, mtime, ctime, version, held: 0, verifier: None }
    }

    pub fn of_source(source: &SourceMeta) -> Self {
        let plain = Self::new(source.mode & 0o7777, source.mtime, source.version);
        Self { owner: source.owner, ctime: source.ctime, ..plain }
    }

    /// Takes the times of `source`, if that is another version than the one they were set for.
    pub fn following(self, source: &SourceMeta) -> Self {
        if source.version == self.version {
            return self;
        }
        let ctime = source.ctime.after(self.ctime);
        Self { mtime: source.mtime, ctime, version: source.version, ..self }
    }
}

impl Node {
    /// Makes the node for an unchanged entry of a source, with these names.
    pub fn of_source(found: &IndexEntry, dentries: Dentries) -> Self {
        let source = found.meta();
        let body = match source.kind {
            Kind::File => Body::Follows(found.ino),
            Kind::Dir => Body::Dir(Box::new(Dir { lower: Some(found.ino), ..Dir::default() })),
            Kind::Symlink => Body::Symlink(source.target.clone().unwrap_or_default()),
            kind => Body::Special(kind, source.device),
        };
        Self { meta: Meta::of_source(source), dentries, body }
    }

    pub fn kind(&self) -> Kind {
        self.body.kind()
    }

    /// Returns the bytes of its content that are in the store.
    pub fn stored(&self) -> u64 {
        if let Body::File(content) = &self.body { content.stored() } else { 0 }
    }

    /// Returns the node's attributes. `source` is the entry that it follows, if it follows one.
    pub fn attr(&self, ino: Ino, source: Option<&IndexEntry>) -> Attr {
        let meta = source.map_or(self.meta, |found| self.meta.following(found.meta()));
        let (size, used) = match &self.body {
            Body::Follows(_) => {
                source.map_or((0, 0), |found| (found.meta().size, found.meta().size))
            }
            Body::File(content) => (content.size, content.used()),
            Body::Dir(_) => (4096, 4096),
            Body::Symlink(target) => (target.len() as u64, 0),
            Body::Special(..) => (0, 0),
        };
        let links = match &self.body {
            Body::Dir(dir) if dir.lower.is_some() => 1,
            Body::Dir(dir) => 2 + dir.subdirs,
            _ => (self.dentries.len() as u32 + meta.held).max(1),
        };
        Attr {
            ino,
            kind: self.kind(),
            mode: meta.mode,
            owner: meta.owner,
            links,
            size,
            is_unsized: source.is_some_and(|found| found.meta().is_unsized),
            used,
            device: if let Body::Special(_, device) = self.body { device } else { (0, 0) },
            atime: meta.atime,
            mtime: meta.mtime,
            ctime: meta.ctime,
            version: Version(meta.version.0 ^ source.map_or(0, |found| found.status.salt)),
            revision: source.map_or(0, |found| found.status.revision),
        }
    }
}
