//! The checks that an operation passes before it edits. Each is free where no policy is in force.

use super::{Protection, Rules};
use crate::{
    Error, ErrorKind, Ino, Result, WorkspacePath,
    tree::{Content, Link, Place, Step, Txn},
};

impl Content {
    /// The parts of a range that hold no bytes yet: holes, and what lies past the end.
    pub fn gaps(&self, mut position: u64, end: u64) -> Vec<(u64, u64)> {
        let mut gaps = Vec::new();
        while position < end {
            let (len, extent) = self.piece(position);
            let next = if len == 0 { end } else { end.min(position + len) };
            match gaps.last_mut() {
                _ if extent.is_some() => {}
                Some((_, last)) if *last == position => *last = next,
                _ => gaps.push((position, next)),
            }
            position = next;
        }
        gaps
    }
}

impl Rules<'_> {
    /// Fails if `path` has a protection that is stricter than `tolerated`.
    fn permit(
        self,
        path: &WorkspacePath,
        is_dir: bool,
        tolerated: Option<Protection>,
    ) -> Result<()> {
        let verdict = self.verdict(path, is_dir).filter(|it| Some(it.protection) > tolerated);
        verdict.map_or(Ok(()), |verdict| Err(verdict.refusal().at(path)))
    }

    pub fn permit_new(self, path: &WorkspacePath, is_dir: bool) -> Result<()> {
        self.permit(path, is_dir, Some(Protection::AppendOnly))
    }

    pub fn permit_loss(self, path: &WorkspacePath, is_dir: bool) -> Result<()> {
        self.permit(path, is_dir, None)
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
