//! Merging another workspace into this one.

use std::{collections::HashSet, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Database, Incoming, MergeSession, same_leaf, translate::LeafTranslator};
use crate::{
    Changes, Conflict, Error, ErrorKind, Result, Scope, Workspace, WorkspacePath, boxed,
    delta::{Delta, Filter},
    index::{Index, PinLevel},
    review::Selection,
    sqlite,
    tree::{Side, State, View},
};

/// What a merge did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Merged {
    /// What the merge changed, and how many of the other workspace's changes it left out.
    pub changes: Changes,
    /// The files that it merged by their lines.
    pub merged: Vec<WorkspacePath>,
    /// What it could not merge. These stay until [`Workspace::resolve`].
    pub conflicts: Vec<Conflict>,
    /// How many paths it left out because the other has them from its sources, by a refresh or
    /// an apply. A refresh brings them here too.
    pub from_sources: u64,
    /// Whether it did nothing, because the earlier conflicts in `conflicts` were in its way.
    pub is_blocked: bool,
}

/// Returns what `theirs` did at a path since `ancestor`.
async fn incoming(ancestor: View<'_>, theirs: &State, delta: &Delta) -> Result<Incoming> {
    let live = theirs.live();
    let base = theirs.view(Side::Base);
    let mut change = delta.incoming([ancestor, live]).await?;
    let began = base.leaf_at(&delta.path).await?.filter(|leaf| !leaf.is_dir());
    change.has_stale_base =
        began.as_ref().is_some_and(|leaf| theirs.tree.stale_bases.contains(&leaf.ino));
    let Some(before) = &change.before else { return Ok(change) };
    // A file that follows its source may have changed there since their change began.
    if ancestor.followed(before.ino)?.is_some_and(|found| found.is_following())
        && let Some(began) = began.filter(|leaf| leaf.entry().is_none())
    {
        change.before = Some(began);
    }
    let entry = change.before.as_ref().and_then(|leaf| leaf.entry());
    if let Some(after) = change.after.as_ref().filter(|after| after.entry() != entry) {
        change.after = Some(after.pinned(&theirs.index, PinLevel::All).await?);
    }
    Ok(change)
}

