//! The commands that bashkit implements, with the flags that it gets right.

mod builtins;
mod find;
mod grep;
mod nested;
mod sed;

use std::sync::Arc;

use bashkit::{BashBuilder, hooks::HookAction};

use self::grep::GREP;
pub(super) use self::{
    builtins::{CHECKED_BUILTINS, builtins},
    nested::{Nested, delegate, on_bytes, run_original},
};
use super::{
    Arguments, Command, Drains, Failure, Implementation, Outcome, Process, process::is_stdin,
    refusal, rg,
};
use crate::shell::{
    escape::{Octal, expand_high_bytes, has_range_of_bytes},
    worker::{Client, Content},
};

const AWK: Command = Command::streaming(
    "awk",
    "-F SEPARATOR, -v NAME=VALUE, -f FILE",
    "PROGRAM [FILE...]",
    |p, args| Box::pin(awk(p, args)),
)
.draining_stdin(Drains::WithOnlyProgram)
.with_flags_first();

pub(super) const SEARCH: &[Command] = &[
    find::FIND,
    GREP,
    GREP.named("egrep"),
    GREP.named("fgrep"),
    rg::RG,
    sed::SED,
    AWK,
    AWK.named("gawk"),
    AWK.named("mawk"),
    AWK.named("nawk"),
];

pub(super) const SCRIPTING: &[Command] = &[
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

/// Registers `rg`, and a hook that checks and translates the arguments of each call to one of
/// bashkit's commands.
pub(super) fn install_hooks(builder: BashBuilder, client: &Arc<Client>) -> BashBuilder {
    let client = client.clone();
    builder.builtin("rg", Box::new(rg::Rg)).before_tool(Box::new(move |mut call| {
        if let Some(command) = super::find(&call.name)
            && let Implementation::Library(translate) = command.implementation
            && call.args != ["--help"]
        {
            match translate(command, std::mem::take(&mut call.args)) {
                Ok(args) => call.args = args,
                Err(reason) => {
                    client.abort(refusal(format!("{}: {reason}", command.name)));
                    return HookAction::Cancel(reason);
                }
            }
        }
        HookAction::Continue(call)
    }))
}

/// Passes on the arguments in their plainest form.
pub(super) fn normalize(command: &Command, words: Vec<String>) -> Result<Vec<String>, String> {
    Ok(command.parse(words)?.to_words())
}

/// Checks the arguments, and passes them on unchanged.
fn check_only(command: &Command, words: Vec<String>) -> Result<Vec<String>, String> {
    command.parse(words.clone())?;
    Ok(words)
}

/// Prepares a program of `sed` or `awk` that writes bytes as sequences such as `\xef`.
fn expand_bytes(program: &str, octal: Octal) -> Outcome<String> {
    let expanded = expand_high_bytes(program, octal);
    if has_range_of_bytes(&expanded) {
        return Err(Failure::Unsupported(
            "a range of bytes above 127 is not supported; use tr".into(),
        ));
    }
    Ok(expanded)
}

async fn awk(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let mut args = args.clone();
    if !args.has("-f")
        && let Some(program) = args.operands.first_mut()
    {
        *program = expand_bytes(program, Octal::Plain)?;
    }
    // Only the program knows whether it reads stdin.
    let stdin = p.read("-").await?;
    run_original(p, "awk", args.to_words(), stdin, Content::Escaped).await?.forward_to(p);
    Ok(())
}

/// Refuses more than one operation, because bashkit's `expr` evaluates only the first.
fn expr(_: &Command, words: Vec<String>) -> Result<Vec<String>, String> {
    let most = if words.first().is_some_and(|word| word == "substr") { 4 } else { 3 };
    if words.len() > most {
        return Err("more than one operation is not supported; use $(( ))".into());
    }
    Ok(words)
}
