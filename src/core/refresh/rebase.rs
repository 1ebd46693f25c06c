//! Moves a workspace's base onto what its sources have, and merges that into its own changes.

use std::collections::{BTreeSet, HashSet};

use crate::{
    Conflict, Kind, Result, Version, Workspace, WorkspacePath,
    index::{Index, PinLevel},
    merge::{
        ATTEMPTS, Incoming, MergeContext, MergeMode, Plan, PlannedConflict, lost_race,
        read_our_side, same_leaf,
    },
    path::is_in_git,
    probe::SourceProbe,
    sqlite,
    storage::Guard,
    tree::{Body, Leaf, Mutation, Side, State, TreeResult, View},
};

/// The reason for moving a workspace's base onto its sources.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RebaseCause {
    /// A user asked for a refresh.
    Requested,
    /// A watcher refreshes. That merges no lines, saves no conflict and makes no undo step.
    Unattended,
    /// An apply has just written to the sources.
    Applied,
}

/// Returns the version that a writer may remember of a file that follows a new entry, until it
/// reads the file again.
async fn remembered(
    index: &Index,
    change: &Incoming,
    cause: RebaseCause,
) -> Result<Option<Version>> {
    let (Some(before), Some(after)) = (&change.before, &change.after) else { return Ok(None) };
    Ok(match cause {
        RebaseCause::Applied if same_leaf(index, before, after, false).await? => {
            Some(after.meta.version)
        }
        RebaseCause::Applied => Some(before.meta.version),
        _ => before.entry().and_then(|entry| index.find(entry).ok()?.status.first_read),
    })
}

/// The result of moving a workspace onto its sources.
#[derive(Default)]
pub(crate) struct Rebased {
    pub conflicts: Vec<Conflict>,
    /// Whether the base got a directory without its entries, because the workspace had one too.
    pub is_partial: bool,
    /// The ignored paths that both sides changed, and those of open databases. The workspace keeps
    /// its own, with no conflict.
    pub skipped: Vec<WorkspacePath>,
}

/// Returns whether `path` is at or under one of `tops`.
fn is_under(tops: &HashSet<WorkspacePath>, path: &WorkspacePath) -> bool {
    !tops.is_empty() && path.ancestors().any(|above| tops.contains(&above))
}

impl Mutation<'_> {
    /// Removes a file that was moved and still follows a source's file which is gone.
    fn remove_orphan(&mut self, change: &Incoming) -> TreeResult<()> {
        let is_gone = change.after.as_ref().is_none_or(|after| after.kind() != Kind::File);
        if !is_gone {
            return Ok(());
        }
        let Some(before) = &change.before else { return Ok(()) };
        while self
            .view()
            .followed(before.ino)
            .is_ok_and(|it| it.is_some_and(|it| it.is_following()))
            && let Some(path) = self.view().reachable_path(before.ino)
        {
            self.remove_tree(&path)?;
        }
        Ok(())
    }
}

/// Returns what the base is to have for each incoming change that met no conflict.
async fn base_edits<'a>(
    state: &State,
    plan: &Plan,
    incoming: &'a [Incoming],
) -> Result<Vec<(&'a Incoming, Option<Leaf>)>> {
    let conflicted: HashSet<_> = plan.conflicts.iter().flat_map(PlannedConflict::paths).collect();
    let held = incoming
        .iter()
        .filter(|change| is_under(&conflicted, &change.path))
        .map(|change| change.origin.clone());
    let held: BTreeSet<_> =
        held.chain(state.tree.stored_conflicts.values().flat_map(|it| it.paths.clone())).collect();
    let mut edits = Vec::new();
    let mut whole = HashSet::new();
    for change in incoming.iter().filter(|change| !held.contains(&change.origin)) {
        let is_needed = || {
            held.range(change.origin.below()).next().is_some()
                || SourceProbe::of(state).has_source_below(&change.origin)
        };
        if is_under(&whole, &change.origin)
            || (!change.after.as_ref().is_some_and(Leaf::is_dir) && is_needed())
        {
            continue;
        }
        let taken = plan.edits.get(&change.path).and_then(Option::as_ref);
        let is_taken = |after: &Leaf| taken.is_some_and(|taken| taken.entry() == after.entry());
        let has_one_name =
            |leaf: &Leaf| state.live().node(leaf.ino).is_ok_and(|it| it.dentries.len() == 1);
        let leaf = match &change.after {
            Some(after)
                if is_taken(after) && plan.ours.get(&change.path).is_none_or(has_one_name) =>
            {
                whole.extend(after.is_dir().then(|| change.origin.clone()));
                Some(after.clone())
            }
            Some(after) => {
                Some(after.pinned(&state.index, PinLevel::Small).await?.without_entries())
            }
            None => None,
        };
        edits.push((change, leaf));
    }
    Ok(edits)
}

