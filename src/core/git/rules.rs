//! Matches paths against git's ignore patterns.

use std::sync::Arc;

use gix_ignore::glob::{Pattern, pattern::Case, wildmatch::Mode};

use crate::{IgnoreSettings, WorkspacePath};

/// The ignore patterns that apply to the entries of one directory. Cloning is cheap.
///
/// The rules do not know which files are tracked. git ignores a path only if it matches and is
/// not tracked.
#[derive(Clone, Default)]
pub struct IgnoreRules {
    /// Whether the directory itself matches. No pattern further down can take that back.
    matches_all: bool,
    ignores_case: bool,
    /// The ignore files, each with its directory. A later one overrides an earlier one.
    files: Vec<Arc<(WorkspacePath, Vec<Pattern>)>>,
}

impl IgnoreRules {
    /// git skips an ignore file that is larger than this.
    pub const MAX_FILE: u64 = 100 << 20;

    /// Makes the rules for the top of a repository, before any of its own files is read.
    pub fn new(top: &WorkspacePath, settings: &IgnoreSettings) -> Self {
        let mut rules = Self {
            matches_all: settings.ignores_all,
            ignores_case: settings.ignores_case,
            files: Vec::new(),
        };
        rules.add(top, &settings.excludes);
        rules
    }

    /// Adds the content of an ignore file whose patterns are relative to `dir`.
    pub fn add(&mut self, dir: &WorkspacePath, text: &[u8]) {
        let patterns = Vec::from_iter(gix_ignore::parse(text, false).map(|(pattern, ..)| pattern));
        if !patterns.is_empty() {
            self.files.push(Arc::new((dir.clone(), patterns)));
        }
    }

    /// Returns the rules inside the subdirectory `dir`, before its own ignore file is added.
    pub fn enter(&self, dir: &WorkspacePath) -> Self {
        Self { matches_all: self.matches(dir, true), ..self.clone() }
    }

    /// Returns whether every entry matches, because the directory itself does.
    pub fn matches_all(&self) -> bool {
        self.matches_all
    }

    /// Returns whether an entry of the directory matches.
    pub fn matches(&self, path: &WorkspacePath, is_dir: bool) -> bool {
        let case = if self.ignores_case { Case::Fold } else { Case::Sensitive };
        let rule_match = |file: &Arc<(WorkspacePath, Vec<Pattern>)>| {
            let below = path.strip_prefix(&file.0)?;
            let below = below.relative();
            let name_start = below.iter().rposition(|&byte| byte == b'/').map(|slash| slash + 1);
            let mode = Mode::NO_MATCH_SLASH_LITERAL;
            let last = file.1.iter().rfind(|rule| {
                rule.matches_repo_relative_path(below.into(), name_start, Some(is_dir), case, mode)
            });
            Some(!last?.is_negative())
        };
        self.matches_all || self.files.iter().rev().find_map(rule_match).unwrap_or(false)
    }
}
