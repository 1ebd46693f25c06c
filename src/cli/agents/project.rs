//! Finds the project that an agent works on, and asks git about it.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context as _, Result, bail};

use crate::api::name_after;

/// With one of these set, git would work on another repository than that of its folder.
const REPOSITORY_VARIABLES: [&str; 4] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE"];

/// Runs git in `dir`, and returns what it printed without the last line end.
pub(in crate::cli) fn git(dir: &Path, args: &[&str]) -> Result<String> {
    let mut command = Command::new("git");
    command.args(args).current_dir(dir).stdin(Stdio::null());
    for name in REPOSITORY_VARIABLES {
        command.env_remove(name);
    }
    let output = command.output().context("cannot run git")?;
    if !output.status.success() {
        bail!("{}", String::from_utf8_lossy(&output.stderr).trim());
    }
    let text = String::from_utf8(output.stdout)?;
    Ok(text.strip_suffix('\n').unwrap_or(&text).into())
}

/// Returns the top of the git work tree that `dir` is in.
pub(in crate::cli) fn work_tree(dir: &Path) -> Option<PathBuf> {
    dunce::canonicalize(git(dir, &["rev-parse", "--show-toplevel"]).ok()?).ok()
}

/// Like [`work_tree`], but for a linked worktree it is the repository's main one.
pub(in crate::cli) fn main_work_tree(dir: &Path) -> Option<PathBuf> {
    let common = dir.join(git(dir, &["rev-parse", "--git-common-dir"]).ok()?);
    let common = dunce::canonicalize(common).ok()?;
    if common.ends_with(".git") { common.parent().map(Into::into) } else { work_tree(dir) }
}

/// Returns whether any repository tracks the file at `path`.
pub(super) fn is_tracked(path: &Path) -> bool {
    let Some((dir, name)) = path.parent().zip(path.file_name()) else { return false };
    let name = name.to_string_lossy();
    git(dir, &["--literal-pathspecs", "ls-files", "--error-unmatch", "--", &name]).is_ok()
}

/// Returns whether git ignores `file`, which is in `project` and need not exist.
pub(super) fn is_ignored(project: &Path, file: &Path) -> bool {
    git(project, &["check-ignore", "--quiet", "--", &file.to_string_lossy()]).is_ok()
}

/// Returns the name of a project's workspace, or of the workspace for one of its worktrees.
///
/// The name ends in a checksum of the project's path and the worktree's name. Two projects can have
/// folders of the same name, and `a/b` and `a-b` would otherwise collide.
pub(in crate::cli) fn workspace_name(project: &Path, worktree: Option<&str>) -> String {
    let shortened = |name: String, limit| name[..name.floor_char_boundary(limit)].to_owned();
    let mut name = shortened(name_after(project), 40);
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(project.as_os_str().as_encoded_bytes());
    if let Some(worktree) = worktree {
        name.push('-');
        name += &shortened(name_after(worktree.replace(['/', '\\'], "-").as_ref()), 64);
        checksum.update(b"\0");
        checksum.update(worktree.as_bytes());
    }
    format!("{name}-{:06x}", checksum.finalize() >> 8)
}
