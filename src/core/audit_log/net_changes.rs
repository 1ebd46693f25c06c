//! The paths that one operation changed, and what several changes to a path add up to.

use std::collections::{BTreeMap, btree_map::Entry};

use crate::{Change, ChangeKind, Ino, Kind, WorkspacePath, tree::View};

/// The net change at each path.
#[derive(Default)]
pub(super) struct NetChanges(BTreeMap<WorkspacePath, Change>);

impl NetChanges {
    /// Returns what differs at the `touched` nodes. A directory that was moved stands for
    /// everything in it.
    pub fn of([before, after]: [View<'_>; 2], touched: &[Ino]) -> Self {
        let mut touched = touched.to_vec();
        touched.sort_unstable();
        touched.dedup();
        let is_only_node = touched.len() == 1;
        let mut net_changes = Self::default();
        let mut later = Vec::new();
        for ino in touched {
            let [old, new] = [before, after].map(|view| view.node(ino).ok());
            let Some(file_type) = new.as_ref().or(old.as_ref()).map(|node| node.kind()) else {
                continue;
            };
            let both = old.as_ref().zip(new.as_ref());
            let version = |view: View<'_>| view.attr(ino).ok().map(|attr| attr.version);
            let is_modified = both.is_some_and(|(old, new)| {
                old.meta.mode != new.meta.mode
                    || (file_type != Kind::Dir && version(before) != version(after))
            });
            let has_same_names = both.is_some_and(|(old, new)| old.dentries == new.dentries);
            if !is_modified && has_same_names {
                continue;
            }
            let change = |kind, path, renamed_from| Change { kind, path, file_type, renamed_from };
            let present = if new.is_some() { after.paths(ino) } else { Vec::new() };
            let mut gone = match old {
                None => Vec::new(),
                // No directory above it can have moved.
                Some(_) if has_same_names && is_only_node => present.clone(),
                Some(_) => before.paths(ino),
            };
            let mut moved_from = gone.iter().find(|path| !present.contains(path)).cloned();
            for path in present {
                match gone.iter().position(|old| *old == path).map(|it| gone.swap_remove(it)) {
                    None => later.push(change(ChangeKind::Added, path, moved_from.take())),
                    Some(_) if is_modified => later.push(change(ChangeKind::Modified, path, None)),
                    Some(_) => {}
                }
            }
            net_changes
                .extend(gone.into_iter().map(|path| change(ChangeKind::Deleted, path, None)));
        }
        net_changes.extend(later);
        net_changes
    }

    /// Adds changes that were made after the present ones.
    pub fn extend(&mut self, changes: impl IntoIterator<Item = Change>) {
        use ChangeKind::{Added, Deleted, Modified};
        for change in changes {
            match self.0.entry(change.path.clone()) {
                Entry::Vacant(slot) => drop(slot.insert(change)),
                Entry::Occupied(mut slot) => match (slot.get().kind, change.kind) {
                    (Added, Deleted) => drop(slot.remove()),
                    (Added, _) => slot.get_mut().file_type = change.file_type,
                    (_, Deleted) => drop(slot.insert(change)),
                    _ => drop(slot.insert(Change { kind: Modified, ..change })),
                },
            }
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Returns the changes, sorted by path.
    pub fn into_changes(self) -> Vec<Change> {
        self.0.into_values().collect()
    }

    /// Returns the changes, sorted by path, without the directories that other changes imply.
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
