//! Merges what a program did to its copy with what was done to the workspace meanwhile.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::{Left, doubts::Doubts, intake::take_in, permit::admit};
use crate::{
    Attr, Conflict, ErrorKind, Ino, Result, Timestamp, Workspace, WorkspacePath, blocking,
    merge::{Incoming, Plan, Round},
    tree::{Leaf, Place, Step, Txn, View},
};

/// A state that was written out, and what became of it.
pub struct Loan {
    /// A checkpoint or an unchanged fork of the workspace.
    pub start: Workspace,
    /// When the program began.
    pub began: Timestamp,
    /// Each path that it may have changed; `None` where it is gone with all under it.
    pub traces: BTreeMap<WorkspacePath, Option<Left>>,
}

/// What [`Workspace::take_back`] did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Returned {
    /// How many paths it changed.
    pub changes: u64,
    /// Where others had changed the same. They stay until [`Workspace::resolve`].
    pub conflicts: Vec<Conflict>,
    /// Why a policy left out each change that it did.
    pub refused: Vec<String>,
    /// The files that the workspace now has just as they were left.
    #[serde(skip)]
    pub kept: Vec<(WorkspacePath, Attr)>,
}

impl Loan {
    /// Adds a deletion for all that was in a directory which is gone, or was made anew.
    async fn spell_out(&mut self, view: View<'_>) -> Result<()> {
        let is_emptied = |left: &Option<Left>| {
            left.as_ref().is_none_or(|it| it.is_whole || it.meta.kind != crate::Kind::Dir)
        };
        let emptied =
            Vec::from_iter(self.traces.iter().filter(|it| is_emptied(it.1)).map(|it| it.0.clone()));
        for path in emptied {
            let Some(top) = view.leaf_at(&path).await?.filter(Leaf::is_dir) else { continue };
            let mut dirs = HashMap::from([(top.ino, path)]);
            for (Place { dir, name }, link) in view.settle(|| view.descendants(top.ino)).await? {
                let path = dirs.get(&dir).ok_or(ErrorKind::Stale)?.join(&name);
                dirs.extend(link.is_dir.then(|| (link.ino, path.clone())));
                self.traces.entry(path).or_default();
            }
        }
        Ok(())
    }
}

/// What a merge does not keep and a build rests on: times, owners and hard links.
struct Details {
    identities: HashMap<WorkspacePath, u64>,
    /// The directories that were there before, with their times now.
    dirs: Vec<(WorkspacePath, Leaf)>,
    kept: parking_lot::Mutex<Vec<(WorkspacePath, Attr)>>,
}

impl Details {
    fn stamp(txn: &mut Txn<'_>, ino: Ino, leaf: &Leaf) -> Result<()> {
        let (attr, wanted) = (txn.view().attr(ino)?, (leaf.meta.mtime, leaf.meta.owner));
        if attr.mtime == wanted.0 && (attr.owner == wanted.1 || wanted.1.is_none()) {
            return Ok(());
        }
        txn.stamp(ino, |meta| (meta.mtime, meta.owner) = wanted)
    }

