//! The content of an index, and the edits that change it.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use imbl::{OrdMap, OrdSet, ordmap::DiffItem};
use serde::{Deserialize, Serialize};

use super::{
    Listing, ListingKind,
    publications::{PublicationEdit, Publications},
};
use crate::{
    Ino, Name, Pinning, Source, SourceMeta, SourceSpec, Version, WorkspacePath, storage::Blob,
};

/// The top of a mapped source.
#[derive(Serialize, Deserialize)]
pub(crate) struct Root {
    pub ino: Ino,
    pub label: String,
    pub spec: Option<SourceSpec>,
    pub mutable: bool,
    /// Whether the source is mutable or perishable. Its files are then pinned, and it can be
    /// refreshed.
    pub perishable: bool,
    pub pinning: Pinning,
    pub meta: SourceMeta,
    #[serde(skip)]
    pub(super) source: OnceLock<Arc<dyn Source>>,
}

/// What was learned about a file of a mutable source after it was listed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileStatus {
    /// Its latest description, if that is not the listed one.
    pub seen: Option<Box<SourceMeta>>,
    /// How often this process has replaced `seen`.
    #[serde(skip)]
    pub revision: u32,
    /// The first version whose content was read.
    pub first_read: Option<Version>,
    /// Whether `first_read` is only the version that a writer may remember. A real read then
    /// replaces it.
    pub is_assumed: bool,
    /// A hash of the content that had this version.
    pub digest: Option<(Version, [u8; 20])>,
    /// A value that is mixed into the version, if the source gave the same version to an earlier
    /// entry with other content.
    pub salt: u64,
    /// A copy in the store, for the next fork that needs one. Garbage collection may drop it,
    /// unless the file is frozen.
    pub pin: Option<(Version, Blob)>,
    /// Whether the file has stopped following its source, so that `pin` holds its content.
    pub frozen: bool,
}

/// One change to an index, as the journal holds it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum IndexEdit {
    Root(Arc<Root>),
    Listing(Arc<Listing>),
    FileStatus(Ino, FileStatus),
    /// Drops the listing of a directory, and what is known of its entries.
    RemoveListing(Ino),
    RemoveRoot(Ino),
    /// A warning of the source with this root.
    Warn(Ino, String),
    /// The source keeps the listed version of the files with these numbers. Each run of numbers
    /// lies within one listing.
    Retain(Vec<Range<u64>>),
    Publications(PublicationEdit),
}

/// The content of an index, in persistent maps that are cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct IndexData {
    pub roots: OrdMap<Ino, Arc<Root>>,
    pub listings: OrdMap<Ino, Arc<Listing>>,
    /// For each run of consecutive entry numbers, the directory that lists it. The key is the run's
    /// first number.
    listed_in: OrdMap<Ino, Ino>,
    /// The listings of each path in each source.
    by_path: OrdSet<(Ino, WorkspacePath, Ino)>,
    pub status: OrdMap<Ino, FileStatus>,
    pub warnings: OrdMap<Ino, OrdSet<String>>,
    /// The end of each run of retained entries, by the run's first number.
    retained: OrdMap<u64, u64>,
    pub(super) publications: Publications,
}

impl IndexData {
    pub(super) fn apply(&mut self, edit: IndexEdit) {
        match edit {
            IndexEdit::Root(root) => drop(self.roots.insert(root.ino, root)),
            IndexEdit::FileStatus(ino, status) => drop(self.status.insert(ino, status)),
            IndexEdit::Listing(listing) => {
                for run in listing.entries.chunk_by(|a, b| a.ino.0 + 1 == b.ino.0) {
                    self.listed_in.insert(run[0].ino, listing.dir);
                }
                self.by_path.insert((listing.root, listing.path.clone(), listing.dir));
                self.listings.insert(listing.dir, listing);
            }
            IndexEdit::RemoveListing(dir) => {
                let Some(listing) = self.listings.remove(&dir) else { return };
                self.by_path.remove(&(listing.root, listing.path.clone(), dir));
                for entry in &listing.entries {
                    self.listed_in.remove(&entry.ino);
                    self.status.remove(&entry.ino);
                    self.retained.remove(&entry.ino.0);
                }
            }
            IndexEdit::Warn(root, text) => {
                drop(self.warnings.entry(root).or_default().insert(text))
            }
            IndexEdit::Retain(runs) => {
                self.retained.extend(runs.into_iter().map(|it| (it.start, it.end)))
            }
            IndexEdit::Publications(edit) => self.publications.apply(edit),
            IndexEdit::RemoveRoot(ino) => {
                self.roots.remove(&ino);
                self.warnings.remove(&ino);
                self.status.remove(&ino);
            }
        }
    }

