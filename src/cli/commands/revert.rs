//! `sandfs revert`

use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;

use crate::{
    api::{Revert, json},
    cli::{Context, flags::ScopeFlag, output, report},
};

#[derive(clap::Args)]
#[command(override_usage = "sandfs revert [OPTIONS] <WS> [--] <PATH>...")]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    #[command(flatten)]
    scope: ScopeFlag,
    /// The files, or directories that contain them; "." is the whole workspace
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let paths = cx.paths(&name, &self.paths)?;
        let changes =
            cx.request(Revert { name: name.clone(), paths, scope: self.scope.scope() })?;
        if cx.json {
            output::json(json::changes(&changes.changes))?;
        }
        Ok(report::put_back(cx, &name, &changes, "the source")?)
    }
}
