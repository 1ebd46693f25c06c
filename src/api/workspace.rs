//! The replies that describe workspaces and their home.

use bytes::Bytes;
use sandfs_core::{Changes, Conflict, FileStat, Globs, Mapping, Scope, Timestamp, WorkspacePath};
use sandfs_sources::Commits;
use serde::{Deserialize, Serialize};

use super::{ExportOptions, WorkspaceRef};

/// A number that a client picks for a long request, so that another connection can
/// [read its progress](super::ReadProgress).
pub type ProgressId = u64;

/// What is known of a saved workspace without loading it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// A number that no other workspace of the home ever gets.
    pub id: u64,
    /// Its name.
    pub name: String,
    /// The name of the workspace that it was forked from.
    pub parent: Option<String>,
    /// The labels of its sources.
    pub sources: Vec<String>,
    /// Its policy.
    pub policy: Globs,
    /// The options of its share, if it is exported.
    pub offer: Option<ExportOptions>,
    /// The size of its content in the store, including what it shares with forks.
    pub bytes: u64,
    /// When it was made.
    pub created: Timestamp,
}

impl Summary {
    /// Returns the exact reference to the workspace.
    pub fn reference(&self) -> WorkspaceRef {
        WorkspaceRef::parse(&self.name).with_id(self.id)
    }

    /// Returns the text of that reference. It stays valid when the workspace is renamed, and never
    /// names a later workspace.
    pub fn exact_name(&self) -> String {
        format!("{}#{}", self.name, self.id)
    }
}

/// What is known of a workspace once it is loaded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Details {
    /// Its mappings.
    pub mappings: Vec<Mapping>,
    /// The conflicts that wait to be resolved.
    pub conflicts: Vec<Conflict>,
    /// Whether an apply was interrupted.
    pub is_applying: bool,
    /// Its policy.
    pub policy: Globs,
    /// The size of its content in the store, including what it shares with forks.
    pub bytes: u64,
    /// What its sources had to leave out, and what is wrong with its directories or its share.
    pub warnings: Vec<String>,
}

/// All that a status shows of one workspace.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// Its summary, if it is saved.
    pub summary: Option<Summary>,
    /// Whether it has an NFS share.
    pub is_exported: bool,
    /// Its mappings, conflicts, policy and warnings.
    pub details: Details,
    /// Its changes to paths that git would not ignore. This is `None` if a full disk kept the
    /// latest ones from being imported.
    pub changes: Option<Changes>,
    /// The commits that were made in it. This is `None` if git could not read its repository.
    pub commits: Option<Commits>,
}

/// How much work a workspace holds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkCount {
    /// The number of changed paths that git would not ignore.
    pub changes: u64,
    /// The commits that were made in it.
    pub commits: Commits,
}

/// Asks how the workspace `name` differs from its sources, or from the workspace `since`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Query {
    /// The workspace.
    pub name: String,
    /// The workspace or the snapshot to compare with, in place of the sources.
    pub since: Option<String>,
    /// Limits the reply to what is at or under these paths, unless there are none.
    pub paths: Vec<WorkspacePath>,
    /// Which changes count.
    pub scope: Scope,
}

/// A part of a patch that is read in batches.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DiffPart {
    /// The next file begins.
    File(FileStat),
    /// The next bytes of that file's patch.
    Patch(Bytes),
}

/// The bytes that a home holds, by what they are for.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HomeUsage {
    /// The workspaces and their history.
    pub store: u64,
    /// The private git directories of work trees, without what they share with the real ones.
    pub repositories: u64,
    /// What was fetched from repositories, buckets and archives.
    pub cache: u64,
    /// The layers of overlays.
    pub layers: u64,
    /// The files of sandboxes, and the output of detached commands.
    pub sandboxes: u64,
    /// What commands have written in the user's home directory.
    pub tools: u64,
    /// Logs, records, and the space that is set aside for a full disk.
    pub other: u64,
}

impl HomeUsage {
    /// Returns each part with its name.
    pub fn parts(&self) -> [(&'static str, u64); 7] {
        let Self { store, repositories, cache, layers, sandboxes, tools, other } = *self;
        [
            ("store", store),
            ("repositories", repositories),
            ("cache", cache),
            ("layers", layers),
            ("sandboxes", sandboxes),
            ("tools", tools),
            ("other", other),
        ]
    }

    /// Returns the sum of all parts.
    pub fn total(&self) -> u64 {
        self.parts().iter().map(|it| it.1).sum()
    }
}
