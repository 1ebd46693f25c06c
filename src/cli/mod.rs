//! The `sandfs` command: its arguments, and the one place where an error is printed.

mod agents;
mod commands;
mod context;
mod flags;
mod meter;
mod output;
mod remedy;
mod report;

use std::{io, process::ExitCode};

use clap::Parser;

use self::{commands::Command, context::Context};

const AFTER_HELP: &str = "\
WS is a workspace's name, or a path at or inside its folder, and WS@SNAPSHOT an earlier state.
SOURCE is a folder, written with a \"/\" or as \".\", git:PATH_OR_URL[@REV], s3://BUCKET/PREFIX (also
gs:// and az://) or archive:FILE. Workspaces are saved in $SANDFS_HOME, by default
~/.local/share/sandfs. Exit status: 0 done, 1 failed, 2 wrong usage, 3 conflicts.

Example:
  sandfs mount ./project ws/base    # a copy-on-write view; ./project stays as it is
  sandfs fork ws/base ws/try        # an independent attempt, whatever the size
  sandfs run try -- make test       # any command there, in a sandbox
  sandfs diff ws/try                # what was done there
  sandfs apply ws/try               # write it to ./project, merged with your own edits";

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

/// The command found conflicts, and says what to do about them.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Conflicts(String);

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Cli { json, command } = Cli::parse();
    command.run(&mut Context::new(json)).unwrap_or_else(|mut error| {
        // Whoever read the output has had enough of it.
        if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        remedy::word(&mut error, "--force");
        output::note(format_args!("sandfs: {error:#}"));
        ExitCode::from(if error.is::<Usage>() {
            2
        } else if error.is::<Conflicts>() {
            3
        } else {
            1
        })
    })
}
