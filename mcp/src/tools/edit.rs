//! The tool `edit`.

use sandfs_core::{Error, ErrorKind, Result, WriteOptions};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{ATTEMPTS, Context, version};
use crate::{ToolResult, report, text::Document, tool_result::invalid};

/// Replace exact text in a file, as read shows it but without the line numbers. The edits are
/// made in order, all or none. Line ends and encoding stay as they are.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Edit {
    path: String,
    edits: Vec<Replacement>,
    /// Fail unless the file still has this version
    expected_version: Option<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Replacement {
    /// Must occur once, unless replace_all
    #[serde(alias = "old_string", alias = "oldText")]
    old: String,
    #[serde(alias = "new_string", alias = "newText")]
    new: String,
    replace_all: Option<bool>,
}

/// Returns the line numbers of the first ten `offsets` into `text`, which must be ascending.
fn line_numbers(text: &str, offsets: &[usize]) -> Vec<usize> {
    let mut number = 1;
    let mut from = 0;
    let advance = |&offset: &usize| {
        number += text[std::mem::replace(&mut from, offset)..offset].matches('\n').count();
        number
    };
    offsets.iter().take(10).map(advance).collect()
}

fn listed(numbers: &[usize]) -> String {
    numbers.iter().map(usize::to_string).collect::<Vec<_>>().join(", ")
}

/// Returns a guess at why `old` is not in `text`, with advice for the model.
fn hint(text: &str, old: &str) -> String {
    let is_numbered =
        |line: &str| line.split_once('\t').is_some_and(|it| it.0.trim().parse::<u64>().is_ok());
    if old.lines().all(is_numbered) {
        return "leave out the line numbers that read shows".into();
    }
    let short = |line: &str| line[..line.floor_char_boundary(200)].to_owned();
    let wanted: Vec<&str> = old.lines().filter(|line| !line.trim().is_empty()).take(200).collect();
    let is_whole = |line: &&&str| text.lines().any(|it| it == **line);
    let culprit = wanted.iter().find(|line| !text.contains(**line));
    let Some(line) = culprit.or(wanted.iter().skip(1).find(|line| !is_whole(line))) else {
        return "its lines are there, but not together; read the file again".into();
    };
    let line = short(line.trim());
    let likeness = |other: &str| strsim::sorensen_dice(&short(other.trim()), &line);
    let scored = (1..200_000).zip(text.lines()).map(|(number, it)| (likeness(it), number, it));
    match scored.filter(|it| it.0 >= 0.5).reduce(|best, it| if it.0 > best.0 { it } else { best }) {
        Some((_, number, found)) => {
            format!("the nearest is line {number}: {:?}; copy it exactly", short(found))
        }
        None => "read the file again, and copy the text exactly".into(),
    }
}

impl Replacement {
    /// Makes the replacement. Returns the number of occurrences replaced, and the lines of the
    /// first few.
    fn apply(&self, document: &mut Document) -> Result<(usize, Vec<usize>)> {
        // A caller who writes a CR knows the line endings, and may mean to change them.
        let exact =
            (self.old.contains('\r') || self.new.contains('\r')).then(|| document.text(true));
        let splits_end =
            |text: &str| self.old.starts_with('\n') && text.contains(&format!("\r{}", self.old));
        let exact = exact.filter(|text| text.contains(&self.old) && !splits_end(text));
        let is_exact = exact.is_some();
        let [old, new] = [&self.old, &self.new]
            .map(|text| if is_exact { text.clone() } else { text.replace("\r\n", "\n") });
        let text = exact.unwrap_or_else(|| document.text(false));
        if old.is_empty() && !text.is_empty() {
            return Err(invalid(
                "old is empty; give the text to replace, or use write with append",
            ));
        }
        let mut offsets: Vec<usize> = text.match_indices(&old).map(|(at, _)| at).collect();
        let Some(&first) = offsets.first() else {
            return Err(invalid(format!("old is not in the file; {}", hint(&text, &old))));
        };
        let is_all = self.replace_all.unwrap_or(false);
        // `match_indices` skips overlapping matches, which also make `old` ambiguous.
        if offsets.len() == 1
            && !is_all
            && let Some(last) = text.rfind(&old)
            && last != first
        {
            offsets.push(last);
        }
        let count = offsets.len();
        let lines = line_numbers(&text, &offsets);
        if count > 1 && !is_all {
            let advice = "add lines around it, or set replace_all";
            return Err(invalid(format!(
                "old matches {count} places (lines {}); {advice}",
                listed(&lines)
            )));
        }
        let all: Vec<_> = offsets.into_iter().map(|at| (at..at + old.len(), &*new)).collect();
        document.replace(&text, is_exact, &all).map(|()| (count, lines))
    }
}

/// Applies the edits in order. Returns the new bytes, the number of replacements, and up to ten of
/// their lines.
fn apply_all(
    mut document: Document,
    edits: &[Replacement],
) -> Result<(Vec<u8>, usize, Vec<usize>)> {
    let mut total = 0;
    let mut lines = Vec::new();
    for (index, edit) in edits.iter().enumerate() {
        let (count, some) = edit.apply(&mut document).map_err(|error| match edits.len() {
            1 => error,
            all => Error::new(
                error.kind(),
                format!("no edit was made; edit {} of {all}: {error}", index + 1),
            ),
        })?;
        total += count;
        lines.extend(some);
    }
    lines.dedup();
    lines.truncate(10);
    Ok((document.bytes, total, lines))
}

impl Edit {
    pub async fn run(self, cx: &mut Context<'_>) -> Result<ToolResult> {
        let path = cx.path(&self.path).await?;
        let expected = version(self.expected_version.as_deref())?;
        if self.edits.is_empty() {
            return Err(invalid("edits is empty; give at least one {old, new}"));
        }
        let mut attempts = 1;
        loop {
            let (document, attr) = Document::load(&cx.ws, &path).await?;
            if let Some(expected) = expected.filter(|&expected| expected != attr.version) {
                let kind = ErrorKind::VersionMismatch { expected, actual: Some(attr.version) };
                return Err(Error::from(kind).at(&path));
            }
            let edits = self.edits.clone();
            let old = document.bytes.clone();
            let done = sandfs_core::blocking(move || apply_all(document, &edits)).await;
            let (bytes, count, lines) = done.map_err(|error| error.at(&path))?;
            let options = WriteOptions { expected_version: Some(attr.version), ..<_>::default() };
            let written = match bytes == old {
                true => Ok(attr.version),
                false => cx.ws.write_with(&path, &bytes, options).await,
            };
            let is_outdated =
                |error: &Error| matches!(error.kind(), ErrorKind::VersionMismatch { .. });
            if written.as_ref().is_err_and(is_outdated) && attempts < ATTEMPTS {
                attempts += 1;
                continue;
            }
            let version = written?.to_string();
            let shown = cx.resolver.show(&path);
            let replaced = report::count(count as u64, "place");
            let at = listed(&lines);
            let text = format!("replaced {replaced} in {shown}, at line {at}; version {version}");
            let path = cx.resolver.json(&path);
            let json =
                json!({ "path": path, "version": version, "replacements": count, "lines": lines });
            let notes = Vec::from_iter((bytes == old).then(|| "new is the same as old".into()));
            return Ok(ToolResult::new(text, json, &notes));
        }
    }
}
