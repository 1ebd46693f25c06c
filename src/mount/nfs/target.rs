//! Decides how a workspace is shown at a folder: as an NFS mount if possible, and otherwise as a
//! copy.

use std::path::{Component, Path, PathBuf};

use sandfs_core::{Error, ErrorKind, Result};

use super::{
    MountPoint, MountTable, os::has_client, privileged::needs_sudo, programs::find_program,
};
use crate::{
    mount::copy_records::{self, CopyRecord},
    platform::{Home, quote_path, system},
};

/// A kind of live directory that can be put at any path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum MountVia {
    /// A mount by the kernel's NFS client, which copies nothing
    Nfs,
    /// Real files that are kept in step both ways, which needs no root
    Copy,
}

impl MountVia {
    /// Returns the word that users type for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nfs => "nfs",
            Self::Copy => "copy",
        }
    }

    /// Returns the note that tells a user why `dir` is a copy, although none was asked for.
    pub fn fallback_note(dir: &Path, why: &str) -> String {
        format!("{} is a copy that sandfs keeps in step, because {why}", quote_path(dir))
    }
}

/// Returns whether `dir` is a Windows drive, which only a mount can provide.
pub fn is_drive(dir: &Path) -> bool {
    dir.parent().is_none() && matches!(dir.components().next(), Some(Component::Prefix(_)))
}

/// Returns why no NFS mount can be made on `dir`, if that is known without trying. Root tries
/// anyway, because a container cannot see the modules that its host can load.
pub fn nfs_obstacle(dir: &Path) -> Option<&'static str> {
    if cfg!(windows) && dir.parent().is_some() {
        Some("Windows mounts only on a drive letter")
    } else if !system::is_root() && !has_client() {
        Some("this system has no NFS client")
    } else if needs_sudo() && find_program("sudo").is_none() {
        Some("mounting needs root, and sudo is not installed")
    } else {
        None
    }
}

/// Returns a reason if the `error` of a failed mount shows that this machine or this user cannot
/// mount at all.
pub fn nfs_failure(error: &Error) -> Option<&'static str> {
    match error.kind() {
        ErrorKind::Exists => None,
        _ if !has_client() => Some("this system has no NFS client"),
        ErrorKind::Denied => Some("the right to mount was refused"),
        _ => None,
    }
}

/// Checks that `dir` can take a copy of the workspace `name`, and returns its path without
/// symlinks.
pub fn copy_target(home: &Home, name: Option<&str>, dir: &Path) -> Result<PathBuf> {
    let is_own = |record: &CopyRecord| Some(&*record.name) == name;
    match copy_at(home, dir)? {
        Some((record, real)) if real == record.dir() && is_own(&record) => Ok(real),
        _ => {
            let point = MountPoint::check_folder(home, &MountTable::read(home)?, None, dir)?;
            let refusal =
                format!("cannot mount on {}: all workspaces are mounted there", quote_path(dir));
            if point.is_mounted {
                Err(Error::new(ErrorKind::Exists, refusal))
            } else {
                Ok(point.dir)
            }
        }
    }
}

/// Returns the copy directory that is or contains `path`, together with `path` without symlinks.
pub(crate) fn copy_at(home: &Home, path: &Path) -> Result<Option<(CopyRecord, PathBuf)>> {
    let records = copy_records::read_all(home);
    if records.is_empty() {
        return Ok(None);
    }
    let super::Located::Outside(real) = MountTable::read(home)?.locate(path)? else {
        return Ok(None);
    };
    Ok(records
        .into_iter()
        .find(|it| real.starts_with(it.dir()) && it.is_intact())
        .map(|it| (it, real)))
}
