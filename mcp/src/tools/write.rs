//! The tool `write`.

use base64::{Engine, prelude::BASE64_STANDARD};
use sandfs_core::{Result, WriteOptions};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Context, version};
use crate::{ToolResult, report, text::bytes_to_append, tool_result::invalid};

/// Create or replace a whole file, with the folders above it. To change part of one, use edit.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Write {
    path: String,
    content: String,
    /// "utf-8" (default), or "base64" for bytes
    encoding: Option<String>,
    /// Fail unless the file still has this version
    expected_version: Option<String>,
    /// Add to the end instead, in the file's encoding and line ends
    append: Option<bool>,
}

impl Write {
    pub async fn run(self, cx: &mut Context<'_>) -> Result<ToolResult> {
        let path = cx.path(&self.path).await?;
        if self.path.ends_with('/') {
            return Err(
                invalid("that names a folder; give a file in it, or mkdir in shell").at(&path)
            );
        }
        let append = self.append.unwrap_or(false);
        let bytes = match self.encoding.map(|name| name.to_lowercase()).as_deref() {
            None | Some("utf-8" | "utf8" | "text") if append => {
                bytes_to_append(&cx.ws, &path, self.content).await?
            }
            None | Some("utf-8" | "utf8" | "text") => self.content.into_bytes(),
            Some("base64") => BASE64_STANDARD
                .decode(self.content.split_ascii_whitespace().collect::<String>())
                .map_err(|cause| invalid(format!("content is not base64: {cause}")))?,
            Some(_) => return Err(invalid("encoding is \"utf-8\", or \"base64\" for any other")),
        };
        let expected_version = version(self.expected_version.as_deref())?;
        let options = WriteOptions { expected_version, append, parents: true, mode: None };
        let version = cx.ws.write_with(&path, &bytes, options).await?.to_string();
        let size = report::size(bytes.len() as u64);
        let shown = cx.resolver.show(&path);
        let text = format!("wrote {size} to {shown}; version {version}");
        let json =
            json!({ "path": cx.resolver.json(&path), "version": version, "bytes": bytes.len() });
        Ok(ToolResult::new(text, json, &[]))
    }
}
