//! The commands that bashkit implements, with the flags that it gets right.

mod builtins;
mod find;
mod grep;
mod xargs;

use std::sync::Arc;

use bashkit::{BashBuilder, ExecResult, hooks::HookAction};
use sandfs_core::{Error, ErrorKind};

pub(super) use self::builtins::{CHECKED_BUILTINS, builtins};
use self::grep::GREP;
use super::{Arguments, Command, Kind, Outcome, Process, process::is_stdin, refusal, rg};
use crate::shell::{
    escape::{Octal, expand_high_bytes},
    worker::Client,
};

const AWK: Command =
    Command::library("awk", "-F SEPARATOR, -v NAME=VALUE, -f FILE", "PROGRAM [FILE...]")
        .with_flags_first()
        .translated_by(awk);

pub(super) const SEARCH: &[Command] = &[
    find::FIND,
    GREP,
    GREP.named("egrep"),
    GREP.named("fgrep"),
    rg::RG,
    Command::library(
        "sed",
        "-n --quiet --silent, -e --expression SCRIPT, -f --file FILE, -E -r --regexp-extended, \
         -i --in-place [SUFFIX], -s --separate, -z --null-data",
        "SCRIPT [FILE...]",
    )
    .translated_by(sed),
    AWK,
    AWK.named("gawk"),
    AWK.named("mawk"),
    AWK.named("nawk"),
];

pub(super) const SCRIPTING: &[Command] = &[
    xargs::XARGS,
    Command::library(
        "env",
        "-i --ignore-environment, -u --unset NAME, -C --chdir DIR",
        "[NAME=VALUE...] [COMMAND...]",
    )
    .with_flags_first()
    .translated_by(check_only),
    Command::library("timeout", "", "SECONDS COMMAND...")
        .with_flags_first()
        .translated_by(check_only),
    Command::library("printenv", "", "[NAME...]"),
    Command::library("envsubst", "", ""),
    Command::library("sleep", "", "SECONDS"),
    Command::library("basename", "-a --multiple, -s --suffix SUFFIX", "NAME [SUFFIX]"),
    Command::library("expr", "", "EXPRESSION").translated_by(expr),
    Command::library("which", "", "COMMAND..."),
    Command::library("uuidgen", "", ""),
    Command::library("whoami", "", ""),
    Command::library("id", "-u, -g", ""),
    Command::library("hostname", "", ""),
    Command::library("uname", "-a, -s, -m, -n", ""),
    Command::library("nproc", "", ""),
    Command::library("sync", "", ""),
];

/// Commands that fail when they have printed about so much, and their exit status then.
const OUTPUT_LIMITS: [(&str, usize, i32); 2] = [("find", 1_000_000, 1), ("awk", 9_000_000, 2)];

/// Has the interpreter check each call of one of bashkit's commands.
pub(super) fn supervise(builder: BashBuilder, client: &Arc<Client>) -> BashBuilder {
    let before = client.clone();
    let after = client.clone();
    builder
        .builtin("rg", Box::new(rg::Rg))
        .builtin("xargs", Box::new(xargs::Xargs))
        .before_tool(Box::new(move |mut call| {
            if let Some(command) = super::find(&call.name)
                && let Kind::Library(translate) = command.kind
                && call.args != ["--help"]
            {
                match translate(command, std::mem::take(&mut call.args)) {
                    Ok(args) => call.args = args,
                    Err(reason) => {
                        before.abort(refusal(format!("{}: {reason}", command.name)));
                        return HookAction::Cancel(reason);
                    }
                }
            }
            HookAction::Continue(call)
        }))
        // In a pipeline, the failure would leave the script with a part of the output.
        .after_tool(Box::new(move |result| {
            let was_cut = |(name, limit, status): &(&str, usize, i32)| {
                result.name.ends_with(name)
                    && result.stdout.len() >= *limit
                    && result.exit_code == *status
            };
            if OUTPUT_LIMITS.iter().any(was_cut) {
                let message = format!("{} printed more than it can; narrow it", result.name);
                after.abort(Error::new(ErrorKind::TooLarge, message));
            }
            HookAction::Continue(result)
        }))
}

/// Passes on the arguments in their plainest form.
pub(super) fn normalize(command: &Command, words: Vec<String>) -> Result<Vec<String>, String> {
    Ok(command.parse(words)?.to_words())
}

/// Passes on the arguments as they are.
fn check_only(command: &Command, words: Vec<String>) -> Result<Vec<String>, String> {
    command.parse(words.clone())?;
    Ok(words)
}

/// Runs the command in an interpreter of its own, where files and streams are not escaped.
pub(super) async fn on_bytes(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let reads_stdin = args.inputs().into_iter().any(is_stdin);
    let stdin = if reads_stdin { p.read("-").await? } else { Vec::new() };
    delegate(p, args.to_words(), stdin).await
}

/// Has bashkit's command of the same name do the work, and passes on its output and status.
pub(super) async fn delegate(p: &mut Process<'_>, words: Vec<String>, stdin: Vec<u8>) -> Outcome {
    let result = p.run_library([vec![p.command.name.into()], words].concat(), stdin).await?;
    pass_on(p, &result);
    Ok(())
}

pub(super) fn pass_on(p: &mut Process<'_>, result: &ExecResult) {
    p.out.extend_from_slice(result.stdout.as_bytes());
    p.print_to_stderr(result.stderr.as_bytes());
    p.status = result.exit_code;
}

fn sed(command: &Command, words: Vec<String>) -> Result<Vec<String>, String> {
    let mut args = command.parse(words)?;
    let script_is_operand = !args.has_any(&["-e", "-f"]);
    let given = args.flags.iter_mut().filter(|flag| flag.name == "-e");
    let scripts = given.flat_map(|flag| &mut flag.values);
    for script in scripts.chain(args.operands.iter_mut().take(script_is_operand.into())) {
        *script = expand_high_bytes(script, Octal::AfterO);
    }
    Ok(args.to_words())
}

fn awk(command: &Command, words: Vec<String>) -> Result<Vec<String>, String> {
    let mut args = command.parse(words)?;
    if !args.has("-f")
        && let Some(program) = args.operands.first_mut()
    {
        *program = expand_high_bytes(program, Octal::Plain);
    }
    Ok(args.to_words())
}

/// bashkit's `expr` evaluates only the first operation of several.
fn expr(_: &Command, words: Vec<String>) -> Result<Vec<String>, String> {
    let most = if words.first().is_some_and(|word| word == "substr") { 4 } else { 3 };
    if words.len() > most {
        return Err("more than one operation is not supported; use $(( ))".into());
    }
    Ok(words)
}
