//! `refresh --rev`: moving a workspace to another commit.

use std::sync::Arc;

use sandfs_core::{
    ChangeQuery, Error, ErrorKind, Mapping, Name, Refreshed, Result, Scope, Workspace,
    WorkspacePath, blocking, boxed,
};
use serde::{Deserialize, Serialize};

use super::{GitSource, GitSpec, dot_git};
use crate::{Environment, Opener, error::source_error, spec};

/// What [`move_to_revision`] did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Moved {
    /// What came in, and the conflicts.
    pub refreshed: Refreshed,
    /// The snapshot that keeps the old `.git`, if commits were made there.
    pub snapshot: Option<String>,
}

/// Returns the saved form of a mapping's source, if that is a git source.
pub(super) fn saved(mapping: &Mapping) -> Option<GitSpec> {
    spec::decode(mapping.spec.as_ref().filter(|spec| spec.kind == GitSource::KIND)?).ok()
}

/// Returns whether anything was committed, stashed or tagged in the workspace's `.git`.
async fn has_own_history(workspace: &Workspace) -> Result<bool> {
    let paths = vec![WorkspacePath::new(dot_git::NAME)?];
    let found =
        workspace.changes(&ChangeQuery { paths, scope: Scope::Everything, since: None }).await;
    let changes = found.map(|it| it.changes).unwrap_or_default();
    Ok(changes.iter().any(|change| change.path.as_bytes() != b"/.git/index"))
}

/// Moves the git source at the root, or else the only one, to `revision` of its repository, and
/// merges the difference with the workspace's changes.
#[boxed]
pub async fn move_to_revision(
    workspace: &Workspace,
    revision: &str,
    environment: &Environment,
    opener: &Opener,
) -> Result<Moved> {
    let mappings = workspace.mappings()?;
    let mut all = mappings.iter().filter_map(|mapping| Some((&mapping.at, saved(mapping)?)));
    let (at, old) = match (all.next(), all.next()) {
        (Some(first), second) if first.0.is_root() || second.is_none() => first,
        (None, _) => {
            return Err(Error::new(
                ErrorKind::Invalid,
                "it has no git source to move; refresh it without a revision",
            ));
        }
        _ => {
            return Err(Error::new(
                ErrorKind::Invalid,
                "it has several git sources; unmap one and map it at the new revision",
            ));
        }
    };
    let revision = revision.to_owned();
    let environment = environment.clone();
    let opener = opener.clone();
    let repository = old.repository.clone();
    let has_dot_git = old.dot_git.is_some();
    let open = move || {
        GitSource::open(&repository, &revision, has_dot_git, &environment, &opener)
            .map_err(source_error)
    };
    let source = blocking(open).await?;
    if source.0.saved.commit == old.commit {
        return Ok(Moved { refreshed: workspace.refresh(&<_>::default()).await?, snapshot: None });
    }
    let mut snapshot = None;
    if has_dot_git && has_own_history(workspace).await? {
        snapshot = Some(workspace.snapshot(None).await?.label());
    }
    let renewed = has_dot_git.then(|| Name::new(dot_git::NAME)).transpose()?;
    Ok(Moved { refreshed: workspace.move_to(at, Arc::new(source), renewed).await?, snapshot })
}