impl Workspace {
    /// Merges `incoming`, which is sorted, into the live layer, and puts it in the base layer.
    /// `ancestor` is the view that the changes were found against. The caller must hold the
    /// operation lock.
    pub(crate) async fn rebase(
        &self,
        ancestor: View<'_>,
        mut incoming: Vec<Incoming>,
        cause: RebaseCause,
        _: &Guard,
    ) -> Result<Rebased> {
        let state = self.state()?;
        let conflicted: HashSet<_> =
            state.tree.stored_conflicts.values().flat_map(|it| it.paths.clone()).collect();
        incoming.retain(|change| !is_under(&conflicted, &change.origin));
        if incoming.is_empty() {
            return Ok(Rebased::default());
        }
        let entries = incoming.iter().filter_map(|change| change.after.as_ref()?.entry());
        state.index.freeze_entries(Vec::from_iter(entries)).await?;
        let mut attempts = 1;
        loop {
            match self.try_rebase(ancestor, incoming.clone(), cause).await {
                Err(error) if lost_race(&error) && attempts < ATTEMPTS => attempts += 1,
                outcome => return outcome,
            }
        }
    }

    /// Plans on the present state and commits once.
    async fn try_rebase(
        &self,
        ancestor: View<'_>,
        mut incoming: Vec<Incoming>,
        cause: RebaseCause,
    ) -> Result<Rebased> {
        let state = self.state()?;
        let is_requested = cause != RebaseCause::Unattended;
        let index = &*state.index;
        let (ours, databases) =
            read_our_side(ancestor, state.live(), &Default::default(), &mut incoming).await?;
        let mode = if is_requested { MergeMode::Refresh } else { MergeMode::UnattendedRefresh };
        let sources = SourceProbe::of(&state);
        let context = MergeContext { mode, sources, file_merger: self.file_merger() };
        let plan = Plan::new(context, &incoming, &databases, ours).await?;
        let skipped_paths = self.skip_open_databases(&state, &plan, cause).await?;
        let count = incoming.len();
        incoming.retain(|change| !skipped_paths.contains(&change.path));
        if incoming.len() < count {
            let mut rebased = Box::pin(self.try_rebase(ancestor, incoming, cause)).await?;
            rebased.skipped.extend(skipped_paths);
            return Ok(rebased);
        }
        let edits = base_edits(&state, &plan, &incoming).await?;
        let mut assumed_reads = Vec::new();
        for (change, leaf) in &edits {
            let Some(Leaf { body: Body::Follows(entry), .. }) = leaf else { continue };
            assumed_reads.push((*entry, remembered(index, change, cause).await?));
        }
        index.update_statuses(&assumed_reads, |status, &remembered| {
            status.first_read = remembered;
            status.is_assumed = remembered.is_some();
        })?;
        let mut conflicts = if is_requested { plan.conflicts.clone() } else { Vec::new() };
        conflicts.retain(|planned| !is_in_git(&planned.path));
        let skipped = state.ignored(conflicts.iter().map(|it| it.path.clone()).collect()).await?;
        conflicts.retain(|planned| skipped.binary_search(&planned.path).is_err());
        let prepared = self.prepare_conflicts(&state, &conflicts).await?;
        let conflicts = self
            .change_guarded(|mutation| {
                mutation.is_rebase = true;
                mutation.is_step = is_requested;
                mutation.imports = true;
                mutation.apply_plan(&plan, &incoming)?;
                edits.iter().try_for_each(|(change, _)| mutation.remove_orphan(change))?;
                mutation.side = Side::Base;
                // Removals come first, so that a node that moved finds its number free.
                for (change, _) in
                    edits.iter().rev().filter(|(_, leaf)| !leaf.as_ref().is_some_and(Leaf::is_dir))
                {
                    mutation.remove_tree(&change.origin)?;
                }
                for (change, leaf) in &edits {
                    leaf.iter().try_for_each(|leaf| {
                        mutation.put_base_leaf(&change.origin, leaf, &change.path)
                    })?;
                }
                mutation.store_source_conflicts(&prepared)
            })
            .await?;
        let lost_entries = |(change, leaf): &(&Incoming, Option<Leaf>)| {
            let is_new = !change.before.as_ref().is_some_and(Leaf::is_dir);
            is_new && leaf.as_ref().is_some_and(|leaf| leaf.is_dir() && leaf.entry().is_none())
        };
        Ok(Rebased { conflicts, is_partial: edits.iter().any(lost_entries), skipped })
    }

    /// Keeps a plan from replacing a database under a program that has it open, now or by having it
    /// follow its source. Returns the paths to leave as they are, in the base too.
    async fn skip_open_databases(
        &self,
        state: &State,
        plan: &Plan,
        cause: RebaseCause,
    ) -> Result<HashSet<WorkspacePath>> {
        let index = &*state.index;
        let mut skipped_paths = HashSet::new();
        for open in self.open_databases(state, &Vec::from_iter(plan.edits.keys().cloned())).await? {
            let mut is_replaced = false;
            let mut entries = Vec::new();
            for path in sqlite::data_files(&open.files) {
                let Some(new) = plan.edits.get(path) else { continue };
                entries.extend(new.as_ref().and_then(Leaf::entry));
                is_replaced |= match plan.ours.get(path).zip(new.as_ref()) {
                    Some((old, new)) => !same_leaf(index, old, new, true).await?,
                    None => true,
                };
            }
            if is_replaced && cause == RebaseCause::Requested {
                return Err(open.refusal());
            }
            if is_replaced {
                skipped_paths.extend(open.files);
                continue;
            }
            for entry in entries {
                index.freeze_all(entry).await?;
            }
            skipped_paths.insert(open.files[sqlite::SHM].clone());
        }
        Ok(skipped_paths)
    }
}
