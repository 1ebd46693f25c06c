//! A source whose paths and contents are all held in memory.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    sync::Arc,
};

use async_trait::async_trait;
use bytes::Bytes;
use sandfs_core::{
    Error, ErrorKind, IntoPath, Kind, Name, Result, Source, SourceMeta, SourceSpec, Timestamp,
    Version, WorkspacePath,
};
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use crate::{
    error::{check_dir, not_found, path_error},
    range::clamp_range,
    registry::SourceKind,
    spec,
};

pub(crate) const REGISTRATION: SourceKind = SourceKind {
    name: MemorySource::KIND,
    restore: |spec, _| Ok(Arc::new(MemorySource::restore(spec)?)),
    addressing: None,
    offer_credentials: None,
};

/// What a [`MemorySource`] holds at one path. Text and bytes convert to [`MemoryEntry::File`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemoryEntry {
    /// A file with mode 0644.
    File(Bytes),
    /// A file with mode 0755.
    Executable(Bytes),
    /// A symlink and its target.
    Symlink(Bytes),
    /// A directory. Only an empty one has to be given.
    Dir,
}

impl<T: AsRef<[u8]>> From<T> for MemoryEntry {
    fn from(content: T) -> Self {
        Self::File(Bytes::copy_from_slice(content.as_ref()))
    }
}

/// Files held in memory. A saved workspace keeps all of their bytes with its mappings, so this
/// suits small trees.
#[derive(Debug)]
pub struct MemorySource {
    /// The modification time of every entry.
    created: Timestamp,
    nodes: BTreeMap<WorkspacePath, (MemoryEntry, SourceMeta)>,
    listings: HashMap<WorkspacePath, Vec<(Name, SourceMeta)>>,
}

impl MemorySource {
    pub(crate) const KIND: &str = "memory";

    /// Creates a tree of `files`, with the directories that their paths imply. A file at `/` makes
    /// a source of that one file. Fails if a path is given twice, or lies under a file.
    pub fn new(
        files: impl IntoIterator<Item = (impl IntoPath, impl Into<MemoryEntry>)>,
    ) -> Result<Self> {
        let mut entries = BTreeMap::new();
        for (path, entry) in files {
            let path = path.into_path()?;
            if entries.insert(path.clone(), entry.into()).is_some() {
                let message = "the path is given twice; keep one of the two";
                return Err(Error::new(ErrorKind::Exists, message).at(&path));
            }
        }
        Self::build(Timestamp::now(), entries)
    }

    pub(crate) fn restore(spec: &SourceSpec) -> io::Result<Self> {
        let (created, entries) = spec::decode(spec)?;
        Self::build(created, entries)
            .map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))
    }

    /// Adds the implied directories, validates the entries, and computes the listings.
    fn build(
        created: Timestamp,
        mut entries: BTreeMap<WorkspacePath, MemoryEntry>,
    ) -> Result<Self> {
        for path in entries.keys().cloned().collect::<Vec<_>>() {
            for dir in std::iter::successors(path.parent(), WorkspacePath::parent) {
                if *entries.entry(dir.clone()).or_insert(MemoryEntry::Dir) != MemoryEntry::Dir {
                    let message = format!("it is not a directory, so it cannot hold {path}");
                    return Err(Error::new(ErrorKind::NotDir, message).at(&dir));
                }
            }
        }
        entries.entry(WorkspacePath::root()).or_insert(MemoryEntry::Dir);

        let mut source = Self { created, nodes: BTreeMap::new(), listings: HashMap::new() };
        for (path, entry) in entries {
            if let MemoryEntry::Symlink(target) = &entry
                && (target.is_empty() || target.contains(&0) || path.is_root())
            {
                let message = "a symlink needs a name, and a target without NUL";
                return Err(Error::new(ErrorKind::Invalid, message).at(&path));
            }
            let meta = describe(&entry, created);
            if let Some((dir, name)) = path.parent().zip(path.name()) {
                source.listings.entry(dir).or_default().push((name, meta.clone()));
            }
            source.nodes.insert(path, (entry, meta));
        }
        Ok(source)
    }

    fn node(&self, path: &WorkspacePath) -> io::Result<&(MemoryEntry, SourceMeta)> {
        self.nodes.get(path).ok_or_else(|| not_found(path))
    }
}

fn describe(entry: &MemoryEntry, created: Timestamp) -> SourceMeta {
    let file = |content: &Bytes| {
        SourceMeta::file(content.len() as u64, Version(SipHasher13::new().hash(content)), created)
    };
    match entry {
        MemoryEntry::File(content) => file(content),
        MemoryEntry::Executable(content) => SourceMeta { mode: 0o755, ..file(content) },
        MemoryEntry::Symlink(target) => SourceMeta {
            kind: Kind::Symlink,
            mode: 0o777,
            target: Some(target[..].into()),
            ..file(target)
        },
        MemoryEntry::Dir => SourceMeta::dir(created),
    }
}

#[async_trait]
impl Source for MemorySource {
    fn label(&self) -> String {
        Self::KIND.into()
    }

    fn spec(&self) -> Option<SourceSpec> {
        let entries: BTreeMap<_, _> = self.nodes.iter().map(|(at, node)| (at, &node.0)).collect();
        spec::encode(Self::KIND, &(self.created, entries))
    }

    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        Ok(self.node(path)?.1.clone())
    }

    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        check_dir(dir, self.node(dir)?.1.kind)?;
        Ok(self.listings.get(dir).cloned().unwrap_or_default())
    }

    async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)> {
        match self.node(path)? {
            (MemoryEntry::File(content) | MemoryEntry::Executable(content), meta) => {
                let range = clamp_range(meta.size, offset, len);
                Ok((content.slice(range.start as usize..range.end as usize), meta.clone()))
            }
            (MemoryEntry::Dir, _) => Err(path_error(path, io::ErrorKind::IsADirectory)),
            (MemoryEntry::Symlink(_), _) => Err(path_error(path, io::ErrorKind::InvalidInput)),
        }
    }
}
