//! Goes on with the sandboxes that an earlier daemon had, and clears away what dead processes left.

use std::{sync::Arc, time::Duration};

use sandfs_core::{Actor, ChangeQuery, Result, Timestamp, Unobserved, Workspace, blocking};

use super::{
    Sandboxes, SavedWorkspaces,
    init::Init,
    ports::Ports,
    records::{CommandRecord, SandboxRecord},
    sandbox::{COMMAND, FILES, SANDBOX, Sandbox, bound},
};
use crate::{
    api::{Purpose, Via},
    mount::live::{Directory, Layout, Setup, key_of},
    platform::{
        run_folder::{RunFolder, remove_later},
        system,
    },
};

/// The record of a command of sandfs 0.1.0, which took its changes in only at its end.
const OLD_RECORD: &str = "record";

/// Whether the folder belongs to a saved workspace. Only a daemon may remove such a folder, since
/// it can hold changes that are not imported yet.
fn is_saved(folder: &RunFolder) -> bool {
    folder.load::<SandboxRecord>(SANDBOX).is_ok_and(|it| it.saved.is_some())
        || folder.load::<CommandRecord>(COMMAND).is_ok_and(|it| it.is_saved)
        || folder.path(OLD_RECORD).exists()
}

/// Waits until no client and no supervisor has a folder.
async fn await_abandoned(folder: &RunFolder) {
    let mut pause = Duration::from_millis(50);
    while folder.is_wanted() || folder.is_busy() {
        tokio::time::sleep(pause).await;
        pause = Duration::from_secs(5).min(pause * 2);
    }
}

fn remove_when_abandoned(folder: RunFolder) {
    tokio::spawn(async move {
        await_abandoned(&folder).await;
        remove_later(folder.0);
    });
}

/// Where the files of a sandbox go that a power cut may have cut short. They must replace nothing.
async fn fork_for_recovery(state: &Workspace, id: &str) -> Result<Workspace> {
    let fork = state.fork_as(&format!("recovered-{id}")).await?;
    tracing::warn!("what a command had written before the restart is in {:?}", fork.name());
    Ok(fork)
}

/// Whether a recovered workspace holds nothing new: it has the files of one of the `known` states.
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
    /// Removes, as soon as their processes have ended, the folders of unsaved workspaces' commands
    /// that dead processes left. It does so once.
    pub fn sweep(&self) {
        self.swept.call_once(|| {
            let left = RunFolder::all(self.home())
                .into_iter()
                .filter(|it| !it.is_wanted() && !is_saved(it));
            left.for_each(remove_when_abandoned);
        });
    }

    /// Attaches the sandboxes that an earlier daemon had. Returns the ids that are still in use.
    pub async fn resume(self: &Arc<Self>, saved: &dyn SavedWorkspaces) -> Vec<String> {
        self.sweep();
        let folders = RunFolder::all(self.home());
        let mut ids = Vec::new();
        let command = |it: &RunFolder| {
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

    async fn resume_one(
        self: &Arc<Self>,
        saved: &dyn SavedWorkspaces,
        record: SandboxRecord,
        commands: Vec<(RunFolder, CommandRecord)>,
    ) -> Result<()> {
        let folder = RunFolder(record.stage.folder.to_path_buf());
        let has_rebooted = record.boot != system::boot();
        let init = record
            .stage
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
        let is_live = !record.is_ephemeral && record.stage.via != Via::Nfs;
        let mut known = None;
        if is_live && has_rebooted {
            let fork =
                fork_for_recovery(baselines.last().unwrap_or(&workspace), &folder.id()).await?;
            known = Some([fork.baseline()?.view().clone(), workspace]);
            workspace = fork;
        }
        let workspace = bound(&workspace, &record.actor, &record.limits)?;
        if is_live {
            let merged = match (&init, record.stage.via) {
                (Some(init), Via::Overlay) => init.ready.open_root().ok(),
                _ => None,
            };
            let live = self.live.clone();
            let setup = record.setup(&workspace, merged, None);
            let recover =
                blocking(move || Directory::recover(&live, setup, baselines, has_rebooted));
            directory = Some(self.live.attach(recover.await?, None).await);
        }
        if record.stage.init.is_ok() {
            workspace.add_alias(&record.stage.root);
        }
        let key = key_of(&workspace);
        let port = record.stage.port;
        let slot = self.slot(key);
        let mut all = slot.lock().await;
        let ports = all.iter().find_map(|it| it.ports.clone());
        let ports = ports.or_else(|| Ports::reserve(self.home(), port?).map(Arc::new));
        let sandbox = all.push_mut(Sandbox {
            init,
            directory,
            ports,
            ..Sandbox::of(record, workspace.clone())
        });
        for (folder, record) in commands {
            let is_attended = record.purpose != Purpose::Detached;
            sandbox.add(folder.clone(), record).await?;
            if is_attended {
                self.attend(key, folder);
            }
        }
        sandbox.note_lifetime().await;
        if has_rebooted || sandbox.has_died() || !sandbox.is_wanted() {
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

    /// Takes in what a command of the previous release left, once it has ended.
    async fn finish_old_command(self: Arc<Self>, folder: RunFolder) {
        await_abandoned(&folder).await;
        let import = async {
            let Some(saved) = &self.saved else { return Ok(()) };
            let baselines = saved.baselines(&folder.id()).await?;
            let id = folder.id();
            let Some(start) = baselines.last() else { return Ok(()) };
            if !folder.path(FILES).is_dir() {
                return Ok(());
            }
            // Its record is not read, so nothing says that the machine has kept running.
            let workspace = fork_for_recovery(start, &id).await?.with_actor(Actor::default());
            let unobserved = Some(Unobserved { since: Timestamp(0), began: Timestamp::now() });
            let layout = match folder.path("overlay").exists() {
                true => Layout::Overlay { merged: None, lower: None, unobserved },
                false => Layout::Copy { identity: None },
            };
            let name = "the command".into();
            let files = folder.path(FILES);
            let state_dir = folder.0.clone();
            let live = self.live.clone();
            let setup = Setup { id, name, files, layout, state_dir, workspace, is_lasting: false };
            let directory =
                blocking(move || Directory::recover(&live, setup, baselines, false)).await?;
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
