//! The three-way merge: turns the incoming changes and what our side has into a [`Plan`].

use std::collections::{HashMap, HashSet};

use super::{
    Database, Incoming, MergeContext, MergeMode, Plan, PlannedConflict,
    content::{merge_lines, merge_whole_files, same_leaf},
    markers,
};
use crate::{
    ConflictKind, Ino, Result, Timestamp, WorkspacePath,
    index::Index,
    sqlite::MAIN,
    tree::{Body, Leaf, Leaves, Meta},
};

/// What a merge decides for one path.
enum Outcome {
    /// Our side stays as it is.
    Ours,
    /// The path gets this leaf.
    New(Leaf),
    /// The sides conflict. The leaf, if there is one, holds both sides between markers.
    Conflict(ConflictKind, Option<Leaf>),
}

/// Returns whether both leaves follow the same entry of a source.
fn follow_one_entry(a: &Leaf, b: &Leaf) -> bool {
    matches!((&a.body, &b.body), (Body::Follows(a), Body::Follows(b)) if a == b)
}

/// Merges permission bits. Each bit comes from the side that changed it.
pub(super) fn merge_permissions(ancestor: &Leaf, ours: &Leaf, theirs: &Leaf) -> u32 {
    let changed = ancestor.meta.mode ^ theirs.meta.mode;
    (ours.meta.mode & !changed) | (theirs.meta.mode & changed)
}

impl Plan {
    /// Plans a merge. `ours` must also have what our side has at the paths of `candidates`.
    pub async fn new(
        context: MergeContext<'_>,
        incoming: &[Incoming],
        candidates: &[Database],
        ours: Leaves,
    ) -> Result<Self> {
        let consulted = candidates.iter().flat_map(Database::paths).cloned().collect();
        let plan = Self { ours, consulted, ..Self::default() };
        let index = context.sources.index;
        let merge_mode = context.mode;
        let mut merger = Merger { index, merge_mode, context, plan, closed: HashSet::new() };
        let mut databases = Vec::new();
        let mut in_databases = HashSet::new();
        for candidate in candidates {
            let main = &candidate.files[MAIN].origin;
            if !in_databases.contains(main)
                && merger.is_unit(candidate).await.map_err(|it| it.at(main))?
            {
                in_databases.extend(candidate.files.iter().map(|file| &file.origin));
                databases.push(candidate.clone());
            }
        }
        let mut sorted: Vec<&Incoming> =
            incoming.iter().filter(|change| !in_databases.contains(&change.origin)).collect();
        sorted.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        let file = |leaf: &Option<Leaf>| leaf.as_ref().filter(|it| !it.is_dir()).map(|it| it.ino);
        let gone = sorted.iter().copied().filter(|it| it.after.is_none());
        let mut gone: HashMap<Ino, &Incoming> =
            gone.filter_map(|it| Some((file(&it.before)?, it))).collect();
        let added = sorted.iter().filter(|it| it.before.is_none());
        let moves: HashMap<&WorkspacePath, &Incoming> =
            added.filter_map(|it| Some((&it.path, gone.remove(&file(&it.after)?)?))).collect();
        let vacated: HashSet<&WorkspacePath> = moves.values().map(|from| &from.path).collect();

        for &change in sorted.iter().filter(|it| !vacated.contains(&it.path)) {
            let outcome = match moves.get(&change.path) {
                _ if merger.is_closed(&change.path) => Ok(()),
                Some(from) => merger.plan_move(from, change).await,
                None if change.removes_dir() => Ok(()),
                None => merger.plan_change(change, change.before.as_ref()).await,
            };
            outcome.map_err(|error| error.at(&change.path))?;
        }
        for database in &databases {
            let main = &database.files[MAIN].path;
            if !merger.is_closed(main) {
                merger.merge_database(database).await.map_err(|error| error.at(main))?;
            }
        }
        for change in sorted.into_iter().rev().filter(|it| it.removes_dir()) {
            merger.plan_dir_removal(change).await.map_err(|error| error.at(&change.path))?;
        }
        let mut plan = Self { databases, ..merger.plan };
        plan.conflicts.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(plan)
    }
}

