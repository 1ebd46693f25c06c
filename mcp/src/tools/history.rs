//! The tools `snapshot`, `restore` and `undo`.

use sandfs_core::{ChangeQuery, Error, ErrorKind, Restored, Result, Scope, Workspace, quote};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Context, review::change_page};
use crate::{ToolResult, tool_result::invalid};

/// Save the present state of all files, to restore it or compare with it later. Costs nothing.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Snapshot {
    /// Letters, digits, "-", "_" and "." (default: one is made up)
    name: Option<String>,
}

/// Put all files, or only paths, back as they were at a snapshot. undo takes that back.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Restore {
    /// The snapshot. Without one, paths go back to the original files
    #[serde(alias = "snapshot")]
    name: Option<String>,
    /// Only at or under these
    paths: Option<Vec<String>>,
}

/// Take back the last call that changed files, whoever made it. That is a step too, so a second
/// undo brings the change back; to go further, give steps.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Undo {
    /// How many steps (default 1)
    steps: Option<usize>,
}

/// Adds the names of the existing snapshots to an error about a missing one. Other errors are
/// returned as they are.
pub(crate) fn with_snapshot_names(ws: &Workspace, label: &str, error: Error) -> Error {
    let all = ws.snapshots().unwrap_or_default();
    if error.kind() != ErrorKind::NotFound || error.path().is_some() {
        return error;
    }
    let names: Vec<_> = all.into_iter().rev().filter_map(|it| it.name).take(20).collect();
    let others = if names.is_empty() {
        "none was taken".into()
    } else {
        format!("there are {}", names.join(", "))
    };
    Error::new(
        ErrorKind::NotFound,
        format!("there is no snapshot {}; {others}", quote(label.as_bytes())),
    )
}

impl Snapshot {
    pub async fn run(self, cx: &mut Context<'_>) -> Result<ToolResult> {
        let name = cx.ws.snapshot(self.name.as_deref().filter(|it| !it.is_empty())).await?.label();
        Ok(ToolResult::new(format!("took the snapshot {name}"), json!({ "name": name }), &[]))
    }
}

/// Returns the result of a restore or an undo, which lists what has changed since `before`.
async fn report(cx: &mut Context<'_>, before: Workspace, done: Restored) -> Result<ToolResult> {
    let query = ChangeQuery { since: Some(before), ..ChangeQuery::default() };
    let changes = cx.ws.changes(&query).await.map(|it| it.changes).unwrap_or_default();
    let page = change_page(&cx.resolver, &changes[..changes.len().min(100)]);
    let head = match &done.snapshot.name {
        Some(name) => format!("restored {name}"),
        None => {
            format!("went back to before step {} ({})", done.snapshot.number, done.snapshot.step)
        }
    };
    let more = changes.len() - page.items.len();
    let mut notes = Vec::from_iter((more > 0).then(|| format!("and {more} more")));
    if !done.kept.is_empty() {
        let some: Vec<_> = done.kept.iter().take(10).map(|path| cx.resolver.show(path)).collect();
        notes.push(format!("a policy kept {} as they were: {}", done.kept.len(), some.join(", ")));
    }
    let json = json!({ "snapshot": done.snapshot.label(), "changes": page.items });
    Ok(ToolResult::new(format!("{head}\n{}", page.text), json, &notes))
}

/// Puts some paths back as they were at the snapshot `name`, or without one as in the sources.
async fn restore_paths(
    cx: &mut Context<'_>,
    name: Option<&str>,
    words: &[String],
) -> Result<ToolResult> {
    let mut paths = Vec::new();
    for word in words {
        paths.push(cx.path(word).await?);
    }
    let done = match name {
        Some(name) => {
            let done = cx.ws.restore_paths(name, &paths, Scope::Reviewable).await;
            done.map_err(|error| with_snapshot_names(&cx.ws, name, error))?
        }
        None => cx.ws.revert(&paths, Scope::Reviewable).await?,
    };
    let page = change_page(&cx.resolver, &done.changes[..done.changes.len().min(100)]);
    let more = done.changes.len() - page.items.len();
    let mut notes = Vec::from_iter((more > 0).then(|| format!("and {more} more")));
    if done.ignored > 0 {
        notes.push(format!("left out {} ignored; name them to put them back", done.ignored));
    }
    let head = if done.changes.is_empty() { "nothing there differs" } else { "put back" };
    let json = json!({ "snapshot": name, "changes": page.items });
    Ok(ToolResult::new(format!("{head}\n{}", page.text), json, &notes))
}

impl Restore {
    pub async fn run(self, cx: &mut Context<'_>) -> Result<ToolResult> {
        if let Some(paths) = &self.paths {
            return restore_paths(cx, self.name.as_deref(), paths).await;
        }
        let name = self.name.ok_or_else(|| invalid("give a snapshot's name, or paths"))?;
        let before = cx.ws.checkpoint().await?;
        let done = cx.ws.restore(&name).await.map_err(|e| with_snapshot_names(&cx.ws, &name, e))?;
        report(cx, before, done).await
    }
}

impl Undo {
    pub async fn run(self, cx: &mut Context<'_>) -> Result<ToolResult> {
        let before = cx.ws.checkpoint().await?;
        let done = cx.ws.undo(self.steps.unwrap_or(1)).await?;
        report(cx, before, done).await
    }
}
