//! Recovers the sandboxes of an earlier daemon, and removes the folders that dead processes left.

use std::{sync::Arc, time::Duration};

use sandfs_core::{Actor, ChangeQuery, Result, Timestamp, Unobserved, Workspace, blocking};

use super::{
    Sandboxes, SavedWorkspaces,
    init::Init,
    ports::Ports,
    records::{CommandRecord, SandboxRecord},
    sandbox::{COMMAND, FILES, SANDBOX, Sandbox, restricted_handle},
};
use crate::{
    api::{Purpose, Via},
    mount::live::{DirectoryConfig, DirectoryLayout, LiveDirectory, key_of},
    platform::{exec_folder::ExecFolder, remove_later, system},
};

/// The record file of a command of sandfs 0.1.0, which imported its changes only at its end.
const OLD_RECORD: &str = "record";

/// Returns whether the folder belongs to a saved workspace. Only a daemon may remove such a folder,
/// because it can hold changes that are not imported yet.
fn is_saved(folder: &ExecFolder) -> bool {
    folder.load::<SandboxRecord>(SANDBOX).is_ok_and(|it| it.saved.is_some())
        || folder.load::<CommandRecord>(COMMAND).is_ok_and(|it| it.is_saved)
        || folder.path(OLD_RECORD).exists()
}

/// Waits until neither a client nor a supervisor uses a folder.
async fn await_abandoned(folder: &ExecFolder) {
    let mut pause = Duration::from_millis(50);
    while folder.has_owner() || folder.is_busy() {
        tokio::time::sleep(pause).await;
        pause = Duration::from_secs(5).min(pause * 2);
    }
}

fn remove_when_abandoned(folder: ExecFolder) {
    tokio::spawn(async move {
        await_abandoned(&folder).await;
        remove_later(folder.0);
    });
}

/// Creates the fork that takes a sandbox's files after a restart of the machine. A power cut may
/// have truncated them, so they must not replace the workspace's files.
async fn fork_for_recovery(state: &Workspace, id: &str) -> Result<Workspace> {
    let fork = state.fork_as(&format!("recovered-{id}")).await?;
    tracing::warn!("what a command had written before the restart is in {:?}", fork.name());
    Ok(fork)
}

