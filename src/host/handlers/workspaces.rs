//! Requests that make, fork and describe saved workspaces.

use std::time::SystemTime;

use sandfs_core::{
    Error, ErrorKind, Mapping, NewMapping, Pinning, RefreshOptions, Result, Workspace,
    WorkspaceInfo, WorkspacePath, blocking, check_workspace_name,
};
use sandfs_nfs::ShareOptions;
use sandfs_sources::{RemoteRef, WorkTreeSource, refresh_with_git};

use crate::{
    api::*,
    host::{Host, Session, saved::summary},
    mount::live::venv,
};

fn name_taken(info: &WorkspaceInfo) -> Error {
    let of = match &info.sources[..] {
        [] => String::new(),
        sources => format!(" (of {})", sources.join(", ")),
    };
    let has_commit = info.sources.iter().any(|label| label.starts_with("git:"));
    let or = if has_commit {
        ", or move it to another commit with \"sandfs refresh --rev\""
    } else {
        ""
    };
    let message =
        format!("a workspace named {} exists already{of}; choose another name{or}", info.name);
    Error::new(ErrorKind::Exists, message)
}

impl Host {
    /// Refreshes a new workspace if git has changed its source since `began`. The workspace could
    /// otherwise have the history from before a checkout, and some files from after it.
    async fn refresh_if_torn(&self, workspace: &Workspace, began: SystemTime) -> Result<()> {
        let specs = Vec::from_iter(workspace.mappings()?.into_iter().filter_map(|it| it.spec));
        let opener = self.sources.opener.clone();
        let is_torn = blocking(move || {
            Ok(specs.iter().any(|spec| WorkTreeSource::was_changed_since(spec, began, &opener)))
        });
        if is_torn.await? {
            refresh_with_git(workspace, &RefreshOptions::default(), &self.sources.opener).await?;
        }
        Ok(())
    }

    /// Refreshes a workspace that maps a git work tree. A user who names a workspace by its source
    /// expects to see the present files and commits.
    async fn refresh_work_trees(&self, workspace: &Workspace) -> Result<()> {
        // `Pinning::Frozen` asks for a view that changes only at an explicit refresh.
        let is_due = |mapping: &Mapping| {
            mapping.pinning != Pinning::Frozen
                && mapping.spec.as_ref().is_some_and(WorkTreeSource::has_private_git)
        };
        if !workspace.mappings()?.iter().any(is_due) {
            return Ok(());
        }
        let mut options = RefreshOptions::default();
        let refreshed = match refresh_with_git(workspace, &options, &self.sources.opener).await {
            // A git operation is unfinished in the workspace, and the user's next command may be
            // the one that finishes it. So only the files are refreshed.
            Err(error) if error.kind() == ErrorKind::Busy => {
                options.unattended = true;
                workspace.refresh(&options).await?
            }
            outcome => outcome?.0,
        };
        let is_mounted = self.shares.options(workspace.id()).is_some() || self.has_copy(workspace);
        if is_mounted && !refreshed.changes.is_empty() {
            venv::relocate(&self.sandboxes.live, workspace).await;
        }
        Ok(())
    }

    /// Forks a workspace under each of `names`. If one fork fails, the others are deleted again.
    async fn fork(&self, parent: &Workspace, names: &[String]) -> Result<()> {
        let saved = self.saved()?;
        for name in names {
            check_workspace_name(name)?;
            if let Ok(info) = saved.info(name) {
                return Err(name_taken(&info));
            }
        }
        // A fork inherits its parent's share, but it is for writing. It does not inherit another
        // address, because only a new ticket would reach it there.
        let inherited = self.shares.options(parent.id());
        let inherited = inherited.map(|options| ShareOptions { read_only: false, ..options });
        let for_mount = self.shares.note(parent.id()).is_ok_and(|note| note.for_mount);
        if inherited.is_some() && !self.shares.mounts(None).is_empty() {
            // Each fork is a folder of that mount at once, and the scripts of its venv must not
            // work on the parent's files.
            venv::relocate(&self.sandboxes.live, parent).await;
        }
        let mut forks = Vec::new();
        let outcome = async {
            for name in names {
                let id = parent.fork_as(name).await?.id();
                forks.push((id, name.as_str()));
                self.sandboxes.inherit_tool_state(parent, id);
            }
            match inherited {
                Some(options) => self.shares.export_forks(&forks, options, for_mount).await,
                None => Ok(()),
            }
        };
        let outcome = outcome.await;
        if outcome.is_err() {
            for (id, _) in forks {
                self.shares.server()?.unexport(id);
                let _ = saved.store.delete(id);
            }
        }
        self.shares.revalidate_overviews().await;
        outcome
    }

