//! Requests that delete saved workspaces, and the checks that keep that from losing work.

use sandfs_core::{ChangeQuery, Error, ErrorKind, Remedy, Result, Workspace};
use sandfs_sources::RemoteRef;

use crate::{
    api::*,
    host::{Host, Session},
    mount::live::copies::UnmountMode,
    platform::{TemporaryMark, log_failure},
};

/// What deleting a workspace is allowed to lose.
#[derive(Clone, Copy, PartialEq)]
enum Loss {
    Nothing,
    IgnoredFiles,
    Anything,
}

/// Deletes the workspace with this name, and its changes, when it is dropped.
pub(in crate::host) struct DeleteOnDrop(Host, String);

impl Drop for DeleteOnDrop {
    fn drop(&mut self) {
        let host = self.0.clone();
        let name = std::mem::take(&mut self.1);
        tokio::spawn(async move { host.delete(&name, Loss::Anything).await });
    }
}

impl Host {
    /// Says what deleting a workspace would lose, if anything.
    async fn work_at_stake(&self, name: &str) -> Result<Option<String>> {
        let workspace = self.saved()?.workspace(&WorkspaceRef::parse(name)).await?;
        if self.sandboxes.is_in_use(&workspace).await {
            return Ok(Some("a command runs in it".into()));
        }
        let found = workspace.changes(&ChangeQuery::default()).await?;
        if workspace.is_applying()? {
            return Ok(Some("an apply was cut off, and only it can finish or undo that".into()));
        }
        let (mut in_git, files): (Vec<_>, Vec<_>) = found
            .changes
            .iter()
            .partition(|change| change.path.names().any(|name| name.as_bytes() == b".git"));
        // git rewrites its index even when it is only asked for the status.
        in_git.retain(|change| !change.path.as_bytes().ends_with(b"/index"));
        Ok(Some(match (&files[..], in_git.first()) {
            ([], None) if found.hidden > 0 => "it has changes that its policy hides".into(),
            ([], None) => return Ok(None),
            ([], Some(first)) => self.unapplied_commits(&workspace).await?.unwrap_or_else(|| {
                format!(
                    "it has changed its repository ({}), which \"sandfs prune\" would accept",
                    first.path
                )
            }),
            ([only], _) => format!("it has a change that is not applied ({})", only.path),
            (all, _) => format!(
                "it has {} changes that are not applied (see \"sandfs changes {name} --all\")",
                all.len()
            ),
        }))
    }

    async fn check_unchanged(&self, name: &str) -> Result<()> {
        let saved = self.saved()?;
        if WorkspaceRef::parse(name).is_snapshot() {
            return Ok(());
        }
        saved.info(name)?;
        let problem = match self.work_at_stake(name).await {
            Ok(None) => return Ok(()),
            Ok(Some(problem)) => problem,
            Err(error) => format!("its changes are unknown ({error})"),
        };
        let message = format!("cannot delete {name}: {problem}");
        Err(Error::new(ErrorKind::NotEmpty, message).with_remedy(Remedy::DiscardChanges))
    }

    /// Fails if deleting a workspace would lose more than is allowed.
    async fn check_loss(&self, name: &str, allowed: Loss) -> Result<()> {
        match allowed {
            Loss::Nothing => self.check_unchanged(name).await,
            Loss::IgnoredFiles => self.check_applied(name).await.map(drop),
            Loss::Anything => Ok(()),
        }
    }

    async fn delete(&self, name: &str, allowed: Loss) -> Result<()> {
        let reference = WorkspaceRef::parse(name);
        match reference.snapshot() {
            Some(label) => self.delete_snapshot(&reference, label).await,
            None => self.delete_workspace(name, allowed).await,
        }
    }

    /// Deletes the temporary workspaces whose processes have ended.
    pub(in crate::host) async fn delete_abandoned_workspaces(&self) {
        for mark in TemporaryMark::abandoned(self.home()) {
            match self.delete(&mark.name, Loss::Anything).await {
                Err(error) if error.kind() != ErrorKind::NotFound => log_failure::<()>(Err(error)),
                _ => mark.remove(),
            }
        }
    }

