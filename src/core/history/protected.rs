//! Leaves protected paths as they are when a guest restores a snapshot.

use crate::{
    Kind, Result, Workspace, WorkspacePath,
    delta::{Filter, deltas},
    tree::{Edit, Leaf, Mutation, Side, State, TreeResult},
};

/// A path that a restore must leave alone, with what its base and its live layer hold.
pub(super) struct ProtectedPath {
    pub path: WorkspacePath,
    leaves: [Option<Leaf>; 2],
    has_stale_base: bool,
}

impl Mutation<'_> {
    /// Puts back what a restore has just taken from protected paths.
    pub(super) fn restore_protected(&mut self, kept: &[ProtectedPath]) -> TreeResult<()> {
        for (index, side) in [Side::Base, Side::Live].into_iter().enumerate() {
            self.side = side;
            for ProtectedPath { path, leaves, has_stale_base } in kept {
                let Some(leaf) = &leaves[index] else {
                    self.remove_tree(path)?;
                    continue;
                };
                let ino = self.put_leaf(path, leaf, true)?;
                if side == Side::Base && *has_stale_base {
                    self.push(Edit::StaleBase(ino, true))?;
                }
            }
        }
        Ok(())
    }
}

impl Workspace {
    /// Returns the protected paths at which going back from `present` to `past` would change
    /// something.
    pub(super) async fn protected_changes(
        &self,
        present: &State,
        past: &State,
    ) -> Result<Vec<ProtectedPath>> {
        let rules = self.visible(present).rules;
        let mut kept = Vec::new();
        if rules.is_empty() {
            return Ok(kept);
        }
        for delta in deltas([present.live(), past.live()], &Filter::default()).await? {
            let is_protected = [delta.before, delta.after]
                .iter()
                .flatten()
                .any(|item| rules.rule_match(&delta.path, item.kind == Kind::Dir).is_some());
            if is_protected {
                let base = present.view(Side::Base).leaf_at(&delta.path).await?;
                let has_stale_base =
                    base.as_ref().is_some_and(|it| present.tree.stale_bases.contains(&it.ino));
                let leaves = [base, present.live().leaf_at(&delta.path).await?];
                kept.push(ProtectedPath { path: delta.path, leaves, has_stale_base });
            }
        }
        Ok(kept)
    }
}
