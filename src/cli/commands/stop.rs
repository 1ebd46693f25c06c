//! `sandfs stop`

use std::ffi::OsString;

use anyhow::{Result, bail};

use crate::{
    api::{Describe, ListSandboxes, StopProcess, StopSandboxes, Stopped, json},
    cli::{Context, UsageError, output},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// A workspace, or the id of a command as "sandfs ps" shows it
    #[arg(value_name = "WS|ID")]
    workspace_or_id: OsString,
    /// Discard the changes that are not yet saved in the workspace, for example because the disk is
    /// full
    #[arg(long)]
    discard: bool,
}

/// Prints why each refused change of a stopped sandbox was not kept.
pub(super) fn note_refused(stopped: &Stopped) {
    for why in &stopped.refused {
        output::note(format_args!("not kept: {why}"));
    }
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let arg = self.workspace_or_id.to_string_lossy().into_owned();
        let sandboxes = cx.request(ListSandboxes { name: None })?;
        let is_id = sandboxes.iter().flat_map(|it| &it.processes).any(|it| it.id == arg);
        let looks_like_id = arg.len() == 8 && arg.bytes().all(|it| it.is_ascii_hexdigit());
        let stopped =
            if is_id || (looks_like_id && cx.request(Describe { name: arg.clone() }).is_err()) {
                if self.discard {
                    bail!(UsageError("--discard is for a workspace, not for one command".into()));
                }
                cx.request(StopProcess { name: None, id: arg })?
            } else {
                let name = cx.workspace(&self.workspace_or_id)?;
                let stopped =
                    cx.request(StopSandboxes { name: name.clone(), discards: self.discard })?;
                if stopped.sandboxes == 0 {
                    output::note(format_args!("{name} has no sandbox"));
                }
                stopped
            };
        note_refused(&stopped);
        if cx.json {
            output::json(json::stopped(&stopped))?;
        }
        Ok(())
    }
}
