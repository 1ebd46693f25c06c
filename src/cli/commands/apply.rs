//! `sandfs apply`

use std::{ffi::OsString, path::PathBuf};

use anyhow::{Result, bail};
use sandfs_core::{Applied, Conflict, ConflictKind, IfOpen, Pick, quote};
use sandfs_formats::FileMerge;
use sandfs_sources::{Branch, BranchOptions, BranchReport, Environment};

use crate::{
    api::{
        Apply, ApplyChosen, ChangesOf, CommitToBranch, ForceUndoApply, ListSandboxes, Query,
        UndoApply, json,
    },
    cli::{ConflictsError, Context, flags::ScopeFlag, output, picking::pick_hunks, report},
    client::create_destination,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// Write to this folder, which is empty or a copy of the source, instead. The workspace keeps
    /// its changes
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    /// Commit to this branch of the source repository instead, after any commits made in the
    /// workspace. The branch must be new, or made by this workspace. The workspace keeps its
    /// changes
    #[arg(long, value_name = "B", conflicts_with_all = ["to", "undo"])]
    branch: Option<String>,
    /// The message of that commit [default: "Apply the changes of WS"]
    #[arg(short, long, requires = "branch")]
    message: Option<String>,
    /// Only say what would be written
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    scope: ScopeFlag,
    /// Undo the last apply in the source, and keep the edits made there since
    #[arg(long, conflicts_with_all = ["to", "all", "paths"])]
    undo: bool,
    /// Overwrite a database or a document even if a program has it open. This does not override
    /// conflicts
    #[arg(long, alias = "even-if-open", conflicts_with = "branch")]
    force: bool,
    /// Ask about each hunk. Those that you leave stay changes of the workspace
    #[arg(short, long, conflicts_with_all = ["branch", "undo"])]
    patch: bool,
    /// The snapshot that you reviewed. If the changes to apply differ from its own, nothing is
    /// written
    #[arg(long, value_name = "SNAPSHOT", conflicts_with_all = ["branch", "undo"])]
    reviewed: Option<String>,
    /// Only what is at or under these paths
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

/// Prints what `apply --branch` did to the branch, and what it had to leave out.
fn note_branch(name: &str, branch: &str, outcome: &BranchReport) {
    for path in &outcome.taken_along {
        let path = output::relative(path);
        output::note(format_args!("{path}: the branch took along your uncommitted edit"));
    }
    for path in &outcome.dropped {
        let path = output::relative(path);
        output::note(format_args!("{path}: the branch no longer has its earlier change"));
    }
    if outcome.inherited > 0 {
        output::note(format_args!(
            "the branch builds on {} of yours that your HEAD no longer has; \"sandfs refresh {name}\" \
             moves it onto your HEAD",
            output::count(outcome.inherited, "commit")
        ));
    }
    for path in &outcome.left_out {
        let path = output::relative(path);
        output::note(format_args!(
            "left out {path}, which is another repository; \"sandfs apply {name} -- {path}\" writes its files"
        ));
    }
    if outcome.is_other_branch {
        output::note(format_args!(
            "{name} has a branch {branch} that is not checked out; only its commits are taken"
        ));
    }
    let Some(commit) = &outcome.branch.commit else { return };
    for path in &outcome.submodules {
        output::note(format_args!(
            "the submodule {} has a branch {branch} too; push that as well",
            output::relative(path)
        ));
    }
    let inside = match outcome.branch.carried {
        0 => String::new(),
        count => format!(", with {} from inside", output::count(count, "commit")),
    };
    output::note(match &outcome.previous {
        None => format!("made the branch {branch} at {commit}{inside}"),
        Some(previous) if previous == commit => {
            format!("the branch {branch} has all of it already")
        }
        Some(previous) => {
            format!("moved the branch {branch} from {previous:.12} to {commit}{inside}")
        }
    });
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let mut outcome = BranchReport::default();
        let mut file_merges = Vec::new();
        let picks = self.pick(cx, &name)?;
        let is_declined = picks.as_ref().is_some_and(Vec::is_empty);
        match &self.branch {
            _ if is_declined => {}
            Some(branch) => outcome = self.commit(cx, &name, branch)?,
            None if self.undo => outcome.branch.applied = self.undo_apply(cx, &name)?,
            None => (outcome.branch.applied, file_merges) = self.write_back(cx, &name, picks)?,
        }
        let applied = &outcome.branch.applied;
        if cx.json {
            let object = json::apply(&outcome, self.branch.as_deref(), self.dry_run);
            output::json(json::with_file_merges(object, &file_merges))?;
        } else {
            output::lines(report::change_lines(&applied.changes.changes))?;
        }
        report::show_conflicts(cx, &applied.conflicts)?;
        if let Some(folder) = &applied.elsewhere {
            output::note(format_args!("the last apply went to {folder}"));
        }
        report::note_left_out(&applied.changes);
        report::note_commits(cx, &name, &applied.changes);
        if !self.undo {
            let sandboxes = cx.request(ListSandboxes { name: Some(name.clone()) })?;
            if sandboxes.iter().flat_map(|it| &it.processes).any(|it| it.state.status().is_none()) {
                output::note(format_args!(
                    "a command is still running in {name}, so more changes may follow; \
                     see \"sandfs ps {name}\""
                ));
            }
        }
        for path in &applied.merged {
            output::note(format_args!(
                "{}: merged with the edits in the source",
                output::relative(path)
            ));
        }
        report::note_file_merges(&file_merges);
        for path in &applied.kept {
            output::note(format_args!(
                "{}: stays, because it holds files that the workspace did not delete",
                output::relative(path)
            ));
        }
        if !applied.conflicts.is_empty() {
            let count = output::count(applied.conflicts.len() as u64, "conflict");
            bail!(ConflictsError(format!(
                "nothing was written, because of {count}; {}",
                self.advice(&name, &applied.conflicts)
            )));
        }
        if let Some(branch) = &self.branch {
            note_branch(&name, &quote(branch.as_bytes()), &outcome);
        }
        if applied.changes.changes.is_empty() && self.branch.is_none() && !is_declined {
            output::note("all of it is there already");
        } else if self.dry_run {
            output::note("nothing was written, as this is a dry run");
        }
        Ok(())
    }

    /// Commits the changes to `branch` of the source repository.
    fn commit(&self, cx: &mut Context, name: &str, branch: &str) -> Result<BranchReport> {
        let options = BranchOptions {
            branch: branch.into(),
            message: self.message.clone().unwrap_or(format!("Apply the changes of {name}")),
            paths: cx.paths(name, &self.paths)?,
            with_ignored: self.scope.all,
            dry_run: self.dry_run,
        };
        cx.request(CommitToBranch {
            name: name.into(),
            options,
            environment: Environment::current(),
        })
    }

    /// Asks about each hunk, if the user wants that.
    fn pick(&self, cx: &mut Context, name: &str) -> Result<Option<Vec<Pick>>> {
        if !self.patch {
            return Ok(None);
        }
        let paths = cx.paths(name, &self.paths)?;
        let query = Query { name: name.into(), since: None, paths, scope: self.scope.scope() };
        pick_hunks(cx, ChangesOf::Workspace(query), "Apply").map(Some)
    }

    fn undo_apply(&self, cx: &mut Context, name: &str) -> Result<Applied> {
        let undo = |meter| UndoApply { name: name.into(), dry_run: self.dry_run, meter };
        if self.force {
            return cx.request_with_progress(|meter| ForceUndoApply { request: undo(meter) });
        }
        cx.request_with_progress(undo)
    }

    /// Writes the changes back to the sources or to `--to`.
    fn write_back(
        &self,
        cx: &mut Context,
        name: &str,
        picks: Option<Vec<Pick>>,
    ) -> Result<(Applied, Vec<FileMerge>)> {
        let mut reviewed = None;
        if let Some(label) = &self.reviewed {
            reviewed = Some(format!("{name}@{}", cx.find_snapshot(name, label)?.label()));
        }
        let dry_run = self.dry_run;
        if !dry_run && let Some(dir) = &self.to {
            create_destination(dir)?;
        }
        let to = self.to.as_ref().map(|dir| cx.host_path(dir)).transpose()?;
        let paths = cx.paths(name, &self.paths)?;
        let with_ignored = self.scope.all;
        cx.request_with_progress(|meter| ApplyChosen {
            request: Apply { name: name.into(), to, paths, with_ignored, dry_run, meter },
            picks,
            reviewed,
            if_open: if self.force { IfOpen::Replace } else { IfOpen::Refuse },
            saves_conflicts: false,
        })
    }

    /// Returns the next step after an apply that conflicts have stopped.
    fn advice(&self, name: &str, conflicts: &[Conflict]) -> String {
        // Only these kinds of conflict are stored in the workspace for `sandfs resolve`.
        let is_saved =
            |it: &Conflict| !matches!(it.kind, ConflictKind::BadName | ConflictKind::Device);
        if self.undo {
            "the folder changed there after the apply: revert those edits, or move the files away"
                .into()
        } else if conflicts.iter().any(|it| it.with.as_deref() == Some(Branch::OTHER_SIDE)) {
            "those files build on versions of yours that git does not have: commit them and refresh, \
             or name only the others after \"--\""
                .into()
        } else if conflicts.iter().any(|it| it.with.is_some()) {
            report::how_to_resolve(name, conflicts)
        } else if self.to.is_some() {
            "--to needs an empty folder or a copy of the source: fix those paths there".into()
        } else if !conflicts.iter().any(is_saved) {
            "fix those paths, or name only the others after \"--\"".into()
        } else if self.dry_run {
            "a real apply would record them for \"sandfs resolve\"".into()
        } else {
            report::how_to_resolve(name, conflicts)
        }
    }
}
