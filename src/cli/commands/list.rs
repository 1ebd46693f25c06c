//! `sandfs list`

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    cli::{Context, output, report},
    daemon::{
        mounts::{MountTable, Place},
        request::{Describe, List, Summary},
        shown,
    },
};

/// Where workspaces show at one instant.
pub(super) struct Whereabouts(Vec<Place>, MountTable);

impl Whereabouts {
    pub fn read(cx: &mut Context) -> Result<Self> {
        Ok(Self(cx.places()?, cx.table()?))
    }

    pub fn of(&self, summary: &Summary) -> Vec<PathBuf> {
        let own = self.0.iter().filter(|place| place.name.as_ref() == Some(&summary.name));
        let is_folder = summary.offer.is_some_and(|offer| !offer.options.ticket);
        let folders = self.1.folders(&summary.name).into_iter().filter(|_| is_folder);
        own.map(|place| place.dir.clone()).chain(folders.map(|folder| folder.dir)).collect()
    }

    pub fn entry(&self, summary: &Summary) -> Value {
        json!({
            "name": summary.name,
            "parent": summary.parent,
            "sources": summary.sources,
            "exported": summary.offer.is_some(),
            "mounts": self.of(summary).iter().map(|dir| dir.to_string_lossy()).collect::<Vec<_>>(),
            "bytes": summary.bytes,
            "created": output::time(summary.created),
            "policy": report::policy(&summary.policy),
        })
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
        vec![["NAME", "PARENT", "STORED", "MOUNTED AT", "SOURCES", ""].map(String::from)];
    for one in &all {
        let dirs: Vec<String> = whereabouts.of(one).iter().map(|dir| shown(dir)).collect();
        let place = if dirs.is_empty() && one.offer.is_some() {
            "(exported)".into()
        } else {
            dirs.join(", ")
        };
        let (parent, stored) = (one.parent.clone().unwrap_or_default(), output::size(one.bytes));
        let [name, parent, stored, place, sources] =
            [one.name.clone(), parent, stored, place, one.sources.join(", ")].map(or_dash);
        rows.push([name, parent, stored, place, sources, one.policy.to_string()]);
        if !one.policy.is_empty() {
            rows[0][5] = "POLICY".into();
        }
    }
    Ok(output::lines(output::table(&rows))?)
}
