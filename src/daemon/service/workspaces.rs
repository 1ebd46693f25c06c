//! Requests that make, describe and delete workspaces.

use std::time::SystemTime;

use sandfs_core::{
    ChangeQuery, Collected, Error, ErrorKind, Mapping, Pinning, RefreshOptions, Result, Workspace,
    WorkspaceInfo, blocking, check_workspace_name,
};
use sandfs_nfs::{Backend, ShareOptions};
use sandfs_sources::{WorkTreeSource, refresh_with_git};

use super::{Service, notes::Note};
use crate::daemon::{
    live::{copies::Unmount, venv},
    request::*,
    run::is_anchor,
};

pub(super) fn summary(info: WorkspaceInfo) -> Summary {
    let WorkspaceInfo { id, name, parent, created, sources, policy, bytes, note } = info;
    Summary {
        id,
        name,
        parent,
        sources,
        policy,
        offer: Note::decode(&note).and_then(|it| it.offer()),
        bytes,
        created,
    }
}

fn taken(info: &WorkspaceInfo) -> Error {
    let of = match &info.sources[..] {
        [] => String::new(),
        sources => format!(" (of {})", sources.join(", ")),
    };
    let or = match info.sources.iter().any(|label| label.starts_with("git:")) {
        true => ", or move it to another commit with \"sandfs refresh --rev\"",
        false => "",
    };
    let message =
        format!("a workspace named {} exists already{of}; choose another name{or}", info.name);
    Error::new(ErrorKind::Exists, message)
}

/// What deleting a workspace may lose.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Loss {
    Nothing,
    IgnoredFiles,
    Anything,
}

impl Service {
    pub async fn create(&self, Create { name, sources, pinning, reuse }: Create) -> Result<bool> {
        let wanted = self.sources.open_all(sources, pinning.unwrap_or_default()).await?;
        if self.info(&name).is_err() {
            check_workspace_name(&name)?;
            let began = SystemTime::now();
            match self.shelf.store.create(&name, self.sources.mappings(wanted.clone()).await?).await
            {
                // Another command was faster.
                Err(_) if self.info(&name).is_ok() => {}
                outcome => return self.refresh_if_torn(&outcome?, began).await.map(|()| true),
            }
        }
        if reuse && !wanted.is_empty() {
            let workspace = self.workspace(&name).await?;
            let present = workspace.mappings()?;
            let has_pinning = |old: &&Mapping| pinning.is_none_or(|it| it == old.pinning);
            if wanted
                .iter()
                .all(|new| present.iter().filter(has_pinning).any(|old| new.is_met_by(old)))
            {
                self.catch_up_with_work_trees(&workspace).await?;
                return Ok(false);
            }
        }
        Err(taken(&self.info(&name)?))
    }

    /// Refreshes a new workspace if git changed its source while it was being made. It could
    /// otherwise have the history from before a checkout, and some files from after it.
    async fn refresh_if_torn(&self, workspace: &Workspace, began: SystemTime) -> Result<()> {
        let specs = Vec::from_iter(workspace.mappings()?.into_iter().filter_map(|it| it.spec));
        let opener = self.sources.opener.clone();
        let is_torn = blocking(move || {
            Ok(specs.iter().any(|it| WorkTreeSource::was_changed_since(it, began, &opener)))
        });
        if is_torn.await? {
            let options = RefreshOptions::default();
            refresh_with_git(workspace, &options, &self.sources.opener).await?;
        }
        Ok(())
    }

    /// Refreshes a workspace that was named by its source, if that does not show the present files
    /// and commits by itself.
    async fn catch_up_with_work_trees(&self, workspace: &Workspace) -> Result<()> {
        // `--frozen` asks for a view that moves only at an explicit refresh.
        let is_due = |it: &Mapping| {
            it.pinning != Pinning::Frozen
                && it.spec.as_ref().is_some_and(WorkTreeSource::has_private_git)
        };
        let mappings = workspace.mappings()?;
        if !mappings.iter().any(is_due) {
            return Ok(());
        }
        let mut options = RefreshOptions::default();
        let refreshed = match refresh_with_git(workspace, &options, &self.sources.opener).await {
            // git is at work in the workspace, and the next command may be the one that finishes that.
            Err(error) if error.kind() == ErrorKind::Busy => {
                options.unattended = true;
                workspace.refresh(&options).await?
            }
            outcome => outcome?.0,
        };
        let is_mounted = self.server.options(workspace.id()).is_some()
            || !self.runs.copies.dirs_of(|it| it.is(workspace)).is_empty();
        if is_mounted && !refreshed.changes.is_empty() {
            venv::relocate(&self.runs.live, workspace).await;
        }
        Ok(())
    }

