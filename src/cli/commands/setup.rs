//! `sandfs setup`

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use serde_json::{Value, json};

use crate::{
    cli::{
        Context, UsageError,
        agents::{Agent, FileChange, Setup, WorktreeOptions, project},
        output,
    },
    platform::quote_path,
};

#[derive(clap::Args)]
#[command(after_help = "The settings are for this project and this machine, and git ignores them.")]
pub(in crate::cli) struct Args {
    /// The coding agent or the editor
    #[arg(value_enum)]
    client: Agent,
    /// The project [default: the top of the git work tree that you are in, else this folder]
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// Show the changes, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Remove the settings. Workspaces and worktrees stay
    #[arg(long, conflicts_with_all = ["force", "worktrees", "via"])]
    remove: bool,
    /// Write even to a file that git tracks
    #[arg(long)]
    force: bool,
    /// Leave Claude Code's worktree hooks as they are
    #[arg(long, conflicts_with_all = ["worktrees", "via"])]
    no_hooks: bool,
    #[command(flatten)]
    worktree_options: WorktreeOptions,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let is_claude = self.client == Agent::ClaudeCode;
        let WorktreeOptions { worktrees, via } = &self.worktree_options;
        if !is_claude && (self.no_hooks || worktrees.is_some() || via.is_some()) {
            bail!(UsageError("--no-hooks, --worktrees and --via are only for claude-code".into()));
        }
        let setup = Setup {
            agent: self.client,
            project: self.find_project()?,
            has_hooks: is_claude && !self.no_hooks,
        };
        let changes = if self.remove {
            setup.remove()?
        } else {
            check_project(cx, &setup.project)?;
            setup.install(&cx.home()?, &self.worktree_options, self.force)?
        };
        let printed = if cx.json { Ok(()) } else { show(&changes) };
        if !self.dry_run {
            changes.iter().try_for_each(FileChange::write)?;
        }
        // A closed pipe counts as success, so it is reported only after the files are written.
        printed?;
        if cx.json {
            let files = Vec::from_iter(changes.iter().map(describe));
            let mut result = json!({ "dry_run": self.dry_run, "files": files });
            output::set_path(&mut result, "project", setup.project.as_os_str().as_encoded_bytes());
            return Ok(output::json(result)?);
        }
        let project = quote_path(&setup.project);
        if changes.is_empty() {
            let state = if self.remove { "is not set up" } else { "is set up already" };
            output::note(format_args!("sandfs {state} for {project}, so nothing was changed"));
        } else if self.dry_run {
            output::note("nothing was written, because of --dry-run");
        } else if !self.remove {
            output::note(format_args!(
                "sandfs is set up for {project}; {}",
                self.client.next_step()
            ));
        }
        Ok(())
    }

    fn find_project(&self) -> Result<PathBuf> {
        let given = self.project.as_deref().unwrap_or(Path::new("."));
        let dir = dunce::canonicalize(given)
            .with_context(|| format!("cannot find the project {}", quote_path(given)))?;
        if !dir.is_dir() {
            bail!("{} is not a folder; give --project the project's folder", quote_path(given));
        }
        let top = if self.client == Agent::ClaudeCode {
            // Claude Code has one set of local settings for a repository and all its worktrees.
            project::main_work_tree(&dir)
        } else if self.project.is_none() {
            project::work_tree(&dir)
        } else {
            None
        };
        Ok(top.unwrap_or(dir))
    }
}

/// Fails if `project` is the root, the user's home directory or a folder inside a workspace.
fn check_project(cx: &mut Context, project: &Path) -> Result<()> {
    // In the home directory, a project's settings files are those for all projects.
    let user_home = std::env::home_dir().and_then(|dir| dunce::canonicalize(dir).ok());
    if project.parent().is_none() || user_home.is_some_and(|dir| dir == project) {
        bail!(
            "{} is not a project; run this in one, or name one with --project",
            quote_path(project)
        );
    }
    if let Some((name, _)) = cx.locate_in_workspace(project)? {
        bail!("{} is in the workspace {name}; run this in the project itself", quote_path(project));
    }
    Ok(())
}

fn show(changes: &[FileChange]) -> std::io::Result<()> {
    let mut lines = Vec::new();
    for change in changes {
        lines.push(format!("{} {}", change.action(), quote_path(change.path())));
        lines
            .extend(change.edits.iter().map(|edit| format!("  {}", output::escape_controls(edit))));
    }
    output::lines(lines)
}

fn describe(change: &FileChange) -> Value {
    let mut entry = json!({ "action": change.action(), "edits": change.edits });
    output::set_path(&mut entry, "path", change.path().as_os_str().as_encoded_bytes());
    entry
}
