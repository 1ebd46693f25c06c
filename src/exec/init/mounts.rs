//! Mounts what a sandbox shows: its workspace, a private `/tmp`, a copy-on-write home directory,
//! and the rest of the machine read-only.
//!
//! Everything is first cloned as a detached mount tree, because a later mount may cover its path.

use std::{
    ffi::CString,
    fs::{self, File},
    io,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, Mode, OFlags},
    mount::{
        self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags,
        MoveMountFlags, OpenTreeFlags,
    },
};

use super::{MountError, MountLayout, home};
use crate::platform::{cannot, quote_path, system};

/// The temporary folders, each with its name in the sandbox's folder.
const TEMPORARY: [(&str, &str); 2] = [("/tmp", "tmp"), ("/var/tmp", "var-tmp")];

/// Keeps this namespace's later mounts from propagating to the rest of the machine.
pub(super) fn stop_propagation() -> io::Result<()> {
    // This fails early on kernels before 5.12, which lack `mount_setattr`.
    make_read_only(new_file_system(Some("755"))?, false)?;
    Ok(mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?)
}

/// Clones the mounts at and under `path` as a detached tree.
pub(in crate::exec) fn clone_tree(path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    Ok(mount::open_tree(CWD, path, flags)?)
}

/// Creates a detached tmpfs with `mode`, or without one a new `/proc`.
fn new_file_system(mode: Option<&str>) -> io::Result<OwnedFd> {
    let context =
        mount::fsopen(if mode.is_some() { "tmpfs" } else { "proc" }, FsOpenFlags::FSOPEN_CLOEXEC)?;
    if let Some(mode) = mode {
        mount::fsconfig_set_string(&context, "mode", mode)?;
    }
    mount::fsconfig_create(&context)?;
    let flags = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags)?)
}

/// Makes a mount read-only, and with `is_recursive` also the mounts inside it.
#[allow(unsafe_code, reason = "rustix has no mount_setattr")]
pub(super) fn make_read_only(tree: impl AsFd, is_recursive: bool) -> io::Result<()> {
    let change = [libc::MOUNT_ATTR_RDONLY, 0, 0, 0];
    let flags = libc::AT_EMPTY_PATH | if is_recursive { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: `change` is laid out as a mount_attr, and the call only reads it.
    let outcome = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_fd().as_raw_fd(),
            c"".as_ptr(),
            flags,
            change.as_ptr(),
            size_of_val(&change),
        )
    };
    if outcome == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Creates a detached overlay that never syncs to the disk. Without `upper` it is read-only. The
