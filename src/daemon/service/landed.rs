//! Requests about whether a workspace's work has reached its sources.

use std::time::Duration;

use sandfs_core::{ApplyOptions, ChangeQuery, Changes, Error, ErrorKind, Result, Scope, Workspace};
use sandfs_sources::{commits, uncommitted};

use super::{Service, workspaces::Loss};
use crate::daemon::request::{CheckLanded, DeleteLanded, Tally, TallyWork};

/// How long a list waits for one workspace, whose source may be out of reach.
const TALLY_TIME: Duration = Duration::from_secs(5);

fn reviewable() -> ChangeQuery {
    ChangeQuery { scope: Scope::Reviewable, ..ChangeQuery::default() }
}

/// Such as "1 commit that is" or "2 commits that are".
fn that_are(count: u64, noun: &str) -> String {
    if count == 1 { format!("1 {noun} that is") } else { format!("{count} {noun}s that are") }
}

impl Service {
    pub async fn tally_work(&self, TallyWork { name }: TallyWork) -> Result<Tally> {
        let (workspace, opener) = (self.workspace(&name).await?, self.sources.opener.clone());
        // In a task of its own, so that an import that it starts is never cut off.
        let task = tokio::spawn(async move {
            let found = workspace.changes(&reviewable()).await?;
            let commits =
                if found.in_git > 0 { commits(&workspace, &opener).await? } else { <_>::default() };
            Ok(Tally { changes: found.changes.len() as u64, commits })
        });
        let late = || Error::new(ErrorKind::TimedOut, "its sources gave no answer in time");
        tokio::time::timeout(TALLY_TIME, task).await.ok().and_then(Result::ok).ok_or_else(late)?
    }

    /// Why a workspace's commits or stash would be lost with it, if they would.
    pub(super) async fn unlanded_commits(&self, workspace: &Workspace) -> Result<Option<String>> {
        let found = commits(workspace, &self.sources.opener).await?;
        // Merges count as unlanded, but users are told only of the commits that they made.
        Ok(match found.unlanded.min(found.made.max(1)) {
            0 => found.has_stash.then(|| "it has changes in git's stash".into()),
            count => {
                Some(format!("it has {} on no branch of the source", that_are(count, "commit")))
            }
        })
    }

    /// Why changes of a workspace's files or index would be lost with it, if they would.
    async fn unlanded_changes(
        &self,
        workspace: &Workspace,
        found: &Changes,
    ) -> Result<Option<String>> {
        if found.changes.is_empty() && found.in_git == 0 {
            return Ok(None);
        }
        // An apply fails for a source that cannot be written, such as a commit.
        let applied =
            workspace.apply(&ApplyOptions { dry_run: true, ..ApplyOptions::default() }).await;
        let is_applied = found.changes.is_empty()
            || applied.is_ok_and(|it| it.changes.changes.is_empty() && it.conflicts.is_empty());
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

    /// Fails, with the reason, unless deleting the workspace would lose only ignored files.
    pub async fn check_landed(&self, CheckLanded { name }: CheckLanded) -> Result<u64> {
        let workspace = self.workspace(&name).await?;
        let found = workspace.changes(&reviewable()).await?;
        let note = self.shelf.notes.get(workspace.id())?;
        let reason = if workspace.check_current().is_err() {
            "it is a snapshot".into()
        } else if self.runs.is_in_use(&workspace).await {
            "a command runs in it".into()
        } else if note.record.is_some() && !note.for_mount {
            "it is exported".into()
        } else if workspace.is_applying()? {
            "an apply was cut off, and only it can finish or undo that".into()
        } else if workspace.snapshots()?.iter().any(|it| it.name.is_some()) {
            "it has named snapshots".into()
        } else if found.hidden > 0 {
            "it has changes that its policy hides".into()
        } else if workspace.conflicts()?.iter().any(|it| it.with.is_some()) {
            "it has conflicts from a merge".into()
        } else if let Some(reason) = self.unlanded_commits(&workspace).await? {
            reason
        } else if let Some(reason) = self.unlanded_changes(&workspace, &found).await? {
            reason
        } else {
            return Ok(found.ignored);
        };
        Err(Error::new(ErrorKind::NotEmpty, reason))
    }

    pub async fn delete_landed(&self, DeleteLanded { name }: DeleteLanded) -> Result<()> {
        self.delete_workspace(&name, Loss::IgnoredFiles).await
    }
}
