//! `sandfs unexport`

use std::ffi::OsString;

use anyhow::Result;

use crate::{cli::Context, daemon::request::Unexport};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        cx.detach_workspace(&name, false)?;
        cx.ask(Unexport { name })
    }
}