    async fn delete_snapshot(&self, snapshot: &WorkspaceRef, label: &str) -> Result<()> {
        let saved = self.saved()?;
        self.end_live_directories(|other| other == snapshot, true).await?;
        let had_fork = saved.delete_internal_forks(|other| other == snapshot).await?;
        match saved.workspace(&snapshot.at(None)).await?.delete_snapshot(label).await {
            // The fork of an automatic snapshot outlasts the snapshot.
            Err(error) if error.kind() == ErrorKind::NotFound && had_fork => Ok(()),
            outcome => outcome,
        }
    }

    async fn delete_workspace(&self, name: &str, allowed: Loss) -> Result<()> {
        let saved = self.saved()?;
        let id = saved.info(name)?.id;
        let is_forced = allowed == Loss::Anything;
        let _lock =
            if is_forced { None } else { Some(saved.deletions.lock_for_deletion(id).await) };
        self.check_loss(name, allowed).await?;
        self.end_live_directories(|other| other.name() == name, is_forced).await?;

        // Ending its live directories may have imported more changes, so check again. The deletion
        // then happens only if nothing was written since that check began.
        let mut checked = None;
        if !is_forced {
            let workspace = saved.open(id).await?;
            checked = Some((workspace.checkpoint().await?, workspace));
        }
        self.check_loss(name, allowed).await?;
        saved.delete_internal_forks(|other| other.name() == name).await?;
        let delete = || match &checked {
            Some((checkpoint, workspace)) => saved.store.delete_if_unchanged(workspace, checkpoint),
            None => saved.store.delete(id),
        };
        self.shares.end_with(id, delete).await.map_err(|error| match error.kind() {
            ErrorKind::GuardFailed => {
                let message =
                    format!("cannot delete {name}: {error}; look at its changes, and try again");
                Error::new(ErrorKind::NotEmpty, message)
            }
            _ => error,
        })?;
        drop(checked);

        self.sandboxes.remove_tool_state(id);
        self.sandboxes.copies.forget_lost(name);
        self.remove_unused_source_folders().await
    }

    /// Ends the sandboxes and removes the copy directories of the workspaces that `is_chosen`
    /// accepts. With `discards`, the changes that are not imported yet are lost.
    async fn end_live_directories(
        &self,
        is_chosen: impl Fn(&WorkspaceRef) -> bool,
        discards: bool,
    ) -> Result<()> {
        let is_chosen = |workspace: &Workspace| {
            workspace.name().is_some_and(|name| is_chosen(&WorkspaceRef::parse(&name)))
        };
        for workspace in self.sandboxes.workspaces().await {
            if is_chosen(&workspace) {
                self.sandboxes.stop(&workspace, discards).await?;
            }
        }
        let how = if discards { UnmountMode::Discarding } else { UnmountMode::IfUnused };
        for dir in self.sandboxes.copies.dirs_of(is_chosen) {
            self.sandboxes.copies.unmount(&dir, how).await?;
        }
        Ok(())
    }
}

impl Handles<CheckUnchanged> for Session {
    async fn handle(&mut self, CheckUnchanged { name }: CheckUnchanged) -> Result<()> {
        if RemoteRef::is_remote(&name) {
            return self.check_published_unchanged(&name).await.map(drop);
        }
        self.host.check_unchanged(&name).await
    }
}

impl Handles<Delete> for Session {
    async fn handle(&mut self, Delete { name, force }: Delete) -> Result<()> {
        if RemoteRef::is_remote(&name) {
            return self.delete_published(&name, force).await;
        }
        self.host.delete(&name, if force { Loss::Anything } else { Loss::Nothing }).await
    }
}

impl Handles<DeleteLanded> for Session {
    async fn handle(&mut self, DeleteLanded { name }: DeleteLanded) -> Result<()> {
        self.host.delete_workspace(&name, Loss::IgnoredFiles).await
    }
}

impl Handles<DeleteLater> for Session {
    async fn handle(&mut self, DeleteLater { name }: DeleteLater) -> Result<()> {
        if self.host.saved.is_some() {
            self.open.temporary_workspace = Some(DeleteOnDrop(self.host.clone(), name));
        }
        Ok(())
    }
}
