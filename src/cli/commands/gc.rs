//! `sandfs gc`

use anyhow::Result;
use sandfs_core::Collected;
use serde_json::json;

use crate::{
    api::{Collect, DropToolState, HomeUsage, MeasureHome},
    cli::{Context, output},
};

const WORTH_SAYING: u64 = 1 << 20;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// Also free what only undo and apply --undo need
    #[arg(long)]
    drop_undo: bool,
    /// Also free what commands have written in your home directory, such as package downloads
    #[arg(long)]
    drop_tools: bool,
}

/// Whether the home holds much beside the store.
pub(super) fn is_worth_saying(usage: &HomeUsage) -> bool {
    usage.total() - usage.store - usage.other >= WORTH_SAYING
}

/// What the home holds, in one line.
pub(super) fn describe(usage: &HomeUsage) -> String {
    let parts = usage.parts().into_iter().filter(|(_, bytes)| *bytes >= WORTH_SAYING / 8);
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
            if is_worth_saying(&earlier) {
                described["home"] = usage.parts().into_iter().collect();
            }
            return Ok(output::json(described)?);
        }
        let (freed, after) = (output::size(freed), output::size(after));
        let undo = match for_undo {
            ..WORTH_SAYING => String::new(),
            bytes => format!(", of which --drop-undo would free about {}", output::size(bytes)),
        };
        output::lines([format_args!("freed {freed}; the store holds {after}{undo}")])?;
        if is_worth_saying(&usage) {
            output::lines([describe(&usage)])?;
        }
        Ok(())
    }
}
