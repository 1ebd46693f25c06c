//! Finds where each workspace is mounted or copied, and what is running in it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::{Context, output};
use crate::{
    api::{Describe, ListSandboxes, SandboxInfo, Summary, json},
    mount::{
        copy_records::CopyRecord,
        nfs::{MountLocation, MountTable},
    },
    platform::quote_path,
};

/// The mounts, copy directories and sandboxes of all workspaces, as read at one moment.
pub(super) struct WorkspaceLocations {
    mounts: Vec<MountLocation>,
    table: MountTable,
    pub copies: Vec<CopyRecord>,
    sandboxes: Vec<SandboxInfo>,
}

impl WorkspaceLocations {
    pub fn read(cx: &mut Context) -> Result<Self> {
        let copies = cx.copies()?;
        let sandboxes = cx.request(ListSandboxes { name: None })?;
        Ok(Self { mounts: cx.locations()?, table: cx.mount_table()?, copies, sandboxes })
    }

    /// Returns a workspace's copy directories.
    pub fn copies_of(&self, summary: &Summary) -> Vec<PathBuf> {
        let own = self.copies.iter().filter(|it| it.name == summary.name && !it.is_lost);
        own.map(|it| it.dir().into()).collect()
    }

    /// Returns every folder at which a workspace is visible.
    pub fn dirs_of(&self, summary: &Summary) -> Vec<PathBuf> {
        let own =
            self.mounts.iter().filter(|location| location.name.as_ref() == Some(&summary.name));
        let is_folder = summary.offer.is_some_and(|share| !share.options.ticket);
        let folders = if is_folder { self.table.folders(&summary.name) } else { Vec::new() };
        let mounts = own
            .map(|location| location.dir.clone())
            .chain(folders.into_iter().map(|folder| folder.dir));
        mounts.chain(self.copies_of(summary)).collect()
    }

    /// Formats a folder for a table, and marks it if it is a copy.
    pub fn format_dir(&self, dir: &Path) -> String {
        let is_copy = self.copies.iter().any(|it| it.dir() == dir && !it.is_lost);
        quote_path(dir) + if is_copy { " (copy)" } else { "" }
    }

    pub fn sandboxes_of(&self, summary: &Summary) -> Vec<&SandboxInfo> {
        self.sandboxes.iter().filter(|it| it.workspace.as_ref() == Some(&summary.name)).collect()
    }

    /// Describes what is running in a workspace, for the column RUNNING.
    pub fn running(&self, summary: &Summary) -> String {
        let sandboxes = self.sandboxes_of(summary);
        let processes = sandboxes.iter().flat_map(|it| &it.processes);
        match processes.filter(|it| it.state.status().is_none()).count() {
            0 if sandboxes.is_empty() => String::new(),
            0 => "sandbox".into(),
            count => output::count(count as u64, "command"),
        }
    }

    /// Returns a workspace's JSON object, as `list --json` prints it.
    pub fn entry(&self, summary: &Summary) -> Value {
        let mut entry = json!({
            "name": summary.name,
            "parent": summary.parent,
            "sources": summary.sources,
            "exported": summary.offer.is_some(),
            "mounts": self.dirs_of(summary).iter().map(|dir| dir.to_string_lossy()).collect::<Vec<_>>(),
            "bytes": summary.bytes,
            "created": output::time(summary.created),
            "policy": json::policy(&summary.policy),
        });
        let copies = self.copies_of(summary);
        let sandboxes = self.sandboxes_of(summary);
        if !copies.is_empty() {
            entry["copies"] = copies.iter().map(|dir| dir.to_string_lossy()).collect();
        }
        if !sandboxes.is_empty() {
            entry["sandboxes"] = sandboxes.into_iter().map(json::sandbox).collect();
        }
        entry
    }
}

/// Returns the JSON object of the workspace `name`.
pub(super) fn entry_of(cx: &mut Context, name: &str) -> Result<Value> {
    Ok(WorkspaceLocations::read(cx)?.entry(&cx.request(Describe { name: name.into() })?))
}
