//! Symlinks into a mount of all workspaces, which stand in for mounts where those would need sudo.
//!
//! The home keeps a symlink to each, so that they can be listed and removed with no daemon.

use std::{
    fs,
    path::{Path, PathBuf},
};

use sandfs_core::Result;

use crate::platform::{Home, cannot, shown, system::link_dir as symlink};

const FOLDER: &str = "links";

pub(super) struct Link {
    pub dir: PathBuf,
    pub name: String,
    /// The workspace's folder in the mount.
    pub target: PathBuf,
    record: PathBuf,
}

/// Makes `dir`, an empty folder, a symlink to `target`, the folder of the workspace `name`.
pub(super) fn make(home: &Home, name: &str, target: &Path, dir: &Path) -> Result<()> {
    let steps = || {
        fs::create_dir_all(home.run_file(FOLDER))?;
        symlink(dir, home.run_file(FOLDER).join(format!("{name}={:x}", fastrand::u64(..))))?;
        fs::remove_dir(dir)?;
        symlink(target, dir)
    };
    steps().map_err(cannot(format!("link {}", shown(dir))))
}

/// The links that are still as they were made.
pub(super) fn all(home: &Home) -> Vec<Link> {
    let read = |record: PathBuf| {
        let name = record.file_name()?.to_str()?.split_once('=')?.0.to_owned();
        let dir = fs::read_link(&record).ok()?;
        let target = fs::read_link(&dir).ok().filter(|target| target.ends_with(&name))?;
        Some(Link { dir, name, target, record })
    };
    let records = fs::read_dir(home.run_file(FOLDER)).into_iter().flatten().flatten();
    let mut links: Vec<Link> = records.filter_map(|entry| read(entry.path())).collect();
    links.sort_by(|a, b| a.dir.cmp(&b.dir));
    links.dedup_by(|a, b| a.dir == b.dir);
    links
}

impl Link {
    /// Leaves an empty folder, as unmounting does.
    pub fn remove(&self) -> Result<()> {
        let _ = fs::remove_file(&self.record);
        let steps = fs::remove_file(&self.dir).and_then(|()| fs::create_dir(&self.dir));
        steps.map_err(cannot(format!("remove the link {}", shown(&self.dir))))
    }
}
