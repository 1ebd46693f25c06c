//! Whether this machine can mount at all.

use std::{fs, path::PathBuf};

/// Whether the kernel has an NFS client, built in, loaded, or as a module that it can load.
pub(crate) fn has_nfs_client() -> bool {
    let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
    let release = read("/proc/sys/kernel/osrelease");
    read("/proc/filesystems").lines().any(|line| line.ends_with("\tnfs"))
        || read(&format!("/lib/modules/{}/modules.dep", release.trim())).contains("/nfsv3.ko")
}

/// Where `PATH` has a program.
pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).map(|dir| dir.join(name)).find(|file| file.is_file())
}

pub(crate) const GET_NFS_CLIENT: &str = "load it with \"sudo modprobe nfsv3\" (for a container, on its host), or boot a kernel that has it";

pub(crate) const WITHOUT_MOUNT: &str = "These need no mount: create, fork, push, pull, \
    materialize, changes, diff, merge, apply, and export, whose share a virtual machine or a \
    userspace client such as nfs-ls can use";
