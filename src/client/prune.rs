//! Chooses saved workspaces by their repository and age, and deletes those whose work is applied.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use sandfs_core::{Result, Timestamp, os_str, unquote};
use sandfs_sources::WorkTreeSource;

use super::detach_workspace;
use crate::{
    api::{CheckLanded, DeleteLanded, Describe, List, Summary, WorkspaceRef},
    client::Client,
};

/// Which saved workspaces to look at. The default is all that have a source.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// Only these, unless there is none.
    pub names: Vec<String>,
    /// Only those with a source in the repository that this folder is in, in any of its work trees.
    /// Outside a repository, only those with a source at, above or under this folder.
    pub folder: Option<PathBuf>,
    /// Only those that were made at least so long ago.
    pub older_than: Option<Duration>,
}

/// What became of one workspace.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pruned {
    /// Its name.
    pub name: String,
    /// Why it stays. `None` means that it was deleted, or in a dry run would be.
    pub kept_because: Option<String>,
    /// How many of its changes to ignored paths go with it.
    pub ignored: u64,
}

/// The folder of this machine that a source's label names, if it names one.
pub fn folder_of(label: &str) -> Option<PathBuf> {
    let path = match label.strip_prefix("git:") {
        Some(commit) => commit.rsplit_once('@')?.0.as_bytes().to_vec(),
        None => unquote(label).map_or_else(|| label.into(), |(bytes, _)| bytes),
    };
    Some(PathBuf::from(&*os_str(&path))).filter(|it| it.is_absolute())
}

/// How long ago a workspace was made.
pub fn age(summary: &Summary) -> Duration {
    Duration::from_nanos(Timestamp::now().0.saturating_sub(summary.created.0).max(0) as u64)
}

impl Selection {
    /// Those of `all` that are chosen. It looks at folders, so it blocks.
    pub fn choose(&self, mut all: Vec<Summary>) -> Vec<Summary> {
        let repository = self.folder.as_deref().and_then(WorkTreeSource::repository_around);
        let is_near = |source: &Path, folder: &Path| match &repository {
            Some(own) => {
                source == own || WorkTreeSource::repository_around(source).as_ref() == Some(own)
            }
            None => source.starts_with(folder) || folder.starts_with(source),
        };
        all.retain(|one| {
            let mut sources = one.sources.iter().filter_map(|label| folder_of(label));
            (self.names.is_empty() || self.names.contains(&one.name))
                && self.older_than.is_none_or(|least| age(one) >= least)
                && self.folder.as_ref().is_none_or(|folder| sources.any(|it| is_near(&it, folder)))
        });
        all
    }
}

/// Deletes a workspace with its directories, or fails with the reason why it must stay. Returns how
/// many of its changes to ignored paths go with it.
fn prune_one(client: &mut Client, name: &str, dry_run: bool) -> Result<u64> {
    let ignored = client.request(CheckLanded { name: name.into() })?;
    if !dry_run {
        detach_workspace(client, name, true)?;
        client.request(DeleteLanded { name: name.into() })?;
    }
    Ok(ignored)
}

/// Deletes each chosen workspace whose changes and commits its sources all have. Its changes to
/// paths that git ignores are lost. Blocks.
pub fn prune(client: &mut Client, selection: &Selection, dry_run: bool) -> Result<Vec<Pruned>> {
    for name in &selection.names {
        client.request(Describe { name: name.clone() })?;
    }
    let mut all = selection.choose(client.request(List {})?);
    let is_attempt =
        |one: &Summary| !one.sources.is_empty() && !WorkspaceRef::parse(&one.name).is_snapshot();
    all.retain(|one| is_attempt(one) || selection.names.contains(&one.name));
    let outcome = |Summary { name, .. }| match prune_one(client, &name, dry_run) {
        Ok(ignored) => Pruned { name, kept_because: None, ignored },
        Err(error) => Pruned { name, kept_because: Some(error.to_string()), ignored: 0 },
    };
    Ok(all.into_iter().map(outcome).collect())
}
