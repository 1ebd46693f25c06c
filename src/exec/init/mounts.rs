//! What a sandbox shows: its workspace, a private `/tmp`, a copy-on-write home directory, and
//! the rest of the machine read-only.
//!
//! All that is to be shown is first taken as a detached tree, since it may be covered later.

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

use super::{Layout, Refusal, home};
use crate::platform::{cannot, shown, system};

/// The temporary folders, each with its name in the sandbox's folder.
const TEMPORARY: [(&str, &str); 2] = [("/tmp", "tmp"), ("/var/tmp", "var-tmp")];

/// Keeps later mounts from the rest of the machine.
pub(super) fn go_private() -> io::Result<()> {
    // Kernels before 5.12 lack a call that is needed later.
    make_read_only(fresh(Some("755"))?, false)?;
    Ok(mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?)
}

pub(in crate::exec) fn tree(path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    Ok(mount::open_tree(CWD, path, flags)?)
}

/// A new tmpfs with `mode`, or with none a new `/proc`.
fn fresh(mode: Option<&str>) -> io::Result<OwnedFd> {
    let context =
        mount::fsopen(if mode.is_some() { "tmpfs" } else { "proc" }, FsOpenFlags::FSOPEN_CLOEXEC)?;
    mode.map(|mode| mount::fsconfig_set_string(&context, "mode", mode)).transpose()?;
    mount::fsconfig_create(&context)?;
    let flags = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags)?)
}

#[allow(unsafe_code, reason = "rustix has no mount_setattr")]
pub(super) fn make_read_only(tree: impl AsFd, with_inner: bool) -> io::Result<()> {
    let change = [libc::MOUNT_ATTR_RDONLY, 0, 0, 0];
    let flags = libc::AT_EMPTY_PATH | if with_inner { libc::AT_RECURSIVE } else { 0 };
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

/// An overlay that never waits for the disk. Without `upper` it is read-only. `scratch` is a folder
/// to be made on the same disk as that.
pub(super) fn overlay(
    lower: &[&Path],
    upper: Option<&Path>,
    scratch: &Path,
) -> io::Result<OwnedFd> {
    let [work, point] = ["work", "point"].map(|name| scratch.join(name));
    [&work, &point].into_iter().try_for_each(fs::create_dir_all)?;
    // By descriptor, so that no name has to be escaped.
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
        // The kernel wants two layers, so the empty one is added.
        None => format!("lowerdir={layers}:{},userxattr", names[1]),
    };
    mount::mount("overlay", &point, "overlay", MountFlags::empty(), &*CString::new(options)?)?;
    tree(&point)
}

/// A path with the symlinks resolved in as much of it as exists.
pub(super) fn real(path: &Path) -> PathBuf {
    let resolve = |dir: &Path| Some(dir.canonicalize().ok()?.join(path.strip_prefix(dir).ok()?));
    path.ancestors().find_map(resolve).map_or(path.into(), |it| it.components().collect())
}