/// Returns whether two views have the same mode and content at `path`, or both have nothing.
async fn agree(index: &Index, [a, b]: [View<'_>; 2], path: &WorkspacePath) -> Result<bool> {
    Ok(match (a.leaf_at(path).await?, b.leaf_at(path).await?) {
        (Some(a), Some(b)) => a.meta.mode == b.meta.mode && same_leaf(index, &a, &b, false).await?,
        (a, b) => a.is_none() && b.is_none(),
    })
}

/// Returns whether `theirs` differs from `ancestor` at `path` only because its base has moved. If
/// that became a change of ours, an apply would force it on a source that may have changed again.
async fn is_from_source(ancestor: &State, theirs: &State, path: &WorkspacePath) -> Result<bool> {
    let index = &*theirs.index;
    let base = theirs.view(Side::Base);
    Ok(!agree(index, [ancestor.view(Side::Base), base], path).await?
        && agree(index, [base, theirs.live()], path).await?)
}

/// Returns the selected paths that are [from a source](is_from_source), without the files of a
/// database that `theirs` has written to since.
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

/// Returns the files that `theirs` has not changed, of the databases in which it changed others.
async fn rest_of_databases(theirs: &State, incoming: &[Incoming]) -> Result<Vec<Incoming>> {
    let views = [theirs.view(Side::Base), theirs.live()];
    let mut rest = Vec::new();
    for mut database in Database::candidates(&theirs.index, incoming) {
        if sqlite::find(&views, &database.files[sqlite::MAIN].origin).await?.is_some() {
            database.complete(views[0]).await?;
            database.note_stale_bases(theirs);
            rest.extend(
                database.unchanged_files().filter(|it| it.after.is_some()).map(|it| it.clone()),
            );
        }
    }
    Ok(rest)
}

/// Returns whether the other side has pinned an unchanged file that follows its source in
/// `ancestor`. Only the pinned version goes with the other side's log.
async fn is_pinned_since(ancestor: Option<&State>, unchanged: &Incoming) -> Result<bool> {
    let Some(view) = ancestor.map(State::live) else { return Ok(false) };
    let Some(old) = view.leaf_at(&unchanged.origin).await? else { return Ok(false) };
    let is_pinned = unchanged.after.as_ref().is_some_and(|leaf| leaf.entry().is_none());
    Ok(is_pinned && view.followed(old.ino)?.is_some_and(|found| found.is_following()))
}

/// Returns the changes of `theirs` to ignored paths that `ours` lacks or has not changed. An
/// earlier merge may have left them out.
async fn ignored_earlier(
    ours: &State,
    theirs: &State,
    known: &[Incoming],
) -> Result<Vec<Incoming>> {
    let views = [theirs.view(Side::Base), theirs.live()];
    let filter = Filter::default();
    let mut seen: HashSet<_> = known.iter().map(|change| change.path.clone()).collect();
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

/// Returns every change that `theirs` made since `ancestor`, or with none since its own base, and
/// what was left out.
async fn their_changes(
    ancestor: Option<&State>,
    theirs: &State,
    scope: Scope,
) -> Result<(Vec<Incoming>, Merged)> {
    let base = theirs.view(Side::Base);
    let mut parts = Vec::new();
    match ancestor {
        None => parts.push((base, Filter::default())),
        Some(ancestor) => {
            // Mapping or unmapping a source is not a change, and must not delete any file.
            let old = &ancestor.tree.mappings;
            let new = &theirs.tree.mappings;
            let remapped = old.keys().chain(new.keys()).filter(|at| old.get(*at) != new.get(*at));
            let remapped: Vec<_> = remapped.cloned().collect();
            parts.extend((!remapped.is_empty()).then(|| (base, Filter::within(&remapped))));
            parts.push((ancestor.live(), Filter::except(&remapped)));
        }
    }
    let mut all = Vec::new();
    let mut left_out = Merged::default();
    for (before, filter) in parts {
        let selection = Selection::new(theirs, [before, theirs.live()], &filter, scope).await?;
        left_out.changes.ignored += selection.ignored;
        left_out.changes.in_git += selection.in_git;
        let mut from_sources = HashSet::new();
        if let Some(ancestor) = ancestor {
            from_sources = paths_from_source(ancestor, theirs, &selection).await?;
        }
        for (delta, shown) in &selection.entries {
            if from_sources.contains(&delta.path) {
                left_out.from_sources += u64::from(shown.is_some());
                continue;
            }
            let mut change =
                incoming(before, theirs, delta).await.map_err(|e| e.at(&delta.path))?;
            // Markers for a conflict with a source are not part of either workspace's work.
            if let Some(own) = theirs.file_before_markers(&delta.path).await? {
                change.after = Some(own);
            }
            if let Some(ancestor) = ancestor
                && let Some(own) = ancestor.file_before_markers(&delta.path).await?
            {
                change.before = Some(own);
            }
            all.push(change);
        }
    }
    Ok((all, left_out))
}

impl Workspace {
    /// Brings in what `other` changed since the last state that both have, as one step.
    ///
    /// Files that both changed are merged by their lines. Lines that conflict are written between
    /// markers; at any other conflict this workspace's side stays in place. `other` is only read.
    ///
    /// ```
    /// use sandfs_core::{Scope, Workspace};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> sandfs_core::Result<()> {
    /// let ours = Workspace::new();
    /// ours.write("list", "1\n2\n3\n").await?;
    /// let theirs = ours.fork().await?;
    /// ours.write("list", "one\n2\n3\n").await?;
    /// theirs.write("list", "1\n2\nthree\n").await?;
    ///
    /// assert!(ours.merge(&theirs, Scope::Reviewable).await?.conflicts.is_empty());
    /// assert_eq!(ours.read("list").await?, "one\n2\nthree\n");
    /// # Ok(())
    /// # }
    /// ```
    #[boxed]
    pub async fn merge(&self, other: &Self, scope: Scope) -> Result<Merged> {
        let is_related = Arc::ptr_eq(&self.0.store, &other.0.store);
        if is_related && other.0.id == self.0.id && other.0.past.is_none() {
            return Err(Error::new(ErrorKind::Invalid, "a workspace cannot be merged into itself"));
        }
        let name = other.name().unwrap_or("the other workspace".into());
        let _operation = self.begin_operation(format!("merge {name}")).await?;
        other.flush_all().await?;
        let guard = self.storage().epoch.enter();
        let _other_guard = other.storage().epoch.enter();
        let (theirs, merge_base) = {
            other.state()?;
            let present = other.0.state.upgradable_read();
            (present.clone(), other.merge_base(&present)?)
        };
        for (path, stored) in &theirs.tree.stored_conflicts {
            if theirs.needs_editing(stored).await? {
                let message =
                    format!("{name} has conflict markers in this file; resolve that first");
                return Err(Error::new(ErrorKind::Invalid, message).at(path));
            }
        }
        let ours = self.state()?;
        let ancestor = self.common_ancestor(&ours, (other.0.id, &merge_base, &theirs));
        let ancestor = match ancestor {
            Some(state_ref) if is_related => Some(self.load_state(&state_ref, &guard).await?),
            _ => None,
        };
        let ancestor = ancestor.as_deref().filter(|state| state.index.id == theirs.index.id);
        let (mut incoming, left_out) = their_changes(ancestor, &theirs, scope).await?;
        if scope != Scope::Reviewable && ours.tree.lineage.contains_key(&other.0.id) && is_related {
            let more = ignored_earlier(&ours, &theirs, &incoming).await?;
            incoming.extend(more);
        }
        for change in rest_of_databases(&theirs, &incoming).await? {
            let is_related = Arc::ptr_eq(&theirs.index, &ours.index);
            if !is_related || is_pinned_since(ancestor, &change).await? {
                incoming.push(change);
            }
        }
        let mut translator = LeafTranslator::new(&theirs.index, &ours.index);
        for change in &mut incoming {
            change.before = translator
                .leaf(change.before.take(), false)
                .await
                .map_err(|e| e.at(&change.path))?;
            change.after =
                translator.leaf(change.after.take(), true).await.map_err(|e| e.at(&change.path))?;
        }
        let before = ancestor.map_or(theirs.view(Side::Base), State::live);
        let merge_base =
            (is_related && other.0.id != self.0.id).then_some((other.0.id, merge_base));
        let session =
            MergeSession { name, before, merge_base, blobs: translator.blobs, finish: None };
        let merged = self.merge_incoming(&session, incoming, &guard).await?;
        let changes = Changes { changes: merged.changes.changes, ..left_out.changes };
        Ok(Merged { from_sources: left_out.from_sources, changes, ..merged })
    }
}
