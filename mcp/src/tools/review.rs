//! The tools `changes` and `diff`.

use sandfs_core::{Change, ChangeQuery, DiffOptions, DiffReader, Result, Scope, TextStyle};
use sandfs_formats::is_document_name;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Context, documents::rich_page, history::with_snapshot_names};
use crate::{
    ToolResult, report,
    resolver::PathResolver,
    tool_result::{MAX_OUTPUT, Page},
};

/// List the paths that were added (A), modified (M) or deleted (D) since the workspace was made.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Changes {
    /// Only at or under these
    paths: Option<Vec<String>>,
    /// Compare with this snapshot instead
    since: Option<String>,
    include_ignored: Option<bool>,
    /// Changes to skip
    offset: Option<usize>,
}

/// Show what was changed since the workspace was made, as a unified diff.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Diff {
    /// Only at or under these
    paths: Option<Vec<String>>,
    /// Compare with this snapshot instead
    since: Option<String>,
    /// Only count each file's lines
    stat: Option<bool>,
    /// Show changed cells, paragraphs and rows of documents, CSV, notebooks and databases
    rich: Option<bool>,
    include_ignored: Option<bool>,
    /// Lines to skip
    offset: Option<usize>,
}

pub(super) fn change_page(resolver: &PathResolver, changes: &[Change]) -> Page {
    let mut page = Page::default();
    for change in changes {
        let line = format!("{} {}", change.kind.letter(), resolver.show(&change.path));
        if !page.push(&line, report::change(change, &resolver.path_setter())) {
            break;
        }
    }
    page
}

pub(super) fn ignored_notes(found: &sandfs_core::Changes) -> Vec<String> {
    let files = report::count(found.ignored, "ignored file");
    Vec::from_iter((found.ignored > 0).then(|| format!("left out {files}; set include_ignored")))
}

async fn query(
    cx: &mut Context<'_>,
    words: Option<Vec<String>>,
    since: Option<String>,
    include_ignored: Option<bool>,
) -> Result<ChangeQuery> {
    let scope = if include_ignored == Some(true) { Scope::WithIgnored } else { Scope::Reviewable };
    let mut query = ChangeQuery { scope, ..ChangeQuery::default() };
    for word in words.unwrap_or_default() {
        query.paths.push(cx.path(&word).await?);
    }
    if let Some(label) = since.filter(|label| !label.is_empty()) {
        query.since =
            Some(cx.ws.at(&label).await.map_err(|e| with_snapshot_names(&cx.ws, &label, e))?);
    }
    Ok(query)
}

impl Changes {
    pub async fn run(self, cx: &mut Context<'_>) -> Result<ToolResult> {
        let query = query(cx, self.paths, self.since, self.include_ignored).await?;
        let found = cx.ws.changes(&query).await?;
        let offset = self.offset.unwrap_or(0);
        let page = change_page(&cx.resolver, found.changes.get(offset..).unwrap_or_default());
        Ok(page.into_result("changes", offset, false, ignored_notes(&found)))
    }
}

/// Collects the lines of a patch, starting at line `first`, for as long as they fit into a result.
#[derive(Default)]
pub(super) struct PatchPage {
    first: usize,
    /// The number of the current line, from 0.
    number: usize,
    /// The part of the current line that is kept.
    line: Vec<u8>,
    text: String,
    is_cut: bool,
    /// The number of the first line that did not fit.
    next: Option<usize>,
}

impl PatchPage {
    pub fn starting_at(first: usize) -> Self {
        Self { first, ..Self::default() }
    }

    pub fn is_full(&self) -> bool {
        self.next.is_some()
    }

    /// Returns how many bytes the page has so far.
    pub fn len(&self) -> usize {
        self.text.len()
    }

    /// Returns the result for this page. Its text is added to `json` under `key`.
    pub fn into_result(self, key: &str, mut json: Value, mut notes: Vec<String>) -> ToolResult {
        if self.is_cut {
            notes.push("the line is cut; read shows the rest".into());
        }
        if let Some(next) = self.next {
            notes.push(format!("there is more: call again with offset={next}, or name paths"));
        }
        json[key] = self.text.as_str().into();
        json["next_offset"] = self.next.into();
        ToolResult::new(self.text, json, &notes)
    }

    pub fn feed(&mut self, piece: &[u8]) {
        for part in piece.split_inclusive(|&it| it == b'\n') {
            if self.number >= self.first {
                // The four extra bytes show that the line is too long, and complete its last
                // character.
                let room = (MAX_OUTPUT + 4).saturating_sub(self.line.len());
                self.line.extend_from_slice(&part[..room.min(part.len())]);
            }
            if part.ends_with(b"\n") {
                self.end_line();
            }
            if self.next.is_some() {
                return;
            }
        }
    }

    fn end_line(&mut self) {
        let bytes = std::mem::take(&mut self.line);
        let line = TextStyle::default().decode(&bytes);
        if !self.text.is_empty() && self.text.len() + line.len() > MAX_OUTPUT {
            self.next = Some(self.number);
            return;
        }
        self.is_cut |= line.len() > MAX_OUTPUT;
        self.text += &line[..line.floor_char_boundary(MAX_OUTPUT)];
        self.number += 1;
    }
}

async fn stat_page(
    resolver: &PathResolver,
    mut diff: DiffReader,
    offset: usize,
) -> Result<ToolResult> {
    let mut page = Page::default();
    diff.skip_files(offset);
    while let Some(file) = diff.next_file().await? {
        let item = report::file_stat(&file, &resolver.path_setter());
        let amount =
            file.sizes.map_or(format!("+{} -{}", file.added, file.removed), |_| "binary".into());
        if !page.push(&format!("{}  {amount}", resolver.show(&file.change.path)), item) {
            break;
        }
    }
    Ok(page.into_result("files", offset, false, ignored_notes(diff.changes())))
}

async fn patch_page(mut diff: DiffReader, offset: usize) -> Result<ToolResult> {
    let mut page = PatchPage::starting_at(offset);
    let mut has_document = false;
    let mut lacks_changes = false;
    while page.next.is_none()
        && let Some(file) = diff.next_file().await?
    {
        lacks_changes |= !file.has_patch;
        has_document |= is_document_name(&file.change.path);
        while page.next.is_none()
            && let Some(piece) = diff.next_piece().await?
        {
            page.feed(&piece);
            // Let other calls run while a long patch is read.
            tokio::task::yield_now().await;
        }
    }
    let mut notes = ignored_notes(diff.changes());
    if diff.changes().changes.is_empty() {
        notes.push("no changes".into());
    }
    if lacks_changes {
        notes.push("some changes, such as empty folders, show only in changes".into());
    }
    if has_document {
        notes.push("set rich to see the cells, paragraphs and rows that changed".into());
    }
    Ok(page.into_result("patch", json!({}), notes))
}

impl Diff {
    pub async fn run(self, cx: &mut Context<'_>) -> Result<ToolResult> {
        let query = query(cx, self.paths, self.since, self.include_ignored).await?;
        let offset = self.offset.unwrap_or(0);
        if self.rich == Some(true) && self.stat != Some(true) {
            let changes = cx.ws.change_set(&query).await?;
            return rich_page(cx, changes, offset).await;
        }
        let diff = cx.ws.read_diff(&query, DiffOptions::default()).await?;
        if self.stat == Some(true) {
            stat_page(&cx.resolver, diff, offset).await
        } else {
            patch_page(diff, offset).await
        }
    }
}
