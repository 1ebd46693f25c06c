//! `sandfs gc`

use anyhow::Result;
use sandfs_core::Collected;
use serde_json::json;

use crate::{
    api::{Collect, DropToolState, HomeUsage, MeasureHome},
    cli::{Context, output},
};

/// Sizes below this many bytes are not mentioned.
const NOTABLE_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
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

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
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
