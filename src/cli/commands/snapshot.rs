//! `sandfs snapshot`

use std::ffi::OsString;

use anyhow::Result;

use crate::{
    api::{TakeSnapshot, json},
    cli::{Context, output},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// The snapshot's name [default: "s" followed by its number]
    #[arg(value_name = "NAME")]
    label: Option<String>,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let snapshot = cx.request(TakeSnapshot { name, label: self.label })?;
        if cx.json {
            output::json(json::snapshot(&snapshot))?;
        } else {
            output::lines([snapshot.label()])?;
        }
        Ok(())
    }
}
