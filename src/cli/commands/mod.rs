//! One file for each command.

mod changes;
mod check;
mod create;
mod daemon;
mod delete;
mod export;
mod fork;
mod gc;
mod list;
mod mount;
mod status;
mod unexport;
mod unmount;

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;

use super::{Cli, Context, output};
use crate::daemon::mounts::root_step::RootStep;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Mount a folder as a copy-on-write workspace, or mount a saved workspace
    Mount(mount::Args),
    /// Unmount a workspace; its changes stay saved
    Unmount(unmount::Args),
    /// Make an independent workspace that starts from another's present state
    Fork(fork::Args),
    /// List the paths that a workspace added, modified or deleted
    Changes(changes::Args),
    /// Make a workspace without serving it
    Create(create::Args),
    /// Serve a workspace over NFS, and print the command that mounts it
    Export(export::Args),
    /// Unmount a workspace and stop serving it; its changes stay saved
    Unexport(unexport::Args),
    /// List the workspaces
    List,
    /// Describe one workspace
    Status(status::Args),
    /// Delete workspaces; their forks stay whole
    Delete(delete::Args),
    /// Free the space that no workspace needs, which also happens by itself
    Gc,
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
}

impl Command {
    pub fn run(self, cx: &mut Context) -> Result<ExitCode> {
        match self {
            Self::Mount(args) => args.run(cx)?,
            Self::Unmount(args) => args.run(cx)?,
            Self::Fork(args) => args.run(cx)?,
            Self::Changes(args) => args.run(cx)?,
            Self::Create(args) => args.run(cx)?,
            Self::Export(args) => args.run(cx)?,
            Self::Unexport(args) => args.run(cx)?,
            Self::List => list::run(cx)?,
            Self::Status(args) => args.run(cx)?,
            Self::Delete(args) => args.run(cx)?,
            Self::Gc => gc::run(cx)?,
            Self::Daemon(action) => return action.run(cx),
            Self::Check => check::run(cx)?,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "sandfs", &mut script);
                output::lines([String::from_utf8_lossy(&script).trim_end()])?;
            }
            Self::RootStep(step) => step.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
