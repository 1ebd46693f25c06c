//! Walks a parsed script.

use bashkit::parser::{AssignmentValue, Command, CompoundCommand, Parser, Script, Word, WordPart};

/// The name of the function that [`parse`] puts around a script.
pub(super) const WRAPPER: &str = "__script";

/// Parses a script. Returns `None` for a syntax error, which is left for the interpreter to report.
pub(super) fn parse(script: &str) -> Option<Script> {
    // The parser keeps the source text of words only inside a function.
    Parser::with_fuel(&format!("{WRAPPER}() {{\n:\n{script}\n}}"), usize::MAX).parse().ok()
}

/// Returns `roots` and every command inside them, including those in substitutions.
pub(super) fn all_commands<'a>(roots: impl IntoIterator<Item = &'a Command>) -> Vec<&'a Command> {
    let mut all = Vec::from_iter(roots);
    let mut next = 0;
    while let Some(&command) = all.get(next) {
        all.extend(children(command));
        all.extend(words(command).into_iter().flat_map(substitutions));
        next += 1;
    }
    all
}

/// Returns the commands that a word runs when it is expanded.
pub(super) fn substitutions(word: &Word) -> impl Iterator<Item = &Command> {
    word.parts.iter().flat_map(|part| match part {
        WordPart::CommandSubstitution(commands)
        | WordPart::ProcessSubstitution { commands, .. } => &commands[..],
        _ => &[],
    })
}

pub(super) fn children(command: &Command) -> Vec<&Command> {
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

pub(super) fn words(command: &Command) -> Vec<&Word> {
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
