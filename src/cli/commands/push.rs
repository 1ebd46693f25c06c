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
    /// A file or a folder of this machine. Written as DIR/. it is what the folder holds
    file: PathBuf,
    /// Where to put it. Into a folder that exists it goes under its own name [default: the root]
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
        let own = self.file.file_name().filter(|_| is_folder && !ends_as_folder(&self.file, "."));
        let own = own.map(|own| Name::new(own.as_encoded_bytes())).transpose()?;
        // So that pushing a folder to its own name twice does not nest it.
        if let Some(own) =
            own.filter(|own| !self.file.is_dir() || path.name().as_ref() != Some(own))
        {
            path = path.join(&own);
        }
        let source = cx.host_path(&self.file)?;
        let done =
            cx.request_with_progress(|meter| Push { name, source, path: path.clone(), meter })?;
        Ok(report::transferred(cx, done, output::relative(&path))?)
    }
}
