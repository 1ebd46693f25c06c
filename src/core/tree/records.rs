//! What a state records beside its nodes: its snapshots, its conflicts and its last apply.

use std::sync::Arc;

use bytes::Bytes;
use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::{Leaves, State, state::put};
use crate::{Conflict, Ino, TempFile, Timestamp, WorkspacePath, storage::Span};

/// An earlier state: a record to replay in a saved workspace, and else the state itself.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Moment {
    /// Greater for a later one, across all workspaces.
    pub order: u64,
    pub at: Option<Span>,
    #[serde(skip)]
    pub state: Option<Arc<State>>,
}

/// A frozen state of a workspace. Files that it has not changed follow their source here too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// Counts a workspace's snapshots from 1, and names this one.
    pub number: u64,
    /// `None` for an automatic one, which expires.
    pub name: Option<String>,
    /// When it was taken.
    pub time: Timestamp,
    /// For an automatic one, the step that came after it.
    pub step: String,
    /// See [`Workspace::bytes`](crate::Workspace::bytes).
    pub bytes: u64,
}

impl Snapshot {
    /// Its name, or else its number.
    pub fn label(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.number.to_string())
    }
}

/// A snapshot with its state.
#[derive(Serialize, Deserialize)]
pub(crate) struct Taken {
    pub about: Snapshot,
    pub moment: Moment,
    /// The state's count of released bytes.
    pub released: u64,
}

/// A conflict, with what each way of resolving it puts at its paths.
#[derive(Serialize, Deserialize)]
pub(crate) struct Dispute {
    pub conflict: Conflict,
    /// Its own path, and the other end of a rename.
    pub paths: Vec<WorkspacePath>,
    /// `None` if the workspace's side was left in place.
    pub ours: Option<Leaves>,
    pub theirs: Leaves,
}

/// What an apply does to its destination, saved before it does any of it.
#[derive(Serialize, Deserialize)]
pub(crate) struct ApplyRecord {
    /// The root of the source that each part of the workspace goes to.
    pub targets: OrdMap<WorkspacePath, Ino>,
    /// Whether those are the workspace's own mappings.
    pub is_home: bool,
    /// What the paths that it touches held, and what they are to hold.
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

#[derive(Clone, Default)]
pub(crate) struct History {
    pub snapshots: OrdMap<u64, Arc<Taken>>,
    /// The number of the last snapshot, which may be gone.
    pub count: u64,
    pub applied: Option<Arc<ApplyRecord>>,
    /// While an apply or its undoing is unfinished: the drafts that it may have left, by root.
    pub drafts: Option<Arc<[(Ino, TempFile)]>>,
    /// See [`Workspace::annotation`](crate::Workspace::annotation).
    pub annotations: OrdMap<String, Bytes>,
    /// Set only in a state that a long operation has retained, and never saved.
    pub extra_roots: Option<Arc<ExtraRoots>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum HistoryEdit {
    Snapshot(u64, Option<Arc<Taken>>),
    Applied(Option<Arc<ApplyRecord>>),
    Drafts(Option<Arc<[(Ino, TempFile)]>>),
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
            HistoryEdit::Drafts(drafts) => self.drafts = drafts,
            HistoryEdit::Clear => *self = Self::default(),
            HistoryEdit::Annotation(key, value) => drop(self.annotations.insert(key, value)),
        }
    }

    /// The edits that build this from nothing.
    pub(super) fn edits(&self) -> impl Iterator<Item = HistoryEdit> {
        let snapshots = self.snapshots.iter();
        [
            HistoryEdit::Snapshot(self.count, None),
            HistoryEdit::Applied(self.applied.clone()),
            HistoryEdit::Drafts(self.drafts.clone()),
        ]
        .into_iter()
        .chain(snapshots.map(|(&number, taken)| HistoryEdit::Snapshot(number, Some(taken.clone()))))
        .chain(
            self.annotations.clone().into_iter().map(|(key, it)| HistoryEdit::Annotation(key, it)),
        )
    }
}
