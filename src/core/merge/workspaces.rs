//! Merging another workspace into this one.

use std::{collections::HashSet, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Database, Incoming, Round, import::Importer, same};
use crate::{
    Changes, Conflict, Error, ErrorKind, Result, Scope, Workspace, WorkspacePath,
    delta::{Delta, Filter},
    index::{Index, Want},
    review::Selection,
    sqlite,
    tree::{Side, State, View},
};

/// What a merge did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Merged {
    /// What it changed, and how many of the other's changes it left out.
    pub changes: Changes,
    /// The files that it merged by their lines.
    pub merged: Vec<WorkspacePath>,
    /// What it could not merge. They stay until [`Workspace::resolve`].
    pub conflicts: Vec<Conflict>,
    /// How many paths it left out because the other has them from its sources, by a refresh or
    /// an apply. A refresh brings them here too.
    pub from_sources: u64,
    /// Whether it did nothing, because `conflicts` from before were in its way.
    pub is_blocked: bool,
}

/// What `theirs` did at a path since `ancestor`.
async fn incoming(ancestor: View<'_>, theirs: &State, delta: &Delta) -> Result<Incoming> {
    let (live, base) = (theirs.live(), theirs.view(Side::Base));
    let mut one = delta.incoming([ancestor, live]).await?;
    let began = base.leaf_at(&delta.path).await?.filter(|leaf| !leaf.is_dir());
    one.is_unsafe = began.as_ref().is_some_and(|leaf| theirs.tree.unsafe_bases.contains(&leaf.ino));
    let Some(before) = &one.before else { return Ok(one) };
    // A file that follows its source may have moved on from what their change began with.
    if ancestor.followed(before.ino)?.is_some_and(|found| found.is_following())
        && let Some(began) = began.filter(|leaf| leaf.entry().is_none())
    {
        one.before = Some(began);
    }
    let entry = one.before.as_ref().and_then(|leaf| leaf.entry());
    if let Some(after) = one.after.as_ref().filter(|after| after.entry() != entry) {
        one.after = Some(after.fixed(&theirs.index, Want::All).await?);
    }
    Ok(one)
}

