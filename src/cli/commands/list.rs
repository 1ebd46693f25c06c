//! `sandfs list`

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
};

use anyhow::Result;
use sandfs_sources::WorkTreeSource;
use serde_json::json;

use super::gc;
use crate::{
    api::{CountWork, List, ListRemote, MeasureHome, Summary, WorkCount, json::listed_ref},
    cli::{Context, context::remote_place, flags::HereFlag, locations::WorkspaceLocations, output},
    client::prune,
};

/// The most bytes of a message that a table shows.
const MAX_MESSAGE: usize = 160;

/// Returns whether a source's label names a git commit or a folder in a git work tree.
fn is_repository(label: &str) -> bool {
    let folder = prune::folder_of(label);
    label.starts_with("git:")
        || folder.is_some_and(|it| WorkTreeSource::repository_around(&it).is_some())
}

/// Formats a workspace's age, such as `5m` or `3d`.
fn short_age(summary: &Summary) -> String {
    let seconds = prune::age(summary).as_secs();
    let (size, unit) = [(86_400, 'd'), (3600, 'h'), (60, 'm')]
        .into_iter()
        .find(|it| seconds >= it.0)
        .unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}

fn row(
    summary: &Summary,
    work_count: Option<WorkCount>,
    locations: &WorkspaceLocations,
) -> [String; 10] {
    let dirs =
        Vec::from_iter(locations.dirs_of(summary).iter().map(|dir| locations.format_dir(dir)));
    let mounted_at = if dirs.is_empty() && summary.offer.is_some() {
        "(exported)".into()
    } else {
        dirs.join(", ")
    };
    let or_dash = |text: String| if text.is_empty() { "-".into() } else { text };
    let count = |count: Option<u64>| count.map_or("?".into(), |it| it.to_string());
    [
        summary.name.clone(),
        or_dash(summary.parent.clone().unwrap_or_default()),
        count(work_count.map(|it| it.changes)),
        count(work_count.map(|it| it.commits.made)),
        short_age(summary),
        output::size(summary.bytes),
        or_dash(mounted_at),
        or_dash(summary.sources.join(", ")),
        summary.policy.to_string(),
        locations.running(summary),
    ]
}

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// List the workspaces that are published in this remote instead
    #[arg(value_name = "remote:PLACE", conflicts_with_all = ["here", "long"])]
    remote: Option<OsString>,
    #[command(flatten)]
    here: HereFlag,
    /// Count changes and commits. This is the default if any source is a git repository
    #[arg(long)]
    long: bool,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        if let Some(remote) = &self.remote {
            return list_remote(cx, remote);
        }
        let all = cx.request(List {})?;
        let has_any = !all.is_empty();
        let chosen = self.here.selection(cx)?.choose(all);
        let sources = BTreeSet::from_iter(chosen.iter().flat_map(|summary| &summary.sources));
        let is_long = self.long || sources.into_iter().any(|label| is_repository(label));
        // A workspace that is damaged, or whose source cannot be reached, is listed without counts.
        let mut count_work = |summary: &Summary| {
            if is_long { cx.request(CountWork { name: summary.name.clone() }).ok() } else { None }
        };
        let all = Vec::from_iter(chosen.iter().map(|summary| (summary, count_work(summary))));
        let locations = WorkspaceLocations::read(cx)?;
        if cx.json {
            let entry = |&(summary, work_count): &(&Summary, Option<WorkCount>)| {
                let mut entry = locations.entry(summary);
                if is_long {
                    entry["changes"] = json!(work_count.map(|it| it.changes));
                    entry["commits"] = json!(work_count.map(|it| it.commits.made));
                }
                entry
            };
            return Ok(output::json(Vec::from_iter(all.iter().map(entry)))?);
        }
        if all.is_empty() {
            output::note(if has_any {
                "no workspace has its source here; \"sandfs list\" shows all"
            } else {
                "there are no workspaces; \"sandfs mount ./FOLDER DIR\" makes one"
            });
            return Ok(());
        }
        show_table(cx, &all, &locations, is_long)
    }
}

fn list_remote(cx: &mut Context, remote: &OsStr) -> Result<()> {
    let remote = remote_place(remote)?;
    let all = cx.request(ListRemote { remote: remote.clone() })?;
    if cx.json {
        return Ok(output::json(Vec::from_iter(all.iter().map(|it| listed_ref(&remote, it))))?);
    }
    if all.is_empty() {
        output::note("nothing is published there");
        return Ok(());
    }
    let mut rows = vec![["NAME", "PUBLISHED", "ENTRIES", "SIZE", "MESSAGE"].map(String::from)];
    for it in all {
        let text = it.problem.as_ref().unwrap_or(&it.message).lines().next().unwrap_or_default();
        let text = output::escape_controls(&text[..text.floor_char_boundary(MAX_MESSAGE)]);
        let [time, entries, size] = match it.problem {
            Some(_) => ["?"; 3].map(String::from),
            None => [output::time(it.time), it.entries.to_string(), output::size(it.bytes)],
        };
        rows.push([it.name, time, entries, size, text]);
    }
    Ok(output::lines(output::table(&rows))?)
}

fn show_table(
    cx: &mut Context,
    all: &[(&Summary, Option<WorkCount>)],
    locations: &WorkspaceLocations,
    is_long: bool,
) -> Result<()> {
    let titles =
        ["NAME", "PARENT", "CHANGES", "COMMITS", "AGE", "STORED", "MOUNTED AT", "SOURCES", "", ""];
    let mut rows = vec![titles.map(String::from)];
    rows.extend(all.iter().map(|&(summary, work_count)| row(summary, work_count, locations)));
    for (column, title) in [(8, "POLICY"), (9, "RUNNING")] {
        if rows.iter().any(|row| !row[column].is_empty()) {
            rows[0][column] = title.into();
        }
    }
    if is_long {
        output::lines(output::table(&rows))?;
    } else {
        let short = rows.into_iter().map(|[name, parent, _, _, _, rest @ ..]| {
            let [stored, mounted_at, sources, policy, running] = rest;
            [name, parent, stored, mounted_at, sources, policy, running]
        });
        output::lines(output::table(&Vec::from_iter(short)))?;
    }
    for copy in locations.copies.iter().filter(|copy| copy.is_lost) {
        output::note(copy.lost_message());
    }
    let usage = cx.request(MeasureHome {})?;
    if gc::is_notable(&usage) {
        output::note(gc::describe(&usage));
    }
    Ok(())
}
