//! Users, processes and files on Linux and macOS.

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

pub(crate) fn owner() -> Owner {
    Owner { uid: process::geteuid().as_raw(), gid: process::getegid().as_raw() }
}

pub(crate) fn is_root() -> bool {
    process::geteuid().is_root()
}

/// Whether a path has this process's user and group.
pub(crate) fn is_own(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| Owner { uid: it.uid(), gid: it.gid() } == owner())
}

/// Differs after the machine has started again, where the system tells.
pub(crate) fn boot() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

/// Makes a folder and those above it, for this user alone.
pub(crate) fn private_dirs(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

pub(crate) fn private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(dir)
}

/// Makes a folder and those above it with the usual mode, whatever this process's umask is.
pub(crate) fn shared_dirs(dir: &Path) -> io::Result<()> {
    let missing = Vec::from_iter(dir.ancestors().take_while(|it| !it.exists()));
    fs::create_dir_all(dir)?;
    missing.into_iter().try_for_each(|it| set_mode(it, 0o755))
}

/// The user and process namespaces that this process is in.
pub(crate) fn namespaces() -> String {
    let link = |kind| fs::read_link(format!("/proc/self/ns/{kind}")).unwrap_or_default();
    ["user", "pid"].map(|kind| link(kind).display().to_string()).join(" ")
}

pub(crate) fn kill(pid: u32) {
    if let Some(pid) = process::Pid::from_raw(pid as i32) {
        let _ = process::kill_process(pid, process::Signal::KILL);
    }
}

/// Keeps others out of a folder if it `is_secret`. Returns its user, if that is another.
pub(crate) fn secure(dir: &Path, is_secret: bool) -> io::Result<Option<u32>> {
    let found = fs::metadata(dir)?;
    if found.uid() == owner().uid && is_secret && found.mode() & 0o077 != 0 {
        set_mode(dir, 0o700)?;
    }
    Ok(Some(found.uid()).filter(|uid| *uid != owner().uid))
}

pub(crate) fn sync_names(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()
}

pub(crate) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(mode))
}

/// A path to the same node that leaves room for one more name. It leads through directories that
/// are added to `waypoints`, and holds while those are open.
pub(crate) fn shortened(mut path: PathBuf, waypoints: &mut Vec<File>) -> io::Result<PathBuf> {
    const ROOMY: usize = 3800;
    while cfg!(target_os = "linux") && path.as_os_str().len() > ROOMY {
        let dir = path.ancestors().find(|it| it.as_os_str().len() <= ROOMY).unwrap_or(&path);
        let number = waypoints.push_mut(File::open(dir)?).as_raw_fd();
        path = Path::new(&format!("/proc/self/fd/{number}"))
            .join(path.strip_prefix(dir).unwrap_or(&path));
    }
    Ok(path)
}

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

/// Makes a symlink, or a node of another kind that this user can make.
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

/// Makes what hides a lower layer's entry in an overlay.
pub(crate) fn make_whiteout(path: &Path) -> io::Result<()> {
    make_node(path, Kind::CharDevice, (0, 0))
}

/// Whether an overlay's directory hides all of the lower layers'.
pub(crate) fn is_opaque(dir: &Path) -> bool {
    let mut value = [0; 1];
    rustix::fs::lgetxattr(dir, "user.overlay.opaque", &mut value[..]).is_ok() && value == *b"y"
}

/// Has a directory of a layer hide all of the lower layers'.
pub(crate) fn make_opaque(dir: &Path) -> io::Result<()> {
    Ok(rustix::fs::lsetxattr(dir, "user.overlay.opaque", b"y", rustix::fs::XattrFlags::empty())?)
}

/// Whether removing this name would free what it takes on the disk.
pub(crate) fn is_only_link(meta: &std::fs::Metadata) -> bool {
    meta.is_dir() || std::os::unix::fs::MetadataExt::nlink(meta) == 1
}

/// Whether writes through an overlay cause events in its upper folder. Before Linux 6.8 not all do.
pub(crate) fn has_upper_events() -> bool {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let mut numbers =
        release.split(|c: char| !c.is_ascii_digit()).map_while(|it| it.parse::<u32>().ok());
    (numbers.next(), numbers.next()) >= (Some(6), Some(8))
}

/// A path to a directory that is open, which holds whatever is mounted or renamed. Only Linux has
/// one.
pub(crate) fn path_of_open(dir: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}/.", dir.as_raw_fd()).into()
}

