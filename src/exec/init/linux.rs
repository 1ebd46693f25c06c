//! The init process itself, which creates a sandbox's namespaces and stays in them as their first
//! process.
#![allow(unsafe_code, reason = "std can neither make a namespace nor go on in a child")]

use std::{
    fs,
    io::{self, Read},
    os::fd::AsRawFd,
    process::ExitCode,
    time::Duration,
};

use rustix::{
    net::{AddressFamily, SocketType, socket},
    process::{self, Pid, Signal, WaitOptions},
};

use super::{MountError, MountLayout, mounts};
use crate::{
    api::InitInfo,
    exec::sandbox::HELD,
    platform::{exec_folder::ExecFolder, frame, system},
};

fn unshare(flags: libc::c_int) -> io::Result<()> {
    // SAFETY: it touches no memory, and none of the flags is for the table of descriptors.
    if unsafe { libc::unshare(flags) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Makes the next child the first process of a new PID namespace, with the right to mount there.
fn unshare_processes(as_root: bool) -> io::Result<()> {
    let uid = process::geteuid().as_raw();
    let gid = process::getegid().as_raw();
    // Root needs no user namespace. Without one it can still give files to other users.
    if uid == 0 && unshare(libc::CLONE_NEWPID).is_ok() {
        return Ok(());
    }
    unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWPID)?;
    let inside = |id| if as_root { 0 } else { id };
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{} {uid} 1", inside(uid)))?;
    fs::write("/proc/self/gid_map", format!("{} {gid} 1", inside(gid)))
}

/// Moves this process into a new network namespace, and brings its loopback interface up.
fn unshare_network() -> io::Result<()> {
    unshare(libc::CLONE_NEWNET)?;
    let socket = socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: zeros are a valid request, and the call only reads it.
    let outcome = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as _));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    if outcome == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn reply<T: serde::Serialize>(value: &T) -> io::Result<()> {
    frame::send(&mut io::stdout(), value)
}

/// Runs as the first process of the namespace. It mounts the layout, and then waits until nothing
/// needs the sandbox. When it ends, the kernel kills all other processes there.
fn run_as_pid_one(no_network: bool, is_root: bool) -> io::Result<()> {
    let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
    // SAFETY: ignoring the signal runs no code. The kernel then reaps the orphans by itself.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    let named = |kind: &'static str| {
        move |cause: io::Error| format!("no {kind} namespace can be made here ({cause})")
    };
    let network = if no_network { unshare_network().map_err(named("network")) } else { Ok(()) };
    let made = network.and_then(|()| {
        unshare(libc::CLONE_NEWNS).and_then(|()| mounts::stop_propagation()).map_err(named("mount"))
    });
    reply(&made)?;
    made.map_err(io::Error::other)?;

    let pid = fs::read_link("/proc/self")?.to_string_lossy().parse().map_err(io::Error::other)?;
    let start_time = system::process_start_time(pid);
    let layout = frame::receive::<MountLayout>(&mut io::stdin())?;
    // After the mounts, these folders can be reached only through descriptors.
    let own = fs::File::open(&*layout.folder)?;
    let layers = layout.lower.first().and_then(|layer| layer.parent());
    let _in_use = layers.map(|dir| ExecFolder(dir.into()).lock_busy()).transpose()?;
    let mounted = match mounts::mount_layout(&layout, is_root) {
        Ok(mounted) => mounted,
        Err(error) => return reply(&Err::<InitInfo, MountError>(error)),
    };
    reply(&Ok::<_, MountError>(InitInfo {
        pid,
        start_time,
        root: mounted.root.into(),
        has_own_proc: mounted.has_own_proc,
        has_own_network: no_network,
        private_home: mounted.private_home.map(Into::into),
        covered: mounted.covered.iter().map(|(at, dir)| (at.into(), dir.as_raw_fd())).collect(),
    }))?;

    // The end of stdin means that the host has died.
    let _ = io::stdin().read_to_end(&mut Vec::new());
    let folder = ExecFolder(system::path_of_open(&own));
    while folder.path(HELD).exists() {
        std::thread::sleep(Duration::from_secs(5));
    }
    // A command that was just registered may not have locked the folder yet.
    std::thread::sleep(Duration::from_millis(500));
    folder.await_idle();
    Ok(())
}

/// Runs `sandfs daemon init`.
pub(crate) fn run(as_root: bool, no_network: bool) -> ExitCode {
    // SAFETY: this process has one thread, and owns no descriptor beyond the standard three.
    unsafe { close_fds::close_open_fds(3, &[]) };
    let _ = process::setsid();
    process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    let is_root = system::is_root();
    if let Err(cause) = unshare_processes(as_root) {
        let _ = reply(&Err::<(), _>(format!("no user namespace can be made here ({cause})")));
        return ExitCode::FAILURE;
    }
    // SAFETY: this process has one thread, so the child can do all that it could.
    match unsafe { libc::fork() } {
        0 => std::process::exit(run_as_pid_one(no_network, is_root).is_err().into()),
        ..0 => ExitCode::FAILURE,
        first => {
            let _ = process::waitpid(Pid::from_raw(first), WaitOptions::empty());
            ExitCode::SUCCESS
        }
    }
}
