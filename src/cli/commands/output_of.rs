//! `sandfs output`

use std::{io::Write, time::Duration};

use anyhow::Result;
use sandfs_core::ErrorKind;

use crate::{
    api::{ReadOutput, json},
    cli::{Context, output},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The id that "sandfs run --detach" printed
    id: String,
    /// Keep printing until the command ends. With --json, print one object per line
    #[arg(long, short)]
    follow: bool,
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let mut offset = 0;
        let mut is_first = true;
        loop {
            let found = match cx.client()?.request(ReadOutput {
                name: None,
                id: self.id.clone(),
                offset,
            }) {
                // Its sandbox was stopped.
                Err(error) if error.kind() == ErrorKind::NotFound && !is_first => return Ok(()),
                found => found?,
            };
            let is_last = !self.follow || found.state.status().is_some();
            if cx.json {
                let part = json::output(&self.id, &found);
                match self.follow {
                    true if is_last || !found.bytes.is_empty() => output::lines([part])?,
                    true => {}
                    false => output::json(part)?,
                }
            } else {
                if found.skipped > 0 {
                    output::note(format_args!(
                        "sandfs: the output is cut here: {} bytes are no longer kept",
                        found.skipped
                    ));
                }
                let mut out = std::io::stdout().lock();
                out.write_all(&found.bytes).and_then(|()| out.flush())?;
            }
            if is_last {
                return Ok(());
            }
            offset = found.next;
            is_first = false;
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}
