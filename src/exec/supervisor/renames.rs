//! Lets a command rename a directory that comes from an overlay's layers.
//!
//! The kernel fails such a rename with EXDEV unless real root has mounted the overlay, and `git mv`
//! then gives up. A seccomp filter therefore pauses each rename until this process has inspected
//! it. For such a directory, the entries are first moved into a new directory in the upper folder,
//! which replaces the old one. The command's own call then continues, with its own rights.
#![allow(unsafe_code, reason = "neither std nor rustix has seccomp")]

use std::{
    ffi::{CStr, OsStr},
    fs::{self, File},
    io,
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::{
            ffi::OsStrExt,
            fs::{FileExt, MetadataExt},
        },
    },
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
};

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, seccomp_notif, sock_filter};

use super::system::spawn_with_signals_blocked;

/// The architecture as seccomp names it, with the numbers of `renameat` and `renameat2`.
#[cfg(target_arch = "x86_64")]
const CALLS: Option<(u32, [i64; 2])> =
    Some((0xc000_003e, [libc::SYS_renameat, libc::SYS_renameat2]));
#[cfg(target_arch = "aarch64")]
const CALLS: Option<(u32, [i64; 2])> = Some((0xc000_00b7, [38, libc::SYS_renameat2]));
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const CALLS: Option<(u32, [i64; 2])> = None;
/// The number of `rename`, which newer architectures lack.
const PLAIN_RENAME: i64 = if cfg!(target_arch = "x86_64") { 82 } else { -1 };
/// `SECCOMP_IOCTL_NOTIF_SET_FLAGS`, whose flag 1 has the kernel switch to the listener at once.
const SET_FLAGS: libc::Ioctl = 0x4008_2104;

/// Installs the filter for this thread and its future children, and returns the listener.
fn install_filter() -> io::Result<OwnedFd> {
    let (architecture, calls) = CALLS.ok_or(io::ErrorKind::Unsupported)?;
    let statement = |code: u32, k| sock_filter { code: code as u16, jt: 0, jf: 0, k };
    let jump = |k: u32, jt, jf| sock_filter { jt, jf, ..statement(BPF_JMP | BPF_JEQ | BPF_K, k) };
    let mut filter = [
        statement(BPF_LD | BPF_W | BPF_ABS, 4),
        jump(architecture, 0, 4),
        statement(BPF_LD | BPF_W | BPF_ABS, 0),
        jump(PLAIN_RENAME as u32, 3, 0),
        jump(calls[0] as u32, 2, 0),
        jump(calls[1] as u32, 1, 0),
        statement(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW),
        statement(BPF_RET | BPF_K, libc::SECCOMP_RET_USER_NOTIF),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // With the last flag, no ordinary signal interrupts a call that is being inspected.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
        | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW
        | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the kernel copies the program, which is valid for the call.
    let listener =
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) };
    if listener < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and nothing else owns it. The request takes a plain number.
    unsafe {
        libc::ioctl(listener as i32, SET_FLAGS, 1);
        Ok(OwnedFd::from_raw_fd(listener as i32))
    }
}

/// Reads the path argument of a paused thread, and returns a path by which this process reaches the
/// same node.
fn path_argument(thread: u32, dir: u64, address: u64) -> Option<PathBuf> {
    let own = PathBuf::from(format!("/proc/{thread}"));
    let mut buffer = [0; 4096];
    let len = File::open(own.join("mem")).ok()?.read_at(&mut buffer, address).ok()?;
    let path =
        Path::new(OsStr::from_bytes(CStr::from_bytes_until_nul(&buffer[..len]).ok()?.to_bytes()));
    let start = match (path.strip_prefix("/"), dir as i32) {
        (Ok(rest), _) => return Some(own.join("root").join(rest).components().collect()),
        (_, libc::AT_FDCWD) => own.join("cwd"),
        (_, number) => own.join(format!("fd/{number}")),
    };
    path.file_name().map(|_| start.join(path).components().collect())
}

