//! The tool `grep`.

use sandfs_core::{GrepQuery, Hit, Result};
use sandfs_formats::is_document_name;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Context, documents, find::skipped_notes};
use crate::{ToolResult, report, tool_result::Page};

const LIMIT: usize = 100;
const WIDTH: usize = 400;
const MAX_CONTEXT: usize = 40;

/// Search file contents with a regular expression (ripgrep's syntax), giving path:line:text.
/// Also searches xlsx, ods, docx, pptx, PDF and SQLite. Skips other binary files, and .git and what .gitignore ignores unless named.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Grep {
    pattern: String,
    /// A folder or a file (default: the root)
    path: Option<String>,
    /// Only such files, as "*.py" or "src/**/*.rs"; or all but "!*.md"
    glob: Option<String>,
    /// Lines to show around each match
    context: Option<usize>,
    ignore_case: Option<bool>,
    /// Take pattern as plain text
    literal: Option<bool>,
    /// Only each file's first match
    first_only: Option<bool>,
    /// The most matches (default 100)
    limit: Option<usize>,
    /// Matches to skip
    offset: Option<usize>,
    include_ignored: Option<bool>,
}

fn text(hit: &Hit) -> String {
    match hit.is_cut {
        true => format!("[from column {}] {} [cut]", hit.column, hit.text),
        false => hit.text.clone(),
    }
}

impl Grep {
    pub async fn run(self, cx: &mut Context<'_>) -> Result<ToolResult> {
        let files =
            cx.files(self.path.as_deref(), self.glob.as_deref(), self.include_ignored).await?;
        let offset = self.offset.unwrap_or(0);
        let context = self.context.unwrap_or(0).min(MAX_CONTEXT);
        let query = GrepQuery {
            literal: self.literal.unwrap_or(false),
            ignore_case: self.ignore_case.unwrap_or(false),
            first_only: self.first_only.unwrap_or(false),
            context,
            limit: Some(offset.saturating_add(self.limit.unwrap_or(LIMIT).clamp(1, 2000))),
            width: Some(WIDTH),
            ..GrepQuery::new(self.pattern, files)
        };
        let (mut found, documents) = cx.ws.grep_listing_binary(&query, is_document_name).await?;
        let lines = documents::search(cx, &query, &mut found, documents).await?;
        let (hits, places): (Vec<_>, Vec<_>) =
            lines.into_iter().map(|it| (it.hit, it.place)).unzip();
        let mut page = Page::default();
        let mut last = None::<&Hit>;
        for (index, hit) in hits.iter().enumerate().filter(|(_, hit)| hit.is_match).skip(offset) {
            let is_near = |other: &&Hit| {
                !other.is_match
                    && other.path == hit.path
                    && other.line.abs_diff(hit.line) <= context as u64
            };
            let before = hits[..index].iter().rev().take_while(is_near).count();
            let after = hits[index + 1..].iter().take_while(is_near).count();
            let shown = cx.resolver.show(&hit.path);
            let mut lines = Vec::new();
            for near in &hits[index - before..=index + after] {
                // The gap is `None` before the first line, and `Some(None)` in a new file. A line
                // with a gap of 0 is already printed.
                let gap = last
                    .map(|it| (it.path == near.path).then(|| near.line.saturating_sub(it.line)));
                match gap {
                    Some(Some(0)) => continue,
                    None | Some(Some(1)) => {}
                    _ if context > 0 => lines.push("--".to_owned()),
                    _ => {}
                }
                let sign = if near.is_match { ':' } else { '-' };
                lines.push(format!("{shown}{sign}{}{sign}{}", near.line, text(near)));
                last = Some(near);
            }
            let mut item =
                json!({ "path": cx.resolver.json(&hit.path), "line": hit.line, "text": text(hit) });
            if let Some(place) = &places[index] {
                item["place"] = place.as_str().into();
            }
            if context > 0 {
                item["before"] = hits[index - before..index].iter().map(text).collect::<Value>();
                item["after"] = hits[index + 1..=index + after].iter().map(text).collect::<Value>();
            }
            if !page.push(&lines.join("\n"), item) {
                break;
            }
        }
        let mut notes = skipped_notes(found.ignored, &found.failures);
        if page.items.is_empty() {
            let text = report::count(found.searched, "text file");
            let binary = found.binary;
            notes.insert(0, format!("searched {text}, and skipped {binary} binary"));
        }
        Ok(page.into_result("matches", offset, found.is_cut, notes))
    }
}
