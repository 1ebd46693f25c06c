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
    /// What to call it [default: s and its number]
    #[arg(value_name = "NAME")]
    label: Option<String>,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let snapshot = cx.request(TakeSnapshot { name, label: self.label })?;
        match cx.json {
            true => output::json(json::snapshot(&snapshot))?,
            false => output::lines([snapshot.label()])?,
        }
        Ok(())
    }
}
