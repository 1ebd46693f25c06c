//! The subcommands, one in each file. A doc comment on a variant or on an argument is its help
//! text.

mod apply;
mod changes;
mod check;
mod claude_hook;
mod compare;
mod create;
mod daemon;
mod delete;
mod diff;
mod export;
mod fork;
mod gc;
mod list;
mod log;
mod map;
mod mapping;
mod materialize;
mod merge;
mod mount;
mod output_of;
mod policy;
mod prefetch;
mod prune;
mod ps;
mod publish;
mod pull;
mod push;
mod refresh;
mod rename;
mod resolve;
mod restore;
mod revert;
mod review;
mod run;
mod serve;
mod setup;
mod sh;
mod snapshot;
mod snapshots;
mod start;
mod status;
mod stop;
mod undo;
mod unexport;
mod unmap;
mod unmount;

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;

use super::{Cli, Context, output};
use crate::mount::nfs::privileged::PrivilegedAction;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Mount a source or an existing workspace as a copy-on-write folder
    Mount(mount::Args),
    /// Unmount a workspace; its changes stay saved
    Unmount(unmount::Args),
    /// Make an independent copy of a workspace, at the same cost whatever its size
    Fork(fork::Args),
    /// Run a command in a sandbox that has a workspace as its folder
    Run(run::Args),
    /// Open an interactive shell in a workspace's sandbox
    Enter(run::EnterArgs),
    /// Start a long-lived sandbox, which run and enter then use
    Start(start::Args),
    /// Stop a workspace's sandbox, or one command in it
    Stop(stop::Args),
    /// List the commands in sandboxes
    Ps(ps::Args),
    /// Show what a detached command has printed
    Output(output_of::Args),
    /// List the paths that a workspace added, modified or deleted
    Changes(changes::Args),
    /// Show the changes as a patch for git apply, or by cells, paragraphs and rows
    Diff(diff::Args),
    /// Compare several workspaces: changed files, changed lines and overlaps
    Compare(compare::Args),
    /// Open a page in the browser to compare attempts, pick their changes and apply them
    Review(review::Args),
    /// Merge the changes of other workspaces into one workspace
    Merge(merge::Args),
    /// Resolve conflicts by choosing a side, or mark them as fixed by hand
    Resolve(resolve::Args),
    /// Write the changes to the sources, merged with any edits made there since
    Apply(apply::Args),
    /// Send a workspace to a bucket or a shared folder, from which any machine can fork it
    Publish(publish::Args),
    /// Save a workspace's current state as a snapshot
    Snapshot(snapshot::Args),
    /// List a workspace's snapshots
    Snapshots(snapshots::Args),
    /// Return a workspace, or some of its paths, to a snapshot; this can be undone
    Restore(restore::Args),
    /// Put paths back as they are in the source; this can be undone
    Revert(revert::Args),
    /// Undo the last step; a second undo reverts the first undo
    Undo(undo::Args),
    /// Show what was done in a workspace, by whom, and through which interface
    Log(log::Args),
    /// Give an agent file tools and a shell on a workspace, over MCP
    Serve(serve::Args),
    /// Add sandfs to a coding agent's settings for this project
    Setup(setup::Args),
    /// Run the built-in shell in a workspace, with no mount and no real programs
    Sh(sh::Args),
    /// Make paths read-only, append-only or hidden, or show which are
    Policy(policy::Args),
    /// Update a workspace with the new files, edits and commits of its sources
    Refresh(refresh::Args),
    /// Download files of a repository, a bucket or an archive ahead of use
    Prefetch(prefetch::Args),
    /// Add sources to a workspace, each at its own path
    Map(map::Args),
    /// Remove sources from a workspace
    Unmap(unmap::Args),
    /// Show which source file each file of a workspace came from
    Mapping(mapping::Args),
    /// Copy a file or a folder out of a workspace
    Pull(pull::Args),
    /// Copy a file or a folder into a workspace
    Push(push::Args),
    /// Copy a whole workspace into a folder
    Materialize(materialize::Args),
    /// Create a workspace without mounting it
    Create(create::Args),
    /// Serve a workspace over NFS, and print the command that mounts it
    Export(export::Args),
    /// Unmount a workspace and stop serving it; its changes stay saved
    Unexport(unexport::Args),
    /// List the workspaces, with their changes, commits and age
    List(list::Args),
    /// Show a workspace's sources, mounts, changes and conflicts
    Status(status::Args),
    /// Rename a workspace
    Rename(rename::Args),
    /// Delete workspaces or snapshots; their forks are not affected
    Delete(delete::Args),
    /// Delete the workspaces whose changes and commits are all in their sources
    Prune(prune::Args),
    /// Free the disk space that no workspace needs; this also runs automatically
    Gc(gc::Args),
    /// Start, stop or check the daemon; other commands start it when needed
    #[command(subcommand)]
    Daemon(daemon::DaemonCommand),
    /// Check what this machine supports, and say how to get what is missing
    Check,
    /// Print a tab completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    #[command(subcommand, name = "root-step", hide = true)]
    PrivilegedAction(PrivilegedAction),
    #[command(hide = true)]
    ClaudeHook(claude_hook::Args),
}

