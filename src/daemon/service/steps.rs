//! Saves the state from before a client's step, so that it can be taken back after a restart.
//!
//! The state is an anchor: a hidden fork whose tag is the step's id.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use sandfs_core::{Result, Timestamp, Workspace, WorkspaceInfo};

use super::{Service, runs::owner_of};
use crate::daemon::log_failure;

const PREFIX: &str = "step-";
/// How long the start of a step is kept for a client that the daemon has lost.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// The saved start of a step. Dropping it deletes that, unless the daemon is stopping.
pub(crate) struct StepStart {
    service: Arc<Service>,
    pub id: String,
    pub anchor: Workspace,
}

impl Drop for StepStart {
    fn drop(&mut self) {
        let store = &self.service.shelf.store;
        // Deleting the workspace deletes its anchors too.
        if !self.service.is_closing.load(Relaxed) && store.info_by_id(self.anchor.id()).is_ok() {
            log_failure(store.delete(self.anchor.id()));
        }
    }
}

/// The id of the step whose start a workspace of the store is, unless that is too old to keep.
pub(super) fn recent_step(info: &WorkspaceInfo) -> Option<&str> {
    let id = owner_of(&info.name).filter(|id| id.starts_with(PREFIX))?;
    let age = Timestamp::now().0.saturating_sub(info.created.0);
    (i128::from(age) < KEPT_FOR.as_nanos() as i128).then_some(id)
}

impl Service {
    pub async fn save_step_start(self: &Arc<Self>, workspace: &Workspace) -> Result<StepStart> {
        let id = format!("{PREFIX}{:016x}", fastrand::u64(..));
        let anchor = workspace.save_checkpoint(&id).await?;
        Ok(StepStart { service: self.clone(), id, anchor })
    }

    /// The start of the step with this id, if it is still saved.
    pub async fn find_step_start(self: &Arc<Self>, id: String) -> Result<Option<StepStart>> {
        if !id.starts_with(PREFIX) {
            return Ok(None);
        }
        let anchor = self.baselines(&id).await?.pop();
        Ok(anchor.map(|anchor| StepStart { service: self.clone(), id, anchor }))
    }
}
