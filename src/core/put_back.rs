//! Puts single paths back as they are in the base, or as they were in a snapshot.

use std::sync::Arc;

use crate::{
    Change, ChangeKind, Changes, Error, ErrorKind, Kind, Result, Scope, Workspace, WorkspacePath,
    boxed,
    delta::{Filter, deltas},
    merge::Incoming,
    probe::SourceProbe,
    refresh::RebaseCause,
    review::{Selection, check_filters},
    storage::Guard,
    tree::{Body, Edit, Leaf, Mutation, Side, State, StoredConflict, TreeResult, View},
};

/// What each path is to hold, sorted by path. `None` removes it.
type Edits = Vec<(WorkspacePath, Option<Leaf>)>;

/// The edits that put some paths back.
#[derive(Default)]
struct PutBack {
    live: Edits,
    base: Edits,
    /// The files whose change was based on an outdated read.
    stale: Vec<WorkspacePath>,
    conflicts: Vec<(WorkspacePath, Option<Arc<StoredConflict>>)>,
}

impl Mutation<'_> {
    fn put_back_layer(&mut self, side: Side, edits: &Edits) -> TreeResult<()> {
        self.side = side;
        // Removals come first, so that a node that moves back finds its number free.
        for (path, _) in edits.iter().rev().filter(|(_, leaf)| leaf.is_none()) {
            let view = self.view();
            let Some(ino) = view.at(path)? else { continue };
            // A directory stays for the entries that were left out, such as ignored files.
            if view.attr(ino)?.kind != Kind::Dir || view.dir(ino)?.is_empty() {
                self.remove_tree(path)?;
            }
        }
        for (path, leaf) in edits.iter().filter_map(|(path, leaf)| Some((path, leaf.as_ref()?))) {
            if side == Side::Base {
                self.put_base_leaf(path, leaf, path)?;
                continue;
            }
            // A build must see the file as new.
            let mut leaf = leaf.clone();
            leaf.meta.mtime = self.now;
            self.put_leaf(path, &leaf, true)?;
        }
        Ok(())
    }

    fn put_back(&mut self, plan: &PutBack) -> TreeResult<()> {
        // The base is set here, so no edit has to record one.
        self.is_rebase = true;
        self.imports = true;
        self.put_back_layer(Side::Live, &plan.live)?;
        self.put_back_layer(Side::Base, &plan.base)?;
        for path in &plan.stale {
            if let Some(ino) = self.view().at(path)? {
                self.push(Edit::StaleBase(ino, true))?;
            }
        }
        self.side = Side::Live;
        for (path, stored) in &plan.conflicts {
            self.push(Edit::StoredConflict(path.clone(), stored.clone()))?;
        }
        Ok(())
    }
}

