//! Confines a command on Linux, in namespaces of its own for processes, mounts and perhaps users
//! and the network.
#![allow(unsafe_code, reason = "std can neither make a namespace nor go on in a child")]

use std::{
    fs::{self, File},
    io,
    os::fd::AsRawFd,
    process::Command,
};

use rustix::{
    net::{AddressFamily, SocketType, socket},
    process::{self, Pid, Signal},
};

use super::{Ending, Plan, Relay, Report, linux_mounts, watch};

const ADVICE: &str = "see \"sandfs check\"";

fn unshare(flags: libc::c_int) -> io::Result<()> {
    // SAFETY: it touches no memory, and none of the flags is for the table of descriptors.
    if unsafe { libc::unshare(flags) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Has the next child be the first process of a namespace, with the right to mount there.
fn leave(as_root: bool) -> io::Result<()> {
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

fn leave_network() -> io::Result<()> {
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

impl Plan {
    /// The first process of the namespace. When it ends, the kernel ends all others.
    fn lead(&self, mut command: Command) -> Report {
        let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
        if self.bounds.no_network
            && let Err(cause) = leave_network()
        {
            return Report::Unconfined(format!(
                "no network namespace can be made here ({cause}); {ADVICE}"
            ));
        }
        if let Err(cause) = unshare(libc::CLONE_NEWNS).and_then(|()| linux_mounts::go_private()) {
            return Report::Unconfined(format!(
                "no mount namespace can be made here ({cause}); {ADVICE}"
            ));
        }
        match linux_mounts::arrange(self, &mut command) {
            Ok(root) => self.supervise(command, &root, || true),
            Err(report) => report,
        }
    }

    /// `None` if the report is filed.
    pub(super) fn confine(&self, command: Command, report: &File) -> Option<Report> {
        if let Err(cause) = leave(self.bounds.as_root) {
            return Some(Report::Unconfined(format!(
                "no user namespace can be made here ({cause}); {ADVICE}"
            )));
        }
        let relay = Relay::begin();
        // SAFETY: this process has one thread, so the child can do all that it could.
        let first = match unsafe { libc::fork() } {
            0 => std::process::exit(self.lead(command).file(report).into()),
            ..0 => return Some(Report::Unconfined(io::Error::last_os_error().to_string())),
            pid => Pid::from_raw(pid)?,
        };
        relay.pass_to(first.as_raw_nonzero().get() as u32);
        let ended = watch::wait(first, || {
            if !self.is_wanted() {
                let _ = process::kill_process(first, Signal::KILL);
            }
        });
        // A second report would come after the first, and not be read.
        ended.ok().map(|status| Report::Ended(Ending::of(status)))
    }
}