    /// Returns the edits that build this from nothing.
    pub(super) fn edits(&self) -> impl Iterator<Item = IndexEdit> {
        let roots = self.roots.values().cloned().map(IndexEdit::Root);
        let listings = self.listings.values().cloned().map(IndexEdit::Listing);
        let status =
            self.status.iter().map(|(&ino, status)| IndexEdit::FileStatus(ino, status.clone()));
        let warnings = self.warnings.iter().flat_map(|(&root, texts)| {
            texts.iter().map(move |text| IndexEdit::Warn(root, text.clone()))
        });
        let retained = self
            .retained
            .iter()
            .map(|(&start, &end)| IndexEdit::Retain(vec![Range { start, end }]));
        let publications = self.publications.edits().map(IndexEdit::Publications);
        roots.chain(listings).chain(status).chain(warnings).chain(retained).chain(publications)
    }

    /// Returns the files whose latest description is not the one in `earlier`.
    pub fn changed_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = Ino> {
        earlier.status.diff(&self.status).filter_map(|item| match item {
            DiffItem::Add(&ino, new) => new.seen.is_some().then_some(ino),
            DiffItem::Update { old, new } => (old.1.seen != new.1.seen).then_some(*new.0),
            DiffItem::Remove(..) => None,
        })
    }

    /// Returns every entry that stands for `path` in the source `root`.
    pub fn entries_at(&self, root: Ino, path: &WorkspacePath) -> Vec<Ino> {
        let dir = path.parent().unwrap_or_else(WorkspacePath::root);
        let all = self.by_path.range((root, dir.clone(), Ino(0))..=(root, dir, Ino(u64::MAX)));
        let entry = |(.., dir): &(Ino, WorkspacePath, Ino)| {
            let listing = self.listings.get(dir)?;
            match path.name() {
                Some(name) => listing.find(&name),
                None if listing.kind == ListingKind::Top => listing.entries.first(),
                None => None,
            }
        };
        all.filter_map(entry).map(|entry| entry.ino).chain(path.is_root().then_some(root)).collect()
    }

    pub fn find(&self, ino: Ino) -> Option<IndexEntry> {
        let home = self.listed_in.get_prev(&ino).and_then(|(_, dir)| self.listings.get(dir));
        let listed = home.and_then(|listing| Some((listing.clone(), listing.position(ino)?)));
        let root = self.roots.get(listed.as_ref().map_or(&ino, |(listing, _)| &listing.root))?;
        let status = self.status.get(&ino).cloned().unwrap_or_default();
        let is_retained = self.retained.get_prev(&ino.0).is_some_and(|(_, &end)| ino.0 < end);
        Some(IndexEntry { ino, root: root.clone(), listed, status, is_retained })
    }
}

/// A source's entry, as the index knew it at one instant.
#[derive(Clone)]
pub(crate) struct IndexEntry {
    pub ino: Ino,
    pub root: Arc<Root>,
    /// The listing and the position in it, or `None` for the root of a source.
    listed: Option<(Arc<Listing>, usize)>,
    pub status: FileStatus,
    /// Whether a mutable source keeps the listed version of this file, as an immutable one would.
    pub is_retained: bool,
}

impl IndexEntry {
    /// Returns the latest description.
    pub fn meta(&self) -> &SourceMeta {
        self.status.seen.as_deref().unwrap_or_else(|| self.listed_meta())
    }

    pub fn listed_meta(&self) -> &SourceMeta {
        self.listed.as_ref().map_or(&self.root.meta, |(listing, i)| &listing.entries[*i].meta)
    }

    /// Returns the source directory whose listing shows this entry, and its name there. A root and
    /// a loose entry have none.
    pub fn listed_in(&self) -> Option<(Ino, &Name)> {
        let (listing, i) =
            self.listed.as_ref().filter(|(listing, _)| listing.kind == ListingKind::Whole)?;
        Some((listing.dir, &listing.entries[*i].name))
    }

    /// Returns its path in the source.
    pub fn path(&self) -> WorkspacePath {
        match &self.listed {
            Some((listing, i)) if listing.kind != ListingKind::Top => {
                listing.path.join(&listing.entries[*i].name)
            }
            _ => WorkspacePath::root(),
        }
    }

    /// Returns the description from when the entry was listed, or from when it was frozen.
    pub fn first_meta(&self) -> &SourceMeta {
        if self.status.frozen { self.meta() } else { self.listed_meta() }
    }

    /// Returns whether the source may hold something else by now.
    pub fn is_following(&self) -> bool {
        self.root.mutable && !self.status.frozen && !self.is_retained
    }

    /// Returns whether only a pin would keep its content.
    pub fn is_perishable(&self) -> bool {
        self.root.perishable && !self.status.frozen
    }

    /// Returns the store's copy of `version`.
    pub fn pin_of(&self, version: Version) -> Option<Blob> {
        self.status.pin.filter(|pin| pin.0 == version).map(|pin| pin.1)
    }
}
