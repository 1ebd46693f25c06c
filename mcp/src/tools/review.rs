//! The tools `changes` and `diff`.

use sandfs_core::{Change, ChangeQuery, DiffOptions, Result, Scope, TextStyle};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Context, history::with_snapshots};
use crate::{
    Answer,
    answer::{MAX_OUTPUT, Page},
    places::Places,
    report,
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
    include_ignored: Option<bool>,
    /// Lines to skip
    offset: Option<usize>,
}

fn item(places: &Places, change: &Change) -> serde_json::Value {
    let mut item = json!({ "kind": change.kind.name(), "path": places.json(&change.path), "type": change.file_type.name() });
    if let Some(from) = &change.renamed_from {
        item["renamed_from"] = places.json(from);
    }
    item
}

pub(super) fn change_page(places: &Places, changes: &[Change]) -> Page {
    let mut page = Page::default();
    for change in changes {
        let line = format!("{} {}", change.kind.letter(), places.show(&change.path));
        if !page.push(&line, item(places, change)) {
            break;
        }
    }
    page
}

fn left_out(found: &sandfs_core::Changes) -> Vec<String> {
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
        query.since = Some(cx.ws.at(&label).await.map_err(|e| with_snapshots(&cx.ws, &label, e))?);
    }
    Ok(query)
}

impl Changes {
    pub async fn run(self, cx: &mut Context<'_>) -> Result<Answer> {
        let query = query(cx, self.paths, self.since, self.include_ignored).await?;
        let (found, offset) = (cx.ws.changes(&query).await?, self.offset.unwrap_or(0));
        let page = change_page(&cx.places, found.changes.get(offset..).unwrap_or_default());
        Ok(page.answer("changes", offset, false, left_out(&found)))
    }
}

impl Diff {
    pub async fn run(self, cx: &mut Context<'_>) -> Result<Answer> {
        let query = query(cx, self.paths, self.since, self.include_ignored).await?;
        let diff = cx.ws.diff(&query, DiffOptions::default()).await?;
        let (offset, mut notes) = (self.offset.unwrap_or(0), left_out(&diff.changes));
        if self.stat == Some(true) {
            let mut page = Page::default();
            for file in diff.files.iter().skip(offset) {
                let mut item = item(&cx.places, &file.change);
                (item["added"], item["removed"]) = (file.added.into(), file.removed.into());
                item["binary"] = file.sizes.is_some().into();
                let amount = file
                    .sizes
                    .map_or(format!("+{} -{}", file.added, file.removed), |_| "binary".into());
                page.push(&format!("{}  {amount}", cx.places.show(&file.change.path)), item);
            }
            return Ok(page.answer("files", offset, false, notes));
        }
        let (mut patch, mut next, mut is_cut) = (String::new(), None, false);
        let lines =
            diff.files.iter().flat_map(|file| file.patch.split_inclusive(|&it| it == b'\n'));
        for (index, line) in lines.enumerate().skip(offset) {
            let line = TextStyle::default().decode(line);
            if !patch.is_empty() && patch.len() + line.len() > MAX_OUTPUT {
                next = Some(index);
                break;
            }
            is_cut |= line.len() > MAX_OUTPUT;
            patch += &line[..line.floor_char_boundary(MAX_OUTPUT)];
        }
        notes.extend(diff.files.is_empty().then(|| "no changes".into()));
        notes.extend(is_cut.then(|| "the line is cut; read shows the rest".into()));
        notes.extend(
            next.map(|next| format!("there is more: call again with offset={next}, or name paths")),
        );
        if diff.files.iter().any(|file| file.patch.is_empty()) {
            notes.push("some changes, such as empty folders, show only in changes".into());
        }
        Ok(Answer::new(patch.clone(), json!({ "patch": patch, "next_offset": next }), &notes))
    }
}
