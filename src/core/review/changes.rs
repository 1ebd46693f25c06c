//! The list of changed paths.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::scope::IgnoredChanges;
use crate::{
    Change, ChangeKind, Error, ErrorKind, Kind, Result, Workspace, WorkspacePath, boxed,
    delta::{Delta, Filter, Item, deltas},
    history::Retained,
    path::is_in_git,
    storage::Guard,
    tree::{Side, State, View},
};

/// Which changes count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    /// All of them.
    #[default]
    Everything,
    /// All but those in `.git`.
    WithIgnored,
    /// All but those in `.git` and those to paths that git would ignore. An ignored path counts if
    /// the query names it.
    Reviewable,
}

/// What [`Workspace::changes`] compares. The default is everything, against the mappings.
#[derive(Clone, Debug, Default)]
pub struct ChangeQuery {
    /// Another workspace, whose present state is compared with in place of the mappings.
    pub since: Option<Workspace>,
    /// Limits the result to what is at or under one of these. Each must exist on one side.
    pub paths: Vec<WorkspacePath>,
    /// Which changes count.
    pub scope: Scope,
}

/// The result of a [`ChangeQuery`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    /// The changes, sorted by path.
    pub changes: Vec<Change>,
    /// How many were left out as ignored.
    pub ignored: u64,
    /// How many were left out as part of a `.git`.
    pub in_git: u64,
    /// How many were left out because a policy hides them.
    pub hidden: u64,
}

impl Delta {
    /// Returns the change that users see. A directory with entries is implied by them, and so is
    /// not one.
    fn change(&self) -> Option<Change> {
        let is_dir = |item: Option<Item>| item.is_some_and(|item| item.kind == Kind::Dir);
        let shown = |item: Option<Item>| item.filter(|item| !item.has_entries);
        let (kind, item) = match (shown(self.before), shown(self.after)) {
            (Some(_), Some(after)) => (ChangeKind::Modified, after),
            (_, after) if is_dir(self.before) && is_dir(self.after) => {
                (ChangeKind::Modified, after?)
            }
            (None, Some(after)) => (ChangeKind::Added, after),
            (before, None) => (ChangeKind::Deleted, before?),
        };
        Some(Change { kind, path: self.path.clone(), file_type: item.kind, renamed_from: None })
    }
}

