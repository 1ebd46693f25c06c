//! `sandfs status`

use std::ffi::OsString;

use anyhow::{Context as _, Result};
use sandfs_core::{Mapping, Pinning};
use sandfs_sources::WorkTreeSource;
use serde_json::json;

use super::ps;
use crate::{
    api::{Details, GetStatus, Status, json},
    cli::{Context, flags, locations::WorkspaceLocations, output},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
}

/// Returns whether a mapping is frozen, or `None` if it is not a git work tree.
fn is_frozen_work_tree(mapping: &Mapping) -> Option<bool> {
    mapping
        .spec
        .as_ref()
        .filter(|it| WorkTreeSource::has_private_git(it))
        .map(WorkTreeSource::is_frozen)
}

fn describe_source(mapping: &Mapping) -> String {
    let how = match is_frozen_work_tree(mapping) {
        None => "",
        Some(true) if mapping.pinning == Pinning::Frozen => " (frozen until refresh)",
        Some(true) => " (frozen until refresh; ignored files follow the folder)",
        Some(false) => " (unchanged files follow the folder; .git is frozen until refresh)",
    };
    format!("{} at {}{how}", mapping.label, mapping.at)
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let Status { summary, details, changes, commits, .. } =
            cx.request(GetStatus { name: name.clone() })?;
        let summary = summary.with_context(|| format!("{name} is not saved"))?;
        let Details { mappings, conflicts, is_applying, policy, warnings, .. } = details;
        let is_known = changes.is_some();
        let found = changes.unwrap_or_default();
        let locations = WorkspaceLocations::read(cx)?;
        let kinds = json::CHANGE_KINDS
            .map(|kind| (kind.name(), json::count_kind(&found.changes, kind) as u64));
        let counts = kinds.into_iter().chain([
            ("ignored", found.ignored),
            ("in_git", found.in_git),
            ("hidden", found.hidden),
        ]);

        if cx.json {
            let mut entry = locations.entry(&summary);
            let describe = |mapping: &Mapping| {
                let mut object = json!({ "source": mapping.label });
                output::set_path(&mut object, "path", mapping.at.as_bytes());
                if let Some(is_frozen) = is_frozen_work_tree(mapping) {
                    object["frozen"] = is_frozen.into();
                }
                object
            };
            entry["mappings"] = mappings.iter().map(describe).collect();
            entry["options"] = summary.offer.map(flags::share_flags).unwrap_or_default().into();
            entry["changes"] = is_known.then(|| counts.collect::<serde_json::Value>()).into();
            if commits.is_none_or(|it| it.made > 0) {
                entry["commits"] = json!(commits.map(|it| it.made));
            }
            entry["conflicts"] = json::conflicts(&conflicts);
            entry["unfinished_apply"] = is_applying.into();
            entry["warnings"] = warnings.into();
            return Ok(output::json(entry)?);
        }
        let counts = counts.filter(|(kind, count)| *count > 0 && *kind != "in_git");
        let counts: Vec<_> = counts.map(|(kind, count)| format!("{count} {kind}")).collect();
        let exported = summary.offer.map(|export_options| {
            ["yes".into(), flags::share_flags(export_options).join(" ")].join(" ")
        });
        let mut rows = vec![("name", summary.name.clone())];
        rows.extend(summary.parent.clone().map(|parent| ("forked from", parent)));
        rows.push(("created", output::time(summary.created)));
        rows.extend(mappings.iter().map(|it| ("source", describe_source(it))));
        if !policy.is_empty() {
            rows.push(("policy", policy.to_string()));
        }
        rows.push(("exported", exported.unwrap_or("no".into())));
        rows.extend(
            locations.dirs_of(&summary).iter().map(|dir| ("mounted at", locations.format_dir(dir))),
        );
        for sandbox in locations.sandboxes_of(&summary) {
            if sandbox.is_lasting {
                rows.push(("sandbox", ps::describe(sandbox)));
            }
            let running = sandbox.processes.iter().filter(|it| it.state.status().is_none());
            rows.extend(running.map(|it| ("running", format!("{}  {}", it.id, it.command))));
        }
        let none = if is_known { "none" } else { "unknown" };
        rows.push(("changes", if counts.is_empty() { none.into() } else { counts.join(", ") }));
        if let Some(commits) = commits
            && commits.made > 0
        {
            let state =
                if commits.unlanded == 0 { "all in the source" } else { "not yet in the source" };
            rows.push(("commits", format!("{}, {state}", commits.made)));
        }
        rows.extend(
            conflicts
                .iter()
                .map(|it| ("conflict", format!("{}: {it}", output::relative(&it.path)))),
        );
        if is_applying {
            rows.push(("apply", "was cut off; apply again, or apply --undo".into()));
        }
        rows.extend(warnings.into_iter().map(|text| ("warning", text)));
        rows.push(("stored", output::size(summary.bytes)));
        let rows: Vec<_> = rows.into_iter().map(|(label, text)| [label.into(), text]).collect();
        Ok(output::lines(output::table(&rows))?)
    }
}
