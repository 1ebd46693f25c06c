//! `sandfs rename`

use std::ffi::OsString;

use anyhow::Result;

use crate::{
    api::Rename,
    cli::{Context, locations::WorkspaceLocations, output},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace. Its copy directories stay where they are. It must have no NFS mount and no
    /// sandbox
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// Its new name
    #[arg(value_name = "NEW")]
    to: String,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let renamed = cx.request(Rename { name: name.clone(), to: self.to })?;
        if renamed.name != name {
            // `export` made this folder for its mount command. It stays unless it is empty.
            let _ = std::fs::remove_dir(cx.home()?.mount_dir(&name));
        }
        if cx.json {
            output::json(WorkspaceLocations::read(cx)?.entry(&renamed))?;
        }
        Ok(())
    }
}
