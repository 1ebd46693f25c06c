//! Requests about the caches of NFS mounts.

use sandfs_core::{Mapping, Result, TouchedPaths, Workspace};
use sandfs_sources::{FolderSource, WorkTreeSource};

use crate::{
    api::*,
    host::Session,
    mount::nfs::{MountWatch, mount_namespace},
};

/// Returns whether a mount of the workspace has `nocto` by default. The ignored files of a frozen
/// work tree still follow their folder, which must therefore give file events.
fn suits_nocto(workspace: &Workspace, mounts: &MountWatch) -> Result<bool> {
    let specs = workspace.mappings()?.into_iter().filter_map(|mapping| mapping.spec);
    let mut folders = specs.filter_map(|spec| FolderSource::path_in(&spec));
    Ok(workspace.has_only_frozen_sources()? && folders.all(|folder| mounts.has_events(&folder)))
}

impl Handles<PrepareMount> for Session {
    async fn handle(
        &mut self,
        PrepareMount { name, nocto, namespace }: PrepareMount,
    ) -> Result<bool> {
        // Only a mount that this process sees can be told of changes.
        if namespace.is_none() || namespace != mount_namespace() {
            return Ok(false);
        }
        let Some(name) = name else { return Ok(nocto == Some(true)) };
        let workspace = self.workspace(&name).await?;
        // Nothing watches the following files while the workspace has no mount.
        workspace.forget_monitor_tokens();
        // Any other source would be listed by this, earlier than a program asks for it.
        let is_listed = |it: &Mapping| it.spec.as_ref().is_some_and(WorkTreeSource::is_frozen);
        for mapping in workspace.mappings()?.into_iter().filter(is_listed) {
            if let Err(error) =
                workspace.set_git_index_inodes(&mapping.at, FolderSource::version_of).await
            {
                tracing::debug!("the first git status in a mount will read all files: {error}");
            }
        }
        nocto.map_or_else(|| suits_nocto(&workspace, self.host.shares.watch()), Ok)
    }
}

impl Handles<ListTouched> for Session {
    async fn handle(
        &mut self,
        ListTouched { name, token, top }: ListTouched,
    ) -> Result<TouchedPaths> {
        let saved = self.host.saved()?;
        let workspace = self.host.shares.open(saved.info(&name)?.id).await?;
        workspace.touched_since(token, &top).await
    }
}
