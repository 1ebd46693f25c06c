//! Mounting a share on a folder.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use sandfs_core::{Error, ErrorKind, Result};

use super::{
    Located, MountTable, links,
    os::{GET_CLIENT, has_client},
    root_step::{RootStep, needs_sudo},
    support::WITHOUT_MOUNT,
};
use crate::{
    api::Share,
    platform::{Home, cannot, program, shown},
};

/// A folder that was found fit to mount a share on.
pub struct MountPoint {
    /// Its path, without symlinks.
    pub dir: PathBuf,
    /// Whether the share is there already, or will be once it is exported.
    pub(super) is_done: bool,
}

fn no_client() -> Error {
    let message = format!("this kernel has no NFS client; {GET_CLIENT}. {WITHOUT_MOUNT}");
    Error::new(ErrorKind::Io, message)
}

/// Has a failure to mount name the likeliest cause.
pub(super) fn explained(outcome: Result<()>) -> Result<()> {
    outcome.map_err(|error| if has_client() { error } else { no_client() })
}

/// The last drive letter that is not in use, on Windows.
pub(crate) fn free_drive() -> PathBuf {
    let mut drives = ('D'..='Z').rev().map(|letter| PathBuf::from(format!("{letter}:\\")));
    drives.find(|drive| drive.try_exists().is_ok_and(|exists| !exists)).unwrap_or("Z:\\".into())
}

impl MountPoint {
    pub(crate) fn is_done(&self) -> bool {
        self.is_done
    }

    /// Makes the folder, unless it is a drive.
    pub(super) fn make(&self) -> Result<()> {
        let made = if cfg!(windows) { Ok(()) } else { fs::create_dir_all(&self.dir) };
        made.map_err(cannot(format!("make {}", shown(&self.dir))))
    }

    /// Checks that the workspace `name`, or with `None` the share `/`, can go on `dir`.
    pub fn check(home: &Home, name: Option<&str>, dir: &Path) -> Result<Self> {
        let table = MountTable::read(home)?;
        // A link whose mount has gone, as after a reboot, is in the way of nothing.
        let is_dead =
            |link: &links::Link| !table.folders(&link.name).iter().any(|m| m.dir == link.target);
        let spot = Self::spot(&table, dir)?;
        let dead = links::all(home).into_iter().filter(|link| link.dir == spot && is_dead(link));
        dead.into_iter().try_for_each(|link| link.remove())?;
        Self::check_folder(home, &table, name, dir)?.check_system(dir)
    }

    /// Fails if this system cannot mount on the folder.
    fn check_system(self, given: &Path) -> Result<Self> {
        if self.is_done {
            return Ok(self);
        }
        if cfg!(windows) && (self.dir.parent().is_some() || self.dir.exists()) {
            let message = format!(
                "cannot mount on {}: Windows mounts only on a drive letter that is free, such as {}",
                shown(given),
                free_drive().display()
            );
            return Err(Error::new(ErrorKind::Exists, message));
        }
        // Root tries anyway: a container cannot see the modules that its host can load.
        if !crate::platform::system::is_root() && !has_client() {
            Err(no_client())
        } else {
            Ok(self)
        }
    }

    /// Fails if the folder is taken, for a mount or a copy.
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
                shown(dir),
                shown(copy.dir()),
                copy.name
            );
            return Err(Error::new(ErrorKind::Exists, message));
        }
        Self::check_place(table, name, dir)
    }

    fn check_place(table: &MountTable, name: Option<&str>, dir: &Path) -> Result<Self> {
        let refuse = |why: String| {
            Err(Error::new(ErrorKind::Exists, format!("cannot mount on {}: {why}", shown(dir))))
        };
        match table.locate(dir)? {
            Located::Overview(dir) if name.is_none() => Ok(Self { dir, is_done: true }),
            Located::Overview(_) => refuse("all workspaces are mounted there".into()),
            Located::Inside { name: there, path, .. } if !path.is_root() => {
                refuse(format!("it lies in the workspace {there}; choose a folder outside"))
            }
            Located::Inside { name: there, .. } if Some(&*there) == name => {
                Ok(Self { dir: Self::spot(table, dir)?, is_done: true })
            }
            Located::Inside { name: there, .. } => refuse(format!(
                "that is the place of {there}; unmount it, or choose another folder"
            )),
            Located::Outside(real) => match fs::read_dir(&real).map(|mut all| all.next().is_none())
            {
                Ok(false) => {
                    refuse("the mount would hide its files; choose an empty folder".into())
                }
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => refuse(cause.to_string()),
                _ => Ok(Self { dir: real, is_done: false }),
            },
        }
    }

    /// The path of `dir` with every symlink resolved but its own.
    pub(super) fn spot(table: &MountTable, dir: &Path) -> Result<PathBuf> {
        let dir = std::path::absolute(dir).map_err(cannot(format!("find {}", shown(dir))))?;
        let Some((parent, name)) = dir.parent().zip(dir.file_name()) else { return Ok(dir) };
        Ok(match table.locate(parent)? {
            Located::Outside(parent) | Located::Overview(parent) => parent.join(name),
            Located::Inside { .. } => dir,
        })
    }

    /// Mounts a share that this process serves on `dir`, through a child process.
    pub(crate) fn mount_own_share(share: &Share, dir: &Path) -> Result<Self> {
        let table = MountTable::among(&super::os::rows()?, &[share.address]);
        let point = Self::check_place(&table, None, dir)?.check_system(dir)?;
        point.make()?;
        explained(share.root_step(point.dir.clone()).take_apart(&program(), true))?;
        Ok(point)
    }

    /// Makes the folder and mounts `share` on it. Sets `is_spent` if that used the share's ticket.
    pub(crate) fn place(
        &self,
        home: &Home,
        share: &Share,
        program: &Path,
        is_spent: &mut bool,
    ) -> Result<()> {
        let (dir, table) = (self.dir.clone(), MountTable::read(home)?);
        let missing: Vec<&Path> = self.dir.ancestors().take_while(|dir| !dir.exists()).collect();
        self.make()?;
        // Locks and caches do not span mounts, so a share that has one gets no second.
        let outcome = match (&share.name, table.overviews().next()) {
            (None, Some(all)) => RootStep::Bind { from: all.dir.clone(), dir }.take(program),
            (Some(name), _) if let Some(own) = table.own_mount(name) => {
                RootStep::Bind { from: own.dir.clone(), dir }.take(program)
            }
            (Some(name), Some(all)) if !share.offer.options.ticket && !cfg!(windows) => {
                match cfg!(target_os = "linux") && !needs_sudo() {
                    true => RootStep::Bind { from: all.dir.join(name), dir }.run(),
                    false => links::make(home, name, &all.dir.join(name), &dir),
                }
            }
            _ => {
                let outcome = share.root_step(dir).take(program);
                *is_spent = outcome.is_ok();
                explained(outcome)
            }
        };
        outcome.inspect_err(|_| missing.iter().for_each(|dir| _ = fs::remove_dir(dir)))
    }
}
