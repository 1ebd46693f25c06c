//! Restores a snapshot. That is a new step, so no history is lost.

use std::{collections::BTreeSet, sync::Arc};

use imbl::{OrdMap, ordmap::DiffItem};
use serde::{Deserialize, Serialize};

use crate::{
    Error, ErrorKind, Ino, Result, Snapshot, Workspace, WorkspacePath, boxed,
    tree::{BaseVersions, Body, Edit, Mutation, Node, Side, Slot, SnapshotRecord, State},
};

/// Where a restore or an undo went back to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Restored {
    /// The snapshot.
    pub snapshot: Snapshot,
    /// For a guest: the paths that stay as they were because a policy protects them.
    pub kept: Vec<WorkspacePath>,
}

/// Returns the keys at which two maps differ, with what `wanted` has there.
fn differences<K: Ord + Clone, V: Clone>(
    present: &OrdMap<K, V>,
    wanted: &OrdMap<K, V>,
    is_same: impl Fn(&V, &V) -> bool,
) -> Vec<(K, Option<V>)> {
    let keys: BTreeSet<&K> = present.keys().chain(wanted.keys()).collect();
    let differs =
        |key: &&K| !present.get(*key).zip(wanted.get(*key)).is_some_and(|(a, b)| is_same(a, b));
    keys.into_iter().filter(differs).map(|key| (key.clone(), wanted.get(key).cloned())).collect()
}

/// Returns whether two nodes are equal, although a replay made separate copies of them. Every real
/// change advances a node's ctime.
fn is_same(a: &Node, b: &Node) -> bool {
    let entry = |node: &Node| if let Body::Follows(entry) = node.body { Some(entry) } else { None };
    let marks = |node: &Node| (node.meta.ctime, node.meta.version, node.meta.mode, entry(node));
    marks(a) == marks(b) && a.dentries == b.dentries && a.stored() == b.stored()
}

/// Returns the paths, in either state, of the nodes that are not at the same version and place in
/// both.
fn replaced_paths(present: &State, past: &State) -> Vec<WorkspacePath> {
    let mut paths = Vec::new();
    for ino in present.live().differing(past.live()) {
        let [now, then] = [present, past].map(|state| {
            let view = state.live();
            Some((view.reachable_path(ino)?, view.attr(ino).ok()?.version))
        });
        if now != then {
            paths.extend(now.into_iter().chain(then).map(|(path, _)| path));
        }
    }
    paths
}

