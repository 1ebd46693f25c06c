//! Joins a sandbox's namespaces.
#![allow(unsafe_code, reason = "std cannot go on in a child")]

use std::{
    fs::{self, File},
    io,
    os::fd::AsFd,
    path::PathBuf,
    process::Command,
};

use rustix::{
    process::{self, Pid},
    thread::move_into_link_name_space,
};
use sandfs_core::{Error, ErrorKind, Result};

use super::{Plan, Report, Reporter, SignalForwarder, Termination, renames, reveal, system};
use crate::{
    api::{InitInfo, Via},
    platform::{cannot, exec_folder::ExecFolder, system::path_of_open},
};

/// The descriptors that must be opened before joining a sandbox, whose mounts hide their paths.
struct Handles {
    /// `None` for a namespace that this process is to stay out of.
    user: Option<File>,
    pid: Option<File>,
    net: Option<File>,
    mounts: File,
    root: File,
    covered: Vec<(PathBuf, File)>,
    folder: File,
}

impl Handles {
    /// Opens the namespaces and folders of the init process.
    fn open(plan: &Plan, info: &InitInfo) -> io::Result<Self> {
        let init = PathBuf::from(format!("/proc/{}", info.pid));
        let differs = |kind: &str| {
            fs::read_link(init.join(kind)).ok() != fs::read_link(format!("/proc/self/{kind}")).ok()
        };
        let open_if = |kind: &str, is_wanted: bool| {
            is_wanted.then(|| File::open(init.join(kind))).transpose()
        };
        let covered = info
            .covered
            .iter()
            .map(|(at, fd)| Ok((at.to_path_buf(), File::open(init.join(format!("fd/{fd}")))?)));
        Ok(Self {
            user: open_if("ns/user", differs("ns/user"))?,
            pid: open_if("ns/pid", info.has_own_proc)?,
            net: open_if("ns/net", info.has_own_network)?,
            mounts: File::open(init.join("ns/mnt"))?,
            root: File::open(init.join("root"))?,
            covered: covered.collect::<io::Result<_>>()?,
            folder: File::open(&*plan.folder)?,
        })
    }
}

fn enter<'a>(namespaces: impl IntoIterator<Item = &'a File>) -> io::Result<()> {
    namespaces.into_iter().try_for_each(|it| Ok(move_into_link_name_space(it.as_fd(), None)?))
}

/// Enters the sandbox's mounts and supervises the command. It runs in the child that [`join`]
/// forks.
fn run_inside(
    plan: &Plan,
    handles: Handles,
    command: Command,
    reporter: &mut Reporter,
) -> Result<u8> {
    let move_in = || {
        enter(handles.net.iter().chain([&handles.mounts]))?;
        process::fchdir(&handles.root)?;
        process::chroot(".")?;
        Ok(process::set_child_subreaper(Some(process::getpid()))?)
    };
    move_in().map_err(cannot::<io::Error>("join the sandbox"))?;
    // A clone of the whole machine has its own programs.
    if plan.sandbox.root.parent().is_some() {
        reveal::programs(plan, &command, &handles.covered);
    }
    if plan.sandbox.via == Via::Overlay {
        // Without this, renaming a directory of a layer fails with EXDEV, which most tools survive.
        let _ = renames::intercept();
    }
    plan.supervise(command, &ExecFolder(path_of_open(&handles.folder)), reporter)
}

/// Runs the command in the sandbox. Only a child can enter the PID namespace, so this process stays
/// outside and forwards signals.
pub(super) fn join(plan: &Plan, command: Command, reporter: &mut Reporter) -> Result<u8> {
    let stopped = || Error::new(ErrorKind::Stale, "the sandbox has been stopped");
    let info = plan.sandbox.init.as_ref().map_err(|_| stopped())?;
    let handles = Handles::open(plan, info);
    if !info.is_alive() {
        return Err(stopped());
    }
    let handles = handles
        .and_then(|it| enter(it.user.iter().chain(&it.pid)).map(|()| it))
        .map_err(cannot("join the sandbox"))?;
    let forwarder = SignalForwarder::begin();
    // SAFETY: this process has one thread, so the child can do all that it could.
    let child = match unsafe { libc::fork() } {
        0 => {
            let status = run_inside(plan, handles, command, reporter)
                .unwrap_or_else(|error| reporter.report(&Report::Failed(error)));
            std::process::exit(status.into())
        }
        pid => Pid::from_raw(pid.max(0))
            .ok_or_else(|| cannot("start the command")(io::Error::last_os_error()))?,
    };
    forwarder.forward_to(child.as_raw_nonzero().get() as u32);
    if plan.sandbox.is_lasting {
        system::close_streams();
    }
    let status = system::wait(child, || {}).map_err(cannot("wait for the command"))?;
    // If the child has written a report, that comes first in the file and this one is never read.
    Ok(reporter.report(&Report::Ended(Termination::of(status))))
}
