//! The list of changed paths.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::scope::IgnoredChanges;
use crate::{
    Change, ChangeKind, Error, ErrorKind, Kind, Result, Workspace, WorkspacePath,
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
    /// Neither those in `.git`, nor those to paths that git would ignore, unless they are named.
    Reviewable,
}

/// What [`Workspace::changes`] compares. The default is everything, against the mappings.
#[derive(Clone, Debug, Default)]
pub struct ChangeQuery {
    /// Compares with this workspace's present state.
    pub since: Option<Workspace>,
    /// Only what is at or under one of these. Each must exist on one side.
    pub paths: Vec<WorkspacePath>,
    /// Which changes count.
    pub scope: Scope,
}

/// The answer to a [`ChangeQuery`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    /// Sorted by path.
    pub changes: Vec<Change>,
    /// How many were left out as ignored.
    pub ignored: u64,
    /// How many were left out as part of a `.git`.
    pub in_git: u64,
    /// How many were left out because a policy hides them.
    pub hidden: u64,
}

impl Delta {
    /// The change that users see, for whom a directory with entries is implied by them.
    fn change(&self) -> Option<Change> {
        let is_dir = |item: Option<Item>| item.is_some_and(|item| item.attr.kind == Kind::Dir);
        let shown = |item: Option<Item>| item.filter(|item| !item.is_full);
        let (kind, item) = match (shown(self.before), shown(self.after)) {
            (Some(_), Some(after)) => (ChangeKind::Modified, after),
            (_, after) if is_dir(self.before) && is_dir(self.after) => {
                (ChangeKind::Modified, after?)
            }
            (None, Some(after)) => (ChangeKind::Added, after),
            (before, None) => (ChangeKind::Deleted, before?),
        };
        Some(Change {
            kind,
            path: self.path.clone(),
            file_type: item.attr.kind,
            renamed_from: None,
        })
    }
}

pub(crate) async fn check_filters(views: [View<'_>; 2], paths: &[WorkspacePath]) -> Result<()> {
    for path in paths {
        let [a, b] = views;
        let is_missing =
            b.settle(|| b.at(path)).await?.is_none() && a.settle(|| a.at(path)).await?.is_none();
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
    /// With the change that users see; `None` for a directory that others imply.
    pub entries: Vec<(Delta, Option<Change>)>,
    pub ignored: u64,
    pub in_git: u64,
    pub hidden: u64,
}

impl Selection {
    /// The second view is one of `state`. What its rules hide is left out.
    pub async fn new(
        state: &State,
        views: [View<'_>; 2],
        filter: &Filter,
        scope: Scope,
    ) -> Result<Self> {
        let filter = &filter.with_whole_databases(views).await?;
        let deltas = deltas(views, filter).await?;
        let ino = |item: Option<Item>| item.map(|item| item.attr.ino);
        let comparable = deltas.iter().filter(|_| views[0].is_related(views[1]));
        let vacated = comparable.filter(|delta| ino(delta.before) != ino(delta.after));
        let vacated: HashMap<_, _> =
            vacated.map(|delta| (ino(delta.before), delta.path.clone())).collect();
        let mut found = Self::default();
        let mut ignored =
            (scope == Scope::Reviewable).then(|| IgnoredChanges::new(state, views, filter));
        let (mut implied, mut moved_away, rules) = (HashSet::new(), HashSet::new(), views[1].rules);
        // From the end, so that a directory comes after what is in it.
        for delta in deltas.into_iter().rev() {
            let items = [delta.before, delta.after].into_iter().flatten();
            let is_dir = items.into_iter().all(|item| item.attr.kind == Kind::Dir);
            let is_hidden = rules.hides(&delta.path, is_dir);
            let is_left_out = is_hidden || (scope != Scope::Everything && is_in_git(&delta.path));
            let Some(mut change) = delta.change() else {
                let mut is_chmod = delta.before.is_some() && delta.after.is_some() && !is_left_out;
                if is_chmod && let Some(ignored) = &mut ignored {
                    is_chmod = !ignored.leaves_out_path(&delta.path, true, false).await?;
                }
                if is_chmod || implied.contains(&delta.path) {
                    found.entries.push((delta, None));
                }
                continue;
            };
            if change.kind != ChangeKind::Deleted && ino(delta.before) != ino(delta.after) {
                change.renamed_from = vacated.get(&ino(delta.after)).cloned();
            }
            if is_left_out {
                *(if is_hidden { &mut found.hidden } else { &mut found.in_git }) += 1;
                moved_away.extend(change.renamed_from);
            } else if let Some(ignored) = &mut ignored
                && ignored.leaves_out(&delta, &mut change).await?
            {
                found.ignored += 1;
            } else {
                change.renamed_from.take_if(|from| rules.hides(from, is_dir));
                let _ = delta.path.ancestors().skip(1).all(|dir| implied.insert(dir));
                found.entries.push((delta, Some(change)));
            }
        }
        // Else it would be deleted from the one place, and not written to the other.
        let count = found.entries.len();
        found
            .entries
            .retain(|(delta, _)| delta.after.is_some() || !moved_away.contains(&delta.path));
        let reason = if found.hidden > 0 { &mut found.hidden } else { &mut found.in_git };
        *reason += (count - found.entries.len()) as u64;
        found.entries.reverse();
        Ok(found)
    }

    pub fn changes(&self) -> Changes {
        let changes = self.entries.iter().filter_map(|(_, change)| change.clone()).collect();
        Changes { changes, ignored: self.ignored, in_git: self.in_git, hidden: self.hidden }
    }
}

/// The two states that a query compares, whose content stays readable.
pub(crate) struct Sides {
    /// Those of `state` and of `since`.
    guards: [Option<Guard>; 2],
    retained: Vec<Retained>,
    since: Option<Arc<State>>,
    pub state: Arc<State>,
    workspace: Workspace,
}

impl Sides {
    /// Lets collections go on, which spare both states. `query` is the one that they came from.
    pub fn outlast_collections(&mut self, query: &ChangeQuery) {
        let [guard, other_guard] = std::mem::take(&mut self.guards);
        self.retained.extend(guard.map(|it| self.workspace.retain(&self.state, None, &it)));
        if let (Some(other), Some(state), Some(guard)) = (&query.since, &self.since, other_guard) {
            self.retained.push(other.retain(state, None, &guard));
        }
    }

    pub fn views(&self) -> [View<'_>; 2] {
        let base = self.state.view(Side::Base);
        [self.since.as_ref().map_or(base, |other| other.live()), self.workspace.seen(&self.state)]
    }
}

impl Workspace {
    pub(crate) async fn select(&self, query: &ChangeQuery) -> Result<(Sides, Selection)> {
        self.flush_all().await?;
        let other = match &query.since {
            Some(other) => Some(other.flush_all().await.and_then(|()| other.guarded_state())?),
            None => None,
        };
        let ((guard, state), (other_guard, since)) = (self.guarded_state()?, other.unzip());
        let sides = Sides {
            guards: [Some(guard), other_guard],
            retained: Vec::new(),
            since,
            state,
            workspace: self.clone(),
        };
        check_filters(sides.views(), &query.paths).await?;
        let filter = Filter::within(&query.paths);
        let selection = Selection::new(&sides.state, sides.views(), &filter, query.scope).await?;
        Ok((sides, selection))
    }

    /// The paths that differ. Costs O(changes), whatever the size of the tree. A file that is
    /// written back to its bytes and mode is no change; times and owners never are one.
    pub async fn changes(&self, query: &ChangeQuery) -> Result<Changes> {
        Ok(self.select(query).await?.1.changes())
    }
}
