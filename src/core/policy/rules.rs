//! What the policies in force say about a path or a node.

use serde::{Deserialize, Serialize};

use super::{Compiled, Policy};
use crate::{
    Error, ErrorKind, Ino, Kind, Result, WorkspacePath, quote,
    tree::{Link, OpenDir, Place, View},
};

/// What a policy does to a path, from the mildest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Protection {
    /// It can only be made and added to.
    AppendOnly,
    /// It cannot be changed.
    ReadOnly,
    /// It seems not to exist.
    Hidden,
}

impl Protection {
    /// What listings call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::AppendOnly => "append-only",
            Self::ReadOnly => "read-only",
            Self::Hidden => "hidden",
        }
    }
}

/// A protection with the glob behind it, which is `None` for a path that is not allowed.
#[derive(Clone, Copy)]
pub(crate) struct Verdict<'a> {
    pub protection: Protection,
    glob: Option<&'a str>,
}

impl Verdict<'_> {
    pub fn refusal(self) -> Error {
        let message = match (self.protection, self.glob.map(|glob| quote(glob.as_bytes()))) {
            (_, None) => "the policy allows only other paths; choose one that it allows".into(),
            (Protection::Hidden, Some(glob)) => {
                format!("the policy \"hide {glob}\" refuses this; choose another path")
            }
            (Protection::ReadOnly, Some(glob)) => {
                format!("the policy \"read-only {glob}\" refuses this; only the owner can lift it")
            }
            (Protection::AppendOnly, Some(glob)) => {
                format!("the policy \"append-only {glob}\" refuses this; only add to its end")
            }
        };
        Error::new(ErrorKind::Policy, message)
    }
}

impl Compiled {
    fn hides(&self, path: &WorkspacePath, is_dir: bool) -> Option<Verdict<'_>> {
        let hidden = |glob| Some(Verdict { protection: Protection::Hidden, glob });
        let is_allowed = || {
            self.globs.allow.is_empty()
                || self.allow.matches(path)
                || (is_dir && self.allow.may_match_below(path))
        };
        match self.hide.find(path) {
            _ if path.is_root() => None,
            Some(index) => hidden(Some(&self.globs.hide[index])),
            None if is_allowed() => None,
            None => hidden(None),
        }
    }

    fn verdict(&self, path: &WorkspacePath, is_dir: bool) -> Option<Verdict<'_>> {
        let lists = [
            (Protection::ReadOnly, &self.read_only, &self.globs.read_only),
            (Protection::AppendOnly, &self.append_only, &self.globs.append_only),
        ];
        self.hides(path, is_dir).or_else(|| {
            lists.into_iter().find_map(|(protection, patterns, globs)| {
                Some(Verdict { protection, glob: Some(&globs[patterns.find(path)?]) })
            })
        })
    }
}

/// A workspace's own policy and the narrower one of a handle. By default there is neither.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rules<'a>([Option<&'a Compiled>; 2]);

impl<'a> Rules<'a> {
    pub fn new(saved: &'a Policy, narrower: Option<&'a Policy>) -> Self {
        Self([saved.0.as_deref(), narrower.and_then(|policy| policy.0.as_deref())])
    }

    fn all(self) -> impl Iterator<Item = &'a Compiled> {
        self.0.into_iter().flatten()
    }

    pub fn is_empty(self) -> bool {
        self.all().next().is_none()
    }

    pub fn hides_anything(self) -> bool {
        self.all().any(|it| !it.globs.hide.is_empty() || !it.globs.allow.is_empty())
    }

    pub fn hides(self, path: &WorkspacePath, is_dir: bool) -> bool {
        self.all().any(|policy| policy.hides(path, is_dir).is_some())
    }

    pub fn verdict(self, path: &WorkspacePath, is_dir: bool) -> Option<Verdict<'a>> {
        self.all().filter_map(|it| it.verdict(path, is_dir)).max_by_key(|it| it.protection)
    }

    pub fn protection(self, path: &WorkspacePath, is_dir: bool) -> Option<Protection> {
        self.verdict(path, is_dir).map(|verdict| verdict.protection)
    }

    /// Whether anything under `dir` could be protected.
    pub fn reach_below(self, dir: &WorkspacePath) -> bool {
        self.all().any(|it| {
            [&it.read_only, &it.append_only, &it.hide].iter().any(|list| list.may_match_below(dir))
                || !(it.globs.allow.is_empty() || it.allow.matches(dir))
        })
    }
}

impl<'a> View<'a> {
    /// The path of an entry, present or not, whose directory has one.
    pub fn path_of(&self, place: &Place) -> Option<WorkspacePath> {
        Some(self.path(place.dir)?.join(&place.name))
    }

    /// Every path of a node.
    pub fn paths(&self, ino: Ino) -> Vec<WorkspacePath> {
        match self.node(ino) {
            _ if ino == Ino::ROOT => vec![WorkspacePath::root()],
            Ok(node) => node.places.iter().filter_map(|place| self.path_of(place)).collect(),
            Err(_) => Vec::new(),
        }
    }

    pub fn hides(&self, place: &Place, is_dir: bool) -> bool {
        self.rules.hides_anything()
            && self.path_of(place).is_some_and(|path| self.rules.hides(&path, is_dir))
    }

    /// The entries of the directory at `path` that are not hidden, with their paths.
    pub fn shown(
        &self,
        dir: &OpenDir<'_>,
        path: &WorkspacePath,
    ) -> impl Iterator<Item = (WorkspacePath, Link)> {
        let all = dir.after(0).map(|(name, link)| (path.join(name), link));
        all.filter(|(path, link)| !self.rules.hides(path, link.is_dir))
    }

    /// Fails for a node that has names, all of them hidden.
    pub fn check_shown(&self, ino: Ino) -> Result<()> {
        if !self.rules.hides_anything() {
            return Ok(());
        }
        let (paths, is_dir) = (self.paths(ino), self.attr(ino)?.kind == Kind::Dir);
        let is_hidden = !paths.is_empty() && paths.iter().all(|it| self.rules.hides(it, is_dir));
        if is_hidden { Err(ErrorKind::Stale.into()) } else { Ok(()) }
    }

    /// The strictest verdict on any name of a node, so that a hard link gets round none.
    pub fn verdict(&self, ino: Ino) -> Option<(Verdict<'a>, WorkspacePath)> {
        if self.rules.is_empty() {
            return None;
        }
        let is_dir = self.attr(ino).ok()?.kind == Kind::Dir;
        let judge = |path| Some((self.rules.verdict(&path, is_dir)?, path));
        self.paths(ino).into_iter().filter_map(judge).max_by_key(|(it, _)| it.protection)
    }
}
