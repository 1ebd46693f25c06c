//! Plans a merge into a workspace and commits it. If a writer changes one of its paths in between,
//! it plans again.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use super::{
    ATTEMPTS, Counterparts, Database, Incoming, MergeContext, MergeMode, Merged, Plan, lost_race,
    read_our_side,
};
use crate::{
    Changes, CommitRef, Conflict, Result, Workspace, WorkspacePath,
    index::PinLevel,
    probe::SourceProbe,
    sqlite::MAIN,
    storage::{Blob, Guard},
    tree::{Edit, Leaves, Mutation, Side, State, StateRef, StoredConflict, TreeResult, View},
};

/// Further edits that are committed together with a merge.
type Finish<'a> = &'a (dyn Fn(&mut Mutation<'_>, &Plan, &[Incoming]) -> TreeResult<()> + Sync);

/// Lets a program's write to an ignored path replace the workspace's side, as the later write does
/// on a disk. Returns whether there was such a conflict.
async fn overrule_ignored(
    state: &State,
    plan: &Plan,
    incoming: &mut [Incoming],
    databases: &mut [Database],
) -> Result<bool> {
    let ignored = state.ignored(plan.conflicts.iter().map(|it| it.path.clone()).collect()).await?;
    let is_ignored = |change: &Incoming| ignored.binary_search(&change.path).is_ok();
    let databases = databases.iter_mut().filter(|it| is_ignored(&it.files[MAIN]));
    let files = databases.flat_map(|it| &mut it.files);
    for change in incoming.iter_mut().filter(|change| is_ignored(change)).chain(files) {
        change.before = plan.ours.get(&change.path).cloned();
    }
    Ok(!ignored.is_empty())
}

impl Workspace {
    /// Merges `incoming` into this workspace. The caller must hold the operation lock, unless it
    /// imports a checkout.
    pub(crate) async fn merge_incoming(
        &self,
        session: &MergeSession<'_>,
        incoming: Vec<Incoming>,
        _: &Guard,
    ) -> Result<Merged> {
        let mut attempts = 1;
        loop {
            match self.try_merge(session, incoming.clone()).await {
                Err(error) if lost_race(&error) && attempts < ATTEMPTS => attempts += 1,
                outcome => return outcome,
            }
        }
    }

    /// Plans on the present state and commits once.
    async fn try_merge(
        &self,
        session: &MergeSession<'_>,
        mut incoming: Vec<Incoming>,
    ) -> Result<Merged> {
        let state = self.state()?;
        let (ours, mut databases) =
            read_our_side(session.before, state.live(), &session.counterparts, &mut incoming)
                .await?;
        let touched: BTreeSet<_> = incoming.iter().map(|change| change.path.clone()).collect();
        let is_touched = |path: &WorkspacePath| {
            touched.contains(path) || touched.range(path.below()).next().is_some()
        };
        let open =
            state.tree.stored_conflicts.values().filter(|it| it.paths.iter().any(is_touched));
        let conflicts: Vec<_> = open.map(|stored| stored.conflict.clone()).collect();
        if !conflicts.is_empty() && session.finish.is_none() {
            return Ok(Merged { conflicts, is_blocked: true, ..Merged::default() });
        }
        // Only `apply` is blocked by a stale base, so a merge just passes the mark on.
        let stale_paths = incoming.iter_mut().filter_map(|change| {
            std::mem::take(&mut change.has_stale_base).then(|| change.origin.clone())
        });
        let stale_paths: Vec<_> = stale_paths.collect();
        databases.iter_mut().flat_map(|it| &mut it.files).for_each(|it| it.has_stale_base = false);
        let file_merger = if session.finish.is_none() { self.file_merger() } else { None };
        let sources = SourceProbe::of(&state);
        let context = MergeContext { mode: MergeMode::Workspace, sources, file_merger };
        let mut plan = Plan::new(context, &incoming, &databases, ours).await?;
        if session.finish.is_some()
            && overrule_ignored(&state, &plan, &mut incoming, &mut databases).await?
        {
            plan = Plan::new(context, &incoming, &databases, plan.ours).await?;
        }
        if session.finish.is_none() {
            self.check_databases_closed(&state, &Vec::from_iter(plan.edits.keys().cloned()))
                .await?;
        }
        let stored_conflicts = session.stored_conflicts(&state, &plan, &incoming).await?;
        self.change_guarded(|mutation| {
            mutation.imports = true;
            mutation.is_rebase = session.rebase.is_some();
            mutation.apply_plan(&plan, &incoming)?;
            mutation.blobs.extend(&session.blobs);
            for path in &stale_paths {
                if let Some(ino) = mutation.state.view(Side::Base).at(path)? {
                    mutation.push(Edit::StaleBase(ino, true))?;
                }
            }
            if let Some(finish) = session.finish.or(session.rebase) {
                finish(mutation, &plan, &incoming)?;
            }
            mutation.store_conflicts(&stored_conflicts)?;
            mutation.is_step = mutation.is_edited;
            if let Some((id, merge_base)) = &session.merge_base {
                if let Some((journal, at)) = self.storage().journal.as_ref().zip(merge_base.at) {
                    journal.set_merge_bases(vec![at], true)?;
                }
                mutation.descend_from(*id, merge_base)?;
            }
            if let Some(commit) = session.commit {
                mutation.contain_commit(commit)?;
            }
            Ok(())
        })
        .await?;
        let conflicts = stored_conflicts.iter().map(|stored| stored.conflict.clone()).collect();
        let changes = Changes { changes: plan.changes(), ..Changes::default() };
        Ok(Merged { changes, merged: plan.merged, conflicts, ..Merged::default() })
    }
}

/// The settings of one merge, which stay the same when it plans again.
pub(crate) struct MergeSession<'a> {
    /// The name that conflicts give the other side.
    pub name: String,
    /// The common ancestor.
    pub before: View<'a>,
    /// The other workspace's id and state, for the lineage.
    pub merge_base: Option<(u64, StateRef)>,
    /// The commit that the other side is, if it was published.
    pub commit: Option<CommitRef>,
    /// The nodes of `before` that have other numbers on our side.
    pub counterparts: Counterparts,
    /// The content that was written for the incoming changes.
    pub blobs: Vec<Blob>,
    /// For the import of a checkout, the edits that complete it. An import may also change a file
    /// that is in conflict.
    pub finish: Option<Finish<'a>>,
    /// If the incoming changes are a source's and not the workspace's, the edits that move the
    /// base.
    pub rebase: Option<Finish<'a>>,
}

impl<'a> MergeSession<'a> {
    pub fn new(name: String, before: View<'a>) -> Self {
        Self {
            name,
            before,
            merge_base: None,
            commit: None,
            counterparts: Counterparts::new(),
            blobs: Vec::new(),
            finish: None,
            rebase: None,
        }
    }

    /// Turns the plan's conflicts into ones that can be stored, with the leaves of both sides.
    async fn stored_conflicts(
        &self,
        state: &State,
        plan: &Plan,
        incoming: &[Incoming],
    ) -> Result<Vec<Arc<StoredConflict>>> {
        if plan.conflicts.is_empty() {
            return Ok(Vec::new());
        }
        let mut afters = Leaves::new();
        let mut stored_conflicts = Vec::new();
        let in_databases = plan.databases.iter().flat_map(|it| &it.files);
        for change in incoming.iter().chain(in_databases) {
            afters.extend(change.after.clone().map(|leaf| (change.path.clone(), leaf)));
        }
        let incoming_paths: HashSet<_> = incoming.iter().map(|change| &change.path).collect();
        for planned in &plan.conflicts {
            let mut paths = planned.paths();
            // If only our side moved the file, its old path is not part of the conflict.
            paths.retain(|path| {
                Some(path) != planned.also.as_ref() || incoming_paths.contains(path)
            });
            let mut ours = planned.has_markers.then(Leaves::new);
            let mut theirs = Leaves::new();
            for path in &paths {
                let found =
                    afters.get_key_value(path).into_iter().chain(afters.range(path.below()));
                theirs.extend(found.map(|(at, leaf)| (at.clone(), leaf.clone())));
                if let Some((ours, leaf)) = ours.as_mut().zip(plan.ours.get(path)) {
                    ours.insert(path.clone(), leaf.pinned(&state.index, PinLevel::All).await?);
                }
            }
            let with = Some(self.name.clone());
            let conflict = Conflict {
                path: planned.path.clone(),
                kind: planned.kind,
                with,
                has_markers: planned.has_markers,
            };
            stored_conflicts.push(Arc::new(StoredConflict { conflict, paths, ours, theirs }));
        }
        Ok(stored_conflicts)
    }
}
