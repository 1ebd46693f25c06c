//! Makes the tools' state in the home directory copy-on-write.
//!
//! Tools keep their state under names that begin with a dot. The user's other files and folders
//! stay read-only, so that a write to one fails instead of going where the user will not look.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::{
    Layout,
    mounts::{Role, Scene, make_read_only, overlay, real, tree},
};
use crate::{exec::sandbox::TOOLS, mount::nfs::os::mount_points};

/// The tools' folders whose names have no dot.
const UNDOTTED: [&str; 2] = ["go", "snap"];
/// How deep a folder is taken apart that cannot be a layer as a whole.
const MAX_DEPTH: usize = 3;
/// A larger file in such a folder is shown read-only instead of being copied.
const MAX_COPIED: u64 = 4 << 20;

struct Cover<'a> {
    scene: &'a mut Scene,
    layout: &'a Layout,
    /// The paths that other mounts will cover.
    taken: Vec<PathBuf>,
    /// The mounts that the machine had before any was added here.
    mounts: Vec<PathBuf>,
    scratch_count: usize,
}

/// Where the absolute path `dir` is in a layer of tool state.
fn within(layer: &Path, dir: &Path) -> PathBuf {
    layer.join(dir.strip_prefix("/").unwrap_or(dir))
}

fn is_tool_state(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || UNDOTTED.iter().any(|it| name == *it)
}

impl Cover<'_> {
    fn scratch(&mut self) -> PathBuf {
        self.scratch_count += 1;
        self.layout.folder.join(format!("overlay-{}", self.scratch_count))
    }

    fn is_taken(&self, path: &Path) -> bool {
        self.taken.iter().any(|it| path.starts_with(it))
    }

    fn show_read_only(&mut self, path: PathBuf) {
        let read_only = tree(&path).and_then(|it| make_read_only(&it, true).map(|()| it));
        self.scene.trees.extend(read_only.map(|it| (path, it, Role::Needed)));
    }

    /// Shows at `dir` an overlay of the tool state over `bottom`.
    fn stack(&mut self, dir: &Path, bottom: &Path) -> io::Result<()> {
        let upper = within(&self.layout.folder.join(TOOLS), dir);
        fs::create_dir_all(&upper)?;
        fs::set_permissions(&upper, dir.metadata()?.permissions())?;
        let layers = self.layout.tool_layers.iter().map(|layer| within(layer, dir));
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
        self.scene.trees.push((dir.into(), mounted, Role::Needed));
        Ok(())
    }

    /// Makes a folder copy-on-write. One that holds a mount cannot be a layer, so it is replaced by
    /// a skeleton on which each of its folders is covered in turn.
    fn cover(&mut self, dir: &Path, is_home: bool, depth: usize) -> io::Result<()> {
        let has_mount = self.mounts.iter().any(|it| it.starts_with(dir) && it != dir);
        let whole = if has_mount {
            Err(io::ErrorKind::CrossesDevices.into())
        } else {
            self.stack(dir, dir)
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
            let twin = skeleton.join(entry.file_name());
            let is_private = !is_home || is_tool_state(&entry.file_name());
            if is_whole {
                read_only.extend((!is_private && !kind.is_symlink()).then_some(path));
            } else if kind.is_symlink() {
                std::os::unix::fs::symlink(fs::read_link(&path)?, twin)?;
            } else if kind.is_dir() {
                fs::create_dir(twin)?;
                if is_private { &mut dirs } else { &mut read_only }.push(path);
            } else if !(is_private
                && kind.is_file()
                && entry.metadata()?.len() <= MAX_COPIED
                && fs::copy(&path, &twin).is_ok())
            {
                fs::File::create(twin)?;
                read_only.push(path);
            }
        }
        if !is_whole {
            self.stack(dir, &skeleton)?;
        }
        for path in dirs {
            if !self.is_taken(&path) && self.cover(&path, false, depth + 1).is_err() {
                read_only.push(path);
            }
        }
        read_only.retain(|path| !self.is_taken(path));
        read_only.into_iter().for_each(|path| self.show_read_only(path));
        Ok(())
    }
}

/// Covers the home directory, and the tools' folders outside it. Returns the home directory, if
/// programs can now write there. `root` is where the workspace will be.
pub(super) fn cover(scene: &mut Scene, layout: &Layout, root: &Path) -> Option<PathBuf> {
    let others = [&layout.sandfs_home].into_iter().chain(&layout.hidden).map(|it| real(it));
    let taken = others
        .chain(layout.binds.iter().map(|it| real(it.as_ref())))
        .chain([root.into()])
        .collect();
    let mut cover = Cover { scene, layout, taken, mounts: mount_points(), scratch_count: 0 };
    let home = layout
        .user
        .home
        .as_ref()
        .map(|it| real(it))
        .filter(|it| it.is_dir() && it.parent().is_some());
    let home = home.filter(|home| cover.is_taken(home) || cover.cover(home, true, 0).is_ok());
    let mut tool_dirs = Vec::from_iter(layout.user.tool_dirs.iter().map(|it| real(it)));
    tool_dirs.sort_unstable();
    for dir in tool_dirs {
        let first = home.as_ref().and_then(|home| Some(dir.strip_prefix(home).ok()?.iter().next()));
        if first.is_some_and(|name| name.is_none_or(is_tool_state)) || cover.is_taken(&dir) {
            continue;
        }
        let _ = cover.cover(&dir, false, 0);
        cover.taken.push(dir);
    }
    // No socket can be reached through an overlay.
    let agent = layout.user.agent.as_ref().map(|it| real(it));
    if let Some(agent) = agent
        && home.as_ref().is_some_and(|home| agent.starts_with(home))
    {
        cover.show_read_only(agent);
    }
    home
}