impl Mutation<'_> {
    /// Makes the nodes, mappings, conflicts and lineage those of `past`.
    fn restore(&mut self, past: &State) -> Result<()> {
        self.imports = true;
        self.is_rebase = true;
        self.is_edited = true;
        let present = self.state.clone();
        for ino in present.live().differing(past.live()) {
            self.restore_node(ino, &present, past)?;
        }
        let now = &present.tree;
        let then = &past.tree;
        for ino in present.view(Side::Base).differing(past.view(Side::Base)) {
            let nodes =
                [now, then].map(|tree| tree.base.get(&ino).and_then(|slot| slot.0.as_ref()));
            if !matches!(nodes, [Some(a), Some(b)] if is_same(a, b)) {
                self.push(Edit::Slot(Side::Base, ino, then.base.get(&ino).cloned()))?;
            }
        }
        for item in now.mappings.diff(&then.mappings) {
            let (DiffItem::Add(at, _)
            | DiffItem::Remove(at, _)
            | DiffItem::Update { new: (at, _), .. }) = item;
            self.push(Edit::Mapping(at.clone(), then.mappings.get(at).copied()))?;
        }
        for ino in now.stale_bases.clone().symmetric_difference(then.stale_bases.clone()) {
            self.push(Edit::StaleBase(ino, then.stale_bases.contains(&ino)))?;
        }
        for (path, stored) in
            differences(&now.stored_conflicts, &then.stored_conflicts, Arc::ptr_eq)
        {
            self.push(Edit::StoredConflict(path, stored))?;
        }
        for (id, state_ref) in differences(&now.lineage, &then.lineage, |a, b| a.order == b.order) {
            self.push(Edit::Lineage(id, state_ref))?;
        }
        for (line, commit) in differences(&now.merged_commits, &then.merged_commits, |a, b| a == b)
        {
            self.push(Edit::MergedCommit(line, commit))?;
        }
        Ok(())
    }

    /// Restores one node. Its times advance, so that no cache or build takes it for unchanged.
    fn restore_node(&mut self, ino: Ino, present: &State, past: &State) -> Result<()> {
        let old = present.live().node(ino).ok();
        let wanted = past.live().node(ino).ok();
        let held = old.as_ref().map_or(0, |node| node.meta.held);
        let mut node = match (&old, wanted) {
            (Some(old), Some(wanted)) if is_same(old, &wanted) => return Ok(()),
            (_, Some(wanted)) => wanted.into_owned(),
            // A client still has it open.
            (Some(old), None) if held > 0 => {
                Node { dentries: Default::default(), ..Node::clone(old) }
            }
            (_, None) => {
                return self.push(Edit::Slot(Side::Live, ino, past.tree.live.get(&ino).cloned()));
            }
        };
        if let Body::Follows(entry) = node.body {
            node.meta = node.meta.following(past.index.find(entry)?.meta());
        }
        let shown = present.live().attr(ino).ok();
        node.meta.held = held;
        node.meta.ctime = self.now.after(shown.map_or(node.meta.ctime, |attr| attr.ctime));
        if shown.is_none_or(|attr| attr.version != node.meta.version) {
            node.meta.mtime = node.meta.ctime;
        }
        self.push(Edit::Slot(Side::Live, ino, Some(Slot(Some(Arc::new(node))))))
    }
}

impl Workspace {
    /// Brings back the files, mappings and conflicts of the snapshot with this name or number.
    /// That is a step, so it can be undone. No source is written.
    ///
    /// ```
    /// use sandfs_core::Workspace;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> sandfs_core::Result<()> {
    /// let workspace = Workspace::new();
    /// workspace.snapshot(Some("empty")).await?;
    /// workspace.write("a.txt", "text").await?;
    ///
    /// workspace.restore("empty").await?;
    /// assert!(!workspace.exists("a.txt").await?);
    /// workspace.undo(1).await?;
    /// assert!(workspace.exists("a.txt").await?);
    /// # Ok(())
    /// # }
    /// ```
    #[boxed]
    pub async fn restore(&self, label: &str) -> Result<Restored> {
        let _operation = self.begin_operation(format!("restore {label}")).await?;
        self.restore_snapshot(|state| state.tree.history.find(label)).await
    }

    /// Takes back the last `count` steps, and returns the snapshot from before them. That is a
    /// step too, so the next `undo` takes it back.
    #[boxed]
    pub async fn undo(&self, count: usize) -> Result<Restored> {
        let _operation = self.begin_operation("undo").await?;
        self.restore_snapshot(|state| {
            let all = state.tree.history.snapshots.values().rev();
            let steps: Vec<_> = all.filter(|record| record.info.name.is_none()).collect();
            let message = match steps.len() {
                0 => "there is nothing to undo".into(),
                known => {
                    format!("cannot go back {count} steps; the number that is kept is {known}")
                }
            };
            let found = count.checked_sub(1).and_then(|index| steps.get(index));
            found.map(|&record| record.clone()).ok_or(Error::new(ErrorKind::NotFound, message))
        })
        .await
    }

