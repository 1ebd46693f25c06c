//! `sandfs snapshots`

use std::ffi::OsString;

use anyhow::Result;
use serde_json::Value;

use crate::{
    api::{Snapshots, json},
    cli::{Context, output},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let all = cx.request(Snapshots { name: name.clone() })?;
        if cx.json {
            return Ok(output::json(all.iter().map(json::snapshot).collect::<Value>())?);
        }
        if all.is_empty() {
            output::note(format_args!(
                "{name} has no snapshots; \"sandfs snapshot {name}\" takes one"
            ));
            return Ok(());
        }
        let mut rows = vec![["NUMBER", "TAKEN", "STORED", "NAME"].map(String::from)];
        for it in all {
            let name = it.name.unwrap_or_else(|| format!("(automatic, before {})", it.step));
            rows.push([it.number.to_string(), output::time(it.time), output::size(it.bytes), name]);
        }
        Ok(output::lines(output::table(&rows))?)
    }
}
