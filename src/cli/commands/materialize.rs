//! `sandfs materialize`

use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use sandfs_core::{Strategy, WorkspacePath};

use super::pull::{ReplaceFlags, pull};
use crate::cli::{Context, output};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// The folder to fill, which is made if it is missing
    dir: PathBuf,
    /// How to write the files that the workspace has not changed
    #[arg(long, value_enum, default_value = "reflink")]
    strategy: StrategyArg,
    #[command(flatten)]
    replace: ReplaceFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum StrategyArg {
    /// Clone the source file if the file system supports that, or else copy it
    Reflink,
    /// Always copy
    Copy,
    /// Make a symlink to the source file
    Symlink,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace_or_published(&self.workspace)?;
        let strategy = match self.strategy {
            StrategyArg::Reflink => Strategy::Reflink,
            StrategyArg::Copy => Strategy::Copy,
            StrategyArg::Symlink => Strategy::Symlink,
        };
        pull(cx, name, WorkspacePath::root(), &self.dir, strategy, self.replace)?;
        if strategy == Strategy::Symlink {
            output::note(
                "a folder source's unchanged files are links, so writing to one changes the source",
            );
        }
        Ok(())
    }
}
