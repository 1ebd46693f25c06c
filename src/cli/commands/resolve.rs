//! `sandfs resolve`

use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use sandfs_core::Resolution;

use crate::{
    api::{Resolve, json},
    cli::{Context, output},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    #[command(flatten)]
    side: Side,
    /// The conflicts, or directories that hold them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Side {
    /// Keep the whole file of the workspace. The next apply overwrites the one that conflicted
    #[arg(long)]
    ours: bool,
    /// Take the whole file of the merged workspace, or of the folder
    #[arg(long)]
    theirs: bool,
    /// Keep the file as it is now, put right by hand
    #[arg(long)]
    done: bool,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let how = match self.side {
            Side { ours: true, .. } => Resolution::Ours,
            Side { theirs: true, .. } => Resolution::Theirs,
            _ => Resolution::Done,
        };
        let paths = cx.paths(&name, &self.paths)?;
        let resolved = cx.request(Resolve { name, paths, how })?;
        match cx.json {
            true => output::json(json::conflicts(&resolved))?,
            false => output::lines(
                resolved.iter().map(|it| format!("resolved {}", output::relative(&it.path))),
            )?,
        }
        Ok(())
    }
}
