//! Unmaps sources. That ends in a refresh of the paths that they covered.

use std::collections::BTreeSet;

use super::RebaseCause;
use crate::{
    Error, ErrorKind, Result, Workspace, WorkspacePath, boxed, merge::Incoming, probe::SourceProbe,
    storage::Guard, tree::Side, workspace::check_unchanged,
};

impl Workspace {
    /// Takes the sources at `paths` away, and shows again what they covered. Fails if the
    /// workspace has changes there, or another source inside one.
    #[boxed]
    pub async fn unmap(&self, paths: &[WorkspacePath]) -> Result<()> {
        let (_lock, _step) = self.begin_operation("unmap").await?;
        let (guard, state) = self.guarded_state()?;
        let mappings = &state.tree.mappings;
        let paths = BTreeSet::from_iter(paths.iter().cloned());
        if let Some(at) = paths.iter().find(|at| !mappings.contains_key(*at)) {
            return Err(Error::new(ErrorKind::NotFound, "no source is mapped there").at(at));
        }
        let is_inside = |at: &WorkspacePath| at.ancestors().any(|above| paths.contains(&above));
        if let Some(inner) = mappings.keys().find(|at| !paths.contains(at) && is_inside(at)) {
            let message = "this source lies inside one that is to go; unmap it too";
            return Err(Error::new(ErrorKind::NotEmpty, message).at(inner));
        }
        let paths = Vec::from_iter(paths);
        check_unchanged(&state, &paths).await?;
        self.change_guarded(|mutation| {
            paths.iter().try_for_each(|at| mutation.check_untouched(at, &state.tree.live))?;
            paths.iter().rev().try_for_each(|at| mutation.unmap(at))
        })
        .await?;
        self.describe_sources()?;
        self.uncover(&paths, &guard).await
    }

    /// Shows what the sources have at paths where a mapping no longer covers them.
    async fn uncover(&self, paths: &[WorkspacePath], guard: &Guard) -> Result<()> {
        let state = self.state()?;
        let found = SourceProbe::of(&state)
            .only(paths)
            .await?
            .into_iter()
            .filter(|(path, _)| !path.is_root());
        let incoming = found.map(|(path, leaf)| Incoming::new(path, None, Some(leaf))).collect();
        self.rebase(state.view(Side::Base), incoming, RebaseCause::Requested, guard).await.map(drop)
    }
}
