//! Setting a workspace's policy, and the operations that must read to keep it.

use std::collections::BTreeSet;

use super::{Globs, Policy, Protection, Rules};
use crate::{
    ErrorKind, Ino, IntoPath, Kind, Result, Timestamp, Transition, Workspace, WorkspacePath,
    review::{Filter, deltas},
    tree::{Edit, Last, Leaf, Side, State, Step, Txn, View},
};

/// How often an append starts again because another filled the same range first.
const ATTEMPTS: usize = 3;

/// The listed paths that two sets of rules treat differently, with their directories.
fn affected(view: View<'_>, [old, new]: [Rules<'_>; 2]) -> Vec<WorkspacePath> {
    let (mut ahead, mut all) = (vec![(WorkspacePath::root(), Ino::ROOT)], BTreeSet::new());
    all.insert(WorkspacePath::root());
    while let Some((dir, ino)) = ahead.pop() {
        for (name, link) in view.dir(ino).map(|open| open.all()).unwrap_or_default() {
            let path = dir.join(&name);
            if old.protection(&path, link.is_dir) != new.protection(&path, link.is_dir) {
                all.extend([dir.clone(), path.clone()]);
            }
            ahead.extend(link.is_dir.then_some((path, link.ino)));
        }
    }
    all.into_iter().collect()
}

/// A path that a restore must leave alone, with what its base and its live layer hold.
pub(crate) struct Kept {
    pub path: WorkspacePath,
    leaves: [Option<Leaf>; 2],
    is_unsafe: bool,
}

impl Txn<'_> {
    /// Puts back what a restore has just taken from protected paths.
    pub(crate) fn keep(&mut self, kept: &[Kept]) -> Step<()> {
        for (index, side) in [Side::Base, Side::Live].into_iter().enumerate() {
            self.side = side;
            for Kept { path, leaves, is_unsafe } in kept {
                let Some(leaf) = &leaves[index] else {
                    self.prune(path)?;
                    continue;
                };
                let ino = self.graft(path, leaf, true)?;
                if side == Side::Base && *is_unsafe {
                    self.push(Edit::UnsafeBase(ino, true))?;
                }
            }
        }
        Ok(())
    }
}

impl Workspace {
    /// The saved policy, which holds for every handle.
    pub fn policy(&self) -> Policy {
        self.0.state.read().tree.policy.clone()
    }

    /// When the policy last changed. A client that caches rights must take all nodes for changed.
    pub fn policy_time(&self) -> Timestamp {
        self.0.state.read().tree.policy_time
    }

    /// Replaces the policy. Later forks inherit it, and no restore takes it back.
    pub async fn set_policy(&self, globs: Globs) -> Result<()> {
        self.change_policy(|present| *present = globs.clone()).await.map(drop)
    }

    /// Has `change` alter the policy, with no other change in between, and returns the new one.
    pub async fn change_policy(&self, change: impl Fn(&mut Globs)) -> Result<Globs> {
        self.check_current()?;
        let _turn = self.0.turn.lock().await;
        self.flush_all().await?;
        let old = self.policy();
        let mut globs = old.globs();
        change(&mut globs);
        let new = Policy::new(globs)?;
        if new.globs() == old.globs() {
            return Ok(new.globs());
        }
        let _step = self.call(match new.globs() {
            globs if globs.is_empty() => "policy lifted".into(),
            globs => format!("policy {globs}"),
        });
        self.transact(None, |txn| {
            txn.is_step = false;
            Ok(txn.push(Edit::Policy(new.clone(), txn.now.after(txn.state.tree.policy_time)))?)
        })
        .await?;
        self.describe_sources()?;
        let (state, rules) = (self.state()?, [&old, &new].map(|it| Rules::new(it, None)));
        self.show_paths(|| affected(state.live(), rules)).await;
        Ok(new.globs())
    }

    /// How this handle's policies protect what is at `path`, or would be as a file.
    pub async fn protection(&self, path: impl IntoPath) -> Result<Option<Protection>> {
        let (path, state) = (path.into_path()?, self.state()?);
        let view = self.seen(&state);
        Ok(match view.settle(|| view.walk(&path, Last::Keep)).await?.ino() {
            Ok(ino) => view.verdict(ino).map(|(verdict, _)| verdict.protection),
            Err(_) => view.rules.protection(&path, false),
        })
    }

    /// Writes to an append-only file, which takes bytes that it already has there for no change.
    /// A kernel sends whole pages, and not in order. The caller holds a guard.
    pub(crate) async fn write_append_only(
        &self,
        ino: Ino,
        offset: u64,
        bytes: &[u8],
    ) -> Result<Transition> {
        let end = offset.checked_add(bytes.len() as u64).ok_or(ErrorKind::TooLarge)?;
        let part = |from: u64, to: u64| &bytes[(from - offset) as usize..(to - offset) as usize];
        let mut attempts = 1;
        loop {
            let state = self.state()?;
            state.live().fresh_attr(ino).await?;
            let content = state.live().content(ino)?;
            let (mut gaps, mut position) = (content.gaps(offset, end), offset);
            for (from, to) in gaps.clone().into_iter().chain([(end, end)]) {
                if content.read(&state.index, position, from - position).await?
                    != part(position, from)
                {
                    // So that the one check there is refuses it.
                    gaps = vec![(offset, end)];
                }
                position = to;
            }
            let mut write = |txn: &mut Txn<'_>| {
                self.police(txn);
                let fill = |txn: &mut Txn<'_>| {
                    gaps.iter().try_for_each(|&(from, to)| txn.write(ino, from, part(from, to)))
                };
                Ok(txn.watching(ino, fill)?.1)
            };
            match self.persevere(None, &mut write).await {
                Err(e) if e.kind() == ErrorKind::Policy && attempts < ATTEMPTS => attempts += 1,
                outcome => return Ok(outcome?.0),
            }
        }
    }

    /// The protected paths at which going back from `present` to `past` would change something.
    pub(crate) async fn protected_changes(
        &self,
        present: &State,
        past: &State,
    ) -> Result<Vec<Kept>> {
        let (rules, mut kept) = (self.seen(present).rules, Vec::new());
        if rules.is_empty() {
            return Ok(kept);
        }
        for delta in deltas([present.live(), past.live()], &Filter::default()).await? {
            let is_protected = [delta.before, delta.after]
                .iter()
                .flatten()
                .any(|item| rules.verdict(&delta.path, item.attr.kind == Kind::Dir).is_some());
            if is_protected {
                let base = present.view(Side::Base).leaf_at(&delta.path).await?;
                let is_unsafe =
                    base.as_ref().is_some_and(|it| present.tree.unsafe_bases.contains(&it.ino));
                let leaves = [base, present.live().leaf_at(&delta.path).await?];
                kept.push(Kept { path: delta.path, leaves, is_unsafe });
            }
        }
        Ok(kept)
    }
}
