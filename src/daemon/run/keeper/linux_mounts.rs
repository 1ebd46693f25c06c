//! What a confined command sees: its workspace, a private `/tmp`, caches that are thrown away, and
//! the rest of the machine read-only.
//!
//! All that is to be shown is first taken as a detached tree, since it may be covered later.

use std::{
    env,
    ffi::CString,
    fs::{self, File},
    io,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    path::{Path, PathBuf},
    process::Command,
};

use rustix::{
    fs::CWD,
    mount::{
        self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags,
        MoveMountFlags, OpenTreeFlags,
    },
};

use super::{Plan, Report};
use crate::daemon::{cannot, shown, system};

/// Where tools keep caches, each with the variable that moves it.
const CACHES: [(&str, Option<&str>); 8] = [
    (".cache", Some("XDG_CACHE_HOME")),
    (".cargo", Some("CARGO_HOME")),
    (".npm", Some("npm_config_cache")),
    (".gradle", Some("GRADLE_USER_HOME")),
    (".m2", None),
    (".bun", None),
    (".local/share/pnpm", None),
    ("go", Some("GOPATH")),
];

/// Keeps later mounts from the rest of the machine.
pub(super) fn go_private() -> io::Result<()> {
    Ok(mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?)
}

fn tree(path: &Path) -> io::Result<OwnedFd> {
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
fn make_read_only(tree: impl AsFd, with_inner: bool) -> io::Result<()> {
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

/// An overlay that never waits for the disk. `scratch` is a folder to be made beside `upper`.
fn overlay(lower: &[&Path], upper: &Path, scratch: &Path) -> io::Result<OwnedFd> {
    let [work, point] = ["work", "point"].map(|name| scratch.join(name));
    [upper, &work, &point].into_iter().try_for_each(fs::create_dir_all)?;
    // By descriptor, so that no name has to be escaped.
    let dirs =
        [upper, &work].iter().chain(lower).map(File::open).collect::<io::Result<Vec<_>>>()?;
    let names = Vec::from_iter(dirs.iter().map(|dir| format!("/proc/self/fd/{}", dir.as_raw_fd())));
    let options = format!(
        "upperdir={},workdir={},lowerdir={},userxattr,volatile,index=off",
        names[0],
        names[1],
        names[2..].join(":")
    );
    mount::mount("overlay", &point, "overlay", MountFlags::empty(), &*CString::new(options)?)?;
    tree(&point)
}

/// A path with the symlinks resolved in as much of it as exists.
fn real(path: &Path) -> PathBuf {
    let resolve = |dir: &Path| Some(dir.canonicalize().ok()?.join(path.strip_prefix(dir).ok()?));
    path.ancestors().find_map(resolve).map_or(path.into(), |it| it.components().collect())
}

fn attach(tree: &OwnedFd, at: &Path) -> io::Result<()> {
    mount::move_mount(tree, "", CWD, at, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
    if at.parent().is_none() {
        rustix::process::fchdir(tree)?;
        rustix::process::chroot(".")?;
    }
    Ok(())
}

fn make_point(tree: &OwnedFd, at: &Path) -> io::Result<()> {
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
struct Scene {
    trees: Vec<(PathBuf, OwnedFd, Role)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Its place is made if need be.
    Needed,
    /// It is left out where there is no such directory.
    Spare,
    /// The same, and it takes no writes.
    Blind,
}

impl Scene {
    fn add_system(&mut self, plan: &Plan, is_whole: bool) -> io::Result<()> {
        for (at, name) in [("/tmp", "tmp"), ("/var/tmp", "var-tmp")] {
            let dir = plan.folder.join(name);
            fs::create_dir_all(&dir).and_then(|()| system::set_mode(&dir, 0o1777))?;
            self.trees.push((at.into(), tree(&dir)?, Role::Spare));
        }
        for at in ["/dev", "/sys"].into_iter().filter(|_| is_whole) {
            self.trees.extend(
                tree(at.as_ref()).and_then(|it| {
                    make_read_only(&it, true).map(|()| (at.into(), it, Role::Spare))
                }),
            );
        }
        self.trees.push(("/dev/shm".into(), fresh(Some("1777"))?, Role::Spare));
        // A container that masks parts of its /proc allows no other.
        self.trees.push((
            "/proc".into(),
            fresh(None).or_else(|_| tree("/proc".as_ref()))?,
            Role::Spare,
        ));
        Ok(())
    }

    fn add_caches(&mut self, plan: &Plan, root: &Path, command: &mut Command) {
        for (number, (name, variable)) in CACHES.into_iter().enumerate() {
            let given =
                variable.and_then(env::var_os).map(PathBuf::from).filter(|it| it.is_absolute());
            let Some(dir) = given.or_else(|| Some(env::home_dir()?.join(name))).map(|it| real(&it))
            else {
                continue;
            };
            if dir.starts_with(root)
                || plan.bounds.binds.iter().any(|bind| dir.starts_with(real(bind.as_ref())))
            {
                continue;
            }
            let scratch = plan.folder.join(format!("cache-{number}"));
            match dir.is_dir().then(|| overlay(&[&dir], &scratch.join("upper"), &scratch)) {
                Some(Ok(layer)) => self.trees.push((dir, layer, Role::Needed)),
                _ => _ = command.envs(variable.map(|it| (it, Path::new("/tmp").join(name)))),
            }
        }
    }

    fn show(mut self) -> io::Result<()> {
        self.trees.sort_by_key(|(at, ..)| at.components().count());
        let mut covers = Vec::new();
        for (at, tree, role) in self.trees {
            let naming =
                |cause: io::Error| io::Error::new(cause.kind(), format!("{}: {cause}", shown(&at)));
            if role != Role::Needed && !at.symlink_metadata().is_ok_and(|it| it.is_dir()) {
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
            covers.extend((role == Role::Blind).then_some(tree));
        }
        covers.iter().try_for_each(|cover| make_read_only(cover, false))
    }
}

/// Returns where the workspace now is.
pub(super) fn arrange(plan: &Plan, command: &mut Command) -> Result<PathBuf, Report> {
    let unconfined =
        |cause| Report::Unconfined(format!("this kernel cannot arrange its mounts ({cause})"));
    let (stage, mut scene) = (&plan.stage, Scene::default());
    let root = real(plan.bounds.at.as_ref().map_or(&stage.at, Path::new));
    let is_whole = root.parent().is_none();
    scene.add_system(plan, is_whole).map_err(unconfined)?;
    for dir in [&plan.home].into_iter().chain(&stage.hidden).filter(|dir| !dir.starts_with(&root)) {
        scene.trees.push((real(dir), fresh(Some("755")).map_err(unconfined)?, Role::Blind));
    }
    if !is_whole {
        scene.add_caches(plan, &root, command);
    }
    for bind in plan.bounds.binds.iter().map(Path::new) {
        let failed = |cause| Report::Failed(cannot(format!("bind {}", shown(bind)))(cause));
        scene.trees.push((real(bind), tree(bind).map_err(failed)?, Role::Needed));
    }
    let workspace = match &Vec::from_iter(stage.lower.iter().map(|it| &**it))[..] {
        [] => tree(&stage.files)
            .map_err(|cause| format!("cannot reach {} ({cause})", shown(&stage.files))),
        lower => overlay(lower, &stage.files, &plan.folder.join("overlay")).map_err(|cause| {
            format!("the kernel refused the overlay ({cause}); the home's disk may not allow one")
        }),
    };
    scene.trees.push((root.clone(), workspace.map_err(Report::Unfit)?, Role::Needed));
    File::open("/").and_then(|all| make_read_only(all, true)).map_err(unconfined)?;
    scene.show().map_err(|cause| Report::Failed(cannot("arrange the command's view")(cause)))?;
    command.envs(env::var_os("TMPDIR").map(|_| ("TMPDIR", "/tmp")));
    Ok(root)
}
