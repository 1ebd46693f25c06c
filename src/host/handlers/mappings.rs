//! Requests that map sources into a workspace, and bring in what has changed in them.

use sandfs_core::{
    Globs, NewMapping, Prefetched, Progress, Refreshed, Result, Workspace, WorkspacePath,
};
use sandfs_formats::FileMerge;
use sandfs_sources::{Moved, RemoteRef, RepositoryRefresh, move_to_revision, refresh_with_git};

use crate::{api::*, host::Session, mount::live::venv};

/// Returns the rule by which a policy keeps the mapping at `at` read-only.
///
/// The rule is the literal path followed by `/.`. It matches what the path alone would, and that
/// ending tells it from a user's rule for the same path, which must survive an unmap.
pub(crate) fn read_only_rule(at: &WorkspacePath) -> String {
    format!("{}/.", Globs::literal(at).trim_end_matches('/'))
}

fn read_only_rules<'a>(paths: impl IntoIterator<Item = &'a WorkspacePath>) -> Globs {
    Globs { read_only: paths.into_iter().map(read_only_rule).collect(), ..Globs::default() }
}

/// Maps sources that are open already, and makes them read-only if that is asked for.
pub(crate) async fn map_sources(
    workspace: &Workspace,
    mappings: Vec<NewMapping>,
    read_only: bool,
) -> Result<()> {
    let rules = read_only_rules(mappings.iter().map(|mapping| &mapping.at)).read_only;
    workspace.map_all(mappings).await?;
    if read_only {
        workspace.change_policy(|globs| globs.read_only.extend_from_slice(&rules)).await?;
    }
    Ok(())
}

impl Session {
    /// Relocates a venv that a refresh may have brought into a mounted workspace.
    pub(super) async fn relocate_after_refresh(
        &self,
        name: &str,
        workspace: &Workspace,
        refreshed: &Refreshed,
    ) {
        let is_mounted = !self.path_aliases(name).is_empty() || self.host.has_copy(workspace);
        if is_mounted && !refreshed.changes.is_empty() {
            venv::relocate(&self.host.sandboxes.live, workspace).await;
        }
    }

    async fn map(&mut self, Map { name, sources, pinning }: Map, read_only: bool) -> Result<()> {
        let workspace = self.workspace(&name).await?;
        let requested = self.host.sources.open_all(sources, pinning).await?;
        map_sources(&workspace, self.host.sources.mappings(requested).await?, read_only).await?;
        if read_only {
            self.propagate_policy(&name, &workspace.policy().globs()).await?;
        }
        Ok(())
    }
}

impl Handles<Map> for Session {
    async fn handle(&mut self, request: Map) -> Result<()> {
        self.map(request, false).await
    }
}

impl Handles<MapReadOnly> for Session {
    async fn handle(&mut self, MapReadOnly { request }: MapReadOnly) -> Result<()> {
        self.map(request, true).await
    }
}

impl Handles<Unmap> for Session {
    async fn handle(&mut self, Unmap { name, paths }: Unmap) -> Result<()> {
        let workspace = self.workspace(&name).await?;
        workspace.unmap(&paths).await?;
        let lift = read_only_rules(&paths);
        let present = workspace.policy().globs().read_only;
        if lift.read_only.iter().any(|rule| present.contains(rule)) {
            self.handle(ChangePolicy { name, clears: false, lift, add: Globs::default() }).await?;
        }
        Ok(())
    }
}

impl Handles<RefreshWithGit> for Session {
    async fn handle(
        &mut self,
        RefreshWithGit { name, options }: RefreshWithGit,
    ) -> Result<(Refreshed, Vec<RepositoryRefresh>)> {
        let workspace = self.workspace(&name).await?;
        let has_published = options.dirs.is_none()
            && workspace.mappings()?.iter().any(|it| RemoteRef::is_remote(&it.label));
        let _step = has_published.then(|| workspace.call("refresh"));
        let (mut refreshed, mut repositories) =
            refresh_with_git(&workspace, &options, &self.host.sources.opener).await?;
        if has_published {
            let (more, kept) = self.refresh_published(&workspace, None).await?;
            refreshed.changes.extend(more.changes);
            refreshed.changes.sort_by(|a, b| a.path.cmp(&b.path));
            refreshed.conflicts.extend(more.conflicts);
            repositories.extend(kept);
        }
        self.relocate_after_refresh(&name, &workspace, &refreshed).await;
        Ok((refreshed, repositories))
    }
}

impl Handles<RefreshWithMerges> for Session {
    async fn handle(
        &mut self,
        RefreshWithMerges { request }: RefreshWithMerges,
    ) -> Result<(Refreshed, Vec<RepositoryRefresh>, Vec<FileMerge>)> {
        self.file_merger.clear_reports();
        let (refreshed, repositories) = self.handle(request).await?;
        let changed = refreshed.changes.iter().map(|change| &change.path);
        let file_merges = self.take_file_merges(changed, &refreshed.conflicts);
        Ok((refreshed, repositories, file_merges))
    }
}

impl Handles<Refresh> for Session {
    async fn handle(&mut self, Refresh { name, options }: Refresh) -> Result<Refreshed> {
        let (refreshed, _) = self.handle(RefreshWithGit { name, options }).await?;
        Ok(refreshed)
    }
}

impl Handles<MoveToRevision> for Session {
    async fn handle(&mut self, request: MoveToRevision) -> Result<Moved> {
        let MoveToRevision { name, revision, environment } = request;
        let workspace = self.workspace(&name).await?;
        move_to_revision(&workspace, &revision, &environment, &self.host.sources.opener).await
    }
}

impl Handles<Prefetch> for Session {
    async fn handle(&mut self, request: Prefetch) -> Result<(Prefetched, u64)> {
        let workspace = self.workspace(&request.name).await?;
        let progress = Progress::default();
        let client_gone = self.client_gone();
        let prefetch = async {
            tokio::select! {
                done = workspace.prefetch(&request.paths, &progress) => done,
                () = client_gone => Ok(Prefetched::default()),
            }
        };
        let prefetched = self.host.with_progress(request.meter, &progress, prefetch).await?;
        Ok((prefetched, self.host.sources.opener.cache().limit()))
    }
}
