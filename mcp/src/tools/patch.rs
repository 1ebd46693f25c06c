//! The tool `patch`.

use sandfs_core::{ErrorKind, Result, WorkspacePath};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ATTEMPTS, Context, review::change_page};
use crate::{
    ToolResult, report,
    text::{PatchOptions, Patched, apply_patch},
};

/// Apply a unified diff, as git diff writes it, to any number of files: all or none. It can also
/// add, delete and rename files. Context must match exactly; line numbers need not.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Patch {
    patch: String,
}

impl Patch {
    pub async fn run(self, cx: &mut Context<'_>) -> Result<ToolResult> {
        let resolver = &cx.resolver;
        let dir = WorkspacePath::root();
        let options = PatchOptions { resolver, dir, strip: None, target: None, reverse: false };
        let mut attempts = 1;
        let Patched { changes, miscounted } = loop {
            let transaction = cx.ws.transaction().await?;
            let patched = apply_patch(&transaction, &self.patch, &options).await;
            let patched = patched.map_err(|error| error.with_advice("no file was changed"))?;
            match transaction.commit().await {
                Err(e) if e.kind() == ErrorKind::GuardFailed && attempts < ATTEMPTS => {
                    attempts += 1
                }
                committed => break committed.map(|()| patched)?,
            }
        };
        let mut page = change_page(resolver, &changes);
        let mut notes = Vec::new();
        if miscounted > 0 {
            let hunks = report::count(miscounted as u64, "hunk");
            notes.push(format!(
                "{hunks} had wrong counts in the header, and went by the lines given"
            ));
        }
        if let more @ 1.. = changes.len() - page.items.len() {
            notes.push(format!("and {more} more"));
        }
        let json = serde_json::json!({ "changes": std::mem::take(&mut page.items) });
        Ok(ToolResult::new(page.text, json, &notes))
    }
}
