//! `sandfs ps`

use std::ffi::OsString;

use anyhow::Result;

use crate::{
    api::{ListSandboxes, ProcessState, SandboxInfo, json},
    cli::{Context, output},
    platform::quote_path,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// Only the commands of this workspace
    #[arg(value_name = "WS")]
    workspace: Option<OsString>,
}

/// Describes a sandbox in one line: its kind of live directory, its root and its ports.
pub(super) fn describe(sandbox: &SandboxInfo) -> String {
    let ports =
        sandbox.port.map(|first| format!(", ports {first} to {}", first + 9)).unwrap_or_default();
    format!("{} at {}{ports}", sandbox.via.name(), quote_path(sandbox.root.as_ref()))
}

impl Args {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let name = self.workspace.map(|arg| cx.workspace(&arg)).transpose()?;
        let sandboxes = cx.request(ListSandboxes { name })?;
        let all = sandboxes
            .iter()
            .flat_map(|sandbox| sandbox.processes.iter().map(move |it| (sandbox, it)));
        if cx.json {
            return Ok(output::json(Vec::from_iter(
                all.map(|(sandbox, it)| json::process(sandbox, it)),
            ))?);
        }
        let mut rows =
            vec![["ID", "WORKSPACE", "STATE", "PORT", "STARTED", "COMMAND"].map(String::from)];
        for (sandbox, process) in all {
            let state = match process.state {
                ProcessState::Ended(ending) => format!("exit {}", ending.status()),
                state => state.name().replace('_', " "),
            };
            let name = sandbox.workspace.clone().unwrap_or_default();
            let port = sandbox.port.map_or("-".into(), |it| it.to_string());
            rows.push([
                process.id.clone(),
                name,
                state,
                port,
                output::time(process.started),
                process.command.clone(),
            ]);
        }
        if rows.len() > 1 {
            output::lines(output::table(&rows))?;
        }
        for idle in sandboxes.iter().filter(|it| it.processes.is_empty() && it.is_lasting) {
            output::note(format_args!(
                "{} has an idle sandbox",
                idle.workspace.as_deref().unwrap_or_default()
            ));
        }
        if sandboxes.is_empty() {
            output::note("nothing is running");
        }
        Ok(())
    }
}
