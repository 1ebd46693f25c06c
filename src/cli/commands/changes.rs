//! `sandfs changes`

use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use clap::builder::styling::AnsiColor;
use sandfs_core::{Change, ChangeKind, Changes, Kind, Scope};
use serde_json::{Value, json};

use crate::{
    cli::{Context, output},
    daemon::request::ListChanges,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The workspace
    #[arg(value_name = "WS")]
    workspace: OsString,
    /// Compare with this workspace, and not with the sources
    #[arg(long, value_name = "WS")]
    since: Option<OsString>,
    /// Include new files that .gitignore files ignore
    #[arg(long)]
    all: bool,
    /// Only what is at or under these paths
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub(super) fn kind_name(kind: ChangeKind) -> &'static str {
    match kind {
        ChangeKind::Added => "added",
        ChangeKind::Modified => "modified",
        ChangeKind::Deleted => "deleted",
    }
}

fn describe(change: &Change) -> Value {
    let mut object = json!({ "kind": kind_name(change.kind) });
    output::set_path(&mut object, "path", change.path.as_bytes());
    object["type"] = json!(match change.file_type {
        Kind::File => "file",
        Kind::Dir => "dir",
        Kind::Symlink => "symlink",
        _ => "other",
    });
    if let Some(from) = &change.renamed_from {
        output::set_path(&mut object, "renamed_from", from.as_bytes());
    }
    object
}

pub(super) fn print(cx: &Context, changes: &[Change]) -> Result<()> {
    if cx.json {
        return Ok(output::json(changes.iter().map(describe).collect::<Vec<_>>())?);
    }
    let [added, modified, deleted] =
        [AnsiColor::Green, AnsiColor::Yellow, AnsiColor::Red].map(output::colour);
    Ok(output::lines(changes.iter().map(|change| {
        let (letter, style) = match change.kind {
            ChangeKind::Added => ('A', added),
            ChangeKind::Modified => ('M', modified),
            ChangeKind::Deleted => ('D', deleted),
        };
        format!("{style}{letter}{style:#} {}", output::relative(&change.path))
    }))?)
}

pub(super) fn note_left_out(&Changes { ignored, in_git, .. }: &Changes) {
    if ignored > 0 {
        let files = output::count(ignored, "ignored file");
        output::note(format_args!("left out {files}; --all includes ignored files"));
    }
    if in_git > 0 {
        output::note(format_args!("left out {} in .git", output::count(in_git, "change")));
    }
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = cx.workspace(&self.workspace)?;
        let since = self.since.map(|word| cx.workspace(&word)).transpose()?;
        let paths = cx.paths(&name, &self.paths)?;
        let scope = if self.all { Scope::WithIgnored } else { Scope::Reviewable };
        let found = cx.ask(ListChanges { name, since, paths, scope })?;
        print(cx, &found.changes)?;
        note_left_out(&found);
        Ok(())
    }
}
