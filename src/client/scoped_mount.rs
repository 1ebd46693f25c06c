//! NFS mounts that last no longer than the process that asked for them, however it ends.

use std::{
    fs,
    path::{Path, PathBuf},
};

use sandfs_core::Result;

use super::{Client, detach_all};
use crate::{
    api::{Export, ExportOptions, Share},
    mount::nfs::{
        MountPoint, MountTable, free_drive, guard_dir, locations, privileged::PrivilegedAction,
    },
    platform::{Home, cannot, program},
};

/// A mount that ends with [`Self::end`], or else with this process.
pub struct ScopedMount {
    /// The folder that it is mounted on.
    pub dir: PathBuf,
    /// The home, for a saved workspace.
    home: Option<Home>,
    /// Whether the mount was made for this value. One that was there before stays.
    is_own: bool,
    /// Whether the folder was made for it.
    is_temporary: bool,
}

/// Calls `mount` with the folder `dir`, or else with a new temporary one, which is removed again if
/// that fails. On Windows a free drive takes the place of the temporary folder. Also returns
/// whether a folder was made.
fn in_folder(
    dir: Option<&Path>,
    mount: impl FnOnce(&Path) -> Result<MountPoint>,
) -> Result<(MountPoint, bool)> {
    if cfg!(windows) {
        return Ok((mount(&dir.map_or_else(free_drive, Into::into))?, false));
    }
    let is_temporary = dir.is_none();
    let temporary = || tempfile::Builder::new().prefix("sandfs-").tempdir().map(|dir| dir.keep());
    let dir = dir
        .map_or_else(temporary, std::path::absolute)
        .map_err(cannot("make a folder to mount on"))?;
    let outcome = mount(&dir);
    if outcome.is_err() && is_temporary {
        let _ = fs::remove_dir(&dir);
    }
    Ok((outcome?, is_temporary))
}

impl ScopedMount {
    /// Mounts a saved workspace on `dir`, or on a temporary folder. It blocks.
    pub fn saved(
        home: &Home,
        name: &str,
        dir: Option<&Path>,
        offer: ExportOptions,
    ) -> Result<Self> {
        Self::saved_with(home, name, dir, offer, None)
    }

    /// Like [`Self::saved`]. `nocto` is as for [`PrepareMount`](crate::api::PrepareMount).
    pub(super) fn saved_with(
        home: &Home,
        name: &str,
        dir: Option<&Path>,
        offer: ExportOptions,
        nocto: Option<bool>,
    ) -> Result<Self> {
        let mut client = Client::open(home, &program())?;
        let (point, is_temporary) = in_folder(dir, |dir| {
            let point = MountPoint::check(home, Some(name), dir)?;
            let share =
                client.request(Export { name: Some(name.into()), offer, for_mount: true })?;
            point.attach_with(&mut client, &share, &program(), nocto)?;
            Ok(point)
        })?;
        let is_own = !point.is_mounted();
        Self { dir: point.dir, home: Some(home.clone()), is_own, is_temporary }.guarded(None)
    }

    /// Mounts a share that this process serves. A child process makes the system calls, since this
    /// one would wait for itself. It blocks.
    pub fn local(share: &Share, dir: Option<&Path>) -> Result<Self> {
        Self::local_with(share, dir, false)
    }

    pub(super) fn local_with(share: &Share, dir: Option<&Path>, nocto: bool) -> Result<Self> {
        let (point, is_temporary) =
            in_folder(dir, |dir| MountPoint::mount_own_share(share, dir, nocto))?;
        let mount = Self { dir: point.dir, home: None, is_own: true, is_temporary };
        mount.guarded(Some(share.address.port()))
    }

    /// Starts the process that unmounts when this one has ended. `port` is that of this process's
    /// own server.
    fn guarded(self, port: Option<u16>) -> Result<Self> {
        if !self.is_own {
            return Ok(self);
        }
        let needs_root = self.home.is_none() || !self.dir.is_symlink();
        match guard_dir(&self.dir, port, self.is_temporary, needs_root) {
            Ok(()) => Ok(self),
            Err(error) => self.end().and(Err(error)),
        }
    }

    /// Unmounts. Programs that still use the mount keep their open files. It blocks.
    pub fn end(self) -> Result<()> {
        let unmount = |force| match &self.home {
            None => PrivilegedAction::Unmount { force, dir: self.dir.clone() }
                .run_in_child(&program(), true),
            Some(home) => {
                let mut all = locations(home, &MountTable::read(home)?);
                all.retain(|location| location.dir == self.dir);
                detach_all(home, Some(&mut Client::open(home, &program())?), &all, force)
            }
        };
        if self.is_own {
            unmount(false).or_else(|_| unmount(true))?;
        }
        if self.is_temporary {
            let _ = fs::remove_dir(&self.dir);
        }
        Ok(())
    }
}
