//! `sandfs delete`

use std::ffi::OsString;

use anyhow::Result;

use crate::{api::CheckUnchanged, cli::Context, client::delete_workspace};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspaces, or WS@SNAPSHOT for a snapshot. Those that are mounted are unmounted first
    #[arg(value_name = "WS", required = true)]
    workspaces: Vec<OsString>,
    /// Delete even one that has changes, which are lost
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let mut names = Vec::new();
        // All are checked before any is touched.
        for word in &self.workspaces {
            let name = cx.workspace(word)?;
            if !self.force {
                cx.request(CheckUnchanged { name: name.clone() })?;
            }
            names.push(name);
        }
        // A snapshot goes before its workspace.
        names.sort_unstable_by(|a, b| b.cmp(a));
        names.dedup();
        for name in names {
            delete_workspace(cx.client()?, &name, self.force)?;
        }
        Ok(())
    }
}
