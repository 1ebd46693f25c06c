//! `sandfs compare`

use std::ffi::OsString;

use anyhow::Result;
use sandfs_core::{Comparison, Overlap};

use crate::{
    api::{Compare, json},
    cli::{Context, flags::ScopeFlag, output, report},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspaces, snapshots or remote:PLACE#NAME
    #[arg(value_name = "WS", required = true)]
    workspaces: Vec<OsString>,
    #[command(flatten)]
    scope: ScopeFlag,
}

/// Returns the names of the workspaces that changed an overlapping path.
fn changed_in<'a>(names: &'a [String], overlap: &Overlap) -> Vec<&'a str> {
    overlap.attempts.iter().map(|&position| &*names[position]).collect()
}

fn tables(names: &[String], comparison: &Comparison) -> Vec<String> {
    let mut rows =
        vec![["NAME", "ADDED", "MODIFIED", "DELETED", "LINES", "OVERLAPS"].map(String::from)];
    for (position, (name, attempt)) in names.iter().zip(&comparison.attempts).enumerate() {
        let [added, modified, deleted] = json::CHANGE_KINDS
            .map(|kind| json::count_kind(&attempt.changes.changes, kind).to_string());
        let shared =
            comparison.overlaps.iter().filter(|it| it.attempts.contains(&position)).count();
        let lines = format!("+{} -{}", attempt.added, attempt.removed);
        rows.push([name.clone(), added, modified, deleted, lines, shared.to_string()]);
    }
    let mut lines = output::table(&rows);
    if !comparison.overlaps.is_empty() {
        let mut rows = vec![["OVERLAP", "RESULT", "CHANGED IN"].map(String::from)];
        for it in &comparison.overlaps {
            let result = if it.is_identical { "same" } else { "differs" };
            rows.push([
                output::relative(&it.path),
                result.into(),
                changed_in(names, it).join(", "),
            ]);
        }
        lines.extend([String::new()].into_iter().chain(output::table(&rows)));
    }
    lines
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let names = self
            .workspaces
            .iter()
            .map(|arg| cx.workspace_or_published(arg))
            .collect::<Result<Vec<_>>>()?;
        let comparison = cx.request(Compare { names: names.clone(), scope: self.scope.scope() })?;
        if cx.json {
            output::json(json::comparison(&comparison, &names))?;
        } else {
            output::lines(tables(&names, &comparison))?;
        }
        let mut left_out = sandfs_core::Changes::default();
        for (attempt, name) in comparison.attempts.iter().zip(&names) {
            left_out.ignored += attempt.changes.ignored;
            report::note_commits(cx, name, &attempt.changes);
        }
        report::note_left_out(&left_out);
        Ok(())
    }
}
