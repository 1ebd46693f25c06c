//! Refuses the constructs of bash's language that the interpreter would get wrong without an error.

mod tree;
mod words;

use bashkit::parser::{
    Command, CompoundCommand, ListOperator, Redirect, RedirectKind, SimpleCommand, Word,
};

use self::{
    tree::{WRAPPER, all_commands, children, parse, substitutions},
    words::check_word,
};
use crate::shell::commands::{drains_stdin, is_self_contained};

/// The interpreter settings that a script needs.
#[derive(Default)]
pub(super) struct ScriptNeeds {
    /// Whether the stages of its pipelines must run at the same time, as in `yes | head`, and
    /// safely can. Otherwise they run one after another.
    pub streams: bool,
    /// Whether it redirects output to a path with `..`, which the interpreter resolves as text.
    pub writes_upwards: bool,
}

/// Checks a script like [`check_syntax`], and finds its needs from the same parse.
pub(super) fn analyze(script: &str) -> Result<ScriptNeeds, String> {
    let Some(parsed) = parse(script) else { return Ok(ScriptNeeds::default()) };
    let all = all_commands(&parsed.commands);
    check_commands(&all)?;
    Ok(ScriptNeeds {
        streams: script.contains("yes") && all.iter().copied().all(can_stream),
        writes_upwards: script.contains("../")
            && written_files(&parsed.commands).any(|name| name.contains("../")),
    })
}

/// Checks that the interpreter runs a script correctly. An error is the reason to refuse it.
pub(in crate::shell) fn check_syntax(script: &str) -> Result<(), String> {
    let Some(parsed) = parse(script) else { return Ok(()) };
    check_commands(&all_commands(&parsed.commands))
}

fn check_commands(all: &[&Command]) -> Result<(), String> {
    let mut dir_changers = Vec::from(["cd", "pushd", "popd"].map(String::from));
    for command in all {
        if let Command::Function(function) = command
            && function.name != WRAPPER
            && changes_dir(&function.body, &dir_changers)
        {
            dir_changers.push(function.name.clone());
        }
    }
    for command in all {
        check_command(command)?;
        check_redirections(command, &dir_changers)?;
        tree::words(command).into_iter().try_for_each(check_word)?;
    }
    Ok(())
}

/// Returns whether a command is safe in a script whose pipeline stages run at the same time.
///
/// In a concurrent stage with several commands, such as `| while read`, the interpreter hands the
/// pipe to one of them, and the rest of the input is lost.
fn can_stream(command: &Command) -> bool {
    let is_one_command = |stage: &Command| {
        matches!(stage, Command::Simple(_))
            && tree::words(stage).into_iter().flat_map(substitutions).next().is_none()
    };
    match command {
        Command::Simple(simple) => is_self_contained(&simple.name.to_string()),
        Command::Pipeline(pipeline) => pipeline.commands.iter().skip(1).all(is_one_command),
        Command::Function(function) => function.name == WRAPPER,
        Command::Compound(_, redirects) => !redirects_stdin(redirects),
        Command::List(_) => true,
    }
}

/// Returns whether a command runs one of `changers` in the calling shell.
fn changes_dir(command: &Command, changers: &[String]) -> bool {
    match command {
        Command::Simple(simple) => changers.contains(&simple.name.to_string()),
        Command::Function(_) | Command::Compound(CompoundCommand::Subshell(_), _) => false,
        Command::Pipeline(pipeline) if pipeline.commands.len() > 1 => false,
        _ => children(command).into_iter().any(|child| changes_dir(child, changers)),
    }
}

fn redirections(command: &Command) -> &[Redirect] {
    match command {
        Command::Simple(SimpleCommand { redirects, .. }) | Command::Compound(_, redirects) => {
            redirects
        }
        _ => &[],
    }
}

fn writes_file(redirect: &Redirect) -> bool {
    use RedirectKind::*;
    matches!(redirect.kind, Output | Clobber | Append | OutputBoth) && redirect.fd_var.is_none()
}

/// Returns the names of the files that a command and those inside it redirect their output to.
fn written_files<'a>(roots: impl IntoIterator<Item = &'a Command>) -> impl Iterator<Item = String> {
    let all = all_commands(roots).into_iter().flat_map(redirections);
    all.filter(|redirect| writes_file(redirect)).map(|redirect| redirect.target.to_string())
}

