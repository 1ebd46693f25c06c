//! Requests about earlier states, steps and the log.

use std::time::Duration;

use sandfs_core::{ErrorKind, Log, LogEntry, OpenStep, Restored, Result, Snapshot, Workspace};

use super::{Session, out_of_turn};
use crate::daemon::{request::*, service::StepStart};

/// A step that a client has begun, with the state from before it.
pub(super) struct Attempt {
    workspace: Workspace,
    before: Workspace,
    label: String,
    step: OpenStep,
    saved: Option<StepStart>,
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
        self.step = Some(Attempt { workspace, before, label, step, saved: None });
        Ok(())
    }

    pub(crate) async fn begin_saved_step(
        &mut self,
        BeginSavedStep { name, label }: BeginSavedStep,
    ) -> Result<Option<String>> {
        self.begin_step(BeginStep { name, label }).await?;
        let Some((service, attempt)) = self.service.as_ref().zip(self.step.as_mut()) else {
            return Ok(None);
        };
        match service.save_step_start(&attempt.workspace).await {
            Ok(start) => Ok(Some(attempt.saved.insert(start).id.clone())),
            // The step may be the one that makes room.
            Err(error) if error.kind() == ErrorKind::NoSpace => Ok(None),
            Err(error) => {
                self.step = None;
                Err(error)
            }
        }
    }

    pub(crate) async fn end_lost_step(&mut self, request: EndLostStep) -> Result<bool> {
        let EndLostStep { name, id, label, keeps } = request;
        let workspace = self.workspace(&name).await?;
        let Some(service) = &self.service else { return Ok(false) };
        let Some(start) = service.find_step_start(id).await? else { return Ok(false) };
        if keeps {
            workspace.flush_all().await?;
        } else {
            workspace
                .return_to_saved_checkpoint(&start.anchor, &format!("take back {label}"))
                .await?;
        }
        Ok(true)
    }

    pub(crate) async fn end_step(&mut self, EndStep { keeps }: EndStep) -> Result<()> {
        let Attempt { workspace, before, label, step, saved: _saved } =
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
