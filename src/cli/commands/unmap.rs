//! `sandfs unmap`

use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;

use crate::{api::Unmap, cli::Context};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// The paths of the sources in the workspace, as "sandfs status" lists them
    #[arg(value_name = "AT", required = true)]
    paths: Vec<PathBuf>,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let paths = cx.paths(&name, &self.paths)?;
        cx.request(Unmap { name, paths })
    }
}
