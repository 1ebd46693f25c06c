//! Requests about how much of a workspace's work has not reached its sources yet.

use std::time::Duration;

use sandfs_core::{
    ApplyOptions, ChangeQuery, Changes, Error, ErrorKind, Result, Scope, Snapshot, Workspace,
};
use sandfs_sources::{Commits, commits, uncommitted};

use crate::{
    api::*,
    host::{Host, Session},
};

/// How long a count may take for one workspace, whose source may be out of reach.
const COUNT_TIME_LIMIT: Duration = Duration::from_secs(5);

fn reviewable() -> ChangeQuery {
    ChangeQuery { scope: Scope::Reviewable, ..ChangeQuery::default() }
}

/// Returns a phrase such as "1 commit that is" or "2 commits that are".
fn that_are(count: u64, noun: &str) -> String {
    if count == 1 { format!("1 {noun} that is") } else { format!("{count} {noun}s that are") }
}

/// Returns whether a user has named a snapshot. The backends for agent frameworks take one after
/// each tool call, whose name begins with `call+`. Those must not keep a workspace for ever.
fn is_users_own(snapshot: &Snapshot) -> bool {
    snapshot.name.as_ref().is_some_and(|name| !name.starts_with("call+"))
}

impl Host {
    /// Says which commits or stashed changes only this workspace has, if it has any.
    pub(super) async fn unapplied_commits(&self, workspace: &Workspace) -> Result<Option<String>> {
        let found = commits(workspace, &self.sources.opener).await?;
        // The merge commits of a refresh are on no branch of the source either, but users are told
        // only of the commits that they made.
        Ok(match found.unlanded.min(found.made.max(1)) {
            0 => found.has_stash.then(|| "it has changes in git's stash".into()),
            count => {
                Some(format!("it has {} on no branch of the source", that_are(count, "commit")))
            }
        })
    }

    /// Says which changes to files or to git's index only this workspace has, if it has any.
    async fn unapplied_changes(
        &self,
        workspace: &Workspace,
        found: &Changes,
    ) -> Result<Option<String>> {
        if found.changes.is_empty() && found.in_git == 0 {
            return Ok(None);
        }
        // The dry run fails for a source that cannot be written, such as a commit.
        let dry_run =
            workspace.apply(&ApplyOptions { dry_run: true, ..ApplyOptions::default() }).await;
        let is_applied = found.changes.is_empty()
            || dry_run.is_ok_and(|run| run.changes.changes.is_empty() && run.conflicts.is_empty());
        if is_applied && found.in_git == 0 {
            return Ok(None);
        }
        let uncommitted = uncommitted(workspace, &self.sources.opener).await?;
        if !is_applied && !uncommitted.is_empty {
            let changes = that_are(found.changes.len() as u64, "change");
            return Ok(Some(format!("it has {changes} not applied, and not on a branch")));
        }
        let only_staged = uncommitted.only_staged.first();
        Ok(only_staged.map(|path| format!("git's index has a version of {path} that no file has")))
    }

    /// Fails, with the reason, unless deleting the workspace would lose only changes to ignored
    /// paths. Returns the number of those.
    pub(super) async fn check_applied(&self, name: &str) -> Result<u64> {
        let workspace = self.saved()?.workspace(&WorkspaceRef::parse(name)).await?;
        let found = workspace.changes(&reviewable()).await?;
        let share = self.shares.note(workspace.id())?;
        let reason = if workspace.check_current().is_err() {
            "it is a snapshot".into()
        } else if self.sandboxes.is_in_use(&workspace).await {
            "a command runs in it".into()
        } else if share.record.is_some() && !share.for_mount {
            "it is exported".into()
        } else if workspace.is_applying()? {
            "an apply was cut off, and only it can finish or undo that".into()
        } else if workspace.snapshots()?.iter().any(is_users_own) {
            "it has named snapshots".into()
        } else if found.hidden > 0 {
            "it has changes that its policy hides".into()
        } else if workspace.conflicts()?.iter().any(|conflict| conflict.with.is_some()) {
            "it has conflicts from a merge".into()
        } else if let Some(reason) = self.unapplied_commits(&workspace).await? {
            reason
        } else if let Some(reason) = self.unapplied_changes(&workspace, &found).await? {
            reason
        } else {
            return Ok(found.ignored);
        };
        Err(Error::new(ErrorKind::NotEmpty, reason))
    }
}

impl Handles<CheckLanded> for Session {
    async fn handle(&mut self, CheckLanded { name }: CheckLanded) -> Result<u64> {
        self.host.check_applied(&name).await
    }
}

impl Handles<CountWork> for Session {
    async fn handle(&mut self, CountWork { name }: CountWork) -> Result<WorkCount> {
        let workspace = self.host.saved()?.workspace(&WorkspaceRef::parse(&name)).await?;
        let opener = self.host.sources.opener.clone();
        // The count may start an import, which the time limit must not interrupt.
        let task = tokio::spawn(async move {
            let found = workspace.changes(&reviewable()).await?;
            let commits = match found.in_git {
                0 => Commits::default(),
                _ => commits(&workspace, &opener).await?,
            };
            Ok(WorkCount { changes: found.changes.len() as u64, commits })
        });
        match tokio::time::timeout(COUNT_TIME_LIMIT, task).await {
            Ok(Ok(count)) => count,
            _ => Err(Error::new(ErrorKind::TimedOut, "its sources gave no answer in time")),
        }
    }
}
