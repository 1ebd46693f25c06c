//! The calls that show attempts and their files.

use sandfs_core::{Conflict, FileChange, LineDiff, Result, Scope, TextStyle, WorkspacePath};
use sandfs_formats::{RichFile, RichOptions};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Review,
    calls::{About, Key, key, shown},
    comments,
};
use crate::api::{json::time, *};

/// The most rows and lines of one file that the page gets in its format.
const LISTED: usize = 3000;

/// Says which two states of a workspace the page wants compared. By default they are its sources
/// and its present state.
#[derive(Deserialize)]
pub(super) struct Sides {
    workspace: u64,
    /// The number of the snapshot from before a step.
    since: Option<u64>,
    /// The number of the snapshot from after it.
    until: Option<u64>,
    /// Whether the two sides of a conflict are wanted instead.
    #[serde(default)]
    conflict: bool,
}

impl Sides {
    async fn resolve(&self, review: &Review, path: Option<&WorkspacePath>) -> Result<ChangesOf> {
        let name = review.name(self.workspace).await?;
        if let Some(path) = path
            && self.conflict
        {
            return Ok(ChangesOf::Conflict { name, path: path.clone() });
        }
        let at = |number: Option<u64>| number.map(|number| format!("{name}@{number}"));
        Ok(ChangesOf::Workspace(Query {
            since: at(self.since),
            name: at(self.until).unwrap_or(name),
            paths: Vec::from_iter(path.cloned()),
            scope: Scope::Reviewable,
        }))
    }
}

pub(super) fn file_entry(file: &FileChange) -> Value {
    json!({
        "key": key(&file.change.path),
        "path": shown(&file.change.path),
        "from": file.change.renamed_from.as_ref().map(shown),
        "kind": file.change.kind.name(),
        "id": file.id.to_string(),
        "base": file.old.map(|it| it.version.to_string()),
    })
}

pub(super) fn conflict_entry(conflict: &Conflict) -> Value {
    json!({
        "key": key(&conflict.path),
        "path": shown(&conflict.path),
        "kind": conflict.kind.name(),
        "reason": conflict.to_string(),
        "with": conflict.with,
    })
}

/// Lists the attempts, each with the revision that tells the page when to survey it again.
pub(super) async fn poll(review: &Review) -> Result<Value> {
    let mut attempts = Vec::new();
    for summary in review.list_attempts().await? {
        let mut attempt =
            json!({ "id": summary.id, "name": summary.name, "sources": summary.sources });
        match review.pool.request(ReadActivity { name: summary.exact_name() }).await {
            Ok(Activity { revision, last_command }) => {
                attempt["revision"] = revision.to_string().into();
                attempt["command"] = json!(last_command.map(|it| {
                    json!({ "line": it.command, "status": it.status, "started": time(it.started) })
                }));
            }
            Err(error) => attempt["error"] = error.to_string().into(),
        }
        attempts.push(attempt);
    }
    Ok(json!({ "attempts": attempts }))
}

pub(super) async fn survey(review: &Review, About { workspace }: About) -> Result<Value> {
    let name = review.name(workspace).await?;
    let survey = review.pool.request(SurveyWork { name: name.clone() }).await?;
    Ok(json!({
        "files": survey.files.iter().map(file_entry).collect::<Value>(),
        "ignored": survey.ignored,
        "conflicts": survey.conflicts.iter().map(conflict_entry).collect::<Value>(),
        "commits": survey.commits.made,
        "subjects": survey.subjects,
        "comments": comments::read(review, name).await?,
    }))
}

/// Counts each attempt's lines, and finds the overlaps at which all attempts agree. This reads
/// every changed file, so the page asks for it last.
pub(super) async fn compare(review: &Review) -> Result<Value> {
    let attempts = review.list_attempts().await?;
    let names = attempts.iter().map(Summary::exact_name).collect();
    let comparison = review.pool.request(Compare { names, scope: Scope::Reviewable }).await?;
    let lines = attempts.iter().zip(&comparison.attempts);
    let lines = lines
        .map(|(summary, it)| json!({ "id": summary.id, "added": it.added, "removed": it.removed }));
    let identical = comparison.overlaps.iter().filter(|it| it.is_identical).map(|it| key(&it.path));
    Ok(json!({ "lines": lines.collect::<Value>(), "identical": identical.collect::<Value>() }))
}

pub(super) async fn files(review: &Review, sides: Sides) -> Result<Value> {
    let files = review.pool.request(ListFiles { of: sides.resolve(review, None).await? }).await?;
    Ok(files.iter().map(file_entry).collect())
}

#[derive(Deserialize)]
pub(super) struct FileArguments {
    sides: Sides,
    key: Key,
}

fn lines_entry(lines: &LineDiff) -> Value {
    let hunks = lines.hunks.iter().map(|it| {
        json!({ "id": it.id.to_string(), "old": [it.old.start, it.old.end], "new": [it.new.start, it.new.end] })
    });
    json!({
        "texts": lines.texts.each_ref().map(|text| TextStyle::default().decode(text)),
        "hunks": hunks.collect::<Value>(),
        "divisible": lines.is_divisible,
    })
}

fn rich_entry(rich: &RichFile) -> Value {
    let mut entry = json!(rich.diff);
    for (position, section) in rich.diff.sections.iter().enumerate() {
        entry["sections"][position]["summary"] = section.summary().into();
    }
    entry["remarks"] = rich.remarks().into();
    entry
}

pub(super) async fn file(review: &Review, arguments: FileArguments) -> Result<Value> {
    let FileArguments { sides, key: Key(path) } = arguments;
    let of = sides.resolve(review, Some(&path)).await?;
    let mut options = RichOptions::default();
    options.limit = LISTED;
    options.with_row_context = true;
    options.with_images = true;
    let view = review.pool.request(ViewFile { of, path, options }).await?;
    Ok(json!({
        "file": file_entry(&view.rich.file),
        "rich": rich_entry(&view.rich),
        "lines": view.lines.as_ref().map(lines_entry),
        "images": view.images,
    }))
}
