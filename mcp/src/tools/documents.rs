//! The parts of `read`, `grep` and `diff` that show documents and data files as text.

use std::cmp::Ordering;

use sandfs_core::{ChangeSet, Grep, GrepQuery, Hit, Result, WorkspacePath};
use sandfs_formats::{DocumentQuery, RichOptions};
use serde_json::json;

use super::{
    Context,
    review::{PatchPage, ignored_notes},
};
use crate::ToolResult;

/// A line that a search found, with its place if it is in a document.
pub(super) struct Found {
    pub hit: Hit,
    pub place: Option<String>,
}

/// Compares paths in the order in which a search visits them.
fn search_order(a: &WorkspacePath, b: &WorkspacePath) -> Ordering {
    a.names().cmp(b.names())
}

/// Searches `documents` too, and returns all lines in order. `found` is updated to count them as
/// searched, and to say whether the limit left some out.
pub(super) async fn search(
    cx: &mut Context<'_>,
    query: &GrepQuery,
    found: &mut Grep,
    documents: Vec<WorkspacePath>,
) -> Result<Vec<Found>> {
    let limit = query.limit.unwrap_or(usize::MAX);
    let mut plain = std::mem::take(&mut found.hits).into_iter().peekable();
    let mut all = Vec::new();
    let mut matches = 0;
    for path in documents {
        while let Some(hit) = plain.next_if(|hit| search_order(&hit.path, &path).is_lt()) {
            matches += usize::from(hit.is_match);
            all.push(Found { hit, place: None });
        }
        if matches > limit {
            break;
        }
        let in_document = DocumentQuery {
            pattern: query.pattern.clone(),
            literal: query.literal,
            ignore_case: query.ignore_case,
            context: query.context,
            limit: if query.first_only { 1 } else { (limit - matches).saturating_add(1) },
            width: query.width.unwrap_or(usize::MAX),
        };
        let hits = match cx.formats.search(&cx.ws, &path, in_document).await {
            Ok(Ok(hits)) => hits,
            Ok(Err(problem)) if problem.status == sandfs_formats::Status::Binary => continue,
            Ok(Err(problem)) => {
                found.failures.push(crate::tool_result::invalid(problem.message).at(&path));
                continue;
            }
            Err(error) => {
                found.failures.push(error);
                continue;
            }
        };
        found.binary -= 1;
        found.searched += 1;
        if !hits.is_empty() {
            // As for a text file, a hit counts as a read.
            cx.ws.read_range(&path, 0, 1).await?;
        }
        for hit in hits {
            let is_match = hit.place.is_some();
            matches += usize::from(is_match);
            let line = Hit {
                path: path.clone(),
                line: hit.line,
                text: hit.text,
                column: 1,
                is_cut: false,
                is_match,
            };
            all.push(Found { hit: line, place: hit.place });
        }
    }
    all.extend(plain.map(|hit| Found { hit, place: None }));
    let beyond_limit = all.iter().enumerate().filter(|(_, it)| it.hit.is_match).nth(limit);
    if let Some((position, _)) = beyond_limit {
        all.truncate(position);
        found.is_cut = true;
    }
    Ok(all)
}

/// Returns the page of a rich diff that starts at line `offset`.
pub(super) async fn rich_page(
    cx: &mut Context<'_>,
    changes: ChangeSet,
    offset: usize,
) -> Result<ToolResult> {
    let mut page = PatchPage::starting_at(offset);
    let mut files = Vec::new();
    for position in 0..changes.files().len() {
        if page.is_full() {
            break;
        }
        let file = cx.formats.compare(&changes, position, RichOptions::default()).await?;
        let shown = page.len();
        page.feed(file.to_text().as_bytes());
        if page.len() > shown {
            let mut item = crate::report::change(&file.file.change, &cx.resolver.path_setter());
            item["format"] = json!(file.diff.format);
            item["status"] = json!(file.diff.status);
            files.push(item);
        }
    }
    let mut notes = ignored_notes(changes.changes());
    if changes.files().len() == 0 {
        notes.push("no changes".into());
    }
    Ok(page.into_result("text", json!({ "files": files }), notes))
}
