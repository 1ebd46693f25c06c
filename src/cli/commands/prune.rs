//! `sandfs prune`

use std::{ffi::OsString, time::Duration};

use anyhow::Result;
use serde_json::json;

use crate::{
    cli::{Context, flags::HereFlag, flags::duration, output},
    client::prune::{Pruned, prune},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// Only these workspaces [default: all that have a source]
    #[arg(value_name = "WS")]
    workspaces: Vec<OsString>,
    #[command(flatten)]
    here: HereFlag,
    /// Only the workspaces that are at least this old, such as 12h or 7d
    #[arg(long, value_name = "TIME", value_parser = duration)]
    older_than: Option<Duration>,
    /// Only say what would be deleted
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let mut selection = self.here.selection(cx)?;
        selection.older_than = self.older_than;
        for arg in &self.workspaces {
            selection.names.push(cx.workspace(arg)?);
        }
        let all = prune(cx.client()?, &selection, self.dry_run)?;
        let (kept, deleted): (Vec<&Pruned>, Vec<_>) =
            all.iter().partition(|it| it.kept_because.is_some());
        if cx.json {
            let kept = kept.iter().map(|it| json!({ "name": it.name, "reason": it.kept_because }));
            return Ok(output::json(json!({
                "deleted": Vec::from_iter(deleted.iter().map(|it| &it.name)),
                "kept": Vec::from_iter(kept),
                "dry_run": self.dry_run,
            }))?);
        }
        let verb = if self.dry_run { "would delete" } else { "deleted" };
        output::lines(deleted.iter().map(|it| match it.ignored {
            0 => format!("{verb} {}", it.name),
            count => format!("{verb} {}, with {}", it.name, output::count(count, "ignored file")),
        }))?;
        for Pruned { name, kept_because, .. } in kept {
            output::note(format_args!(
                "kept {name}: {}",
                kept_because.as_deref().unwrap_or_default()
            ));
        }
        if all.is_empty() {
            output::note("no workspace matches; see \"sandfs list\"");
        }
        Ok(())
    }
}