/// folder `scratch` is created, and must be on the same disk as `upper`.
pub(super) fn overlay(
    lower: &[&Path],
    upper: Option<&Path>,
    scratch: &Path,
) -> io::Result<OwnedFd> {
    let [work, point] = ["work", "point"].map(|name| scratch.join(name));
    [&work, &point].into_iter().try_for_each(fs::create_dir_all)?;
    // The folders are passed by descriptor, so that no name has to be escaped.
    let open = |dir: &&Path| rustix::fs::open(*dir, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    let dirs = [upper.unwrap_or(&work), &work]
        .iter()
        .chain(lower)
        .map(open)
        .collect::<Result<Vec<_>, _>>()?;
    let names = Vec::from_iter(dirs.iter().map(|dir| format!("/proc/self/fd/{}", dir.as_raw_fd())));
    let layers = names[2..].join(":");
    let options = match upper {
        Some(_) => format!(
            "upperdir={},workdir={},lowerdir={layers},userxattr,volatile,index=off",
            names[0], names[1]
        ),
        // The kernel requires two layers, so the empty work folder is added as one.
        None => format!("lowerdir={layers}:{},userxattr", names[1]),
    };
    mount::mount("overlay", &point, "overlay", MountFlags::empty(), &*CString::new(options)?)?;
    clone_tree(&point)
}

/// Resolves the symlinks in as much of a path as exists.
pub(super) fn resolve_symlinks(path: &Path) -> PathBuf {
    let resolve = |dir: &Path| Some(dir.canonicalize().ok()?.join(path.strip_prefix(dir).ok()?));
    path.ancestors().find_map(resolve).map_or(path.into(), |it| it.components().collect())
}

/// Mounts a detached tree at `at`. If that is `/`, this process also makes the tree its root.
pub(in crate::exec) fn attach(tree: &OwnedFd, at: &Path) -> io::Result<()> {
    mount::move_mount(tree, "", CWD, at, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
    if at.parent().is_none() {
        rustix::process::fchdir(tree)?;
        rustix::process::chroot(".")?;
    }
    Ok(())
}

/// Creates a mount point for `tree`, which is a directory or a file as the tree's root is.
pub(in crate::exec) fn create_mount_point(tree: &OwnedFd, at: &Path) -> io::Result<()> {
    match rustix::fs::FileType::from_raw_mode(rustix::fs::fstat(tree)?.st_mode).is_dir() {
        true => fs::create_dir_all(at),
        false => {
            fs::create_dir_all(at.parent().unwrap_or(at)).and_then(|()| File::create(at).map(drop))
        }
    }
}

/// Covers a read-only directory with a tmpfs that has the same entries, so that mount points can be
/// added to it.
fn cover_with_tmpfs(dir: &Path) -> io::Result<OwnedFd> {
    let mut links = Vec::new();
    let mut trees = Vec::new();
    let cover = new_file_system(Some("755"))?;
    let entries = match fs::read_dir(dir) {
        // A published workspace's path may lie in another user's home directory.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
        entries => Some(entries?),
    };
    for path in entries.into_iter().flatten().flatten().map(|entry| entry.path()) {
        match fs::read_link(&path) {
            Ok(target) => links.push((target, path)),
            Err(_) => trees.extend(clone_tree(&path).map(|tree| (tree, path))),
        }
    }
    attach(&cover, dir)?;
    links.iter().try_for_each(|(target, path)| std::os::unix::fs::symlink(target, path))?;
    trees.iter().try_for_each(|(tree, path)| {
        create_mount_point(tree, path).and_then(|()| attach(tree, path))
    })?;
    Ok(cover)
}

/// The detached trees to mount, with their paths. At one path, a later tree covers an earlier one.
#[derive(Default)]
pub(super) struct MountPlan {
    pub trees: Vec<(PathBuf, OwnedFd, MountRole)>,
}

/// How a tree is mounted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum MountRole {
    /// The mount point is created if it is missing.
    Required,
    /// The tree is skipped if there is no directory at its path.
    Optional,
    /// Like `Optional`, and the tree is made read-only after all are mounted.
    OptionalReadOnly,
}

impl MountPlan {
    /// Adds the temporary folders, `/dev/shm` and `/proc`, and for a clone of the whole machine
    /// `/dev` and `/sys`. Returns whether the `/proc` is the sandbox's own.
    fn add_system(&mut self, layout: &MountLayout, is_whole_machine: bool) -> io::Result<bool> {
        for (at, name) in TEMPORARY {
            let dir = layout.folder.join(name);
            fs::create_dir_all(&dir).and_then(|()| system::set_mode(&dir, 0o1777))?;
            self.trees.push((at.into(), clone_tree(&dir)?, MountRole::Optional));
        }
        if is_whole_machine {
            for at in ["/dev", "/sys"] {
                let read_only =
                    clone_tree(at.as_ref()).and_then(|it| make_read_only(&it, true).map(|()| it));
                self.trees.extend(read_only.map(|it| (at.into(), it, MountRole::Optional)));
            }
        }
        self.trees.push(("/dev/shm".into(), new_file_system(Some("1777"))?, MountRole::Optional));
        // A container that masks parts of its `/proc` does not allow a new one to be mounted.
        let own = new_file_system(None);
        let has_own_proc = own.is_ok();
        self.trees.push((
            "/proc".into(),
            own.or_else(|_| clone_tree("/proc".as_ref()))?,
            MountRole::Optional,
        ));
        Ok(has_own_proc)
    }

    /// Covers ssh's system configuration with copies. In a user namespace root's files appear to
    /// belong to `nobody`, and ssh refuses to include such a file.
    fn add_ssh_config(&mut self) -> io::Result<()> {
        const DIR: &str = "/etc/ssh/ssh_config.d";
        let files = Vec::from_iter(fs::read_dir(DIR)?.flatten());
        if !files.is_empty() {
            let cover = new_file_system(Some("755"))?;
            for file in files {
                let _ = fs::copy(file.path(), system::path_of_open(&cover).join(file.file_name()));
            }
            self.trees.push((resolve_symlinks(DIR.as_ref()), cover, MountRole::OptionalReadOnly));
        }
        Ok(())
    }

    /// Mounts all trees, outer paths first.
    fn mount_all(mut self) -> io::Result<()> {
        self.trees.sort_by_key(|(at, ..)| at.components().count());
        let mut covers = Vec::new();
        for (at, tree, role) in self.trees {
            let with_path = |cause: io::Error| {
                io::Error::new(cause.kind(), format!("{}: {cause}", quote_path(&at)))
            };
            if role != MountRole::Required && !at.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                continue;
            }
            if !at.exists() && create_mount_point(&tree, &at).is_err() {
                covers.push(
                    cover_with_tmpfs(at.ancestors().find(|dir| dir.exists()).unwrap_or(&at))
                        .map_err(with_path)?,
                );
                create_mount_point(&tree, &at).map_err(with_path)?;
            }
            attach(&tree, &at).map_err(with_path)?;
            if role == MountRole::OptionalReadOnly {
                covers.push(tree);
            }
        }
        covers.iter().try_for_each(|cover| make_read_only(cover, false))
    }
}

