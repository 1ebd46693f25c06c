//! Prepares the host folder that an apply or a pull writes to.
//!
//! The client does this because the folder may lie in one of the daemon's own mounts, on which the
//! daemon must make no system call.

use std::path::{Path, PathBuf};

use sandfs_core::{Result, WorkspacePath};

use crate::platform::{cannot, quote_path};

/// Makes the folder for an apply to another folder than the source, if it is missing.
pub fn create_destination(dir: &Path) -> Result<()> {
    std::fs::create_dir_all(dir).map_err(cannot(format!("make {}", quote_path(dir))))
}

/// Splits `dest` into the nearest folder above it that exists, and the rest of the path. With
/// `may_be_folder`, that folder can be `dest` itself, and the rest is then the root.
pub fn split_destination(dest: &Path, may_be_folder: bool) -> Result<(PathBuf, WorkspacePath)> {
    let whole = std::path::absolute(dest).map_err(cannot("find the destination"))?;
    let above = whole.ancestors().skip(usize::from(!may_be_folder)).find(|dir| dir.is_dir());
    let above = above.unwrap_or(Path::new("/"));
    Ok((above.into(), WorkspacePath::from_host(whole.strip_prefix(above).unwrap_or(&whole))?))
}
