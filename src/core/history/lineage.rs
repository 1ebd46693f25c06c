//! Finds the common ancestor of two workspaces.
//!
//! A workspace contains its own earlier states. Its lineage names the latest state that it contains
//! of each other workspace. So neither a fork nor a merge writes to the workspace that it reads.

use crate::{
    Result, Workspace,
    storage::ChainId,
    tree::{Edit, Mutation, State, StateRef},
};

/// The most workspaces in a lineage. Beyond that, the oldest are forgotten.
const MAX_LINEAGE: usize = 256;

impl Mutation<'_> {
    /// Records that this state now contains the state `merge_base` of the workspace `id`.
    pub(crate) fn descend_from(&mut self, id: ChainId, merge_base: &StateRef) -> Result<()> {
        if self.state.tree.lineage.get(&id).is_some_and(|known| known.order >= merge_base.order) {
            return Ok(());
        }
        let lineage = &self.state.tree.lineage;
        if lineage.len() >= MAX_LINEAGE
            && let Some(&(oldest, _)) = lineage.get_min()
        {
            self.push(Edit::Lineage(oldest, None))?;
        }
        self.push(Edit::Lineage(id, Some(merge_base.clone())))
    }
}

impl Workspace {
    /// Returns a reference to `state` for another workspace's lineage. `state` must be the present
    /// one, and the caller must keep writers out.
    pub(crate) fn merge_base(&self, state: &State) -> Result<StateRef> {
        self.state_ref(state, false)
    }

    /// Returns the latest state that both `ours` and `theirs` contain, of those that the store
    /// still has, with the id of its workspace. `theirs` is the state `merge_base` of the workspace
    /// `other`.
    pub(crate) fn common_ancestor(
        &self,
        ours: &State,
        (other, merge_base, theirs): (ChainId, &StateRef, &State),
    ) -> Option<(ChainId, StateRef)> {
        let kept = self.storage().journal.as_ref().map(|journal| journal.merge_bases());
        let is_kept = |(_, state_ref): &(ChainId, &StateRef)| {
            state_ref
                .at
                .zip(kept.as_ref())
                .is_none_or(|(at, kept)| kept.contains(&at) || state_ref.at == merge_base.at)
        };
        let their_bases = theirs.tree.lineage.iter().filter(|(id, _)| **id != other);
        let shared =
            their_bases.map(|(&id, state_ref)| (id, state_ref)).chain([(other, merge_base)]);
        let shared = shared.filter_map(|(id, state_ref)| match ours.tree.lineage.get(&id) {
            _ if id == self.0.id && id != other => Some((id, state_ref)),
            known => known
                .map(|known| (id, if known.order < state_ref.order { known } else { state_ref })),
        });
        let latest = shared.filter(is_kept).max_by_key(|(_, state_ref)| state_ref.order);
        latest.map(|(id, state_ref)| (id, state_ref.clone()))
    }
}
