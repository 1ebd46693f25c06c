//! Merging another workspace into this one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    MergeSession, Renumbering,
    published::PublishedAncestor,
    their_side::{ignored_earlier, is_pinned_since, rest_of_databases, their_changes},
    translate::LeafTranslator,
};
use crate::{
    Ancestry, ChangeSet, Changes, CommitRef, Conflict, Error, ErrorKind, Pick, Result, Scope,
    Source, Workspace, WorkspacePath, boxed,
    change_set::{filter_for, keep_picked},
    delta::Filter,
    published_state::{PublishedState, tree_of},
    review::check_filters,
    storage::{ChainId, Guard},
    tree::{Side, State, StateRef, View},
};

/// What [`Workspace::merge_with`] brings in. The default is every change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MergeOptions {
    /// Which changes count.
    pub scope: Scope,
    /// Limits the merge to what is at or under one of these, unless there is none. Naming one end
    /// of a rename brings the whole rename.
    pub paths: Vec<WorkspacePath>,
    /// Limits the merge to these hunks and files of [`Workspace::incoming_change_set`], in place of
    /// `paths`.
    pub picks: Option<Vec<Pick>>,
    /// Whether the other workspace's changes are measured against its own base, as in its
    /// [`Workspace::change_set`], and not against the common ancestor.
    pub is_from_base: bool,
}

impl MergeOptions {
    /// Returns whether the merge brings all that the other workspace did. Only then may its state
    /// become the common ancestor of later merges.
    fn is_complete(&self) -> bool {
        self.paths.is_empty() && self.picks.is_none() && !self.is_from_base
    }
}

/// Where the other side of a merge is from.
enum TheirOrigin {
    /// Our store. It is this state of the workspace with this id.
    Related(ChainId, StateRef),
    /// A remote. Its states are built over our index.
    Published(CommitRef),
    /// Another store.
    Unrelated,
}

/// The states that a merge reads.
struct MergeStates {
    ours: Arc<State>,
    theirs: Arc<State>,
    /// What the workspace remembers of `theirs` after a complete merge.
    origin: TheirOrigin,
    ancestor: Option<Arc<State>>,
    /// The published workspace that `ancestor` is or builds on. If there is one, or if `theirs` is
    /// published, the same node may have another number on each side.
    earlier: Option<Arc<dyn Source>>,
    /// The guards for our store and for theirs.
    guards: [Guard; 2],
}

impl MergeStates {
    /// Returns the two views between which their changes lie.
    fn views(&self) -> [View<'_>; 2] {
        let base = self.theirs.view(Side::Base);
        [self.ancestor.as_deref().map_or(base, State::live), self.theirs.live()]
    }

