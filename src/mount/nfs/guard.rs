//! The guard: a process that removes mounts once the process that asked for them has ended.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use sandfs_core::Result;

use super::{
    os::{rows, unmount},
    root_step::{Force, RootStep, needs_sudo},
};
use crate::platform::{cannot, program, system, system::birth};

const TICK: Duration = Duration::from_millis(100);

/// A process of its own, which takes mounts away once another process has ended.
#[derive(Clone, clap::Args)]
pub(crate) struct Guard {
    /// The process to outlive
    pid: u32,
    /// All mounts of the server on this port, which ends with that process
    #[arg(long)]
    port: Option<u16>,
    /// The mount on this folder, or the symlink that stands for one
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Removes the folder too
    #[arg(long)]
    tidy: bool,
    /// Is that process, and not the one that starts it
    #[arg(long)]
    now: bool,
}

impl Guard {
    fn new(port: Option<u16>, dir: Option<PathBuf>, tidy: bool) -> Self {
        Self { pid: std::process::id(), port, dir, tidy, now: false }
    }

    pub(super) fn words(&self) -> Vec<std::ffi::OsString> {
        let mut words = vec!["guard".into(), self.pid.to_string().into()];
        words.extend(self.port.map(|port| format!("--port={port}").into()));
        words.extend(self.dir.iter().flat_map(|dir| ["--dir".into(), dir.into()]));
        words.extend(self.tidy.then(|| "--tidy".into()));
        words
    }

    /// The mounts that it guards, each with its device.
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

    pub(super) fn run(&self) -> Result<()> {
        if !self.now {
            system::keep_descriptors();
            let mut command = Command::new(program());
            system::apart(&mut command)
                .arg("root-step")
                .args(self.words())
                .arg("--now")
                .current_dir("/");
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            return command.spawn().map(drop).map_err(cannot("start the process that unmounts"));
        }
        let link = || {
            self.dir
                .as_ref()
                .filter(|_| self.mounts().is_empty())
                .and_then(|it| it.read_link().ok())
        };
        let (born, first) = (birth(self.pid), (self.mounts(), link()));
        let lives = || born.is_some() && birth(self.pid) == born;
        while lives() {
            std::thread::sleep(TICK);
            // Once it has ended, the guard of its port may unmount first, and leave the folder.
            if self.dir.is_some() && (self.mounts(), link()) != first && lives() {
                return Ok(());
            }
        }
        let is_own = |mount: &_| self.dir.is_none() || first.0.contains(mount);
        for (dir, _) in self.mounts().into_iter().filter(is_own) {
            // Each time, this fails the calls that wait for the server that has gone.
            let is_gone = || {
                let is_gone = unmount(&dir, Force::Abort).is_ok();
                std::thread::sleep(if is_gone { Duration::ZERO } else { TICK });
                is_gone
            };
            if self.port.is_none() || !(0..10).any(|_| is_gone()) {
                let _ = unmount(&dir, Force::Detach);
            }
        }
        match &self.dir {
            Some(dir) if first.1.is_some() => drop(fs::remove_file(dir)),
            Some(dir) if self.tidy => drop(fs::remove_dir(dir)),
            _ => {}
        }
        Ok(())
    }
}

/// Where that needs no sudo, has every mount of this process's own server end with it. Blocks.
pub(crate) fn guard_port(port: u16) -> Result<()> {
    match !needs_sudo() {
        true => RootStep::Guard(Guard::new(Some(port), None, false)).take_apart(&program(), false),
        false => Ok(()),
    }
}

/// Has the mount on `dir` end with this process. `port` is that of this process's own server, if
/// the mount is of that. With `removes_dir`, the folder goes too. Blocks.
pub(crate) fn guard_dir(
    dir: &Path,
    port: Option<u16>,
    removes_dir: bool,
    needs_root: bool,
) -> Result<()> {
    RootStep::Guard(Guard::new(port, Some(dir.into()), removes_dir))
        .take_apart(&program(), needs_root)
}
