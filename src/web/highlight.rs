//! Finds the syntax classes of a text, which the page turns into colours.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use sandfs_core::{Result, blocking};
use serde::Deserialize;
use serde_json::{Value, json};
use two_face::re_exports::syntect::{
    easy::ScopeRegionIterator,
    parsing::{ParseState, Scope, ScopeStack, SyntaxSet},
};

/// The lines that are not reached within this time stay plain.
const TIME_LIMIT: Duration = Duration::from_secs(5);
/// Highlighting ends at a longer line. The grammars can take quadratic time.
const MAX_LINE: usize = 2000;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// The page's class for each TextMate scope. The first that matches is used.
const CLASS_NAMES: [(&str, &str); 16] = [
    ("comment", "comment"),
    ("string", "string"),
    ("constant", "constant"),
    ("keyword.operator", ""),
    ("keyword", "keyword"),
    ("storage", "keyword"),
    ("variable.language", "keyword"),
    ("entity.name.function", "function"),
    ("variable.function", "function"),
    ("support.function", "function"),
    ("entity.name.tag", "keyword"),
    ("entity", "type"),
    ("support", "type"),
    ("markup.heading", "function"),
    ("markup.raw", "string"),
    ("markup.underline.link", "constant"),
];

static CLASSES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    CLASS_NAMES
        .iter()
        .filter_map(|(scope, class)| Some((Scope::new(scope).ok()?, *class)))
        .collect()
});

#[derive(Deserialize)]
pub(super) struct Texts {
    /// The file's name, which chooses the grammar.
    name: String,
    texts: Vec<String>,
}

fn class_of(stack: &ScopeStack) -> &'static str {
    let class = |scope: &Scope| CLASSES.iter().find(|it| it.0.is_prefix_of(*scope)).map(|it| it.1);
    stack.as_slice().iter().rev().find_map(class).unwrap_or("")
}

/// Returns each line as runs, each of which has its length in UTF-16 units and its class.
fn runs(name: &str, text: &str) -> Vec<Vec<(usize, &'static str)>> {
    let extension = name.rsplit('.').next().unwrap_or_default();
    let syntax = [name, extension].into_iter().find_map(|it| SYNTAXES.find_syntax_by_extension(it));
    let first_line = text.lines().next().filter(|line| line.len() <= MAX_LINE);
    let syntax = syntax.or_else(|| SYNTAXES.find_syntax_by_first_line(first_line?));
    let Some(syntax) = syntax else { return Vec::new() };
    let began = Instant::now();
    let mut state = ParseState::new(syntax);
    let mut stack = ScopeStack::new();
    let line_runs = |line: &str| {
        if line.len() > MAX_LINE || began.elapsed() > TIME_LIMIT {
            return None;
        }
        let mut runs = Vec::<(usize, &str)>::new();
        for (part, change) in
            ScopeRegionIterator::new(&state.parse_line(line, &SYNTAXES).ok()?, line)
        {
            stack.apply(change).ok()?;
            let len = part.encode_utf16().count();
            match runs.last_mut() {
                _ if len == 0 => {}
                Some(last) if last.1 == class_of(&stack) => last.0 += len,
                _ => runs.push((len, class_of(&stack))),
            }
        }
        Some(runs)
    };
    text.split_inclusive('\n').map_while(line_runs).collect()
}

pub(super) async fn highlight(Texts { name, texts }: Texts) -> Result<Value> {
    blocking(move || Ok(texts.iter().map(|text| json!(runs(&name, text))).collect())).await
}
