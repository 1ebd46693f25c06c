//! bash's own commands, which the interpreter has to implement.

use super::{Command, Drains, check_only};
use crate::shell::{
    commands::names,
    escape::{Octal, expand_high_bytes},
    worker::check_syntax,
};

type Translated = Result<Vec<String>, String>;

/// Returns the builtins whose arguments are passed on unchecked.
pub(in crate::shell::commands) fn builtins() -> impl Iterator<Item = &'static str> {
    ". : alias break builtin caller command continue declare dirs exec exit false getopts \
     hash jobs kill let local popd pushd readonly return set shift shopt source times trap \
     true type typeset unalias unset wait"
        .split(' ')
}

const fn builtin(name: &'static str, flags: &'static str, operands: &'static str) -> Command {
    Command::library(name, flags, operands).with_flags_first().translated_by(check_only)
}

const BASH: Command =
    builtin("bash", "-c, -e, -u, -x, -n, -o OPTION", "[SCRIPT [ARG...]]").translated_by(bash);
const TEST: Command = builtin("test", "", "EXPRESSION").translated_by(|_, words| {
    if words.windows(3).any(|triple| triple[1] == "-ef" && triple[2] != "]") {
        return Err("-ef is not supported; compare the output of stat -Lc %i".into());
    }
    Ok(words)
});
const MAPFILE: Command = builtin("mapfile", "-t, -d DELIMITER, -n N, -s N, -O N, -u FD", "[ARRAY]")
    .draining_stdin(Drains::Always);

pub(in crate::shell::commands) const CHECKED_BUILTINS: &[Command] = &[
    BASH,
    BASH.named("sh"),
    builtin("eval", "", "WORD...").translated_by(|_, words| {
        check_syntax(&words.join(" "))?;
        Ok(words)
    }),
    builtin("echo", "-n, -e, -E", "[WORD...]").translated_by(echo),
    builtin("printf", "-v NAME", "FORMAT [ARG...]").translated_by(printf),
    builtin(
        "read",
        "-r, -a ARRAY, -d DELIMITER, -n N, -N N, -u FD, -p PROMPT, -s, -t SECONDS",
        "[NAME...]",
    ),
    TEST,
    TEST.named("["),
    MAPFILE,
    MAPFILE.named("readarray"),
    builtin("export", "-n, -p", "[NAME[=VALUE]...]"),
    builtin("cd", "-L", "[DIR]"),
    Command::blocking("pwd", "-L, -P", "", |p, args| {
        let is_physical = args.last_of(&["-L", "-P"]) == Some("-P");
        p.println(&if is_physical { p.resolve(".")? } else { p.dir() });
        Ok(())
    }),
    builtin("compgen", "-b, -c, -v, -f, -d, -W WORDS, -A ACTION, -G GLOB", "[PREFIX]")
        .translated_by(compgen),
    builtin("umask", "", "").translated_by(umask),
];

fn bash(command: &Command, words: Vec<String>) -> Translated {
    let args = command.parse(words.clone())?;
    if args.has("-c") {
        check_syntax(args.operands.first().map_or("", String::as_str))?;
    }
    Ok(words)
}

fn echo(_: &Command, mut words: Vec<String>) -> Translated {
    let is_flag = |word: &&String| {
        let letters = word.strip_prefix('-').unwrap_or_default();
        !letters.is_empty() && letters.chars().all(|letter| "neE".contains(letter))
    };
    let flags = String::from_iter(words.iter().take_while(is_flag).map(String::as_str));
    if flags.rfind('e') > flags.rfind('E') {
        words.iter_mut().for_each(|word| *word = expand_high_bytes(word, Octal::AfterZero));
    }
    Ok(words)
}

fn printf(_: &Command, mut words: Vec<String>) -> Translated {
    let mut skipped = if words.first().is_some_and(|word| word == "-v") { 2 } else { 0 };
    skipped += usize::from(words.get(skipped).is_some_and(|word| word == "--"));
    if let Some([format, values @ ..]) = words.get_mut(skipped..) {
        *format = expand_high_bytes(format, Octal::Plain);
        let directives = Vec::from_iter(
            format
                .replace("%%", "")
                .split('%')
                .skip(1)
                .map(|rest| rest.chars().find(char::is_ascii_alphabetic)),
        );
        for (value, directive) in values.iter_mut().zip(directives.iter().cycle()) {
            if *directive == Some('b') {
                *value = expand_high_bytes(value, Octal::AfterZero);
            }
        }
    }
    Ok(words)
}

/// Rewrites `compgen -b` to list all commands, since every command of this shell is built in.
fn compgen(command: &Command, words: Vec<String>) -> Translated {
    let mut args = command.parse(words)?;
    for flag in args.flags.iter_mut().filter(|flag| flag.name == "-b") {
        flag.name = "-W";
        flag.values = vec![names().join(" ")];
    }
    Ok(args.to_words())
}

fn umask(_: &Command, words: Vec<String>) -> Translated {
    match words.iter().find(|word| word.trim_start_matches('0') != "22") {
        Some(word) => Err(format!("{word} is not supported, since the mask is 022; use chmod")),
        None => Ok(words),
    }
}
