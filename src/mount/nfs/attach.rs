//! Checks a folder and mounts a share on it.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use sandfs_core::{Error, ErrorKind, Result};

use super::{
    Located, MountTable, links,
    os::{GET_CLIENT, has_client},
    privileged::{PrivilegedAction, needs_sudo},
    programs::WITHOUT_MOUNT,
};
use crate::{
    api::Share,
    platform::{Home, cannot, program, quote_path},
};

/// A folder that was checked and can take a mount.
pub struct MountPoint {
    /// The folder's path, without symlinks.
    pub dir: PathBuf,
    /// Whether the share is mounted there already, or will appear there once it is exported.
    pub(super) is_mounted: bool,
}

fn no_client() -> Error {
    let message = format!("this kernel has no NFS client; {GET_CLIENT}. {WITHOUT_MOUNT}");
    Error::new(ErrorKind::Io, message)
}

/// Replaces the error of a failed mount if the system has no NFS client, which is then the
/// likeliest cause.
pub(super) fn explain_missing_client(outcome: Result<()>) -> Result<()> {
    outcome.map_err(|error| if has_client() { error } else { no_client() })
}

/// Returns the last drive letter that is not in use on Windows.
pub(crate) fn free_drive() -> PathBuf {
    let mut drives = ('D'..='Z').rev().map(|letter| PathBuf::from(format!("{letter}:\\")));
    drives.find(|drive| drive.try_exists().is_ok_and(|exists| !exists)).unwrap_or("Z:\\".into())
}

impl MountPoint {
    /// Returns whether the folder shows the share without a new mount.
    pub(crate) fn is_mounted(&self) -> bool {
        self.is_mounted
    }

    /// Creates the folder, unless it is a Windows drive.
    pub(super) fn create_dir(&self) -> Result<()> {
        let made = if cfg!(windows) { Ok(()) } else { fs::create_dir_all(&self.dir) };
        made.map_err(cannot(format!("make {}", quote_path(&self.dir))))
    }

    /// Checks that the workspace `name` can be mounted on `dir`. `None` stands for the share `/`.
    pub fn check(home: &Home, name: Option<&str>, dir: &Path) -> Result<Self> {
        let table = MountTable::read(home)?;
        // A symlink whose mount has gone, as after a reboot, is removed to free the path.
        let is_dead =
            |link: &links::Link| !table.folders(&link.name).iter().any(|m| m.dir == link.target);
        let resolved = Self::resolve_parent(&table, dir)?;
        let dead =
            links::all(home).into_iter().filter(|link| link.dir == resolved && is_dead(link));
        dead.into_iter().try_for_each(|link| link.remove())?;
        Self::check_folder(home, &table, name, dir)?.check_system(dir)
    }

    /// Fails if this system cannot mount on the folder.
    fn check_system(self, given: &Path) -> Result<Self> {
        if self.is_mounted {
            return Ok(self);
        }
        if cfg!(windows) && (self.dir.parent().is_some() || self.dir.exists()) {
            let message = format!(
                "cannot mount on {}: Windows mounts only on a drive letter that is free, \
                 such as {}",
                quote_path(given),
                free_drive().display()
            );
            return Err(Error::new(ErrorKind::Exists, message));
        }
        // Root tries anyway, because a container cannot see the modules that its host can load.
        if !crate::platform::system::is_root() && !has_client() {
            Err(no_client())
        } else {
            Ok(self)
        }
    }

    /// Fails if the folder cannot take a mount or a copy, because it has files or is part of a live
    /// directory.
    pub(super) fn check_folder(
        home: &Home,
        table: &MountTable,
        name: Option<&str>,
        dir: &Path,
    ) -> Result<Self> {
        if let Some((copy, _)) = super::copy_at(home, dir)? {
            let message = format!(
                "cannot mount on {}: {} is a copy of the workspace {}; unmount it, \
                 or choose a folder outside",
                quote_path(dir),
                quote_path(copy.dir()),
                copy.name
            );
            return Err(Error::new(ErrorKind::Exists, message));
        }
        Self::check_location(table, name, dir)
    }

