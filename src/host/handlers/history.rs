//! Requests about snapshots, undo and the audit log.

use std::time::Duration;

use sandfs_core::{Changes, Log, LogEntry, Restored, Result, Snapshot};

use crate::{
    api::*,
    host::{Session, session::not_open},
};

impl Handles<TakeSnapshot> for Session {
    async fn handle(&mut self, TakeSnapshot { name, label }: TakeSnapshot) -> Result<Snapshot> {
        self.workspace(&name).await?.snapshot(label.as_deref()).await
    }
}

impl Handles<DropSnapshot> for Session {
    async fn handle(&mut self, DropSnapshot { name, label }: DropSnapshot) -> Result<()> {
        self.workspace(&name).await?.delete_snapshot(&label).await
    }
}

impl Handles<Snapshots> for Session {
    async fn handle(&mut self, Snapshots { name }: Snapshots) -> Result<Vec<Snapshot>> {
        self.workspace(&name).await?.snapshots()
    }
}

impl Handles<Restore> for Session {
    async fn handle(&mut self, Restore { name, label }: Restore) -> Result<Restored> {
        self.workspace(&name).await?.restore(&label).await
    }
}

impl Handles<RestorePaths> for Session {
    async fn handle(&mut self, request: RestorePaths) -> Result<Changes> {
        let RestorePaths { name, label, paths, scope } = request;
        let workspace = self.workspace(&name).await?;
        workspace.restore_paths(&label, &workspace.unaliased(paths).await?, scope).await
    }
}

impl Handles<Revert> for Session {
    async fn handle(&mut self, Revert { name, paths, scope }: Revert) -> Result<Changes> {
        let workspace = self.workspace(&name).await?;
        workspace.revert(&workspace.unaliased(paths).await?, scope).await
    }
}

impl Handles<Undo> for Session {
    async fn handle(&mut self, Undo { name, count }: Undo) -> Result<Restored> {
        self.workspace(&name).await?.undo(count).await
    }
}

impl Handles<ReadLog> for Session {
    async fn handle(&mut self, ReadLog { name, query, follows }: ReadLog) -> Result<Log> {
        let workspace = self.workspace(&name).await?;
        if !follows {
            return workspace.log(query).await;
        }
        let (log, feed) = workspace.follow_log(query).await?;
        self.open.feed = Some(feed);
        Ok(log)
    }
}

impl Handles<Watch> for Session {
    async fn handle(&mut self, Watch { name }: Watch) -> Result<()> {
        self.open.feed = Some(self.workspace(&name).await?.watch()?);
        Ok(())
    }
}

impl Handles<NextLogEntries> for Session {
    async fn handle(&mut self, request: NextLogEntries) -> Result<Vec<LogEntry>> {
        let time_limit = request.patience.unwrap_or(Duration::MAX);
        let gives_up = tokio::time::timeout(time_limit, self.client_gone());
        let feed = self.open.feed.as_mut().ok_or_else(|| not_open("feed"))?;
        tokio::select! {
            biased;
            entries = feed.next() => entries,
            _ = gives_up => Ok(Vec::new()),
        }
    }
}
