//! `sandfs list`

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
use sandfs_sources::WorkTreeSource;
use serde_json::{Value, json};

use super::gc;
use crate::{
    api::{
        CountWork, Describe, List, ListSandboxes, MeasureHome, SandboxInfo, Summary, WorkCount,
        json,
    },
    cli::{Context, flags::HereFlag, output},
    client::prune,
    mount::{
        live::copies::Record,
        nfs::{MountLocation, MountTable},
    },
    platform::shown,
};

/// Where workspaces show at one instant, and what runs in them.
pub(super) struct Whereabouts {
    locations: Vec<MountLocation>,
    table: MountTable,
    copies: Vec<Record>,
    sandboxes: Vec<SandboxInfo>,
}

impl Whereabouts {
    pub fn read(cx: &mut Context) -> Result<Self> {
        let copies = cx.copies()?;
        let sandboxes = cx.request(ListSandboxes { name: None })?;
        Ok(Self { locations: cx.locations()?, table: cx.table()?, copies, sandboxes })
    }

    /// The folders that are copies of a workspace.
    pub fn copies_of(&self, summary: &Summary) -> Vec<PathBuf> {
        let own = self.copies.iter().filter(|it| it.name == summary.name && !it.is_lost);
        own.map(|it| it.dir().into()).collect()
    }

    /// All folders that show a workspace.
    pub fn of(&self, summary: &Summary) -> Vec<PathBuf> {
        let own = self.locations.iter().filter(|place| place.name.as_ref() == Some(&summary.name));
        let is_folder = summary.offer.is_some_and(|offer| !offer.options.ticket);
        let folders = if is_folder { self.table.folders(&summary.name) } else { Vec::new() };
        let mounts =
            own.map(|place| place.dir.clone()).chain(folders.into_iter().map(|folder| folder.dir));
        mounts.chain(self.copies_of(summary)).collect()
    }

    /// A folder as a table shows it.
    pub fn shown(&self, dir: &Path) -> String {
        let is_copy = self.copies.iter().any(|it| it.dir() == dir && !it.is_lost);
        shown(dir) + if is_copy { " (copy)" } else { "" }
    }

    pub fn sandboxes_of(&self, summary: &Summary) -> Vec<&SandboxInfo> {
        self.sandboxes.iter().filter(|it| it.workspace.as_ref() == Some(&summary.name)).collect()
    }

    /// What runs in a workspace, in a word or two.
    fn running(&self, summary: &Summary) -> String {
        let sandboxes = self.sandboxes_of(summary);
        let processes = sandboxes.iter().flat_map(|it| &it.processes);
        match processes.filter(|it| it.state.status().is_none()).count() {
            0 if sandboxes.is_empty() => String::new(),
            0 => "sandbox".into(),
            count => output::count(count as u64, "command"),
        }
    }

    pub fn entry(&self, summary: &Summary) -> Value {
        let mut entry = json!({
            "name": summary.name,
            "parent": summary.parent,
            "sources": summary.sources,
            "exported": summary.offer.is_some(),
            "mounts": self.of(summary).iter().map(|dir| dir.to_string_lossy()).collect::<Vec<_>>(),
            "bytes": summary.bytes,
            "created": output::time(summary.created),
            "policy": json::policy(&summary.policy),
        });
        let copies = self.copies_of(summary);
        let sandboxes = self.sandboxes_of(summary);
        if !copies.is_empty() {
            entry["copies"] = copies.iter().map(|dir| dir.to_string_lossy()).collect();
        }
        if !sandboxes.is_empty() {
            entry["sandboxes"] = sandboxes.into_iter().map(json::sandbox).collect();
        }
        entry
    }
}

pub(super) fn entry_of(cx: &mut Context, name: &str) -> Result<Value> {
    Ok(Whereabouts::read(cx)?.entry(&cx.request(Describe { name: name.into() })?))
}

fn is_repository(label: &str) -> bool {
    let folder = prune::folder_of(label);
    label.starts_with("git:")
        || folder.is_some_and(|it| WorkTreeSource::repository_around(&it).is_some())
}

