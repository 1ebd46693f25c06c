//! One sandbox: its record, its commands, and how it ends.

use std::{fs::File, sync::Arc};

use sandfs_core::{
    Actor, CheckoutResult, Globs, OpenStep, Policy, Result, Workspace, blocking, boxed,
};

use super::{
    init::Init,
    ports::Ports,
    records::{CommandRecord, SandboxRecord},
};
use crate::{
    api::{Purpose, SandboxOptions, Via},
    mount::live::{DirectoryConfig, DirectoryHandle, DirectoryLayout, Layer, reserve},
    platform::{
        exec_folder::{ExecFolder, OwnerLock},
        remove_later, remove_tree, system,
    },
};

/// The record file in a sandbox's folder.
pub(super) const SANDBOX: &str = "sandbox";
/// The record file in a command's folder.
pub(super) const COMMAND: &str = "command";
/// The subfolder that takes writes to the workspace.
pub(super) const FILES: &str = "files";
/// The subfolder that takes writes to the user's home directory.
pub(super) const TOOLS: &str = "tools";
/// The file that tells a later daemon that the sandbox lasts until it is stopped.
pub(super) const STARTED: &str = "started";
/// The file that tells the init process to outlive its host even while no command runs.
pub(super) const HELD: &str = "held";

/// A command that is registered in a sandbox.
pub(super) struct SandboxCommand {
    pub folder: ExecFolder,
    pub record: CommandRecord,
    /// Whether the client is done with the command. Processes that it started may still be running.
    pub is_finished: bool,
    /// In an NFS mount, the open step that groups the command's writes.
    pub step: Option<OpenStep>,
}

impl SandboxCommand {
    /// Returns whether a client waits for the command, so that the sandbox cannot end.
    pub fn has_client(&self) -> bool {
        !self.is_finished && self.record.purpose != Purpose::Detached
    }
}

/// A sandbox, as its host sees it.
pub(super) struct Sandbox {
    pub folder: ExecFolder,
    pub record: SandboxRecord,
    pub workspace: Workspace,
    pub init: Option<Init>,
    /// The live directory. It is `None` for an NFS mount and for an ephemeral sandbox.
    pub directory: Option<DirectoryHandle>,
    pub commands: Vec<SandboxCommand>,
    /// Whether the sandbox lasts until it is stopped.
    pub is_started: bool,
    /// Whether its processes have ended, and only its final import has yet to succeed.
    pub is_closing: bool,
    pub ports: Option<Arc<Ports>>,
    pub _owner_lock: Option<OwnerLock>,
    /// Keeps the overlay's layers from being removed.
    pub _layer: Option<Arc<Layer>>,
}

/// Returns a handle to `workspace` with the actor and the policy that apply to a sandbox's changes.
pub(super) fn restricted_handle(
    workspace: &Workspace,
    actor: &Actor,
    limits: &Globs,
) -> Result<Workspace> {
    Ok(workspace.with_actor(actor.clone()).for_guest(Policy::new(limits.clone())?))
}

impl SandboxRecord {
    /// Returns the configuration of the sandbox's live directory. `merged` is the root of a mounted
    /// overlay.
    pub fn config(
        &self,
        workspace: &Workspace,
        merged: Option<File>,
        lower: Option<Arc<Layer>>,
    ) -> DirectoryConfig {
        let folder = ExecFolder(self.ready.folder.to_path_buf());
        let layout = match self.ready.via {
            Via::Overlay => DirectoryLayout::Overlay { merged, lower, unobserved: self.unobserved },
            _ => DirectoryLayout::Copy { identity: None },
        };
        let id = folder.id();
        let name = "the command".into();
        let files = folder.path(FILES);
        DirectoryConfig {
            id,
            name,
            files,
            layout,
            state_dir: folder.0,
            workspace: workspace.clone(),
            is_lasting: false,
        }
    }
}

impl Sandbox {
    /// Makes a sandbox with no init process, directory or commands yet.
    pub fn new(record: SandboxRecord, workspace: Workspace) -> Self {
        let folder = ExecFolder(record.ready.folder.to_path_buf());
        Self {
            is_started: folder.path(STARTED).exists(),
            folder,
            record,
            workspace,
            init: None,
            directory: None,
            commands: Vec::new(),
            is_closing: false,
            ports: None,
            _owner_lock: None,
            _layer: None,
        }
    }

    /// Returns whether processes that commands leave running stay alive.
    pub fn is_lasting(&self) -> bool {
        self.is_started
            || self.commands.iter().any(|it| it.has_client() && it.record.purpose == Purpose::Hold)
    }

    /// Returns whether the sandbox must go on, because it was started or a client waits in it.
    pub fn is_needed(&self) -> bool {
        !self.is_closing
            && (self.is_started || self.commands.iter().any(SandboxCommand::has_client))
    }

    /// Returns whether something else has killed the init process.
    pub fn has_died(&self) -> bool {
        self.record.ready.init.as_ref().is_ok_and(|info| !info.is_alive())
    }

