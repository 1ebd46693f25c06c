//! The changes as one patch in memory.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{ChangeQuery, Changes, FileStat};
use crate::{Change, Result, Workspace, boxed};

/// How [`Workspace::diff`] writes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DiffOptions {
    /// Whether files that are not text are included in full. By default only their names and sizes
    /// are.
    pub binary: bool,
    /// The unchanged lines around each change. 3 by default.
    pub context: u32,
}

impl Default for DiffOptions {
    fn default() -> Self {
        Self { binary: false, context: 3 }
    }
}

/// One change with its part of the patch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileDiff {
    /// A rename is one change here: its old path has no entry of its own.
    pub change: Change,
    /// The patch text. It is empty for what a patch cannot express: a directory, a special file, or
    /// most changes of mode.
    pub patch: Bytes,
    /// The lines that it adds.
    pub added: u64,
    /// The lines that it removes.
    pub removed: u64,
    /// For a file that is not compared by lines: its size before and after.
    pub sizes: Option<(u64, u64)>,
}

/// A patch that `git apply` takes, file by file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Diff {
    /// The files, sorted by path.
    pub files: Vec<FileDiff>,
    /// The list of changes that it was made from.
    pub changes: Changes,
}

impl Diff {
    /// Returns the whole patch.
    pub fn patch(&self) -> Vec<u8> {
        self.files.iter().flat_map(|file| &file.patch[..]).copied().collect()
    }
}

impl Workspace {
    /// Returns the changes as a patch. Costs O(changes), whatever the size of the tree. For a patch
    /// that may not fit into memory, see [`Self::read_diff`].
    ///
    /// ```
    /// use sandfs_core::{ChangeQuery, DiffOptions, Workspace};
    /// use sandfs_sources::MemorySource;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> sandfs_core::Result<()> {
    /// let workspace = Workspace::new();
    /// workspace.map("/", MemorySource::new([("a.txt", "old\n")])?).await?;
    /// workspace.write("a.txt", "new\n").await?;
    ///
    /// let diff = workspace.diff(&ChangeQuery::default(), DiffOptions::default()).await?;
    /// assert!(diff.patch().ends_with(b"@@ -1 +1 @@\n-old\n+new\n"));
    /// # Ok(())
    /// # }
    /// ```
    #[boxed]
    pub async fn diff(&self, query: &ChangeQuery, options: DiffOptions) -> Result<Diff> {
        let mut reader = self.read_diff(query, options).await?;
        let mut files = Vec::new();
        while let Some(FileStat { change, added, removed, sizes, .. }) = reader.next_file().await? {
            let mut patch = Vec::new();
            while let Some(piece) = reader.next_piece().await? {
                patch.extend_from_slice(&piece);
            }
            files.push(FileDiff { change, patch: patch.into(), added, removed, sizes });
        }
        Ok(Diff { files, changes: reader.changes().clone() })
    }
}
