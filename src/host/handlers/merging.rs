//! Requests that merge workspaces and resolve their conflicts.

use std::collections::HashSet;

use sandfs_core::{
    Conflict, Error, ErrorKind, MergeOptions, Merged, Result, Workspace, WorkspacePath,
};
use sandfs_formats::FileMerge;

use crate::{api::*, host::Session};

/// Returns for each of `others` the paths to merge, or `None` if it has none of those that were
/// named. Fails before anything is merged if none of them has one of the paths.
async fn paths_for_each(
    workspace: &Workspace,
    others: &[Workspace],
    options: &MergeOptions,
) -> Result<Vec<Option<Vec<WorkspacePath>>>> {
    if options.paths.is_empty() || others.len() == 1 {
        return Ok(vec![Some(options.paths.clone()); others.len()]);
    }
    let mut all = vec![None::<Vec<_>>; others.len()];
    let mut one = options.clone();
    for path in &options.paths {
        one.paths = vec![path.clone()];
        let mut outcome = Err(ErrorKind::NotFound.into());
        for (other, paths) in others.iter().zip(&mut all) {
            match workspace.incoming_change_set(other, &one).await {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    outcome = outcome.or(Err(error))
                }
                found => {
                    outcome = Ok(found.map(drop)?);
                    paths.get_or_insert_default().push(path.clone());
                }
            }
        }
        outcome?;
    }
    Ok(all)
}

impl Session {
    /// Returns the file merger's reports on the files in `merged` and in `conflicts`. An operation
    /// that planned again may have left reports on others.
    pub(super) fn take_file_merges<'a>(
        &self,
        merged: impl IntoIterator<Item = &'a WorkspacePath>,
        conflicts: impl IntoIterator<Item = &'a Conflict>,
    ) -> Vec<FileMerge> {
        let mut reports = self.file_merger.take_reports();
        if !reports.is_empty() {
            let merged = HashSet::<_>::from_iter(merged);
            let conflicting = HashSet::<_>::from_iter(conflicts.into_iter().map(|it| &it.path));
            reports.retain(|it| {
                if it.problem.is_none() { &merged } else { &conflicting }.contains(&it.path)
            });
        }
        reports
    }
}

impl Handles<Merge> for Session {
    async fn handle(&mut self, Merge { name, others, scope }: Merge) -> Result<Vec<Merged>> {
        let mut options = MergeOptions::default();
        options.scope = scope;
        Ok(self.handle(MergeChosen { name, others, options }).await?.0)
    }
}

impl Handles<MergeChosen> for Session {
    async fn handle(&mut self, request: MergeChosen) -> Result<(Vec<Merged>, Vec<FileMerge>)> {
        let MergeChosen { name, others, mut options } = request;
        if options.picks.is_some() && others.len() > 1 {
            let message = "hunks are picked from one workspace at a time; merge each by itself";
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let workspace = self.workspace(&name).await?;
        let incoming = self.workspaces(&others).await?;
        workspace.flush_all().await?;
        options.paths = workspace.unaliased(options.paths).await?;
        let paths = paths_for_each(&workspace, &incoming, &options).await?;
        let names = others.iter().map(|name| WorkspaceRef::parse(name).without_id().to_string());
        let _step = workspace.call(format!("merge {}", Vec::from_iter(names).join(" ")));
        self.file_merger.clear_reports();
        let mut merges = Vec::new();
        let mut file_merges = Vec::new();
        for (other, paths) in incoming.iter().zip(paths) {
            let Some(paths) = paths else {
                merges.push(Merged::default());
                continue;
            };
            options.paths = paths;
            let merged = merges.push_mut(workspace.merge_with(other, &options).await?);
            file_merges.extend(self.take_file_merges(&merged.merged, &merged.conflicts));
            if merged.is_blocked {
                break;
            }
        }
        Ok((merges, file_merges))
    }
}

impl Handles<Resolve> for Session {
    async fn handle(&mut self, Resolve { name, paths, how }: Resolve) -> Result<Vec<Conflict>> {
        let workspace = self.workspace(&name).await?;
        workspace.resolve(&workspace.unaliased(paths).await?, how).await
    }
}