    pub async fn fork(&self, Fork { name, names }: Fork) -> Result<()> {
        let from = self.workspace(&name).await?;
        for name in &names {
            check_workspace_name(name)?;
            self.info(name).map_or(Ok(()), |info| Err(taken(&info)))?;
        }
        // A fork is for writing, and only a new ticket would reach it at another address.
        let options =
            self.server.options(from.id()).map(|o| ShareOptions { read_only: false, ..o });
        let for_mount = self.shelf.notes.get(from.id()).is_ok_and(|note| note.for_mount);
        if options.is_some() && self.shelf.watch.table().overviews().next().is_some() {
            // Each fork is a folder at once, and its scripts must not work on the parent's.
            venv::relocate(&self.runs.live, &from).await;
        }
        let mut made = Vec::new();
        let mut fork_all = async || {
            for name in &names {
                let id = *made.push_mut(from.fork_as(name).await?.id());
                self.runs.note_fork(&from, id);
            }
            let Some(options) = options else { return Ok(()) };
            let _turn = self.listeners.lock().await;
            for (&id, name) in made.iter().zip(&names) {
                self.shelf.notes.change(id, |note| note.for_mount = for_mount)?;
                self.server.export(id, name, options)?;
            }
            Ok(())
        };
        let outcome = fork_all().await;
        if outcome.is_err() {
            for id in made {
                self.server.unexport(id);
                let _ = self.shelf.store.delete(id);
            }
        }
        self.show_shares().await;
        outcome
    }

    pub async fn fork_one(&self, ForkOne { name, to }: ForkOne) -> Result<Summary> {
        let stem = plain_name(&name);
        let numbered =
            (1u64..).map(|number| format!("{}-{number}", &stem[..stem.floor_char_boundary(100)]));
        let mut free = numbered.filter(|name| self.shelf.store.info(name).is_err());
        loop {
            let new = to.clone().or_else(|| free.next()).unwrap_or_default();
            match self.fork(Fork { name: name.clone(), names: vec![new.clone()] }).await {
                Err(error) if error.kind() == ErrorKind::Exists && to.is_none() => {}
                outcome => return outcome.and_then(|()| self.info(&new)).map(summary),
            }
        }
    }

