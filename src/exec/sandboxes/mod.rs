//! The host's side of running commands: the sandboxes of one process's workspaces, and their
//! lifetimes.

mod close;
mod commands;
mod tools;

use std::{
    collections::HashMap,
    sync::{Arc, Once},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sandfs_core::{Result, Timestamp, Workspace, blocking};
use tokio::task::JoinHandle;

use super::{SavedWorkspaces, sandbox::Sandbox, tool_state::ToolState};
use crate::{
    mount::live::{LiveContext, WorkspaceKey, copies::Copies, key_of},
    platform::{Home, exec_folder::ExecFolder},
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// How long the kernel's refusal to mount an overlay is remembered.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(600);

/// The sandboxes of one workspace. It is locked while one is made, joined or ended.
pub(super) type Slot = Arc<tokio::sync::Mutex<Vec<Sandbox>>>;

/// The sandboxes and live directories of one process's workspaces.
pub(crate) struct Sandboxes {
    pub live: Arc<LiveContext>,
    pub copies: Arc<Copies>,
    /// The saved workspaces, which only a daemon has.
    pub(super) saved: Option<Arc<dyn SavedWorkspaces>>,
    /// When this value was created.
    pub(super) began: Timestamp,
    slots: Mutex<HashMap<WorkspaceKey, Slot>>,
    /// The workspace of each command that a client may still end.
    open_commands: Mutex<HashMap<String, WorkspaceKey>>,
    /// Ensures that [`Self::sweep`] runs once.
    pub(super) swept: Once,
    /// When and why the kernel last refused to mount an overlay.
    overlay_refusal: Mutex<Option<(Instant, String)>>,
    /// The task that waits until the layers of the last sandbox have expired.
    next_expiry: Mutex<Option<JoinHandle<()>>>,
}

// The compiler would derive these two traits by itself, but only close to its recursion limit.
// Crates that keep a `Host` or a `Session` in their own types would pass that limit.
#[allow(unsafe_code, reason = "see above")]
// SAFETY: `check_fields` compiles only if each field is `Send` and `Sync`.
unsafe impl Send for Sandboxes {}
#[allow(unsafe_code, reason = "see above")]
// SAFETY: as for `Send`.
unsafe impl Sync for Sandboxes {}

#[expect(dead_code, reason = "it only has to compile")]
fn check_fields(sandboxes: &Sandboxes) -> impl Send + Sync {
    let Sandboxes {
        live,
        copies,
        saved,
        began,
        slots,
        open_commands,
        swept,
        overlay_refusal,
        next_expiry,
    } = sandboxes;
    fn owned<T: Send + Sync>(field: &T) -> &T {
        field
    }
    (
        owned(live),
        owned(copies),
        owned(saved),
        owned(began),
        owned(slots),
        owned(open_commands),
        owned(swept),
        owned(overlay_refusal),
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
    pub fn new(live: Arc<LiveContext>, saved: Option<Arc<dyn SavedWorkspaces>>) -> Arc<Self> {
        Arc::new(Self {
            copies: Copies::new(&live),
            live,
            saved,
            began: Timestamp::now(),
            slots: Mutex::default(),
            open_commands: Mutex::default(),
            swept: Once::new(),
            overlay_refusal: Mutex::default(),
            next_expiry: Mutex::default(),
        })
    }

    pub fn home(&self) -> &Home {
        &self.live.home
    }

    /// Returns a workspace's slot. Creating one also drops the slots that are empty and unused.
    pub(super) fn slot(&self, key: WorkspaceKey) -> Slot {
        let mut slots = self.slots.lock();
        if !slots.contains_key(&key) {
            slots.retain(|_, it| {
                Arc::strong_count(it) > 1 || !it.try_lock().is_ok_and(|all| all.is_empty())
            });
        }
        slots.entry(key).or_default().clone()
    }

    /// Returns the slot of one workspace, or the slots of all.
    pub(super) fn slots(&self, workspace: Option<&Workspace>) -> Vec<Slot> {
        let slots = self.slots.lock();
        match workspace {
            Some(workspace) => Vec::from_iter(slots.get(&key_of(workspace)).cloned()),
            None => slots.values().cloned().collect(),
        }
    }

    /// Returns why no overlay can be mounted, if the kernel has refused one recently.
    pub(super) fn overlay_refusal(&self) -> Option<String> {
        self.overlay_refusal
            .lock()
            .clone()
            .filter(|it| it.0.elapsed() < REFUSAL_LIFETIME)
            .map(|it| it.1)
    }

    pub(super) fn remember_overlay_refusal(&self, why: &str) {
        *self.overlay_refusal.lock() = Some((Instant::now(), why.into()));
    }

    /// Removes the layers that no sandbox uses, and the tool state of all workspaces but `kept`.
    pub async fn collect_garbage(self: &Arc<Self>, kept: Vec<u64>) -> Result<()> {
        let mut wanted = Vec::from_iter(kept.into_iter().map(|id| format!("of-{id}")));
        for slot in self.slots(None) {
            let all = slot.lock().await;
            let unconfined = all.iter().filter(|it| it.record.ready.init.is_err());
            wanted.extend(unconfined.map(|it| self.tool_key(&it.workspace, it.workspace.id())));
        }
        wanted.extend(ExecFolder::all(self.home()).iter().map(ExecFolder::id));
        let sandboxes = self.clone();
        blocking(move || {
            sandboxes.live.layers.drop_unused();
            ToolState::new(sandboxes.home().tools()).sweep(&wanted.into_iter().collect());
            Ok(())
        })
        .await
    }

    /// Removes the cached layers, for a process that is about to end. If a sandbox is in use, they
    /// stay for the next process to sweep. Blocks.
    pub fn close(&self) {
        let slots = self.slots.lock();
        let idle = slots.values().map(|slot| slot.try_lock().ok().filter(|it| it.is_empty()));
        if let Some(_held) = idle.collect::<Option<Vec<_>>>() {
            self.live.layers.remove();
        }
    }
}
