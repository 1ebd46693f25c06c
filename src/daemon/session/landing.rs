//! Requests that bring changes together, and move them between a workspace and folders.

use sandfs_core::{
    Applied, ApplyOptions, Conflict, Error, IfOpen, Interface, Merged, Prefetched, Progress,
    PullOptions, Refreshed, Result, Transferred,
};
use sandfs_sources::{Branch, BranchReport, Commits, Moved, RepositoryRefresh};

use super::Session;
use crate::daemon::{live::venv, request::*};

impl Session {
    /// Lets other connections follow `work` while it runs.
    pub(super) async fn metered<T>(
        &self,
        meter: Meter,
        progress: &Progress,
        work: impl Future<Output = T>,
    ) -> T {
        let Some(service) = &self.service else { return work.await };
        service.meters.lock().insert(meter, progress.clone());
        let outcome = work.await;
        service.meters.lock().remove(&meter);
        outcome
    }

    /// Adds to the refusal to replace an open file how the client can insist. `flag` is the
    /// command's.
    fn advise_force(&self, error: Error, flag: &str) -> Error {
        let way = if self.actor.door == Interface::Python { "force=True" } else { flag };
        error.word_remedy(|remedy| match remedy {
            sandfs_core::Remedy::ReplaceOpenFile => format!("{way} writes it anyway"),
            other => other.to_string(),
        })
    }

    pub(crate) async fn merge(
        &mut self,
        Merge { name, others, scope }: Merge,
    ) -> Result<Vec<Merged>> {
        let (workspace, mut all) = (self.workspace(&name).await?, Vec::<Merged>::new());
        let sides = self.workspaces(&others).await?;
        workspace.flush_all().await?;
        let shown = |name: &String| {
            format!("{}{}", plain_name(name), name.find('@').map_or("", |sign| &name[sign..]))
        };
        let _call =
            workspace.call(format!("merge {}", Vec::from_iter(others.iter().map(shown)).join(" ")));
        for other in sides {
            if all.last().is_none_or(|last| !last.is_blocked) {
                all.push(workspace.merge(&other, scope).await?);
            }
        }
        Ok(all)
    }

    pub(crate) async fn resolve(
        &mut self,
        Resolve { name, paths, how }: Resolve,
    ) -> Result<Vec<Conflict>> {
        let workspace = self.workspace(&name).await?;
        workspace.resolve(&workspace.unaliased(paths).await?, how).await
    }

    pub(crate) async fn apply(&mut self, request: Apply) -> Result<Applied> {
        self.apply_with(request, IfOpen::Refuse)
            .await
            .map_err(|it| self.advise_force(it, "--force"))
    }

    pub(crate) async fn force_apply(
        &mut self,
        ForceApply { request }: ForceApply,
    ) -> Result<Applied> {
        self.apply_with(request, IfOpen::Replace).await
    }

    async fn apply_with(&mut self, request: Apply, if_open: IfOpen) -> Result<Applied> {
        let Apply { name, to, paths, with_ignored, dry_run, meter } = request;
        let to = match to {
            Some(folder) => Some(self.sources.passing(folder).await?),
            None => None,
        };
        let workspace = self.workspace(&name).await?;
        if to.is_none() && !dry_run {
            self.runs.check_apply(&workspace).await?;
        }
        let paths = workspace.unaliased(paths).await?;
        let options =
            ApplyOptions { to, paths, with_ignored, dry_run, progress: Progress::default() };
        self.metered(meter, &options.progress, workspace.apply_with(&options, if_open)).await
    }

    pub(crate) async fn commit_to_branch(
        &mut self,
        request: CommitToBranch,
    ) -> Result<BranchReport> {
        let CommitToBranch { name, mut options, environment } = request;
        let workspace = self.workspace(&name).await?;
        options.paths = workspace.unaliased(options.paths).await?;
        sandfs_sources::commit_to_branch(&workspace, options, &environment, &self.sources.opener)
            .await
    }

    pub(crate) async fn apply_to_branch(&mut self, request: ApplyToBranch) -> Result<Branch> {
        let ApplyToBranch { name, options, environment } = request;
        Ok(self.commit_to_branch(CommitToBranch { name, options, environment }).await?.branch)
    }

    pub(crate) async fn count_commits(
        &mut self,
        CountCommits { name }: CountCommits,
    ) -> Result<Commits> {
        sandfs_sources::commits(&self.workspace(&name).await?, &self.sources.opener).await
    }

