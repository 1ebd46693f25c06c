//! Requests about earlier states, steps and the log.

use std::time::Duration;

use sandfs_core::{
    Error, ErrorKind, Log, LogEntry, OpenStep, Restored, Result, Snapshot, Workspace,
};

use super::Session;
use crate::daemon::request::*;

/// A step that a client has begun, with the state from before it.
pub(super) struct Attempt {
    workspace: Workspace,
    before: Workspace,
    label: String,
    step: OpenStep,
}

fn out_of_turn(what: &str) -> Error {
    Error::new(ErrorKind::Invalid, format!("this connection has no {what}"))
}

impl Session {
    pub(crate) async fn snapshot(
        &mut self,
        TakeSnapshot { name, label }: TakeSnapshot,
    ) -> Result<Snapshot> {
        self.workspace(&name).await?.snapshot(label.as_deref()).await
    }

    pub(crate) async fn snapshots(
        &mut self,
        Snapshots { name }: Snapshots,
    ) -> Result<Vec<Snapshot>> {
        self.workspace(&name).await?.snapshots()
    }

    pub(crate) async fn restore(&mut self, Restore { name, label }: Restore) -> Result<Restored> {
        self.workspace(&name).await?.restore(&label).await
    }

    pub(crate) async fn undo(&mut self, Undo { name, count }: Undo) -> Result<Restored> {
        self.workspace(&name).await?.undo(count).await
    }

    pub(crate) async fn begin_step(&mut self, BeginStep { name, label }: BeginStep) -> Result<()> {
        let workspace = self.workspace(&name).await?;
        let (before, step) = (workspace.checkpoint().await?, workspace.step(&label));
        self.step = Some(Attempt { workspace, before, label, step });
        Ok(())
    }

    pub(crate) async fn end_step(&mut self, EndStep { keeps }: EndStep) -> Result<()> {
        let Attempt { workspace, before, label, step } =
            self.step.take().ok_or_else(|| out_of_turn("step"))?;
        let flushed = workspace.flush_all().await;
        drop(step);
        match keeps {
            true => flushed,
            false => workspace.return_to(&before, &format!("take back {label}")).await,
        }
    }

    pub(crate) async fn log(&mut self, ReadLog { name, query, follows }: ReadLog) -> Result<Log> {
        let workspace = self.workspace(&name).await?;
        if !follows {
            return workspace.log(query).await;
        }
        let (log, feed) = workspace.follow_log(query).await?;
        self.feed = Some(feed);
        Ok(log)
    }

    pub(crate) async fn watch(&mut self, Watch { name }: Watch) -> Result<()> {
        self.feed = Some(self.workspace(&name).await?.watch()?);
        Ok(())
    }

    pub(crate) async fn next(&mut self, Next { patience }: Next) -> Result<Vec<LogEntry>> {
        let abandoned = self.abandoned();
        tokio::select! {
            biased;
            entries = self.feed.as_mut().ok_or_else(|| out_of_turn("feed"))?.next() => entries,
            _ = tokio::time::timeout(patience.unwrap_or(Duration::MAX), abandoned) => Ok(Vec::new()),
        }
    }

    pub(crate) async fn drop_snapshot(
        &mut self,
        DropSnapshot { name, label }: DropSnapshot,
    ) -> Result<()> {
        self.workspace(&name).await?.delete_snapshot(&label).await
    }

    pub(crate) async fn flush(&mut self, Flush { name }: Flush) -> Result<()> {
        let workspace = self.workspace(&name).await?;
        workspace.flush_all().await?;
        workspace.sync().await
    }
}
