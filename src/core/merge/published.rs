//! Relates the two sides of a merge through what was published.
//!
//! A published workspace, or another machine's fork of one, has node numbers of its own. Node ids
//! connect those with ours, so that renames on either side are followed as within one family.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::Incoming;
use crate::{
    Ancestry, Attr, CommitRef, Error, ErrorKind, Ino, Kind, NodeId, Pinning, Result, Source,
    WorkspacePath,
    index::with_time_limit,
    published_state::{PublishedState, TreeEdits, tree_of},
    tree::{State, View},
};

/// For nodes of their side, the numbers that the same nodes have on ours.
pub(crate) type Counterparts = HashMap<Ino, Ino>;

/// A commit that both sides of a merge contain.
pub(super) struct PublishedAncestor {
    pub source: Arc<dyn Source>,
    /// The commit as a state over their index.
    pub state: Arc<State>,
}

/// Returns the latest commit that both `ours` and `theirs` lead to, and that the remote of `source`
/// still has.
pub(crate) async fn common_commit(
    source: &dyn Source,
    ours: &Ancestry,
    theirs: &[CommitRef],
) -> Result<Option<Arc<dyn Source>>> {
    with_time_limit(source, tree_of(source)?.common_ancestor(ours, theirs)).await
}

impl PublishedAncestor {
    /// Finds the common ancestor with a published workspace.
    pub async fn of_published(
        (ours, our_ancestry): (&State, &Ancestry),
        theirs: &PublishedState,
    ) -> Result<Option<Self>> {
        let latest = tree_of(&*theirs.source)?.commit().latest();
        if let Some(source) = common_commit(&*theirs.source, our_ancestry, &latest).await? {
            return Self::beside(ours, theirs, source).await.map(Some);
        }
        let their_ancestry = Ancestry { latest, ..Ancestry::default() };
        if newly_shared(our_ancestry, &their_ancestry, &Ancestry::default()).is_none() {
            return Ok(None);
        }
        let message = format!(
            "the remote of {} lacks the state that both build on, so the merge could bring back \
             what was discarded since; publish it to the remote that it was forked from, or fork \
             it here and merge all its changes",
            theirs.source.label()
        );
        Err(Error::new(ErrorKind::Invalid, message))
    }

    /// Builds the commit `source` as a state that shares its nodes with `theirs`.
    async fn beside(
        ours: &State,
        theirs: &PublishedState,
        source: Arc<dyn Source>,
    ) -> Result<Self> {
        let our_root = ours.published_root();
        let our_tree = our_root.as_ref().and_then(|root| ours.index.published(root));
        let we_have = |path: &WorkspacePath, is_dir| {
            our_tree.is_none_or(|tree| !tree.commit().leaves_out(path, is_dir))
        };
        Ok(Self { state: theirs.ancestor(source.clone(), &we_have).await?, source })
    }

    /// Finds the common ancestor of two workspaces of one store, unless `known` contains it. Each
    /// side is a state with its ancestry.
    pub async fn of_local(
        (ours, our_ancestry): (&State, &Ancestry),
        (theirs, their_ancestry): (&State, &Ancestry),
        known: &Ancestry,
    ) -> Result<Option<Self>> {
        let Some(shared) = newly_shared(our_ancestry, their_ancestry, known) else {
            return Ok(None);
        };
        let find = async |source: Arc<dyn Source>| {
            common_commit(&*source, our_ancestry, &their_ancestry.latest).await
        };
        if let Some(root) = theirs.published_root() {
            let Some(source) = find(theirs.index.shared_source(&root)?).await? else {
                return Ok(None);
            };
            let published = PublishedState::of_root(&theirs.index, root).await?;
            return Self::beside(ours, &published, source).await.map(Some);
        }
        let found = match ours.index.last_source_from(shared.remote) {
            Some(source) if ours.published_root().is_some() => find(source).await?,
            // Two workspaces that need no remote must merge even if it cannot be reached.
            Some(source) => find(source).await.unwrap_or_default(),
            None => None,
        };
        let Some(source) = found else { return Ok(None) };
        // This state shares no node with theirs, so their whole tree will be compared.
        let mut state =
            State::clone(&*PublishedState::new(&theirs.index, source.clone()).await?.state);
        state.tree.mappings = theirs.tree.mappings.clone();
        Ok(Some(Self { state: Arc::new(state), source }))
    }
}

/// Returns the latest commit that `ours` and `theirs` seem to share, unless `known` contains it.
fn newly_shared(ours: &Ancestry, theirs: &Ancestry, known: &Ancestry) -> Option<CommitRef> {
    let of_line = |all: &Ancestry, line| all.latest.iter().find(|it| it.line == line).copied();
    let shared = theirs.latest.iter().filter_map(|&commit| {
        Some(std::cmp::min_by_key(commit, of_line(ours, commit.line)?, |it| it.time))
    });
    let latest = shared.max_by_key(|commit| commit.time);
    latest.filter(|it| of_line(known, it.line).is_none_or(|known| known.time < it.time))
}

