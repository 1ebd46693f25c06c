//! Finds the git directory of a work tree inside a workspace.

use bytes::Bytes;

use crate::{Kind, Result, Workspace, WorkspacePath, index::ReadPurpose, tree::View};

/// The longest file that is read as a pointer to another directory.
const MAX_POINTER: u64 = 8192;

/// Returns the path `relative` under `dir`.
pub(super) fn under(dir: &WorkspacePath, relative: impl AsRef<[u8]>) -> Result<WorkspacePath> {
    WorkspacePath::new([dir.as_bytes(), b"/", relative.as_ref()].concat())
}

impl View<'_> {
    /// Returns the content of a regular file of at most `limit` bytes. A file that cannot be read
    /// counts as missing.
    pub(super) async fn small_file(&self, path: &WorkspacePath, limit: u64) -> Option<Bytes> {
        let leaf = self.leaf_at(path).await.ok()??;
        if leaf.kind() != Kind::File || self.attr(leaf.ino).ok()?.size > limit {
            return None;
        }
        Some(self.read(leaf.ino, 0, limit, ReadPurpose::Internal).await.ok()?.0)
    }

    /// Follows the pointer in the file `name` in `dir`, which starts with `label`. Returns `None`
    /// if it leads out of the workspace.
    async fn pointer(&self, dir: &WorkspacePath, name: &str, label: &str) -> Option<WorkspacePath> {
        let text = self.small_file(&under(dir, name).ok()?, MAX_POINTER).await?;
        let target = text.strip_prefix(label.as_bytes())?.trim_ascii();
        if !target.starts_with(b"/") {
            return under(dir, target).ok();
        }
        let absolute = WorkspacePath::new(target).ok()?;
        self.with_listings(|| self.unaliased(&absolute)).await.ok()?
    }

    /// Returns the directory with the `HEAD` and the index of the work tree whose top is `top`.
    pub(super) async fn git_dir(&self, top: &WorkspacePath) -> Result<Option<WorkspacePath>> {
        let dot_git = under(top, ".git")?;
        let dir = match self.leaf_at(&dot_git).await? {
            None => None,
            Some(leaf) if leaf.is_dir() => Some(dot_git),
            Some(_) => self.pointer(top, ".git", "gitdir:").await,
        };
        let Some(dir) = dir else { return Ok(None) };
        let has_head = self.leaf_at(&under(&dir, "HEAD")?).await.is_ok_and(|it| it.is_some());
        Ok(has_head.then_some(dir))
    }

    /// Returns the directory with the settings of a git directory. They differ for a linked work
    /// tree.
    pub(super) async fn common_dir(&self, git_dir: &WorkspacePath) -> WorkspacePath {
        self.pointer(git_dir, "commondir", "").await.unwrap_or_else(|| git_dir.clone())
    }
}

impl Workspace {
    /// Returns the git directory of the work tree whose top is `top`. The result is `None` if `top`
    /// has no `.git`, or one that points out of the workspace. Policies do not apply.
    #[doc(hidden)]
    pub async fn git_dir(&self, top: &WorkspacePath) -> Result<Option<WorkspacePath>> {
        let (_guard, state) = self.guarded_state()?;
        state.live().git_dir(top).await
    }
}
