//! `sandfs unexport`

use std::ffi::OsString;

use anyhow::Result;

use crate::{cli::Context, client::unexport_workspace};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        Ok(unexport_workspace(cx.client()?, &name)?)
    }
}