/// The inode's number and its time of birth, which together tell a folder from a later one at its
/// path.
pub(crate) fn folder_identity(dir: &Path) -> io::Result<(u64, i64)> {
    let meta = dir.symlink_metadata()?;
    let born = meta.created().ok().and_then(|it| it.duration_since(std::time::UNIX_EPOCH).ok());
    Ok((meta.ino(), born.map_or(0, |it| it.as_nanos() as i64)))
}

pub(crate) fn free_space(dir: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(dir)?;
    // A disk that cannot say reports no blocks at all.
    Ok(if disk.f_blocks == 0 { u64::MAX } else { disk.f_bavail.saturating_mul(disk.f_frsize) })
}

/// Gives an empty file `len` bytes of the disk. Only Linux keeps files without copying, and needs
/// that.
pub(crate) fn allocate(file: &File, len: u64) -> io::Result<()> {
    match cfg!(target_os = "linux") {
        true => Ok(rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, len)?),
        false => Ok(()),
    }
}

/// The bytes that a node takes on its disk.
pub(crate) fn allocated(meta: &fs::Metadata) -> u64 {
    meta.blocks() * 512
}

/// Whether a copy of `original` in `dir` would share its blocks.
pub(crate) fn can_share_blocks(original: &Path, dir: &Path) -> bool {
    let attempt = || {
        sandfs_core::DiskFile::reflink(
            tempfile::NamedTempFile::new_in(dir)?.as_file(),
            &File::open(original)?,
        )
    };
    attempt().is_ok()
}

pub(crate) fn has_other_mode(mode: u32, attr: &Attr) -> bool {
    attr.kind != Kind::Symlink && mode != attr.mode
}

pub(crate) fn remove_node(path: &Path, is_dir: bool) -> io::Result<()> {
    if is_dir { fs::remove_dir(path) } else { fs::remove_file(path) }
}

/// Has every program that opens `file` wait until it is closed. That is possible only on Linux, and
/// only while no program has it open, for which this waits a moment.
#[cfg_attr(target_os = "linux", allow(unsafe_code, reason = "rustix has no leases"))]
pub(crate) fn hold_off_openers(file: &File) {
    #[cfg(target_os = "linux")]
    for attempt in 0..40 {
        /// Chooses the signal that tells of a program that waits. That one is ignored by default.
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

/// Keeps all descriptors but the standard three from the children of this process.
pub(crate) fn keep_descriptors() {
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
}

/// Has a child get no signal from the terminal.
pub(crate) fn apart(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// Has a child of the command outlive its terminal. Here that is the child's own doing.
pub(crate) fn detached(command: &mut Command) -> &mut Command {
    command
}

/// Makes this process a daemon's first, which leaves the terminal if it `is_detached`.
pub(crate) fn settle(is_detached: bool) -> io::Result<()> {
    if is_detached {
        process::setsid()?;
    }
    process::umask(rustix::fs::Mode::from_raw_mode(0o077));
    Ok(())
}

pub(crate) fn close_stderr() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stderr(File::options().write(true).open("/dev/null")?)?)
}

pub(crate) fn allow_many_files() {
    let mut files = process::getrlimit(Resource::Nofile);
    // macOS has no maximum, and refuses more than this.
    files.current = files.maximum.or(Some(10_240));
    let _ = process::setrlimit(Resource::Nofile, files);
}

/// Asks a child to end in good order.
pub(crate) fn terminate(child: &mut tokio::process::Child) {
    if let Some(pid) = child.id().and_then(|id| process::Pid::from_raw(id as i32)) {
        let _ = process::kill_process(pid, process::Signal::TERM);
    }
}

/// The requests to end that this process gets from now on.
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

/// What tells a process from a later one with its id, for as long as it runs.
#[cfg(target_os = "linux")]
pub(crate) fn birth(pid: u32) -> Option<String> {
    /// The kernel's flag for a task that has begun to exit. It may hang in that, on its own mount.
    const EXITING: u64 = 4;
    let stat = String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/stat")).ok()?).into_owned();
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let flags: u64 = fields.get(6)?.parse().ok()?;
    fields.get(19).filter(|_| flags & EXITING == 0).map(|&time| time.to_owned())
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn birth(pid: u32) -> Option<String> {
    process::test_kill_process(process::Pid::from_raw(pid as i32)?).ok().map(|()| String::new())
}