    /// Returns whether a command with these options can join the sandbox.
    pub fn accepts(&self, options: &SandboxOptions) -> bool {
        let SandboxRecord { ready, limits, isolation, user_home, is_ephemeral, .. } = &self.record;
        if let Some(wanted) = &options.start.sandbox {
            return *wanted == self.folder.id() && !self.is_closing;
        }
        let has_same_isolation = *isolation == options.isolation && *user_home == options.user.home;
        !self.is_closing
            && !*is_ephemeral
            && !options.is_ephemeral
            && *limits == options.limits
            && options.via.is_none_or(|via| via == ready.via)
            && (ready.init.is_err() || options.namespaces == system::namespaces())
            && (has_same_isolation || (self.is_lasting() && !options.has_own_isolation))
    }

    /// Syncs the sandbox's live directory with the workspace, if it has one.
    #[boxed]
    pub async fn sync(&self, checks_unwatched: bool) -> Result<()> {
        match &self.directory {
            Some(directory) => directory.sync(checks_unwatched).await,
            None => Ok(()),
        }
    }

    /// Registers a command, and records what is written from now on as its step.
    pub async fn add(&mut self, folder: ExecFolder, record: CommandRecord) -> Result<()> {
        let id = folder.id();
        let actor = record.actor.clone();
        let label = format!("run {}", record.line);
        let mut step = None;
        if matches!(record.purpose, Purpose::Command | Purpose::FileCall)
            && !self.record.is_ephemeral
        {
            match &self.directory {
                Some(directory) => {
                    _ = directory.with(move |it| it.begin_command(&id, actor, &label)).await?
                }
                None => step = Some(self.workspace.with_actor(actor).step(label)),
            }
        }
        self.commands.push(SandboxCommand { folder, record, is_finished: false, step });
        self.update_lifetime().await;
        Ok(())
    }

    /// Tells the init process and the live directory whether the sandbox is lasting.
    pub async fn update_lifetime(&self) {
        let held = self.folder.path(HELD);
        let _ = match self.is_lasting() && self.record.saved.is_some() {
            true => File::create(held).map(drop),
            false => std::fs::remove_file(held),
        };
        if let Some(directory) = &self.directory {
            directory.set_lasting(self.is_lasting()).await;
        }
    }

    /// Ends the sandbox's processes, and imports its remaining changes unless `discards` is set.
    /// The result is that of the command `last`. Without one, it lists every change that could not
    /// be imported. A failed call can be repeated.
    #[boxed]
    pub async fn close(&mut self, last: Option<&str>, discards: bool) -> Result<CheckoutResult> {
        self.is_closing = true;
        let _ = std::fs::remove_file(self.folder.path(STARTED));
        if let Some(init) = self.init.take() {
            blocking(move || {
                init.end();
                Ok(())
            })
            .await?;
        }
        let folder = self.folder.clone();
        if system::free_space(&folder.0).is_ok_and(|free| free < reserve::LOW_SPACE) {
            // The workspace's files need the disk space more than temporary files and downloads do.
            let expendable = ["tmp", "var-tmp", TOOLS].map(|name| folder.path(name));
            blocking(move || Ok(expendable.map(|dir| remove_tree(&dir)))).await?;
        }
        let Some(handle) = self.directory.clone() else {
            let flushed =
                if self.record.is_ephemeral { Ok(()) } else { self.workspace.flush_all().await };
            self.commands.iter_mut().for_each(|it| it.step = None);
            return flushed
                .or_else(|error| if discards { Ok(()) } else { Err(error) })
                .map(|()| CheckoutResult::default());
        };
        let directory =
            if discards { handle.abandon().await? } else { handle.close(true, |_| Ok(())).await? };
        self.directory = None;
        let Some(mut directory) = directory else { return Ok(CheckoutResult::default()) };
        let result = match last {
            Some(id) => directory.end_command(id),
            None => CheckoutResult { refused: directory.left_out(), ..CheckoutResult::default() },
        };
        // The record is removed first, so that no later process tries to recover a folder that has
        // become a layer.
        let _ = std::fs::remove_file(self.folder.path(SANDBOX));
        directory.discard();
        if !discards {
            blocking(move || {
                directory.into_layer();
                Ok(())
            })
            .await?;
        }
        Ok(result)
    }

    /// Removes the folders of the commands that are over. The latest `kept` detached commands stay,
    /// for their output.
    pub fn prune(&mut self, kept: usize) {
        let is_over = |it: &SandboxCommand| {
            !it.has_client() && !it.folder.is_busy() && !it.folder.has_owner()
        };
        let is_detached = |it: &SandboxCommand| it.record.purpose == Purpose::Detached;
        let mut excess =
            self.commands.iter().filter(|it| is_detached(it)).count().saturating_sub(kept);
        for over in self.commands.extract_if(.., |it| {
            let is_removed = is_over(it) && (!is_detached(it) || excess > 0);
            excess -= usize::from(is_removed && is_detached(it));
            is_removed
        }) {
            remove_later(over.folder.0);
        }
    }
}
