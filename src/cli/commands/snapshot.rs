//! `sandfs snapshot`

use std::ffi::OsString;

use anyhow::Result;

use crate::{
    cli::{Context, output, report},
    daemon::request::TakeSnapshot,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// What to call it [default: s and its number]
    #[arg(value_name = "NAME")]
    label: Option<String>,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let snapshot = cx.ask(TakeSnapshot { name, label: self.label })?;
        match cx.json {
            true => output::json(report::snapshot(&snapshot))?,
            false => output::lines([snapshot.label()])?,
        }
        Ok(())
    }
}