/// Returns a filter for `paths`, and for the vacant paths from which files were moved there. The
/// opposite does not hold: naming the old path leaves the moved file and its edits alone.
async fn filter_with_origins(views: [View<'_>; 2], paths: &[WorkspacePath]) -> Result<Filter> {
    let [target, present] = views;
    let mut filter = Filter::within(paths).with_whole_databases(views).await?;
    let mut origins = Vec::new();
    for delta in deltas(views, &filter).await? {
        let file = delta.after.filter(|item| item.kind != Kind::Dir);
        if let Some(origin) = file.and_then(|item| target.reachable_path(item.ino))
            && present.leaf_at(&origin).await?.is_none()
        {
            origins.push(origin);
        }
    }
    filter.add(origins);
    Ok(filter)
}

/// Returns the changes that take back those of `selection`.
fn reversed(selection: &Selection) -> Changes {
    let mut changes = selection.changes();
    for change in &mut changes.changes {
        let kind = match change.kind {
            ChangeKind::Added => ChangeKind::Deleted,
            ChangeKind::Deleted => ChangeKind::Added,
            ChangeKind::Modified => ChangeKind::Modified,
        };
        *change = Change { kind, renamed_from: None, ..change.clone() };
    }
    changes
}

/// Adds the edits that give the plan's paths the base that they had in `past`. Old content on a
/// newer base would otherwise be a change that takes back the source's later edits.
async fn add_past_base(plan: &mut PutBack, present: &State, past: &State) -> Result<()> {
    let marks = |leaf: &Option<Leaf>| {
        let leaf = leaf.as_ref()?;
        Some((leaf.entry(), leaf.meta.mode, (!leaf.is_dir()).then_some(leaf.meta.version)))
    };
    for (path, _) in &plan.live {
        let [now, then] = [present, past].map(|state| SourceProbe::of(state).locate(path));
        if now?.map(|(root, _)| root.ino) != then?.map(|(root, _)| root.ino) {
            let message = "a source was mapped or unmapped there since; restore the whole snapshot";
            return Err(Error::new(ErrorKind::Invalid, message).at(path));
        }
        let then = past.view(Side::Base).leaf_at(path).await?;
        if then.as_ref().is_some_and(|leaf| past.tree.stale_bases.contains(&leaf.ino)) {
            plan.stale.push(path.clone());
        }
        if marks(&then) != marks(&present.view(Side::Base).leaf_at(path).await?) {
            plan.base.push((path.clone(), then));
        }
    }
    Ok(())
}

impl Workspace {
    /// Takes back the changes at or under `paths`, and ends the conflicts there. That is one step,
    /// so it can be undone. Returns what it changed. No source is written.
    ///
    /// A file that was moved to one of the paths returns to where it came from.
    ///
    /// ```
    /// use sandfs_core::{Scope, Workspace, WorkspacePath};
    /// use sandfs_sources::MemorySource;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> sandfs_core::Result<()> {
    /// let workspace = Workspace::new();
    /// workspace.map("/", MemorySource::new([("a.txt", "old")])?).await?;
    /// workspace.write("a.txt", "new").await?;
    ///
    /// workspace.revert(&[WorkspacePath::new("a.txt")?], Scope::Reviewable).await?;
    /// assert_eq!(workspace.read("a.txt").await?, "old");
    /// # Ok(())
    /// # }
    /// ```
    #[boxed]
    pub async fn revert(&self, paths: &[WorkspacePath], scope: Scope) -> Result<Changes> {
        let _operation = self.begin_operation("revert").await?;
        let (guard, present) = self.guarded_state()?;
        let (plan, changes) = self.plan_put_back(&present, None, paths, scope).await?;
        self.change_guarded(|mutation| mutation.put_back(&plan)).await?;
        self.follow_again(&plan.live, &guard).await?;
        Ok(changes)
    }

    /// Like [`Self::restore`], but only for what is at or under `paths`. Returns what it changed.
    #[boxed]
    pub async fn restore_paths(
        &self,
        label: &str,
        paths: &[WorkspacePath],
        scope: Scope,
    ) -> Result<Changes> {
        let _operation = self.begin_operation(format!("restore {label}")).await?;
        let snapshot = self.at(label).await?;
        let (_guard, present) = self.guarded_state()?;
        let past = snapshot.state()?;
        let (mut plan, changes) = self.plan_put_back(&present, Some(&past), paths, scope).await?;
        add_past_base(&mut plan, &present, &past).await?;
        self.change_guarded(|mutation| mutation.put_back(&plan)).await?;
        Ok(changes)
    }

    /// Plans the edits to the live layer that lead back to `past`, or without one to the base.
    async fn plan_put_back(
        &self,
        present: &State,
        past: Option<&State>,
        paths: &[WorkspacePath],
        scope: Scope,
    ) -> Result<(PutBack, Changes)> {
        if paths.is_empty() {
            return Err(Error::new(ErrorKind::Invalid, "name at least one path to put back"));
        }
        let target = past.map_or(present.view(Side::Base), State::live);
        let views = [target, self.visible(present)];
        check_filters(views, paths).await?;
        let filter = filter_with_origins(views, paths).await?;
        let selection = Selection::new(present, views, &filter, scope).await?;
        let mut plan = PutBack::default();
        for (delta, _) in &selection.entries {
            let mut items = [delta.before, delta.after].into_iter().flatten();
            let rules = views[1].rules;
            if self.limits().is_some()
                && items.any(|it| rules.rule_match(&delta.path, it.kind == Kind::Dir).is_some())
            {
                let message = "a policy protects it, so nothing was put back; name other paths";
                return Err(Error::new(ErrorKind::Policy, message).at(&delta.path));
            }
            let leaf = delta.before.map(|item| target.leaf(item.ino)).transpose()?;
            plan.live.push((delta.path.clone(), leaf));
        }
        let edited = Vec::from_iter(plan.live.iter().map(|(path, _)| path.clone()));
        self.check_databases_closed(present, &edited).await?;

        // A file with markers must keep its conflict, or the markers could be applied.
        let is_covered = |stored: &&Arc<StoredConflict>| {
            let path = &stored.conflict.path;
            edited.binary_search(path).is_ok()
                || (self.limits().is_none() && !stored.conflict.has_markers && filter.wants(path))
        };
        let ended = present.tree.stored_conflicts.values().filter(is_covered);
        plan.conflicts.extend(ended.map(|stored| (stored.conflict.path.clone(), None)));
        let earlier = past.into_iter().flat_map(|past| past.tree.stored_conflicts.values());
        let earlier = earlier.filter(is_covered);
        plan.conflicts.extend(earlier.map(|it| (it.conflict.path.clone(), Some(it.clone()))));
        Ok((plan, reversed(&selection)))
    }

    /// Makes the reverted files follow their folder again, if they did before they were written.
    async fn follow_again(&self, reverted: &Edits, guard: &Guard) -> Result<()> {
        let state = self.state()?;
        let once_followed = |leaf: &Leaf| match &leaf.body {
            Body::File(content) => content
                .origin
                .is_some_and(|it| state.index.find(it).is_ok_and(|it| it.is_following())),
            _ => false,
        };
        let pinned = reverted.iter().filter(|(_, leaf)| leaf.as_ref().is_some_and(once_followed));
        let paths = Vec::from_iter(pinned.clone().map(|(path, _)| path.clone()));
        let mut found = SourceProbe::of(&state).only(&paths).await?;
        let incoming = pinned
            .map(|(path, leaf)| Incoming::new(path.clone(), leaf.clone(), found.remove(path)))
            .collect();
        self.rebase(state.view(Side::Base), incoming, RebaseCause::Requested, guard).await.map(drop)
    }
}
