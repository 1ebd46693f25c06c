//! A workspace's own changes, as the input of a merge into its sources.

use std::collections::BTreeSet;

use super::Incoming;
use crate::{
    Result,
    review::Selection,
    tree::{Leaf, Side, State},
};

/// Returns the chosen changes, with the new directories above them.
pub(crate) async fn outgoing(state: &State, selection: &Selection) -> Result<Vec<Incoming>> {
    let base = state.view(Side::Base);
    let live = state.live();
    let mut paths: BTreeSet<_> =
        selection.entries.iter().map(|(delta, _)| delta.path.clone()).collect();
    let mut all = Vec::new();
    for (delta, _) in &selection.entries {
        let mut change = delta.incoming([base, live]).await?;
        change.has_stale_base =
            change.before.as_ref().is_some_and(|it| state.tree.stale_bases.contains(&it.ino));
        if let Some(own) = state.file_before_markers(&delta.path).await? {
            change.after = Some(own);
        }
        // A base that still follows its source has changed with it, but the workspace's change
        // began from the old version.
        change.before = change.before.map(|leaf| leaf.as_first_seen(&state.index)).transpose()?;
        if delta.after.is_some() {
            for dir in delta.path.ancestors().skip(1) {
                if !paths.insert(dir.clone()) {
                    break;
                }
                let before = base.leaf_at(&dir).await?;
                if !before.as_ref().is_some_and(Leaf::is_dir) {
                    all.push(Incoming::new(dir.clone(), before, live.leaf_at(&dir).await?));
                }
            }
        }
        all.push(change);
    }
    all.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(all)
}
