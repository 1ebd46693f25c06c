//! Refuses the constructs of bash's language that the interpreter would get wrong without an error.

use std::sync::LazyLock;

use bashkit::parser::{
    AssignmentValue, Command, CompoundCommand, ListOperator, ParameterOp, Parser, Redirect,
    RedirectKind, SimpleCommand, Word, WordPart,
};
use regex::{Captures, Regex};

use crate::shell::{
    commands::drains_stdin,
    escape::{Octal, expand_high_bytes, unescape},
};

/// The interpreter leaves a longer range as it is written.
const MAX_RANGE: u64 = 10_000;
/// The interpreter stops expanding a word here. It counts each result once for each pair of braces.
const MAX_BRACE_STEPS: u64 = 100_000;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a valid constant")
}

/// The first group is the content of `$'...'`.
static QUOTED: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?s)\$'((?:\\.|[^'\\])*)'|'[^']*'|"(?:\\.|[^"\\])*"|\\."#));
static BRACES: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"\{(-?[0-9]+|[a-zA-Z])\.\.(-?[0-9]+|[a-zA-Z])(?:\.\.-?([0-9]+))?\}|\{[^{}]*,[^{}]*\}")
});

/// An error is the reason for a refusal. Syntax errors are left for the interpreter to report.
pub(in crate::shell) fn check_syntax(script: &str) -> Result<(), String> {
    // The parser keeps the source text of words only inside a function.
    let wrapped = format!("script() {{\n{script}\n}}");
    let Ok(parsed) = Parser::with_fuel(&wrapped, usize::MAX).parse() else { return Ok(()) };
    let mut ahead = Vec::from_iter(&parsed.commands);
    while let Some(command) = ahead.pop() {
        check_command(command)?;
        ahead.extend(children(command));
        for word in words(command) {
            check_word(word)?;
            for part in &word.parts {
                if let WordPart::CommandSubstitution(commands)
                | WordPart::ProcessSubstitution { commands, .. } = part
                {
                    ahead.extend(commands);
                }
            }
        }
    }
    Ok(())
}

fn children(command: &Command) -> Vec<&Command> {
    use CompoundCommand::*;
    match command {
        Command::Simple(_) | Command::Compound(Arithmetic(_) | Conditional(_), _) => Vec::new(),
        Command::Pipeline(it) => it.commands.iter().collect(),
        Command::List(it) => {
            [&*it.first].into_iter().chain(it.rest.iter().map(|it| &it.1)).collect()
        }
        Command::Function(it) => vec![&it.body],
        Command::Compound(If(it), _) => {
            let others = it.elif_branches.iter().flat_map(|(test, body)| [test, body]);
            let lists = [&it.condition, &it.then_branch].into_iter().chain(others);
            lists.chain(&it.else_branch).flatten().collect()
        }
        Command::Compound(For(it), _) => it.body.iter().collect(),
        Command::Compound(ArithmeticFor(it), _) => it.body.iter().collect(),
        Command::Compound(Select(it), _) => it.body.iter().collect(),
        Command::Compound(While(it), _) => it.condition.iter().chain(&it.body).collect(),
        Command::Compound(Until(it), _) => it.condition.iter().chain(&it.body).collect(),
        Command::Compound(Case(it), _) => it.cases.iter().flat_map(|it| &it.commands).collect(),
        Command::Compound(Subshell(body) | BraceGroup(body), _) => body.iter().collect(),
        Command::Compound(Time(it), _) => it.command.as_deref().into_iter().collect(),
        Command::Compound(Coproc(it), _) => vec![&it.body],
    }
}

fn words(command: &Command) -> Vec<&Word> {
    match command {
        Command::Simple(simple) => {
            let values = simple.assignments.iter().flat_map(|it| match &it.value {
                AssignmentValue::Scalar(word) => std::slice::from_ref(word),
                AssignmentValue::Array(words) => words,
            });
            simple.args.iter().chain(values).collect()
        }
        Command::Compound(CompoundCommand::For(it), _) => it.words.iter().flatten().collect(),
        Command::Compound(CompoundCommand::Conditional(words), _) => words.iter().collect(),
        _ => Vec::new(),
    }
}

/// The number of words that one pair of braces expands to.
fn brace_size(braces: &Captures<'_>) -> Result<u64, String> {
    let bound = |index| {
        let text = braces.get(index)?.as_str();
        text.parse::<i64>().ok().or(text.bytes().next().map(i64::from))
    };
    let (Some(first), Some(last)) = (bound(1), bound(2)) else {
        return Ok(braces[0].split(',').count() as u64);
    };
    let step = bound(3).unwrap_or(1).unsigned_abs().max(1);
    let size = (first.abs_diff(last) / step).saturating_add(1);
    if size > MAX_RANGE {
        return Err(format!("{} has over {MAX_RANGE} values; use $(seq ...)", &braces[0]));
    }
    Ok(size)
}

fn check_word(word: &Word) -> Result<(), String> {
    for part in &word.parts {
        // The interpreter gives up on these in a value of a few lines, and replaces nothing.
        if let WordPart::ParameterExpansion {
            operator:
                ParameterOp::ReplaceFirst { pattern, .. } | ParameterOp::ReplaceAll { pattern, .. },
            ..
        } = part
            && ["+(", "*(", "?(", "@(", "!("].iter().any(|start| pattern.contains(start))
        {
            return Err(format!(
                "the pattern {pattern} is not supported in a replacement; use sed"
            ));
        }
    }
    let Some(source) = &word.raw else { return Ok(()) };
    if source.contains("$'") {
        for content in QUOTED.captures_iter(source).filter_map(|quoted| quoted.get(1)) {
            let expanded = expand_high_bytes(content.as_str(), Octal::Plain);
            if str::from_utf8(&unescape(&expanded)).is_err() {
                let content = content.as_str();
                return Err(format!("$'{content}' is not UTF-8; use \"$(printf '{content}')\""));
            }
        }
    }
    if source.contains('{') && (source.contains(',') || source.contains("..")) {
        let mut results = 1u64;
        let mut pairs = 0;
        for braces in BRACES.captures_iter(&QUOTED.replace_all(source, "_")) {
            results = results.saturating_mul(brace_size(&braces)?);
            pairs += 1;
        }
        if results.saturating_mul(pairs) > MAX_BRACE_STEPS {
            return Err(format!("{source} expands to too many words; use nested loops"));
        }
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

/// The interpreter gives each command of a group the whole input, where in bash the second gets
/// what the first has left. Only `read` consumes its part.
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
