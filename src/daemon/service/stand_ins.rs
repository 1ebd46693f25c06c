//! A snapshot is exported through a read-only fork of it.

use sandfs_core::{ErrorKind, Globs, Result};

use super::Service;
use crate::daemon::run::is_anchor;

impl Service {
    pub(super) async fn provide_stand_in(&self, name: &str) -> Result<()> {
        let Some((owner, label)) = name.split_once('@').filter(|_| self.info(name).is_err()) else {
            return Ok(());
        };
        match self.workspace(owner).await?.fork_snapshot(label).await {
            Err(error) if error.kind() != ErrorKind::Exists => Err(error),
            _ => Ok(()),
        }
    }

    /// Gives the exported snapshots of `owner` its new policy.
    pub async fn share_policy(&self, owner: &str, globs: &Globs) -> Result<()> {
        let mut all = self.shelf.store.list();
        all.retain(|info| info.name.split_once('@').is_some_and(|it| it.0 == owner));
        // A baseline must keep the policy by which its directory was written.
        all.retain(|info| !is_anchor(&info.name) || self.server.options(info.id).is_some());
        for info in all {
            sandfs_nfs::Backend::open(&*self.shelf, info.id)
                .await?
                .set_policy(globs.clone())
                .await?;
        }
        Ok(())
    }

    /// Ends the shares of the snapshots whose names are wanted. Returns whether there were any.
    pub async fn drop_stand_ins(&self, is_wanted: impl Fn(&str) -> bool) -> Result<bool> {
        let mut all = self.shelf.store.list();
        all.retain(|info| info.name.contains('@') && is_wanted(&info.name));
        for info in &all {
            let delete = || self.shelf.store.delete(info.id);
            if self.server.options(info.id).is_some() {
                self.end_share(info.id, delete).await?
            } else {
                delete()?
            }
        }
        Ok(!all.is_empty())
    }
}
