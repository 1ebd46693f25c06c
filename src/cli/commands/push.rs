//! `sandfs push`

use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use sandfs_core::{Kind, Name, WorkspacePath};

use crate::{
    api::{Push, Stat},
    cli::{Context, context::ends_as_folder, output, report},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// A file or a folder on this machine. Write DIR/. to copy only the contents of DIR
    file: PathBuf,
    /// Where to put it. If this is an existing folder, it goes inside under its own name [default:
    /// the root]
    path: Option<PathBuf>,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let mut path =
            cx.paths(&name, self.path.as_slice())?.pop().unwrap_or_else(WorkspacePath::root);
        let is_folder = self.path.is_some_and(|path| ends_as_folder(&path, ""))
            || cx
                .request(Stat { name: name.clone(), path: path.clone(), follows: true })
                .is_ok_and(|it| it.kind == Kind::Dir);
        if is_folder
            && !ends_as_folder(&self.file, ".")
            && let Some(file_name) = self.file.file_name()
        {
            let file_name = Name::new(file_name.as_encoded_bytes())?;
            // Pushing a folder to its own name twice must not nest it.
            if !self.file.is_dir() || path.name().as_ref() != Some(&file_name) {
                path = path.join(&file_name);
            }
        }
        let source = cx.host_path(&self.file)?;
        let done = cx.request_with_progress(|progress_id| Push {
            name,
            source,
            path: path.clone(),
            meter: progress_id,
        })?;
        Ok(report::transferred(cx, done, output::relative(&path))?)
    }
}
