//! What runs in the sandboxes: listing it, reading its output and stopping it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use sandfs_core::{Error, ErrorKind, Globs, Result, Workspace, blocking, quote};

use super::{
    Sandboxes, output,
    records::Report,
    sandbox::{Command, Sandbox},
    supervisor::REPORT,
};
use crate::{
    api::{Output, ProcessInfo, ProcessState, Purpose, SandboxInfo, Stopped, Termination},
    platform::{run_folder::RunFolder, shown},
};

/// How long a supervisor may take to end its command. It sends KILL after two seconds.
const PATIENCE: Duration = Duration::from_secs(5);

impl RunFolder {
    /// Whether the command itself has ended. What it left may still be running.
    pub(super) fn has_ended(&self) -> bool {
        !self.is_busy() || self.path(REPORT).metadata().is_ok_and(|it| it.len() > 0)
    }

    fn state(&self) -> ProcessState {
        let is_busy = self.is_busy();
        match self.load(REPORT) {
            Ok(Report::Ended(_)) if is_busy => ProcessState::LeftRunning,
            Ok(Report::Ended(ending)) => ProcessState::Ended(ending),
            Ok(Report::Failed(_)) => ProcessState::Ended(Termination::Exit(125)),
            Err(_) if is_busy || self.is_wanted() => ProcessState::Running,
            // Only KILL leaves no report.
            Err(_) => ProcessState::Ended(Termination::Signal(9)),
        }
    }
}

impl Command {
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

/// Has supervisors end their commands, and waits for that.
async fn stop_all(folders: Vec<&RunFolder>) {
    folders.iter().for_each(|folder| folder.ask_to_stop());
    let began = Instant::now();
    while folders.iter().any(|folder| folder.is_busy()) && began.elapsed() < PATIENCE {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

impl Sandbox {
    pub(super) async fn stop_commands(&self) {
        stop_all(
            self.commands
                .iter()
                .filter(|it| it.is_attended() || it.folder.is_busy())
                .map(|it| &it.folder)
                .collect(),
        )
        .await;
    }

    fn info(&self) -> SandboxInfo {
        let stage = &self.record.stage;
        SandboxInfo {
            workspace: self.workspace.name(),
            via: stage.via,
            root: stage.root.as_os_str().into(),
            port: stage.port,
            is_lasting: self.is_lasting(),
            processes: self.commands.iter().filter_map(Command::info).collect(),
        }
    }
}

impl Sandboxes {
    /// The sandboxes of one workspace, or of all.
    pub async fn list(&self, workspace: Option<&Workspace>) -> Vec<SandboxInfo> {
        let mut found = Vec::new();
        for slot in self.slots(workspace) {
            // One that is being made may take long, and has nothing to show yet.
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

    /// The workspaces that have a sandbox.
    pub async fn workspaces(&self) -> Vec<Workspace> {
        let mut found = Vec::new();
        for slot in self.slots(None) {
            // One that stays locked is being made, for a client that will end it.
            let Ok(all) = tokio::time::timeout(2 * PATIENCE, slot.lock()).await else { continue };
            found.extend(all.first().map(|it| it.workspace.clone()));
        }
        found
    }

    /// Whether a sandbox of the workspace has a command, or changes that are not taken in yet.
    pub async fn is_in_use(&self, workspace: &Workspace) -> bool {
        let is_running = |it: &Command| it.is_attended() || it.folder.is_busy();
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
        let mapped = super::staging::folders(workspace)?;
        for slot in self.slots(None) {
            let Ok(all) = tokio::time::timeout(Duration::from_secs(1), slot.lock()).await else {
                continue;
            };
            for Sandbox { record, workspace: other, .. } in all.iter().filter(|it| !it.is_closing) {
                let source = &*record.stage.usual_root;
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
                        shown(source)
                    );
                    return Err(Error::new(ErrorKind::Busy, message));
                }
            }
        }
        Ok(())
    }

    /// A command's folder, with whether it is detached. With `limits`, only a command that has this
    /// same policy is found.
    async fn find(
        &self,
        workspace: Option<&Workspace>,
        limits: Option<&Globs>,
        id: &str,
    ) -> Result<(RunFolder, bool)> {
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

    /// What a detached command has printed from `offset` on.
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

    /// Ends the sandboxes of a workspace. Their last changes are taken in, unless it `discards`
    /// them.
    pub async fn stop(self: &Arc<Self>, workspace: &Workspace, discards: bool) -> Result<Stopped> {
        let mut stopped = Stopped::default();
        for slot in self.slots(Some(workspace)) {
            let mut all = slot.lock().await;
            while let Some(position) = all.len().checked_sub(1) {
                let running = all[position].commands.iter().filter(|it| it.folder.is_busy());
                stopped.processes.extend(running.map(|it| it.folder.id()));
                let returned =
                    self.close_sandbox(&slot, &mut all, position, None, discards).await?;
                stopped.refused.extend(returned.refused);
                stopped.sandboxes += 1;
            }
        }
        Ok(stopped)
    }

    /// Ends all that an unsaved workspace has, since it is closed.
    pub async fn release(self: &Arc<Self>, workspace: &Workspace) -> Result<()> {
        let had_sandbox = !self.slots(Some(workspace)).is_empty();
        for slot in self.slots(Some(workspace)) {
            // A command that is under way ends its sandbox by itself.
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
