//! Which new paths a workspace's `.gitignore` files ignore.

use std::{collections::HashMap, sync::Arc};

use gix_ignore::glob::{Pattern, pattern::Case, wildmatch::Mode};

use crate::{Kind, Name, Result, WorkspacePath, index::Purpose, tree::View};

/// git passes over a larger one too.
const MAX_RULES: u64 = 100 << 20;

/// What holds for the entries of one directory.
#[derive(Clone, Default)]
struct Rules {
    /// Whether the directory itself is ignored, which nothing below can take back.
    all: bool,
    /// The files that apply, outermost first, each with its directory.
    files: Vec<Arc<(WorkspacePath, Vec<Pattern>)>>,
}

impl Rules {
    fn ignore(&self, path: &WorkspacePath, is_dir: bool) -> bool {
        let verdict = |file: &Arc<(WorkspacePath, Vec<Pattern>)>| {
            let below = path.strip_prefix(&file.0)?;
            let below = below.relative();
            let name_start = below.iter().rposition(|&byte| byte == b'/').map(|slash| slash + 1);
            let (case, mode) = (Case::Sensitive, Mode::NO_MATCH_SLASH_LITERAL);
            let found = file.1.iter().rfind(|rule| {
                rule.matches_repo_relative_path(below.into(), name_start, Some(is_dir), case, mode)
            });
            Some(!found?.is_negative())
        };
        self.all || self.files.iter().rev().find_map(verdict).unwrap_or(false)
    }
}

pub(crate) struct Ignores<'a> {
    view: View<'a>,
    dirs: HashMap<WorkspacePath, Rules>,
}

/// Whether a path is, or lies in, a `.git`. Case is no way round that: some disks fold it.
pub(crate) fn is_in_git(path: &WorkspacePath) -> bool {
    path.as_bytes().split(|&byte| byte == b'/').any(|name| name.eq_ignore_ascii_case(b".git"))
}

impl<'a> Ignores<'a> {
    pub fn new(view: View<'a>) -> Self {
        Self { view, dirs: HashMap::new() }
    }

    pub async fn ignores(&mut self, path: &WorkspacePath, is_dir: bool) -> Result<bool> {
        let Some((dir, name)) = path.parent().zip(path.name()) else { return Ok(false) };
        // What macOS leaves beside files.
        if name.as_bytes().starts_with(b"._") || name.as_bytes() == b".DS_Store" {
            return Ok(true);
        }
        let above = dir.ancestors();
        let unknown: Vec<_> = above.take_while(|dir| !self.dirs.contains_key(dir)).collect();
        for dir in unknown.into_iter().rev() {
            let mut rules =
                dir.parent().and_then(|up| self.dirs.get(&up).cloned()).unwrap_or_default();
            rules.all = !dir.is_root() && rules.ignore(&dir, true);
            if !rules.all {
                rules
                    .files
                    .extend(self.read(&dir).await?.map(|file| Arc::new((dir.clone(), file))));
            }
            self.dirs.insert(dir, rules);
        }
        Ok(self.dirs.get(&dir).is_some_and(|rules| rules.ignore(path, is_dir)))
    }

    /// A file that cannot be read ignores nothing, and neither does a line that makes no sense.
    async fn read(&self, dir: &WorkspacePath) -> Result<Option<Vec<Pattern>>> {
        let (view, path) = (self.view, dir.join(&Name::new(".gitignore")?));
        let Some(ino) = view.settle(|| view.at(&path)).await? else { return Ok(None) };
        if !view.attr(ino).is_ok_and(|attr| attr.kind == Kind::File && attr.size <= MAX_RULES) {
            return Ok(None);
        }
        let Ok((bytes, _)) = view.read(ino, 0, MAX_RULES, Purpose::Internal).await else {
            return Ok(None);
        };
        Ok(Some(gix_ignore::parse(&bytes, false).map(|(rule, ..)| rule).collect()))
    }
}
