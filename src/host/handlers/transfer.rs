//! Requests that move files between a workspace and its sources or other folders.

use sandfs_core::{
    Applied, ApplyChoice, ApplyOptions, IfOpen, Progress, PullOptions, Result, Transferred,
};
use sandfs_formats::FileMerge;
use sandfs_sources::{Branch, BranchReport, commit_to_branch};

use crate::{api::*, host::Session};

impl Session {
    async fn apply(&mut self, request: Apply, choice: ApplyChoice) -> Result<Applied> {
        let Apply { name, to, paths, with_ignored, dry_run, meter } = request;
        let to = match to {
            Some(folder) => Some(self.host.sources.open_once(folder).await?),
            None => None,
        };
        let workspace = self.workspace(&name).await?;
        if to.is_none() && !dry_run {
            self.host.sandboxes.check_apply(&workspace).await?;
        }
        let paths = workspace.unaliased(paths).await?;
        let progress = Progress::default();
        let options = ApplyOptions { to, paths, with_ignored, dry_run, progress };
        let apply = workspace.apply_chosen(&options, &choice);
        self.host.with_progress(meter, &options.progress, apply).await
    }

    async fn undo_apply(&mut self, request: UndoApply, if_open: IfOpen) -> Result<Applied> {
        let UndoApply { name, dry_run, meter } = request;
        let workspace = self.workspace(&name).await?;
        if !dry_run {
            self.host.sandboxes.check_apply(&workspace).await?;
        }
        let progress = Progress::default();
        let undo = workspace.undo_apply_with(dry_run, &progress, if_open);
        self.host.with_progress(meter, &progress, undo).await
    }

    async fn pull(&mut self, request: Pull, if_open: IfOpen) -> Result<Transferred> {
        let Pull { name, path, folder, to, strategy, overwrite, meter } = request;
        let workspace = self.workspace(&name).await?;
        let folder = self.host.sources.open_once(folder).await?;
        let options = PullOptions { strategy, overwrite, progress: Progress::default() };
        let pull = workspace.pull_with(&path, folder, &to, &options, if_open);
        self.host.with_progress(meter, &options.progress, pull).await
    }
}

impl Handles<Apply> for Session {
    async fn handle(&mut self, request: Apply) -> Result<Applied> {
        self.apply(request, ApplyChoice::default()).await
    }
}

impl Handles<ForceApply> for Session {
    async fn handle(&mut self, ForceApply { request }: ForceApply) -> Result<Applied> {
        let mut choice = ApplyChoice::default();
        choice.if_open = IfOpen::Replace;
        self.apply(request, choice).await
    }
}

impl Handles<ApplyChosen> for Session {
    async fn handle(&mut self, chosen: ApplyChosen) -> Result<(Applied, Vec<FileMerge>)> {
        let mut choice = ApplyChoice::default();
        choice.picks = chosen.picks;
        choice.reviewed = self.workspace_if_named(chosen.reviewed).await?;
        choice.if_open = chosen.if_open;
        choice.saves_conflicts = chosen.saves_conflicts;
        self.file_merger.clear_reports();
        let applied = self.apply(chosen.request, choice).await?;
        let file_merges = self.take_file_merges(&applied.merged, &applied.conflicts);
        Ok((applied, file_merges))
    }
}

impl Handles<UndoApply> for Session {
    async fn handle(&mut self, request: UndoApply) -> Result<Applied> {
        self.undo_apply(request, IfOpen::Refuse).await
    }
}

impl Handles<ForceUndoApply> for Session {
    async fn handle(&mut self, ForceUndoApply { request }: ForceUndoApply) -> Result<Applied> {
        self.undo_apply(request, IfOpen::Replace).await
    }
}

impl Handles<CommitToBranch> for Session {
    async fn handle(&mut self, request: CommitToBranch) -> Result<BranchReport> {
        let CommitToBranch { name, mut options, environment } = request;
        let workspace = self.workspace(&name).await?;
        options.paths = workspace.unaliased(options.paths).await?;
        commit_to_branch(&workspace, options, &environment, &self.host.sources.opener).await
    }
}

impl Handles<ApplyToBranch> for Session {
    async fn handle(&mut self, request: ApplyToBranch) -> Result<Branch> {
        let ApplyToBranch { name, options, environment } = request;
        Ok(self.handle(CommitToBranch { name, options, environment }).await?.branch)
    }
}

impl Handles<Pull> for Session {
    async fn handle(&mut self, request: Pull) -> Result<Transferred> {
        self.pull(request, IfOpen::Refuse).await
    }
}

impl Handles<ForcePull> for Session {
    async fn handle(&mut self, ForcePull { request }: ForcePull) -> Result<Transferred> {
        self.pull(request, IfOpen::Replace).await
    }
}

impl Handles<Push> for Session {
    async fn handle(&mut self, Push { name, source, path, meter }: Push) -> Result<Transferred> {
        let workspace = self.workspace(&name).await?;
        let source = self.host.sources.open_once(source).await?;
        let progress = Progress::default();
        self.host.with_progress(meter, &progress, workspace.push(source, &path, &progress)).await
    }
}
