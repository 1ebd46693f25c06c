//! Refuses the words that the interpreter would expand wrongly.

use std::sync::LazyLock;

use bashkit::parser::{ParameterOp, Word, WordPart};
use regex::{Captures, Regex};

use crate::shell::{
    constant_regex,
    escape::{Octal, expand_high_bytes, unescape},
};

/// The longest brace range. The interpreter leaves a longer one unexpanded.
const MAX_RANGE: u64 = 10_000;
/// The interpreter stops expanding a word after this many steps. It counts each result once for
/// each pair of braces.
const MAX_BRACE_STEPS: u64 = 100_000;

/// Matches the quoted parts of a word. The first group is the content of `$'...'`.
static QUOTED: LazyLock<Regex> =
    LazyLock::new(|| constant_regex(r#"(?s)\$'((?:\\.|[^'\\])*)'|'[^']*'|"(?:\\.|[^"\\])*"|\\."#));
static BRACES: LazyLock<Regex> = LazyLock::new(|| {
    constant_regex(
        r"\{(-?[0-9]+|[a-zA-Z])\.\.(-?[0-9]+|[a-zA-Z])(?:\.\.-?([0-9]+))?\}|\{[^{}]*,[^{}]*\}",
    )
});

/// Returns the number of words that one pair of braces expands to.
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

pub(super) fn check_word(word: &Word) -> Result<(), String> {
    for part in &word.parts {
        // The interpreter gives up on these patterns in a value of a few lines, and replaces
        // nothing.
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
