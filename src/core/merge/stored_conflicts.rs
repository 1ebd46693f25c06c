//! Lists and saves the conflicts that wait in a workspace.

use std::sync::Arc;

use crate::{
    Conflict, Result, Workspace,
    tree::{Edit, Mutation, StoredConflict, Tree},
};

impl Tree {
    pub(crate) fn conflicts(&self) -> Vec<Conflict> {
        self.stored_conflicts.values().map(|stored| stored.conflict.clone()).collect()
    }
}

impl Workspace {
    /// Returns the conflicts that wait for [`Self::resolve`], sorted by path.
    pub fn conflicts(&self) -> Result<Vec<Conflict>> {
        Ok(self.state()?.tree.conflicts())
    }
}

impl Mutation<'_> {
    /// Stores conflicts in the state.
    pub(super) fn store_conflicts(
        &mut self,
        stored_conflicts: &[Arc<StoredConflict>],
    ) -> Result<()> {
        self.imports |= !stored_conflicts.is_empty();
        stored_conflicts.iter().try_for_each(|it| {
            self.push(Edit::StoredConflict(it.conflict.path.clone(), Some(it.clone())))
        })
    }
}
