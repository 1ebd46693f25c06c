//! `sandfs restore`

use std::ffi::OsString;

use anyhow::Result;

use crate::{
    api::{Restore, json},
    cli::{Context, output, report},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// The snapshot's name or number, as "sandfs snapshots" lists it
    snapshot: String,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let label = self.snapshot.strip_prefix(&format!("{name}@")).unwrap_or(&self.snapshot);
        let label = cx.find_snapshot(&name, label)?.label();
        let snapshot = cx.request(Restore { name: name.clone(), label: label.clone() })?.snapshot;
        report::note_applies_since(cx, &name, &snapshot)?;
        if cx.json {
            output::json(json::snapshot(&snapshot))?;
        } else {
            output::lines([format_args!(
                "{name} is as it was at {label}; \"sandfs undo {name}\" takes that back"
            )])?;
        }
        Ok(())
    }
}
