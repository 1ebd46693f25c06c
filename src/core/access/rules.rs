//! Matches paths against the policies that are in force.

use serde::{Deserialize, Serialize};

use super::{Compiled, Policy};
use crate::{Error, ErrorKind, Result, WorkspacePath, quote};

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
    /// Returns what listings call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::AppendOnly => "append-only",
            Self::ReadOnly => "read-only",
            Self::Hidden => "hidden",
        }
    }
}

/// A protection, with the glob that causes it. There is no glob if the path is merely not allowed.
#[derive(Clone, Copy)]
pub(crate) struct RuleMatch<'a> {
    pub protection: Protection,
    glob: Option<&'a str>,
}

impl RuleMatch<'_> {
    /// Makes the error for a change that this rule forbids.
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
    fn hides(&self, path: &WorkspacePath, is_dir: bool) -> Option<RuleMatch<'_>> {
        let hidden = |glob| Some(RuleMatch { protection: Protection::Hidden, glob });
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

    fn rule_match(&self, path: &WorkspacePath, is_dir: bool) -> Option<RuleMatch<'_>> {
        let lists = [
            (Protection::ReadOnly, &self.read_only, &self.globs.read_only),
            (Protection::AppendOnly, &self.append_only, &self.globs.append_only),
        ];
        self.hides(path, is_dir).or_else(|| {
            lists.into_iter().find_map(|(protection, patterns, globs)| {
                Some(RuleMatch { protection, glob: Some(&globs[patterns.find(path)?]) })
            })
        })
    }
}

/// A workspace's own policy and the narrower one of a handle. By default there is neither.
#[derive(Clone, Copy, Default)]
pub(crate) struct AccessRules<'a>([Option<&'a Compiled>; 2]);

impl<'a> AccessRules<'a> {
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

    /// Returns the strictest rule that covers `path`.
    pub fn rule_match(self, path: &WorkspacePath, is_dir: bool) -> Option<RuleMatch<'a>> {
        self.all().filter_map(|it| it.rule_match(path, is_dir)).max_by_key(|it| it.protection)
    }

    pub fn protection(self, path: &WorkspacePath, is_dir: bool) -> Option<Protection> {
        self.rule_match(path, is_dir).map(|rule_match| rule_match.protection)
    }

    /// Returns whether anything under `dir` could be protected.
    pub fn reach_below(self, dir: &WorkspacePath) -> bool {
        self.all().any(|it| {
            [&it.read_only, &it.append_only, &it.hide].iter().any(|list| list.may_match_below(dir))
                || !(it.globs.allow.is_empty() || it.allow.matches(dir))
        })
    }
}

impl AccessRules<'_> {
    /// Fails if `path` has a protection that is stricter than `tolerated`.
    fn check(
        self,
        path: &WorkspacePath,
        is_dir: bool,
        tolerated: Option<Protection>,
    ) -> Result<()> {
        let rule_match = self.rule_match(path, is_dir).filter(|it| Some(it.protection) > tolerated);
        rule_match.map_or(Ok(()), |rule_match| Err(rule_match.refusal().at(path)))
    }

    /// Fails unless something may be made at `path`.
    pub fn check_create(self, path: &WorkspacePath, is_dir: bool) -> Result<()> {
        self.check(path, is_dir, Some(Protection::AppendOnly))
    }

    /// Fails unless `path` may be removed.
    pub fn check_remove(self, path: &WorkspacePath, is_dir: bool) -> Result<()> {
        self.check(path, is_dir, None)
    }
}
