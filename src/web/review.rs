//! The state of one review: which workspaces it shows, and the way to their daemon.

use std::sync::Arc;

use parking_lot::Mutex;
use sandfs_core::{Error, ErrorKind, Result};

use super::landing::Landing;
use crate::{
    api::{List, Summary},
    client::Pool,
};

/// What the names of the workspaces that the page makes for itself begin with.
pub(super) const INTERNAL_PREFIX: &str = "review+";

/// Returns whether the page made this workspace for itself, so that it is no attempt.
pub(crate) fn is_internal(summary: &Summary) -> bool {
    summary.name.starts_with(INTERNAL_PREFIX)
}

/// Chooses the attempts among all workspaces. It is asked again and again, so new forks can appear.
pub(crate) type Choose = Box<dyn Fn(Vec<Summary>) -> Vec<Summary> + Send + Sync>;

/// One run of `sandfs review`. All its tabs share it.
pub(crate) struct Review {
    pub(super) pool: Arc<Pool>,
    choose: Choose,
    /// The attempts as last listed.
    attempts: Mutex<Vec<Summary>>,
    /// The draft, while there is one. It can be looked at while `landing` is locked.
    pub(super) draft: Mutex<Option<Summary>>,
    pub(super) landing: tokio::sync::Mutex<Landing>,
    /// Held while the comments of a workspace are read, changed and saved.
    pub(super) commenting: tokio::sync::Mutex<()>,
}

impl Review {
    pub fn new(pool: Arc<Pool>, choose: Choose) -> Arc<Self> {
        Arc::new(Self {
            pool,
            choose,
            attempts: Mutex::default(),
            draft: Mutex::default(),
            landing: Default::default(),
            commenting: Default::default(),
        })
    }

    /// Lists the attempts again.
    pub(super) async fn list_attempts(&self) -> Result<Vec<Summary>> {
        let attempts = (self.choose)(self.pool.request(List {}).await?);
        self.attempts.lock().clone_from(&attempts);
        Ok(attempts)
    }

    /// Returns the attempt or the draft that has this id. The page can reach no other workspace.
    pub(super) async fn workspace(&self, id: u64) -> Result<Summary> {
        let known = || {
            let draft = self.draft.lock().clone();
            self.attempts.lock().iter().chain(&draft).find(|it| it.id == id).cloned()
        };
        if known().is_none() {
            self.list_attempts().await?;
        }
        known().ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "that workspace is not in this review any more")
        })
    }

    /// Returns the name by which a request refers to the workspace with this id.
    pub(super) async fn name(&self, id: u64) -> Result<String> {
        Ok(self.workspace(id).await?.exact_name())
    }
}
