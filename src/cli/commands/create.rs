//! `sandfs create`

use std::ffi::OsString;

use anyhow::Result;

use crate::cli::{Context, flags::SourceFlags, locations, output};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The new workspace's name
    name: String,
    /// The source for its root: a folder, git:REPO[@REV], s3://BUCKET/PREFIX or archive:FILE
    /// [default: none, so it starts empty]
    source: Option<OsString>,
    #[command(flatten)]
    sources: SourceFlags,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let root = self.source.map(|arg| cx.source(&arg)).transpose()?;
        if !self.sources.create(cx, &self.name, root, true)? {
            output::note(format_args!("{} exists already, and keeps its changes", self.name));
        }
        if cx.json {
            output::json(locations::entry_of(cx, &self.name)?)?;
        } else {
            output::lines([&self.name])?;
        }
        Ok(())
    }
}
