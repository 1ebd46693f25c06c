//! `sandfs create`

use std::ffi::OsString;

use anyhow::Result;

use super::list;
use crate::cli::{Context, flags::SourceFlags, output};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The new workspace's name
    name: String,
    /// What to show at its root: a folder, git:REPO[@REV], s3://BUCKET/PREFIX or archive:FILE [default: none, so it starts empty]
    source: Option<OsString>,
    #[command(flatten)]
    sources: SourceFlags,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let root = self.source.map(|word| cx.source(&word)).transpose()?;
        if !self.sources.create(cx, &self.name, root, true)? {
            output::note(format_args!("{} exists already, and keeps its changes", self.name));
        }
        match cx.json {
            true => output::json(list::entry_of(cx, &self.name)?)?,
            false => output::lines([&self.name])?,
        }
        Ok(())
    }
}
