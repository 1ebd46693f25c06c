//! The common ancestor of two workspaces.
//!
//! A workspace contains its own earlier states, and its lineage names the latest state that it
//! contains of each other one. So neither a fork nor a merge writes to the workspace that it reads.

use crate::{
    Result, Workspace,
    storage::ChainId,
    tree::{Edit, Moment, State, Txn},
};

/// A lineage forgets its oldest workspaces beyond so many.
const MAX_LINEAGE: usize = 256;

impl Txn<'_> {
    /// Notes that this state now contains `point` of the workspace `id`.
    pub(crate) fn descend_from(&mut self, id: ChainId, point: &Moment) -> Result<()> {
        if self.state.tree.lineage.get(&id).is_some_and(|known| known.order >= point.order) {
            return Ok(());
        }
        let lineage = &self.state.tree.lineage;
        if let Some(&(oldest, _)) = lineage.get_min().filter(|_| lineage.len() >= MAX_LINEAGE) {
            self.push(Edit::Lineage(oldest, None))?;
        }
        self.push(Edit::Lineage(id, Some(point.clone())))
    }
}

impl Workspace {
    /// `state` as a lineage names it. It is the present one, and the caller keeps writers out.
    pub(crate) fn point(&self, state: &State) -> Result<Moment> {
        self.moment(state, false)
    }

    /// The latest state that both this workspace and `point` of `other` contain, of those that
    /// the store still has. `theirs` is the state at `point`.
    pub(crate) fn common_ancestor(
        &self,
        ours: &State,
        (other, point, theirs): (ChainId, &Moment, &State),
    ) -> Option<Moment> {
        let kept = self.storage().journal.as_ref().map(|journal| journal.points());
        let is_kept = |moment: &&Moment| {
            moment
                .at
                .zip(kept.as_ref())
                .is_none_or(|(at, kept)| kept.contains(&at) || moment.at == point.at)
        };
        let their_points = theirs.tree.lineage.iter().filter(|(id, _)| **id != other);
        let shared = their_points.map(|(&id, moment)| (id, moment)).chain([(other, point)]);
        let shared = shared.filter_map(|(id, moment)| match ours.tree.lineage.get(&id) {
            _ if id == self.0.id && id != other => Some(moment),
            known => known.map(|known| if known.order < moment.order { known } else { moment }),
        });
        shared.filter(is_kept).max_by_key(|moment| moment.order).cloned()
    }
}
