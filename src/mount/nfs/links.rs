//! Symlinks into a mount of all workspaces. They stand in for mounts that would need sudo.
//!
//! The home records each one as a symlink to it, so that they can be listed and removed without a
//! daemon.

use std::{
    fs,
    path::{Path, PathBuf},
};

use sandfs_core::Result;

use crate::platform::{Home, cannot, quote_path, system::link_dir as symlink};

const FOLDER: &str = "links";

pub(super) struct Link {
    /// The path of the symlink.
    pub dir: PathBuf,
    /// The workspace's name.
    pub name: String,
    /// The workspace's folder in the mount.
    pub target: PathBuf,
    /// The symlink in the home that records this one.
    record: PathBuf,
}

/// Replaces the empty folder `dir` with a symlink to `target`, the folder of the workspace `name`.
pub(super) fn make(home: &Home, name: &str, target: &Path, dir: &Path) -> Result<()> {
    let replace = || {
        fs::create_dir_all(home.runtime_file(FOLDER))?;
        symlink(dir, home.runtime_file(FOLDER).join(format!("{name}={:x}", fastrand::u64(..))))?;
        fs::remove_dir(dir)?;
        symlink(target, dir)
    };
    replace().map_err(cannot(format!("link {}", quote_path(dir))))
}

/// Returns the recorded links that still lead to their workspace's folder.
pub(super) fn all(home: &Home) -> Vec<Link> {
    let read = |record: PathBuf| {
        let name = record.file_name()?.to_str()?.split_once('=')?.0.to_owned();
        let dir = fs::read_link(&record).ok()?;
        let target = fs::read_link(&dir).ok().filter(|target| target.ends_with(&name))?;
        Some(Link { dir, name, target, record })
    };
    let records = fs::read_dir(home.runtime_file(FOLDER)).into_iter().flatten().flatten();
    let mut links: Vec<Link> = records.filter_map(|entry| read(entry.path())).collect();
    links.sort_by(|a, b| a.dir.cmp(&b.dir));
    links.dedup_by(|a, b| a.dir == b.dir);
    links
}

impl Link {
    /// Removes the link and leaves an empty folder, as unmounting does.
    pub fn remove(&self) -> Result<()> {
        let _ = fs::remove_file(&self.record);
        let replace = fs::remove_file(&self.dir).and_then(|()| fs::create_dir(&self.dir));
        replace.map_err(cannot(format!("remove the link {}", quote_path(&self.dir))))
    }
}
