//! Makes a sandbox's namespaces, and stays in them as their first process.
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

use super::{Layout, Refusal, mounts};
use crate::{
    api::InitInfo,
    exec::sandbox::HELD,
    platform::{frame, run_folder::RunFolder, system},
};

fn unshare(flags: libc::c_int) -> io::Result<()> {
    // SAFETY: it touches no memory, and none of the flags is for the table of descriptors.
    if unsafe { libc::unshare(flags) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Has the next child be the first process of a namespace, with the right to mount there.
fn unshare_processes(as_root: bool) -> io::Result<()> {
    let (uid, gid) = (process::geteuid().as_raw(), process::getegid().as_raw());
    // Root keeps all users, so that it can still give files to them.
    if uid == 0 && unshare(libc::CLONE_NEWPID).is_ok() {
        return Ok(());
    }
    unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWPID)?;
    let inside = |id| if as_root { 0 } else { id };
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{} {uid} 1", inside(uid)))?;
    fs::write("/proc/self/gid_map", format!("{} {gid} 1", inside(gid)))
}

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

/// The first process of the namespace. When it ends, the kernel ends all others.
fn lead(no_network: bool, is_root: bool) -> io::Result<()> {
    let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
    // SAFETY: ignoring the signal runs no code. The kernel then reaps the orphans by itself.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    let named = |kind: &'static str| {
        move |cause: io::Error| format!("no {kind} namespace can be made here ({cause})")
    };
    let network = if no_network { unshare_network().map_err(named("network")) } else { Ok(()) };
    let made = network.and_then(|()| {
        unshare(libc::CLONE_NEWNS).and_then(|()| mounts::go_private()).map_err(named("mount"))
    });
    reply(&made)?;
    made.map_err(io::Error::other)?;

    let pid = fs::read_link("/proc/self")?.to_string_lossy().parse().map_err(io::Error::other)?;
    let birth = system::birth(pid);
    let layout = frame::receive::<Layout>(&mut io::stdin())?;
    // After the mounts, only descriptors lead to these folders.
    let own = fs::File::open(&*layout.folder)?;
    let layers = layout.lower.first().and_then(|layer| layer.parent());
    let _in_use = layers.map(|dir| RunFolder(dir.into()).occupy()).transpose()?;
    let arranged = match mounts::arrange(&layout, is_root) {
        Ok(arranged) => arranged,
        Err(refusal) => return reply(&Err::<InitInfo, Refusal>(refusal)),
    };
    reply(&Ok::<_, Refusal>(InitInfo {
        pid,
        birth,
        root: arranged.root.into(),
        has_own_proc: arranged.has_own_proc,
        has_own_network: no_network,
        private_home: arranged.private_home.map(Into::into),
        covered: arranged.covered.iter().map(|(at, dir)| (at.into(), dir.as_raw_fd())).collect(),
    }))?;

    let _ = io::stdin().read_to_end(&mut Vec::new());
    let folder = RunFolder(system::path_of_open(&own));
    while folder.path(HELD).exists() {
        std::thread::sleep(Duration::from_secs(5));
    }
    // A command that was just admitted has not locked the folder yet.
    std::thread::sleep(Duration::from_millis(500));
    folder.await_idle();
    Ok(())
}

/// The command `sandfs daemon init`.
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
        0 => std::process::exit(lead(no_network, is_root).is_err().into()),
        ..0 => ExitCode::FAILURE,
        first => {
            let _ = process::waitpid(Pid::from_raw(first), WaitOptions::empty());
            ExitCode::SUCCESS
        }
    }
}
