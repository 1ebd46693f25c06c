//! `sandfs pull`

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow};
use sandfs_core::{Error, ErrorKind, Strategy, WorkspacePath};

use crate::{
    api::{ForcePull, Pull},
    cli::{Context, context::ends_as_folder, remedy, report},
    client::split_destination,
    platform::quote_path,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// A file or a folder of the workspace
    path: PathBuf,
    /// Where to put it. If this is an existing folder, it goes inside under its own name
    #[arg(default_value = ".")]
    dest: PathBuf,
    #[command(flatten)]
    replace: ReplaceFlags,
}

#[derive(clap::Args)]
pub(super) struct ReplaceFlags {
    /// Overwrite existing files that have different content
    #[arg(long)]
    force: bool,
    /// Like --force, and also overwrite a database or a document that a program has open
    #[arg(long)]
    even_if_open: bool,
}

/// Copies `path` to exactly `dest`, and creates the folders above `dest`.
pub(super) fn pull(
    cx: &mut Context,
    name: String,
    path: WorkspacePath,
    dest: &Path,
    strategy: Strategy,
    replace: ReplaceFlags,
) -> Result<()> {
    let (above, to) = split_destination(dest, path.is_root())?;
    let folder = cx.host_path(&above)?;
    let overwrite = replace.force || replace.even_if_open;
    let pull =
        |progress_id| Pull { name, path, folder, to, strategy, overwrite, meter: progress_id };
    let done = if replace.even_if_open {
        cx.request_with_progress(|progress_id| ForcePull { request: pull(progress_id) })
    } else {
        cx.request_with_progress(pull)
    };
    let done = done.map_err(|mut error| {
        remedy::reword(&mut error, "--even-if-open");
        match error.downcast_ref().map(Error::kind) {
            Some(ErrorKind::Exists) => anyhow!("{error}; move it away, or add --force"),
            _ => error,
        }
    })?;
    Ok(report::transferred(cx, done, quote_path(dest))?)
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace_or_published(&self.workspace)?;
        let path = cx.paths(&name, &[self.path])?.remove(0);
        let mut dest = self.dest;
        let is_folder = dest.is_dir() || ends_as_folder(&dest, "");
        if is_folder && let Some(file_name) = path.name() {
            dest = WorkspacePath::root().join(&file_name).under(&dest)?;
        }
        pull(cx, name, path, &dest, Strategy::default(), self.replace)
    }
}
