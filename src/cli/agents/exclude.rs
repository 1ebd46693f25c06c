//! Keeps a settings file out of commits through `.git/info/exclude`, which git never commits.

use std::path::{Path, PathBuf};

use super::project::git;

/// The comment before each pattern that `sandfs setup` added. It removes no other pattern.
const MARK: &str = "# sandfs setup: this file holds paths of this machine";

/// Returns the exclude file of the repository that `project` is in, and the pattern that matches
/// `file`.
pub(super) fn locate(project: &Path, file: &Path) -> Option<(PathBuf, String)> {
    let exclude = project.join(git(project, &["rev-parse", "--git-path", "info/exclude"]).ok()?);
    let mut path = git(project, &["rev-parse", "--show-prefix"]).ok()?;
    let names = file.strip_prefix(project).ok()?.iter().map(|name| name.to_string_lossy());
    path += &Vec::from_iter(names).join("/");
    let mut pattern = String::from("/");
    for character in path.chars() {
        match character {
            '\\' | '*' | '?' | '[' => pattern.extend(['\\', character]),
            // A pattern is one line.
            '\n' | '\r' => pattern.push('?'),
            _ => pattern.push(character),
        }
    }
    Some((dunce::canonicalize(&exclude).unwrap_or(exclude), pattern))
}

/// Returns the text of an exclude file with `pattern` added, or `None` if it has the pattern
/// already.
pub(super) fn with(text: &str, pattern: &str) -> Option<String> {
    if text.lines().any(|line| line == pattern) {
        return None;
    }
    let separator = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    Some(format!("{text}{separator}{MARK}\n{pattern}\n"))
}

/// Returns the text of an exclude file without the `pattern` that [`with`] added, or `None` if the
/// text lacks it.
pub(super) fn without(text: &str, pattern: &str) -> Option<String> {
    let lines = format!("{MARK}\n{pattern}\n");
    text.contains(&lines).then(|| text.replace(&lines, ""))
}
