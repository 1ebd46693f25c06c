//! Moves the fork of a published workspace to another commit, and keeps its own work.
//!
//! What differs between the two commits is merged into the live layer. The base layer becomes the
//! new commit's base. No file is fetched unless both sides changed it.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
};

use crate::{
    CommitInfo, CommitRef, Error, ErrorKind, Kind, Pinning, Refreshed, Result, Source, Timestamp,
    Workspace, WorkspacePath, boxed,
    delta::{Filter, deltas},
    merge::{Incoming, MergeSession, Plan, Renumbering, agree, common_commit},
    path::is_in_git,
    published_state::{PublishedState, TreeEdits, tree_of},
    tree::{Edit, Mutation, State, View},
};

/// What [`Workspace::move_to_commit`] did.
#[derive(Default)]
pub struct MovedToCommit {
    /// What came in, and the conflicts.
    pub refreshed: Refreshed,
    /// The work trees whose `.git` stays as it is, because git was used there.
    pub kept_repositories: Vec<WorkspacePath>,
}

/// Returns whether a published workspace builds on the commit `old`.
fn is_later(source: &dyn Source, old: &CommitInfo) -> bool {
    let is_old_or_later = |it: &CommitRef| it.line == old.this.line && it.time >= old.this.time;
    source.published().is_some_and(|tree| tree.commit().latest().iter().any(is_old_or_later))
}

/// Returns the outermost `.git` that a path is in.
fn git_dir_of(path: &WorkspacePath) -> Option<WorkspacePath> {
    path.ancestors().take_while(is_in_git).last()
}

/// git rewrites its index even when it is only asked for the status.
fn is_git_index(path: &WorkspacePath) -> bool {
    is_in_git(path) && path.as_bytes().ends_with(b"/index")
}

/// Makes each `.git` come in whole or not at all, since its files cannot be merged one by one.
/// Returns the tops of the work trees that keep their own.
async fn choose_repositories(
    ancestor: View<'_>,
    ours: View<'_>,
    incoming: &mut Vec<Incoming>,
) -> Result<Vec<WorkspacePath>> {
    let mut is_used = BTreeMap::new();
    for change in incoming.iter_mut() {
        let Some(git_dir) = git_dir_of(&change.origin) else { continue };
        if let Entry::Vacant(unknown) = is_used.entry(git_dir) {
            let filter = Filter::within(std::slice::from_ref(unknown.key()));
            let own = deltas([ancestor, ours], &filter).await?;
            unknown.insert(own.iter().any(|delta| !is_git_index(&delta.path)));
        }
        if is_git_index(&change.origin) {
            change.before = ours.leaf_at(&change.origin).await?;
        }
    }
    is_used.retain(|_, is_used| *is_used);
    incoming.retain(|it| git_dir_of(&it.origin).is_none_or(|dir| !is_used.contains_key(&dir)));
    Ok(is_used.keys().filter_map(WorkspacePath::parent).collect())
}

/// Drops the changes to ignored paths that the workspace has changed too. Those never conflict.
async fn keep_own_ignored(
    ancestor: View<'_>,
    ours: &State,
    incoming: &mut Vec<Incoming>,
) -> Result<()> {
    let mut contested = Vec::new();
    for path in incoming.iter().map(|change| &change.origin).filter(|path| !is_in_git(path)) {
        if !agree(&ours.index, [ancestor, ours.live()], path).await? {
            contested.push(path.clone());
        }
    }
    let ignored = ours.ignored(contested).await?;
    incoming.retain(|change| ignored.binary_search(&change.origin).is_err());
    Ok(())
}

