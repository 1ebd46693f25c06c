//! Requests that make and remove copy directories.

use sandfs_core::{Progress, Result};

use crate::{api::*, host::Session, mount::live::copies::UnmountMode};

impl Handles<MountCopy> for Session {
    async fn handle(&mut self, request: MountCopy) -> Result<Vec<String>> {
        let MountCopy { name, dir, mut options, meter } = request;
        let reference = WorkspaceRef::parse(&name);
        let workspace = match &self.host.saved {
            Some(saved) => saved.mountable(&reference).await?.with_actor(self.actor.clone()),
            None => self.workspace(&name).await?,
        };
        options.read_only |= reference.is_snapshot();
        let _in_use = self.host.lock_for_use(&workspace).await;
        let progress = Progress::default();
        let copies = &self.host.sandboxes.copies;
        let mount = copies.mount(&workspace, dir.into(), options, progress.clone());
        self.host.with_progress(meter, &progress, mount).await
    }
}

impl Handles<UnmountCopy> for Session {
    async fn handle(&mut self, request: UnmountCopy) -> Result<Vec<String>> {
        let how = match (request.force, request.even_if_busy) {
            (true, _) => UnmountMode::Forced,
            (false, true) => UnmountMode::EvenIfBusy,
            (false, false) => UnmountMode::IfUnused,
        };
        self.host.sandboxes.copies.unmount(request.dir.as_ref(), how).await
    }
}

impl Handles<CheckCopies> for Session {
    async fn handle(&mut self, _: CheckCopies) -> Result<()> {
        self.host.sandboxes.copies.drop_lost().await;
        Ok(())
    }
}
