//! `sandfs prefetch`

use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use serde_json::json;

use crate::{
    api::Prefetch,
    cli::{Context, output},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// Only what is at or under these paths
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let paths = cx.paths(&name, &self.paths)?;
        let (done, limit) = cx.request_with_progress(|progress_id| Prefetch {
            name: name.clone(),
            paths,
            meter: progress_id,
        })?;
        if cx.json {
            output::json(json!({ "files": done.files, "bytes": done.bytes }))?;
        } else {
            output::lines([format!(
                "{}, {}",
                output::count(done.files, "file"),
                output::size(done.bytes)
            )])?;
        }
        if done.bytes > limit {
            output::note(format_args!(
                "the cache keeps only {} of it; for more, set SANDFS_CACHE_SIZE and restart the daemon",
                output::size(limit)
            ));
        }
        cx.note_warnings(&name)
    }
}
