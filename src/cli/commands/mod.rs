//! One file for each command.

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
mod pull;
mod push;
mod refresh;
mod rename;
mod resolve;
mod restore;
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
use crate::mount::nfs::root_step::RootStep;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Mount a source as a copy-on-write workspace, or mount a saved workspace
    Mount(mount::Args),
    /// Unmount a workspace; its changes stay saved
    Unmount(unmount::Args),
    /// Make an independent workspace that starts from another's present state
    Fork(fork::Args),
    /// Run a command with a workspace as its folder, with or without a mount
    Run(run::Args),
    /// Start an interactive shell in a workspace, as run does
    Enter(run::EnterArgs),
    /// Start a sandbox that lasts, for run and enter to join
    Start(start::Args),
    /// End a workspace's sandbox, or one command
    Stop(stop::Args),
    /// List the commands that run in sandboxes
    Ps(ps::Args),
    /// Show what a detached command has printed
    Output(output_of::Args),
    /// List the paths that a workspace added, modified or deleted
    Changes(changes::Args),
    /// Show the changes as a patch that git apply takes
    Diff(diff::Args),
    /// Put attempts side by side: files, lines and overlaps
    Compare(compare::Args),
    /// Bring other workspaces' changes into one
    Merge(merge::Args),
    /// End conflicts
    Resolve(resolve::Args),
    /// Write the changes to the sources, merged with what was done there meanwhile
    Apply(apply::Args),
    /// Keep a workspace's present state
    Snapshot(snapshot::Args),
    /// List a workspace's snapshots
    Snapshots(snapshots::Args),
    /// Go back to a snapshot, which can be undone
    Restore(restore::Args),
    /// Take back the last step; a second undo takes back the first
    Undo(undo::Args),
    /// List what was done in a workspace, by whom and through which door
    Log(log::Args),
    /// Give an agent file tools and a shell on a workspace, over MCP
    Serve(serve::Args),
    /// Add sandfs to a coding agent's settings for this project
    Setup(setup::Args),
    /// Run the built-in shell in a workspace: no mount, and no program of this machine
    Sh(sh::Args),
    /// Make paths read-only, append-only or hidden, or show which are
    Policy(policy::Args),
    /// Take in the new files, edits and commits of the sources
    Refresh(refresh::Args),
    /// Fetch now what will be read later from a repository, a bucket or an archive
    Prefetch(prefetch::Args),
    /// Show more sources in a workspace
    Map(map::Args),
    /// Take sources out of a workspace
    Unmap(unmap::Args),
    /// List the original that each file began as
    Mapping(mapping::Args),
    /// Copy a file or a folder out of a workspace
    Pull(pull::Args),
    /// Copy a file or a folder into a workspace
    Push(push::Args),
    /// Copy a whole workspace into a folder
    Materialize(materialize::Args),
    /// Make a workspace without serving it
    Create(create::Args),
    /// Serve a workspace over NFS, and print the command that mounts it
    Export(export::Args),
    /// Unmount a workspace and stop serving it; its changes stay saved
    Unexport(unexport::Args),
    /// List the workspaces, with their changes, commits and age
    List(list::Args),
    /// Describe one workspace
    Status(status::Args),
    /// Give a workspace another name
    Rename(rename::Args),
    /// Delete workspaces; their forks stay whole
    Delete(delete::Args),
    /// Delete the workspaces whose changes and commits have all landed
    Prune(prune::Args),
    /// Free the space that no workspace needs, which also happens by itself
    Gc(gc::Args),
    /// Start, stop or ask about the daemon, which other commands start by themselves
    #[command(subcommand)]
    Daemon(daemon::Action),
    /// Say what this machine can do, and how to get what is missing
    Check,
    /// Print the script that completes this command in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    #[command(subcommand, hide = true)]
    RootStep(RootStep),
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
            Self::Merge(args) => args.run(cx)?,
            Self::Resolve(args) => args.run(cx)?,
            Self::Apply(args) => args.run(cx)?,
            Self::Snapshot(args) => args.run(cx)?,
            Self::Snapshots(args) => args.run(cx)?,
            Self::Restore(args) => args.run(cx)?,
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
            Self::RootStep(step) => step.run()?,
            Self::ClaudeHook(args) => args.run(cx)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
