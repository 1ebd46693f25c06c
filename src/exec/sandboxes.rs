//! The host's side of running commands: the sandboxes of one process's workspaces, and their
//! lifetimes.

use std::{
    collections::HashMap,
    fs::File,
    sync::{Arc, Once},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sandfs_core::{
    CheckoutResult, Error, ErrorKind, Progress, Result, Timestamp, Workspace, blocking,
};
use tokio::task::JoinHandle;

use super::{
    SavedWorkspaces,
    builder::Builder,
    ports::Ports,
    records::CommandRecord,
    sandbox::{COMMAND, STARTED, Sandbox, TOOLS, bound},
    tool_state::ToolState,
};
use crate::{
    api::{Purpose, ReadySandbox, SandboxOptions, Unsupported},
    mount::live::{Live, WorkspaceKey, copies::Copies, key_of},
    platform::{
        Home, cannot, log_failure,
        run_folder::{RunFolder, remove_later},
    },
};

const TICK: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// How long a refusal of the kernel's to mount an overlay is taken to hold.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(600);
/// How many detached commands that have ended a sandbox keeps the output of.
const KEPT_OUTPUTS: usize = 100;

/// The sandboxes of one workspace. It is locked while one is made, joined or ended.
pub(super) type Slot = Arc<tokio::sync::Mutex<Vec<Sandbox>>>;

/// The sandboxes and live directories of one process's workspaces.
pub(crate) struct Sandboxes {
    pub live: Arc<Live>,
    pub copies: Arc<Copies>,
    /// Only a daemon has these.
    pub(super) saved: Option<Arc<dyn SavedWorkspaces>>,
    pub(super) began: Timestamp,
    slots: Mutex<HashMap<WorkspaceKey, Slot>>,
    /// The workspace of each command that a client may still end.
    attended: Mutex<HashMap<String, WorkspaceKey>>,
    pub(super) swept: Once,
    no_overlay: Mutex<Option<(Instant, String)>>,
    /// Waits until the layers of the last sandbox have expired.
    next_expiry: Mutex<Option<JoinHandle<()>>>,
}

// The compiler would find these by itself, but only near its limit on recursion. Crates that keep a
// `Host` or a `Session` in their own types would pass that limit.
#[allow(unsafe_code, reason = "see above")]
// SAFETY: `check_fields` compiles only if each field is `Send` and `Sync`.
unsafe impl Send for Sandboxes {}
#[allow(unsafe_code, reason = "see above")]
// SAFETY: as for `Send`.
unsafe impl Sync for Sandboxes {}

#[expect(dead_code, reason = "it only has to compile")]
fn check_fields(runs: &Sandboxes) -> impl Send + Sync {
    let Sandboxes { live, copies, saved, began, slots, attended, swept, no_overlay, next_expiry } =
        runs;
    fn owned<T: Send + Sync>(field: &T) -> &T {
        field
    }
    (
        owned(live),
        owned(copies),
        owned(saved),
        owned(began),
        owned(slots),
        owned(attended),
        owned(swept),
        owned(no_overlay),
        owned(next_expiry),
    )
}

impl Drop for Sandboxes {
    fn drop(&mut self) {
        // These sandboxes outlast a daemon that stops, and dropping a layer would remove its files.
        std::mem::forget(std::mem::take(self.slots.get_mut()));
    }
}

impl Sandboxes {
    pub fn new(live: Arc<Live>, saved: Option<Arc<dyn SavedWorkspaces>>) -> Arc<Self> {
        Arc::new(Self {
            copies: Copies::new(&live),
            live,
            saved,
            began: Timestamp::now(),
            slots: Mutex::default(),
            attended: Mutex::default(),
            swept: Once::new(),
            no_overlay: Mutex::default(),
            next_expiry: Mutex::default(),
        })
    }

    pub fn home(&self) -> &Home {
        &self.live.home
    }

    pub(super) fn slot(&self, key: WorkspaceKey) -> Slot {
        let mut slots = self.slots.lock();
        if !slots.contains_key(&key) {
            slots.retain(|_, it| {
                Arc::strong_count(it) > 1 || !it.try_lock().is_ok_and(|all| all.is_empty())
            });
        }
        slots.entry(key).or_default().clone()
    }

    /// The sandboxes of one workspace, or of all.
    pub(super) fn slots(&self, workspace: Option<&Workspace>) -> Vec<Slot> {
        let slots = self.slots.lock();
        match workspace {
            Some(workspace) => Vec::from_iter(slots.get(&key_of(workspace)).cloned()),
            None => slots.values().cloned().collect(),
        }
    }

    pub(super) fn no_overlay(&self) -> Option<String> {
        self.no_overlay.lock().clone().filter(|it| it.0.elapsed() < REFUSAL_LIFETIME).map(|it| it.1)
    }

    pub(super) fn note_no_overlay(&self, why: &str) {
        *self.no_overlay.lock() = Some((Instant::now(), why.into()));
    }

    /// The tool state for a workspace. It is in the home if the workspace is saved, and otherwise
    /// in a folder that is removed when this process ends.
    pub(super) fn tool_state(&self, workspace: &Workspace) -> Result<ToolState> {
        Ok(ToolState::new(match workspace.name() {
            Some(_) => self.home().tools(),
            None => self.live.layers.folder(&self.live)?.join(TOOLS),
        }))
    }

    /// The key of the tool state of the workspace `id`, which is in the family of `workspace`.
    pub(super) fn tool_key(&self, workspace: &Workspace, id: u64) -> String {
        workspace
            .name()
            .map_or_else(|| format!("of-{}-{id}", workspace.family()), |_| format!("of-{id}"))
    }

    /// Gives a saved fork what its parent's commands have written in the home directory.
    pub fn note_fork(&self, parent: &Workspace, fork: u64) {
        let parents = [self.tool_key(parent, parent.id())];
        ToolState::new(self.home().tools()).inherit(&self.tool_key(parent, fork), parents);
    }

    /// Drops what a deleted workspace's commands have written in the home directory.
    pub fn forget_tools(&self, id: u64) {
        ToolState::new(self.home().tools()).forget(&format!("of-{id}"));
    }

    /// Removes the layers that no sandbox uses, and the tool state of all workspaces but `kept`.
    pub async fn collect(self: &Arc<Self>, kept: Vec<u64>) -> Result<()> {
        let mut wanted = Vec::from_iter(kept.into_iter().map(|id| format!("of-{id}")));
        for slot in self.slots(None) {
            let all = slot.lock().await;
            let unconfined = all.iter().filter(|it| it.record.stage.init.is_err());
            wanted.extend(unconfined.map(|it| self.tool_key(&it.workspace, it.workspace.id())));
        }
        wanted.extend(RunFolder::all(self.home()).iter().map(RunFolder::id));
        let runs = self.clone();
        blocking(move || {
            runs.live.layers.drop_unused();
            ToolState::new(runs.home().tools()).sweep(&wanted.into_iter().collect());
            Ok(())
        })
        .await
    }

    /// Removes what only makes later commands start sooner, for a process that is about to end. If
    /// a sandbox is in use, all stays for the next process to sweep. Blocks.
    pub fn close(&self) {
        let slots = self.slots.lock();
        let idle = slots.values().map(|slot| slot.try_lock().ok().filter(|it| it.is_empty()));
        if let Some(_held) = idle.collect::<Option<Vec<_>>>() {
            self.live.layers.remove();
        }
    }

    /// Ends a command whose client has died or given up, once its processes have gone.
    pub(super) fn attend(self: &Arc<Self>, key: WorkspaceKey, folder: RunFolder) {
        self.attended.lock().insert(folder.id(), key);
        let runs = self.clone();
        tokio::spawn(async move {
            while runs.attended.lock().contains_key(&folder.id()) {
                if !folder.is_wanted() && folder.has_ended() {
                    let ended = runs.end(&folder.id(), !folder.is_discarded()).await;
                    return log_failure(ended);
                }
                tokio::time::sleep(TICK).await;
            }
        });
    }

    /// Ends the workspace's commands whose clients have gone, so that the next does not join them.
    async fn end_abandoned(self: &Arc<Self>, key: WorkspaceKey) {
        let ids = Vec::from_iter(
            self.attended.lock().iter().filter(|it| *it.1 == key).map(|it| it.0.clone()),
        );
        for folder in
            ids.iter().map(|id| RunFolder::at(self.home(), id)).filter(|it| !it.is_wanted())
        {
            let began = Instant::now();
            while !folder.has_ended() && began.elapsed() < 10 * TICK {
                tokio::time::sleep(TICK / 20).await;
            }
            if folder.has_ended() {
                let ended = self.end(&folder.id(), !folder.is_discarded()).await;
                log_failure(ended);
            }
        }
    }

    /// Finds or makes a sandbox, and counts the command in.
    pub async fn begin(
        self: &Arc<Self>,
        workspace: &Workspace,
        terms: SandboxOptions,
        progress: Progress,
    ) -> Result<Result<ReadySandbox, Unsupported>> {
        let folder = RunFolder::at(self.home(), &terms.id);
        let begun = self.admit(workspace, &terms, &folder, progress).await;
        match (&begun, terms.start.purpose) {
            (Ok(Ok(_)), Purpose::Command | Purpose::Hold) => self.attend(key_of(workspace), folder),
            (Ok(Ok(_)), Purpose::Detached) => {}
            _ => remove_later(folder.0),
        }
        begun
    }

    async fn admit(
        self: &Arc<Self>,
        workspace: &Workspace,
        terms: &SandboxOptions,
        folder: &RunFolder,
        progress: Progress,
    ) -> Result<Result<ReadySandbox, Unsupported>> {
        if !terms.is_ephemeral {
            workspace
                .check_current()
                .map_err(|error| error.with_advice("a run can be ephemeral"))?;
        }
        self.sweep();
        self.end_abandoned(key_of(workspace)).await;
        let slot = self.slot(key_of(workspace));
        let purpose = terms.start.purpose;
        let mut all = slot.lock().await;
        while let Some(dead) = all.iter().position(|it| !it.is_closing && it.has_died()) {
            self.close_sandbox(&slot, &mut all, dead, None, false).await?;
        }
        let by_lifetime = |it: &(usize, &Sandbox)| it.1.is_lasting();
        let found = all
            .iter()
            .enumerate()
            .filter(|it| it.1.suits(terms))
            .max_by_key(by_lifetime)
            .map(|it| it.0);
        let (position, notes) = match found {
            Some(position) => {
                all[position].sync(true).await?;
                (position, Vec::new())
            }
            None if terms.start.sandbox.is_some() => {
                return Err(Error::new(ErrorKind::Stale, "the sandbox has been stopped"));
            }
            None if purpose == Purpose::Start
                && all.iter().any(|it| it.is_started && it.record.limits == terms.limits) =>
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
                let workspace = bound(workspace, &workspace.actor(), &terms.limits)?;
                match (Builder { runs: self, workspace, terms, ports, progress }).build().await? {
                    Ok(sandbox) => {
                        (all.len(), std::mem::take(&mut all.push_mut(sandbox).record.stage.notes))
                    }
                    Err(unfit) => return Ok(Err(unfit)),
                }
            }
        };
        let sandbox = &mut all[position];
        let record = CommandRecord {
            sandbox: sandbox.folder.id(),
            is_saved: sandbox.record.saved.is_some(),
            line: terms.command.clone(),
            purpose,
            actor: workspace.actor(),
            began: Timestamp::now(),
        };
        let enter = async {
            if matches!(purpose, Purpose::Start | Purpose::Detached)
                && terms.start.sandbox.is_none()
            {
                // An unsaved workspace's sandbox is not recorded, since it must end with this
                // process.
                if record.is_saved {
                    File::create(sandbox.folder.path(STARTED))
                        .map_err(cannot("record the sandbox"))?;
                }
                sandbox.is_started = true;
                sandbox.note_lifetime().await;
            }
            sandbox.prune(KEPT_OUTPUTS);
            if purpose != Purpose::Start {
                folder.save(COMMAND, &record).map_err(cannot("record the command"))?;
                sandbox.add(folder.clone(), record).await?;
            }
            Ok(ReadySandbox {
                is_lasting: sandbox.is_lasting(),
                notes,
                ..sandbox.record.stage.clone()
            })
        };
        let entered = enter.await;
        if !all[position].is_wanted() {
            self.close_sandbox(&slot, &mut all, position, None, false).await?;
        }
        entered.map(Ok)
    }

    /// Takes in what a command has written, and ends its sandbox if nothing else needs that. Unless
    /// it `keeps` them, the changes of such a sandbox are thrown away. Ending a command again does
    /// nothing.
    pub async fn end(self: &Arc<Self>, id: &str, keeps: bool) -> Result<CheckoutResult> {
        let Some(key) = self.attended.lock().get(id).copied() else {
            return Ok(CheckoutResult::default());
        };
        let slot = self.slot(key);
        let mut all = slot.lock().await;
        if self.attended.lock().remove(id).is_none() {
            return Ok(CheckoutResult::default());
        }
        let found = all.iter_mut().enumerate().find_map(|(position, sandbox)| {
            let command = sandbox.commands.iter_mut().find(|it| it.folder.id() == id)?;
            command.is_finished = true;
            Some((position, command.record.purpose))
        });
        let Some((position, purpose)) = found else {
            remove_later(RunFolder::at(self.home(), id).0);
            return Ok(CheckoutResult::default());
        };
        let is_alone = all[position].commands.len() == 1 && purpose == Purpose::Command;
        if !all[position].is_wanted() {
            let last = (purpose == Purpose::Command).then_some(id);
            return self.close_sandbox(&slot, &mut all, position, last, !keeps && is_alone).await;
        }
        let sandbox = &mut all[position];
        sandbox.note_lifetime().await;
        let returned = match &sandbox.directory {
            Some(directory) => directory.end_command(id).await,
            None => sandbox.workspace.flush_all().await.map(|()| CheckoutResult::default()),
        };
        for command in sandbox.commands.iter_mut().filter(|it| it.is_finished) {
            command.step = None;
        }
        returned
    }

    /// Ends a sandbox. If its last import fails, that is tried again in the background.
    pub(super) async fn close_sandbox(
        self: &Arc<Self>,
        slot: &Slot,
        all: &mut Vec<Sandbox>,
        position: usize,
        last: Option<&str>,
        discards: bool,
    ) -> Result<CheckoutResult> {
        let sandbox = &mut all[position];
        let is_first_try = !sandbox.is_closing;
        sandbox.stop_commands().await;
        let returned = match sandbox.close(last, discards).await {
            Err(error) if sandbox.directory.is_some() => {
                if is_first_try {
                    self.retry_close(slot.clone(), sandbox.folder.id());
                }
                return Err(error);
            }
            returned => returned,
        };
        let Sandbox { folder, record, workspace, commands, .. } = all.remove(position);
        // A client that still waits needs its command's report.
        commands
            .into_iter()
            .filter(|it| !it.is_attended())
            .for_each(|it| remove_later(it.folder.0));
        if !record.is_ephemeral && !discards {
            let tools = self.tool_state(&workspace)?;
            let key = self.tool_key(&workspace, workspace.id());
            let user = folder.id();
            let upper = folder.path(TOOLS);
            let kept = blocking(move || {
                tools.keep(&user, &key, &upper).map_err(cannot("keep the tools' state"))
            });
            log_failure(kept.await);
        }
        self.clear_away(&workspace, folder).await;
        returned
    }

    fn retry_close(self: &Arc<Self>, slot: Slot, id: String) {
        let runs = self.clone();
        tokio::spawn(async move {
            let mut pause = TICK;
            loop {
                pause = LONGEST_PAUSE.min(pause * 4);
                tokio::time::sleep(pause).await;
                let mut all = slot.lock().await;
                let Some(position) = all.iter().position(|it| it.folder.id() == id) else { return };
                let closed = runs.close_sandbox(&slot, &mut all, position, None, false).await;
                log_failure(closed);
            }
        });
    }

    /// Removes all that a sandbox has left.
    pub(super) async fn clear_away(&self, workspace: &Workspace, folder: RunFolder) {
        let id = folder.id();
        let _ = std::fs::remove_file(folder.path(super::sandbox::SANDBOX));
        if let Ok(tools) = self.tool_state(workspace) {
            tools.forget(&id);
        }
        if let Some(saved) = &self.saved {
            log_failure(saved.delete_checkpoint(workspace, &id).await);
        }
        remove_later(folder.0);
        let live = Arc::downgrade(&self.live);
        let expire = tokio::spawn(async move {
            tokio::time::sleep(crate::mount::live::LAYER_LIFETIME).await;
            if let Some(live) = live.upgrade() {
                live.layers.expire(&live);
            }
        });
        if let Some(earlier) = self.next_expiry.lock().replace(expire) {
            earlier.abort();
        }
    }
}