    /// Like [`Self::check_folder`], but ignores copy directories.
    fn check_location(table: &MountTable, name: Option<&str>, dir: &Path) -> Result<Self> {
        let refuse = |why: String| {
            Err(Error::new(
                ErrorKind::Exists,
                format!("cannot mount on {}: {why}", quote_path(dir)),
            ))
        };
        match table.locate(dir)? {
            Located::Overview(dir) if name.is_none() => Ok(Self { dir, is_mounted: true }),
            Located::Overview(_) => refuse("all workspaces are mounted there".into()),
            Located::Inside { name: occupant, path, .. } if !path.is_root() => {
                refuse(format!("it lies in the workspace {occupant}; choose a folder outside"))
            }
            Located::Inside { name: occupant, .. } if Some(&*occupant) == name => {
                Ok(Self { dir: Self::resolve_parent(table, dir)?, is_mounted: true })
            }
            Located::Inside { name: occupant, .. } => refuse(format!(
                "that is the place of {occupant}; unmount it, or choose another folder"
            )),
            Located::Outside(real) => match fs::read_dir(&real).map(|mut all| all.next().is_none())
            {
                Ok(false) => {
                    refuse("the mount would hide its files; choose an empty folder".into())
                }
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => refuse(cause.to_string()),
                _ => Ok(Self { dir: real, is_mounted: false }),
            },
        }
    }

    /// Returns the absolute path of `dir` with every symlink resolved except the last component.
    pub(super) fn resolve_parent(table: &MountTable, dir: &Path) -> Result<PathBuf> {
        let dir = std::path::absolute(dir).map_err(cannot(format!("find {}", quote_path(dir))))?;
        let Some((parent, name)) = dir.parent().zip(dir.file_name()) else { return Ok(dir) };
        Ok(match table.locate(parent)? {
            Located::Outside(parent) | Located::Overview(parent) => parent.join(name),
            Located::Inside { .. } => dir,
        })
    }

    /// Mounts a share that this process serves on `dir`. A child process makes the system call.
    pub(crate) fn mount_own_share(share: &Share, dir: &Path, nocto: bool) -> Result<Self> {
        let table = MountTable::from_rows(&super::os::rows()?, &[share.address]);
        let point = Self::check_location(&table, None, dir)?.check_system(dir)?;
        point.create_dir()?;
        explain_missing_client(
            share.privileged(point.dir.clone(), nocto).run_in_child(&program(), true),
        )?;
        Ok(point)
    }

    /// Creates the folder and mounts `share` on it. Sets `has_used_ticket` if that used the share's
    /// ticket. `program` is the `sandfs` command, for sudo.
    pub(crate) fn mount_share(
        &self,
        home: &Home,
        share: &Share,
        nocto: bool,
        program: &Path,
        has_used_ticket: &mut bool,
    ) -> Result<()> {
        let dir = self.dir.clone();
        let table = MountTable::read(home)?;
        let missing: Vec<&Path> = self.dir.ancestors().take_while(|dir| !dir.exists()).collect();
        self.create_dir()?;
        // Locks and caches are not shared between mounts. A share that is mounted already therefore
        // gets a bind mount or a symlink, and no second NFS mount.
        let outcome = match (&share.name, table.overviews().next()) {
            (None, Some(all)) => {
                PrivilegedAction::Bind { from: all.dir.clone(), dir }.run_as_root(program)
            }
            (Some(name), _) if let Some(own) = table.own_mount(name) => {
                PrivilegedAction::Bind { from: own.dir.clone(), dir }.run_as_root(program)
            }
            (Some(name), Some(all)) if !share.offer.options.ticket && !cfg!(windows) => {
                match cfg!(target_os = "linux") && !needs_sudo() {
                    true => PrivilegedAction::Bind { from: all.dir.join(name), dir }.run(),
                    false => links::make(home, name, &all.dir.join(name), &dir),
                }
            }
            _ => {
                let outcome = share.privileged(dir, nocto).run_as_root(program);
                *has_used_ticket = outcome.is_ok();
                explain_missing_client(outcome)
            }
        };
        if outcome.is_err() {
            for dir in missing {
                let _ = fs::remove_dir(dir);
            }
        }
        outcome
    }
}
