//! `sandfs stop`

use std::ffi::OsString;

use anyhow::{Result, bail};

use crate::{
    api::{Describe, ListSandboxes, StopProcess, StopSandboxes, Stopped, json},
    cli::{Context, Usage, output},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// A workspace, or the id of a command as "sandfs ps" shows it
    #[arg(value_name = "WS|ID")]
    what: OsString,
    /// Give up the changes that the workspace has not taken in yet, as on a full disk
    #[arg(long)]
    discard: bool,
}

pub(super) fn note_refused(stopped: &Stopped) {
    stopped.refused.iter().for_each(|why| output::note(format_args!("not kept: {why}")));
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let word = self.what.to_string_lossy().into_owned();
        let sandboxes = cx.request(ListSandboxes { name: None })?;
        let is_id = sandboxes.iter().flat_map(|it| &it.processes).any(|it| it.id == word);
        let is_like_id = word.len() == 8 && word.bytes().all(|it| it.is_ascii_hexdigit());
        let stopped =
            if is_id || (is_like_id && cx.request(Describe { name: word.clone() }).is_err()) {
                if self.discard {
                    bail!(Usage("--discard is for a workspace, not for one command".into()));
                }
                cx.request(StopProcess { name: None, id: word })?
            } else {
                let name = cx.workspace(&self.what)?;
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