/// What was mounted. The fields are those of [`InitInfo`](crate::api::InitInfo).
pub(super) struct MountedLayout {
    pub root: PathBuf,
    pub has_own_proc: bool,
    pub private_home: Option<PathBuf>,
    pub covered: Vec<(PathBuf, File)>,
}

/// Mounts all that the sandbox shows. `is_root` says whether the user is the machine's root.
pub(super) fn mount_layout(
    layout: &MountLayout,
    is_root: bool,
) -> Result<MountedLayout, MountError> {
    let failed = |cause: io::Error| MountError::Failed(cannot("arrange the command's view")(cause));
    let root = resolve_symlinks(&layout.at);
    let mut plan = MountPlan::default();
    let is_whole_machine = root.parent().is_none();
    let covered =
        TEMPORARY.iter().filter_map(|(at, _)| Some((at.into(), File::open(at).ok()?))).collect();
    let has_own_proc = plan.add_system(layout, is_whole_machine).map_err(failed)?;
    let mut private_home = None;
    if !is_whole_machine {
        private_home = home::make_copy_on_write(&mut plan, layout, &root);
        if !is_root {
            let _ = plan.add_ssh_config();
        }
    }
    for dir in [&layout.sandfs_home]
        .into_iter()
        .chain(&layout.hidden)
        .filter(|dir| !dir.starts_with(&root))
    {
        plan.trees.push((
            resolve_symlinks(dir),
            new_file_system(Some("755")).map_err(failed)?,
            MountRole::OptionalReadOnly,
        ));
    }
    for bind in layout.binds.iter().map(Path::new) {
        let failed =
            |cause| MountError::Failed(cannot(format!("bind {}", quote_path(bind)))(cause));
        plan.trees.push((
            resolve_symlinks(bind),
            clone_tree(bind).map_err(failed)?,
            MountRole::Required,
        ));
    }
    let workspace = match &Vec::from_iter(layout.lower.iter().map(|it| &**it))[..] {
        [] => clone_tree(&layout.files)
            .map_err(|cause| format!("cannot reach {} ({cause})", quote_path(&layout.files))),
        lower => {
            overlay(lower, Some(&layout.files), &layout.folder.join("overlay")).map_err(|cause| {
                format!(
                    "the kernel refused the overlay ({cause}); the home's disk may not allow one"
                )
            })
        }
    };
    plan.trees.push((
        root.clone(),
        workspace.map_err(MountError::Unsupported)?,
        MountRole::Required,
    ));
    File::open("/").and_then(|all| make_read_only(all, true)).map_err(failed)?;
    plan.mount_all().map_err(failed)?;
    Ok(MountedLayout { root, has_own_proc, private_home, covered })
}
