//! `sandfs merge`

use std::{ffi::OsString, path::PathBuf};

use anyhow::{Result, bail};
use sandfs_core::{MergeOptions, Merged};

use crate::{
    api::{ChangesOf, MergeChosen, MergeReport, json},
    cli::{
        ConflictsError, Context, UsageError, flags::ScopeFlag, output, picking::pick_hunks, report,
    },
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// The workspaces, snapshots or remote:PLACE#NAME to merge into WS, in this order
    #[arg(value_name = "OTHER", required = true)]
    others: Vec<OsString>,
    #[command(flatten)]
    scope: ScopeFlag,
    /// Ask about each hunk of one OTHER
    #[arg(short, long)]
    patch: bool,
    /// Only what is at or under these paths. A later merge still brings the rest
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let others = self.others.iter().map(|arg| cx.workspace_or_published(arg));
        let others = others.collect::<Result<Vec<_>>>()?;
        let mut options = MergeOptions::default();
        options.scope = self.scope.scope();
        let all_names = Vec::from_iter(others.iter().chain([&name]).map(String::as_str));
        options.paths = cx.paths_in_any(&all_names, &self.paths)?;
        if self.patch {
            let [other] = &others[..] else {
                bail!(UsageError(
                    "-p picks from one workspace at a time; merge each by itself".into()
                ));
            };
            let of = ChangesOf::Merge {
                name: name.clone(),
                other: other.clone(),
                options: options.clone(),
            };
            options.picks = Some(pick_hunks(cx, of, "Merge")?);
        }
        let is_declined = options.picks.as_ref().is_some_and(Vec::is_empty);
        let (merges, file_merges) = match is_declined {
            true => (vec![Merged::default()], Vec::new()),
            false => {
                cx.request(MergeChosen { name: name.clone(), others: others.clone(), options })?
            }
        };
        for (merge, other) in merges.iter().zip(&others) {
            report::note_commits(cx, other, &merge.changes);
        }
        let summary = MergeReport::from(merges);
        let MergeReport { changes: all, conflicts, from_sources, .. } = &summary;
        let waiting = &others[summary.completed..];
        if cx.json {
            output::json(json::with_file_merges(json::merge(&summary, &others), &file_merges))?;
        } else {
            output::lines(report::change_lines(&all.changes))?;
        }
        report::show_conflicts(cx, conflicts)?;
        report::note_file_merges(&file_merges);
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
        if all.changes.is_empty() && from_sources + all.ignored == 0 && !is_declined {
            output::note(format_args!("{name} has all of it already"));
        }
        Ok(())
    }
}