    async fn filter(&self, options: &MergeOptions) -> Result<Filter> {
        if let Some(picks) = &options.picks {
            return filter_for(picks, self.views()).await;
        }
        check_filters(self.views(), &options.paths).await?;
        let filter = Filter::within(&options.paths).with_whole_databases(self.views()).await?;
        filter.with_both_ends_of_moves(self.views()).await
    }
}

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
    pub async fn merge(&self, other: &Self, scope: Scope) -> Result<Merged> {
        self.merge_with(other, &MergeOptions { scope, ..MergeOptions::default() }).await
    }

    /// Returns the changes of `other` that [`Self::merge_with`] would bring with these options.
    #[boxed]
    pub async fn incoming_change_set(
        &self,
        other: &Self,
        options: &MergeOptions,
    ) -> Result<ChangeSet> {
        let states = self.merge_states(other, options).await?;
        let MergeStates { theirs, ancestor, guards, .. } = &states;
        let filter = states.filter(options).await?;
        let (incoming, found) =
            their_changes(ancestor.as_deref(), theirs, (&filter, options.scope)).await?;
        let retained = [theirs].into_iter().chain(ancestor);
        let (owner, guard) = match states.origin {
            TheirOrigin::Published(_) => (self, &guards[0]),
            _ => (other, &guards[1]),
        };
        let retained = retained.map(|state| owner.retain(state, None, guard)).collect();
        ChangeSet::new(theirs, theirs, states.views(), (found.changes, &incoming), retained).await
    }

    async fn merge_states(&self, other: &Self, options: &MergeOptions) -> Result<MergeStates> {
        if let Some(source) = &other.0.published {
            return self.published_merge_states(source, options).await;
        }
        let is_related = Arc::ptr_eq(&self.0.store, &other.0.store);
        if is_related && other.0.id == self.0.id && other.0.past.is_none() {
            return Err(Error::new(ErrorKind::Invalid, "a workspace cannot be merged into itself"));
        }
        other.flush_all().await?;
        let guards = [self, other].map(|workspace| workspace.storage().epoch.enter());
        let (theirs, merge_base) = {
            other.state()?;
            let present = other.0.state.upgradable_read();
            (present.clone(), other.merge_base(&present)?)
        };
        let ours = self.state()?;
        if !is_related {
            let origin = TheirOrigin::Unrelated;
            return Ok(MergeStates { ours, theirs, origin, ancestor: None, earlier: None, guards });
        }
        let mut ancestor = None;
        let mut known = Ancestry::default();
        if !options.is_from_base
            && let Some((id, found)) =
                self.common_ancestor(&ours, (other.0.id, &merge_base, &theirs))
        {
            let state = self.load_state(&found, &guards[0]).await?;
            if state.index.id == theirs.index.id {
                // After a refresh to another commit, the earlier states say little about the files.
                let root = |state: &State| state.published_root().map(|root| root.ino);
                if root(&state) == root(&theirs) {
                    known = state.ancestry(id, found.order);
                }
                ancestor = Some(state);
            }
        }
        let their_root = theirs.published_root().filter(|_| theirs.index.id != ours.index.id);
        let mut earlier = their_root.map(|root| theirs.index.shared_source(&root)).transpose()?;
        if !options.is_from_base {
            let our_side = (&*ours, &ours.ancestry(self.0.id, u64::MAX));
            let their_side = (&*theirs, &theirs.ancestry(other.0.id, merge_base.order));
            if let Some(found) = PublishedAncestor::of_local(our_side, their_side, &known).await? {
                (earlier, ancestor) = (Some(found.source), Some(found.state));
            }
        }
        let origin = TheirOrigin::Related(other.0.id, merge_base);
        Ok(MergeStates { ours, theirs, origin, ancestor, earlier, guards })
    }

    async fn published_merge_states(
        &self,
        source: &Arc<dyn Source>,
        options: &MergeOptions,
    ) -> Result<MergeStates> {
        let guards = [(); 2].map(|()| self.storage().epoch.enter());
        let ours = self.state()?;
        let tree = tree_of(&**source)?;
        let theirs = PublishedState::new(&ours.index, source.clone()).await?;
        let mut found = None;
        if !options.is_from_base {
            let ancestry = ours.ancestry(self.0.id, u64::MAX);
            found = PublishedAncestor::of_published((&ours, &ancestry), &theirs).await?;
        }
        let (earlier, ancestor) = found.map(|it| (it.source, it.state)).unzip();
        let origin = TheirOrigin::Published(tree.commit().this);
        Ok(MergeStates { ours, theirs: theirs.state, origin, ancestor, earlier, guards })
    }

    /// Like [`Self::merge`], for some paths or hunks. A later merge still brings the rest.
    #[boxed]
    pub async fn merge_with(&self, other: &Self, options: &MergeOptions) -> Result<Merged> {
        let label = other.0.published.as_ref().map(|source| source.label());
        let name = other.name().or(label).unwrap_or("the other workspace".into());
        let _operation = self.begin_operation(format!("merge {name}")).await?;
        let states = self.merge_states(other, options).await?;
        let MergeStates { ours, theirs, origin, ancestor, earlier, guards } = &states;
        let ancestor = ancestor.as_deref();
        let filter = states.filter(options).await?;
        for (path, stored) in &theirs.tree.stored_conflicts {
            if filter.wants(path) && theirs.needs_editing(stored).await? {
                let message =
                    format!("{name} has conflict markers in this file; resolve that first");
                return Err(Error::new(ErrorKind::Invalid, message).at(path));
            }
        }
        let wanted = (&filter, options.scope);
        let (mut incoming, left_out) = their_changes(ancestor, theirs, wanted).await?;
        // A fork has no folder that would supply what is left out, and so does not contain it.
        let contains_theirs = options.is_complete()
            && (left_out.from_sources == 0 || ours.published_root().is_none());
        let (is_related, was_merged) = match origin {
            TheirOrigin::Related(id, _) => (true, ours.tree.lineage.contains_key(id)),
            TheirOrigin::Published(commit) => (true, self.contains_line(commit.line)?),
            TheirOrigin::Unrelated => (false, false),
        };
        let may_want_ignored = options.scope != Scope::Reviewable || !options.paths.is_empty();
        let mut blobs = Vec::new();
        if let Some(picks) = &options.picks {
            let changes = &left_out.changes.changes;
            let picked = keep_picked(states.views(), changes, &mut incoming, picks).await?;
            // The translator copies what is in another store.
            blobs = if is_related { picked.blobs } else { Vec::new() };
        } else if may_want_ignored && was_merged {
            let more = ignored_earlier(ours, theirs, &incoming, wanted).await?;
            incoming.extend(more);
        }
        for change in rest_of_databases(theirs, &incoming).await? {
            let is_related = Arc::ptr_eq(&theirs.index, &ours.index);
            if !is_related || is_pinned_since(ancestor, &change).await? {
                incoming.push(change);
            }
        }
        let [before, _] = states.views();
        let mut session = MergeSession::new(name, before);
        let mut translator = LeafTranslator::new(&theirs.index, &ours.index);
        let is_published = matches!(origin, TheirOrigin::Published(_));
        // The fork of a published workspace may have the nodes of the one that published it.
        let is_across =
            is_related && theirs.index.id != ours.index.id && ours.published_root().is_some();
        if is_published || is_across || earlier.is_some() {
            let keeps_numbers = !is_published && theirs.index.id == ours.index.id;
            let earlier = earlier.as_ref();
            let renumbering = Renumbering {
                ours,
                ancestor: before,
                theirs: theirs.live(),
                earlier,
                keeps_numbers,
            };
            session.counterparts = renumbering.run(&mut incoming).await?;
            translator.keep_numbers(session.counterparts.values().copied());
        }
        for change in &mut incoming {
            change.before = translator
                .leaf(change.before.take(), false)
                .await
                .map_err(|e| e.at(&change.path))?;
            change.after =
                translator.leaf(change.after.take(), true).await.map_err(|e| e.at(&change.path))?;
        }
        match origin {
            TheirOrigin::Related(id, state_ref) if *id != self.0.id && options.is_complete() => {
                session.merge_base = Some((*id, state_ref.clone()));
                if theirs.index.id != ours.index.id && contains_theirs {
                    // The lineage leads only to the commits that our own family has published.
                    session.commit = theirs.ancestry(*id, state_ref.order).latest.first().copied();
                }
            }
            TheirOrigin::Published(commit) => {
                // What was merged must outlast its commit in the remote.
                for change in &mut incoming {
                    let Some(after) = change.after.take() else { continue };
                    let copied = translator.copy(after, true).await;
                    change.after = Some(copied.map_err(|error| error.at(&change.path))?);
                }
                session.commit = contains_theirs.then_some(*commit);
            }
            _ => {}
        }
        blobs.extend(translator.blobs);
        session.blobs = blobs;
        let merged = self.merge_incoming(&session, incoming, &guards[0]).await?;
        let changes = Changes { changes: merged.changes.changes, ..left_out.changes };
        Ok(Merged { from_sources: left_out.from_sources, changes, ..merged })
    }
}
