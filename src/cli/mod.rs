//! The `sandfs` command: it parses the arguments, runs a subcommand, and prints any error.

mod agents;
mod commands;
mod context;
mod flags;
mod help;
mod locations;
mod mounting;
mod output;
mod picking;
mod progress;
mod remedy;
mod report;

use std::{io, process::ExitCode};

use clap::Parser;

use self::{commands::Command, context::Context};

/// Copy-on-write workspaces for agents and ordinary programs, mounted over loopback NFS.
#[derive(Parser)]
#[command(name = "sandfs", version)]
struct Cli {
    /// Print the result as JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

/// An error in the arguments that clap cannot detect. The exit status is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct UsageError(String);

/// The error of a command that found conflicts. Its text says how to resolve them, and the exit
/// status is 3.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct ConflictsError(String);

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Cli { json, command } = Cli::try_parse().unwrap_or_else(|error| help::exit_with(error));
    command.run(&mut Context::new(json)).unwrap_or_else(|mut error| {
        // The reader of the output has closed the pipe, as `head` does. That is not a failure.
        if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        remedy::reword(&mut error, "--force");
        output::note(format_args!("sandfs: {error:#}"));
        ExitCode::from(if error.is::<UsageError>() {
            2
        } else if error.is::<ConflictsError>() {
            3
        } else {
            1
        })
    })
}
