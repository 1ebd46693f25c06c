//! `sandfs list`

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::{gc, ps};
use crate::{
    cli::{Context, output, report},
    daemon::{
        live::copies::Record,
        mounts::{MountTable, Place},
        request::{Describe, List, ListSandboxes, MeasureHome, Summary},
        run::SandboxInfo,
        shown,
    },
};

/// Where workspaces show at one instant, and what runs in them.
pub(super) struct Whereabouts {
    places: Vec<Place>,
    table: MountTable,
    copies: Vec<Record>,
    sandboxes: Vec<SandboxInfo>,
}

impl Whereabouts {
    pub fn read(cx: &mut Context) -> Result<Self> {
        let copies = cx.copies()?;
        let sandboxes = cx.ask(ListSandboxes { name: None })?;
        Ok(Self { places: cx.places()?, table: cx.table()?, copies, sandboxes })
    }

    /// The folders that are copies of a workspace.
    pub fn copies_of(&self, summary: &Summary) -> Vec<PathBuf> {
        let own = self.copies.iter().filter(|it| it.name == summary.name && !it.is_lost);
        own.map(|it| it.dir().into()).collect()
    }

    /// All folders that show a workspace.
    pub fn of(&self, summary: &Summary) -> Vec<PathBuf> {
        let own = self.places.iter().filter(|place| place.name.as_ref() == Some(&summary.name));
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
            "policy": report::policy(&summary.policy),
        });
        let copies = self.copies_of(summary);
        let sandboxes = self.sandboxes_of(summary);
        if !copies.is_empty() {
            entry["copies"] = copies.iter().map(|dir| dir.to_string_lossy()).collect();
        }
        if !sandboxes.is_empty() {
            entry["sandboxes"] = sandboxes.into_iter().map(ps::sandbox_json).collect();
        }
        entry
    }
}

pub(super) fn entry_of(cx: &mut Context, name: &str) -> Result<Value> {
    Ok(Whereabouts::read(cx)?.entry(&cx.ask(Describe { name: name.into() })?))
}

pub(super) fn run(cx: &mut Context) -> Result<()> {
    let (all, whereabouts) = (cx.ask(List {})?, Whereabouts::read(cx)?);
    if cx.json {
        return Ok(output::json(all.iter().map(|one| whereabouts.entry(one)).collect::<Vec<_>>())?);
    }
    if all.is_empty() {
        output::note("there are no workspaces; \"sandfs mount ./FOLDER DIR\" makes one");
        return Ok(());
    }
    let or_dash = |text: String| if text.is_empty() { "-".into() } else { text };
    let mut rows =
        vec![["NAME", "PARENT", "STORED", "MOUNTED AT", "SOURCES", "", ""].map(String::from)];
    for one in &all {
        let dirs: Vec<String> =
            whereabouts.of(one).iter().map(|dir| whereabouts.shown(dir)).collect();
        let place = if dirs.is_empty() && one.offer.is_some() {
            "(exported)".into()
        } else {
            dirs.join(", ")
        };
        let (parent, stored) = (one.parent.clone().unwrap_or_default(), output::size(one.bytes));
        let [name, parent, stored, place, sources] =
            [one.name.clone(), parent, stored, place, one.sources.join(", ")].map(or_dash);
        rows.push([
            name,
            parent,
            stored,
            place,
            sources,
            one.policy.to_string(),
            whereabouts.running(one),
        ]);
    }
    for (column, title) in [(5, "POLICY"), (6, "RUNNING")] {
        if rows.iter().any(|row| !row[column].is_empty()) {
            rows[0][column] = title.into();
        }
    }
    output::lines(output::table(&rows))?;
    whereabouts.copies.iter().filter(|it| it.is_lost).for_each(|it| output::note(it.note()));
    let usage = cx.ask(MeasureHome {})?;
    if gc::is_worth_saying(&usage) {
        output::note(gc::describe(&usage));
    }
    Ok(())
}
