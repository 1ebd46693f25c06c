//! Takes over the copy directories of an earlier daemon.

use std::sync::Arc;

use sandfs_core::{Result, blocking};

use super::{Copies, remove_files};
use crate::{
    mount::{
        copy_records::{self, CopyRecord},
        live::{LiveDirectory, SavedBaselines},
    },
    platform::{quote_path, system},
};

impl Copies {
    /// Attaches the copies that an earlier daemon kept. Returns the ids that are in use.
    pub async fn resume(self: &Arc<Self>, saved: &dyn SavedBaselines) -> Vec<String> {
        let mut ids = Vec::new();
        for record in copy_records::read_all(self.home()).into_iter().filter(|it| !it.is_lost) {
            ids.push(record.id.clone());
            if let Err(error) = self.resume_one(saved, record.clone()).await {
                tracing::error!("cannot attach {}: {error}", quote_path(record.dir()));
            }
        }
        ids
    }

    async fn resume_one(
        self: &Arc<Self>,
        saved: &dyn SavedBaselines,
        mut record: CopyRecord,
    ) -> Result<()> {
        if record.identity.is_none() {
            // The copy was never finished, so no user was told that it exists.
            remove_files(&record);
            self.forget(&record);
            return Ok(());
        }
        let Some(workspace) = saved.find(record.workspace).await? else {
            self.forget(&record);
            return Ok(());
        };
        let live = self.live.clone();
        let config = self.config(&record, &workspace)?;
        let baselines = saved.baselines(&record.id).await?;
        // If the system has no boot id, any start of the daemon may follow a power cut.
        let has_rebooted = record.boot_id != system::boot_id() || record.boot_id.is_empty();
        let directory =
            blocking(move || LiveDirectory::recover(&live, config, baselines, has_rebooted))
                .await?;
        record.boot_id = system::boot_id();
        let this = self.clone();
        let handle = self.attach(record.clone(), &workspace, directory).await;
        tokio::spawn(async move {
            if has_rebooted
                && handle.sync(true).await.is_ok()
                && this.attached.lock().contains_key(record.dir())
            {
                let _ = record.save(this.home(), &workspace);
            }
        });
        Ok(())
    }
}
