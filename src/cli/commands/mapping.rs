//! `sandfs mapping`

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use sandfs_core::{Origin, quote};
use serde_json::Value;

use crate::{
    api::{Origins, SourceName, json},
    cli::{Context, output},
    platform::quote_path,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// List by source file, and show where each one is in the workspace
    #[arg(long)]
    reverse: bool,
    /// Only what is at or under these paths. With --reverse, they are paths in the source
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let paths = if self.reverse { Vec::new() } else { cx.paths(&name, &self.paths)? };
        let mut all = cx.request(Origins { name: name.clone(), paths })?;
        if self.reverse {
            let is_under = |it: &Origin, top: &OsString| {
                Path::new(&sandfs_core::os_str(&it.original)).starts_with(top)
            };
            let mut tops = Vec::new();
            for path in &self.paths {
                let SourceName::Folder(top) = cx.host_path(path)? else { continue };
                if !all.iter().any(|it| is_under(it, &top)) {
                    bail!("no file of {name} came from {}", quote_path(path));
                }
                tops.push(top);
            }
            all.retain(|it| tops.is_empty() || tops.iter().any(|top| is_under(it, top)));
            all.sort_by(|a, b| a.original.cmp(&b.original));
        }
        if cx.json {
            return Ok(output::json(all.iter().map(json::origin).collect::<Value>())?);
        }
        Ok(output::lines(all.iter().map(|it| {
            let path = output::relative(&it.path);
            let original = quote(&it.original);
            if self.reverse {
                format!("{original} -> {path}")
            } else {
                format!("{path} -> {original}")
            }
        }))?)
    }
}