    fn restore(&self, txn: &mut Txn<'_>, plan: &Plan, incoming: &[Incoming]) -> Step<()> {
        let mark = |leaf: &Leaf| (leaf.ino, leaf.meta.version);
        let is_undisturbed = |one: &&Incoming| {
            one.path == one.origin
                && plan.ours.get(&one.path).map(mark) == one.before.as_ref().map(mark)
                && !plan.clashes.iter().any(|clash| one.path.starts_with(&clash.path))
        };
        let (mut linked, mut kept, mut dirs) = (HashMap::new(), Vec::new(), Vec::new());
        for Incoming { path, after, .. } in incoming.iter().filter(is_undisturbed) {
            let Some((leaf, own)) = after.as_ref().zip(txn.view().at(path)?) else { continue };
            if leaf.is_dir() {
                dirs.push((path, leaf));
                continue;
            }
            let ino = self.identities.get(path).map_or(own, |it| *linked.entry(*it).or_insert(own));
            if let Some((parent, name)) = path.parent().zip(path.name()).filter(|_| ino != own) {
                let dir = txn.view().at(&parent)?.ok_or(ErrorKind::Stale)?;
                txn.prune(path)?;
                txn.link(ino, &Place { dir, name })?;
            }
            Self::stamp(txn, ino, leaf)?;
            kept.push((path, ino));
        }
        let is_edited = txn.is_edited;
        for (path, leaf) in
            dirs.into_iter().chain(self.dirs.iter().map(|it| (&it.0, &it.1))).filter(|_| is_edited)
        {
            if let Some(ino) =
                txn.view().at(path)?.filter(|&ino| txn.view().leaf(ino).is_ok_and(|it| it.is_dir()))
            {
                Self::stamp(txn, ino, leaf)?;
            }
        }
        let described =
            kept.into_iter().map(|(path, ino)| Ok((path.clone(), txn.view().attr(ino)?)));
        *self.kept.lock() = described.collect::<Result<_>>()?;
        Ok(())
    }
}

impl Workspace {
    /// Takes in what a program did, as one step called `label`. Where the workspace has changed
    /// too it is merged, and all else arrives with its times and hard links.
    pub async fn take_back(&self, mut loan: Loan, label: &str) -> Result<Returned> {
        let _command = self.command(label).await?;
        let ((_guard, present), start) = (self.guarded_state()?, loan.start.state()?);
        let (view, mut returned) =
            (View { rules: self.seen(&present).rules, ..start.live() }, Returned::default());
        loan.spell_out(start.live()).await?;
        let lefts = Vec::from_iter(
            loan.traces.iter().filter_map(|(path, left)| Some((path.clone(), left.clone()?))),
        );
        let identities =
            lefts.iter().filter_map(|(path, left)| Some((path.clone(), left.identity?))).collect();
        let storage = start.index.storage.clone();
        let (mut afters, blobs) = blocking(move || take_in(&storage, lefts)).await?;

        let (mut incoming, mut dirs, mut doubts) =
            (Vec::new(), Vec::new(), Doubts::since(&start, loan.began));
        for path in loan.traces.into_keys() {
            let (mut before, after, mut is_unsafe) =
                (start.live().leaf_at(&path).await?, afters.remove(&path), false);
            if let Some(leaf) = &mut before {
                *leaf = view.fresh_leaf(leaf.ino).await?;
                if after.is_none() && doubts.is_new_dir(leaf).await? {
                    continue;
                }
                is_unsafe = doubts.is_unseen(leaf).await?;
            }
            match (&before, &after) {
                (None, None) => continue,
                (Some(old), Some(new))
                    if old.is_dir()
                        && new.is_dir()
                        && (old.meta.mode == new.meta.mode || path.is_root()) =>
                {
                    dirs.extend(
                        (old.meta.mtime != new.meta.mtime || old.meta.owner != new.meta.owner)
                            .then(|| (path, new.clone())),
                    );
                    continue;
                }
                _ => {}
            }
            let mut one = Incoming { is_unsafe, ..Incoming::new(path, before, after) };
            match admit(view, present.live(), &mut one).await {
                Err(error) if error.kind() == ErrorKind::Policy => {
                    self.note_refusal(&error);
                    returned.refused.push(error.to_string());
                }
                outcome => incoming.extend(outcome?.then_some(one)),
            }
        }
        let details = Details { identities, dirs, kept: Default::default() };
        let finish = |txn: &mut Txn<'_>, plan: &Plan, incoming: &[Incoming]| {
            details.restore(txn, plan, incoming)
        };
        let round = Round {
            name: "the command".into(),
            before: start.live(),
            point: None,
            blobs,
            finish: Some(&finish),
        };
        let merged = self.merge_rounds(&round, incoming).await?;
        let changes = merged.changes.changes.len() as u64;
        Ok(Returned {
            changes,
            conflicts: merged.conflicts,
            kept: details.kept.into_inner(),
            ..returned
        })
    }
}
