//! What a state records beside its nodes: its snapshots, its conflicts and its last apply.

use std::sync::Arc;

use bytes::Bytes;
use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::{Leaves, State, state::put};
use crate::{Conflict, Ino, TempFile, Timestamp, WorkspacePath, storage::Span};

/// A reference to an earlier state. For a saved workspace it is a record to replay, and for an
/// unsaved one the state itself.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StateRef {
    /// A number that is greater for a later state, across all workspaces.
    pub order: u64,
    pub at: Option<Span>,
    #[serde(skip)]
    pub state: Option<Arc<State>>,
}

/// A kept state of a workspace. Files that the workspace had not changed follow their source here
/// too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The snapshot's number. A workspace counts its snapshots from 1.
    pub number: u64,
    /// The name, or `None` for an automatic snapshot, which expires.
    pub name: Option<String>,
    /// When it was taken.
    pub time: Timestamp,
    /// For an automatic snapshot, the label of the step that came after it.
    pub step: String,
    /// See [`Workspace::bytes`](crate::Workspace::bytes).
    pub bytes: u64,
}

impl Snapshot {
    /// Returns its name, or else its number.
    pub fn label(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.number.to_string())
    }
}

/// A snapshot with its state.
#[derive(Serialize, Deserialize)]
pub(crate) struct SnapshotRecord {
    pub info: Snapshot,
    pub state_ref: StateRef,
    /// The value of [`Tree::released`](super::Tree::released) in that state.
    pub released: u64,
}

/// A conflict, with what each way of resolving it puts at its paths.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredConflict {
    pub conflict: Conflict,
    /// The conflict's own path, with the other end of a rename or the other files of a database.
    pub paths: Vec<WorkspacePath>,
    /// The workspace's side, or `None` if that was left in place.
    pub ours: Option<Leaves>,
    pub theirs: Leaves,
}

/// What an apply does to its destination, saved before it does any of it.
#[derive(Serialize, Deserialize)]
pub(crate) struct ApplyRecord {
    /// The root of the source that each part of the workspace goes to.
    pub targets: OrdMap<WorkspacePath, Ino>,
    /// Whether the targets are the workspace's own mappings.
    pub is_to_sources: bool,
    /// What the affected paths held before the apply. `after` is what they are to hold.
    pub before: Leaves,
    pub after: Leaves,
}

/// What a running operation needs garbage collection to keep, beyond the nodes of its state.
pub(crate) struct ExtraRoots {
    /// The roots of the sources that the operation reads or writes.
    pub sources: Vec<Ino>,
    /// The leaves whose content it needs.
    pub leaves: Vec<Leaves>,
}

/// The part of a state that forks do not inherit and a restore does not change.
#[derive(Clone, Default)]
pub(crate) struct History {
    pub snapshots: OrdMap<u64, Arc<SnapshotRecord>>,
    /// The number of the last snapshot, which may be gone.
    pub count: u64,
    /// The last apply, for as long as it can be undone.
    pub applied: Option<Arc<ApplyRecord>>,
    /// While an apply or its undoing is unfinished, the temporary files that it may have left, each
    /// with the root of its source.
    pub temp_files: Option<Arc<[(Ino, TempFile)]>>,
    /// See [`Workspace::annotation`](crate::Workspace::annotation).
    pub annotations: OrdMap<String, Bytes>,
    /// Set only in a state that a long operation has retained, and never saved.
    pub extra_roots: Option<Arc<ExtraRoots>>,
}

/// One change to a [`History`], as the journal holds it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum HistoryEdit {
    Snapshot(u64, Option<Arc<SnapshotRecord>>),
    Applied(Option<Arc<ApplyRecord>>),
    TempFiles(Option<Arc<[(Ino, TempFile)]>>),
    Clear,
    Annotation(String, Bytes),
}

impl History {
    pub(super) fn apply(&mut self, edit: HistoryEdit) {
        match edit {
            HistoryEdit::Snapshot(number, taken) => {
                self.count = self.count.max(number);
                put(&mut self.snapshots, number, taken);
            }
            HistoryEdit::Applied(record) => self.applied = record,
            HistoryEdit::TempFiles(temp_files) => self.temp_files = temp_files,
            HistoryEdit::Clear => *self = Self::default(),
            HistoryEdit::Annotation(key, value) => drop(self.annotations.insert(key, value)),
        }
    }

    /// Returns the edits that build this from nothing.
    pub(super) fn edits(&self) -> impl Iterator<Item = HistoryEdit> {
        let snapshots = self.snapshots.iter();
        [
            HistoryEdit::Snapshot(self.count, None),
            HistoryEdit::Applied(self.applied.clone()),
            HistoryEdit::TempFiles(self.temp_files.clone()),
        ]
        .into_iter()
        .chain(snapshots.map(|(&number, taken)| HistoryEdit::Snapshot(number, Some(taken.clone()))))
        .chain(
            self.annotations.clone().into_iter().map(|(key, it)| HistoryEdit::Annotation(key, it)),
        )
    }
}