/// Builds a [`Plan`], one incoming change at a time.
pub(super) struct Merger<'a> {
    pub index: &'a Index,
    pub merge_mode: MergeMode,
    context: MergeContext<'a>,
    pub plan: Plan,
    /// Paths under which nothing more is done: conflicts, and directories that came in whole.
    closed: HashSet<WorkspacePath>,
}

impl Merger<'_> {
    fn is_closed(&self, path: &WorkspacePath) -> bool {
        !self.closed.is_empty() && path.ancestors().any(|above| self.closed.contains(&above))
    }

    /// Adds a conflict, and closes its path.
    fn add_conflict(&mut self, change: &Incoming, kind: ConflictKind) {
        let also = Some(change.origin.clone()).filter(|origin| *origin != change.path);
        self.plan
            .conflicts
            .push(PlannedConflict { also, ..PlannedConflict::new(&change.path, kind) });
        self.closed.insert(change.path.clone());
    }

    /// Puts a leaf, with the directories above it. Returns `false` if a file of ours is in the way.
    pub fn put(&mut self, path: &WorkspacePath, leaf: Leaf) -> bool {
        let missing: Vec<_> =
            path.ancestors().take_while(|it| self.plan.result(it).is_none()).collect();
        if let Some(above) = missing.last().and_then(WorkspacePath::parent)
            && !self.plan.result(&above).is_some_and(Leaf::is_dir)
        {
            self.plan.conflicts.push(PlannedConflict::new(&above, ConflictKind::FileAndDirectory));
            self.closed.insert(above);
            return false;
        }
        for dir in missing.into_iter().skip(1) {
            let meta = Meta::new(0o755, Timestamp::now(), self.index.storage.new_version());
            self.plan.edits.insert(dir, Some(Leaf { ino: Ino(0), meta, body: Body::empty_dir() }));
        }
        if leaf.is_dir() && leaf.entry().is_some() {
            self.closed.insert(path.clone());
        }
        self.plan.edits.insert(path.clone(), Some(leaf));
        true
    }

    /// Returns whether two leaves have the same content. A source's file that is found to equal a
    /// blob is added to [`Plan::proven`].
    pub async fn same_leaf(&mut self, a: &Leaf, b: &Leaf) -> Result<bool> {
        let is_same = follow_one_entry(a, b)
            || same_leaf(self.index, a, b, self.merge_mode.is_strict()).await?;
        if let (Body::File(content), &Body::Follows(entry)) = (&a.body, &b.body)
            && is_same
            && self.merge_mode.is_strict()
        {
            self.plan.proven.extend(content.as_blob().map(|blob| (entry, blob)));
        }
        Ok(is_same)
    }

    /// Returns whether `now` still equals `ancestor`, so that replacing it loses nothing.
    pub async fn is_untouched(&mut self, ancestor: &Leaf, now: &Leaf) -> Result<bool> {
        if ancestor.meta.mode == now.meta.mode {
            return self.same_leaf(ancestor, now).await;
        }
        // Between workspaces another mode is someone's change. Otherwise it may be the source's
        // own.
        Ok(self.merge_mode != MergeMode::Workspace && follow_one_entry(ancestor, now))
    }

    /// Plans one incoming change. `ancestor` is not a directory, unless the incoming leaf is one
    /// too.
    async fn plan_change(&mut self, change: &Incoming, ancestor: Option<&Leaf>) -> Result<()> {
        let ours = self.plan.result(&change.path).cloned();
        let outcome = match (ancestor, &ours, &change.after) {
            (None, _, None) | (_, None, None) => Outcome::Ours,
            (None, None, Some(theirs)) => Outcome::New(theirs.clone()),
            (Some(ancestor), ours, Some(theirs)) if ancestor.is_dir() => match ours {
                Some(ours) if ours.is_dir() => {
                    with_mode(ours, merge_permissions(ancestor, ours, theirs))
                }
                _ => Outcome::Ours,
            },
            (Some(_), None, Some(theirs)) if theirs.is_dir() => Outcome::New(theirs.clone()),
            (_, Some(ours), theirs)
                if ours.is_dir() && theirs.as_ref().is_none_or(Leaf::is_dir) =>
            {
                Outcome::Ours
            }
            (Some(ancestor), ours, Some(theirs)) if ours.as_ref().is_none_or(Leaf::is_dir) => {
                match ours {
                    _ if self.is_untouched(ancestor, theirs).await? => Outcome::Ours,
                    None => Outcome::Conflict(ConflictKind::DeletedHere, None),
                    Some(_) => Outcome::Conflict(ConflictKind::FileAndDirectory, None),
                }
            }
            (ancestor, Some(ours), Some(theirs)) if !ours.is_dir() && !theirs.is_dir() => {
                self.merge(ancestor, ours, theirs, change).await?
            }
            (Some(ancestor), Some(ours), _) => {
                return self.replace_file(change, ancestor, ours).await;
            }
            _ => Outcome::Conflict(ConflictKind::FileAndDirectory, None),
        };
        self.add_outcome(change, outcome);
        Ok(())
    }

    /// Adds an outcome to the plan. Returns whether the path then holds a result, which includes a
    /// file with markers.
    fn add_outcome(&mut self, change: &Incoming, outcome: Outcome) -> bool {
        match outcome {
            Outcome::Ours => true,
            Outcome::New(leaf) => self.put(&change.path, leaf),
            Outcome::Conflict(kind, marked) => {
                let has_markers = marked.is_some();
                if marked.is_none_or(|leaf| self.put(&change.path, leaf)) {
                    self.add_conflict(change, kind);
                    if let Some(added) = self.plan.conflicts.last_mut() {
                        added.has_markers = has_markers;
                    }
                    return has_markers;
                }
                false
            }
        }
    }

    /// Plans a file that the other side deleted, or replaced with a directory.
    async fn replace_file(
        &mut self,
        change: &Incoming,
        ancestor: &Leaf,
        ours: &Leaf,
    ) -> Result<()> {
        let is_lost_anyway = self.merge_mode.is_from_source() && follow_one_entry(ancestor, ours);
        if change.has_stale_base {
            self.add_conflict(change, ConflictKind::StaleRead);
        } else if (!change.is_moved || is_lost_anyway) && self.is_untouched(ancestor, ours).await? {
            match &change.after {
                Some(dir) => _ = self.put(&change.path, dir.clone()),
                None => _ = self.plan.edits.insert(change.path.clone(), None),
            }
        } else if change.after.is_some() {
            self.add_conflict(change, ConflictKind::FileAndDirectory);
        } else {
            self.add_conflict(change, ConflictKind::DeletedThere);
        }
        Ok(())
    }

    /// Plans a directory that the other side deleted, or replaced with a file. Its entries are
    /// planned already.
    async fn plan_dir_removal(&mut self, change: &Incoming) -> Result<()> {
        let plan = &self.plan;
        let path = &change.path;
        if self.is_closed(path) {
            return Ok(());
        }
        if !plan.result(path).is_some_and(Leaf::is_dir) {
            return self.plan_change(change, None).await;
        }
        let mut inside = plan.ours.range(path.below()).map(|entry| entry.0);
        let is_full = inside.any(|path| plan.result(path).is_some())
            || plan.edits.range(path.below()).any(|(_, new)| new.is_some());
        match (is_full, &change.after) {
            (false, after) => _ = self.plan.edits.insert(path.clone(), after.clone()),
            (true, Some(_)) => self.add_conflict(change, ConflictKind::FileAndDirectory),
            (true, None) => self.plan.kept.push(path.clone()),
        }
        Ok(())
    }

    /// Plans a file that the other side moved, and may have changed too.
    async fn plan_move(&mut self, from: &Incoming, to: &Incoming) -> Result<()> {
        let (Some(ancestor), Some(theirs)) = (&from.before, &to.after) else { return Ok(()) };
        let has_stale_base = from.has_stale_base && !self.same_leaf(ancestor, theirs).await?;
        let to = &Incoming { origin: from.path.clone(), has_stale_base, ..to.clone() };
        let taken = self.plan.result(&to.path).cloned();
        let Some(ours) = self.plan.result(&from.path).filter(|it| !it.is_dir()).cloned() else {
            if taken.is_some() {
                return self.plan_change(to, Some(ancestor)).await;
            }
            self.add_conflict(to, ConflictKind::DeletedHere);
            return Ok(());
        };
        let outcome = match self.merge(Some(ancestor), &ours, theirs, to).await? {
            _ if from.is_moved => Outcome::Conflict(ConflictKind::BothMoved, None),
            Outcome::Ours => Outcome::New(ours),
            Outcome::New(leaf) => Outcome::New(Leaf { ino: ours.ino, ..leaf }),
            planned => planned,
        };
        let outcome = match (outcome, &taken) {
            (outcome, None) => outcome,
            (Outcome::New(leaf), Some(taken)) if self.same_leaf(&leaf, taken).await? => {
                Outcome::Ours
            }
            _ => Outcome::Conflict(ConflictKind::BothAdded, None),
        };
        if self.add_outcome(to, outcome) {
            self.plan.edits.insert(from.path.clone(), None);
        }
        Ok(())
    }

    /// Merges three leaves, none of which is a directory.
    async fn merge(
        &mut self,
        ancestor: Option<&Leaf>,
        ours: &Leaf,
        theirs: &Leaf,
        change: &Incoming,
    ) -> Result<Outcome> {
        let is_one_kind =
            |other: &Leaf| other.kind() == ours.kind() && other.kind() == theirs.kind();
        let mode =
            ancestor.filter(|it| is_one_kind(it)).map(|it| merge_permissions(it, ours, theirs));
        let with_their_content =
            |otherwise: &Leaf| theirs.clone().with_mode(mode.unwrap_or(otherwise.meta.mode));
        let keep = with_mode(ours, mode.unwrap_or(ours.meta.mode));
        if !change.has_stale_base
            && let Some(ancestor) = ancestor
        {
            if follow_one_entry(ancestor, theirs) {
                return Ok(keep);
            }
            if self.same_leaf(ancestor, ours).await? {
                let is_chmod =
                    !self.merge_mode.is_from_source() && self.same_leaf(ancestor, theirs).await?;
                return Ok(if is_chmod { keep } else { Outcome::New(with_their_content(theirs)) });
            }
        }
        let is_runnable = |leaf: &Leaf| leaf.meta.mode & 0o100 != 0;
        if self.same_leaf(theirs, ours).await?
            && (mode.is_some() || is_runnable(ours) == is_runnable(theirs))
        {
            return Ok(if self.merge_mode.is_from_source() {
                Outcome::New(with_their_content(ours))
            } else {
                keep
            });
        }
        let kind = match ancestor {
            _ if change.has_stale_base => {
                return Ok(Outcome::Conflict(ConflictKind::StaleRead, None));
            }
            Some(ancestor) if self.same_leaf(ancestor, theirs).await? => return Ok(keep),
            Some(_) => ConflictKind::BothChanged,
            None => ConflictKind::BothAdded,
        };
        if !self.merge_mode.merges_lines() {
            return Ok(Outcome::Conflict(kind, None));
        }
        let mut lines =
            merge_lines(self.index, ancestor, ours, theirs, markers::USUAL_LENGTH).await?;
        if let Some(ancestor) = ancestor
            && !matches!(lines, Some(Ok(_)))
            && let Some(bytes) =
                merge_whole_files(self.context, &change.path, [ancestor, ours, theirs]).await?
        {
            lines = Some(Ok(bytes.into()));
        }
        let (text, is_clean) = match lines {
            Some(Ok(text)) if ancestor.is_some() => (text, true),
            Some(Err(text)) if self.merge_mode.writes_markers() => (text, false),
            _ => return Ok(Outcome::Conflict(kind, None)),
        };
        let leaf = ours.with_bytes(self.index, &text, &mut self.plan.blobs)?;
        let leaf = leaf.with_mode(mode.unwrap_or(ours.meta.mode));
        if self.same_leaf(&leaf, ours).await? {
            return Ok(keep);
        }
        if is_clean {
            self.plan.merged.push(change.path.clone());
        }
        Ok(if is_clean { Outcome::New(leaf) } else { Outcome::Conflict(kind, Some(leaf)) })
    }
}

fn with_mode(ours: &Leaf, mode: u32) -> Outcome {
    if mode == ours.meta.mode {
        Outcome::Ours
    } else {
        Outcome::New(ours.clone().without_entries().with_mode(mode))
    }
}