    /// Makes a workspace. One with a published workspace at its root is a fork of that one's
    /// template.
    async fn create(&self, name: &str, mut mappings: Vec<NewMapping>) -> Result<Workspace> {
        let saved = self.saved()?;
        let is_published = |it: &NewMapping| it.at.is_root() && it.source.published().is_some();
        let Some(position) = mappings.iter().position(is_published) else {
            return saved.store.create(name, mappings).await;
        };
        let (template, _guard) =
            saved.templates.open(&saved.store, mappings.remove(position)).await?;
        let workspace = template.fork_as(name).await?;
        if !mappings.is_empty()
            && let Err(error) = workspace.map_all(mappings).await
        {
            return saved.store.delete(workspace.id()).and(Err(error));
        }
        Ok(workspace)
    }
}

impl Session {
    /// Forks the saved or the published workspace `name` under each of `names`.
    async fn fork(&self, name: &str, names: &[String]) -> Result<()> {
        let saved = self.host.saved()?;
        if !RemoteRef::is_remote(name) {
            return self
                .host
                .fork(&saved.workspace(&WorkspaceRef::parse(name)).await?, names)
                .await;
        }
        let source = self.open_published(&RemoteRef::parse(name)?, None).await?;
        let root = NewMapping { at: WorkspacePath::root(), source, pinning: Pinning::default() };
        let (template, _guard) = saved.templates.open(&saved.store, root).await?;
        self.host.fork(&template, names).await
    }
}

impl Handles<Create> for Session {
    async fn handle(&mut self, Create { name, sources, pinning, reuse }: Create) -> Result<bool> {
        let host = &self.host;
        let saved = host.saved()?;
        let requested = host.sources.open_all(sources, pinning.unwrap_or_default()).await?;
        if saved.info(&name).is_err() {
            check_workspace_name(&name)?;
            let began = SystemTime::now();
            let mappings = host.sources.mappings(requested.clone()).await?;
            match host.create(&name, mappings).await {
                // Another client has made it meanwhile.
                Err(_) if saved.info(&name).is_ok() => {}
                created => {
                    host.refresh_if_torn(&created?, began).await?;
                    return Ok(true);
                }
            }
        }
        if reuse && !requested.is_empty() {
            let workspace = saved.workspace(&WorkspaceRef::parse(&name)).await?;
            let mut present = workspace.mappings()?;
            present.retain(|old| pinning.is_none_or(|pinning| pinning == old.pinning));
            if requested.iter().all(|new| present.iter().any(|old| new.matches(old))) {
                host.refresh_work_trees(&workspace).await?;
                if let Some(published) = requested.iter().find_map(|it| it.published()) {
                    let to = published.reference().to_string();
                    self.handle(MoveToPublished { name, to }).await?;
                }
                return Ok(false);
            }
        }
        Err(name_taken(&saved.info(&name)?))
    }
}

impl Handles<Fork> for Session {
    async fn handle(&mut self, Fork { name, names }: Fork) -> Result<()> {
        self.fork(&name, &names).await
    }
}

impl Handles<ForkOne> for Session {
    async fn handle(&mut self, ForkOne { name, to }: ForkOne) -> Result<Summary> {
        let saved = self.host.saved()?;
        let stem = match RemoteRef::is_remote(&name) {
            true => RemoteRef::parse(&name)?.name().to_owned(),
            false => WorkspaceRef::parse(&name).name().to_owned(),
        };
        let numbered = (1..).map(|number| numbered_name(&stem, number));
        let mut free = numbered.filter(|name| saved.store.info(name).is_err());
        loop {
            let new = [to.clone().or_else(|| free.next()).unwrap_or_default()];
            match self.fork(&name, &new).await {
                // Another client has taken that name meanwhile.
                Err(error) if error.kind() == ErrorKind::Exists && to.is_none() => {}
                Err(error) => return Err(error),
                Ok(()) => return saved.info(&new[0]).map(summary),
            }
        }
    }
}

impl Handles<List> for Session {
    async fn handle(&mut self, _: List) -> Result<Vec<Summary>> {
        Ok(self.host.saved()?.list().into_iter().map(summary).collect())
    }
}

impl Handles<Describe> for Session {
    async fn handle(&mut self, Describe { name }: Describe) -> Result<Summary> {
        self.host.saved()?.info(&name).map(summary)
    }
}

impl Handles<DescribeExact> for Session {
    async fn handle(&mut self, DescribeExact { name }: DescribeExact) -> Result<Summary> {
        self.host.saved()?.owner_info(&WorkspaceRef::parse(&name)).map(summary)
    }
}