impl Workspace {
    /// Replaces the published workspace at the root with `source`, as one step.
    #[doc(hidden)]
    #[boxed]
    pub async fn move_to_commit(&self, source: Arc<dyn Source>) -> Result<MovedToCommit> {
        let _operation = self.begin_operation("refresh").await?;
        let (guard, ours) = self.guarded_state()?;
        let index = &ours.index;
        let not_forked = "it was not forked from a remote; merge the published workspace instead";
        let old_root =
            ours.published_root().ok_or_else(|| Error::new(ErrorKind::Invalid, not_forked))?;
        let old_source = index.shared_source(&old_root)?;
        let old = tree_of(&*old_source)?;
        let new = tree_of(&*source)?;
        if old.commit().this == new.commit().this && old_source.label() == source.label() {
            return Ok(MovedToCommit::default());
        }

        let mut covered = Vec::from_iter(ours.tree.mappings.keys().cloned());
        covered.retain(|at| !at.is_root());
        let theirs = PublishedState::new(index, source.clone()).await?;
        // A commit that was published from this very workspace brings nothing new.
        let is_own = self.published_commits()?.contains(&new.commit().this)
            && old.commit().this.time < new.commit().this.time;
        let start = if is_own { &source } else { &old_source };
        let started_from = theirs.ancestor(start.clone(), &|_, _| false).await?;
        let ancestry = ours.ancestry(self.0.id, u64::MAX);
        let common = common_commit(&*source, &ancestry, &new.commit().latest()).await?;
        let common = common.filter(|it| is_later(&**it, old.commit())).unwrap_or(start.clone());
        let ancestor = theirs.ancestor(common.clone(), &|_, _| false).await?;
        let views = [ancestor.live(), theirs.state.live()];

        // Merges bring neither `.git` nor what is ignored or left out, so the two sides last agreed
        // on those paths when the fork began.
        let mut incoming = Vec::new();
        let filter = Filter::default().except(&covered);
        for (before, takes_merged) in [(views[0], true), (started_from.live(), false)] {
            let found = deltas([before, views[1]], &filter).await?;
            let ignored = ours.ignored(found.iter().map(|it| it.path.clone()).collect()).await?;
            for delta in found {
                let is_dir = delta.after.or(delta.before).is_some_and(|it| it.kind == Kind::Dir);
                let is_merged = !is_in_git(&delta.path)
                    && ignored.binary_search(&delta.path).is_err()
                    && !tree_of(&*common)?.commit().leaves_out(&delta.path, is_dir);
                if is_merged == takes_merged {
                    incoming.push(delta.incoming([before, views[1]]).await?);
                }
            }
        }
        incoming.sort_by(|a, b| a.origin.cmp(&b.origin));
        keep_own_ignored(started_from.live(), &ours, &mut incoming).await?;
        let kept_repositories =
            choose_repositories(started_from.live(), ours.live(), &mut incoming).await?;
        let renumbering = Renumbering {
            ours: &ours,
            ancestor: views[0],
            theirs: views[1],
            earlier: None,
            keeps_numbers: false,
        };
        let counterparts = renumbering.run(&mut incoming).await?;
        if ours.tree.bytes.live > 0 {
            // What was built here is newer than an edit that was published earlier, and a build
            // must still see that edit.
            let now = Timestamp::now();
            incoming.iter_mut().flat_map(|it| &mut it.after).for_each(|it| it.meta.mtime = now);
        }

        let old_base = index.add_root(old.base(), Pinning::OnWrite).await?;
        let new_base = index.add_root(new.base(), Pinning::OnWrite).await?;
        let mut edits =
            TreeEdits::between(index, [&old_base, &new_base], true, &|_, _| false).await?;
        edits.spare(&covered);
        // The live layer keeps these paths too.
        edits.keep_existing(&|path, is_dir| new.commit().leaves_out(path, is_dir));
        let switch = |mutation: &mut Mutation<'_>, _: &Plan, _: &[Incoming]| {
            mutation.push(Edit::Mapping(WorkspacePath::root(), Some(theirs.root.ino)))?;
            mutation.edit_base(&edits, true)
        };
        let session = MergeSession {
            counterparts,
            rebase: Some(&switch),
            ..MergeSession::new(source.label(), views[0])
        };
        let merged = self.merge_incoming(&session, incoming, &guard).await?;
        if let Some(open) = merged.conflicts.first().filter(|_| merged.is_blocked) {
            let message = "it has a conflict; resolve that, and refresh again";
            return Err(Error::new(ErrorKind::Busy, message).at(&open.path));
        }
        self.describe_sources()?;

        let mut changes = merged.changes.changes;
        changes.retain(|change| !is_in_git(&change.path));
        let refreshed = Refreshed { changes, conflicts: merged.conflicts, dirs: Vec::new() };
        Ok(MovedToCommit { refreshed, kept_repositories })
    }
}
