//! The system calls for users, processes and files on Linux and macOS. `windows.rs` has the same
//! items.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::{
        fd::AsRawFd,
        unix::{
            fs::{DirBuilderExt, MetadataExt, PermissionsExt},
            process::CommandExt,
        },
    },
    path::{Path, PathBuf},
    process::Command,
};

use rustix::{
    fs::{AtFlags, CWD, Timespec, Timestamps},
    process::{self, Resource},
};
use sandfs_core::{Attr, Kind, Owner, os_str};

pub(crate) use std::os::unix::fs::symlink as link_dir;

/// Returns the effective user and group of this process.
pub(crate) fn owner() -> Owner {
    Owner { uid: process::geteuid().as_raw(), gid: process::getegid().as_raw() }
}

pub(crate) fn is_root() -> bool {
    process::geteuid().is_root()
}

/// Returns whether a path has this process's user and group.
pub(crate) fn is_owned_by_user(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| Owner { uid: it.uid(), gid: it.gid() } == owner())
}

/// Returns a value that changes when the machine restarts. It is empty if the system has none.
pub(crate) fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

/// Creates a folder and its missing parents, with access for this user only.
pub(crate) fn create_private_dirs(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// Creates one folder with access for this user only. Fails if it exists.
pub(crate) fn create_private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(dir)
}

/// Creates a folder and its missing parents with mode 755, whatever this process's umask is.
pub(crate) fn create_public_dirs(dir: &Path) -> io::Result<()> {
    let missing = Vec::from_iter(dir.ancestors().take_while(|it| !it.exists()));
    fs::create_dir_all(dir)?;
    missing.into_iter().try_for_each(|it| set_mode(it, 0o755))
}

/// Returns a string that identifies the user and process namespaces of this process.
pub(crate) fn namespaces() -> String {
    let link = |kind| fs::read_link(format!("/proc/self/ns/{kind}")).unwrap_or_default();
    ["user", "pid"].map(|kind| link(kind).display().to_string()).join(" ")
}

pub(crate) fn kill(pid: u32) {
    if let Some(pid) = process::Pid::from_raw(pid as i32) {
        let _ = process::kill_process(pid, process::Signal::KILL);
    }
}

/// Returns the id of the folder's owner if that is another user. Otherwise, with `is_private`, it
/// removes all access for others.
pub(crate) fn restrict_to_owner(dir: &Path, is_private: bool) -> io::Result<Option<u32>> {
    let found = fs::metadata(dir)?;
    if found.uid() == owner().uid && is_private && found.mode() & 0o077 != 0 {
        set_mode(dir, 0o700)?;
    }
    Ok(Some(found.uid()).filter(|uid| *uid != owner().uid))
}

/// Makes a directory's entries durable.
pub(crate) fn sync_dir(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()
}

pub(crate) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(mode))
}

/// Returns a path to the same node that is short enough to have one more name appended. On Linux a
/// long path is rewritten to start at an open directory. That directory is added to `open_dirs`,
/// and the path is valid while it stays open.
pub(crate) fn shorten_path(mut path: PathBuf, open_dirs: &mut Vec<File>) -> io::Result<PathBuf> {
    const MAX_LEN: usize = 3800;
    while cfg!(target_os = "linux") && path.as_os_str().len() > MAX_LEN {
        let dir = path.ancestors().find(|it| it.as_os_str().len() <= MAX_LEN).unwrap_or(&path);
        let number = open_dirs.push_mut(File::open(dir)?).as_raw_fd();
        path = Path::new(&format!("/proc/self/fd/{number}"))
            .join(path.strip_prefix(dir).unwrap_or(&path));
    }
    Ok(path)
}

