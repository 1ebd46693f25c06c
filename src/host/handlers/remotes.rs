//! Requests about remotes, and about the workspaces that are published there.

use std::sync::Arc;

use bytes::Bytes;
use sandfs_core::{
    ChangeQuery, CommitRef, Error, ErrorKind, MergeOptions, Progress, Refreshed, Remedy, Result,
    Source, SourceOpener, Workspace,
};
use sandfs_sources::{
    ListedRef, Published, RemoteCollected, RemoteRef, RemoteSource, RepositoryRefresh,
    collect_remote, delete_ref, list_refs, publish,
};

use crate::{
    api::*,
    host::{Session, saved::summary},
    platform::cannot,
};

impl Session {
    /// Opens a published workspace as a source. It may follow the outside sources that `earlier`
    /// does.
    pub(super) async fn open_published(
        &self,
        reference: &RemoteRef,
        earlier: Option<&RemoteSource>,
    ) -> Result<Arc<dyn Source>> {
        let opener = &self.host.sources.opener;
        let mut source = RemoteSource::open(reference, &self.environment(), opener).await?;
        if let Some(earlier) = earlier {
            source = source.trusting_as(earlier);
        }
        source.check_outside_sources()?;
        Ok(Arc::new(source))
    }

    /// Moves each mapping of a published workspace to the commit that its name stands for now.
    /// `root` names another commit for the mapping at the root.
    pub(super) async fn refresh_published(
        &self,
        workspace: &Workspace,
        root: Option<&RemoteRef>,
    ) -> Result<(Refreshed, Vec<RepositoryRefresh>)> {
        let mut all = Refreshed::default();
        let mut repositories = Vec::new();
        for mapping in workspace.mappings()? {
            let Some(spec) = mapping.spec.filter(|_| RemoteRef::is_remote(&mapping.label)) else {
                continue;
            };
            let old = self.host.sources.open(&spec).map_err(cannot("open the source"))?;
            let Some(old) = RemoteSource::of(&*old) else { continue };
            let chosen = root.filter(|_| mapping.at.is_root()).cloned();
            let reference = chosen.unwrap_or_else(|| old.reference().latest());
            let new = self.open_published(&reference, Some(old)).await?;
            let refreshed = if mapping.at.is_root() {
                let moved = workspace.move_to_commit(new).await?;
                repositories
                    .extend(moved.kept_repositories.into_iter().map(RepositoryRefresh::left));
                moved.refreshed
            } else if RemoteSource::of(&*new).is_some_and(|it| it.reference() != old.reference()) {
                workspace.move_to(&mapping.at, new, None).await?
            } else {
                continue;
            };
            all.changes.extend(refreshed.changes);
            all.conflicts.extend(refreshed.conflicts);
        }
        Ok((all, repositories))
    }

    /// Fails if a published workspace has changes. Returns the exact reference to what it checked.
    pub(super) async fn check_published_unchanged(&mut self, name: &str) -> Result<RemoteRef> {
        let check = async {
            let view = self.workspace(name).await?;
            let source = view.published_source().ok_or(ErrorKind::Invalid)?;
            let exact = RemoteSource::of(&*source).ok_or(ErrorKind::Invalid)?.reference();
            let found = view.changes(&ChangeQuery::default()).await?;
            Ok::<_, Error>((exact, found.changes.len() as u64 + found.hidden))
        };
        let problem = match check.await {
            Ok((exact, 0)) => return Ok(exact),
            Ok(_) => format!("it has changes (see \"sandfs changes {name} --all\")"),
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(error),
            Err(error) => format!("its changes are unknown ({})", error.problem()),
        };
        let message = format!("cannot delete {name}: {problem}");
        Err(Error::new(ErrorKind::NotEmpty, message).with_remedy(Remedy::DiscardChanges))
    }

    /// Deletes a name from its remote. One that has changes needs `force`.
    pub(super) async fn delete_published(&mut self, name: &str, force: bool) -> Result<()> {
        let reference = match force {
            true => RemoteRef::parse(name)?,
            false => self.check_published_unchanged(name).await?,
        };
        delete_ref(&reference, &self.environment(), &self.host.sources.opener).await
    }

    /// Returns the workspace with local sources that has published the latest of these commits'
    /// lines.
    async fn publisher_of(&self, commits: &[CommitRef]) -> Result<Option<Summary>> {
        let saved = self.host.saved()?;
        let mut found = Vec::new();
        for info in saved.list() {
            let is_local = !info.sources.iter().any(RemoteRef::is_remote);
            if !is_local || WorkspaceRef::parse(&info.name).is_snapshot() {
                continue;
            }
            // A damaged workspace must not prevent the review of another one.
            let Ok(workspace) = saved.open(info.id).await else { continue };
            let own = workspace.published_commits()?;
            let shared = commits.iter().filter(|it| own.iter().any(|own| own.line == it.line));
            found.extend(shared.map(|it| it.time).max().map(|time| (time, summary(info))));
        }
        Ok(found.into_iter().max_by_key(|it| it.0).map(|it| it.1))
    }
}

