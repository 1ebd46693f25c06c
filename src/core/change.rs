//! One changed path, as reviews, merges and the audit log report it.

use serde::{Deserialize, Serialize};

use crate::{Kind, WorkspacePath};

/// How a path differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChangeKind {
    /// It is new.
    Added,
    /// It has different content, a different mode or a different type.
    Modified,
    /// It is gone.
    Deleted,
}

impl ChangeKind {
    /// Returns the name that JSON and the APIs use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
        }
    }

    /// Returns the letter that a list of changes shows.
    pub fn letter(self) -> char {
        match self {
            Self::Added => 'A',
            Self::Modified => 'M',
            Self::Deleted => 'D',
        }
    }
}

/// One path that differs. A directory counts only where it is empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// How it differs.
    pub kind: ChangeKind,
    /// The path.
    pub path: WorkspacePath,
    /// What is there, or was there if it is deleted.
    pub file_type: Kind,
    /// The node's earlier path, if it was moved here.
    pub renamed_from: Option<WorkspacePath>,
}
