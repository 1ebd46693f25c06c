//! The tools `move`, `copy` and `delete`.

use sandfs_core::{ErrorKind, FileOp, Result, WorkspacePath};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Context;
use crate::{ToolResult, resolver::with_stored_names};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Ends {
    from: String,
    /// The whole new path, or a folder to put it in if it ends with /
    to: String,
    /// Replace a file that is there
    overwrite: Option<bool>,
}

/// Move or rename a file or a folder. Makes the folders above it.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Move(Ends);

/// Copy a file or a whole folder. Makes the folders above it.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Copy(Ends);

/// Delete a file or a folder.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Delete {
    path: String,
    /// Needed for a folder that is not empty
    recursive: Option<bool>,
}

impl Ends {
    async fn run(
        self,
        cx: &mut Context<'_>,
        verb: &str,
        op: fn(WorkspacePath, WorkspacePath, bool) -> FileOp,
    ) -> Result<ToolResult> {
        let from = cx.path(&self.from).await?;
        let mut to = cx.path(&self.to).await?;
        if (self.to.ends_with('/') || to.is_root())
            && let Some(name) = from.name()
        {
            to = with_stored_names(&cx.ws, to.join(&name)).await?;
        } else if to == from && self.to != self.from && verb == "moved" {
            // The move changes only the normal form of the name.
            let written = cx.resolver.resolve_literally(&cx.ws, &self.to).await?;
            to = to.parent().zip(written.name()).map_or(to, |(dir, name)| dir.join(&name));
        }
        let above =
            FileOp::Mkdir { path: to.parent().unwrap_or_else(WorkspacePath::root), parents: true };
        let ops = [above, op(from.clone(), to.clone(), self.overwrite.unwrap_or(false))];
        cx.ws.perform(&ops).await.map_err(|error| match error.kind() {
            ErrorKind::Exists | ErrorKind::IsDir | ErrorKind::NotEmpty => error.with_advice(
                "set overwrite to replace a file, or end \"to\" with / to go into a folder",
            ),
            _ => error,
        })?;
        let text = format!("{verb} {} to {}", cx.resolver.show(&from), cx.resolver.show(&to));
        Ok(ToolResult::new(
            text,
            json!({ "from": cx.resolver.json(&from), "to": cx.resolver.json(&to) }),
            &[],
        ))
    }
}

impl Move {
    pub async fn run(self, cx: &mut Context<'_>) -> Result<ToolResult> {
        self.0.run(cx, "moved", |from, to, replaces| FileOp::Rename { from, to, replaces }).await
    }
}

impl Copy {
    pub async fn run(self, cx: &mut Context<'_>) -> Result<ToolResult> {
        self.0.run(cx, "copied", |from, to, replaces| FileOp::Copy { from, to, replaces }).await
    }
}

impl Delete {
    pub async fn run(self, cx: &mut Context<'_>) -> Result<ToolResult> {
        let path = cx.path(&self.path).await?;
        let removed = cx.ws.remove(&path, self.recursive.unwrap_or(false)).await;
        removed.map_err(|error| match error.kind() {
            ErrorKind::NotEmpty => error.with_advice("set recursive to delete all that it holds"),
            _ => error,
        })?;
        let text = format!("deleted {}", cx.resolver.show(&path));
        Ok(ToolResult::new(text, json!({ "path": cx.resolver.json(&path) }), &[]))
    }
}