/// Gives a node the mode and the time of `attr`, without following a symlink. Only root also sets
/// the owner.
pub(crate) fn set_attributes(path: &Path, attr: &Attr) -> io::Result<()> {
    if let Some(Owner { uid, gid }) = attr.owner.filter(|it| *it != owner() && is_root()) {
        std::os::unix::fs::lchown(path, Some(uid), Some(gid))?;
    }
    if attr.kind != Kind::Symlink {
        set_mode(path, attr.mode)?;
    }
    let (tv_sec, nanos) = attr.mtime.split();
    let time = Timespec { tv_sec, tv_nsec: nanos.into() };
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

#[cfg(target_os = "linux")]
fn make_node(path: &Path, kind: Kind, (major, minor): (u32, u32)) -> io::Result<()> {
    use rustix::fs::{FileType, Mode, makedev, mknodat};
    let kind = match kind {
        Kind::Fifo => FileType::Fifo,
        Kind::Socket => FileType::Socket,
        Kind::BlockDevice => FileType::BlockDevice,
        _ => FileType::CharacterDevice,
    };
    Ok(mknodat(CWD, path, kind, Mode::empty(), makedev(major, minor))?)
}

#[cfg(not(target_os = "linux"))]
fn make_node(_: &Path, _: Kind, _: (u32, u32)) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Creates a symlink to `target`, or else a FIFO, socket or device. A node that this user cannot
/// create is skipped without an error.
pub(crate) fn make_special(path: &Path, attr: &Attr, target: Option<&[u8]>) -> io::Result<()> {
    let made = match target {
        Some(target) => std::os::unix::fs::symlink(os_str(target), path),
        None => make_node(path, attr.kind, attr.device),
    };
    match made {
        Err(cause)
            if target.is_none()
                && matches!(
                    cause.kind(),
                    io::ErrorKind::PermissionDenied | io::ErrorKind::Unsupported
                ) =>
        {
            Ok(())
        }
        made => made.and_then(|()| set_attributes(path, attr)),
    }
}

/// Creates a whiteout, which hides a lower layer's entry in an overlay.
pub(crate) fn make_whiteout(path: &Path) -> io::Result<()> {
    make_node(path, Kind::CharDevice, (0, 0))
}

/// Returns whether an overlay's directory is opaque, which hides the lower layers' entries in it.
pub(crate) fn is_opaque(dir: &Path) -> bool {
    let mut value = [0; 1];
    rustix::fs::lgetxattr(dir, "user.overlay.opaque", &mut value[..]).is_ok() && value == *b"y"
}

/// Marks a directory of a layer as [opaque](is_opaque).
pub(crate) fn make_opaque(dir: &Path) -> io::Result<()> {
    Ok(rustix::fs::lsetxattr(dir, "user.overlay.opaque", b"y", rustix::fs::XattrFlags::empty())?)
}

/// Returns whether removing this name would free the node's disk space.
pub(crate) fn is_only_link(meta: &std::fs::Metadata) -> bool {
    meta.is_dir() || std::os::unix::fs::MetadataExt::nlink(meta) == 1
}

/// Returns whether every write through an overlay causes a file event in its upper folder. That is
/// so from Linux 6.8 on.
pub(crate) fn has_upper_events() -> bool {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let mut numbers =
        release.split(|c: char| !c.is_ascii_digit()).map_while(|it| it.parse::<u32>().ok());
    (numbers.next(), numbers.next()) >= (Some(6), Some(8))
}

/// Returns a path to an open directory that stays valid across mounts and renames. It works only on
/// Linux.
pub(crate) fn path_of_open(dir: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}/.", dir.as_raw_fd()).into()
}

/// Returns the folder's inode number and creation time. Together they distinguish it from a later
/// folder at the same path.
pub(crate) fn folder_identity(dir: &Path) -> io::Result<(u64, i64)> {
    let meta = dir.symlink_metadata()?;
    let created = meta.created().ok().and_then(|it| it.duration_since(std::time::UNIX_EPOCH).ok());
    Ok((meta.ino(), created.map_or(0, |it| it.as_nanos() as i64)))
}

/// Returns the bytes that this user can still write on the disk of `dir`.
pub(crate) fn free_space(dir: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(dir)?;
    // A disk that does not know its size reports zero blocks.
    Ok(if disk.f_blocks == 0 { u64::MAX } else { disk.f_bavail.saturating_mul(disk.f_frsize) })
}

/// Allocates `len` bytes of disk space for an empty file. It does nothing outside Linux, because
/// only there does the store adopt files and need a reserve for that.
pub(crate) fn allocate(file: &File, len: u64) -> io::Result<()> {
    match cfg!(target_os = "linux") {
        true => Ok(rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, len)?),
        false => Ok(()),
    }
}

/// Returns the bytes that a node takes on its disk.
pub(crate) fn allocated(meta: &fs::Metadata) -> u64 {
    meta.blocks() * 512
}

/// Returns whether a copy of `original` in `dir` can be a reflink.
pub(crate) fn can_share_blocks(original: &Path, dir: &Path) -> bool {
    let attempt = || {
        sandfs_core::DiskFile::reflink(
            tempfile::NamedTempFile::new_in(dir)?.as_file(),
            &File::open(original)?,
        )
    };
    attempt().is_ok()
}

