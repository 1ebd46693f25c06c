//! `sandfs delete`

use std::ffi::OsString;

use anyhow::Result;

use crate::{api::CheckUnchanged, cli::Context, client::delete_workspace};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspaces, WS@SNAPSHOT for a snapshot, or remote:PLACE#NAME. Those that are mounted are
    /// unmounted first
    #[arg(value_name = "WS", required = true)]
    workspaces: Vec<OsString>,
    /// Delete a workspace even if it has changes, which are then lost
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let mut names = Vec::new();
        // Every workspace is checked before any is deleted.
        for arg in &self.workspaces {
            let name = cx.workspace_or_published(arg)?;
            if !self.force {
                cx.request(CheckUnchanged { name: name.clone() })?;
            }
            names.push(name);
        }
        // The reverse order puts `NAME@SNAPSHOT` before `NAME`.
        names.sort_unstable_by(|a, b| b.cmp(a));
        names.dedup();
        for name in names {
            delete_workspace(cx.client()?, &name, self.force)?;
        }
        Ok(())
    }
}
