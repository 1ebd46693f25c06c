//! `sandfs status`

use std::ffi::OsString;

use anyhow::Result;
use sandfs_core::{ChangeKind, Scope};
use serde_json::json;

use super::{changes::kind_name, list::Whereabouts};
use crate::{
    cli::{Context, flags, output},
    daemon::{
        request::{Describe, ListChanges, Mappings},
        shown,
    },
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
        let (since, paths, scope) = (None, Vec::new(), Scope::Reviewable);
        let found = cx.ask(ListChanges { name: name.clone(), since, paths, scope })?;
        let mappings = cx.ask(Mappings { name: name.clone() })?;
        let (summary, whereabouts) = (cx.ask(Describe { name })?, Whereabouts::read(cx)?);
        let kinds = [ChangeKind::Added, ChangeKind::Modified, ChangeKind::Deleted].map(|kind| {
            (
                kind_name(kind),
                found.changes.iter().filter(|change| change.kind == kind).count() as u64,
            )
        });
        let counts =
            kinds.into_iter().chain([("ignored", found.ignored), ("in_git", found.in_git)]);

        if cx.json {
            let mut entry = whereabouts.entry(&summary);
            let describe = |mapping: &sandfs_core::Mapping| {
                let mut object = json!({ "source": mapping.label });
                output::set_path(&mut object, "path", mapping.at.as_bytes());
                object
            };
            entry["mappings"] = mappings.iter().map(describe).collect();
            entry["options"] = summary.offer.map(flags::words).unwrap_or_default().into();
            entry["changes"] = counts.collect();
            return Ok(output::json(entry)?);
        }
        let counts = counts.filter(|(_, count)| *count > 0);
        let counts: Vec<_> =
            counts.map(|(kind, n)| format!("{n} {}", kind.replace('_', " ."))).collect();
        let exported =
            summary.offer.map(|offer| ["yes".into(), flags::words(offer).join(" ")].join(" "));
        let mut rows = vec![("name", summary.name.clone())];
        rows.extend(summary.parent.clone().map(|parent| ("forked from", parent)));
        rows.push(("created", output::time(summary.created)));
        rows.extend(mappings.iter().map(|m| ("source", format!("{} at {}", m.label, m.at))));
        rows.push(("exported", exported.unwrap_or("no".into())));
        rows.extend(whereabouts.of(&summary).iter().map(|dir| ("mounted at", shown(dir))));
        rows.push(("changes", if counts.is_empty() { "none".into() } else { counts.join(", ") }));
        rows.push(("stored", output::size(summary.bytes)));
        let rows: Vec<_> = rows.into_iter().map(|(label, text)| [label.into(), text]).collect();
        Ok(output::lines(output::table(&rows))?)
    }
}
