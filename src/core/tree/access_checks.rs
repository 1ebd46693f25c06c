//! The checks that an operation passes before it edits. Each is free where no policy is in force.

use super::{Link, OpenDir, Place, Step, Txn, View};
use crate::{
    Error, ErrorKind, Ino, Kind, Protection, Result, WorkspacePath,
    access::{Rules, Verdict},
};

impl<'a> View<'a> {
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

impl Txn<'_> {
    /// The rules with the path of `place`, if there are any.
    fn policed(&self, place: &Place) -> Option<(Rules<'_>, WorkspacePath)> {
        let view = Some(self.view()).filter(|view| !view.rules.is_empty())?;
        Some((view.rules, view.path_of(place)?))
    }

    pub fn permit_new(&self, place: &Place, is_dir: bool) -> Result<()> {
        self.policed(place).map_or(Ok(()), |(rules, path)| rules.permit_new(&path, is_dir))
    }

    /// For a name that is about to go.
    pub fn permit_loss(&self, place: &Place, is_dir: bool) -> Result<()> {
        self.policed(place).map_or(Ok(()), |(rules, path)| rules.permit_loss(&path, is_dir))
    }

    /// For a change to a node. `only_adds` says whether it leaves every byte as it is.
    pub fn permit_change(&self, ino: Ino, only_adds: impl FnOnce() -> bool) -> Result<()> {
        match self.view().verdict(ino) {
            None => Ok(()),
            Some((it, _)) if it.protection == Protection::AppendOnly && only_adds() => Ok(()),
            // The name would give away what is hidden.
            Some((it, _)) if it.protection == Protection::Hidden => Err(it.refusal()),
            Some((it, path)) => Err(it.refusal().at(&path)),
        }
    }

    /// Calls `permit` on all under the directory `top`, as if that were at `at`.
    fn permit_below(
        &self,
        top: Ino,
        (rules, at): (Rules<'_>, WorkspacePath),
        permit: impl Fn(&WorkspacePath, bool) -> Result<()>,
    ) -> Step<()> {
        if !rules.reach_below(&at) {
            return Ok(());
        }
        let mut dirs = std::collections::HashMap::from([(top, at.clone())]);
        for (Place { dir, name }, link) in self.view().descendants(top)? {
            let path = dirs.get(&dir).ok_or(ErrorKind::Stale)?.join(&name);
            if rules.hides(&path, link.is_dir) {
                let message = "the policy hides some of what it holds or would hold; \
                               move or remove its entries one by one";
                return Err(Error::new(ErrorKind::Policy, message).at(&at).into());
            }
            permit(&path, link.is_dir)?;
            dirs.extend(link.is_dir.then_some((link.ino, path)));
        }
        Ok(())
    }

    /// For a name that is about to go with all that is under it.
    pub fn permit_uprooting(&self, place: &Place, link: Link) -> Step<()> {
        self.permit_loss(place, link.is_dir)?;
        let Some((rules, path)) = self.policed(place).filter(|_| link.is_dir) else {
            return Ok(());
        };
        self.permit_below(link.ino, (rules, path), |path, is_dir| rules.permit_loss(path, is_dir))
    }

    pub fn permit_move(&self, from: &Place, to: &Place, link: Link) -> Step<()> {
        self.permit_uprooting(from, link)?;
        self.permit_new(to, link.is_dir)?;
        let Some((rules, path)) = self.policed(to).filter(|_| link.is_dir) else { return Ok(()) };
        self.permit_below(link.ino, (rules, path), |path, is_dir| rules.permit_new(path, is_dir))
    }
}
