//! Compares the changes of several workspaces.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{ChangeQuery, Changes, DiffOptions, Scope};
use crate::{Result, Workspace, WorkspacePath, boxed, delta::same_content, tree::State};

/// What one workspace has changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    /// Its changes against its mappings.
    pub changes: Changes,
    /// The lines that they add.
    pub added: u64,
    /// The lines that they remove.
    pub removed: u64,
}

/// A path that several attempts changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overlap {
    /// The path.
    pub path: WorkspacePath,
    /// Those attempts, by their positions.
    pub attempts: Vec<usize>,
    /// Whether they all have the same content and mode there now.
    pub is_identical: bool,
}

/// The result of [`Workspace::compare`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Comparison {
    /// The attempts, in the order in which the workspaces were given.
    pub attempts: Vec<Attempt>,
    /// The shared paths, sorted.
    pub overlaps: Vec<Overlap>,
}

async fn have_the_same(states: [&State; 2], path: &WorkspacePath) -> Result<bool> {
    let views = states.map(State::live);
    let mut attrs = Vec::new();
    for view in views {
        attrs.extend(
            view.with_listings(|| view.at(path)).await?.map(|ino| view.attr(ino)).transpose()?,
        );
    }
    match attrs[..] {
        [a, b] => Ok(a.mode == b.mode && same_content(views, [a, b]).await?),
        ref rest => Ok(rest.is_empty()),
    }
}

impl Workspace {
    /// Measures how much each workspace has changed, and finds the paths that more than one has
    /// changed.
    #[boxed]
    pub async fn compare(workspaces: &[Self], scope: Scope) -> Result<Comparison> {
        let mut found = Comparison::default();
        let mut paths = BTreeMap::<WorkspacePath, Vec<usize>>::new();
        let query = ChangeQuery { scope, ..ChangeQuery::default() };
        for (position, workspace) in workspaces.iter().enumerate() {
            let mut diff = workspace.read_diff(&query, DiffOptions::default()).await?;
            let mut attempt = Attempt { changes: diff.changes().clone(), added: 0, removed: 0 };
            for change in &attempt.changes.changes {
                paths.entry(change.path.clone()).or_default().push(position);
            }
            while let Some(file) = diff.next_file().await? {
                attempt.added += file.added;
                attempt.removed += file.removed;
            }
            found.attempts.push(attempt);
        }
        let states = workspaces.iter().map(Self::guarded_state).collect::<Result<Vec<_>>>()?;
        for (path, attempts) in paths.into_iter().filter(|(_, attempts)| attempts.len() > 1) {
            let mut is_identical = true;
            for pair in attempts.windows(2) {
                is_identical = is_identical
                    && have_the_same([&states[pair[0]].1, &states[pair[1]].1], &path).await?;
            }
            found.overlaps.push(Overlap { path, attempts, is_identical });
        }
        Ok(found)
    }
}
