//! Adds loose entries, through which one workspace sees a newer version of a source, and drops the
//! entries that no workspace shows.

use std::collections::{BTreeMap, HashSet};

use super::{Index, IndexEntry, ListingKind, data::IndexEdit};
use crate::{Ino, Name, Result, SourceMeta, WorkspacePath};

/// The root of a source, a path in it, and the description of what is there now.
pub(crate) type LooseEntry = (Ino, WorkspacePath, SourceMeta);

impl Index {
    /// Makes a new entry for each description. The caller must hold a guard until a state refers to
    /// them.
    pub fn add_loose_entries(&self, loose_entries: &[LooseEntry]) -> Result<Vec<IndexEntry>> {
        let mut dirs = BTreeMap::<_, BTreeMap<Name, SourceMeta>>::new();
        let key = |root: Ino, path: &WorkspacePath| {
            Ok::<_, crate::Error>((
                (root, path.parent()),
                path.name().map_or(Name::new("top"), Ok)?,
            ))
        };
        for (root, path, meta) in loose_entries {
            let (dir, name) = key(*root, path)?;
            dirs.entry(dir).or_default().insert(name, meta.clone());
        }
        let mut listings = BTreeMap::new();
        for ((root, dir), entries) in dirs {
            let kind = if dir.is_some() { ListingKind::Loose } else { ListingKind::Top };
            let own = Ino(self.storage.numbers(1));
            let path = dir.clone().unwrap_or_else(WorkspacePath::root);
            listings.insert(
                (root, dir),
                self.new_listing((kind, own, root), path, Vec::from_iter(entries))?,
            );
        }
        self.add(listings.values().cloned().map(IndexEdit::Listing).collect())?;
        let found = |(root, path, _): &LooseEntry| {
            let (dir, name) = key(*root, path)?;
            let entry = listings.get(&dir).and_then(|listing| listing.find(&name));
            self.find(entry.map_or(Ino(0), |entry| entry.ino))
        };
        loose_entries.iter().map(found).collect()
    }

    /// Returns the roots that stand for the same source as `top` does.
    pub fn roots_of_same_source(&self, top: &IndexEntry) -> Vec<Ino> {
        let spec = |ino: Ino| {
            let root = self.find(ino).ok()?;
            let source = self.source(&root).ok()?;
            // Sources with different repository copies of one folder still share that folder.
            source.freezable().map_or_else(|| source.spec(), |it| Some(it.unfrozen_spec()))
        };
        let own = spec(top.root.ino);
        let roots = self.data().roots;
        let alike = roots.values().filter(|root| root.label == top.root.label).map(|root| root.ino);
        alike.filter(|&ino| ino == top.root.ino || (own.is_some() && spec(ino) == own)).collect()
    }

    /// Drops the roots and listings with numbers below `newest` that no entry of `used` needs.
    pub fn drop_unused(&self, used: &HashSet<Ino>, newest: Ino) -> Result<()> {
        let data = self.data();
        let mut shown = HashSet::new();
        let mut roots = HashSet::new();
        let mut edits = Vec::new();
        // In this order a directory comes after the listing that names it.
        for (&dir, listing) in &data.listings {
            let home = data.find(dir).and_then(|found| Some(found.listed_in()?.0));
            let is_shown =
                dir >= newest || used.contains(&dir) || home.is_some_and(|h| shown.contains(&h));
            if is_shown {
                shown.insert(dir);
            }
            if is_shown || listing.entries.iter().any(|entry| used.contains(&entry.ino)) {
                roots.insert(listing.root);
            } else {
                edits.push(IndexEdit::RemoveListing(dir));
            }
        }
        let is_spare = |ino: &&Ino| **ino < newest && !used.contains(ino) && !roots.contains(ino);
        edits.extend(data.roots.keys().filter(is_spare).map(|&ino| IndexEdit::RemoveRoot(ino)));
        self.add(edits)
    }
}
