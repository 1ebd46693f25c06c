//! Where workspaces show, and taking them away from there. Works with no daemon.

use std::path::{Path, PathBuf};

use sandfs_core::{Error, ErrorKind, Result};

use super::{MountPoint, MountTable, links, os::users, root_step::RootStep};
use crate::daemon::{
    Client, Home, program,
    request::{MountsChanged, plain_name},
    shown,
};

/// A mount, or a symlink that stands in for one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// Where it is.
    pub dir: PathBuf,
    /// The workspace; `None` for the share `/`.
    pub name: Option<String>,
    /// Where a symlink leads.
    pub target: Option<PathBuf>,
}

impl Place {
    /// Whether this is what `dir` names.
    pub fn is_at(&self, table: &MountTable, dir: &Path) -> bool {
        MountPoint::spot(table, dir).is_ok_and(|spot| spot == self.dir)
    }
}

/// The mounts of a home, then the symlinks that lead into one.
pub fn places(home: &Home, table: &MountTable) -> Vec<Place> {
    let mounts = table.mounts.iter();
    let mounts = mounts.map(|m| Place { dir: m.dir.clone(), name: m.name.clone(), target: None });
    let is_live =
        |link: &links::Link| table.overviews().any(|m| link.target.parent() == Some(&m.dir));
    let links = links::all(home).into_iter().filter(is_live);
    let links = links.map(|l| Place { dir: l.dir, name: Some(l.name), target: Some(l.target) });
    mounts.chain(links).collect()
}

/// Takes places away, the latest first, and with a `client` returns once all is on the disk.
pub fn detach_all(
    home: &Home,
    client: Option<&mut Client>,
    places: &[Place],
    force: bool,
) -> Result<()> {
    let outcome = places.iter().rev().try_for_each(|place| detach(home, place, force, &program()));
    if let Some(client) = client.filter(|_| !places.is_empty()) {
        // After `force`, programs may still have removed files open, which must stay.
        let names = places.iter().filter(|_| !force).filter_map(|it| it.name.clone()).collect();
        client.ask(MountsChanged { names })?;
    }
    outcome
}

/// Unmounts a workspace wherever it is, and `with_snapshots` those too.
pub fn detach_workspace(client: &mut Client, name: &str, with_snapshots: bool) -> Result<()> {
    let home = client.home().clone();
    let mut all = places(&home, &MountTable::read(&home)?);
    let is_it = |other: &str| other == name || (with_snapshots && plain_name(other) == name);
    all.retain(|place| place.name.as_deref().is_some_and(is_it));
    detach_all(&home, Some(client), &all, false)
}

/// Takes a place away, with the symlinks that lead into it. With `force`, programs that still
/// use it do not hold that up. `program` is the `sandfs` command, for sudo.
fn detach(home: &Home, place: &Place, force: bool, program: &Path) -> Result<()> {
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
