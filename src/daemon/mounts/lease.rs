//! Mounts that last no longer than the process that asked for them, however it ends.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use sandfs_core::Result;

use super::{
    MountPoint, MountTable, detach_all,
    os::{rows, unmount},
    places,
    root_step::{Force, RootStep, needs_sudo},
};
use crate::daemon::{
    Client, Home, cannot,
    process::program,
    request::{Export, Offer, Share},
    system::{self, birth},
};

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

/// A mount that ends with [`Self::end`], or else with this process.
pub struct Lease {
    /// Where it is.
    pub dir: PathBuf,
    /// The home, for a saved workspace.
    home: Option<Home>,
    /// Whether it was made for this lease, and whether its folder was.
    is_own: bool,
    is_temporary: bool,
}

/// The folder, or a temporary one, and whether it is that. On Windows it is a drive.
fn folder(dir: Option<&Path>) -> Result<(PathBuf, bool)> {
    if cfg!(windows) {
        return Ok((dir.map_or_else(super::attach::free_drive, Into::into), false));
    }
    let made = || tempfile::Builder::new().prefix("sandfs-").tempdir().map(|dir| dir.keep());
    let found =
        dir.map_or_else(made, std::path::absolute).map_err(cannot("make a folder to mount on"))?;
    Ok((found, dir.is_none()))
}

impl Lease {
    /// Mounts a saved workspace on `dir`, or on a temporary folder. Blocks.
    pub fn saved(home: &Home, name: &str, dir: Option<&Path>, offer: Offer) -> Result<Self> {
        let (mut client, (dir, is_temporary)) = (Client::open(home, &program())?, folder(dir)?);
        let mut mount = || {
            let point = MountPoint::check(home, Some(name), &dir)?;
            let share = client.ask(Export { name: Some(name.into()), offer, for_mount: true })?;
            point.attach(&mut client, &share, &program()).map(|()| point)
        };
        let point = mount().inspect_err(|_| _ = is_temporary.then(|| fs::remove_dir(&dir)))?;
        let lease =
            Self { dir: point.dir, home: Some(home.clone()), is_own: !point.is_done, is_temporary };
        lease.guarded(None)
    }

    /// Mounts a share of this process, which so makes no call on it. Blocks.
    pub fn local(share: &Share, dir: Option<&Path>) -> Result<Self> {
        let (dir, is_temporary) = folder(dir)?;
        let mount = || {
            let point = MountPoint::check_in(&MountTable::among(&rows()?, &[share.address]), &dir)?;
            point.make()?;
            super::attach::explained(
                share.root_step(point.dir.clone()).take_apart(&program(), true),
            )
            .map(|()| point)
        };
        let point = mount().inspect_err(|_| _ = is_temporary.then(|| fs::remove_dir(&dir)))?;
        Self { dir: point.dir, home: None, is_own: true, is_temporary }
            .guarded(Some(share.address.port()))
    }

    fn guarded(self, port: Option<u16>) -> Result<Self> {
        let guard = RootStep::Guard(Guard::new(port, Some(self.dir.clone()), self.is_temporary));
        let needs_root = self.home.is_none() || !self.dir.is_symlink();
        match self.is_own.then(|| guard.take_apart(&program(), needs_root)) {
            Some(Err(error)) => self.end().and(Err(error)),
            _ => Ok(self),
        }
    }

    /// Unmounts. Programs that still use the mount keep their open files. Blocks.
    pub fn end(self) -> Result<()> {
        let unmount = |force| match &self.home {
            None => RootStep::Unmount { force, dir: self.dir.clone() }.take_apart(&program(), true),
            Some(home) => {
                let mut all = places(home, &MountTable::read(home)?);
                all.retain(|place| place.dir == self.dir);
                detach_all(home, Some(&mut Client::open(home, &program())?), &all, force)
            }
        };
        if self.is_own {
            unmount(false).or_else(|_| unmount(true))?;
        }
        if self.is_temporary {
            let _ = fs::remove_dir(&self.dir);
        }
        Ok(())
    }
}
