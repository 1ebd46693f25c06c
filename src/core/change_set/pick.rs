//! Narrows the changes that a merge or an apply brings to those that were picked.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{HunkId, files};
use crate::{
    Change, Error, ErrorKind, Result, WorkspacePath,
    delta::Filter,
    merge::Incoming,
    storage::Blob,
    tree::{Leaves, View},
};

/// One hunk or one whole file of a [`ChangeSet`](super::ChangeSet), chosen for a merge or an apply.
///
/// If the hunk has changed since it was listed, the operation fails with
/// [`ErrorKind::GuardFailed`] and does nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pick {
    /// The file. For a rename this is the new path.
    pub path: WorkspacePath,
    /// The id of one of its hunks, or of the whole file.
    pub id: HunkId,
}

impl Pick {
    /// Makes a pick.
    pub fn new(path: WorkspacePath, id: HunkId) -> Self {
        Self { path, id }
    }
}

/// The content that was made for files of which only some hunks were picked.
#[derive(Default)]
pub(crate) struct Picked {
    pub leaves: Leaves,
    pub blobs: Vec<Blob>,
}

/// Returns a filter that selects all that [`keep_picked`] needs to see.
pub(crate) async fn filter_for(picks: &[Pick], views: [View<'_>; 2]) -> Result<Filter> {
    if picks.is_empty() {
        return Err(Error::new(ErrorKind::Invalid, "nothing was picked; pick at least one hunk"));
    }
    let paths = Vec::from_iter(picks.iter().map(|pick| pick.path.clone()));
    let filter = Filter::within(&paths).with_whole_databases(views).await?;
    filter.with_both_ends_of_moves(views).await?.with_deleted_dirs(views[1]).await
}

fn outdated(path: &WorkspacePath) -> Error {
    let message = "it has changed since it was reviewed, so nothing was done; review it again";
    Error::new(ErrorKind::GuardFailed, message).at(path)
}

/// Removes from `incoming` what was not picked. `changes` is how users see the same changes.
pub(crate) async fn keep_picked(
    views: [View<'_>; 2],
    changes: &[Change],
    incoming: &mut Vec<Incoming>,
    picks: &[Pick],
) -> Result<Picked> {
    let mut wanted = BTreeMap::<&WorkspacePath, HashSet<HunkId>>::new();
    for pick in picks {
        wanted.entry(&pick.path).or_default().insert(pick.id);
    }
    let files = files::group(views, changes, incoming).await?;
    let files = HashMap::<_, _>::from_iter(files.iter().map(|it| (&it.summary.change.path, it)));
    let mut picked = Picked::default();
    let mut kept = BTreeSet::new();
    for (path, ids) in wanted {
        let file = files.get(path).ok_or_else(|| outdated(path))?;
        kept.extend(file.paths.iter().cloned());
        if ids.contains(&file.summary.id) {
            continue;
        }
        let lines = file.lines(views.map(|view| view.index)).await?;
        let lines = lines.filter(|lines| lines.is_divisible).ok_or_else(|| outdated(path))?;
        if lines.hunks.iter().filter(|hunk| ids.contains(&hunk.id)).count() != ids.len() {
            return Err(outdated(path));
        }
        if let Some(whole) = &file.leaves[1]
            && ids.len() < lines.hunks.len()
        {
            let text = lines.compose(|id| ids.contains(&id));
            let leaf = whole.with_bytes(views[1].index, &text, &mut picked.blobs)?;
            picked.leaves.insert(path.clone(), leaf);
        }
    }

    let left = changes.iter().map(|change| change.path.clone());
    let left = BTreeSet::from_iter(left.filter(|path| !kept.contains(path)));
    incoming.retain(|change| {
        // A directory comes with the first file that is added to it, and goes with its last.
        let is_above = kept.range(change.path.below()).next().is_some();
        let is_emptied = change.removes_dir()
            && change.after.is_none()
            && left.range(change.path.below()).next().is_none();
        kept.contains(&change.path) || (is_above && (change.before.is_none() || is_emptied))
    });
    for change in incoming {
        if let Some(leaf) = picked.leaves.get(&change.path) {
            change.after = Some(leaf.clone());
        }
    }
    Ok(picked)
}
