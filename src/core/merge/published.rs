//! Uses a published workspace as their side of a merge.
//!
//! Its states are built over our index, but have numbers of their own. Node ids connect those with
//! ours, so that renames on either side are followed as they are within one store.

use std::collections::{HashMap, HashSet};

use super::Incoming;
use crate::{
    Ino, NodeId, Result, WorkspacePath,
    tree::{State, View},
};

/// For nodes of their side, the numbers that the same nodes have on ours.
pub(crate) type Counterparts = HashMap<Ino, Ino>;

/// Returns the numbers of the nodes that our side may have moved, by their ids.
async fn own_nodes(ours: View<'_>) -> Result<HashMap<NodeId, Ino>> {
    let mut all = HashMap::new();
    for (&ino, slot) in ours.layer {
        if slot.0.is_some() {
            all.insert(ours.index.node_id(ino).await?, ino);
        }
    }
    Ok(all)
}

/// Gives the incoming leaves the numbers that their nodes have in `ours`, or new ones. Returns the
/// counterparts of those nodes, and of the directories above them in `ancestor`.
pub(crate) async fn renumber(
    ours: &State,
    ancestor: View<'_>,
    incoming: &mut [Incoming],
) -> Result<Counterparts> {
    let index = &*ours.index;
    let live = ours.live();
    let mut nodes = Vec::<(Ino, WorkspacePath)>::new();
    let mut dirs = HashSet::new();
    for change in incoming.iter() {
        nodes.extend(change.before.iter().map(|leaf| (leaf.ino, change.origin.clone())));
        for dir in change.origin.ancestors().skip(1).take_while(|dir| dirs.insert(dir.clone())) {
            nodes.extend(ancestor.leaf_at(&dir).await?.map(|leaf| (leaf.ino, dir)));
        }
    }
    // These come last, so that a moved node is looked for at its old path.
    for change in incoming.iter() {
        nodes.extend(change.after.iter().map(|leaf| (leaf.ino, change.origin.clone())));
    }

    let own = if nodes.is_empty() { HashMap::new() } else { own_nodes(live).await? };
    let mut counterparts = Counterparts::new();
    let mut taken = HashSet::new();
    let mut new_ids = Vec::new();
    for (theirs, path) in nodes {
        if counterparts.contains_key(&theirs) {
            continue;
        }
        let id = index.node_id(theirs).await?;
        let mut found = own.get(&id).copied();
        if found.is_none()
            && let Some(leaf) = live.leaf_at(&path).await?
            && index.node_id(leaf.ino).await? == id
        {
            found = Some(leaf.ino);
        }
        let ino = match found.or_else(|| index.number_of(id)) {
            Some(ino) if taken.insert(ino) => ino,
            _ => new_ids.push_mut((Ino(index.storage.numbers(1)), id)).0,
        };
        counterparts.insert(theirs, ino);
    }
    index.add_node_ids(new_ids)?;

    for leaf in incoming.iter_mut().flat_map(|it| it.before.iter_mut().chain(&mut it.after)) {
        leaf.ino = counterparts.get(&leaf.ino).copied().unwrap_or(leaf.ino);
    }
    Ok(counterparts)
}
