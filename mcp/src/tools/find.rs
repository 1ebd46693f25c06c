//! The tools `list` and `glob`.

use sandfs_core::{Error, Kind, Result, TreeEntry, TreeQuery, WorkspacePath, quote};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Context;
use crate::{ToolResult, report, tool_result::Page};

const LIMIT: usize = 500;

/// List a folder, with sizes and what is read-only. Skips .git and what .gitignore ignores.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct List {
    /// Default: the root
    path: Option<String>,
    /// How many levels (default 1)
    depth: Option<usize>,
    /// The most entries (default 500)
    limit: Option<usize>,
    /// Entries to skip
    offset: Option<usize>,
    include_ignored: Option<bool>,
}

/// Find files by name, such as "*.py" (at any depth) or "src/**/test_*.{js,ts}". End it with /
/// to find folders. Skips .git and what .gitignore ignores, unless named.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Glob {
    pattern: String,
    /// The folder to search (default: the root)
    path: Option<String>,
    /// The most paths (default 500)
    limit: Option<usize>,
    /// Paths to skip
    offset: Option<usize>,
    include_ignored: Option<bool>,
}

impl Context<'_> {
    /// Returns the query for the files under `path` that match `glob`. The glob may be relative to
    /// `path`, relative to the root, or absolute.
    pub(super) async fn files(
        &mut self,
        path: Option<&str>,
        glob: Option<&str>,
        include_ignored: Option<bool>,
    ) -> Result<TreeQuery> {
        let path = self.path(path.filter(|it| !it.is_empty()).unwrap_or(".")).await?;
        let mut glob = glob.filter(|glob| !glob.is_empty()).map(String::from);
        if let Some(text) = glob.as_mut().filter(|it| it.contains('/') && !it.starts_with('!')) {
            let whole = self.path(text).await?;
            if (!path.is_root() || text.starts_with('/'))
                && let Some(below) = whole.strip_prefix(&path)
            {
                *text = String::from_utf8_lossy(below.as_bytes()).into_owned();
            }
        }
        let skips_ignored = !include_ignored.unwrap_or(false);
        Ok(TreeQuery { glob, floats: true, skips_ignored, ..TreeQuery::under(path) })
    }

    /// Returns the entries from `offset` on, whether more follow, and the notes on what was
    /// skipped.
    async fn entries(
        &mut self,
        query: TreeQuery,
        offset: usize,
        limit: Option<usize>,
    ) -> Result<(Vec<TreeEntry>, bool, Vec<String>)> {
        let limit = Some(offset.saturating_add(limit.unwrap_or(LIMIT).max(1)));
        let mut found = self.ws.tree(&TreeQuery { limit, ..query }).await?;
        found.entries.drain(..offset.min(found.entries.len()));
        Ok((found.entries, found.is_cut, skipped_notes(found.ignored, &found.failures)))
    }

    fn shown_entry(&self, path: &WorkspacePath, kind: Kind) -> String {
        self.resolver.show(path) + if kind == Kind::Dir { "/" } else { "" }
    }
}

/// Returns the notes that tell a model about ignored and unreadable paths.
pub(super) fn skipped_notes(ignored: u64, failures: &[Error]) -> Vec<String> {
    let paths = report::count(ignored, "ignored path");
    let ignored =
        (ignored > 0).then(|| format!("skipped {paths}; name one, or set include_ignored"));
    let more = (failures.len() > 5).then(|| format!("and {} more like that", failures.len() - 5));
    let failures = failures.iter().take(5).map(|error| format!("skipped {error}"));
    ignored.into_iter().chain(failures).chain(more).collect()
}

impl List {
    pub async fn run(self, cx: &mut Context<'_>) -> Result<ToolResult> {
        let query = cx.files(self.path.as_deref(), None, self.include_ignored).await?;
        let query = TreeQuery { depth: Some(self.depth.unwrap_or(1).max(1)), ..query };
        let offset = self.offset.unwrap_or(0);
        let mut page = Page::default();
        let (entries, has_more, notes) = cx.entries(query, offset, self.limit).await?;
        for TreeEntry { path, attr, protection } in entries {
            let mut line = cx.shown_entry(&path, attr.kind);
            let mut item = json!({ "path": cx.resolver.json(&path), "type": attr.kind.name() });
            if attr.kind == Kind::File && !attr.is_unsized {
                line += &format!("  {}", report::size(attr.size));
                item["size"] = attr.size.into();
            } else if attr.kind == Kind::Symlink {
                let target = cx.ws.read_link(&path).await.unwrap_or_default();
                line += &format!(" -> {}", quote(&target));
                report::set_path(&mut item, "target", &target);
            }
            if !cx.profile.read_only
                && let Some(protection) = protection
            {
                line += &format!("  ({})", protection.name());
                item["policy"] = protection.name().into();
            }
            if !page.push(&line, item) {
                break;
            }
        }
        Ok(page.into_result("entries", offset, has_more, notes))
    }
}

impl Glob {
    pub async fn run(self, cx: &mut Context<'_>) -> Result<ToolResult> {
        let query =
            cx.files(self.path.as_deref(), Some(&self.pattern), self.include_ignored).await?;
        let query = TreeQuery { dirs: Some(self.pattern.ends_with('/')), ..query };
        let offset = self.offset.unwrap_or(0);
        let mut page = Page::default();
        let (entries, has_more, notes) = cx.entries(query, offset, self.limit).await?;
        for TreeEntry { path, attr, .. } in entries {
            page.push(&cx.shown_entry(&path, attr.kind), cx.resolver.json(&path));
        }
        Ok(page.into_result("paths", offset, has_more, notes))
    }
}