/// Such as `5m` or `3d`.
fn short_age(summary: &Summary) -> String {
    let seconds = prune::age(summary).as_secs();
    let (size, unit) = [(86_400, 'd'), (3600, 'h'), (60, 'm')]
        .into_iter()
        .find(|it| seconds >= it.0)
        .unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}

fn row(one: &Summary, tally: Option<WorkCount>, whereabouts: &Whereabouts) -> [String; 10] {
    let dirs = Vec::from_iter(whereabouts.of(one).iter().map(|dir| whereabouts.shown(dir)));
    let place =
        if dirs.is_empty() && one.offer.is_some() { "(exported)".into() } else { dirs.join(", ") };
    let or_dash = |text: String| if text.is_empty() { "-".into() } else { text };
    let count = |count: Option<u64>| count.map_or("?".into(), |it| it.to_string());
    [
        one.name.clone(),
        or_dash(one.parent.clone().unwrap_or_default()),
        count(tally.map(|it| it.changes)),
        count(tally.map(|it| it.commits.made)),
        short_age(one),
        output::size(one.bytes),
        or_dash(place),
        or_dash(one.sources.join(", ")),
        one.policy.to_string(),
        whereabouts.running(one),
    ]
}

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    here: HereFlag,
    /// Count changes and commits, which is the default once a source is a git repository
    #[arg(long)]
    long: bool,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let all = cx.request(List {})?;
        let has_any = !all.is_empty();
        let chosen = self.here.selection(cx)?.choose(all);
        let sources = BTreeSet::from_iter(chosen.iter().flat_map(|one| &one.sources));
        let is_long = self.long || sources.into_iter().any(|label| is_repository(label));
        // One that is damaged, or whose source is out of reach, is listed all the same.
        let mut tally = |one: &Summary| {
            is_long.then(|| cx.request(CountWork { name: one.name.clone() }).ok())?
        };
        let all = Vec::from_iter(chosen.iter().map(|one| (one, tally(one))));
        let whereabouts = Whereabouts::read(cx)?;
        if cx.json {
            let entry = |&(one, tally): &(&Summary, Option<WorkCount>)| {
                let mut entry = whereabouts.entry(one);
                if is_long {
                    entry["changes"] = json!(tally.map(|it| it.changes));
                    entry["commits"] = json!(tally.map(|it| it.commits.made));
                }
                entry
            };
            return Ok(output::json(Vec::from_iter(all.iter().map(entry)))?);
        }
        if all.is_empty() {
            output::note(match has_any {
                true => "no workspace has its source here; \"sandfs list\" shows all",
                false => "there are no workspaces; \"sandfs mount ./FOLDER DIR\" makes one",
            });
            return Ok(());
        }
        show_table(cx, &all, &whereabouts, is_long)
    }
}

fn show_table(
    cx: &mut Context,
    all: &[(&Summary, Option<WorkCount>)],
    whereabouts: &Whereabouts,
    is_long: bool,
) -> Result<()> {
    let titles =
        ["NAME", "PARENT", "CHANGES", "COMMITS", "AGE", "STORED", "MOUNTED AT", "SOURCES", "", ""];
    let mut rows = vec![titles.map(String::from)];
    rows.extend(all.iter().map(|&(one, tally)| row(one, tally, whereabouts)));
    for (column, title) in [(8, "POLICY"), (9, "RUNNING")] {
        if rows.iter().any(|row| !row[column].is_empty()) {
            rows[0][column] = title.into();
        }
    }
    if is_long {
        output::lines(output::table(&rows))?;
    } else {
        let short = rows.into_iter().map(|[name, parent, _, _, _, rest @ ..]| {
            let [stored, place, sources, policy, running] = rest;
            [name, parent, stored, place, sources, policy, running]
        });
        output::lines(output::table(&Vec::from_iter(short)))?;
    }
    whereabouts.copies.iter().filter(|it| it.is_lost).for_each(|it| output::note(it.note()));
    let usage = cx.request(MeasureHome {})?;
    if gc::is_worth_saying(&usage) {
        output::note(gc::describe(&usage));
    }
    Ok(())
}
