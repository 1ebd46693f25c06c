//! Lists the commands in sandboxes, reads their output, and stops them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use sandfs_core::{Error, ErrorKind, Globs, Result, Workspace, blocking, quote};

use super::{
    Sandboxes, output,
    records::Report,
    sandbox::{Sandbox, SandboxCommand},
    supervisor::REPORT,
};
use crate::{
    api::{Output, ProcessInfo, ProcessState, Purpose, SandboxInfo, Stopped, Termination},
    platform::{exec_folder::ExecFolder, quote_path},
};

/// How long a supervisor may take to end its command. It sends KILL after two seconds.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

impl ExecFolder {
    /// Returns whether the command itself has ended. Processes that it started may still be
    /// running.
    pub(super) fn has_ended(&self) -> bool {
        !self.is_busy() || self.path(REPORT).metadata().is_ok_and(|it| it.len() > 0)
    }

    /// Returns the command's state, from its report and its locks.
    fn state(&self) -> ProcessState {
        let is_busy = self.is_busy();
        match self.load(REPORT) {
            Ok(Report::Ended(_)) if is_busy => ProcessState::LeftRunning,
            Ok(Report::Ended(ending)) => ProcessState::Ended(ending),
            Ok(Report::Failed(_)) => ProcessState::Ended(Termination::Exit(125)),
            Err(_) if is_busy || self.has_owner() => ProcessState::Running,
            // A supervisor leaves no report only if it was killed.
            Err(_) => ProcessState::Ended(Termination::Signal(9)),
        }
    }
}

impl SandboxCommand {
    /// Describes the command, if `ps` shows it.
    fn info(&self) -> Option<ProcessInfo> {
        let state = self.folder.state();
        let is_detached = self.record.purpose == Purpose::Detached;
        let is_over = matches!(state, ProcessState::Ended(_))
            || (self.is_finished && state == ProcessState::Running);
        let id = self.folder.id();
        let command = self.record.line.clone();
        let started = self.record.began;
        let is_shown = is_detached || (self.record.purpose == Purpose::Command && !is_over);
        is_shown.then_some(ProcessInfo { id, command, state, started, is_detached })
    }
}