/// Fails for a path that neither view has, or that is hidden.
pub(crate) async fn check_filters(views: [View<'_>; 2], paths: &[WorkspacePath]) -> Result<()> {
    for path in paths {
        let [a, b] = views;
        let is_missing = b.with_listings(|| b.at(path)).await?.is_none()
            && a.with_listings(|| a.at(path)).await?.is_none();
        if is_missing || b.rules.hides(path, true) {
            let message = "the path matches nothing; give it from the workspace's root";
            return Err(Error::new(ErrorKind::NotFound, message).at(path));
        }
    }
    Ok(())
}

/// The differences that count, sorted by path.
#[derive(Default)]
pub(crate) struct Selection {
    /// Each difference with the change that users see, which is `None` for a directory that others
    /// imply.
    pub entries: Vec<(Delta, Option<Change>)>,
    pub ignored: u64,
    pub in_git: u64,
    pub hidden: u64,
}

/// The differences between two views, with what becomes of each.
#[derive(Default)]
struct Verdicts {
    deltas: Vec<Delta>,
    /// For each difference, whether it counts.
    counts: Vec<bool>,
    /// The old path of each difference that is a rename, by the difference's position.
    renamed_from: HashMap<usize, WorkspacePath>,
    /// The numbers of the differences that were left out.
    left_out: Changes,
}

impl Verdicts {
    async fn new(
        state: &State,
        views: [View<'_>; 2],
        filter: &Filter,
        scope: Scope,
    ) -> Result<Self> {
        let filter = &filter.with_whole_databases(views).await?;
        let deltas = deltas(views, filter).await?;
        let ino = |item: Option<Item>| item.map(|item| item.ino);
        let comparable = if views[0].is_related(views[1]) { &deltas[..] } else { &[] };
        let vacated = comparable.iter().filter(|delta| ino(delta.before) != ino(delta.after));
        let vacated: HashMap<_, _> =
            vacated.map(|delta| (ino(delta.before), &delta.path)).collect();
        let mut found = Self { counts: vec![false; deltas.len()], ..Self::default() };
        let left_out = &mut found.left_out;
        let mut ignored =
            (scope == Scope::Reviewable).then(|| IgnoredChanges::new(state, views, filter));
        let mut implied = HashSet::new();
        let mut moved_away = HashSet::new();
        let rules = views[1].rules;
        // The order is reversed, so that a directory comes after its entries.
        for (position, delta) in deltas.iter().enumerate().rev() {
            let items = [delta.before, delta.after].into_iter().flatten();
            let is_dir = items.into_iter().all(|item| item.kind == Kind::Dir);
            let is_hidden = rules.hides(&delta.path, is_dir);
            let is_left_out = is_hidden || (scope != Scope::Everything && is_in_git(&delta.path));
            let Some(mut change) = delta.change() else {
                let mut is_chmod = delta.before.is_some() && delta.after.is_some() && !is_left_out;
                if is_chmod && let Some(ignored) = &mut ignored {
                    is_chmod = !ignored.leaves_out_path(&delta.path, true, false).await?;
                }
                found.counts[position] = is_chmod || implied.contains(&delta.path);
                continue;
            };
            if change.kind != ChangeKind::Deleted && ino(delta.before) != ino(delta.after) {
                change.renamed_from = vacated.get(&ino(delta.after)).copied().cloned();
            }
            if is_left_out {
                *(if is_hidden { &mut left_out.hidden } else { &mut left_out.in_git }) += 1;
                moved_away.extend(change.renamed_from);
            } else if let Some(ignored) = &mut ignored
                && ignored.leaves_out(delta, &mut change).await?
            {
                left_out.ignored += 1;
            } else {
                let from = change.renamed_from.filter(|from| !rules.hides(from, is_dir));
                found.renamed_from.extend(from.map(|from| (position, from)));
                let _ = delta.path.ancestors().skip(1).all(|dir| implied.insert(dir));
                found.counts[position] = true;
            }
        }
        // If a move's new path is left out, its old path must be too. Otherwise the file would be
        // deleted in one place and not written to the other.
        let reason = if left_out.hidden > 0 { &mut left_out.hidden } else { &mut left_out.in_git };
        for (delta, counts) in deltas.iter().zip(&mut found.counts) {
            if *counts && delta.after.is_none() && moved_away.contains(&delta.path) {
                *counts = false;
                *reason += 1;
            }
        }
        Ok(Self { deltas, ..found })
    }

    /// Converts each difference that counts, with its change. The result can reuse the memory of
    /// the differences.
    fn collect<T>(mut self, convert: impl Fn(Delta, Option<Change>) -> Option<T>) -> Vec<T> {
        let counting = self.deltas.into_iter().enumerate().filter(|it| self.counts[it.0]);
        let converted = counting.filter_map(|(position, delta)| {
            let renamed_from = self.renamed_from.remove(&position);
            let change = delta.change().map(|change| Change { renamed_from, ..change });
            convert(delta, change)
        });
        converted.collect()
    }
}

impl Selection {
    /// Compares two views. The second is a view of `state`, and what its rules hide is left out.
    pub async fn new(
        state: &State,
        views: [View<'_>; 2],
        filter: &Filter,
        scope: Scope,
    ) -> Result<Self> {
        let verdicts = Verdicts::new(state, views, filter, scope).await?;
        let Changes { ignored, in_git, hidden, .. } = verdicts.left_out;
        let entries = verdicts.collect(|delta, change| Some((delta, change)));
        Ok(Self { entries, ignored, in_git, hidden })
    }

    pub fn changes(&self) -> Changes {
        let changes = self.entries.iter().filter_map(|(_, change)| change.clone()).collect();
        Changes { changes, ignored: self.ignored, in_git: self.in_git, hidden: self.hidden }
    }
}

/// The two states that a query compares, whose content stays readable.
pub(crate) struct Sides {
    /// The guards for `state` and for `since`.
    guards: [Option<Guard>; 2],
    pub retained: Vec<Retained>,
    pub since: Option<Arc<State>>,
    pub state: Arc<State>,
    workspace: Workspace,
}

impl Sides {
    /// Retains both states and drops their guards, so that garbage collection can go on. `query` is
    /// the one that they came from.
    pub fn release_guards(&mut self, query: &ChangeQuery) {
        let [guard, other_guard] = std::mem::take(&mut self.guards);
        self.retained.extend(guard.map(|it| self.workspace.retain(&self.state, None, &it)));
        if let (Some(other), Some(state), Some(guard)) = (&query.since, &self.since, other_guard) {
            self.retained.push(other.retain(state, None, &guard));
        }
    }

    pub fn views(&self) -> [View<'_>; 2] {
        let base = self.state.view(Side::Base);
        [
            self.since.as_ref().map_or(base, |other| other.live()),
            self.workspace.visible(&self.state),
        ]
    }
}

impl Workspace {
    /// Returns the present states that `query` compares.
    pub(crate) async fn sides(&self, query: &ChangeQuery) -> Result<Sides> {
        self.flush_all().await?;
        let other = match &query.since {
            Some(other) => Some(other.flush_all().await.and_then(|()| other.guarded_state())?),
            None => None,
        };
        let (guard, state) = self.guarded_state()?;
        let (other_guard, since) = other.unzip();
        Ok(Sides {
            guards: [Some(guard), other_guard],
            retained: Vec::new(),
            since,
            state,
            workspace: self.clone(),
        })
    }

    pub(crate) async fn select(&self, query: &ChangeQuery) -> Result<(Sides, Selection)> {
        let sides = self.sides(query).await?;
        check_filters(sides.views(), &query.paths).await?;
        let filter = Filter::within(&query.paths);
        let selection = Selection::new(&sides.state, sides.views(), &filter, query.scope).await?;
        Ok((sides, selection))
    }

    /// Lists the paths that differ. Costs O(changes), whatever the size of the tree. A file that is
    /// written back to its old bytes and mode is not a change. Times and owners never count.
    ///
    /// ```
    /// use sandfs_core::{ChangeKind, ChangeQuery, Workspace};
    /// use sandfs_sources::MemorySource;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> sandfs_core::Result<()> {
    /// let workspace = Workspace::new();
    /// workspace.map("/", MemorySource::new([("a.txt", "a"), ("b.txt", "b")])?).await?;
    /// workspace.write("a.txt", "a").await?;
    /// workspace.remove("b.txt", false).await?;
    ///
    /// let changes = workspace.changes(&ChangeQuery::default()).await?.changes;
    /// assert_eq!(changes.len(), 1);
    /// assert_eq!(changes[0].kind, ChangeKind::Deleted);
    /// # Ok(())
    /// # }
    /// ```
    #[boxed]
    pub async fn changes(&self, query: &ChangeQuery) -> Result<Changes> {
        let sides = self.sides(query).await?;
        check_filters(sides.views(), &query.paths).await?;
        let filter = Filter::within(&query.paths);
        let verdicts = Verdicts::new(&sides.state, sides.views(), &filter, query.scope).await?;
        let left_out = verdicts.left_out.clone();
        Ok(Changes { changes: verdicts.collect(|_, change| change), ..left_out })
    }
}
