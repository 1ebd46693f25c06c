//! Lists the locations at which workspaces are mounted, and unmounts them. Neither needs a daemon.

use std::path::{Path, PathBuf};

use sandfs_core::{Error, ErrorKind, Result};

use super::{MountPoint, MountTable, links, os::processes_using, privileged::PrivilegedAction};
use crate::platform::{Home, quote_path};

/// A mount, or a symlink that stands in for one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MountLocation {
    /// The path of the mount or the symlink.
    pub dir: PathBuf,
    /// The workspace's name, or `None` for the share `/`.
    pub name: Option<String>,
    /// The target, if this is a symlink.
    pub target: Option<PathBuf>,
}

impl MountLocation {
    /// Returns whether `dir` names this location.
    pub fn is_at(&self, table: &MountTable, dir: &Path) -> bool {
        MountPoint::resolve_parent(table, dir).is_ok_and(|resolved| resolved == self.dir)
    }
}

/// Returns the mounts of a home, and then the symlinks that lead into one.
pub fn locations(home: &Home, table: &MountTable) -> Vec<MountLocation> {
    let mounts = table.mounts.iter();
    let mounts =
        mounts.map(|m| MountLocation { dir: m.dir.clone(), name: m.name.clone(), target: None });
    let is_live =
        |link: &links::Link| table.overviews().any(|m| link.target.parent() == Some(&m.dir));
    let links = links::all(home).into_iter().filter(is_live);
    let links =
        links.map(|l| MountLocation { dir: l.dir, name: Some(l.name), target: Some(l.target) });
    mounts.chain(links).collect()
}

/// Unmounts a location, and removes the symlinks that lead into it. With `force` it does so even
/// while programs use the mount. `program` is the `sandfs` command, for sudo.
pub(crate) fn detach(
    home: &Home,
    location: &MountLocation,
    force: bool,
    program: &Path,
) -> Result<()> {
    let dir = &location.dir;
    if location.target.is_none() {
        PrivilegedAction::Unmount { force, dir: dir.clone() }.run_as_root(program).map_err(
            |error| {
                let users = processes_using(dir);
                if users.is_empty() && error.kind() != ErrorKind::Busy {
                    return error;
                }
                let by = if users.is_empty() {
                    String::new()
                } else {
                    format!(" by {}", users.join(", "))
                };
                let message = format!(
                    "cannot unmount {}: it is busy, in use{by}; close or leave it there, or use \
                 \"sandfs unmount --force\"",
                    quote_path(dir)
                );
                Error::new(ErrorKind::Busy, message)
            },
        )?;
    }
    let is_gone = |link: &links::Link| link.dir == *dir || link.target.parent() == Some(dir);
    links::all(home).into_iter().filter(is_gone).try_for_each(|link| link.remove())
}
