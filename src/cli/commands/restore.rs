//! `sandfs restore`

use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;

use crate::{
    api::{Restore, RestorePaths, json},
    cli::{Context, flags::ScopeFlag, output, report},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// The snapshot's name or number, as "sandfs snapshots" lists it
    snapshot: String,
    #[command(flatten)]
    scope: ScopeFlag,
    /// Only what is at or under these paths
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let snapshot = cx.find_snapshot(&name, &self.snapshot)?;
        let label = snapshot.label();
        if !self.paths.is_empty() {
            let paths = cx.paths(&name, &self.paths)?;
            let scope = self.scope.scope();
            let changes = cx.request(RestorePaths {
                name: name.clone(),
                label: label.clone(),
                paths,
                scope,
            })?;
            report::note_applies_since(cx, &name, &snapshot)?;
            if cx.json {
                let mut object = json::snapshot(&snapshot);
                object["changes"] = json::changes(&changes.changes);
                output::json(object)?;
            }
            return Ok(report::put_back(cx, &name, &changes, &format!("{name}@{label}"))?);
        }
        let snapshot = cx.request(Restore { name: name.clone(), label: label.clone() })?.snapshot;
        report::note_applies_since(cx, &name, &snapshot)?;
        if cx.json {
            output::json(json::snapshot(&snapshot))?;
        } else {
            output::lines([format_args!(
                "{name} is as it was at {label}; \"sandfs undo {name}\" takes that back"
            )])?;
        }
        Ok(())
    }
}
