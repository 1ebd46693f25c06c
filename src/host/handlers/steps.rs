//! Requests that make a client's changes one step, which it can keep or take back.
//!
//! The state from before a step can be saved as a checkpoint, whose owner is the step's id. The
//! client can then take the step back even if the daemon has restarted meanwhile.

use std::{sync::Arc, time::Duration};

use sandfs_core::{ErrorKind, OpenStep, Result, Timestamp, Workspace, WorkspaceInfo};

use crate::{
    api::*,
    host::{Session, saved::SavedStore, session::not_open},
    mount::live::SavedBaselines,
    platform::log_failure,
};

/// The start of every step's id.
const PREFIX: &str = "step-";
/// How long the checkpoint of a step is kept for a client that lost its daemon.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// A step that a client has begun.
pub(in crate::host) struct ClientStep {
    workspace: Workspace,
    before: Workspace,
    label: String,
    step: OpenStep,
    saved_start: Option<SavedStart>,
}

/// The saved checkpoint of a step. Dropping it deletes the checkpoint, unless the daemon is
/// stopping.
struct SavedStart {
    saved: Arc<SavedStore>,
    checkpoint: Workspace,
}

impl Drop for SavedStart {
    fn drop(&mut self) {
        let store = &self.saved.store;
        let id = self.checkpoint.id();
        // If the workspace was deleted, its checkpoints went with it.
        if !self.saved.is_closing() && store.info_by_id(id).is_ok() {
            log_failure(store.delete(id));
        }
    }
}

/// Returns the ids of the steps whose checkpoints are still young enough to keep.
pub(in crate::host) fn recent_steps(saved: &SavedStore) -> Vec<String> {
    let recent_step = |info: WorkspaceInfo| {
        let id = WorkspaceRef::parse(&info.name).checkpoint_owner()?.to_owned();
        let age = Timestamp::now().0.saturating_sub(info.created.0);
        (id.starts_with(PREFIX) && i128::from(age) < KEPT_FOR.as_nanos() as i128).then_some(id)
    };
    saved.store.list().into_iter().filter_map(recent_step).collect()
}

fn undo_label(label: &str) -> String {
    format!("take back {label}")
}

impl Handles<BeginStep> for Session {
    async fn handle(&mut self, BeginStep { name, label }: BeginStep) -> Result<()> {
        let workspace = self.workspace(&name).await?;
        let before = workspace.checkpoint().await?;
        let step = workspace.step(&label);
        self.open.step = Some(ClientStep { workspace, before, label, step, saved_start: None });
        Ok(())
    }
}

impl Handles<BeginSavedStep> for Session {
    async fn handle(&mut self, request: BeginSavedStep) -> Result<Option<String>> {
        let BeginSavedStep { name, label } = request;
        self.handle(BeginStep { name, label }).await?;
        let Some(saved) = self.host.saved.clone() else { return Ok(None) };
        let Some(step) = &mut self.open.step else { return Ok(None) };
        let id = format!("{PREFIX}{:016x}", fastrand::u64(..));
        match step.workspace.save_checkpoint(&id).await {
            Ok(checkpoint) => {
                step.saved_start = Some(SavedStart { saved, checkpoint });
                Ok(Some(id))
            }
            // The step may be the one that frees space, so it must be able to begin.
            Err(error) if error.kind() == ErrorKind::NoSpace => Ok(None),
            Err(error) => {
                self.open.step = None;
                Err(error)
            }
        }
    }
}

impl Handles<EndStep> for Session {
    async fn handle(&mut self, EndStep { keeps }: EndStep) -> Result<()> {
        // The saved start stays until this function ends, in case the daemon dies before that.
        let ClientStep { workspace, before, label, step, saved_start: _saved_start } =
            self.open.step.take().ok_or_else(|| not_open("step"))?;
        let flushed = workspace.flush_all().await;
        drop(step);
        if keeps { flushed } else { workspace.return_to(&before, &undo_label(&label)).await }
    }
}

impl Handles<EndLostStep> for Session {
    async fn handle(&mut self, request: EndLostStep) -> Result<bool> {
        let EndLostStep { name, id, label, keeps } = request;
        let workspace = self.workspace(&name).await?;
        let Some(saved) = self.host.saved.clone() else { return Ok(false) };
        if !id.starts_with(PREFIX) {
            return Ok(false);
        }
        let Some(checkpoint) = saved.baselines(&id).await?.pop() else { return Ok(false) };
        let start = SavedStart { saved, checkpoint };
        if keeps {
            workspace.flush_all().await?;
        } else {
            workspace.return_to_saved_checkpoint(&start.checkpoint, &undo_label(&label)).await?;
        }
        Ok(true)
    }
}
