//! The guard, a process that removes mounts after the process that asked for them has ended.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use sandfs_core::Result;

use super::{
    os::{rows, unmount},
    privileged::{Force, PrivilegedAction, needs_sudo},
};
use crate::platform::{cannot, program, system, system::process_start_time};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The arguments of a guard process, which watches another process and unmounts when that ends.
#[derive(Clone, clap::Args)]
pub(crate) struct UnmountGuard {
    /// The process to watch
    pid: u32,
    /// Removes all mounts of the server on this port, which ends with the watched process
    #[arg(long)]
    port: Option<u16>,
    /// Removes the mount on this folder, or the symlink that stands in for one
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Removes the folder too
    #[arg(long = "tidy")]
    removes_dir: bool,
    /// Watches in this process, instead of starting a background process for that
    #[arg(long = "now")]
    in_foreground: bool,
}

impl UnmountGuard {
    fn new(port: Option<u16>, dir: Option<PathBuf>, removes_dir: bool) -> Self {
        Self { pid: std::process::id(), port, dir, removes_dir, in_foreground: false }
    }

    /// Returns the arguments that follow `root-step` for this guard.
    pub(super) fn args(&self) -> Vec<std::ffi::OsString> {
        let mut args = vec!["guard".into(), self.pid.to_string().into()];
        args.extend(self.port.map(|port| format!("--port={port}").into()));
        args.extend(self.dir.iter().flat_map(|dir| ["--dir".into(), dir.into()]));
        args.extend(self.removes_dir.then(|| "--tidy".into()));
        args
    }

    /// Returns the guarded mounts, the latest first, each with its device.
    fn mounts(&self) -> Vec<(PathBuf, String)> {
        let is_guarded = |row: &super::table::Row| match &self.dir {
            Some(dir) => row.dir == *dir,
            None => {
                row.option("port=") == self.port
                    && row.option("addr=") == Some(std::net::Ipv4Addr::LOCALHOST)
            }
        };
        let all = rows().unwrap_or_default().into_iter().rev();
        all.filter(|row| row.kind == "nfs" && is_guarded(row))
            .map(|row| (row.dir, row.device))
            .collect()
    }

    /// Starts the guard in the background or, in that background process, does its work.
    pub(super) fn run(&self) -> Result<()> {
        if !self.in_foreground {
            system::set_close_on_exec();
            let mut command = Command::new(program());
            system::new_process_group(&mut command)
                .arg("root-step")
                .args(self.args())
                .arg("--now")
                .current_dir("/");
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            return command.spawn().map(drop).map_err(cannot("start the process that unmounts"));
        }
        let link = || {
            let dir = self.dir.as_ref()?;
            if self.mounts().is_empty() { dir.read_link().ok() } else { None }
        };
        let start_time = process_start_time(self.pid);
        let initial = (self.mounts(), link());
        let is_running = || start_time.is_some() && process_start_time(self.pid) == start_time;
        while is_running() {
            std::thread::sleep(POLL_INTERVAL);
            // A mount that changes while the process lives is no longer this guard's. After the
            // process has ended, the guard of its port may unmount first and leave the folder for
            // this one to remove.
            if self.dir.is_some() && (self.mounts(), link()) != initial && is_running() {
                return Ok(());
            }
        }
        let is_own = |mount: &_| self.dir.is_none() || initial.0.contains(mount);
        for (dir, _) in self.mounts().into_iter().filter(is_own) {
            // Each attempt makes the calls fail that are waiting for the dead server.
            let is_gone = || {
                let is_gone = unmount(&dir, Force::Abort).is_ok();
                std::thread::sleep(if is_gone { Duration::ZERO } else { POLL_INTERVAL });
                is_gone
            };
            if self.port.is_none() || !(0..10).any(|_| is_gone()) {
                let _ = unmount(&dir, Force::Detach);
            }
        }
        match &self.dir {
            Some(dir) if initial.1.is_some() => drop(fs::remove_file(dir)),
            Some(dir) if self.removes_dir => drop(fs::remove_dir(dir)),
            _ => {}
        }
        Ok(())
    }
}

/// Starts a guard that removes every mount of this process's own server when this process ends. It
/// does nothing if that would need sudo. Blocks.
pub(crate) fn guard_port(port: u16) -> Result<()> {
    if needs_sudo() {
        return Ok(());
    }
    PrivilegedAction::Guard(UnmountGuard::new(Some(port), None, false))
        .run_in_child(&program(), false)
}

/// Starts a guard that removes the mount on `dir` when this process ends. If this process serves
/// the mount, `port` is its server's. With `removes_dir` the folder is removed too. Blocks.
pub(crate) fn guard_dir(
    dir: &Path,
    port: Option<u16>,
    removes_dir: bool,
    needs_root: bool,
) -> Result<()> {
    PrivilegedAction::Guard(UnmountGuard::new(port, Some(dir.into()), removes_dir))
        .run_in_child(&program(), needs_root)
}
