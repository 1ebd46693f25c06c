//! Checks the expression of `find`, whose predicates are not flags in getopt's sense.

use super::{Command, Content, Failure, Outcome, Process, delegate};
use crate::shell::commands::flags::unsupported;

pub(super) const FIND: Command = Command::streaming(
    "find",
    "-L, -P, -maxdepth N, -mindepth N, -depth, -name GLOB, -iname GLOB, -path -wholename GLOB, \
     -ipath GLOB, -lname GLOB, -regex PATTERN, -iregex PATTERN, -regextype TYPE, -type TYPE, \
     -xtype TYPE, -size N, -empty, -mtime N, -mmin N, -newer FILE, -newermt DATE, -perm MODE, \
     -executable, -readable, -true, -false, -not, -a -and, -o -or, -prune, -quit, -print, \
     -print0, -printf FORMAT, -delete, -exec, -execdir",
    "[PATH...] [EXPRESSION]",
    |p, args| Box::pin(find(p, args.operands.clone())),
)
.with_own_syntax();

/// The directives of `-printf` whose values the interpreter has.
const DIRECTIVES: &str = "%pfhHPdsmMyYltT";
const ACTIONS: [&str; 7] =
    ["-print", "-print0", "-printf", "-delete", "-exec", "-execdir", "-quit"];

fn check_format(format: &str) -> Result<(), String> {
    let mut characters = format.chars();
    while characters.any(|character| character == '%') {
        let directive = characters.find(|it| !"-+ #.".contains(*it) && !it.is_ascii_digit());
        if let Some(letter) = directive
            && !DIRECTIVES.contains(letter)
        {
            return Err(format!("%{letter} is not supported in -printf"));
        }
    }
    Ok(())
}

/// Checks an expression, and returns the indexes of its actions.
fn check(command: &Command, words: &[String]) -> Result<Vec<usize>, String> {
    let mut actions = Vec::new();
    let mut remaining = words.iter().map(String::as_str).enumerate();
    while let Some((index, word)) = remaining.next() {
        if !word.starts_with('-') {
            continue;
        }
        let declaration = command.flags.split(", ").find(|it| it.split(' ').any(|it| it == word));
        let declaration = declaration.ok_or_else(|| unsupported(word, command.flags))?;
        if ACTIONS.contains(&word) {
            actions.push(index);
        }
        if word.starts_with("-exec") {
            let mut previous = word;
            for (_, word) in remaining.by_ref() {
                if word == ";" || (previous, word) == ("{}", "+") {
                    break;
                }
                previous = word;
            }
        } else if declaration.ends_with(char::is_uppercase) && declaration.contains(' ') {
            let value = remaining.next().map_or("", |(_, value)| value);
            if word == "-printf" {
                check_format(value)?;
            }
        }
    }
    Ok(actions)
}

fn print_through_printf(format: &str) -> [String; 5] {
    ["-exec", "printf", format, "{}", "+"].map(Into::into)
}

/// Runs bashkit's `find`. That stops after printing 1 MiB of names, but does not count what `-exec`
/// prints. So if printing names is the only action, `-exec printf` does it instead.
async fn find(p: &mut Process<'_>, mut words: Vec<String>) -> Outcome {
    match check(p.command, &words).map_err(Failure::Unsupported)?[..] {
        [] => {
            let is_option = |word: &str| word == "-L" || word == "-P";
            let starts_expression =
                |word: &String| word.starts_with(['-', '(', '!']) && !is_option(word);
            if let Some(start) = words.iter().position(starts_expression) {
                words.insert(start, "(".into());
                words.push(")".into());
            }
            words.extend(print_through_printf(r"%s\n"));
        }
        [index] if words[index] == "-print" => {
            words.splice(index..=index, print_through_printf(r"%s\n"));
        }
        [index] if words[index] == "-print0" => {
            words.splice(index..=index, print_through_printf(r"%s\0"));
        }
        _ => {}
    }
    delegate(p, words, Vec::new(), Content::Escaped).await
}