pub(in crate::exec) fn attach(tree: &OwnedFd, at: &Path) -> io::Result<()> {
    mount::move_mount(tree, "", CWD, at, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
    if at.parent().is_none() {
        rustix::process::fchdir(tree)?;
        rustix::process::chroot(".")?;
    }
    Ok(())
}

pub(in crate::exec) fn make_point(tree: &OwnedFd, at: &Path) -> io::Result<()> {
    match rustix::fs::FileType::from_raw_mode(rustix::fs::fstat(tree)?.st_mode).is_dir() {
        true => fs::create_dir_all(at),
        false => {
            fs::create_dir_all(at.parent().unwrap_or(at)).and_then(|()| File::create(at).map(drop))
        }
    }
}

/// Covers a read-only directory with one that has the same entries and takes more.
fn stand_in_for(dir: &Path) -> io::Result<OwnedFd> {
    let (mut links, mut trees, cover) = (Vec::new(), Vec::new(), fresh(Some("755"))?);
    for path in fs::read_dir(dir)?.flatten().map(|entry| entry.path()) {
        match fs::read_link(&path) {
            Ok(target) => links.push((target, path)),
            Err(_) => trees.extend(tree(&path).map(|tree| (tree, path))),
        }
    }
    attach(&cover, dir)?;
    links.iter().try_for_each(|(target, path)| std::os::unix::fs::symlink(target, path))?;
    trees
        .iter()
        .try_for_each(|(tree, path)| make_point(tree, path).and_then(|()| attach(tree, path)))?;
    Ok(cover)
}

/// The trees to show, in the order in which they cover each other at one path.
#[derive(Default)]
pub(super) struct Scene {
    pub trees: Vec<(PathBuf, OwnedFd, Role)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// Its place is made if need be.
    Needed,
    /// It is left out where there is no such directory.
    Spare,
    /// The same, and it takes no writes.
    Blind,
}

impl Scene {
    /// Returns whether the `/proc` is the sandbox's own.
    fn add_system(&mut self, layout: &Layout, is_whole: bool) -> io::Result<bool> {
        for (at, name) in TEMPORARY {
            let dir = layout.folder.join(name);
            fs::create_dir_all(&dir).and_then(|()| system::set_mode(&dir, 0o1777))?;
            self.trees.push((at.into(), tree(&dir)?, Role::Spare));
        }
        for at in ["/dev", "/sys"].into_iter().filter(|_| is_whole) {
            let read_only = tree(at.as_ref()).and_then(|it| make_read_only(&it, true).map(|()| it));
            self.trees.extend(read_only.map(|it| (at.into(), it, Role::Spare)));
        }
        self.trees.push(("/dev/shm".into(), fresh(Some("1777"))?, Role::Spare));
        // A container that masks parts of its /proc allows no other.
        let own = fresh(None);
        let has_own_proc = own.is_ok();
        self.trees.push(("/proc".into(), own.or_else(|_| tree("/proc".as_ref()))?, Role::Spare));
        Ok(has_own_proc)
    }

    /// In a user namespace root's files seem to be nobody's, and ssh refuses to include such a
    /// file. It is therefore shown copies.
    fn add_ssh_config(&mut self) -> io::Result<()> {
        const DIR: &str = "/etc/ssh/ssh_config.d";
        let files = Vec::from_iter(fs::read_dir(DIR)?.flatten());
        if !files.is_empty() {
            let cover = fresh(Some("755"))?;
            for file in files {
                let _ = fs::copy(file.path(), system::path_of_open(&cover).join(file.file_name()));
            }
            self.trees.push((real(DIR.as_ref()), cover, Role::Blind));
        }
        Ok(())
    }

    fn show(mut self) -> io::Result<()> {
        self.trees.sort_by_key(|(at, ..)| at.components().count());
        let mut covers = Vec::new();
        for (at, tree, own_command) in self.trees {
            let naming =
                |cause: io::Error| io::Error::new(cause.kind(), format!("{}: {cause}", shown(&at)));
            if own_command != Role::Needed && !at.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                continue;
            }
            if !at.exists() && make_point(&tree, &at).is_err() {
                covers.push(
                    stand_in_for(at.ancestors().find(|dir| dir.exists()).unwrap_or(&at))
                        .map_err(naming)?,
                );
                make_point(&tree, &at).map_err(naming)?;
            }
            attach(&tree, &at).map_err(naming)?;
            covers.extend((own_command == Role::Blind).then_some(tree));
        }
        covers.iter().try_for_each(|cover| make_read_only(cover, false))
    }
}

/// See [`InitInfo`](super::InitInfo).
pub(super) struct Arranged {
    pub root: PathBuf,
    pub has_own_proc: bool,
    pub private_home: Option<PathBuf>,
    pub covered: Vec<(PathBuf, File)>,
}

/// Mounts all that the sandbox shows. `is_root` says whether the user is the machine's root.
pub(super) fn arrange(layout: &Layout, is_root: bool) -> Result<Arranged, Refusal> {
    let failed = |cause: io::Error| Refusal::Failed(cannot("arrange the command's view")(cause));
    let root = real(&layout.at);
    let mut scene = Scene::default();
    let is_whole = root.parent().is_none();
    let covered =
        TEMPORARY.iter().filter_map(|(at, _)| Some((at.into(), File::open(at).ok()?))).collect();
    let has_own_proc = scene.add_system(layout, is_whole).map_err(failed)?;
    let mut private_home = None;
    if !is_whole {
        private_home = home::cover(&mut scene, layout, &root);
        if !is_root {
            let _ = scene.add_ssh_config();
        }
    }
    for dir in [&layout.sandfs_home]
        .into_iter()
        .chain(&layout.hidden)
        .filter(|dir| !dir.starts_with(&root))
    {
        scene.trees.push((real(dir), fresh(Some("755")).map_err(failed)?, Role::Blind));
    }
    for bind in layout.binds.iter().map(Path::new) {
        let failed = |cause| Refusal::Failed(cannot(format!("bind {}", shown(bind)))(cause));
        scene.trees.push((real(bind), tree(bind).map_err(failed)?, Role::Needed));
    }
    let workspace = match &Vec::from_iter(layout.lower.iter().map(|it| &**it))[..] {
        [] => tree(&layout.files)
            .map_err(|cause| format!("cannot reach {} ({cause})", shown(&layout.files))),
        lower => {
            overlay(lower, Some(&layout.files), &layout.folder.join("overlay")).map_err(|cause| {
                format!(
                    "the kernel refused the overlay ({cause}); the home's disk may not allow one"
                )
            })
        }
    };
    scene.trees.push((root.clone(), workspace.map_err(Refusal::Unsupported)?, Role::Needed));
    File::open("/").and_then(|all| make_read_only(all, true)).map_err(failed)?;
    scene.show().map_err(failed)?;
    Ok(Arranged { root, has_own_proc, private_home, covered })
}