/// Asks the supervisors in `folders` to end their commands, and waits up to [`STOP_TIMEOUT`].
async fn stop_all(folders: Vec<&ExecFolder>) {
    folders.iter().for_each(|folder| folder.request_stop());
    let began = Instant::now();
    while folders.iter().any(|folder| folder.is_busy()) && began.elapsed() < STOP_TIMEOUT {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

impl Sandbox {
    pub(super) async fn stop_commands(&self) {
        stop_all(
            self.commands
                .iter()
                .filter(|it| it.has_client() || it.folder.is_busy())
                .map(|it| &it.folder)
                .collect(),
        )
        .await;
    }

    fn info(&self) -> SandboxInfo {
        let ready = &self.record.ready;
        SandboxInfo {
            workspace: self.workspace.name(),
            via: ready.via,
            root: ready.root.as_os_str().into(),
            port: ready.port,
            is_lasting: self.is_lasting(),
            processes: self.commands.iter().filter_map(SandboxCommand::info).collect(),
        }
    }
}

impl Sandboxes {
    /// Describes the sandboxes of one workspace, or of all.
    pub async fn list(&self, workspace: Option<&Workspace>) -> Vec<SandboxInfo> {
        let mut found = Vec::new();
        for slot in self.slots(workspace) {
            // A sandbox that is being built may take long, and has nothing to show yet.
            let Ok(all) = tokio::time::timeout(Duration::from_secs(1), slot.lock()).await else {
                continue;
            };
            found.extend(
                all.iter().filter(|it| !it.is_closing && !it.has_died()).map(Sandbox::info),
            );
        }
        found.sort_by(|a, b| a.workspace.cmp(&b.workspace));
        found
    }

    /// Returns the workspaces that have a sandbox.
    pub async fn workspaces(&self) -> Vec<Workspace> {
        let mut found = Vec::new();
        for slot in self.slots(None) {
            // A slot that stays locked has a sandbox being built, for a client that will end it.
            let Ok(all) = tokio::time::timeout(2 * STOP_TIMEOUT, slot.lock()).await else {
                continue;
            };
            found.extend(all.first().map(|it| it.workspace.clone()));
        }
        found
    }

    /// Returns whether a sandbox of the workspace has a running command, or changes that are not
    /// imported yet. Ephemeral sandboxes do not count.
    pub async fn is_in_use(&self, workspace: &Workspace) -> bool {
        let is_running = |it: &SandboxCommand| it.has_client() || it.folder.is_busy();
        for slot in self.slots(Some(workspace)) {
            let all = slot.lock().await;
            if all.iter().any(|it| {
                !it.record.is_ephemeral && (it.is_closing || it.commands.iter().any(is_running))
            }) {
                return true;
            }
        }
        false
    }

    /// Fails if writing `workspace`'s changes to its source would show in another workspace's
    /// sandbox.
    pub async fn check_apply(&self, workspace: &Workspace) -> Result<()> {
        let mapped = super::files::mapped_folders(workspace)?;
        for slot in self.slots(None) {
            let Ok(all) = tokio::time::timeout(Duration::from_secs(1), slot.lock()).await else {
                continue;
            };
            for Sandbox { record, workspace: other, .. } in all.iter().filter(|it| !it.is_closing) {
                let source = &*record.ready.usual_root;
                let overlaps = mapped
                    .iter()
                    .any(|(_, dir, _)| dir.starts_with(source) || source.starts_with(dir));
                if record.unobserved.is_some()
                    && overlaps
                    && (!other.is(workspace) || record.is_ephemeral)
                {
                    let name = other.name().unwrap_or_else(|| "WS".into());
                    let message = format!(
                        "a sandbox of {name} reads {} directly, because it is too large to \
                         copy, and would see these changes; wait for its commands, or run \
                         \"sandfs stop {name}\"",
                        quote_path(source)
                    );
                    return Err(Error::new(ErrorKind::Busy, message));
                }
            }
        }
        Ok(())
    }

    /// Returns a command's folder, and whether the command is detached. With `limits`, only a
    /// command that has this same policy is found.
    async fn find(
        &self,
        workspace: Option<&Workspace>,
        limits: Option<&Globs>,
        id: &str,
    ) -> Result<(ExecFolder, bool)> {
        for slot in self.slots(workspace) {
            let all = slot.lock().await;
            let sandboxes =
                all.iter().filter(|it| limits.is_none_or(|limits| *limits == it.record.limits));
            if let Some(found) =
                sandboxes.flat_map(|it| &it.commands).find(|it| it.folder.id() == id)
            {
                return Ok((found.folder.clone(), found.record.purpose == Purpose::Detached));
            }
        }
        let message = format!(
            "there is no process {}; it may have gone with its sandbox",
            quote(id.as_bytes())
        );
        Err(Error::new(ErrorKind::NotFound, message))
    }

    /// Returns what a detached command has printed from `offset` on.
    pub async fn output(
        &self,
        workspace: Option<&Workspace>,
        limits: Option<&Globs>,
        id: &str,
        offset: u64,
    ) -> Result<Output> {
        let (folder, is_detached) = self.find(workspace, limits, id).await?;
        if !is_detached {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("{id} is not detached, so its output goes to its caller"),
            ));
        }
        blocking(move || Ok(output::read(&folder.0, offset, folder.state()))).await
    }

    /// Ends one command with all that it started.
    pub async fn stop_process(
        &self,
        workspace: Option<&Workspace>,
        limits: Option<&Globs>,
        id: &str,
    ) -> Result<Stopped> {
        let (folder, _) = self.find(workspace, limits, id).await?;
        let processes = Vec::from_iter(folder.is_busy().then(|| id.into()));
        stop_all(vec![&folder]).await;
        Ok(Stopped { processes, ..Stopped::default() })
    }

    /// Ends the sandboxes of a workspace. Their last changes are imported, unless `discards` is
    /// set.
    pub async fn stop(self: &Arc<Self>, workspace: &Workspace, discards: bool) -> Result<Stopped> {
        let mut stopped = Stopped::default();
        for slot in self.slots(Some(workspace)) {
            let mut all = slot.lock().await;
            while let Some(position) = all.len().checked_sub(1) {
                let running = all[position].commands.iter().filter(|it| it.folder.is_busy());
                stopped.processes.extend(running.map(|it| it.folder.id()));
                let result = self.close_sandbox(&slot, &mut all, position, None, discards).await?;
                stopped.refused.extend(result.refused);
                stopped.sandboxes += 1;
            }
        }
        Ok(stopped)
    }

    /// Ends the lasting sandboxes of an unsaved workspace that is being closed, and drops its tool
    /// state.
    pub async fn release(self: &Arc<Self>, workspace: &Workspace) -> Result<()> {
        let had_sandbox = !self.slots(Some(workspace)).is_empty();
        for slot in self.slots(Some(workspace)) {
            // A command that is still running ends its sandbox by itself.
            let Ok(mut all) = slot.try_lock() else { continue };
            while let Some(position) = all.iter().position(|it| it.is_started) {
                self.close_sandbox(&slot, &mut all, position, None, true).await?;
            }
        }
        if had_sandbox {
            self.tool_state(workspace)?.forget(&self.tool_key(workspace, workspace.id()));
        }
        Ok(())
    }
}