/// Refuses the redirections that the interpreter gets wrong. It opens only one file for a command's
/// output, and only after the command has ended.
fn check_redirections(command: &Command, dir_changers: &[String]) -> Result<(), String> {
    let mut redirected = Vec::new();
    for redirect in redirections(command) {
        if matches!((redirect.kind, redirect.fd), (RedirectKind::ReadWrite, Some(1 | 2))) {
            return Err("writing in place with <> is not supported; use dd conv=notrunc".into());
        } else if !writes_file(redirect) {
            continue;
        }
        let target = redirect.target.to_string();
        let descriptor = redirect.fd.unwrap_or(1);
        let replaces =
            !matches!(redirect.kind, RedirectKind::Append) && !target.starts_with("/dev/");
        if redirected.contains(&descriptor) {
            return Err(format!("{target} is a second file for one stream; use tee"));
        } else if !target.starts_with('/') && changes_dir(command, dir_changers) {
            return Err(format!(
                "a command that changes directory cannot write to {target}; put it in ( )"
            ));
        } else if replaces && written_files(children(command)).any(|name| name == target) {
            return Err(format!("a group and a command inside it cannot both write to {target}"));
        }
        redirected.push(descriptor);
    }
    Ok(())
}

fn redirects_stdin(redirects: &[Redirect]) -> bool {
    use RedirectKind::*;
    redirects.iter().any(|it| {
        it.fd.unwrap_or(0) == 0
            && matches!(it.kind, Input | HereDoc | HereDocStrip | HereString | DupInput)
    })
}

fn check_command(command: &Command) -> Result<(), String> {
    match command {
        Command::Compound(CompoundCommand::Conditional(words), _) => {
            // An operator that is followed by one of these is an operand, as in `$1 == -x ]]`.
            let ends_test = |word: &Word| ["&&", "||", ")"].contains(&&*word.to_string());
            for pair in words.windows(2) {
                let operator = pair[0].to_string();
                let is_wrong = !pair[0].quoted && ["-x", "-w", "-ef"].contains(&&*operator);
                if is_wrong && !ends_test(&pair[1]) {
                    return Err(format!("{operator} is not supported in [[ ]]; [ ] has -x and -w"));
                }
            }
            Ok(())
        }
        Command::Compound(_, redirects) if redirects_stdin(redirects) => {
            check_shared_input(command)
        }
        Command::Pipeline(it) => it.commands.iter().skip(1).try_for_each(check_shared_input),
        Command::Function(it) if it.name != WRAPPER => check_shared_input(&it.body),
        _ => Ok(()),
    }
}

/// Collects the simple commands that run one after another on the stdin of `command`.
fn sequence<'a>(command: &'a Command, found: &mut Vec<&'a SimpleCommand>) {
    match command {
        Command::Simple(simple) if !redirects_stdin(&simple.redirects) => found.push(simple),
        Command::Pipeline(it) => it.commands.iter().take(1).for_each(|it| sequence(it, found)),
        Command::List(list) => {
            sequence(&list.first, found);
            for (operator, next) in &list.rest {
                if !matches!(operator, ListOperator::Or) {
                    sequence(next, found);
                }
            }
        }
        _ => {}
    }
}

/// Refuses a group in which two commands read the same stdin. The interpreter gives each of them
/// the whole input, whereas in bash the second gets what the first has left. Only `read` consumes
/// its part.
fn check_shared_input(group: &Command) -> Result<(), String> {
    use CompoundCommand::{BraceGroup, Subshell};
    let Command::Compound(BraceGroup(body) | Subshell(body), _) = group else { return Ok(()) };
    let mut commands = Vec::new();
    body.iter().for_each(|command| sequence(command, &mut commands));
    let mut drained_by = None;
    for command in commands {
        let name = command.name.to_string();
        let drains = drains_stdin(&name, command.args.iter().map(Word::to_string).collect());
        match &drained_by {
            Some(first) if drains || name == "read" => {
                return Err(format!(
                    "{first} and {name} cannot share one input; take the first lines with read, \
                     or give each the file's name"
                ));
            }
            None if drains => drained_by = Some(name),
            _ => {}
        }
    }
    Ok(())
}
