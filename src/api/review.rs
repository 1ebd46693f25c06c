//! The requests' arguments and replies for showing changes file by file.

use sandfs_core::{Conflict, FileChange, LineDiff, MergeOptions, Timestamp, WorkspacePath};
use sandfs_formats::{Image, RichFile};
use sandfs_sources::Commits;
use serde::{Deserialize, Serialize};

use super::Query;

/// Says which two states a request compares.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's own text describes its fields")]
pub enum ChangesOf {
    /// What a workspace has changed.
    Workspace(Query),
    /// What merging `other` into the workspace `name` would bring.
    Merge { name: String, other: String, options: MergeOptions },
    /// The two sides of the conflict at `path`.
    Conflict { name: String, path: WorkspacePath },
}

impl ChangesOf {
    /// Returns the same comparison for one path alone, which costs less.
    pub fn narrowed_to(mut self, path: &WorkspacePath) -> Self {
        match &mut self {
            Self::Workspace(query) => query.paths = vec![path.clone()],
            Self::Merge { options, .. } => options.paths = vec![path.clone()],
            Self::Conflict { .. } => {}
        }
        self
    }
}

/// All that can be shown of one changed file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileView {
    /// The comparison in the file's format.
    pub rich: RichFile,
    /// Both texts with their hunks, if the file is text of a size that can be shown.
    pub lines: Option<LineDiff>,
    /// The old and the new side, if they are pictures that a browser shows.
    pub images: [Option<Image>; 2],
}

/// The latest command that was run in a workspace's sandboxes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LastCommand {
    /// Its words, quoted for a terminal.
    pub command: String,
    /// Its exit status, or `None` while it runs.
    pub status: Option<i32>,
    /// When it was started.
    pub started: Timestamp,
}

/// The signs of work in a workspace that cost nothing to read.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Activity {
    /// A number that changes when a saved workspace does.
    pub revision: u64,
    /// Its latest command.
    pub last_command: Option<LastCommand>,
}

/// What a reviewer needs to know of one attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Survey {
    /// Its changed files, without the ignored ones.
    pub files: Vec<FileChange>,
    /// How many changes were left out as ignored.
    pub ignored: u64,
    /// The conflicts that wait to be resolved.
    pub conflicts: Vec<Conflict>,
    /// The commits that were made in it.
    pub commits: Commits,
    /// The short id and the subject of the latest of them.
    pub subjects: Vec<String>,
}
