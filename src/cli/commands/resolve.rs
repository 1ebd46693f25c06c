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
    side: SideFlags,
    /// The conflicting files, or directories that contain them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct SideFlags {
    /// Keep the workspace's version of the whole file. The next apply overwrites the source's
    /// version
    #[arg(long)]
    ours: bool,
    /// Take the other side's version of the whole file, from the merged workspace or the source
    /// folder
    #[arg(long)]
    theirs: bool,
    /// Keep the file as it is now, after you have fixed it by hand
    #[arg(long)]
    done: bool,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let how = match self.side {
            SideFlags { ours: true, .. } => Resolution::Ours,
            SideFlags { theirs: true, .. } => Resolution::Theirs,
            _ => Resolution::Done,
        };
        let paths = cx.paths(&name, &self.paths)?;
        let resolved = cx.request(Resolve { name, paths, how })?;
        if cx.json {
            output::json(json::conflicts(&resolved))?;
        } else {
            output::lines(
                resolved.iter().map(|it| format!("resolved {}", output::relative(&it.path))),
            )?;
        }
        Ok(())
    }
}
