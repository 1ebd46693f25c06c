//! One sandbox: its record, its commands, and how it ends.

use std::{fs::File, sync::Arc};

use sandfs_core::{Actor, CheckoutResult, Globs, OpenStep, Policy, Result, Workspace, blocking};

use super::{
    init::Init,
    ports::Ports,
    records::{CommandRecord, SandboxRecord},
};
use crate::{
    api::{Purpose, SandboxOptions, Via},
    mount::live::{Handle, Layer, Layout, Setup, reserve},
    platform::{
        remove_tree,
        run_folder::{Claim, RunFolder, remove_later},
        system,
    },
};

/// The files in a sandbox's folder and in a command's.
pub(super) const SANDBOX: &str = "sandbox";
pub(super) const COMMAND: &str = "command";
/// Takes what is written to the workspace.
pub(super) const FILES: &str = "files";
/// Takes what is written to the home directory.
pub(super) const TOOLS: &str = "tools";
/// Tells a later daemon that the sandbox lasts until it is stopped.
pub(super) const STARTED: &str = "started";
/// Tells the init process to outlive its host, also while no command runs.
pub(super) const HELD: &str = "held";

pub(super) struct Command {
    pub folder: RunFolder,
    pub record: CommandRecord,
    /// Whether its client is done with it. What it left may still be running.
    pub is_finished: bool,
    /// In a mount, what makes its writes one step.
    pub step: Option<OpenStep>,
}

impl Command {
    /// Whether a client waits in the sandbox, which therefore cannot end.
    pub fn is_attended(&self) -> bool {
        !self.is_finished && self.record.purpose != Purpose::Detached
    }
}

pub(super) struct Sandbox {
    pub folder: RunFolder,
    pub record: SandboxRecord,
    pub workspace: Workspace,
    pub init: Option<Init>,
    /// `None` for a mount, and where changes are thrown away.
    pub directory: Option<Handle>,
    pub commands: Vec<Command>,
    pub is_started: bool,
    /// Whether its processes have ended, and only its last import is still to succeed.
    pub is_closing: bool,
    pub ports: Option<Arc<Ports>>,
    pub _claim: Option<Claim>,
    pub _layer: Option<Arc<Layer>>,
}

/// The handle whose actor and policy a sandbox's changes have.
pub(super) fn bound(workspace: &Workspace, actor: &Actor, limits: &Globs) -> Result<Workspace> {
    Ok(workspace.with_actor(actor.clone()).for_guest(Policy::new(limits.clone())?))
}

impl SandboxRecord {
    /// How its files are a live directory. `merged` is the root of a mounted overlay.
    pub fn setup(
        &self,
        workspace: &Workspace,
        merged: Option<File>,
        lower: Option<Arc<Layer>>,
    ) -> Setup {
        let folder = RunFolder(self.stage.folder.to_path_buf());
        let layout = match self.stage.via {
            Via::Overlay => Layout::Overlay { merged, lower, unobserved: self.unobserved },
            _ => Layout::Copy { identity: None },
        };
        let id = folder.id();
        let name = "the command".into();
        let files = folder.path(FILES);
        Setup {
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
    /// A sandbox with nothing attached yet.
    pub fn of(record: SandboxRecord, workspace: Workspace) -> Self {
        let folder = RunFolder(record.stage.folder.to_path_buf());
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
            _claim: None,
            _layer: None,
        }
    }

    /// Whether what commands leave running stays.
    pub fn is_lasting(&self) -> bool {
        self.is_started
            || self.commands.iter().any(|it| it.is_attended() && it.record.purpose == Purpose::Hold)
    }

    pub fn is_wanted(&self) -> bool {
        !self.is_closing && (self.is_started || self.commands.iter().any(Command::is_attended))
    }

    /// Whether its init process was killed by someone else.
    pub fn has_died(&self) -> bool {
        self.record.stage.init.as_ref().is_ok_and(|ready| !ready.is_alive())
    }

    /// Whether a command with these terms belongs in it.
    pub fn suits(&self, terms: &SandboxOptions) -> bool {
        let SandboxRecord { stage, limits, bounds, user_home, is_ephemeral, .. } = &self.record;
        if let Some(wanted) = &terms.start.sandbox {
            return *wanted == self.folder.id() && !self.is_closing;
        }
        let has_same_bounds = *bounds == terms.bounds && *user_home == terms.user.home;
        !self.is_closing
            && !*is_ephemeral
            && !terms.is_ephemeral
            && *limits == terms.limits
            && terms.via.is_none_or(|via| via == stage.via)
            && (stage.init.is_err() || terms.namespaces == system::namespaces())
            && (has_same_bounds || (self.is_lasting() && !terms.has_own_bounds))
    }

    pub async fn sync(&self, is_thorough: bool) -> Result<()> {
        match &self.directory {
            Some(directory) => directory.sync(is_thorough).await,
            None => Ok(()),
        }
    }

    /// Counts a command in, and has what is written from now on be its step.
    pub async fn add(&mut self, folder: RunFolder, record: CommandRecord) -> Result<()> {
        let id = folder.id();
        let actor = record.actor.clone();
        let label = format!("run {}", record.line);
        let mut step = None;
        if record.purpose == Purpose::Command && !self.record.is_ephemeral {
            match &self.directory {
                Some(directory) => {
                    _ = directory.with(move |it| it.begin_command(&id, actor, &label)).await?
                }
                None => step = Some(self.workspace.with_actor(actor).step(label)),
            }
        }
        self.commands.push(Command { folder, record, is_finished: false, step });
        self.note_lifetime().await;
        Ok(())
    }

    pub async fn note_lifetime(&self) {
        let held = self.folder.path(HELD);
        let _ = match self.is_lasting() && self.record.saved.is_some() {
            true => File::create(held).map(drop),
            false => std::fs::remove_file(held),
        };
        if let Some(directory) = &self.directory {
            directory.set_lasting(self.is_lasting()).await;
        }
    }

    /// Ends its processes, and takes in the last of its changes unless it `discards` them. The
    /// result is for the command `last`, or else names all that was left out. It can be tried
    /// again.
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
        if system::free_space(&folder.0).is_ok_and(|free| free < reserve::LOW) {
            // The workspace's files need the room more than temporary files and downloads do.
            let spare = ["tmp", "var-tmp", TOOLS].map(|name| folder.path(name));
            blocking(move || Ok(spare.map(|dir| remove_tree(&dir)))).await?;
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
        let returned = match last {
            Some(id) => directory.end_command(id),
            None => CheckoutResult { refused: directory.left_out(), ..CheckoutResult::default() },
        };
        // In this order, so that no later process reads a folder that has been taken away.
        let _ = std::fs::remove_file(self.folder.path(SANDBOX));
        directory.discard();
        if !discards {
            blocking(move || {
                directory.into_layer();
                Ok(())
            })
            .await?;
        }
        Ok(returned)
    }

    /// Removes the folders of the commands that nothing needs any more. Of those that were
    /// detached, it keeps `kept` for their output.
    pub fn prune(&mut self, kept: usize) {
        let is_over =
            |it: &Command| !it.is_attended() && !it.folder.is_busy() && !it.folder.is_wanted();
        let is_detached = |it: &Command| it.record.purpose == Purpose::Detached;
        let mut spare =
            self.commands.iter().filter(|it| is_detached(it)).count().saturating_sub(kept);
        for over in self.commands.extract_if(.., |it| {
            let goes = is_over(it) && (!is_detached(it) || spare > 0);
            spare -= usize::from(goes && is_detached(it));
            goes
        }) {
            remove_later(over.folder.0);
        }
    }
}
