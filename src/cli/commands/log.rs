//! `sandfs log`

use std::{ffi::OsString, io, time::Duration};

use anyhow::Result;
use sandfs_core::{ErrorKind, Log, LogEntry, LogQuery, Timestamp};
use serde_json::Value;

use crate::{
    api::{NextLogEntries, ReadLog, json},
    cli::{Context, output, report},
    client::Client,
};

/// How many paths of an entry are shown.
const MAX_PATHS: usize = 10;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// Also list the files that were read. Reads that a mount serves from the kernel's cache are
    /// missing
    #[arg(long)]
    reads: bool,
    /// Only the latest N entries
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// List every path of an entry, instead of the first ten
    #[arg(long)]
    all_paths: bool,
    /// Keep printing new entries as they appear. With --json, each entry is one line
    #[arg(short, long)]
    follow: bool,
}

fn duration(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds if seconds < 1.0 => format!("{:.1} ms", seconds * 1e3),
        seconds => format!("{seconds:.1} s"),
    }
}

impl Args {
    fn lines(&self, entry: &LogEntry) -> Vec<String> {
        let number = entry.number.map_or("-".into(), |it| it.to_string());
        let time = output::time(entry.time);
        let who = format!("{} {}", entry.actor.door, entry.actor.client);
        let head = format!(
            "{number}  {time}  {}  {}  {}",
            who.trim_end(),
            entry.step,
            duration(entry.duration)
        );
        let reads = entry.reads.iter().map(|path| format!("R {}", output::relative(path)));
        let refused =
            entry.refused.iter().map(|why| format!("refused {}", output::escape_controls(why)));
        let mut paths: Vec<_> =
            refused.chain(report::change_lines(&entry.changes)).chain(reads).collect();
        if paths.len() > MAX_PATHS + 1 && !self.all_paths {
            let more = paths.drain(MAX_PATHS..).count();
            paths.push(format!("and {more} more; --all-paths lists them"));
        }
        [output::escape_controls(&head)]
            .into_iter()
            .chain(paths.iter().map(|it| format!("    {it}")))
            .collect()
    }

    fn print(&self, entries: &[LogEntry], is_json: bool) -> io::Result<()> {
        match (is_json, self.follow) {
            (true, true) => output::lines(entries.iter().map(json::log_entry)),
            (true, false) => output::json(entries.iter().map(json::log_entry).collect::<Value>()),
            _ => output::lines(entries.iter().flat_map(|entry| self.lines(entry))),
        }
    }

    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let reads = self.reads;
        let request = |limit| ReadLog {
            name: name.clone(),
            query: LogQuery { limit, reads },
            follows: self.follow,
        };
        let Log { mut entries, damaged, .. } = cx.request(request(self.limit))?;
        if damaged > 0 {
            let records = output::count(damaged as u64, "record");
            output::note(format_args!("left out {records} that a crash or the disk has damaged"));
        } else if entries.is_empty() && !cx.json && !self.follow {
            output::note(format_args!("{name} has no steps yet"));
        }
        let mut seen = Timestamp::now();
        loop {
            self.print(&entries, cx.json)?;
            if !self.follow {
                return Ok(());
            }
            seen = entries.iter().map(|entry| entry.time).fold(seen, Timestamp::max);
            entries = match cx
                .request(NextLogEntries { patience: None })
                .map_err(|error| error.downcast::<sandfs_core::Error>())
            {
                Ok(entries) => entries,
                Err(Ok(error)) if error.kind() == ErrorKind::Io => {
                    // The serving process has ended. Reconnect, but do not start a stopped daemon.
                    cx.client =
                        Some(Client::connect(&cx.home()?, Client::GREETING_TIMEOUT)?.ok_or(error)?);
                    cx.request(request(None))?
                        .entries
                        .into_iter()
                        .filter(|it| it.time > seen)
                        .collect()
                }
                Err(error) => return Err(error.map_or_else(|other| other, Into::into)),
            };
        }
    }
}