impl Command {
    pub fn run(self, cx: &mut Context) -> Result<ExitCode> {
        match self {
            Self::Mount(args) => args.run(cx)?,
            Self::Unmount(args) => args.run(cx)?,
            Self::Fork(args) => args.run(cx)?,
            Self::Run(args) => return args.run(cx),
            Self::Enter(args) => return args.run(cx),
            Self::Start(args) => args.run(cx)?,
            Self::Stop(args) => args.run(cx)?,
            Self::Ps(args) => args.run(cx)?,
            Self::Output(args) => args.run(cx)?,
            Self::Changes(args) => args.run(cx)?,
            Self::Diff(args) => args.run(cx)?,
            Self::Compare(args) => args.run(cx)?,
            Self::Review(args) => args.run(cx)?,
            Self::Merge(args) => args.run(cx)?,
            Self::Resolve(args) => args.run(cx)?,
            Self::Apply(args) => args.run(cx)?,
            Self::Publish(args) => args.run(cx)?,
            Self::Snapshot(args) => args.run(cx)?,
            Self::Snapshots(args) => args.run(cx)?,
            Self::Restore(args) => args.run(cx)?,
            Self::Revert(args) => args.run(cx)?,
            Self::Undo(args) => args.run(cx)?,
            Self::Log(args) => args.run(cx)?,
            Self::Serve(args) => args.run(cx)?,
            Self::Setup(args) => args.run(cx)?,
            Self::Sh(args) => return args.run(cx),
            Self::Policy(args) => args.run(cx)?,
            Self::Refresh(args) => args.run(cx)?,
            Self::Prefetch(args) => args.run(cx)?,
            Self::Map(args) => args.run(cx)?,
            Self::Unmap(args) => args.run(cx)?,
            Self::Mapping(args) => args.run(cx)?,
            Self::Pull(args) => args.run(cx)?,
            Self::Push(args) => args.run(cx)?,
            Self::Materialize(args) => args.run(cx)?,
            Self::Create(args) => args.run(cx)?,
            Self::Export(args) => args.run(cx)?,
            Self::Unexport(args) => args.run(cx)?,
            Self::List(args) => args.run(cx)?,
            Self::Prune(args) => args.run(cx)?,
            Self::Status(args) => args.run(cx)?,
            Self::Rename(args) => args.run(cx)?,
            Self::Delete(args) => args.run(cx)?,
            Self::Gc(args) => args.run(cx)?,
            Self::Daemon(action) => return action.run(cx),
            Self::Check => check::run(cx)?,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "sandfs", &mut script);
                output::lines([String::from_utf8_lossy(&script).trim_end()])?;
            }
            Self::PrivilegedAction(step) => step.run()?,
            Self::ClaudeHook(args) => args.run(cx)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