    pub(crate) async fn undo_apply(&mut self, request: UndoApply) -> Result<Applied> {
        self.undo_apply_with(request, IfOpen::Refuse)
            .await
            .map_err(|it| self.advise_force(it, "--force"))
    }

    pub(crate) async fn force_undo_apply(
        &mut self,
        ForceUndoApply { request }: ForceUndoApply,
    ) -> Result<Applied> {
        self.undo_apply_with(request, IfOpen::Replace).await
    }

    async fn undo_apply_with(&mut self, request: UndoApply, if_open: IfOpen) -> Result<Applied> {
        let UndoApply { name, dry_run, meter } = request;
        let (workspace, progress) = (self.workspace(&name).await?, Progress::default());
        if !dry_run {
            self.runs.check_apply(&workspace).await?;
        }
        self.metered(meter, &progress, workspace.undo_apply_with(dry_run, &progress, if_open)).await
    }

    pub(crate) async fn refresh(
        &mut self,
        Refresh { name, options }: Refresh,
    ) -> Result<Refreshed> {
        Ok(self.refresh_with_git(RefreshWithGit { name, options }).await?.0)
    }

    pub(crate) async fn refresh_with_git(
        &mut self,
        RefreshWithGit { name, options }: RefreshWithGit,
    ) -> Result<(Refreshed, Vec<RepositoryRefresh>)> {
        let workspace = self.workspace(&name).await?;
        let (refreshed, repositories) =
            sandfs_sources::refresh_with_git(&workspace, &options, &self.sources.opener).await?;
        let is_mounted = !self.windows(&name).is_empty()
            || !self.runs.copies.dirs_of(|it| it.is(&workspace)).is_empty();
        if is_mounted && !refreshed.changes.is_empty() {
            venv::relocate(&self.runs.live, &workspace).await;
        }
        Ok((refreshed, repositories))
    }

    pub(crate) async fn move_to_revision(&mut self, request: MoveToRevision) -> Result<Moved> {
        let MoveToRevision { name, revision, environment } = request;
        let workspace = self.workspace(&name).await?;
        sandfs_sources::move_to_revision(&workspace, &revision, &environment, &self.sources.opener)
            .await
    }

    pub(crate) async fn prefetch(&mut self, request: Prefetch) -> Result<(Prefetched, u64)> {
        let (workspace, progress) = (self.workspace(&request.name).await?, Progress::default());
        let work = self.metered(request.meter, &progress, async {
            tokio::select! {
                done = workspace.prefetch(&request.paths, &progress) => done,
                () = self.abandoned() => Ok(Prefetched::default()),
            }
        });
        Ok((work.await?, self.sources.opener.cache().limit()))
    }

    pub(crate) async fn map(&mut self, Map { name, sources, pinning }: Map) -> Result<()> {
        let workspace = self.workspace(&name).await?;
        let wanted = self.sources.open_all(sources, pinning).await?;
        workspace.map_all(self.sources.mappings(wanted).await?).await
    }

    pub(crate) async fn unmap(&mut self, Unmap { name, paths }: Unmap) -> Result<()> {
        self.workspace(&name).await?.unmap(&paths).await
    }

    pub(crate) async fn pull(&mut self, request: Pull) -> Result<Transferred> {
        self.pull_with(request, IfOpen::Refuse)
            .await
            .map_err(|it| self.advise_force(it, "--even-if-open"))
    }

    pub(crate) async fn force_pull(
        &mut self,
        ForcePull { request }: ForcePull,
    ) -> Result<Transferred> {
        self.pull_with(request, IfOpen::Replace).await
    }

    async fn pull_with(&mut self, request: Pull, if_open: IfOpen) -> Result<Transferred> {
        let Pull { name, path, folder, to, strategy, overwrite, meter } = request;
        let (workspace, folder) =
            (self.workspace(&name).await?, self.sources.passing(folder).await?);
        let options = PullOptions { strategy, overwrite, progress: Progress::default() };
        self.metered(
            meter,
            &options.progress,
            workspace.pull_with(&path, folder, &to, &options, if_open),
        )
        .await
    }

    pub(crate) async fn push(
        &mut self,
        Push { name, source, path, meter }: Push,
    ) -> Result<Transferred> {
        let (workspace, source) =
            (self.workspace(&name).await?, self.sources.passing(source).await?);
        let progress = Progress::default();
        self.metered(meter, &progress, workspace.push(source, &path, &progress)).await
    }
}
