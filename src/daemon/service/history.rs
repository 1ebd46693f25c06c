//! Requests about earlier states. A snapshot is exported through a read-only fork of it.

use sandfs_core::{ErrorKind, LogEntry, Result, Snapshot};

use super::Service;
use crate::daemon::request::*;

impl Service {
    pub async fn snapshot(&self, TakeSnapshot { name, label }: TakeSnapshot) -> Result<Snapshot> {
        self.workspace(&name).await?.snapshot(label.as_deref()).await
    }

    pub async fn snapshots(&self, Snapshots { name }: Snapshots) -> Result<Vec<Snapshot>> {
        self.workspace(&name).await?.snapshots()
    }

    pub async fn restore(&self, Restore { name, label }: Restore) -> Result<Snapshot> {
        self.workspace(&name).await?.restore(&label).await
    }

    pub async fn undo(&self, Undo { name, count }: Undo) -> Result<Snapshot> {
        self.workspace(&name).await?.undo(count).await
    }

    pub async fn log(&self, Log { name, limit }: Log) -> Result<Vec<LogEntry>> {
        self.workspace(&name).await?.log(limit).await
    }

    pub(super) async fn provide_stand_in(&self, name: &str) -> Result<()> {
        let Some((owner, label)) = name.split_once('@').filter(|_| self.info(name).is_err()) else {
            return Ok(());
        };
        match self.workspace(owner).await?.stand_in(label).await {
            Err(error) if error.kind() != ErrorKind::Exists => Err(error),
            _ => Ok(()),
        }
    }

    /// Ends the shares of the snapshots whose names are wanted. Returns whether there were any.
    pub(super) async fn drop_stand_ins(&self, is_wanted: impl Fn(&str) -> bool) -> Result<bool> {
        let mut all = self.shelf.store.list();
        all.retain(|info| info.name.contains('@') && is_wanted(&info.name));
        for info in &all {
            self.end_share(info.id, || self.shelf.store.delete(info.id)).await?;
        }
        Ok(!all.is_empty())
    }
}
