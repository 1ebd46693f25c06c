//! Conflicts, as users see them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::WorkspacePath;

/// Why two sides cannot be merged. "Here" is the workspace, and "there" is the other side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConflictKind {
    /// Both changed the same lines, or a file that is not text.
    BothChanged,
    /// Both added different things.
    BothAdded,
    /// Deleted here, and changed or moved there.
    DeletedHere,
    /// Deleted there, and changed or moved here.
    DeletedThere,
    /// Both moved it, to different places.
    BothMoved,
    /// One side has a file where the other has a directory.
    FileAndDirectory,
    /// The source's file changed after the workspace read it and before it wrote it.
    StaleRead,
    /// The disk there reserves the name, or treats it as the same as another. Renaming the file
    /// ends this conflict.
    BadName,
    /// A device, which is never made outside a workspace. Removing it ends this.
    Device,
}

impl ConflictKind {
    /// Returns the name that JSON and the APIs use.
    pub fn name(self) -> &'static str {
        match self {
            Self::BothChanged => "both_changed",
            Self::BothAdded => "both_added",
            Self::DeletedHere => "deleted_here",
            Self::DeletedThere => "deleted_there",
            Self::BothMoved => "both_moved",
            Self::FileAndDirectory => "file_and_directory",
            Self::StaleRead => "stale_read",
            Self::BadName => "bad_name",
            Self::Device => "device",
        }
    }

    /// Returns the same conflict, seen from the other side.
    pub(crate) fn mirrored(self) -> Self {
        match self {
            Self::DeletedHere => Self::DeletedThere,
            Self::DeletedThere => Self::DeletedHere,
            other => other,
        }
    }
}

/// A path at which two sides disagree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conflict {
    /// The path in the workspace.
    pub path: WorkspacePath,
    /// The cause.
    pub kind: ConflictKind,
    /// The workspace that was merged, or `None` if the other side is a folder.
    pub with: Option<String>,
    /// Whether the file now holds both sides between conflict markers.
    pub has_markers: bool,
}

/// Describes the cause, without the path.
impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let there = self.with.as_deref().unwrap_or("the folder");
        match self.kind {
            ConflictKind::BothChanged => write!(f, "changed both here and in {there}"),
            ConflictKind::BothAdded => write!(f, "added both here and in {there}"),
            ConflictKind::DeletedHere => write!(f, "deleted here, but changed or moved in {there}"),
            ConflictKind::DeletedThere => {
                write!(f, "changed or moved here, but deleted in {there}")
            }
            ConflictKind::BothMoved => write!(f, "moved to different places here and in {there}"),
            ConflictKind::FileAndDirectory => {
                write!(f, "a file on one side and a directory on the other, here and in {there}")
            }
            ConflictKind::StaleRead => {
                write!(f, "changed in {there} after it was read here, so that edit may be missing")
            }
            ConflictKind::BadName => {
                write!(
                    f,
                    "the disk of {there} reserves this name or takes it for another; rename it"
                )
            }
            ConflictKind::Device => write!(f, "a device is not made in {there}; remove it"),
        }
    }
}