/// Returns whether a recovered workspace has the same files as one of the `known` states.
async fn adds_nothing(recovered: &Workspace, known: [Workspace; 2]) -> Result<bool> {
    for state in known {
        let query = ChangeQuery { since: Some(state), ..ChangeQuery::default() };
        let found = recovered.changes(&query).await?;
        if found.changes.is_empty() && found.hidden == 0 {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Sandboxes {
    /// Removes the folders that dead processes left for unsaved workspaces, each as soon as its
    /// commands have ended. Only the first call has an effect.
    pub fn sweep(&self) {
        self.swept.call_once(|| {
            let abandoned = ExecFolder::all(self.home())
                .into_iter()
                .filter(|it| !it.has_owner() && !is_saved(it));
            abandoned.for_each(remove_when_abandoned);
        });
    }

    /// Attaches the sandboxes that an earlier daemon had. Returns the ids that are still in use.
    pub async fn resume(self: &Arc<Self>, saved: &dyn SavedWorkspaces) -> Vec<String> {
        self.sweep();
        let folders = ExecFolder::all(self.home());
        let mut ids = Vec::new();
        let command = |it: &ExecFolder| {
            Some((it.clone(), it.load::<CommandRecord>(COMMAND).ok().filter(|it| it.is_saved)?))
        };
        let mut commands = Vec::from_iter(folders.iter().filter_map(command));
        commands.sort_by_key(|it| it.1.began);
        for folder in folders {
            let resumed = match folder.load::<SandboxRecord>(SANDBOX) {
                Ok(record) if record.saved.is_some() => {
                    let own = commands.extract_if(.., |it| it.1.sandbox == folder.id()).collect();
                    self.resume_one(saved, record, own).await
                }
                _ if folder.path(OLD_RECORD).exists() => {
                    tokio::spawn(self.clone().finish_old_command(folder.clone()));
                    Ok(())
                }
                _ => continue,
            };
            resumed.unwrap_or_else(|error| {
                tracing::error!("cannot recover the sandbox {}: {error}", folder.id())
            });
            ids.push(folder.id());
        }
        commands.into_iter().for_each(|(folder, _)| remove_when_abandoned(folder));
        ids
    }

    /// Attaches one sandbox with its commands, and ends it if it is dead or no longer needed.
    async fn resume_one(
        self: &Arc<Self>,
        saved: &dyn SavedWorkspaces,
        record: SandboxRecord,
        commands: Vec<(ExecFolder, CommandRecord)>,
    ) -> Result<()> {
        let folder = ExecFolder(record.ready.folder.to_path_buf());
        let has_rebooted = record.boot_id != system::boot_id();
        let init = record
            .ready
            .init
            .clone()
            .ok()
            .filter(|it| !has_rebooted && it.is_alive())
            .map(Init::adopt);
        let Some(mut workspace) = saved.find(record.saved.unwrap_or_default()).await? else {
            if let Some(init) = init {
                init.end();
            }
            commands.into_iter().for_each(|(folder, _)| remove_when_abandoned(folder));
            remove_when_abandoned(folder);
            return Ok(());
        };
        let baselines = saved.baselines(&folder.id()).await?;
        let mut directory = None;
        let is_live = !record.is_ephemeral && record.ready.via != Via::Nfs;
        let mut known = None;
        if is_live && has_rebooted {
            let fork =
                fork_for_recovery(baselines.last().unwrap_or(&workspace), &folder.id()).await?;
            known = Some([fork.baseline()?.view().clone(), workspace]);
            workspace = fork;
        }
        let workspace = restricted_handle(&workspace, &record.actor, &record.limits)?;
        if is_live {
            let merged = match (&init, record.ready.via) {
                (Some(init), Via::Overlay) => init.info.open_root().ok(),
                _ => None,
            };
            let live = self.live.clone();
            let config = record.config(&workspace, merged, None);
            let recover =
                blocking(move || LiveDirectory::recover(&live, config, baselines, has_rebooted));
            directory = Some(self.live.attach(recover.await?, None).await);
        }
        if record.ready.init.is_ok() {
            workspace.add_alias(&record.ready.root);
        }
        let key = key_of(&workspace);
        let port = record.ready.port;
        let slot = self.slot(key);
        let mut all = slot.lock().await;
        let ports = all.iter().find_map(|it| it.ports.clone());
        let ports = ports.or_else(|| Ports::reserve(self.home(), port?).map(Arc::new));
        let sandbox = all.push_mut(Sandbox {
            init,
            directory,
            ports,
            ..Sandbox::new(record, workspace.clone())
        });
        for (folder, record) in commands {
            let has_client = record.purpose != Purpose::Detached;
            sandbox.add(folder.clone(), record).await?;
            if has_client {
                self.watch_client(key, folder);
            }
        }
        sandbox.update_lifetime().await;
        if has_rebooted || sandbox.has_died() || !sandbox.is_needed() {
            let position = all.len() - 1;
            self.close_sandbox(&slot, &mut all, position, None, false).await?;
        }
        if let Some(known) = known
            && adds_nothing(&workspace, known).await?
        {
            saved.discard(workspace.id())?;
        }
        Ok(())
    }

    /// Imports what a command of sandfs 0.1.0 wrote, once it has ended.
    async fn finish_old_command(self: Arc<Self>, folder: ExecFolder) {
        await_abandoned(&folder).await;
        let import = async {
            let Some(saved) = &self.saved else { return Ok(()) };
            let baselines = saved.baselines(&folder.id()).await?;
            let id = folder.id();
            let Some(start) = baselines.last() else { return Ok(()) };
            if !folder.path(FILES).is_dir() {
                return Ok(());
            }
            // The old record is not read, so the machine may have restarted since.
            let workspace = fork_for_recovery(start, &id).await?.with_actor(Actor::default());
            let unobserved = Some(Unobserved { since: Timestamp(0), began: Timestamp::now() });
            let layout = match folder.path("overlay").exists() {
                true => DirectoryLayout::Overlay { merged: None, lower: None, unobserved },
                false => DirectoryLayout::Copy { identity: None },
            };
            let name = "the command".into();
            let files = folder.path(FILES);
            let state_dir = folder.0.clone();
            let live = self.live.clone();
            let config = DirectoryConfig {
                id,
                name,
                files,
                layout,
                state_dir,
                workspace,
                is_lasting: false,
            };
            let directory =
                blocking(move || LiveDirectory::recover(&live, config, baselines, false)).await?;
            let closed = self.live.attach(directory, None).await.close(true, |_| Ok(())).await?;
            if let Some(mut directory) = closed {
                directory.discard();
            }
            Result::<()>::Ok(())
        };
        match import.await {
            Ok(()) => remove_later(folder.0),
            Err(error) => tracing::error!("cannot recover the command {}: {error}", folder.id()),
        }
    }
}
