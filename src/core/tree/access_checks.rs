//! The policy checks that an operation passes before it reads or edits. They cost nothing if there
//! is no policy.

use super::{Dentry, Link, Mutation, OpenDir, TreeResult, View};
use crate::{
    Error, ErrorKind, Ino, Kind, Protection, Result, WorkspacePath,
    access::{AccessRules, RuleMatch},
};

impl<'a> View<'a> {
    pub fn hides(&self, dentry: &Dentry, is_dir: bool) -> bool {
        self.rules.hides_anything()
            && self.path_of(dentry).is_some_and(|path| self.rules.hides(&path, is_dir))
    }

    /// Returns the entries of the directory at `path` that are not hidden, with their paths.
    pub fn shown(
        &self,
        dir: &OpenDir<'_>,
        path: &WorkspacePath,
    ) -> impl Iterator<Item = (WorkspacePath, Link)> {
        let all = dir.after(0).map(|(name, link)| (path.join(name), link));
        all.filter(|(path, link)| !self.rules.hides(path, link.is_dir))
    }

    /// Fails for a node whose names are all hidden. A node with no name passes.
    pub fn check_shown(&self, ino: Ino) -> Result<()> {
        if !self.rules.hides_anything() {
            return Ok(());
        }
        let paths = self.paths(ino);
        let is_dir = self.attr(ino)?.kind == Kind::Dir;
        let is_hidden = !paths.is_empty() && paths.iter().all(|it| self.rules.hides(it, is_dir));
        if is_hidden { Err(ErrorKind::Stale.into()) } else { Ok(()) }
    }

    /// Returns the strictest rule on any name of a node, with that name. So a hard link cannot get
    /// around a rule.
    pub fn rule_match(&self, ino: Ino) -> Option<(RuleMatch<'a>, WorkspacePath)> {
        if self.rules.is_empty() {
            return None;
        }
        let is_dir = self.attr(ino).ok()?.kind == Kind::Dir;
        let judge = |path| Some((self.rules.rule_match(&path, is_dir)?, path));
        self.paths(ino).into_iter().filter_map(judge).max_by_key(|(it, _)| it.protection)
    }
}

impl Mutation<'_> {
    /// Returns the rules and the path of `dentry`, or `None` if no policy applies.
    fn with_policies(&self, dentry: &Dentry) -> Option<(AccessRules<'_>, WorkspacePath)> {
        let view = Some(self.view()).filter(|view| !view.rules.is_empty())?;
        Some((view.rules, view.path_of(dentry)?))
    }

    /// Fails unless the name may be made.
    pub fn check_create(&self, dentry: &Dentry, is_dir: bool) -> Result<()> {
        self.with_policies(dentry).map_or(Ok(()), |(rules, path)| rules.check_create(&path, is_dir))
    }

    /// Fails unless the name may be removed.
    pub fn check_remove(&self, dentry: &Dentry, is_dir: bool) -> Result<()> {
        self.with_policies(dentry).map_or(Ok(()), |(rules, path)| rules.check_remove(&path, is_dir))
    }

    /// Fails unless the node may be changed. `only_adds` says whether the change leaves every
    /// existing byte as it is.
    pub fn check_modify(&self, ino: Ino, only_adds: impl FnOnce() -> bool) -> Result<()> {
        match self.view().rule_match(ino) {
            None => Ok(()),
            Some((it, _)) if it.protection == Protection::AppendOnly && only_adds() => Ok(()),
            // Naming the path would reveal what is hidden.
            Some((it, _)) if it.protection == Protection::Hidden => Err(it.refusal()),
            Some((it, path)) => Err(it.refusal().at(&path)),
        }
    }

    /// Calls `check` on every path under the directory `top`, as if that were at `at`.
    fn check_below(
        &self,
        top: Ino,
        (rules, at): (AccessRules<'_>, WorkspacePath),
        check: impl Fn(&WorkspacePath, bool) -> Result<()>,
    ) -> TreeResult<()> {
        if !rules.reach_below(&at) {
            return Ok(());
        }
        let mut dirs = std::collections::HashMap::from([(top, at.clone())]);
        for (Dentry { dir, name }, link) in self.view().descendants(top)? {
            let path = dirs.get(&dir).ok_or(ErrorKind::Stale)?.join(&name);
            if rules.hides(&path, link.is_dir) {
                let message = "the policy hides some of what it holds or would hold; \
                               move or remove its entries one by one";
                return Err(Error::new(ErrorKind::Policy, message).at(&at).into());
            }
            check(&path, link.is_dir)?;
            dirs.extend(link.is_dir.then_some((link.ino, path)));
        }
        Ok(())
    }

    /// Fails unless the name may be removed with everything under it.
    pub fn check_remove_tree(&self, dentry: &Dentry, link: Link) -> TreeResult<()> {
        self.check_remove(dentry, link.is_dir)?;
        if !link.is_dir {
            return Ok(());
        }
        let Some((rules, path)) = self.with_policies(dentry) else {
            return Ok(());
        };
        self.check_below(link.ino, (rules, path), |path, is_dir| rules.check_remove(path, is_dir))
    }

    /// Fails unless the node may leave `from` and appear at `to`, with everything under it.
    pub fn check_move(&self, from: &Dentry, to: &Dentry, link: Link) -> TreeResult<()> {
        self.check_remove_tree(from, link)?;
        self.check_create(to, link.is_dir)?;
        if !link.is_dir {
            return Ok(());
        }
        let Some((rules, path)) = self.with_policies(to) else { return Ok(()) };
        self.check_below(link.ino, (rules, path), |path, is_dir| rules.check_create(path, is_dir))
    }
}
