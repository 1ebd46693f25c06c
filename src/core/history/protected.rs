//! Leaves protected paths as they are when a guest restores a snapshot.

use crate::{
    Kind, Result, Workspace, WorkspacePath,
    delta::{Filter, deltas},
    tree::{Edit, Leaf, Side, State, Step, Txn},
};

/// A path that a restore must leave alone, with what its base and its live layer hold.
pub(super) struct Kept {
    pub path: WorkspacePath,
    leaves: [Option<Leaf>; 2],
    is_unsafe: bool,
}

impl Txn<'_> {
    /// Puts back what a restore has just taken from protected paths.
    pub(super) fn keep(&mut self, kept: &[Kept]) -> Step<()> {
        for (index, side) in [Side::Base, Side::Live].into_iter().enumerate() {
            self.side = side;
            for Kept { path, leaves, is_unsafe } in kept {
                let Some(leaf) = &leaves[index] else {
                    self.prune(path)?;
                    continue;
                };
                let ino = self.graft(path, leaf, true)?;
                if side == Side::Base && *is_unsafe {
                    self.push(Edit::UnsafeBase(ino, true))?;
                }
            }
        }
        Ok(())
    }
}

impl Workspace {
    /// The protected paths at which going back from `present` to `past` would change something.
    pub(super) async fn protected_changes(
        &self,
        present: &State,
        past: &State,
    ) -> Result<Vec<Kept>> {
        let (rules, mut kept) = (self.seen(present).rules, Vec::new());
        if rules.is_empty() {
            return Ok(kept);
        }
        for delta in deltas([present.live(), past.live()], &Filter::default()).await? {
            let is_protected = [delta.before, delta.after]
                .iter()
                .flatten()
                .any(|item| rules.verdict(&delta.path, item.attr.kind == Kind::Dir).is_some());
            if is_protected {
                let base = present.view(Side::Base).leaf_at(&delta.path).await?;
                let is_unsafe =
                    base.as_ref().is_some_and(|it| present.tree.unsafe_bases.contains(&it.ino));
                let leaves = [base, present.live().leaf_at(&delta.path).await?];
                kept.push(Kept { path: delta.path, leaves, is_unsafe });
            }
        }
        Ok(kept)
    }
}
