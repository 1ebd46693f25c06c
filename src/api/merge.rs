//! Sums up a merge of several workspaces.

use std::collections::{BTreeMap, BTreeSet};

use sandfs_core::{Change, ChangeKind, Changes, Conflict, Merged, WorkspacePath};

/// The reply to [`Merge`](super::Merge) as one result, in which no list has a path twice.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MergeReport {
    /// What the merges changed together, sorted by path, without the paths that conflict.
    pub changes: Changes,
    /// The files that were merged by their lines.
    pub merged: Vec<WorkspacePath>,
    /// The conflicts, sorted by path.
    pub conflicts: Vec<Conflict>,
    /// How many paths were left out because the other workspaces have them from their sources.
    pub from_sources: u64,
    /// How many of the other workspaces were merged. Conflicts blocked the rest.
    pub completed: usize,
    /// Whether conflicts blocked any of them.
    pub is_blocked: bool,
}

/// Returns the one change that has the effect of two at the same path, if they have any.
fn combine(first: Change, second: Change) -> Option<Change> {
    let kind = match (first.kind, second.kind) {
        (ChangeKind::Added, ChangeKind::Deleted) => return None,
        (_, ChangeKind::Deleted) => return Some(second),
        (ChangeKind::Added, _) => ChangeKind::Added,
        _ => ChangeKind::Modified,
    };
    Some(Change { kind, renamed_from: first.renamed_from, ..second })
}

impl From<Vec<Merged>> for MergeReport {
    fn from(merges: Vec<Merged>) -> Self {
        let mut report = Self::default();
        let mut changes = BTreeMap::new();
        let mut merged = BTreeSet::new();
        let mut conflicts = BTreeMap::new();
        for merge in merges {
            for change in merge.changes.changes {
                let change = match changes.remove(&change.path) {
                    Some(earlier) => combine(earlier, change),
                    None => Some(change),
                };
                changes.extend(change.map(|change| (change.path.clone(), change)));
            }
            merged.extend(merge.merged);
            for conflict in merge.conflicts {
                conflicts.entry(conflict.path.clone()).or_insert(conflict);
            }
            report.changes.ignored += merge.changes.ignored;
            report.from_sources += merge.from_sources;
            report.completed += usize::from(!merge.is_blocked);
            report.is_blocked |= merge.is_blocked;
        }
        changes.retain(|path, _| !conflicts.contains_key(path));
        report.changes.changes = changes.into_values().collect();
        report.merged = merged.into_iter().collect();
        report.conflicts = conflicts.into_values().collect();
        report
    }
}
