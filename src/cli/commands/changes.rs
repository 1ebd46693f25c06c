//! `sandfs changes`

use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;

use crate::{
    api::{ListChanges, Query, json},
    cli::{Context, flags::ScopeFlag, output, report},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace, or remote:PLACE#NAME
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// Compare with this workspace or snapshot instead of the sources
    #[arg(long, value_name = "WS")]
    since: Option<OsString>,
    #[command(flatten)]
    scope: ScopeFlag,
    /// Only what is at or under these paths
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace_or_published(&self.workspace)?;
        let since = self.since.map(|arg| cx.workspace_or_published(&arg)).transpose()?;
        let paths = cx.paths(&name, &self.paths)?;
        let found = cx.request(ListChanges {
            query: Query { name: name.clone(), since, paths, scope: self.scope.scope() },
        })?;
        if cx.json {
            output::json(json::changes(&found.changes))?;
        } else {
            output::lines(report::change_lines(&found.changes))?;
        }
        report::note_left_out(&found);
        report::note_commits(cx, &name, &found);
        Ok(())
    }
}
