//! Going back to a snapshot, as one more step forward.

use std::{collections::BTreeSet, sync::Arc};

use imbl::{OrdMap, ordmap::DiffItem};
use serde::{Deserialize, Serialize};

use crate::{
    Error, ErrorKind, Ino, Result, Snapshot, Workspace, WorkspacePath,
    tree::{Bases, Body, Edit, Node, Side, Slot, State, Taken, Txn},
};

/// Where a restore or an undo went back to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Restored {
    /// The snapshot.
    pub snapshot: Snapshot,
    /// For a guest: the paths that stay as they were because a policy protects them.
    pub kept: Vec<WorkspacePath>,
}

/// The keys at which two maps differ, with what `wanted` has there.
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

/// Every change moves a node's ctime, so this finds the nodes that only a replay made differ.
fn is_same(a: &Node, b: &Node) -> bool {
    let entry = |node: &Node| if let Body::Follows(entry) = node.body { Some(entry) } else { None };
    let marks = |node: &Node| (node.meta.ctime, node.meta.version, node.meta.mode, entry(node));
    marks(a) == marks(b) && a.places == b.places && a.stored() == b.stored()
}

/// The paths, in either state, of the nodes that are not at the same version and place in both.
fn replaced_paths(present: &State, past: &State) -> Vec<WorkspacePath> {
    let mut paths = Vec::new();
    for ino in present.live().differing(past.live()) {
        let [now, then] = [present, past].map(|state| {
            let view = state.live();
            Some((view.whereabouts(ino)?, view.attr(ino).ok()?.version))
        });
        if now != then {
            paths.extend(now.into_iter().chain(then).map(|(path, _)| path));
        }
    }
    paths
}

impl Txn<'_> {
    fn restore(&mut self, past: &State) -> Result<()> {
        (self.imports, self.is_rebase, self.is_edited) = (true, true, true);
        let present = self.state.clone();
        for ino in present.live().differing(past.live()) {
            self.restore_node(ino, &present, past)?;
        }
        let (now, then) = (&present.tree, &past.tree);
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
        for ino in now.unsafe_bases.clone().symmetric_difference(then.unsafe_bases.clone()) {
            self.push(Edit::UnsafeBase(ino, then.unsafe_bases.contains(&ino)))?;
        }
        for (path, dispute) in differences(&now.disputes, &then.disputes, Arc::ptr_eq) {
            self.push(Edit::Dispute(path, dispute))?;
        }
        for (id, moment) in differences(&now.lineage, &then.lineage, |a, b| a.order == b.order) {
            self.push(Edit::Lineage(id, moment))?;
        }
        Ok(())
    }

    /// Its times move on, so that no cache or build takes it for unchanged.
    fn restore_node(&mut self, ino: Ino, present: &State, past: &State) -> Result<()> {
        let (old, wanted) = (present.live().node(ino).ok(), past.live().node(ino).ok());
        let held = old.as_ref().map_or(0, |node| node.meta.held);
        let mut node = match (&old, wanted) {
            (Some(old), Some(wanted)) if is_same(old, &wanted) => return Ok(()),
            (_, Some(wanted)) => wanted.into_owned(),
            // A client still has it open.
            (Some(old), None) if held > 0 => Node { places: Vec::new(), ..Node::clone(old) },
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
    pub async fn restore(&self, label: &str) -> Result<Restored> {
        let _command = self.command(format!("restore {label}")).await?;
        self.go_back(|state| state.tree.history.find(label)).await
    }

    /// Takes back the last `count` steps, and returns the snapshot from before them. That is a
    /// step too, so the next `undo` takes it back.
    pub async fn undo(&self, count: usize) -> Result<Restored> {
        let _command = self.command("undo").await?;
        self.go_back(|state| {
            let all = state.tree.history.snapshots.values().rev();
            let steps: Vec<_> = all.filter(|taken| taken.about.name.is_none()).collect();
            let message = match steps.len() {
                0 => "there is nothing to undo".into(),
                known => {
                    format!("cannot go back {count} steps; the number that is kept is {known}")
                }
            };
            let found = count.checked_sub(1).and_then(|index| steps.get(index));
            found.map(|&taken| taken.clone()).ok_or(Error::new(ErrorKind::NotFound, message))
        })
        .await
    }

    /// Like [`Self::restore`], for a [checkpoint](Self::checkpoint) of this workspace.
    pub async fn return_to(&self, checkpoint: &Self, label: &str) -> Result<()> {
        if checkpoint.0.id != self.0.id || !Arc::ptr_eq(&checkpoint.0.keeper, &self.0.keeper) {
            return Err(Error::new(ErrorKind::Invalid, "that is a state of another workspace"));
        }
        let _command = self.command(label).await?;
        let (_guard, present) = self.guarded_state()?;
        self.put_back(&present, &*checkpoint.state()?).await.map(drop)
    }

    /// Like [`Self::return_to`], for an [anchor](Self::save_checkpoint) of this workspace.
    pub async fn return_to_saved_checkpoint(&self, anchor: &Self, label: &str) -> Result<()> {
        let _command = self.command(label).await?;
        let (_guard, present) = self.guarded_state()?;
        let mut past = State::clone(&*anchor.state()?);
        // The anchor descends from this workspace, which must not become its own ancestor.
        let is_fork = past.tree.lineage.remove(&self.0.id).is_some();
        if !is_fork || !Arc::ptr_eq(&anchor.0.keeper, &self.0.keeper) {
            return Err(Error::new(ErrorKind::Invalid, "that is a state of another workspace"));
        }
        past.tree
            .lineage
            .extend(present.tree.lineage.get(&self.0.id).map(|it| (self.0.id, it.clone())));
        self.put_back(&present, &past).await.map(drop)
    }

    async fn go_back(&self, pick: impl FnOnce(&State) -> Result<Arc<Taken>>) -> Result<Restored> {
        let (guard, present) = self.guarded_state()?;
        let taken = pick(&present)?;
        let kept = self.put_back(&present, &*self.recall(&taken.moment, &guard).await?).await?;
        Ok(Restored { snapshot: taken.about.clone(), kept })
    }

    async fn put_back(&self, present: &State, past: &State) -> Result<Vec<WorkspacePath>> {
        let (past, bases) = (past.clone(), Bases::new());
        let past = {
            let mut scratch = Txn::new(past, &bases);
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
            return self.put_back_unprotected(&past).await;
        }
        self.change_guarded(|txn| Ok(txn.restore(&past)?)).await?;
        if is_remapped {
            self.describe_sources()?;
        }
        Ok(Vec::new())
    }

    async fn put_back_unprotected(&self, past: &State) -> Result<Vec<WorkspacePath>> {
        const ATTEMPTS: usize = 10;
        for _ in 0..ATTEMPTS {
            let present = self.state()?;
            let (kept, rules) =
                (self.protected_changes(&present, past).await?, self.seen(&present).rules);
            let restore = |txn: &mut Txn<'_>| {
                let later = txn.state.live().differing(present.live());
                let is_protected = |ino| {
                    [&txn.state, &*present].iter().any(|it| self.seen(it).verdict(ino).is_some())
                };
                if later.into_iter().any(is_protected) {
                    return Ok(false);
                }
                txn.restore(past)?;
                txn.keep(&kept).map(|()| true)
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
