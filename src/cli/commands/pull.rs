//! `sandfs pull`

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow};
use sandfs_core::{Error, ErrorKind, Strategy, WorkspacePath};

use crate::{
    cli::{Context, context::ends_as_folder, report},
    daemon::{
        request::{Pull, split_destination},
        shown,
    },
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// A file or a folder of the workspace
    path: PathBuf,
    /// Where to put it. Into a folder that exists it goes under its own name
    #[arg(default_value = ".")]
    dest: PathBuf,
    /// Replace files that are there with other content
    #[arg(long)]
    force: bool,
}

/// Copies `path` to exactly `dest`, with the folders above that.
pub(super) fn pull(
    cx: &mut Context,
    name: String,
    path: WorkspacePath,
    dest: &Path,
    strategy: Strategy,
    overwrite: bool,
) -> Result<()> {
    let (above, to) = split_destination(dest, path.is_root())?;
    let folder = cx.host_path(&above)?;
    let done = cx.ask_metered(|meter| Pull { name, path, folder, to, strategy, overwrite, meter });
    let done = done.map_err(|error| match error.downcast_ref().map(Error::kind) {
        Some(ErrorKind::Exists) => anyhow!("{error}; move it away, or add --force"),
        _ => error,
    })?;
    Ok(report::transferred(cx, done, shown(dest))?)
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let path = cx.paths(&name, &[self.path])?.remove(0);
        let mut dest = self.dest;
        let is_folder = dest.is_dir() || ends_as_folder(&dest, "");
        if let Some(own) = path.name().filter(|_| is_folder) {
            dest = WorkspacePath::root().join(&own).under(&dest)?;
        }
        pull(cx, name, path, &dest, Strategy::default(), self.force)
    }
}
