//! The `sandfs` command: its arguments, and the one place where an error is printed.

mod commands;
mod context;
mod flags;
mod output;

use std::{io, process::ExitCode};

use clap::Parser;

use self::{commands::Command, context::Context};

const AFTER_HELP: &str = "\
WS is a workspace's name, or a path at or inside its mount. SOURCE is a folder, written with a
\"/\" or as \".\". Workspaces are saved in $SANDFS_HOME, by default ~/.local/share/sandfs.

Example:
  sandfs mount ./project ws/base    # a copy-on-write view; ./project is never written
  sandfs fork ws/base ws/try        # an independent attempt, whatever the size
  sandfs changes ws/try";

/// Copy-on-write workspaces for agents and ordinary programs, mounted over loopback NFS.
#[derive(Parser)]
#[command(name = "sandfs", version, after_help = AFTER_HELP)]
struct Cli {
    /// Print the result as JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

/// Arguments that make no sense together.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Cli { json, command } = Cli::parse();
    command.run(&mut Context::new(json)).unwrap_or_else(|error| {
        // Whoever read the output has had enough of it.
        if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        output::note(format_args!("sandfs: {error:#}"));
        ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
    })
}
