//! Moves a workspace's base onto what its sources have, and merges that into its own changes.

use std::collections::{BTreeSet, HashSet};

use crate::{
    Conflict, Kind, Result, Version, Workspace, WorkspacePath,
    index::{Index, Want},
    merge::{ATTEMPTS, Clash, Incoming, MergeMode, Plan, is_overtaken, same, sample},
    path::is_in_git,
    probe::Probe,
    sqlite,
    storage::Guard,
    tree::{Body, Leaf, Side, State, Step, Txn, View},
};

/// Why a workspace moves onto its sources.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Occasion {
    Asked,
    /// By a watcher, which merges no lines, saves no conflict and makes no step.
    Unattended,
    /// It has just written to them.
    Applied,
}

/// The version that a writer may have in mind until it reads a file that follows anew.
async fn remembered(index: &Index, one: &Incoming, occasion: Occasion) -> Result<Option<Version>> {
    let (Some(before), Some(after)) = (&one.before, &one.after) else { return Ok(None) };
    Ok(match occasion {
        Occasion::Applied if same(index, before, after, false).await? => Some(after.meta.version),
        Occasion::Applied => Some(before.meta.version),
        _ => before.entry().and_then(|entry| index.find(entry).ok()?.facts.first_read),
    })
}

#[derive(Default)]
pub(crate) struct Rebased {
    pub conflicts: Vec<Conflict>,
    /// Whether the base got a directory without its entries, because the workspace had one too.
    pub is_partial: bool,
    /// The ignored paths that both sides changed, and those of open databases. The workspace keeps
    /// its own, with no conflict.
    pub skipped: Vec<WorkspacePath>,
}

/// Whether `path` is at or under one of `tops`.
fn is_under(tops: &HashSet<WorkspacePath>, path: &WorkspacePath) -> bool {
    !tops.is_empty() && path.ancestors().any(|above| tops.contains(&above))
}

impl Txn<'_> {
    /// Removes a file that was moved and still follows a source's file which is gone.
    fn lay_ghost(&mut self, one: &Incoming) -> Step<()> {
        let is_gone = one.after.as_ref().is_none_or(|after| after.kind() != Kind::File);
        let Some(before) = one.before.as_ref().filter(|_| is_gone) else { return Ok(()) };
        while let Some(path) = self.view().whereabouts(before.ino)
            && self.view().followed(before.ino)?.is_some_and(|found| found.is_following())
        {
            self.prune(&path)?;
        }
        Ok(())
    }
}

/// What the base is to have for each incoming change, of those that met no conflict.
async fn base_steps<'a>(
    state: &State,
    plan: &Plan,
    incoming: &'a [Incoming],
) -> Result<Vec<(&'a Incoming, Option<Leaf>)>> {
    let clashed: HashSet<_> = plan.clashes.iter().flat_map(Clash::paths).collect();
    let held =
        incoming.iter().filter(|one| is_under(&clashed, &one.path)).map(|one| one.origin.clone());
    let held: BTreeSet<_> =
        held.chain(state.tree.disputes.values().flat_map(|it| it.paths.clone())).collect();
    let (mut steps, mut whole) = (Vec::new(), HashSet::new());
    for one in incoming.iter().filter(|one| !held.contains(&one.origin)) {
        let is_needed = || {
            held.range(one.origin.below()).next().is_some()
                || Probe::of(state).has_source_below(&one.origin)
        };
        if is_under(&whole, &one.origin)
            || (!one.after.as_ref().is_some_and(Leaf::is_dir) && is_needed())
        {
            continue;
        }
        let taken = plan.steps.get(&one.path).and_then(Option::as_ref);
        let is_taken = |after: &Leaf| taken.is_some_and(|taken| taken.entry() == after.entry());
        let has_one_name =
            |leaf: &Leaf| state.live().node(leaf.ino).is_ok_and(|it| it.places.len() == 1);
        let leaf = match &one.after {
            Some(after) if is_taken(after) && plan.ours.get(&one.path).is_none_or(has_one_name) => {
                whole.extend(after.is_dir().then(|| one.origin.clone()));
                Some(after.clone())
            }
            Some(after) => Some(after.fixed(&state.index, Want::Small).await?.hollow()),
            None => None,
        };
        steps.push((one, leaf));
    }
    Ok(steps)
}

