//! Finds the files that `rg` searches, by ripgrep's rules for ignored and hidden files.

use std::path::{Path, PathBuf};

use bashkit::{BuiltinContext, FileType, normalize_path};
use ignore::{
    gitignore::{Gitignore, GitignoreBuilder},
    overrides::{Override, OverrideBuilder},
    types::{Types, TypesBuilder},
};

use super::{Arguments, Outcome, error};

/// The files with ignore rules, the strongest first, and whether each counts only in a repository.
const RULE_FILES: [(&str, bool); 4] =
    [(".rgignore", false), (".ignore", false), (".gitignore", true), (".git/info/exclude", true)];

/// A file to search.
pub(super) struct SearchFile {
    /// The name as it is printed.
    pub name: String,
    /// Whether it is an operand, and was not found in a directory.
    pub is_named: bool,
}

/// The ignore rules of one directory.
struct Rules {
    /// The rules of each file in [`RULE_FILES`], in that order.
    files: Vec<Gitignore>,
    is_repository: bool,
}

pub(super) struct Walk<'a> {
    cx: &'a BuiltinContext<'a>,
    globs: Override,
    types: Types,
    shows_hidden: bool,
    uses_rules: bool,
    follows_symlinks: bool,
    max_depth: usize,
    /// The rules of each directory from the root down to the one being read.
    rules: Vec<Rules>,
    pub found: Vec<SearchFile>,
    pub errors: String,
}

impl<'a> Walk<'a> {
    pub fn new(cx: &'a BuiltinContext<'a>, args: &Arguments) -> Outcome<Self> {
        let mut globs = OverrideBuilder::new(&*cx.cwd);
        for flag in ["-g", "--iglob"] {
            globs.case_insensitive(flag == "--iglob").map_err(error)?;
            args.values(flag).try_for_each(|glob| globs.add(glob).map(drop)).map_err(error)?;
        }
        let mut types = TypesBuilder::new();
        types.add_defaults();
        for name in args.values("-t") {
            types.select(name);
        }
        for name in args.values("-T") {
            types.negate(name);
        }
        Ok(Self {
            cx,
            globs: globs.build().map_err(error)?,
            types: types.build().map_err(error)?,
            shows_hidden: args.has("--hidden") || args.count("-u") > 1,
            uses_rules: !args.has_any(&["--no-ignore", "-u"]),
            follows_symlinks: args.has("-L"),
            max_depth: args.number("--max-depth")?.unwrap_or(usize::MAX),
            rules: Vec::new(),
            found: Vec::new(),
            errors: String::new(),
        })
    }

    /// Adds an operand. The empty one is the current directory, without `./` before its files.
    pub async fn add(&mut self, name: &str) {
        let path = normalize_path(&self.cx.cwd.join(name));
        match self.cx.fs.stat(&path).await {
            Err(cause) => self.errors += &format!("rg: {name}: {cause}\n"),
            Ok(found) if !found.file_type.is_dir() => {
                self.found.push(SearchFile { name: name.into(), is_named: true });
            }
            Ok(_) => {
                self.rules.clear();
                for above in Vec::from_iter(path.ancestors().skip(1)).into_iter().rev() {
                    self.enter(above, |_| true).await;
                }
                self.read_dir(name, path, 1).await;
            }
        }
    }

    /// Reads a directory's ignore rules. `has` returns whether the directory may have an entry of a
    /// given name.
    async fn enter(&mut self, dir: &Path, has: impl Fn(&str) -> bool) {
        let mut files = Vec::new();
        for (name, _) in RULE_FILES {
            let mut builder = GitignoreBuilder::new(dir);
            if self.uses_rules && has(name.split('/').next().unwrap_or(name)) {
                let text = self.cx.fs.read_file(&dir.join(name)).await.unwrap_or_default();
                for line in String::from_utf8_lossy(&text).trim_start_matches('\u{feff}').lines() {
                    // As in git, a pattern that is not valid matches nothing.
                    let _ = builder.add_line(None, line);
                }
            }
            files.push(builder.build().unwrap_or_else(|_| Gitignore::empty()));
        }
        let is_repository = has(".git") && self.cx.fs.stat(&dir.join(".git")).await.is_ok();
        self.rules.push(Rules { files, is_repository });
    }

    /// Returns `Some(true)` if a rule ignores the path, and `Some(false)` if a rule re-includes it.
    fn verdict_of_rules(&self, path: &Path, is_dir: bool) -> Option<bool> {
        let repository = self.rules.iter().rposition(|rules| rules.is_repository);
        RULE_FILES.iter().enumerate().find_map(|(index, (_, needs_repository))| {
            let top = if *needs_repository { repository? } else { 0 };
            let mut matches =
                self.rules[top..].iter().rev().map(|it| it.files[index].matched(path, is_dir));
            matches.find(|found| !found.is_none()).map(|found| found.is_ignore())
        })
    }

    fn skips(&self, path: &Path, name: &str, is_dir: bool) -> bool {
        let by_glob = self.globs.matched(path, is_dir);
        if !by_glob.is_none() {
            return by_glob.is_ignore();
        }
        let by_rule = self.verdict_of_rules(path, is_dir);
        let by_type = self.types.matched(path, is_dir);
        let is_wanted = by_rule.is_some() || by_type.is_whitelist();
        let is_hidden = name.starts_with('.') && !self.shows_hidden;
        by_rule == Some(true) || by_type.is_ignore() || (is_hidden && !is_wanted)
    }

    async fn read_dir(&mut self, shown: &str, dir: PathBuf, depth: usize) {
        if depth > self.max_depth {
            return;
        }
        let entries = match self.cx.fs.read_dir(&dir).await {
            Ok(entries) => entries,
            Err(cause) => return self.errors += &format!("rg: {shown}: {cause}\n"),
        };
        self.enter(&dir, |name| entries.iter().any(|entry| entry.name == name)).await;
        let separator = if shown.is_empty() || shown.ends_with('/') { "" } else { "/" };
        for entry in &entries {
            let path = dir.join(&entry.name);
            let name = format!("{shown}{separator}{}", entry.name);
            let mut kind = entry.metadata.file_type;
            if kind.is_symlink() && self.follows_symlinks {
                match self.cx.fs.stat(&path).await {
                    Ok(target) => kind = target.file_type,
                    Err(cause) => self.errors += &format!("rg: {name}: {cause}\n"),
                }
            }
            match kind {
                _ if self.skips(&path, &entry.name, kind.is_dir()) => {}
                FileType::Directory => Box::pin(self.read_dir(&name, path, depth + 1)).await,
                FileType::File => self.found.push(SearchFile { name, is_named: false }),
                _ => {}
            }
        }
        self.rules.pop();
    }
}
