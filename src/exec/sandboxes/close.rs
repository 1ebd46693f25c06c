//! Ends a sandbox, and removes what it leaves behind.

use std::{sync::Arc, time::Duration};

use sandfs_core::{CheckoutResult, Result, Workspace, blocking};

use super::{POLL_INTERVAL, Sandboxes, Slot};
use crate::{
    exec::sandbox::{SANDBOX, Sandbox, TOOLS},
    platform::{cannot, exec_folder::ExecFolder, log_failure, remove_later},
};

/// The longest delay between two attempts at a sandbox's final import.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(600);

impl Sandboxes {
    /// Ends the sandbox at `position` of a locked slot. If its final import fails, that is retried
    /// in the background.
    pub(in crate::exec) async fn close_sandbox(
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
        let result = match sandbox.close(last, discards).await {
            Err(error) if sandbox.directory.is_some() => {
                if is_first_try {
                    self.retry_close(slot.clone(), sandbox.folder.id());
                }
                return Err(error);
            }
            result => result,
        };
        let Sandbox { folder, record, workspace, commands, .. } = all.remove(position);
        // A client that still waits needs its command's report.
        commands.into_iter().filter(|it| !it.has_client()).for_each(|it| remove_later(it.folder.0));
        if !record.is_ephemeral && !discards {
            let tools = self.tool_state(&workspace)?;
            let key = self.tool_key(&workspace, workspace.id());
            let sandbox_id = folder.id();
            let upper = folder.path(TOOLS);
            let kept = blocking(move || {
                tools.keep(&sandbox_id, &key, &upper).map_err(cannot("keep the tools' state"))
            });
            log_failure(kept.await);
        }
        self.clean_up(&workspace, folder).await;
        result
    }

    /// Starts a task that tries to end a sandbox, with growing delays, until it is gone.
    fn retry_close(self: &Arc<Self>, slot: Slot, id: String) {
        let sandboxes = self.clone();
        tokio::spawn(async move {
            let mut pause = POLL_INTERVAL;
            loop {
                pause = MAX_RETRY_DELAY.min(pause * 4);
                tokio::time::sleep(pause).await;
                let mut all = slot.lock().await;
                let Some(position) = all.iter().position(|it| it.folder.id() == id) else { return };
                let closed = sandboxes.close_sandbox(&slot, &mut all, position, None, false).await;
                log_failure(closed);
            }
        });
    }

    /// Removes a sandbox's folder, its list of tool state and its checkpoint, and schedules the
    /// expiry of its layers.
    pub(in crate::exec) async fn clean_up(&self, workspace: &Workspace, folder: ExecFolder) {
        let id = folder.id();
        let _ = std::fs::remove_file(folder.path(SANDBOX));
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
