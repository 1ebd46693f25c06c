//! The operating system's NFS mounts of a home's shares. They are always read from the kernel's
//! mount table, and never saved.

mod attach;
mod detach;
#[cfg(not(target_os = "linux"))]
mod fallback;
mod followed_files;
pub(crate) mod git_monitor;
mod guard;
pub(crate) mod helper;
mod kernel_cache;
mod links;
mod mount_command;
pub(crate) mod mounted_folder;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(windows, path = "windows.rs")]
pub(crate) mod os;
pub(crate) mod privileged;
pub(crate) mod programs;
mod table;
mod target;
mod watch;

pub use self::{
    attach::MountPoint,
    detach::{MountLocation, locations},
    mount_command::System,
    table::{Located, Mount, MountTable},
    target::{MountVia, copy_target, is_drive, nfs_failure, nfs_obstacle},
};
pub(crate) use self::{
    attach::free_drive,
    detach::detach,
    followed_files::FollowedFiles,
    guard::{guard_dir, guard_port},
    kernel_cache::MountKernelCache,
    target::copy_at,
    watch::MountWatch,
};

/// Returns what identifies this process's mount namespace. It is `None` on systems other than Linux,
/// whose NFS clients have no option `nocto`.
pub(crate) fn mount_namespace() -> Option<std::ffi::OsString> {
    let link = cfg!(target_os = "linux").then(|| std::fs::read_link("/proc/self/ns/mnt"));
    Some(link?.ok()?.into())
}