async fn agree(index: &Index, [a, b]: [View<'_>; 2], path: &WorkspacePath) -> Result<bool> {
    Ok(match (a.leaf_at(path).await?, b.leaf_at(path).await?) {
        (Some(a), Some(b)) => a.meta.mode == b.meta.mode && same(index, &a, &b, false).await?,
        (a, b) => a.is_none() && b.is_none(),
    })
}

/// Whether `theirs` differs from `ancestor` at `path` only because its base has moved. As a change
/// of ours, an apply would force that on a source which may have moved on again.
async fn is_from_source(ancestor: &State, theirs: &State, path: &WorkspacePath) -> Result<bool> {
    let (index, base) = (&*theirs.index, theirs.view(Side::Base));
    Ok(!agree(index, [ancestor.view(Side::Base), base], path).await?
        && agree(index, [base, theirs.live()], path).await?)
}

/// The selected paths that are [from a source](is_from_source), without the files of a database
/// that `theirs` has written to since.
async fn paths_from_source(
    ancestor: &State,
    theirs: &State,
    selection: &Selection,
) -> Result<HashSet<WorkspacePath>> {
    let mut found = HashSet::new();
    let mut own = Vec::new();
    for (delta, _) in &selection.entries {
        if is_from_source(ancestor, theirs, &delta.path).await? {
            found.insert(delta.path.clone());
        } else {
            own.push(delta.path.clone());
        }
    }
    if !found.is_empty() {
        for path in sqlite::files_around(&[ancestor.live(), theirs.live()], own).await? {
            found.remove(&path);
        }
    }
    Ok(found)
}

/// The files that `theirs` has not changed, of the databases in which it changed others.
async fn rest_of_databases(theirs: &State, incoming: &[Incoming]) -> Result<Vec<Incoming>> {
    let views = [theirs.view(Side::Base), theirs.live()];
    let mut rest = Vec::new();
    for mut database in Database::candidates(&theirs.index, incoming) {
        if sqlite::find(&views, &database.files[sqlite::MAIN].origin).await?.is_some() {
            database.complete(views[0]).await?;
            database.note_unsafe_bases(theirs);
            rest.extend(
                database.unchanged_files().filter(|it| it.after.is_some()).map(|it| it.clone()),
            );
        }
    }
    Ok(rest)
}

/// Whether the other side has pinned an unchanged file that follows its source in `ancestor`. Only
/// the pinned version goes with the other side's log.
async fn is_pinned_since(ancestor: Option<&State>, unchanged: &Incoming) -> Result<bool> {
    let Some(view) = ancestor.map(State::live) else { return Ok(false) };
    let Some(old) = view.leaf_at(&unchanged.origin).await? else { return Ok(false) };
    let is_pinned = unchanged.after.as_ref().is_some_and(|leaf| leaf.entry().is_none());
    Ok(is_pinned && view.followed(old.ino)?.is_some_and(|found| found.is_following()))
}

/// The changes of `theirs` to ignored paths that `ours` lacks or has not changed. An earlier merge
/// may have left them out.
async fn ignored_earlier(
    ours: &State,
    theirs: &State,
    known: &[Incoming],
) -> Result<Vec<Incoming>> {
    let (views, filter) = ([theirs.view(Side::Base), theirs.live()], Filter::default());
    let mut seen: HashSet<_> = known.iter().map(|one| one.path.clone()).collect();
    let reviewable = Selection::new(theirs, views, &filter, Scope::Reviewable).await?.entries;
    seen.extend(reviewable.into_iter().map(|(delta, _)| delta.path));
    let mut all = Vec::new();
    for (delta, _) in Selection::new(theirs, views, &filter, Scope::WithIgnored).await?.entries {
        if seen.contains(&delta.path) {
            continue;
        }
        let is_new = ours.live().leaf_at(&delta.path).await?.is_none();
        let own = [ours.view(Side::Base), ours.live()];
        if is_new || agree(&ours.index, own, &delta.path).await? {
            all.push(delta.incoming(views).await?);
        }
    }
    Ok(all)
}

/// Every change that `theirs` made since `ancestor`, or with none since its own base, and what
/// was left out.
async fn their_changes(
    ancestor: Option<&State>,
    theirs: &State,
    scope: Scope,
) -> Result<(Vec<Incoming>, Merged)> {
    let (base, mut parts) = (theirs.view(Side::Base), Vec::new());
    match ancestor {
        None => parts.push((base, Filter::default())),
        Some(ancestor) => {
            // To map or unmap a source changes no file, least of all deletes one.
            let (old, new) = (&ancestor.tree.mappings, &theirs.tree.mappings);
            let remapped = old.keys().chain(new.keys()).filter(|at| old.get(*at) != new.get(*at));
            let remapped: Vec<_> = remapped.cloned().collect();
            parts.extend((!remapped.is_empty()).then(|| (base, Filter::within(&remapped))));
            parts.push((ancestor.live(), Filter::except(&remapped)));
        }
    }
    let (mut all, mut left_out) = (Vec::new(), Merged::default());
    for (before, filter) in parts {
        let selection = Selection::new(theirs, [before, theirs.live()], &filter, scope).await?;
        left_out.changes.ignored += selection.ignored;
        left_out.changes.in_git += selection.in_git;
        let mut from_sources = HashSet::new();
        if let Some(ancestor) = ancestor {
            from_sources = paths_from_source(ancestor, theirs, &selection).await?;
        }
        for (delta, change) in &selection.entries {
            if from_sources.contains(&delta.path) {
                left_out.from_sources += u64::from(change.is_some());
                continue;
            }
            let mut one = incoming(before, theirs, delta).await.map_err(|e| e.at(&delta.path))?;
            // Markers for a conflict with a source are no part of either workspace's work.
            if let Some(own) = theirs.file_before_markers(&delta.path).await? {
                one.after = Some(own);
            }
            if let Some(ancestor) = ancestor
                && let Some(own) = ancestor.file_before_markers(&delta.path).await?
            {
                one.before = Some(own);
            }
            all.push(one);
        }
    }
    Ok((all, left_out))
}

impl Workspace {
    /// Brings in what `other` changed since the last state that both have, as one step.
    ///
    /// Files that both changed are merged by their lines. Lines that conflict are written between
    /// markers; at any other conflict this workspace's side stays in place. `other` is only read.
    pub async fn merge(&self, other: &Self, scope: Scope) -> Result<Merged> {
        let is_related = Arc::ptr_eq(&self.0.keeper, &other.0.keeper);
        if is_related && other.0.id == self.0.id && other.0.past.is_none() {
            return Err(Error::new(ErrorKind::Invalid, "a workspace cannot be merged into itself"));
        }
        let name = other.name().unwrap_or("the other workspace".into());
        let _command = self.command(format!("merge {name}")).await?;
        other.flush_all().await?;
        let guard = self.storage().epoch.enter();
        let _other_guard = other.storage().epoch.enter();
        let (theirs, point) = {
            other.state()?;
            let present = other.0.state.upgradable_read();
            (present.clone(), other.point(&present)?)
        };
        for (path, dispute) in &theirs.tree.disputes {
            if theirs.needs_editing(dispute).await? {
                let message =
                    format!("{name} has conflict markers in this file; resolve that first");
                return Err(Error::new(ErrorKind::Invalid, message).at(path));
            }
        }
        let ours = self.state()?;
        let ancestor = self.common_ancestor(&ours, (other.0.id, &point, &theirs));
        let ancestor = match ancestor.filter(|_| is_related) {
            Some(moment) => Some(self.recall(&moment, &guard).await?),
            None => None,
        };
        let ancestor = ancestor.as_deref().filter(|state| state.index.id == theirs.index.id);
        let (mut incoming, left_out) = their_changes(ancestor, &theirs, scope).await?;
        if scope != Scope::Reviewable && ours.tree.lineage.contains_key(&other.0.id) && is_related {
            let more = ignored_earlier(&ours, &theirs, &incoming).await?;
            incoming.extend(more);
        }
        for one in rest_of_databases(&theirs, &incoming).await? {
            let is_related = Arc::ptr_eq(&theirs.index, &ours.index);
            if !is_related || is_pinned_since(ancestor, &one).await? {
                incoming.push(one);
            }
        }
        let mut importer = Importer::new(&theirs.index, &ours.index);
        for one in &mut incoming {
            one.before =
                importer.leaf(one.before.take(), false).await.map_err(|e| e.at(&one.path))?;
            one.after = importer.leaf(one.after.take(), true).await.map_err(|e| e.at(&one.path))?;
        }
        let before = ancestor.map_or(theirs.view(Side::Base), State::live);
        let point = (is_related && other.0.id != self.0.id).then_some((other.0.id, point));
        let round = Round { name, before, point, blobs: importer.blobs, finish: None };
        let merged = self.merge_rounds(&round, incoming, &guard).await?;
        let changes = Changes { changes: merged.changes.changes, ..left_out.changes };
        Ok(Merged { from_sources: left_out.from_sources, changes, ..merged })
    }
}