/// Returns the directories that a call would move within one overlay.
fn moved_dirs(call: &seccomp_notif) -> Option<Vec<PathBuf>> {
    let [a, b, c, d, flags, _] = call.data.args;
    let cwd = libc::AT_FDCWD as u64;
    let is_plain = i64::from(call.data.nr) == PLAIN_RENAME;
    let (from, to) = if is_plain { ((cwd, a), (cwd, b)) } else { ((a, b), (c, d)) };
    let is_dir = |path: &PathBuf| path.symlink_metadata().is_ok_and(|it| it.is_dir());
    let is_exchange =
        i64::from(call.data.nr) == libc::SYS_renameat2 && flags as u32 & libc::RENAME_EXCHANGE != 0;
    let from = path_argument(call.pid, from.0, from.1).filter(|it| is_exchange || is_dir(it))?;
    let to = path_argument(call.pid, to.0, to.1)?;
    let device = |path: &Path| Some(path.parent()?.metadata().ok()?.dev());
    let is_overlay = rustix::fs::statfs(from.parent()?).ok()?.f_type as u64
        == libc::OVERLAYFS_SUPER_MAGIC as u64;
    let moved =
        [Some(from.clone()), is_exchange.then(|| to.clone())].into_iter().flatten().filter(is_dir);
    (is_overlay && device(&from)? == device(&to)?).then(|| moved.collect())
}

fn is_exdev(outcome: &io::Result<()>) -> bool {
    outcome.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::CrossesDevices)
}

/// Moves a directory entirely into the upper folder. If that fails, everything is put back.
fn copy_up(dir: &Path) -> io::Result<()> {
    let meta = dir.symlink_metadata()?;
    // Once it is copied up, a directory that is merged with a layer's reports one link.
    fs::set_permissions(dir, meta.permissions())?;
    if dir.symlink_metadata()?.nlink() > 1 {
        return Ok(());
    }
    // Some disks report one link for every directory, so a trial rename decides.
    let temp = dir.with_file_name(format!(".sandfs-move-{:08x}", fastrand::u32(..)));
    let moved = fs::rename(dir, &temp);
    if !is_exdev(&moved) {
        return moved.and_then(|()| fs::rename(&temp, dir));
    }
    let names = fs::read_dir(dir)?.map(|it| Ok(it?.file_name())).collect::<io::Result<Vec<_>>>()?;
    fs::create_dir(&temp)?;
    let fill = || {
        for name in &names {
            let from = dir.join(name);
            let to = temp.join(name);
            let moved = fs::rename(&from, &to);
            if is_exdev(&moved) {
                copy_up(&from).and_then(|()| fs::rename(&from, &to))
            } else {
                moved
            }?;
        }
        let _ = std::os::unix::fs::lchown(&temp, Some(meta.uid()), Some(meta.gid()));
        File::open(&temp)?.set_modified(meta.modified()?)?;
        fs::set_permissions(&temp, meta.permissions())?;
        fs::rename(&temp, dir)
    };
    fill().inspect_err(|_| {
        for name in names.iter() {
            let _ = fs::rename(temp.join(name), dir.join(name));
        }
        let _ = fs::remove_dir(&temp);
    })
}

/// Lets a paused call continue.
fn continue_call(listener: &OwnedFd, id: u64) {
    let reply = libc::seccomp_notif_resp {
        id,
        val: 0,
        error: 0,
        flags: libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
    };
    // SAFETY: the request only reads the reply.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &reply) };
}

/// Handles paused renames until the listener fails.
fn listen(listener: &Arc<OwnedFd>) {
    loop {
        // SAFETY: zeros are a valid notification, and the request fills in one.
        let (outcome, call) = unsafe {
            let mut call: seccomp_notif = std::mem::zeroed();
            (libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call), call)
        };
        if outcome < 0 {
            match io::Error::last_os_error().raw_os_error() {
                Some(libc::EINTR | libc::ENOENT) => continue,
                _ => return,
            }
        }
        let own = listener.clone();
        let work = move |dirs: Vec<PathBuf>| {
            std::thread::Builder::new().spawn(move || {
                for dir in dirs.iter() {
                    let _ = copy_up(dir);
                }
                continue_call(&own, call.id);
            })
        };
        // Other renames must not wait for a large directory.
        if !matches!(moved_dirs(&call).map(work), Some(Ok(_))) {
            continue_call(listener, call.id);
        }
    }
}

/// Intercepts the renames of every process that this thread starts from now on.
pub(super) fn intercept() -> io::Result<()> {
    let (sender, receiver) = mpsc::channel();
    // The listening thread is started first, so that the filter does not apply to it.
    spawn_with_signals_blocked(move || {
        if let Ok(listener) = receiver.recv() {
            listen(&Arc::new(listener));
        }
    })?;
    sender.send(install_filter()?).map_err(io::Error::other)
}
