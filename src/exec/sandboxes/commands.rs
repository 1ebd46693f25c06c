//! Begins and ends commands, for which it finds or builds sandboxes.

use std::{fs::File, sync::Arc, time::Instant};

use sandfs_core::{CheckoutResult, Error, ErrorKind, Progress, Result, Timestamp, Workspace};

use super::{POLL_INTERVAL, Sandboxes};
use crate::{
    api::{Purpose, ReadySandbox, SandboxOptions, Unsupported},
    exec::{
        builder::SandboxBuilder,
        last_command,
        ports::Ports,
        records::CommandRecord,
        sandbox::{COMMAND, STARTED, Sandbox, restricted_handle},
    },
    mount::live::{WorkspaceKey, key_of},
    platform::{cannot, exec_folder::ExecFolder, log_failure, remove_later},
};

/// How many finished detached commands of a sandbox keep their output.
const KEPT_OUTPUTS: usize = 100;

impl Sandboxes {
    /// Starts a task that ends a command if its client dies or gives up, once the command has
    /// exited.
    pub(in crate::exec) fn watch_client(self: &Arc<Self>, key: WorkspaceKey, folder: ExecFolder) {
        self.open_commands.lock().insert(folder.id(), key);
        let sandboxes = self.clone();
        tokio::spawn(async move {
            while sandboxes.open_commands.lock().contains_key(&folder.id()) {
                if !folder.has_owner() && folder.has_ended() {
                    let ended = sandboxes.end(&folder.id(), !folder.is_discarded()).await;
                    return log_failure(ended);
                }
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        });
    }

    /// Ends the workspace's commands whose clients have gone, so that the next command does not
    /// join their sandbox.
    async fn end_abandoned(self: &Arc<Self>, key: WorkspaceKey) {
        let ids = Vec::from_iter(
            self.open_commands.lock().iter().filter(|it| *it.1 == key).map(|it| it.0.clone()),
        );
        for folder in
            ids.iter().map(|id| ExecFolder::at(self.home(), id)).filter(|it| !it.has_owner())
        {
            let began = Instant::now();
            while !folder.has_ended() && began.elapsed() < 10 * POLL_INTERVAL {
                tokio::time::sleep(POLL_INTERVAL / 20).await;
            }
            if folder.has_ended() {
                let ended = self.end(&folder.id(), !folder.is_discarded()).await;
                log_failure(ended);
            }
        }
    }

    /// Finds or builds a sandbox, and registers the command in it.
    pub async fn begin(
        self: &Arc<Self>,
        workspace: &Workspace,
        options: SandboxOptions,
        progress: Progress,
    ) -> Result<Result<ReadySandbox, Unsupported>> {
        let folder = ExecFolder::at(self.home(), &options.id);
        let begun = self.join_or_build(workspace, &options, &folder, progress).await;
        match (&begun, options.start.purpose) {
            (Ok(Ok(_)), Purpose::Command | Purpose::Hold | Purpose::FileCall) => {
                self.watch_client(key_of(workspace), folder)
            }
            (Ok(Ok(_)), Purpose::Detached) => {}
            _ => remove_later(folder.0),
        }
        begun
    }

    /// Does the work of [`Self::begin`], with the workspace's slot locked.
    async fn join_or_build(
        self: &Arc<Self>,
        workspace: &Workspace,
        options: &SandboxOptions,
        folder: &ExecFolder,
        progress: Progress,
    ) -> Result<Result<ReadySandbox, Unsupported>> {
        if !options.is_ephemeral {
            workspace
                .check_current()
                .map_err(|error| error.with_advice("a run can be ephemeral"))?;
        }
        self.sweep();
        self.end_abandoned(key_of(workspace)).await;
        let slot = self.slot(key_of(workspace));
        let purpose = options.start.purpose;
        let mut all = slot.lock().await;
        while let Some(dead) = all.iter().position(|it| !it.is_closing && it.has_died()) {
            self.close_sandbox(&slot, &mut all, dead, None, false).await?;
        }
        let by_lifetime = |it: &(usize, &Sandbox)| it.1.is_lasting();
        let found = all
            .iter()
            .enumerate()
            .filter(|it| it.1.accepts(options))
            .max_by_key(by_lifetime)
            .map(|it| it.0);
        let (position, notes) = match found {
            Some(position) => {
                all[position].sync(true).await?;
                (position, Vec::new())
            }
            None if options.start.sandbox.is_some() => {
                return Err(Error::new(ErrorKind::Stale, "the sandbox has been stopped"));
            }
            None if purpose == Purpose::Start
                && all.iter().any(|it| it.is_started && it.record.limits == options.limits) =>
            {
                let name = workspace.name().unwrap_or_else(|| "WS".into());
                let message = format!(
                    "its sandbox was started with other options; run \"sandfs stop {name}\" first"
                );
                return Err(Error::new(ErrorKind::Exists, message));
            }
            None => {
                let seed = workspace
                    .name()
                    .unwrap_or_else(|| format!("{} {:?}", std::process::id(), key_of(workspace)));
                let ports = all
                    .iter()
                    .find_map(|it| it.ports.clone())
                    .or_else(|| Ports::find(self.home(), &seed).map(Arc::new));
                let workspace = restricted_handle(workspace, &workspace.actor(), &options.limits)?;
                match (SandboxBuilder { sandboxes: self, workspace, options, ports, progress })
                    .build()
                    .await?
                {
                    Ok(sandbox) => {
                        (all.len(), std::mem::take(&mut all.push_mut(sandbox).record.ready.notes))
                    }
                    Err(unsupported) => return Ok(Err(unsupported)),
                }
            }
        };
        let sandbox = &mut all[position];
        let record = CommandRecord {
            sandbox: sandbox.folder.id(),
            is_saved: sandbox.record.saved.is_some(),
            line: options.command.clone(),
            purpose,
            actor: workspace.actor(),
            began: Timestamp::now(),
        };
        let enter = async {
            if matches!(purpose, Purpose::Start | Purpose::Detached)
                && options.start.sandbox.is_none()
            {
                // An unsaved workspace's sandbox is not recorded, since it must end with this
                // process.
                if record.is_saved {
                    File::create(sandbox.folder.path(STARTED))
                        .map_err(cannot("record the sandbox"))?;
                }
                sandbox.is_started = true;
                sandbox.update_lifetime().await;
            }
            sandbox.prune(KEPT_OUTPUTS);
            if purpose != Purpose::Start {
                folder.save(COMMAND, &record).map_err(cannot("record the command"))?;
                sandbox.add(folder.clone(), record).await?;
            }
            Ok(ReadySandbox {
                is_lasting: sandbox.is_lasting(),
                notes,
                ..sandbox.record.ready.clone()
            })
        };
        let entered = enter.await;
        if !all[position].is_needed() {
            self.close_sandbox(&slot, &mut all, position, None, false).await?;
        }
        entered.map(Ok)
    }

    /// Imports what a command has written, and ends its sandbox if nothing else needs that. Without
    /// `keeps`, the changes are discarded if the command was alone in a sandbox that ends with it.
    /// Ending a command again does nothing.
    pub async fn end(self: &Arc<Self>, id: &str, keeps: bool) -> Result<CheckoutResult> {
        let Some(key) = self.open_commands.lock().get(id).copied() else {
            return Ok(CheckoutResult::default());
        };
        let slot = self.slot(key);
        let mut all = slot.lock().await;
        if self.open_commands.lock().remove(id).is_none() {
            return Ok(CheckoutResult::default());
        }
        let found = all.iter_mut().enumerate().find_map(|(position, sandbox)| {
            let command = sandbox.commands.iter_mut().find(|it| it.folder.id() == id)?;
            command.is_finished = true;
            Some((position, command.record.purpose))
        });
        let Some((position, purpose)) = found else {
            remove_later(ExecFolder::at(self.home(), id).0);
            return Ok(CheckoutResult::default());
        };
        let Sandbox { workspace, commands, .. } = &all[position];
        if purpose == Purpose::Command
            && let Some(command) = commands.iter().find(|it| it.folder.id() == id)
        {
            last_command::remember(workspace, command).await;
        }
        let is_alone = all[position].commands.len() == 1 && purpose == Purpose::Command;
        if !all[position].is_needed() {
            let last = (purpose == Purpose::Command).then_some(id);
            return self.close_sandbox(&slot, &mut all, position, last, !keeps && is_alone).await;
        }
        let sandbox = &mut all[position];
        sandbox.update_lifetime().await;
        let result = match &sandbox.directory {
            Some(directory) => directory.end_command(id).await,
            None => sandbox.workspace.flush_all().await.map(|()| CheckoutResult::default()),
        };
        for command in sandbox.commands.iter_mut().filter(|it| it.is_finished) {
            command.step = None;
        }
        result
    }
}
