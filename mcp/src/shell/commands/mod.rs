//! The commands that the shell offers.
//!
//! Each command declares the flags that it supports, and any other flag ends the script. bashkit's
//! implementation is used where the differential tests show it to be right.

mod archives;
mod command;
mod data;
mod files;
mod flags;
mod library;
mod process;
mod rg;
mod text;
mod time;
mod workspace;
mod xargs;

use std::sync::Arc;

use bashkit::BashBuilder;
use sandfs_core::Error;

pub(super) use self::process::reason;
use self::{
    command::{Command, Drains, Implementation},
    flags::Arguments,
    process::{Adapter, Failure, Outcome, Process, WithName},
};
use super::worker::Client;
use crate::tool_result::invalid;

pub(super) const USE_RUN: &str = "real programs need the tool run, or \"sandfs run\"";
/// The name of the script's user, who owns every file.
const USER: &str = "sandbox";

/// The commands by topic, as `help` lists them.
const TOPICS: [(&str, &[&[Command]]); 7] = [
    ("The workspace", &[workspace::COMMANDS, &[HELP]]),
    ("Files", files::COMMANDS),
    ("Searching and editing", &[library::SEARCH]),
    ("Text", text::COMMANDS),
    ("Data", data::COMMANDS),
    ("Archives", archives::COMMANDS),
    ("Scripts", &[&[xargs::XARGS], library::SCRIPTING, library::CHECKED_BUILTINS, time::COMMANDS]),
];

const HELP: Command = Command::blocking("help", "--flags", "[COMMAND...]", help);

fn all() -> impl Iterator<Item = &'static Command> {
    TOPICS.iter().flat_map(|(_, modules)| modules.iter().copied().flatten())
}

fn find(name: &str) -> Option<&'static Command> {
    all().find(|command| command.name == name)
}

/// Returns the sorted names of all commands and builtins.
fn names() -> Vec<&'static str> {
    let mut names = Vec::from_iter(all().map(|it| it.name).chain(library::builtins()));
    names.sort_unstable();
    names
}

/// Returns the error that ends a script which uses something that the shell does not support.
///
/// Continuing, as after a failed command, could destroy data. The script `sort -X a > b; mv b a` is
/// correct if GNU's `sort` has `-X`, but here it would empty `a`.
pub(super) fn refusal(reason: String) -> Error {
    invalid(format!("{reason}; {USE_RUN}"))
}

/// Registers exactly the commands that are declared here with an interpreter. The command named
/// `original` keeps bashkit's implementation, even if we have our own.
pub(super) fn register(
    builder: BashBuilder,
    client: &Arc<Client>,
    original: Option<&str>,
) -> BashBuilder {
    let names = names();
    let mut builder = library::install_hooks(builder, client)
        .username(USER)
        .builtin_filter(move |name| names.binary_search(&name).is_ok());
    let is_ours = |command: &&Command| {
        !matches!(command.implementation, Implementation::Library(_))
            && Some(command.name) != original
    };
    for command in all().filter(is_ours) {
        builder = builder.command(command.name, Adapter { command, client: client.clone() });
    }
    builder
}

/// Returns whether a command runs no other command in the script's interpreter. An empty name is
/// that of an assignment.
pub(super) fn is_self_contained(name: &str) -> bool {
    let runs_others = "bash sh eval source . exec command builtin alias trap env timeout";
    !runs_others.split(' ').any(|it| it == name) && (name.is_empty() || names().contains(&name))
}

/// Returns whether a command with these arguments reads all of its stdin.
pub(super) fn drains_stdin(name: &str, args: Vec<String>) -> bool {
    find(name).is_some_and(|command| command.drains_stdin(args))
}

fn help(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    for name in &args.operands {
        match find(name) {
            Some(command) => p.print(&command.usage()),
            None if library::builtins().any(|builtin| builtin == name) => {
                p.println(&format!("{name}: as in bash"));
            }
            None => p.report_error(&format!("there is no command {name}")),
        }
    }
    if !args.operands.is_empty() {
        return Ok(());
    }
    for (topic, modules) in TOPICS {
        let commands = modules.iter().copied().flatten();
        if args.has("--flags") {
            p.println(&format!("# {topic}"));
            commands.for_each(|command| p.println(&command.summary()));
        } else {
            let names = Vec::from_iter(commands.map(|command| command.name));
            p.println(&format!("{topic}: {}", names.join(" ")));
        }
    }
    p.println(&format!("As in bash: {}", Vec::from_iter(library::builtins()).join(" ")));
    if !args.has("--flags") {
        p.println(
            "\"help COMMAND\" lists the flags that one takes. No real program can be started.",
        );
    }
    Ok(())
}