impl Workspace {
    /// The caller holds the workspace's turn and a guard. `incoming` is sorted, and `ancestor` is
    /// the view that it was taken against.
    pub(crate) async fn rebase(
        &self,
        ancestor: View<'_>,
        mut incoming: Vec<Incoming>,
        occasion: Occasion,
        _: &Guard,
    ) -> Result<Rebased> {
        let state = self.state()?;
        let disputed: HashSet<_> =
            state.tree.disputes.values().flat_map(|it| it.paths.clone()).collect();
        incoming.retain(|one| !is_under(&disputed, &one.origin));
        if incoming.is_empty() {
            return Ok(Rebased::default());
        }
        let entries = incoming.iter().filter_map(|one| one.after.as_ref()?.entry());
        state.index.freeze_entries(Vec::from_iter(entries)).await?;
        let mut attempts = 1;
        loop {
            match self.rebase_round(ancestor, incoming.clone(), occasion).await {
                Err(error) if is_overtaken(&error) && attempts < ATTEMPTS => attempts += 1,
                outcome => return outcome,
            }
        }
    }

    async fn rebase_round(
        &self,
        ancestor: View<'_>,
        mut incoming: Vec<Incoming>,
        occasion: Occasion,
    ) -> Result<Rebased> {
        let (state, is_asked) = (self.state()?, occasion != Occasion::Unattended);
        let index = &*state.index;
        let (ours, databases) = sample(ancestor, state.live(), &mut incoming).await?;
        let merge_mode = if is_asked { MergeMode::Refresh } else { MergeMode::UnattendedRefresh };
        let plan = Plan::new(index, merge_mode, &incoming, &databases, ours).await?;
        let spared = self.spare_open_databases(&state, &plan, occasion).await?;
        let count = incoming.len();
        incoming.retain(|one| !spared.contains(&one.path));
        if incoming.len() < count {
            let mut rebased = Box::pin(self.rebase_round(ancestor, incoming, occasion)).await?;
            rebased.skipped.extend(spared);
            return Ok(rebased);
        }
        let steps = base_steps(&state, &plan, &incoming).await?;
        for (one, leaf) in &steps {
            let Some(Leaf { body: Body::Follows(entry), .. }) = leaf else { continue };
            let remembered = remembered(index, one, occasion).await?;
            index.learn(*entry, None, |facts| {
                (facts.first_read, facts.is_assumed) = (remembered, remembered.is_some())
            })?;
        }
        let mut clashes = if is_asked { plan.clashes.clone() } else { Vec::new() };
        clashes.retain(|clash| !is_in_git(&clash.path));
        let skipped = state.ignored(clashes.iter().map(|it| it.path.clone()).collect()).await?;
        clashes.retain(|clash| skipped.binary_search(&clash.path).is_err());
        let conflicts = self.prepare_conflicts(&state, &clashes).await?;
        let conflicts = self
            .change_guarded(|txn| {
                (txn.is_rebase, txn.is_step, txn.imports) = (true, is_asked, true);
                txn.carry_out(&plan, &incoming)?;
                steps.iter().try_for_each(|(one, _)| txn.lay_ghost(one))?;
                txn.side = Side::Base;
                // First, so that a node that moved finds its number free.
                for (one, _) in
                    steps.iter().rev().filter(|(_, leaf)| !leaf.as_ref().is_some_and(Leaf::is_dir))
                {
                    txn.prune(&one.origin)?;
                }
                for (one, leaf) in &steps {
                    leaf.iter()
                        .try_for_each(|leaf| txn.graft_base(&one.origin, leaf, &one.path))?;
                }
                txn.record_with_source(&conflicts)
            })
            .await?;
        let is_hollowed = |(one, leaf): &(&Incoming, Option<Leaf>)| {
            let is_new = !one.before.as_ref().is_some_and(Leaf::is_dir);
            is_new && leaf.as_ref().is_some_and(|leaf| leaf.is_dir() && leaf.entry().is_none())
        };
        Ok(Rebased { conflicts, is_partial: steps.iter().any(is_hollowed), skipped })
    }

    /// Keeps a plan from replacing a database under a program that has it open, now or by having it
    /// follow its source. Returns the paths to leave as they are, in the base too.
    async fn spare_open_databases(
        &self,
        state: &State,
        plan: &Plan,
        occasion: Occasion,
    ) -> Result<HashSet<WorkspacePath>> {
        let index = &*state.index;
        let mut spared = HashSet::new();
        for open in self.open_databases(state, &Vec::from_iter(plan.steps.keys().cloned())).await? {
            let mut is_replaced = false;
            let mut entries = Vec::new();
            for path in sqlite::data_files(&open.files) {
                let Some(new) = plan.steps.get(path) else { continue };
                entries.extend(new.as_ref().and_then(Leaf::entry));
                is_replaced |= match plan.ours.get(path).zip(new.as_ref()) {
                    Some((old, new)) => !same(index, old, new, true).await?,
                    None => true,
                };
            }
            if is_replaced && occasion == Occasion::Asked {
                return Err(open.refusal());
            }
            if is_replaced {
                spared.extend(open.files);
                continue;
            }
            for entry in entries {
                index.freeze_all(entry).await?;
            }
            spared.insert(open.files[sqlite::SHM].clone());
        }
        Ok(spared)
    }
}
