//! The list of changed paths.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{
    delta::{Delta, Item, deltas},
    ignore::{Ignores, is_in_git},
};
use crate::{
    Error, ErrorKind, Kind, Result, Workspace, WorkspacePath,
    tree::{Side, View},
};

/// How a path differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChangeKind {
    /// It is new.
    Added,
    /// It has other content, another mode or another type.
    Modified,
    /// It is gone.
    Deleted,
}

/// One path that differs. A directory counts only where it is empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// How it differs.
    pub kind: ChangeKind,
    /// The path.
    pub path: WorkspacePath,
    /// What is there, or was there if it is deleted.
    pub file_type: Kind,
    /// Where this very node was before, if it was moved here.
    pub renamed_from: Option<WorkspacePath>,
}

/// Which changes count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    /// All of them.
    #[default]
    Everything,
    /// All but those in `.git`.
    WithIgnored,
    /// Neither those in `.git`, nor new paths that the workspace's `.gitignore` files ignore.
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

async fn check_filters(views: [View<'_>; 2], paths: &[WorkspacePath]) -> Result<()> {
    for path in paths {
        let [a, b] = views;
        if b.settle(|| b.at(path)).await?.is_none() && a.settle(|| a.at(path)).await?.is_none() {
            let message = "the path matches nothing; give it from the workspace's root";
            return Err(Error::new(ErrorKind::NotFound, message).at(path));
        }
    }
    Ok(())
}

impl Workspace {
    /// The paths that differ. Costs O(changes), whatever the size of the tree. A file that is
    /// written back to its bytes and mode is no change; times and owners never are one.
    pub async fn changes(&self, query: &ChangeQuery) -> Result<Changes> {
        self.flush_all().await?;
        let other = match &query.since {
            Some(other) => {
                other.flush_all().await.and_then(|()| other.guarded_state()).map(Some)?
            }
            None => None,
        };
        let (_guard, state) = self.guarded_state()?;
        let before = other.as_ref().map_or(state.view(Side::Base), |(_, other)| other.live());
        let views = [before, state.live()];
        check_filters(views, &query.paths).await?;
        let deltas = deltas(views, &query.paths).await?;

        let ino = |item: Option<Item>| item.map(|item| item.attr.ino);
        let comparable = deltas.iter().filter(|_| before.is_related(state.live()));
        let vacated = comparable.filter(|delta| ino(delta.before) != ino(delta.after));
        let vacated: HashMap<_, _> =
            vacated.map(|delta| (ino(delta.before), &delta.path)).collect();
        let (mut found, mut ignores) = (Changes::default(), Ignores::new(state.live()));
        for delta in &deltas {
            let Some(mut change) = delta.change() else { continue };
            if change.kind != ChangeKind::Deleted && ino(delta.before) != ino(delta.after) {
                change.renamed_from = vacated.get(&ino(delta.after)).copied().cloned();
            }
            if query.scope != Scope::Everything && is_in_git(&change.path) {
                found.in_git += 1;
            } else if query.scope == Scope::Reviewable
                && change.kind == ChangeKind::Added
                && ignores.ignores(&change.path, change.file_type == Kind::Dir).await?
            {
                found.ignored += 1;
            } else {
                found.changes.push(change);
            }
        }
        Ok(found)
    }
}
