//! `sandfs merge`

use std::ffi::OsString;

use anyhow::{Result, bail};

use crate::{
    api::{Merge, MergeReport, json},
    cli::{ConflictsError, Context, flags::ScopeFlag, output, report},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// The workspaces or snapshots to merge into WS, in this order
    #[arg(value_name = "OTHER", required = true)]
    others: Vec<OsString>,
    #[command(flatten)]
    scope: ScopeFlag,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let others = self.others.iter().map(|arg| cx.workspace(arg)).collect::<Result<Vec<_>>>()?;
        let merges = cx.request(Merge {
            name: name.clone(),
            others: others.clone(),
            scope: self.scope.scope(),
        })?;
        for (merge, other) in merges.iter().zip(&others) {
            report::note_commits(cx, other, &merge.changes);
        }
        let summary = MergeReport::from(merges);
        let MergeReport { changes: all, conflicts, from_sources, .. } = &summary;
        let waiting = &others[summary.completed..];
        if cx.json {
            output::json(json::merge(&summary, &others))?;
        } else {
            output::lines(report::change_lines(&all.changes))?;
        }
        report::show_conflicts(cx, conflicts)?;
        report::note_left_out(all);
        if *from_sources > 0 {
            let paths = output::count(*from_sources, "path");
            output::note(format_args!(
                "left out {paths} that a refresh or an apply had settled with the folder; \"sandfs refresh {name}\" takes in what that has now"
            ));
        }
        if !conflicts.is_empty() {
            let count = output::count(conflicts.len() as u64, "conflict");
            let rest = match waiting {
                [] => String::new(),
                names => format!(". Then merge {}, which had to wait", names.join(" ")),
            };
            bail!(ConflictsError(format!(
                "{name} has {count}; {}{rest}",
                report::how_to_resolve(&name, conflicts)
            )));
        }
        if all.changes.is_empty() && from_sources + all.ignored == 0 {
            output::note(format_args!("{name} has all of it already"));
        }
        Ok(())
    }
}
