//! `sandfs log`

use std::ffi::OsString;

use anyhow::Result;
use sandfs_core::LogEntry;
use serde_json::Value;

use crate::{
    cli::{Context, output, report},
    daemon::request::Log,
};

/// How many paths of a step are shown.
const PATHS: usize = 5;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// How many steps and snapshots to list
    #[arg(short = 'n', long, value_name = "N", default_value_t = 20)]
    limit: usize,
}

fn step(entry: &LogEntry) -> String {
    entry
        .snapshot
        .name
        .as_ref()
        .map_or(entry.snapshot.step.clone(), |name| format!("snapshot {name}"))
}

fn describe(entry: &LogEntry) -> Value {
    serde_json::json!({
        "number": entry.snapshot.number,
        "time": output::time(entry.snapshot.time),
        "step": step(entry),
        "changes": report::changes(&entry.changes),
    })
}

fn lines(entry: &LogEntry) -> Vec<String> {
    let (number, time) = (entry.snapshot.number, output::time(entry.snapshot.time));
    let more = entry.changes.len().saturating_sub(PATHS);
    let paths = report::change_lines(&entry.changes)
        .take(PATHS)
        .chain((more > 0).then(|| format!("and {more} more")));
    [format!("{number}  {time}  {}", step(entry))]
        .into_iter()
        .chain(paths.map(|line| format!("    {line}")))
        .collect()
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let entries = cx.ask(Log { name: name.clone(), limit: self.limit })?;
        if cx.json {
            return Ok(output::json(entries.iter().map(describe).collect::<Value>())?);
        }
        if entries.is_empty() {
            output::note(format_args!("{name} has no steps yet"));
        }
        Ok(output::lines(entries.iter().flat_map(lines))?)
    }
}
