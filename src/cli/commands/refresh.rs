//! `sandfs refresh`

use std::ffi::OsString;

use anyhow::Result;
use sandfs_core::{ChangeKind, RefreshOptions, Refreshed};
use sandfs_sources::{Environment, FolderWatch};
use serde_json::{Value, json};

use crate::{
    cli::{Context, output, report},
    daemon::{
        Client,
        request::{Describe, MoveToRevision, Refresh},
    },
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// Also hash each file, to catch an edit that kept its size and times
    #[arg(long)]
    verify: bool,
    /// Go on until interrupted, and take in each change as it happens
    #[arg(long)]
    watch: bool,
    /// Move its git source to this branch, tag or commit
    #[arg(long, value_name = "REV", conflicts_with_all = ["verify", "watch"])]
    rev: Option<String>,
}

fn describe(found: &Refreshed) -> Value {
    let paths =
        |kind| report::paths(found.changes.iter().filter(|it| it.kind == kind).map(|it| &it.path));
    json!({
        "added": paths(ChangeKind::Added),
        "changed": paths(ChangeKind::Modified),
        "removed": paths(ChangeKind::Deleted),
        "conflicts": report::conflicts(&found.conflicts),
    })
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let options = RefreshOptions { verify: self.verify, ..RefreshOptions::default() };
        let found = match self.rev.clone() {
            None => cx.ask(Refresh { name: name.clone(), options })?,
            Some(revision) => {
                let environment = Environment::current();
                let moved = cx.ask(MoveToRevision { name: name.clone(), revision, environment })?;
                if let Some(label) = moved.snapshot {
                    output::note(format_args!(
                        "what was committed inside is now plain changes; {name}@{label} keeps the old .git"
                    ));
                }
                moved.refreshed
            }
        };
        self.show(cx, &name, &found)?;
        if self.watch {
            return self.follow(cx, &name);
        }
        if found.changes.is_empty() {
            output::note("nothing has changed in what was listed so far");
        }
        Ok(())
    }

    fn show(&self, cx: &Context, name: &str, found: &Refreshed) -> Result<()> {
        match (cx.json, self.watch) {
            (false, _) => output::lines(report::change_lines(&found.changes))?,
            (true, false) => output::json(describe(found))?,
            (true, true) => output::lines((!found.changes.is_empty()).then(|| describe(found)))?,
        }
        report::show_conflicts(cx, &found.conflicts)?;
        if !found.conflicts.is_empty() {
            output::note(format_args!(
                "{name} keeps its own side for now; {}",
                report::how_to_resolve(name, &found.conflicts)
            ));
        }
        Ok(())
    }

    fn follow(&self, cx: &mut Context, name: &str) -> Result<()> {
        output::note(format_args!("watching the sources of {name}; Ctrl-C ends that"));
        let (mut watch, mut complaint) = (FolderWatch::default(), String::new());
        loop {
            let options = watch.next_refresh();
            let found = cx.ask(Refresh { name: name.into(), options }).or_else(|error| {
                // A source may come back, and so does a daemon that died. A workspace does not.
                cx.client = Client::connect(&cx.home()?, Client::PATIENCE)?;
                if cx.client.is_none() || cx.ask(Describe { name: name.into() }).is_err() {
                    return Err(error);
                }
                if std::mem::replace(&mut complaint, error.to_string()) != complaint {
                    output::note(&complaint);
                }
                Ok(Refreshed::default())
            })?;
            watch.refreshed(&found);
            self.show(cx, name, &found)?;
        }
    }
}
