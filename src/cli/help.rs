//! The top-level help, which lists the commands in groups.
//!
//! clap has no headings for subcommands, so the list is rendered here from clap's own data. That
//! happens only after parsing has stopped, and so costs an ordinary command nothing.

use std::fmt::Write;

use clap::CommandFactory;

use super::Cli;

/// Each heading with its commands, in the order shown. Every visible command is in exactly one.
const GROUPS: &[(&str, &[&str])] = &[
    ("Create and mount workspaces", &["mount", "fork", "create", "unmount", "export", "unexport"]),
    ("Run commands", &["run", "enter", "start", "stop", "ps", "output"]),
    (
        "Review and merge changes",
        &["changes", "diff", "compare", "review", "merge", "resolve", "apply"],
    ),
    ("Share with other machines", &["publish"]),
    ("Snapshots and history", &["snapshot", "snapshots", "restore", "revert", "undo", "log"]),
    ("Work with agents", &["serve", "setup", "sh", "policy"]),
    ("Sources", &["refresh", "prefetch", "map", "unmap", "mapping"]),
    ("Copy files in and out", &["pull", "push", "materialize"]),
    ("Manage workspaces", &["list", "status", "rename", "delete", "prune", "gc"]),
    ("The daemon and this machine", &["daemon", "check", "completions", "help"]),
];

const AFTER_HELP: &str = "\
WS is a workspace's name, or a path at or inside its folder, and WS@SNAPSHOT an earlier state.
SOURCE is a folder, written with a \"/\" or as \".\", git:PATH_OR_URL[@REV], s3://BUCKET/PREFIX (also
gs:// and az://), archive:FILE or remote:PLACE#NAME, a published workspace. Workspaces are saved in
$SANDFS_HOME, by default ~/.local/share/sandfs.
Exit status: 0 done, 1 failed, 2 wrong usage, 3 conflicts.

Example:
  sandfs mount ./project ws/base    # a copy-on-write view; ./project stays as it is
  sandfs fork ws/base ws/try        # an independent attempt, whatever the size
  sandfs run try -- make test       # any command there, in a sandbox
  sandfs diff ws/try                # what was done there
  sandfs apply ws/try               # write it to ./project, merged with your own edits";

/// Prints the help or the error at which parsing stopped, and exits.
///
/// The arguments are parsed again with the grouped help in place. So clap still decides which help
/// was asked for, which stream it goes to, and what the exit status is.
pub(super) fn exit_with(error: clap::Error) -> ! {
    with_grouped_help().try_get_matches().err().unwrap_or(error).exit()
}

/// Returns the command's definition, with a help that lists the subcommands in groups.
fn with_grouped_help() -> clap::Command {
    let command = Cli::command();
    let header = command.get_styles().get_header();
    // The list goes in as `before-help`, because clap would interpret braces in a template.
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n\
         {{before-help}}{header}Options:{header:#}\n{{options}}{{after-help}}"
    );
    command.help_template(template).before_help(command_list()).after_help(AFTER_HELP)
}

/// Renders each group's heading, followed by the names and the summaries of its commands.
fn command_list() -> String {
    let mut command = Cli::command();
    // This adds the subcommand `help`.
    command.build();
    let header = command.get_styles().get_header();
    let literal = command.get_styles().get_literal();
    let width = GROUPS.iter().flat_map(|(_, names)| *names).map(|name| name.len()).max();
    let width = width.unwrap_or_default();
    let mut list = String::new();
    for (heading, names) in GROUPS {
        let _ = writeln!(list, "\n{header}{heading}:{header:#}");
        for subcommand in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let name = subcommand.get_name();
            let summary = subcommand.get_about().cloned().unwrap_or_default();
            let _ = writeln!(list, "  {literal}{name:width$}{literal:#}  {summary}");
        }
    }
    list.trim().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_visible_command_is_in_exactly_one_group() {
        let mut command = Cli::command();
        command.build();
        let visible = command.get_subcommands().filter(|it| !it.is_hide_set());
        let mut visible = Vec::from_iter(visible.map(|it| it.get_name()));
        let mut grouped = Vec::from_iter(GROUPS.iter().flat_map(|(_, names)| *names).copied());
        visible.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, visible);
    }
}
