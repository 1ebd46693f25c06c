//! Requests that make and remove copy directories.

use sandfs_core::{Progress, Result};

use super::Session;
use crate::daemon::{live::copies::Unmount, request::*};

impl Session {
    pub(crate) async fn mount_copy(
        &mut self,
        MountCopy { name, dir, options, meter }: MountCopy,
    ) -> Result<Vec<String>> {
        let workspace = match &self.service {
            Some(service) => service.mountable(&name).await?.with_actor(self.actor.clone()),
            None => self.workspace(&name).await?,
        };
        let options = CopyOptions { read_only: options.read_only || name.contains('@'), ..options };
        let _kept = self.launcher().keep(&workspace).await;
        let progress = Progress::default();
        self.metered(
            meter,
            &progress,
            self.runs.copies.mount(&workspace, dir.into(), options, progress.clone()),
        )
        .await
    }

    pub(crate) async fn unmount_copy(
        &mut self,
        UnmountCopy { dir, force, even_if_busy }: UnmountCopy,
    ) -> Result<Vec<String>> {
        let how = match (force, even_if_busy) {
            (true, _) => Unmount::Forced,
            (false, true) => Unmount::EvenIfBusy,
            (false, false) => Unmount::IfUnused,
        };
        self.runs.copies.unmount(dir.as_ref(), how).await
    }

    pub(crate) async fn check_copies(&mut self, _: CheckCopies) -> Result<()> {
        self.runs.copies.drop_lost().await;
        Ok(())
    }
}
