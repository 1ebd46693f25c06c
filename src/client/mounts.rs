//! Mounts and unmounts saved workspaces, and keeps their daemon informed.
//!
//! All of it blocks, and may run sudo.

use std::path::Path;

use sandfs_core::{Error, ErrorKind, Result};

use super::Client;
use crate::{
    api::{Delete, MountsChanged, PrepareMount, Revoke, Share, Unexport, WorkspaceRef},
    mount::nfs::{MountLocation, MountPoint, MountTable, detach, locations, mount_namespace},
    platform::{Home, program},
};

impl MountPoint {
    /// Makes the folder and mounts `share` on it. `program` is the `sandfs` command, for sudo.
    pub fn attach(&self, client: &mut Client, share: &Share, program: &Path) -> Result<()> {
        self.attach_with(client, share, program, None)
    }

    /// Like [`Self::attach`]. `nocto` is as for [`PrepareMount`].
    pub(crate) fn attach_with(
        &self,
        client: &mut Client,
        share: &Share,
        program: &Path,
        nocto: Option<bool>,
    ) -> Result<()> {
        let mut has_used_ticket = false;
        let outcome = if self.is_mounted() {
            Ok(())
        } else {
            let prepare =
                PrepareMount { name: share.name.clone(), nocto, namespace: mount_namespace() };
            client.request(prepare).and_then(|nocto| {
                self.mount_share(client.home(), share, nocto, program, &mut has_used_ticket)
            })
        };
        if !has_used_ticket && let Some(ticket) = share.ticket.clone() {
            let was_used = client.request(Revoke { name: share.name.clone(), ticket })?;
            if was_used && let Err(error) = &outcome {
                let why = "its ticket had been used, so all that it let in was shut out; try again";
                return Err(Error::new(ErrorKind::Denied, format!("{error}: {why}")));
            }
        }
        outcome?;
        client.request(MountsChanged { names: Vec::new() })
    }
}

/// Unmounts `locations`, the last one first. With a `client`, it returns once the store is durable.
/// With `force`, programs that still use a mount do not prevent that.
pub fn detach_all(
    home: &Home,
    client: Option<&mut Client>,
    locations: &[MountLocation],
    force: bool,
) -> Result<()> {
    let outcome = locations.iter().rev().try_for_each(|one| detach(home, one, force, &program()));
    if !locations.is_empty()
        && let Some(client) = client
    {
        // The daemon frees the removed files of each workspace that is named. After a forced
        // unmount, programs may still have those open.
        let names = locations.iter().filter_map(|location| location.name.clone());
        let names = if force { Vec::new() } else { names.collect() };
        client.request(MountsChanged { names })?;
    }
    outcome
}

/// Unmounts a workspace wherever it is mounted. With `with_snapshots`, it unmounts its snapshots
/// too.
pub fn detach_workspace(client: &mut Client, name: &str, with_snapshots: bool) -> Result<()> {
    let home = client.home().clone();
    let mut all = locations(&home, &MountTable::read(&home)?);
    let is_chosen = |other: &str| {
        other == name || (with_snapshots && WorkspaceRef::parse(other).name() == name)
    };
    all.retain(|location| location.name.as_deref().is_some_and(is_chosen));
    detach_all(&home, Some(client), &all, false)
}

/// Unmounts a workspace, and ends its share.
pub fn unexport_workspace(client: &mut Client, name: &str) -> Result<()> {
    detach_workspace(client, name, false)?;
    client.request(Unexport { name: name.into() })
}

/// Unmounts a workspace or a snapshot, and deletes it. To keep the mounts of a workspace that
/// cannot be deleted, send [`CheckUnchanged`](crate::api::CheckUnchanged) first.
pub fn delete_workspace(client: &mut Client, name: &str, force: bool) -> Result<()> {
    if sandfs_sources::RemoteRef::is_remote(name) {
        return client.request(Delete { name: name.into(), force });
    }
    detach_workspace(client, name, true)?;
    client.request(Delete { name: name.into(), force })?;
    // An export may have made this folder for its mount command. It goes only if it is empty.
    let _ = std::fs::remove_dir(client.home().mount_dir(name));
    Ok(())
}
