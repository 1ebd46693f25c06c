//! Planning a merge into a workspace and carrying it out, anew if writers get ahead of it.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use super::{ATTEMPTS, Database, Incoming, MergeMode, Merged, Plan, is_overtaken, sample};
use crate::{
    Changes, Conflict, Result, Workspace, WorkspacePath,
    index::Want,
    sqlite::MAIN,
    storage::{Blob, Guard},
    tree::{Dispute, Edit, Leaves, Moment, Side, State, Step, Txn, View},
};

type Finish<'a> = &'a (dyn Fn(&mut Txn<'_>, &Plan, &[Incoming]) -> Step<()> + Sync);

/// Has a program's write to an ignored path replace the workspace's side, as the later write does
/// on a disk. Returns whether there was such a conflict.
async fn overrule_ignored(
    state: &State,
    plan: &Plan,
    incoming: &mut [Incoming],
    databases: &mut [Database],
) -> Result<bool> {
    let ignored = state.ignored(plan.clashes.iter().map(|it| it.path.clone()).collect()).await?;
    let is_ignored = |one: &Incoming| ignored.binary_search(&one.path).is_ok();
    let databases = databases.iter_mut().filter(|it| is_ignored(&it.files[MAIN]));
    let files = databases.flat_map(|it| &mut it.files);
    for one in incoming.iter_mut().filter(|one| is_ignored(one)).chain(files) {
        one.before = plan.ours.get(&one.path).cloned();
    }
    Ok(!ignored.is_empty())
}

impl Workspace {
    /// The caller holds a guard. Unless it imports a checkout, it holds the workspace's turn too.
    pub(crate) async fn merge_rounds(
        &self,
        round: &Round<'_>,
        incoming: Vec<Incoming>,
        _: &Guard,
    ) -> Result<Merged> {
        let mut attempts = 1;
        loop {
            match self.merge_round(round, incoming.clone()).await {
                Err(error) if is_overtaken(&error) && attempts < ATTEMPTS => attempts += 1,
                outcome => return outcome,
            }
        }
    }

    async fn merge_round(&self, round: &Round<'_>, mut incoming: Vec<Incoming>) -> Result<Merged> {
        let state = self.state()?;
        let (ours, mut databases) = sample(round.before, state.live(), &mut incoming).await?;
        let touched: BTreeSet<_> = incoming.iter().map(|one| one.path.clone()).collect();
        let is_touched = |path: &WorkspacePath| {
            touched.contains(path) || touched.range(path.below()).next().is_some()
        };
        let open = state.tree.disputes.values().filter(|it| it.paths.iter().any(is_touched));
        let conflicts: Vec<_> = open.map(|dispute| dispute.conflict.clone()).collect();
        if !conflicts.is_empty() && round.finish.is_none() {
            return Ok(Merged { conflicts, is_blocked: true, ..Merged::default() });
        }
        // Only `apply` is held up by an unsafe base, so here the doubt is just passed on.
        let doubted = incoming
            .iter_mut()
            .filter_map(|one| std::mem::take(&mut one.is_unsafe).then(|| one.origin.clone()));
        let doubted: Vec<_> = doubted.collect();
        databases.iter_mut().flat_map(|it| &mut it.files).for_each(|it| it.is_unsafe = false);
        let merge_mode = MergeMode::Workspace;
        let mut plan = Plan::new(&state.index, merge_mode, &incoming, &databases, ours).await?;
        if round.finish.is_some()
            && overrule_ignored(&state, &plan, &mut incoming, &mut databases).await?
        {
            plan = Plan::new(&state.index, merge_mode, &incoming, &databases, plan.ours).await?;
        }
        if round.finish.is_none() {
            self.check_databases_closed(&state, &Vec::from_iter(plan.steps.keys().cloned()))
                .await?;
        }
        let disputes = round.disputes(&state, &plan, &incoming).await?;
        self.change_guarded(|txn| {
            txn.imports = true;
            txn.carry_out(&plan, &incoming)?;
            txn.blobs.extend(&round.blobs);
            for path in &doubted {
                if let Some(ino) = txn.state.view(Side::Base).at(path)? {
                    txn.push(Edit::UnsafeBase(ino, true))?;
                }
            }
            round.finish.map(|finish| finish(txn, &plan, &incoming)).transpose()?;
            txn.record(&disputes)?;
            txn.is_step = txn.is_edited;
            if let Some((id, point)) = &round.point {
                if let Some((journal, at)) = self.storage().journal.as_ref().zip(point.at) {
                    journal.set_points(vec![at], true)?;
                }
                txn.descend_from(*id, point)?;
            }
            Ok(())
        })
        .await?;
        let conflicts = disputes.iter().map(|dispute| dispute.conflict.clone()).collect();
        let changes = Changes { changes: plan.changes(), ..Changes::default() };
        Ok(Merged { changes, merged: plan.merged, conflicts, ..Merged::default() })
    }
}

/// What stays the same when a merge plans anew.
pub(crate) struct Round<'a> {
    pub name: String,
    pub before: View<'a>,
    pub point: Option<(u64, Moment)>,
    pub blobs: Vec<Blob>,
    /// For a program's own edits: what completes them. Those may also be to a file in conflict.
    pub finish: Option<Finish<'a>>,
}

impl Round<'_> {
    async fn disputes(
        &self,
        state: &State,
        plan: &Plan,
        incoming: &[Incoming],
    ) -> Result<Vec<Arc<Dispute>>> {
        if plan.clashes.is_empty() {
            return Ok(Vec::new());
        }
        let mut afters = Leaves::new();
        let mut disputes = Vec::new();
        let in_databases = plan.databases.iter().flat_map(|it| &it.files);
        for one in incoming.iter().chain(in_databases) {
            afters.extend(one.after.clone().map(|leaf| (one.path.clone(), leaf)));
        }
        let incoming_paths: HashSet<_> = incoming.iter().map(|one| &one.path).collect();
        for clash in &plan.clashes {
            let mut paths = clash.paths();
            // Where only our side moved it, its old path is no part of the conflict.
            paths.retain(|path| Some(path) != clash.also.as_ref() || incoming_paths.contains(path));
            let (mut ours, mut theirs) = (clash.has_markers.then(Leaves::new), Leaves::new());
            for path in &paths {
                let found =
                    afters.get_key_value(path).into_iter().chain(afters.range(path.below()));
                theirs.extend(found.map(|(at, leaf)| (at.clone(), leaf.clone())));
                if let Some((ours, leaf)) = ours.as_mut().zip(plan.ours.get(path)) {
                    ours.insert(path.clone(), leaf.fixed(&state.index, Want::All).await?);
                }
            }
            let with = Some(self.name.clone());
            let conflict = Conflict {
                path: clash.path.clone(),
                kind: clash.kind,
                with,
                has_markers: clash.has_markers,
            };
            disputes.push(Arc::new(Dispute { conflict, paths, ours, theirs }));
        }
        Ok(disputes)
    }
}
