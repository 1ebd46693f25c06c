//! Mounts on Linux: the kernel's table, `mount(2)`, and the client's cache.

use std::{
    collections::BTreeSet,
    ffi::{CString, OsString},
    fs::{self, File},
    io,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{AtFlags, CWD, StatxFlags},
    io::Errno,
    mount::{self, MountFlags, UnmountFlags},
};
use sandfs_core::{Error, Result, quote};

use super::{root_step::Force, support::WITHOUT_MOUNT, table::Row};
use crate::platform::{cannot, shown};

const MOUNTINFO: &str = "/proc/self/mountinfo";
/// The most that a mount holds of unwritten data. A fork waits for that to be written, and a
/// machine that is short of memory must not wait long on a daemon that needs memory itself.
const MAX_DIRTY: u64 = 32 << 20;

pub(crate) const GET_CLIENT: &str = "load it with \"sudo modprobe nfsv3\" (for a container, on its host), or boot a kernel that has it";

/// Whether the kernel has an NFS client, built in, loaded, or as a module that it can load.
pub(crate) fn has_client() -> bool {
    let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
    let release = read("/proc/sys/kernel/osrelease");
    read("/proc/filesystems").lines().any(|line| line.ends_with("\tnfs"))
        || read(&format!("/lib/modules/{}/modules.dep", release.trim())).contains("/nfsv3.ko")
}

/// Undoes the `\040` with which the kernel writes a space and the like.
fn unescape(mut field: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some((&first, rest)) = field.split_first() {
        let digits = rest.get(..3).filter(|_| first == b'\\').and_then(|d| str::from_utf8(d).ok());
        let escaped = digits.and_then(|digits| u8::from_str_radix(digits, 8).ok());
        bytes.push(escaped.unwrap_or(first));
        field = &rest[if escaped.is_some() { 3 } else { 0 }..];
    }
    bytes
}

pub(super) fn row(line: &[u8]) -> Option<Row> {
    let fields: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
    let dash = 6 + fields.get(6..)?.iter().position(|field| field == b"-")?;
    let text = |index: usize| Some(String::from_utf8_lossy(fields.get(index)?).into_owned());
    Some(Row {
        dir: OsString::from_vec(unescape(fields[4])).into(),
        device: text(2)?,
        kind: text(dash + 1)?,
        source: unescape(fields.get(dash + 2)?),
        options: text(dash + 3)?,
    })
}

pub(super) fn rows() -> Result<Vec<Row>> {
    let text = fs::read(MOUNTINFO).map_err(cannot("read the table of mounts"))?;
    Ok(text.split(|&byte| byte == b'\n').filter_map(row).collect())
}

/// Tells of changes to the table.
pub(super) struct Probe(File);

impl Probe {
    pub fn new() -> io::Result<Self> {
        File::open(MOUNTINFO).map(Self)
    }

    /// Whether there was one since it was last asked. If it `waits`, until there is.
    pub fn has_changed(&self, waits: bool) -> bool {
        poll(&mut [PollFd::new(&self.0, PollFlags::PRI)], (!waits).then_some(&Timespec::default()))
            != Ok(0)
    }
}

pub(super) fn mount(device: &str, dir: &Path, options: &str, read_only: bool) -> Result<()> {
    let mut flags = MountFlags::NOSUID | MountFlags::NODEV;
    flags.set(MountFlags::RDONLY, read_only);
    let options = CString::new(options).map_err(cannot("mount"))?;
    mount::mount(device, dir, "nfs", flags, &*options).map_err(mount_failed(dir))?;
    cap_dirty_memory(dir);
    Ok(())
}

pub(super) fn bind(from: &Path, dir: &Path) -> Result<()> {
    mount::mount_bind(from, dir).map_err(mount_failed(dir))
}

pub(super) fn unmount(dir: &Path, force: Force) -> io::Result<()> {
    let flags = match force {
        Force::None => UnmountFlags::empty(),
        Force::Detach => UnmountFlags::DETACH,
        Force::Abort => UnmountFlags::FORCE,
    };
    Ok(mount::unmount(dir, flags | UnmountFlags::NOFOLLOW)?)
}

fn mount_failed(dir: &Path) -> impl FnOnce(Errno) -> Error {
    move |cause| {
        let error = cannot(format!("mount on {}", shown(dir)))(cause);
        if cause != Errno::PERM {
            return error;
        }
        let why = "root lacks CAP_SYS_ADMIN here, as in a container that is not privileged";
        Error::new(error.kind(), format!("{error}: {why}. {WITHOUT_MOUNT}"))
    }
}

/// Kernels before 6.2 have no such setting, and do without.
fn cap_dirty_memory(dir: &Path) {
    if let Some(row) = rows().unwrap_or_default().iter().rfind(|row| row.dir == dir) {
        let settings = Path::new("/sys/class/bdi").join(&row.device);
        let _ = fs::write(settings.join("max_bytes"), MAX_DIRTY.to_string());
        let _ = fs::write(settings.join("strict_limit"), "1");
    }
}

/// Where anything is mounted.
pub(crate) fn mount_points() -> Vec<PathBuf> {
    rows().unwrap_or_default().into_iter().map(|row| row.dir).collect()
}

/// Some of the processes that have a file or their folder under `dir`.
pub(crate) fn users(dir: &Path) -> Vec<String> {
    let entries =
        |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten().map(|e| e.path());
    let describe = |process: PathBuf| {
        let pid: u32 = process.file_name()?.to_str()?.parse().ok()?;
        let mut held = ["cwd", "exe"]
            .map(|name| process.join(name))
            .into_iter()
            .chain(entries(process.join("fd")));
        held.find(|link| fs::read_link(link).is_ok_and(|path| path.starts_with(dir)))?;
        let name = fs::read(process.join("comm")).ok()?;
        (pid != std::process::id()).then(|| (pid, quote(name.trim_ascii_end()).into_owned()))
    };
    let found: BTreeSet<_> = entries("/proc".into()).filter_map(describe).collect();
    found.into_iter().take(5).map(|(pid, name)| format!("{name} (process {pid})")).collect()
}

/// Has the mount at `dir` write out all that it holds.
pub(crate) fn flush(dir: &Path) -> io::Result<()> {
    // A write that failed is reported to the program that made it.
    File::open(dir).map(|dir| _ = rustix::fs::syncfs(dir))
}

/// Has the client write out what it holds of a node, and ask about it again.
pub(crate) fn revalidate(path: &Path) {
    let flags = AtFlags::STATX_FORCE_SYNC | AtFlags::SYMLINK_NOFOLLOW;
    let _ = rustix::fs::statx(CWD, path, flags, StatxFlags::BASIC_STATS);
}
