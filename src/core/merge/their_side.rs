//! Uses a workspace as their side of a merge: finds what it changed since the common ancestor.

use std::collections::HashSet;

use super::{Database, Incoming, Merged, agree};
use crate::{
    Change, Result, Scope, WorkspacePath,
    delta::{Delta, Filter},
    index::PinLevel,
    review::Selection,
    sqlite,
    tree::{Side, State, View},
};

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
    if let Some(found) = ancestor.followed(before.ino)?.filter(|found| found.is_following())
        && let Some(began) = began.filter(|leaf| leaf.entry().is_none())
    {
        let has_own_mode = before.meta.mode != found.meta().mode;
        change.before = Some(if has_own_mode { began.with_mode(before.meta.mode) } else { began });
    }
    let entry = change.before.as_ref().and_then(|leaf| leaf.entry());
    if let Some(after) = change.after.as_ref().filter(|after| after.entry() != entry) {
        change.after = Some(after.pinned(&theirs.index, PinLevel::All).await?);
    }
    Ok(change)
}

/// Returns whether `theirs` differs from `ancestor` at `path` only because its base has moved. If
/// that became a change of ours, an apply would force it on a source that may have changed again.
async fn is_from_source(ancestor: &State, theirs: &State, path: &WorkspacePath) -> Result<bool> {
    let index = &*theirs.index;
    let base = theirs.view(Side::Base);
    Ok(!agree(index, [ancestor.view(Side::Base), base], path).await?
        && agree(index, [base, theirs.live()], path).await?)
}

/// Measures a change against their own base, if `ancestor` only has another version of its source
/// there. Otherwise what that version added would count as taken back.
async fn use_their_base(ancestor: &State, theirs: &State, change: &mut Incoming) -> Result<()> {
    let index = &*theirs.index;
    let [old_base, base] = [ancestor, theirs].map(|state| state.view(Side::Base));
    if change.before.as_ref().is_some_and(|leaf| !leaf.is_dir())
        && agree(index, [old_base, ancestor.live()], &change.origin).await?
        && !agree(index, [old_base, base], &change.origin).await?
    {
        change.before = base.leaf_at(&change.origin).await?.filter(|leaf| !leaf.is_dir());
    }
    Ok(())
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
pub(super) async fn rest_of_databases(
    theirs: &State,
    incoming: &[Incoming],
) -> Result<Vec<Incoming>> {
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
pub(super) async fn is_pinned_since(
    ancestor: Option<&State>,
    unchanged: &Incoming,
) -> Result<bool> {
    let Some(view) = ancestor.map(State::live) else { return Ok(false) };
    let Some(old) = view.leaf_at(&unchanged.origin).await? else { return Ok(false) };
    let is_pinned = unchanged.after.as_ref().is_some_and(|leaf| leaf.entry().is_none());
    Ok(is_pinned && view.followed(old.ino)?.is_some_and(|found| found.is_following()))
}

/// Returns the changes of `theirs` to ignored paths that `ours` lacks or has not changed. An
/// earlier merge may have left them out.
pub(super) async fn ignored_earlier(
    ours: &State,
    theirs: &State,
    known: &[Incoming],
    (wanted, scope): (&Filter, Scope),
) -> Result<Vec<Incoming>> {
    let views = [theirs.view(Side::Base), theirs.live()];
    let filter = Filter::default();
    let mut seen: HashSet<_> = known.iter().map(|change| change.path.clone()).collect();
    let reviewable = Selection::new(theirs, views, &filter, Scope::Reviewable).await?.entries;
    seen.extend(reviewable.into_iter().map(|(delta, _)| delta.path));
    let mut all = Vec::new();
    let scope = if scope == Scope::Everything { Scope::WithIgnored } else { scope };
    for (delta, _) in Selection::new(theirs, views, wanted, scope).await?.entries {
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

/// Returns the wanted changes that `theirs` made since `ancestor`, or with none since its own base.
/// The second result has the same changes as users see them, and what was left out.
pub(super) async fn their_changes(
    ancestor: Option<&State>,
    theirs: &State,
    (wanted, scope): (&Filter, Scope),
) -> Result<(Vec<Incoming>, Merged)> {
    let base = theirs.view(Side::Base);
    let mut parts = Vec::new();
    match ancestor {
        None => parts.push((base, wanted.clone())),
        Some(ancestor) => {
            // Mapping or unmapping a source is not a change, and must not delete any file.
            let old = &ancestor.tree.mappings;
            let new = &theirs.tree.mappings;
            let remapped = old.keys().chain(new.keys()).filter(|at| old.get(*at) != new.get(*at));
            let remapped: Vec<_> = remapped.cloned().collect();
            parts.extend(wanted.under(&remapped).map(|filter| (base, filter)));
            parts.push((ancestor.live(), wanted.clone().except(&remapped)));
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
            if let Some(ancestor) = ancestor {
                use_their_base(ancestor, theirs, &mut change).await?;
            }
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
            left_out.changes.changes.extend(shown.clone());
        }
    }
    left_out.changes.changes.sort_by(|a: &Change, b| a.path.cmp(&b.path));
    Ok((all, left_out))
}
