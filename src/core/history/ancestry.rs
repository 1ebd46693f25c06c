//! Finds the published commits that a workspace contains. They give the common ancestor of a merge
//! with a published workspace, as the [lineage](super::lineage) does within one store.

use std::{cmp::Reverse, collections::HashMap};

use crate::{
    Ancestry, CommitRef, Result, Workspace,
    storage::ChainId,
    tree::{Edit, Mutation, State},
};

/// The most lines whose merged commits a state remembers. Beyond that, the oldest are forgotten.
const MAX_MERGED: usize = 256;

impl Mutation<'_> {
    /// Records that this state now contains a commit.
    pub(crate) fn contain_commit(&mut self, commit: CommitRef) -> Result<()> {
        let merged = &self.state.tree.merged_commits;
        match merged.get(&commit.line) {
            Some(known) if known.time >= commit.time => return Ok(()),
            None if merged.len() >= MAX_MERGED => {
                let oldest = merged.values().min_by_key(|it| it.time).map_or(0, |it| it.line);
                self.push(Edit::MergedCommit(oldest, None))?;
            }
            _ => {}
        }
        self.push(Edit::MergedCommit(commit.line, Some(commit)))
    }
}

impl State {
    /// Returns the commits that this state contains. It is the state with the
    /// [order](crate::tree::StateRef::order) `order` of the workspace `id`.
    pub(crate) fn ancestry(&self, id: ChainId, order: u64) -> Ancestry {
        let mut ancestry = Ancestry::default();
        let mut latest = HashMap::new();
        let lineage = self.tree.lineage.iter().map(|(&id, state_ref)| (id, state_ref.order));
        for (id, order) in lineage.chain([(id, order)]) {
            let mut records = self.index.publications(id);
            records.retain(|record| record.order <= order);
            records.sort_unstable_by_key(|record| (record.order, record.commit.time));
            ancestry.published_here.extend(records.iter().map(|record| record.commit));
            let confirmed = records.iter().filter(|record| record.is_confirmed);
            latest.extend(confirmed.map(|record| (record.commit.line, record.commit)));
        }

        let mut others = Vec::from_iter(self.tree.merged_commits.values().copied());
        if let Some(root) = self.published_root()
            && let Some(tree) = self.index.published(&root)
        {
            others.push(tree.commit().this);
            others.extend(&tree.commit().parents);
        }
        for commit in others {
            let known = latest.entry(commit.line).or_insert(commit);
            if known.time < commit.time {
                *known = commit;
            }
        }
        ancestry.latest = latest.into_values().collect();
        ancestry.latest.sort_unstable_by_key(|commit| Reverse(commit.time));
        ancestry
    }
}

impl Workspace {
    /// Returns whether this workspace contains a commit of `line`.
    #[doc(hidden)]
    pub fn contains_line(&self, line: u64) -> Result<bool> {
        Ok(self.state()?.ancestry(self.0.id, u64::MAX).latest.iter().any(|it| it.line == line))
    }
}
