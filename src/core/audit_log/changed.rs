//! The paths that one operation changed, and what several changes to a path add up to.

use std::collections::{BTreeMap, btree_map::Entry};

use crate::{Change, ChangeKind, Ino, Kind, WorkspacePath, tree::View};

/// The net change at each path.
#[derive(Default)]
pub(super) struct Tally(BTreeMap<WorkspacePath, Change>);

impl Tally {
    /// What differs at the `touched` nodes. A directory that was moved stands for all in it.
    pub fn of([before, after]: [View<'_>; 2], touched: &[Ino]) -> Self {
        let mut touched = touched.to_vec();
        touched.sort_unstable();
        touched.dedup();
        let (mut tally, mut later) = (Self::default(), Vec::new());
        for ino in touched {
            let [old, new] = [before, after].map(|view| view.attr(ino).ok());
            let Some(file_type) = new.or(old).map(|attr| attr.kind) else { continue };
            let is_modified = old.zip(new).is_some_and(|(old, new)| {
                old.mode != new.mode || (file_type != Kind::Dir && old.version != new.version)
            });
            let places = |view: View<'_>| view.node(ino).ok().map(|node| node.places.clone());
            if !is_modified && places(before) == places(after) {
                continue;
            }
            let change = |kind, path, renamed_from| Change { kind, path, file_type, renamed_from };
            let (mut gone, present) = (before.paths(ino), after.paths(ino));
            let mut moved_from = gone.iter().find(|path| !present.contains(path)).cloned();
            for path in present {
                match gone.iter().position(|old| *old == path).map(|it| gone.swap_remove(it)) {
                    None => later.push(change(ChangeKind::Added, path, moved_from.take())),
                    Some(_) if is_modified => later.push(change(ChangeKind::Modified, path, None)),
                    Some(_) => {}
                }
            }
            tally.extend(gone.into_iter().map(|path| change(ChangeKind::Deleted, path, None)));
        }
        tally.extend(later);
        tally
    }

    /// Takes in changes that were made after those that it has.
    pub fn extend(&mut self, changes: impl IntoIterator<Item = Change>) {
        use ChangeKind::{Added, Deleted, Modified};
        for change in changes {
            match self.0.entry(change.path.clone()) {
                Entry::Vacant(place) => drop(place.insert(change)),
                Entry::Occupied(mut place) => match (place.get().kind, change.kind) {
                    (Added, Deleted) => drop(place.remove()),
                    (Added, _) => place.get_mut().file_type = change.file_type,
                    (_, Deleted) => drop(place.insert(change)),
                    _ => drop(place.insert(Change { kind: Modified, ..change })),
                },
            }
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Sorted by path.
    pub fn into_changes(self) -> Vec<Change> {
        self.0.into_values().collect()
    }

    /// Sorted by path, and without the directories that others imply.
    pub fn into_summary(self) -> Vec<Change> {
        let is_implied = |it: &Change| {
            it.kind != ChangeKind::Modified
                && it.renamed_from.is_none()
                && it.file_type == Kind::Dir
                && self.0.range(it.path.below()).next().is_some()
        };
        self.0.values().filter(|change| !is_implied(change)).cloned().collect()
    }
}
