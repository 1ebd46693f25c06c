//! Mounts on Linux: the kernel's mount table, `mount(2)`, and the NFS client's cache.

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

use super::{privileged::Force, programs::WITHOUT_MOUNT, table::Row};
use crate::platform::{cannot, quote_path};

const MOUNTINFO: &str = "/proc/self/mountinfo";
/// The most unwritten bytes that a mount may cache. A fork waits for them to be written. A machine
/// that is short of memory must also not wait long for a daemon that needs memory itself.
const MAX_DIRTY: u64 = 32 << 20;
/// How far a mount reads ahead. With the default of 128 KiB, no READ would be longer than that.
const READ_AHEAD: u64 = 2 << 20;

/// Advice for a user whose system has no NFS client.
pub(crate) const GET_CLIENT: &str = "load it with \"sudo modprobe nfsv3\" (for a container, on its \
    host), or boot a kernel that has it";

/// Returns whether the kernel has an NFS client that is built in, loaded, or available as a module.
pub(crate) fn has_client() -> bool {
    let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
    let release = read("/proc/sys/kernel/osrelease");
    read("/proc/filesystems").lines().any(|line| line.ends_with("\tnfs"))
        || read(&format!("/lib/modules/{}/modules.dep", release.trim())).contains("/nfsv3.ko")
}

/// Decodes the octal escapes of the mount table, such as `\040` for a space.
fn unescape(mut field: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some((&first, rest)) = field.split_first() {
        let digits = if first == b'\\' { rest.get(..3) } else { None };
        let digits = digits.and_then(|digits| str::from_utf8(digits).ok());
        let escaped = digits.and_then(|digits| u8::from_str_radix(digits, 8).ok());
        bytes.push(escaped.unwrap_or(first));
        field = &rest[if escaped.is_some() { 3 } else { 0 }..];
    }
    bytes
}

/// Parses one line of `/proc/self/mountinfo`.
pub(super) fn parse_row(line: &[u8]) -> Option<Row> {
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

/// Reads the kernel's mount table.
pub(super) fn rows() -> Result<Vec<Row>> {
    let text = fs::read(MOUNTINFO).map_err(cannot("read the table of mounts"))?;
    Ok(text.split(|&byte| byte == b'\n').filter_map(parse_row).collect())
}

/// Detects changes to the mount table.
pub(super) struct ChangeDetector(File);

impl ChangeDetector {
    pub fn new() -> io::Result<Self> {
        File::open(MOUNTINFO).map(Self)
    }

    /// Returns whether the table has changed since the last call. With `waits` it blocks until it
    /// has.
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
    tune_cache(dir);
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
        let error = cannot(format!("mount on {}", quote_path(dir)))(cause);
        if cause != Errno::PERM {
            return error;
        }
        let why = "root lacks CAP_SYS_ADMIN here, as in a container that is not privileged";
        Error::new(error.kind(), format!("{error}: {why}. {WITHOUT_MOUNT}"))
    }
}

/// Gives a new mount [`READ_AHEAD`], and limits it to [`MAX_DIRTY`]. Kernels before 6.2 lack the
/// second setting, and get no limit.
fn tune_cache(dir: &Path) {
    if let Some(row) = rows().unwrap_or_default().iter().rfind(|row| row.dir == dir) {
        let settings = Path::new("/sys/class/bdi").join(&row.device);
        let _ = fs::write(settings.join("read_ahead_kb"), (READ_AHEAD >> 10).to_string());
        let _ = fs::write(settings.join("max_bytes"), MAX_DIRTY.to_string());
        let _ = fs::write(settings.join("strict_limit"), "1");
    }
}

/// Returns the mount points of all file systems.
pub(crate) fn mount_points() -> Vec<PathBuf> {
    rows().unwrap_or_default().into_iter().map(|row| row.dir).collect()
}

/// Describes up to five other processes that have an open file, their program or their working
/// directory under `dir`.
pub(crate) fn processes_using(dir: &Path) -> Vec<String> {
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

/// Flushes all cached writes of the mount at `dir`.
pub(crate) fn flush(dir: &Path) -> io::Result<()> {
    // The result is ignored, because a failed write is reported to the program that made it.
    File::open(dir).map(|dir| _ = rustix::fs::syncfs(dir))
}

/// Makes the NFS client flush a node and fetch its attributes again.
pub(crate) fn revalidate(path: &Path) {
    let flags = AtFlags::STATX_FORCE_SYNC | AtFlags::SYMLINK_NOFOLLOW;
    let _ = rustix::fs::statx(CWD, path, flags, StatxFlags::BASIC_STATS);
}
