//! Makes the tools' state in the home directory copy-on-write.
//!
//! Tools keep their state under names that begin with a dot. The user's other files and folders
//! stay read-only, so that a write to one fails instead of going where the user will not look.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::{
    MountLayout,
    mounts::{MountPlan, MountRole, clone_tree, make_read_only, overlay, resolve_symlinks},
};
use crate::{exec::sandbox::TOOLS, mount::nfs::os::mount_points};

/// The tools' folders whose names have no dot.
const UNDOTTED: [&str; 2] = ["go", "snap"];
/// How many levels deep a folder that cannot be a layer as a whole is split into its subfolders.
const MAX_DEPTH: usize = 3;
/// A larger file in such a folder is shown read-only instead of being copied.
const MAX_COPIED: u64 = 4 << 20;

/// Adds the overlays for the home directory to a [`MountPlan`].
struct HomeOverlays<'a> {
    plan: &'a mut MountPlan,
    layout: &'a MountLayout,
    /// The paths that other mounts will cover.
    taken: Vec<PathBuf>,
    /// The mounts that the machine had before any was added here.
    mounts: Vec<PathBuf>,
    scratch_count: usize,
}

/// Returns the path that the absolute path `dir` has in a layer of tool state.
fn path_in_layer(layer: &Path, dir: &Path) -> PathBuf {
    layer.join(dir.strip_prefix("/").unwrap_or(dir))
}

fn is_tool_state(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || UNDOTTED.iter().any(|it| name == *it)
}

impl HomeOverlays<'_> {
    /// Returns a new path in the sandbox's folder.
    fn scratch(&mut self) -> PathBuf {
        self.scratch_count += 1;
        self.layout.folder.join(format!("overlay-{}", self.scratch_count))
    }

    fn is_taken(&self, path: &Path) -> bool {
        self.taken.iter().any(|it| path.starts_with(it))
    }

    fn add_read_only(&mut self, path: PathBuf) {
        let read_only = clone_tree(&path).and_then(|it| make_read_only(&it, true).map(|()| it));
        self.plan.trees.extend(read_only.map(|it| (path, it, MountRole::Required)));
    }

    /// Adds an overlay at `dir`, with the tool state over `bottom`.
    fn add_overlay(&mut self, dir: &Path, bottom: &Path) -> io::Result<()> {
        let upper = path_in_layer(&self.layout.folder.join(TOOLS), dir);
        fs::create_dir_all(&upper)?;
        fs::set_permissions(&upper, dir.metadata()?.permissions())?;
        let layers = self.layout.tool_layers.iter().map(|layer| path_in_layer(layer, dir));
        let mut lower =
            Vec::from_iter(layers.filter(|it| it.symlink_metadata().is_ok_and(|it| it.is_dir())));
        // The kernel refuses a layer that lies inside another, unless that one is an overlay
        // itself.
        if lower.iter().any(|it| it.starts_with(bottom)) {
            let scratch = self.scratch();
            overlay(&[bottom], None, &scratch)?;
            lower.push(scratch.join("point"));
        } else {
            lower.push(bottom.into());
        }
        let mounted = overlay(
            &Vec::from_iter(lower.iter().map(PathBuf::as_path)),
            Some(&upper),
            &self.scratch(),
        )?;
        self.plan.trees.push((dir.into(), mounted, MountRole::Required));
        Ok(())
    }

    /// Makes a folder copy-on-write. A folder that contains a mount cannot be a layer. It is
    /// replaced by a skeleton of its entries, on which each subfolder is covered in turn.
    fn make_copy_on_write(&mut self, dir: &Path, is_home: bool, depth: usize) -> io::Result<()> {
        let has_mount = self.mounts.iter().any(|it| it.starts_with(dir) && it != dir);
        let whole = if has_mount {
            Err(io::ErrorKind::CrossesDevices.into())
        } else {
            self.add_overlay(dir, dir)
        };
        let is_whole = whole.is_ok();
        if (is_whole && !is_home) || (!is_whole && depth == MAX_DEPTH) {
            return whole;
        }
        let skeleton = self.scratch();
        let mut dirs = Vec::new();
        let mut read_only = Vec::new();
        if !is_whole {
            fs::create_dir(&skeleton)?;
        }
        for entry in fs::read_dir(dir)?.flatten() {
            let path = entry.path();
            let kind = entry.file_type()?;
            let placeholder = skeleton.join(entry.file_name());
            let is_private = !is_home || is_tool_state(&entry.file_name());
            if is_whole {
                if !is_private && !kind.is_symlink() {
                    read_only.push(path);
                }
            } else if kind.is_symlink() {
                std::os::unix::fs::symlink(fs::read_link(&path)?, placeholder)?;
            } else if kind.is_dir() {
                fs::create_dir(placeholder)?;
                if is_private { &mut dirs } else { &mut read_only }.push(path);
            } else if !(is_private
                && kind.is_file()
                && entry.metadata()?.len() <= MAX_COPIED
                && fs::copy(&path, &placeholder).is_ok())
            {
                fs::File::create(placeholder)?;
                read_only.push(path);
            }
        }
        if !is_whole {
            self.add_overlay(dir, &skeleton)?;
        }
        for path in dirs {
            if !self.is_taken(&path) && self.make_copy_on_write(&path, false, depth + 1).is_err() {
                read_only.push(path);
            }
        }
        read_only.retain(|path| !self.is_taken(path));
        read_only.into_iter().for_each(|path| self.add_read_only(path));
        Ok(())
    }
}

/// Makes the home directory copy-on-write, and also the tools' folders outside it. Returns the home
/// directory if programs can now write there. `root` is where the workspace will be.
pub(super) fn make_copy_on_write(
    plan: &mut MountPlan,
    layout: &MountLayout,
    root: &Path,
) -> Option<PathBuf> {
    let others =
        [&layout.sandfs_home].into_iter().chain(&layout.hidden).map(|it| resolve_symlinks(it));
    let taken = others
        .chain(layout.binds.iter().map(|it| resolve_symlinks(it.as_ref())))
        .chain([root.into()])
        .collect();
    let mut overlays =
        HomeOverlays { plan, layout, taken, mounts: mount_points(), scratch_count: 0 };
    let home = layout
        .user
        .home
        .as_ref()
        .map(|it| resolve_symlinks(it))
        .filter(|it| it.is_dir() && it.parent().is_some());
    let home = home.filter(|home| {
        overlays.is_taken(home) || overlays.make_copy_on_write(home, true, 0).is_ok()
    });
    let mut tool_dirs = Vec::from_iter(layout.user.tool_dirs.iter().map(|it| resolve_symlinks(it)));
    tool_dirs.sort_unstable();
    for dir in tool_dirs {
        let first = home.as_ref().and_then(|home| Some(dir.strip_prefix(home).ok()?.iter().next()));
        if first.is_some_and(|name| name.is_none_or(is_tool_state)) || overlays.is_taken(&dir) {
            continue;
        }
        let _ = overlays.make_copy_on_write(&dir, false, 0);
        overlays.taken.push(dir);
    }
    // No socket can be reached through an overlay.
    let agent = layout.user.agent.as_ref().map(|it| resolve_symlinks(it));
    if let Some(agent) = agent
        && home.as_ref().is_some_and(|home| agent.starts_with(home))
    {
        overlays.add_read_only(agent);
    }
    home
}
