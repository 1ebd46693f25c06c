//! `sandfs gc`

use std::{
    ffi::{OsStr, OsString},
    time::Duration,
};

use anyhow::Result;
use sandfs_core::Collected;
use serde_json::json;

use crate::{
    api::{Collect, CollectRemote, DropToolState, HomeUsage, MeasureHome, json::remote_collection},
    cli::{Context, context::remote_place, flags::duration, output},
};

/// Sizes below this many bytes are not mentioned.
const NOTABLE_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// Collect this remote instead. One run marks what no name needs, and a later run deletes it
    #[arg(value_name = "remote:PLACE", conflicts_with_all = ["drop_undo", "drop_tools"])]
    remote: Option<OsString>,
    /// How long the marked data of a remote is kept. 0s deletes at once, and is safe only while
    /// nobody publishes
    #[arg(long, value_name = "TIME", requires = "remote", value_parser = duration, default_value = "1d")]
    grace: Duration,
    /// Also free the data that only "undo" and "apply --undo" need
    #[arg(long)]
    drop_undo: bool,
    /// Also free what sandboxed commands wrote in their private home directory, such as package
    /// downloads
    #[arg(long)]
    drop_tools: bool,
}

/// Returns whether the home holds enough besides the store to be worth a line of output.
pub(super) fn is_notable(usage: &HomeUsage) -> bool {
    usage.total() - usage.store - usage.other >= NOTABLE_BYTES
}

/// Describes the home's disk usage in one line.
pub(super) fn describe(usage: &HomeUsage) -> String {
    let parts = usage.parts().into_iter().filter(|(_, bytes)| *bytes >= NOTABLE_BYTES / 8);
    let parts =
        Vec::from_iter(parts.map(|(name, bytes)| format!("{name} {}", output::size(bytes))));
    format!("the home holds {}: {}", output::size(usage.total()), parts.join(", "))
}

fn collect_remote(cx: &mut Context, remote: &OsStr, grace: Duration) -> Result<()> {
    let collected = cx.request(CollectRemote { remote: remote_place(remote)?, grace })?;
    collected.warnings.iter().for_each(output::note);
    if cx.json {
        return Ok(output::json(remote_collection(&collected))?);
    }
    let deleted = output::count(collected.deleted, "object");
    output::lines([format_args!("deleted {deleted}, and kept {}", collected.kept)])?;
    if collected.waiting > 0 {
        let waiting = output::count(collected.waiting, "object");
        let grace = humantime::format_duration(grace);
        output::note(format_args!("marked {waiting} as unused; run this again in {grace}"));
    }
    Ok(())
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        if let Some(remote) = &self.remote {
            return collect_remote(cx, remote, self.grace);
        }
        let earlier = cx.request(MeasureHome {})?;
        if self.drop_tools {
            cx.request(DropToolState {})?;
        }
        let Collected { before, after, for_undo } =
            cx.request(Collect { drops_undo: self.drop_undo })?;
        let usage = cx.request(MeasureHome {})?;
        let beside_store =
            (earlier.layers + earlier.tools).saturating_sub(usage.layers + usage.tools);
        let freed = before.saturating_sub(after) + beside_store;
        if cx.json {
            let mut described = json!({ "before": before, "after": after, "freed": freed });
            if is_notable(&earlier) {
                described["home"] = usage.parts().into_iter().collect();
            }
            return Ok(output::json(described)?);
        }
        let freed = output::size(freed);
        let after = output::size(after);
        let undo = match for_undo {
            ..NOTABLE_BYTES => String::new(),
            bytes => format!(", of which --drop-undo would free about {}", output::size(bytes)),
        };
        output::lines([format_args!("freed {freed}; the store holds {after}{undo}")])?;
        if is_notable(&usage) {
            output::lines([describe(&usage)])?;
        }
        Ok(())
    }
}