/// Returns the numbers of the nodes that our side may have moved, by their ids. Those are the nodes
/// of its own layer, and those that its published root has elsewhere than `earlier` does.
async fn movable_nodes(
    ours: &State,
    earlier: Option<&Arc<dyn Source>>,
) -> Result<HashMap<NodeId, Ino>> {
    let index = &*ours.index;
    let mut nodes = Vec::new();
    if let Some((earlier, root)) = earlier.zip(ours.published_root()) {
        let earlier = index.add_root(earlier.clone(), Pinning::OnWrite).await?;
        nodes.extend(
            TreeEdits::between(index, [&earlier, &root], true, &|_, _| false).await?.moved(),
        );
    }
    nodes
        .extend(ours.live().layer.iter().filter(|(_, slot)| slot.0.is_some()).map(|(&ino, _)| ino));
    let mut all = HashMap::new();
    for ino in nodes {
        all.insert(index.node_id(ino).await?, ino);
    }
    Ok(all)
}

/// Gives the incoming leaves the numbers that their nodes have on our side.
pub(crate) struct Renumbering<'a> {
    pub ours: &'a State,
    /// The common ancestor, over the index that the incoming leaves belong to.
    pub ancestor: View<'a>,
    pub theirs: View<'a>,
    /// The published workspace that the ancestor is, or that it builds on.
    pub earlier: Option<&'a Arc<dyn Source>>,
    /// Whether a node that is new to our side can keep its number.
    pub keeps_numbers: bool,
}

impl Renumbering<'_> {
    /// Returns the nodes of the ancestor that the changes are at or under, each with its path, and
    /// sorted by that.
    async fn old_nodes(&self, incoming: &[Incoming]) -> Result<Vec<(Ino, WorkspacePath)>> {
        let mut nodes = Vec::new();
        let mut dirs = HashSet::new();
        for change in incoming {
            nodes.extend(change.before.iter().map(|leaf| (leaf.ino, change.origin.clone())));
            for dir in change.origin.ancestors().skip(1).take_while(|dir| dirs.insert(dir.clone()))
            {
                nodes.extend(self.ancestor.leaf_at(&dir).await?.map(|leaf| (leaf.ino, dir)));
            }
        }
        nodes.sort_by(|a, b| a.1.cmp(&b.1));
        Ok(nodes)
    }

    /// Returns our node with this id, if it is at one of `paths`.
    async fn find_at(
        &self,
        paths: impl Iterator<Item = &WorkspacePath>,
        id: NodeId,
    ) -> Result<Option<Ino>> {
        for path in paths {
            if let Some(leaf) = self.ours.live().leaf_at(path).await?
                && self.ours.index.node_id(leaf.ino).await? == id
            {
                return Ok(Some(leaf.ino));
            }
        }
        Ok(None)
    }

    /// Renumbers the leaves. Returns the counterparts of their nodes, and of the directories above
    /// them in the ancestor.
    pub async fn run(&self, incoming: &mut [Incoming]) -> Result<Counterparts> {
        let mut counterparts = Counterparts::new();
        if incoming.is_empty() {
            return Ok(counterparts);
        }
        let index = &*self.ours.index;
        let new_nodes =
            incoming.iter().flat_map(|it| Some((it.after.as_ref()?.ino, it.origin.clone())));
        let mut known = movable_nodes(self.ours, self.earlier).await?;
        let mut new_ids = Vec::new();
        // For their paths, where our side has the same nodes.
        let mut homes = HashMap::<WorkspacePath, WorkspacePath>::new();
        let is_linked = |attr: Attr| attr.kind == Kind::File && attr.links > 1;
        // The old nodes come first, so that a moved node is looked for at its old path.
        for (nodes, is_new) in
            [(self.old_nodes(incoming).await?, false), (new_nodes.collect(), true)]
        {
            // Two nodes of one state must stay two, even if their ids are equal.
            let mut taken = HashSet::<_>::from_iter(
                nodes.iter().filter_map(|it| counterparts.get(&it.0)).copied(),
            );
            for (theirs, path) in nodes {
                if counterparts.contains_key(&theirs) {
                    continue;
                }
                let id = self.ancestor.index.node_id(theirs).await?;
                // It is at the same path, or has moved with its directory.
                let moved =
                    path.parent().and_then(|dir| Some(homes.get(&dir)?.join(&path.name()?)));
                let in_place = self.find_at([&path].into_iter().chain(&moved), id).await?;
                let ino = match in_place.or(known.get(&id).copied()).or(index.number_of(id)) {
                    Some(ino) if in_place.is_some() || !taken.contains(&ino) => ino,
                    _ if self.keeps_numbers && !taken.contains(&theirs) => theirs,
                    // A new hard link arrives as a file of its own, and must not pass for the old
                    // one.
                    _ if is_new && self.theirs.attr(theirs).is_ok_and(is_linked) => {
                        Ino(index.storage.numbers(1))
                    }
                    _ => new_ids.push_mut((Ino(index.storage.numbers(1)), id)).0,
                };
                taken.insert(ino);
                known.insert(id, ino);
                homes.extend(self.ours.live().reachable_path(ino).map(|home| (path, home)));
                counterparts.insert(theirs, ino);
            }
        }
        index.add_node_ids(new_ids)?;

        for leaf in incoming.iter_mut().flat_map(|it| it.before.iter_mut().chain(&mut it.after)) {
            leaf.ino = counterparts.get(&leaf.ino).copied().unwrap_or(leaf.ino);
        }
        Ok(counterparts)
    }
}