/// Returns whether a host node's `mode` differs from that of `attr` in a way that can be set.
pub(crate) fn has_other_mode(mode: u32, attr: &Attr) -> bool {
    attr.kind != Kind::Symlink && mode != attr.mode
}

pub(crate) fn remove_node(path: &Path, is_dir: bool) -> io::Result<()> {
    if is_dir { fs::remove_dir(path) } else { fs::remove_file(path) }
}

/// Takes a write lease, so that every program that opens `file` waits until it is closed.
///
/// Only Linux has leases. It grants one only while no other program has the file open, so this
/// retries for a few milliseconds and then goes on without it.
#[cfg_attr(target_os = "linux", allow(unsafe_code, reason = "rustix has no leases"))]
pub(crate) fn take_write_lease(file: &File) {
    #[cfg(target_os = "linux")]
    for attempt in 0..40 {
        /// The command that chooses the signal for a waiting opener. SIGURG is ignored by default.
        const F_SETSIG: libc::c_int = 10;
        let fd = file.as_raw_fd();
        // SAFETY: both calls take plain numbers, and the descriptor is open.
        let is_held = unsafe {
            libc::fcntl(fd, F_SETSIG, libc::SIGURG) == 0
                && libc::fcntl(fd, libc::F_SETLEASE, libc::F_WRLCK) == 0
        };
        if is_held || io::Error::last_os_error().kind() != io::ErrorKind::WouldBlock {
            return;
        }
        std::thread::sleep(std::time::Duration::from_micros(10 * attempt));
    }
    let _ = file;
}

/// Keeps child processes from inheriting any descriptor but the standard three.
pub(crate) fn set_close_on_exec() {
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
}

/// Starts a child in its own process group, so that it gets no signal from the terminal.
pub(crate) fn new_process_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// Lets a child outlive this process's terminal. It does nothing on Unix, where the child calls
/// `setsid` itself.
pub(crate) fn detach_from_terminal(command: &mut Command) -> &mut Command {
    command
}

/// Gives the daemon's first process a private umask. With `is_detached` it also leaves the
/// terminal.
pub(crate) fn daemonize(is_detached: bool) -> io::Result<()> {
    if is_detached {
        process::setsid()?;
    }
    process::umask(rustix::fs::Mode::from_raw_mode(0o077));
    Ok(())
}

/// Redirects stderr to `/dev/null`, so that the reader of its pipe sees the end.
pub(crate) fn close_stderr() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stderr(File::options().write(true).open("/dev/null")?)?)
}

/// Raises the limit on open files to the maximum.
pub(crate) fn raise_open_file_limit() {
    let mut files = process::getrlimit(Resource::Nofile);
    // macOS reports no maximum, but refuses more than 10,240.
    files.current = files.maximum.or(Some(10_240));
    let _ = process::setrlimit(Resource::Nofile, files);
}

/// Asks a child to shut down cleanly.
pub(crate) fn terminate(child: &mut tokio::process::Child) {
    if let Some(pid) = child.id().and_then(|id| process::Pid::from_raw(id as i32)) {
        let _ = process::kill_process(pid, process::Signal::TERM);
    }
}

/// A listener for the signals that ask this process to stop.
pub(crate) struct StopSignals([tokio::signal::unix::Signal; 2]);

impl StopSignals {
    pub fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    }
}

/// Returns the start time of a running process, which distinguishes it from a later one with the
/// same id. Returns `None` once the process has begun to exit.
#[cfg(target_os = "linux")]
pub(crate) fn process_start_time(pid: u32) -> Option<String> {
    /// The kernel's flag for a task that has begun to exit. Such a task can hang on a mount that it
    /// served itself.
    const EXITING: u64 = 4;
    let stat = String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/stat")).ok()?).into_owned();
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let flags: u64 = fields.get(6)?.parse().ok()?;
    let start_time = fields.get(19)?;
    (flags & EXITING == 0).then(|| (*start_time).to_owned())
}

/// Returns an empty string while the process runs, because its start time is not read here.
#[cfg(not(target_os = "linux"))]
pub(crate) fn process_start_time(pid: u32) -> Option<String> {
    process::test_kill_process(process::Pid::from_raw(pid as i32)?).ok().map(|()| String::new())
}