impl Handles<Publish> for Session {
    async fn handle(&mut self, request: Publish) -> Result<Published> {
        let Publish { name, to, options, meter } = request;
        let to = RemoteRef::parse(&to)?;
        let workspace = self.workspace(&name).await?;
        workspace.flush_all().await?;
        let (environment, progress) = (self.environment(), Progress::default());
        let opener = &self.host.sources.opener;
        let client_gone = self.client_gone();
        let work = async {
            tokio::select! {
                done = publish(&workspace, &to, &options, &environment, opener, &progress) => done,
                () = client_gone => Err(Error::new(ErrorKind::Io, "the publish was interrupted")),
            }
        };
        self.host.with_progress(meter, &progress, work).await
    }
}

impl Handles<ListRemote> for Session {
    async fn handle(&mut self, ListRemote { remote }: ListRemote) -> Result<Vec<ListedRef>> {
        let place = RemoteRef::parse_place(&remote)?;
        list_refs(&place, &self.environment(), &self.host.sources.opener).await
    }
}

impl Handles<CollectRemote> for Session {
    async fn handle(&mut self, request: CollectRemote) -> Result<RemoteCollected> {
        let place = RemoteRef::parse_place(&request.remote)?;
        let environment = self.environment();
        tokio::select! {
            done = collect_remote(&place, request.grace, &environment, &self.host.sources.opener) => done,
            () = self.client_gone() => Err(Error::new(ErrorKind::Io, "the collection was interrupted")),
        }
    }
}

impl Handles<ResolveRemote> for Session {
    async fn handle(&mut self, ResolveRemote { name }: ResolveRemote) -> Result<(String, String)> {
        RemoteRef::parse(&name)?;
        let source = self.workspace(&name).await?.published_source().ok_or(ErrorKind::Invalid)?;
        let source = RemoteSource::of(&*source).ok_or(ErrorKind::Invalid)?;
        Ok((source.reference().to_string(), source.message().into()))
    }
}

impl Handles<MoveToPublished> for Session {
    async fn handle(
        &mut self,
        MoveToPublished { name, to }: MoveToPublished,
    ) -> Result<(Refreshed, Vec<RepositoryRefresh>)> {
        let to = RemoteRef::parse(&to)?;
        let workspace = self.workspace(&name).await?;
        if workspace.published_source().is_none() {
            let name = WorkspaceRef::parse(&name).without_id();
            let message =
                format!("{name} was not forked from a remote; merge {to} into it instead");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let _step = workspace.call("refresh");
        let (refreshed, repositories) = self.refresh_published(&workspace, Some(&to)).await?;
        self.relocate_after_refresh(&name, &workspace, &refreshed).await;
        Ok((refreshed, repositories))
    }
}

/// The annotation of a workspace that was made to review a published one: that one's line, in hex.
/// No other workspace is reused for a later commit.
const REVIEWED_LINE: &str = "reviewed-line-1";

impl Handles<ImportPublished> for Session {
    async fn handle(&mut self, ImportPublished { name }: ImportPublished) -> Result<Summary> {
        let reference = RemoteRef::parse(&name)?;
        let theirs = self.workspace(&name).await?;
        let source = theirs.published_source().ok_or(ErrorKind::Invalid)?;
        let commits = source.published().ok_or(ErrorKind::Invalid)?.commit().latest();
        let own_line = commits.first().ok_or(ErrorKind::Invalid)?.line;
        let own_line = Bytes::from(format!("{own_line:016x}"));
        let saved = self.host.saved()?.clone();

        let numbered = (1..).map(|number| numbered_name(reference.name(), number));
        let mut local = String::new();
        for candidate in [reference.name().to_owned()].into_iter().chain(numbered) {
            local = candidate;
            let Ok(info) = saved.info(&local) else { break };
            let mark = saved.open(info.id).await.and_then(|it| it.annotation(REVIEWED_LINE));
            if mark.is_ok_and(|mark| mark.as_ref() == Some(&own_line)) {
                break;
            }
        }
        let is_new = saved.info(&local).is_err();
        if is_new {
            let publisher = self.publisher_of(&commits).await?;
            let from = publisher.map_or(name, |it| it.exact_name());
            self.handle(Fork { name: from, names: vec![local.clone()] }).await?;
        }
        let workspace = self.workspace(&local).await?;
        if is_new {
            workspace.annotate(REVIEWED_LINE, own_line).await?;
        }
        let _step = workspace.call(format!("merge {}", reference.latest()));
        if let Err(error) = workspace.merge_with(&theirs, &MergeOptions::default()).await {
            if is_new {
                let _ = self.handle(Delete { name: local, force: true }).await;
            }
            return Err(error);
        }
        saved.info(&local).map(summary)
    }
}
