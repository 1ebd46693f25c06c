//! `sandfs undo`

use std::ffi::OsString;

use anyhow::Result;

use crate::{
    api::{Undo, json},
    cli::{Context, output, report},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// How many steps to undo; "sandfs log" lists them
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    steps: u16,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let snapshot = cx.request(Undo { name: name.clone(), count: self.steps.into() })?.snapshot;
        report::note_applies_since(cx, &name, &snapshot)?;
        let number = snapshot.number;
        let step = &snapshot.step;
        if cx.json {
            output::json(json::snapshot(&snapshot))?;
        } else {
            output::lines([format_args!("{name} is as it was before step {number} ({step})")])?;
        }
        Ok(())
    }
}
