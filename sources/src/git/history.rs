//! Queries the commit graph with `git rev-list`.

use std::io;

use gix::{ObjectId, bstr::ByteSlice};

use super::GitCommand;

/// Runs `git rev-list` for what is reachable from `tips` and not from `known`. An id that the
/// repository lacks is ignored.
pub(super) fn rev_list(
    git: GitCommand,
    options: &[&str],
    tips: impl IntoIterator<Item = ObjectId>,
    known: impl IntoIterator<Item = ObjectId>,
) -> io::Result<Vec<ObjectId>> {
    let mut input = String::from_iter(tips.into_iter().map(|id| format!("{id}\n")));
    if input.is_empty() {
        return Ok(Vec::new());
    }
    input.extend(known.into_iter().map(|id| format!("^{id}\n")));
    let args = [&["rev-list", "--ignore-missing", "--stdin"], options].concat();
    let listed = git.env("GIT_NO_REPLACE_OBJECTS", "1").run(&args, input.into())?;
    Ok(listed.lines().filter_map(super::refs::id_and_rest).map(|(id, _)| id).collect())
}

/// Returns the short id and the subject of the latest `limit` of `commits`, newest first.
pub(super) fn subjects(
    git: GitCommand,
    commits: impl IntoIterator<Item = ObjectId>,
    limit: usize,
) -> io::Result<Vec<String>> {
    let input = String::from_iter(commits.into_iter().map(|id| format!("{id}\n")));
    if input.is_empty() {
        return Ok(Vec::new());
    }
    let args = ["rev-list", "--no-walk", "--oneline", "--stdin"];
    let listed = git.env("GIT_NO_REPLACE_OBJECTS", "1").run(&args, input.into())?;
    Ok(listed.lines().take(limit).map(|line| line.to_str_lossy().into_owned()).collect())
}

/// Returns whether `descendant` is `ancestor` or builds on it.
pub(super) fn contains(
    git: GitCommand,
    descendant: ObjectId,
    ancestor: ObjectId,
) -> io::Result<bool> {
    Ok(rev_list(git, &["-1"], [ancestor], [descendant])?.is_empty())
}
