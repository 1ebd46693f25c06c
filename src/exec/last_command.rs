//! Remembers the latest command of each workspace with its exit status, for its reviewer.

use sandfs_core::{Result, Timestamp, Workspace};

use super::{Sandboxes, records::Report, sandbox::SandboxCommand, supervisor::REPORT};
use crate::api::{LastCommand, ProcessInfo};

/// The key of the workspace's annotation. The number is that of the format, which is the command
/// line, the status and the start in nanoseconds, in postcard.
const KEY: &str = "last-command-1";

fn saved(workspace: &Workspace) -> Result<Option<LastCommand>> {
    let decoded = workspace.annotation(KEY)?.and_then(|bytes| postcard::from_bytes(&bytes).ok());
    Ok(decoded.map(|(command, status, started): (String, i32, i64)| LastCommand {
        command,
        status: Some(status),
        started: Timestamp(started),
    }))
}

/// Saves a command that has ended. It is only information, so a failure is ignored.
pub(super) async fn remember(workspace: &Workspace, command: &SandboxCommand) {
    let status = match command.folder.load(REPORT) {
        Ok(Report::Ended(ending)) => ending.status(),
        Ok(Report::Failed(_)) => 125,
        Err(_) => return,
    };
    if let Ok(bytes) = postcard::to_stdvec(&(&command.record.line, status, command.record.began.0))
    {
        // This handle does not wait for the live directories.
        let _ = workspace.for_import().annotate(KEY, bytes.into()).await;
    }
}

impl Sandboxes {
    /// Returns the command that was started last, of those that run and the last that ended.
    pub async fn last_command(&self, workspace: &Workspace) -> Result<Option<LastCommand>> {
        let listed = self.list(Some(workspace)).await.into_iter().flat_map(|it| it.processes);
        let listed = listed.map(|ProcessInfo { command, state, started, .. }| LastCommand {
            command,
            status: state.status(),
            started,
        });
        Ok(listed.chain(saved(workspace)?).max_by_key(|command| command.started))
    }
}