    /// What deleting a workspace would lose, if anything.
    async fn changes_at_stake(&self, name: &str) -> Result<Option<String>> {
        let workspace = self.workspace(name).await?;
        if self.runs.is_in_use(&workspace).await {
            return Ok(Some("a command runs in it".into()));
        }
        let found = workspace.changes(&ChangeQuery::default()).await?;
        if workspace.is_applying()? {
            return Ok(Some("an apply was cut off, and only it can finish or undo that".into()));
        }
        let (mut in_git, files): (Vec<_>, Vec<_>) = found
            .changes
            .iter()
            .partition(|it| it.path.names().any(|name| name.as_bytes() == b".git"));
        // git rewrites its index even when it is only asked for the status.
        in_git.retain(|change| !change.path.as_bytes().ends_with(b"/index"));
        Ok(Some(match (&files[..], in_git.first()) {
            ([], None) if found.hidden > 0 => "it has changes that its policy hides".into(),
            ([], None) => return Ok(None),
            ([], Some(first)) => self.unlanded_commits(&workspace).await?.unwrap_or_else(|| {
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

    pub async fn check_unchanged(&self, CheckUnchanged { name }: CheckUnchanged) -> Result<()> {
        if name.contains('@') {
            return Ok(());
        }
        self.info(&name)?;
        let problem = match self.changes_at_stake(&name).await {
            Ok(None) => return Ok(()),
            Ok(Some(problem)) => problem,
            Err(error) => format!("its changes are unknown ({error})"),
        };
        let message = format!("cannot delete {name}: {problem}; add --force to lose them");
        Err(Error::new(ErrorKind::NotEmpty, message))
    }

    pub async fn delete(&self, Delete { name, force }: Delete) -> Result<()> {
        if let Some((owner, label)) = name.split_once('@') {
            self.release(|other| other == name, true).await?;
            let had_stand_in = self.drop_stand_ins(|other| other == name).await?;
            return match self.workspace(owner).await?.delete_snapshot(label).await {
                Err(error) if error.kind() == ErrorKind::NotFound && had_stand_in => Ok(()),
                outcome => outcome,
            };
        }
        self.delete_workspace(&name, if force { Loss::Anything } else { Loss::Nothing }).await
    }

    pub(super) async fn delete_workspace(&self, name: &str, loss: Loss) -> Result<()> {
        let id = self.info(name)?.id;
        let check = async || match loss {
            Loss::Nothing => self.check_unchanged(CheckUnchanged { name: name.into() }).await,
            Loss::IgnoredFiles => {
                self.check_landed(CheckLanded { name: name.into() }).await.map(drop)
            }
            Loss::Anything => Ok(()),
        };
        let _claim = match loss {
            Loss::Anything => None,
            _ => Some(self.deletions.claim(id).await),
        };
        check().await?;
        self.release(|other| plain_name(other) == name, loss == Loss::Anything).await?;
        // Closing its live directories may have imported more changes, so check again. The
        // deletion then happens only if nothing was written since that check began.
        let mut checked = None;
        if loss != Loss::Anything {
            let workspace = Backend::open(&*self.shelf, id).await?;
            checked = Some((workspace.checkpoint().await?, workspace));
        }
        check().await?;
        self.drop_stand_ins(|other| other.split('@').next() == Some(name)).await?;
        let delete = || match &checked {
            Some((checkpoint, workspace)) => {
                self.shelf.store.delete_if_unchanged(workspace, checkpoint)
            }
            None => self.shelf.store.delete(id),
        };
        self.end_share(id, delete).await.map_err(|error| match error.kind() {
            ErrorKind::GuardFailed => {
                let message =
                    format!("cannot delete {name}: {error}; look at its changes, and try again");
                Error::new(ErrorKind::NotEmpty, message)
            }
            _ => error,
        })?;
        drop(checked);
        self.runs.forget_tools(id);
        self.runs.copies.forget_lost(name);
        self.remove_unused_snapshots().await
    }

    /// Removes the private git directories that no workspace needs any more.
    async fn remove_unused_snapshots(&self) -> Result<()> {
        let (store, opener) = (self.shelf.store.clone(), self.sources.opener.clone());
        // The store is asked anew for each one, since a workspace may be made meanwhile.
        let is_needed = move |family| store.families().map_or(true, |all| all.contains(&family));
        blocking(move || {
            opener.remove_unused_snapshots(is_needed);
            Ok(())
        })
        .await
    }

    /// Ends the sandboxes and removes the copy directories of the workspaces whose names are
    /// wanted. With `force`, what they hold is lost.
    async fn release(&self, is_wanted: impl Fn(&str) -> bool, force: bool) -> Result<()> {
        let has_name =
            |workspace: &Workspace| workspace.name().is_some_and(|name| is_wanted(&name));
        for workspace in self.runs.workspaces().await.into_iter().filter(has_name) {
            self.runs.stop(self.this.upgrade().as_ref(), &workspace, force).await?;
        }
        for dir in self.runs.copies.dirs_of(has_name) {
            self.runs
                .copies
                .unmount(&dir, if force { Unmount::Discarding } else { Unmount::IfUnused })
                .await?;
        }
        Ok(())
    }

    pub async fn list(&self, _: List) -> Result<Vec<Summary>> {
        Ok(self
            .shelf
            .store
            .list()
            .into_iter()
            .filter(|it| !is_anchor(&it.name))
            .map(summary)
            .collect())
    }

    pub async fn describe(&self, Describe { name }: Describe) -> Result<Summary> {
        self.info(&name).map(summary)
    }

    pub async fn collect(&self, Collect { drops_undo }: Collect) -> Result<Collected> {
        for info in
            self.shelf.store.list().into_iter().filter(|it| drops_undo && !is_anchor(&it.name))
        {
            let workspace = self.shelf.store.workspace_by_id(info.id).await?;
            workspace.forget_steps().await?;
            workspace.forget_apply().await?;
        }
        self.runs.collect(self.shelf.store.list().iter().map(|it| it.id).collect()).await?;
        self.remove_unused_snapshots().await?;
        self.shelf.store.gc().await
    }

    pub async fn drop_tool_state(&self, _: DropToolState) -> Result<()> {
        self.runs.collect(Vec::new()).await
    }
}
