//! What each step did.

use serde::{Deserialize, Serialize};

use crate::{
    Change, Result, Scope, Snapshot, Workspace,
    review::{Filter, Selection},
};

/// A step, or a named snapshot.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogEntry {
    /// The state before the step.
    pub snapshot: Snapshot,
    /// What the step changed, with nothing left out. Empty for a named snapshot.
    pub changes: Vec<Change>,
}

impl Workspace {
    /// The latest `limit` steps and named snapshots, newest first.
    pub async fn log(&self, limit: usize) -> Result<Vec<LogEntry>> {
        self.check_current()?;
        self.flush_all().await?;
        let (_guard, present) = self.guarded_state()?;
        let all = &present.tree.history.snapshots;
        let (mut entries, mut open) = (Vec::<LogEntry>::new(), None);
        // Oldest first, so that each state is replayed from the one before.
        for taken in all.values().skip(all.len().saturating_sub(limit)).map(Some).chain([None]) {
            let is_boundary = taken.is_none_or(|taken| taken.about.name.is_none());
            if is_boundary {
                let state = match taken {
                    Some(taken) => self.recall(&taken.moment).await?,
                    None => present.clone(),
                };
                if let Some((index, before)) = open.replace((entries.len(), state.clone())) {
                    let (views, filter) = ([before.live(), state.live()], Filter::default());
                    let found = Selection::new(views, &filter, Scope::Everything).await;
                    // A source that has gone must not hide the rest of the log.
                    entries[index].changes =
                        found.map(|it| it.changes().changes).unwrap_or_default();
                }
            }
            entries.extend(
                taken.map(|it| LogEntry { snapshot: it.about.clone(), changes: Vec::new() }),
            );
        }
        entries.reverse();
        Ok(entries)
    }
}
