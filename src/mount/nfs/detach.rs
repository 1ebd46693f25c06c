//! Where workspaces show, and taking them away from there. Works with no daemon.

use std::path::{Path, PathBuf};

use sandfs_core::{Error, ErrorKind, Result};

use super::{MountPoint, MountTable, links, os::users, root_step::RootStep};
use crate::platform::{Home, shown};

/// A mount, or a symlink that stands in for one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MountLocation {
    /// Where it is.
    pub dir: PathBuf,
    /// The workspace; `None` for the share `/`.
    pub name: Option<String>,
    /// Where a symlink leads.
    pub target: Option<PathBuf>,
}

impl MountLocation {
    /// Whether this is what `dir` names.
    pub fn is_at(&self, table: &MountTable, dir: &Path) -> bool {
        MountPoint::spot(table, dir).is_ok_and(|spot| spot == self.dir)
    }
}

/// The mounts of a home, then the symlinks that lead into one.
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

/// Takes a place away, with the symlinks that lead into it. With `force`, programs that still
/// use it do not hold that up. `program` is the `sandfs` command, for sudo.
pub(crate) fn detach(
    home: &Home,
    place: &MountLocation,
    force: bool,
    program: &Path,
) -> Result<()> {
    let dir = &place.dir;
    if place.target.is_none() {
        RootStep::Unmount { force, dir: dir.clone() }.take(program).map_err(|error| {
            let users = users(dir);
            if users.is_empty() && error.kind() != ErrorKind::Busy {
                return error;
            }
            let by =
                if users.is_empty() { String::new() } else { format!(" by {}", users.join(", ")) };
            let message = format!(
                "cannot unmount {}: it is busy, in use{by}; close or leave it there, or use \
                 \"sandfs unmount --force\"",
                shown(dir)
            );
            Error::new(ErrorKind::Busy, message)
        })?;
    }
    let is_gone = |link: &links::Link| link.dir == *dir || link.target.parent() == Some(dir);
    links::all(home).into_iter().filter(is_gone).try_for_each(|link| link.remove())
}
