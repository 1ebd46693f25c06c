//! Lists and saves the conflicts that wait in a workspace.

use std::sync::Arc;

use crate::{
    Conflict, Result, Workspace,
    tree::{Dispute, Edit, Tree, Txn},
};

impl Tree {
    pub(crate) fn conflicts(&self) -> Vec<Conflict> {
        self.disputes.values().map(|dispute| dispute.conflict.clone()).collect()
    }
}

impl Workspace {
    /// The conflicts that wait for [`Self::resolve`], sorted by path.
    pub fn conflicts(&self) -> Result<Vec<Conflict>> {
        Ok(self.state()?.tree.conflicts())
    }
}

impl Txn<'_> {
    pub(super) fn record(&mut self, disputes: &[Arc<Dispute>]) -> Result<()> {
        self.imports |= !disputes.is_empty();
        disputes
            .iter()
            .try_for_each(|it| self.push(Edit::Dispute(it.conflict.path.clone(), Some(it.clone()))))
    }
}