    /// Like [`Self::restore`], for a [checkpoint](Self::checkpoint) of this workspace.
    #[boxed]
    pub async fn return_to(&self, checkpoint: &Self, label: &str) -> Result<()> {
        if checkpoint.0.id != self.0.id || !Arc::ptr_eq(&checkpoint.0.store, &self.0.store) {
            return Err(Error::new(ErrorKind::Invalid, "that is a state of another workspace"));
        }
        let _operation = self.begin_operation(label).await?;
        let (_guard, present) = self.guarded_state()?;
        self.restore_state(&present, &*checkpoint.state()?).await.map(drop)
    }

    /// Like [`Self::return_to`], for a [saved checkpoint](Self::save_checkpoint) of this workspace.
    #[boxed]
    pub async fn return_to_saved_checkpoint(&self, checkpoint: &Self, label: &str) -> Result<()> {
        let _operation = self.begin_operation(label).await?;
        let (_guard, present) = self.guarded_state()?;
        let mut past = State::clone(&*checkpoint.state()?);
        // The checkpoint descends from this workspace, which must not become its own ancestor.
        let is_fork = past.tree.lineage.remove(&self.0.id).is_some();
        if !is_fork || !Arc::ptr_eq(&checkpoint.0.store, &self.0.store) {
            return Err(Error::new(ErrorKind::Invalid, "that is a state of another workspace"));
        }
        past.tree
            .lineage
            .extend(present.tree.lineage.get(&self.0.id).map(|it| (self.0.id, it.clone())));
        self.restore_state(&present, &past).await.map(drop)
    }

    async fn restore_snapshot(
        &self,
        pick: impl FnOnce(&State) -> Result<Arc<SnapshotRecord>>,
    ) -> Result<Restored> {
        let (guard, present) = self.guarded_state()?;
        let record = pick(&present)?;
        let kept = self
            .restore_state(&present, &*self.load_state(&record.state_ref, &guard).await?)
            .await?;
        Ok(Restored { snapshot: record.info.clone(), kept })
    }

    /// Restores `past`, and returns the paths that a guest's policy kept as they were.
    async fn restore_state(&self, present: &State, past: &State) -> Result<Vec<WorkspacePath>> {
        let past = past.clone();
        let bases = BaseVersions::new();
        let past = {
            let mut scratch = Mutation::new(past, &bases);
            scratch.release_all()?;
            scratch.state
        };
        if self.has_other_writers() {
            self.check_databases_closed(present, &replaced_paths(present, &past)).await?;
        }
        let is_remapped = present.tree.mappings != past.tree.mappings;
        if self.limits().is_some() {
            if is_remapped {
                let message =
                    "sources were mapped or unmapped since; only the owner can go so far back";
                return Err(Error::new(ErrorKind::Policy, message));
            }
            return self.restore_unprotected(&past).await;
        }
        self.change_guarded(|mutation| Ok(mutation.restore(&past)?)).await?;
        if is_remapped {
            self.describe_sources()?;
        }
        Ok(Vec::new())
    }

    /// Restores `past` for a guest. It starts again if a protected path is written meanwhile.
    async fn restore_unprotected(&self, past: &State) -> Result<Vec<WorkspacePath>> {
        const ATTEMPTS: usize = 10;
        for _ in 0..ATTEMPTS {
            let present = self.state()?;
            let kept = self.protected_changes(&present, past).await?;
            let rules = self.visible(&present).rules;
            let restore = |mutation: &mut Mutation<'_>| {
                let later = mutation.state.live().differing(present.live());
                let is_protected = |ino| {
                    [&mutation.state, &*present]
                        .iter()
                        .any(|it| self.visible(it).rule_match(ino).is_some())
                };
                if later.into_iter().any(is_protected) {
                    return Ok(false);
                }
                mutation.restore(past)?;
                mutation.restore_protected(&kept).map(|()| true)
            };
            if self.change_guarded(restore).await? {
                let paths = kept.into_iter().map(|it| it.path);
                return Ok(paths.filter(|path| !rules.hides(path, false)).collect());
            }
        }
        let message = "protected files are being written; try again once that has ended";
        Err(Error::new(ErrorKind::Busy, message))
    }
}
