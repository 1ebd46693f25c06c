//! The one part of mounting that needs root. Other users run it, and nothing else, through sudo.

use std::{
    ffi::{CString, OsString},
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rustix::{
    io::Errno,
    mount::{self, MountFlags, UnmountFlags},
};
use sandfs_core::{Error, ErrorKind, Result};

use super::{
    lease::Guard,
    support::{WITHOUT_MOUNT, find_program},
    table::rows,
};
use crate::daemon::{cannot, process, shown};

/// The most that a mount holds of unwritten data. A fork waits for that to be written, and a
/// machine that is short of memory must not wait long on a daemon that needs memory itself.
const MAX_DIRTY: u64 = 32 << 20;

#[derive(clap::Subcommand)]
pub(crate) enum RootStep {
    Mount {
        #[arg(long)]
        read_only: bool,
        device: String,
        dir: PathBuf,
        options: String,
    },
    Bind {
        from: PathBuf,
        dir: PathBuf,
    },
    Unmount {
        #[arg(long)]
        force: bool,
        dir: PathBuf,
    },
    Guard(Guard),
}

impl RootStep {
    /// Takes the step as root: here, or in the `sandfs` command at `program` under sudo.
    pub fn take(&self, program: &Path) -> Result<()> {
        if rustix::process::geteuid().is_root() {
            self.run()
        } else {
            self.take_apart(program, true)
        }
    }

    /// Takes the step in a process of its own, under sudo if it `needs_root` and this is not.
    pub fn take_apart(&self, program: &Path, needs_root: bool) -> Result<()> {
        let needs_sudo = needs_root && !rustix::process::geteuid().is_root();
        let first = if needs_sudo { find_program("sudo") } else { Some(program.into()) };
        let Some(first) = first else {
            let message =
                format!("this step needs root, and sudo is not installed. {WITHOUT_MOUNT}");
            return Err(Error::new(ErrorKind::Denied, message));
        };
        let mut command = Command::new(&first);
        command.args(needs_sudo.then_some(program)).arg("root-step").args(self.args());
        let output = command.current_dir("/").stdin(Stdio::inherit()).output();
        let output = output.map_err(cannot(format!("run {}", shown(&first))))?;
        if output.status.success() {
            return Ok(());
        }
        let error = process::relayed(&output.stderr, output.status);
        match !needs_sudo || output.stderr.windows(8).any(|text| text == b"sandfs: ") {
            true => Err(error),
            false => Err(Error::new(
                ErrorKind::Denied,
                format!(
                    "this step needs root, and sudo did not grant it:\n{error}\n{WITHOUT_MOUNT}"
                ),
            )),
        }
    }

    fn args(&self) -> Vec<OsString> {
        let (verb, flag, words): (_, _, Vec<OsString>) = match self {
            Self::Mount { read_only, device, dir, options } => {
                let words = vec![device.into(), dir.into(), options.into()];
                ("mount", read_only.then_some("--read-only"), words)
            }
            Self::Guard(guard) => return guard.words(),
            Self::Bind { from, dir } => ("bind", None, vec![from.into(), dir.into()]),
            Self::Unmount { force, dir } => {
                ("unmount", force.then_some("--force"), vec![dir.into()])
            }
        };
        [verb].into_iter().chain(flag).chain(["--"]).map(OsString::from).chain(words).collect()
    }

    pub fn run(&self) -> Result<()> {
        match self {
            Self::Mount { read_only, device, dir, options } => {
                let mut flags = MountFlags::NOSUID | MountFlags::NODEV;
                flags.set(MountFlags::RDONLY, *read_only);
                let options = CString::new(options.as_str()).map_err(cannot("mount"))?;
                mount::mount(device, dir, "nfs", flags, &*options).map_err(mount_failed(dir))?;
                cap_dirty_memory(dir);
                Ok(())
            }
            Self::Guard(guard) => guard.run(),
            Self::Bind { from, dir } => mount::mount_bind(from, dir).map_err(mount_failed(dir)),
            Self::Unmount { force, dir } => {
                let mut flags = UnmountFlags::NOFOLLOW;
                // Not MNT_FORCE: that fails the calls of every mount that shares the connection.
                flags.set(UnmountFlags::DETACH, *force);
                mount::unmount(dir, flags).map_err(cannot(format!("unmount {}", shown(dir))))
            }
        }
    }
}

fn mount_failed(dir: &Path) -> impl FnOnce(Errno) -> Error {
    move |cause| {
        let error = cannot(format!("mount on {}", shown(dir)))(cause);
        if cause != Errno::PERM {
            return error;
        }
        let why = "root lacks CAP_SYS_ADMIN here, as in a container that is not privileged";
        Error::new(error.kind(), format!("{error}: {why}. {WITHOUT_MOUNT}"))
    }
}

/// Kernels before 6.2 have no such setting, and do without.
fn cap_dirty_memory(dir: &Path) {
    if let Some(row) = rows().unwrap_or_default().iter().rfind(|row| row.dir == dir) {
        let settings = Path::new("/sys/class/bdi").join(&row.device);
        let _ = fs::write(settings.join("max_bytes"), MAX_DIRTY.to_string());
        let _ = fs::write(settings.join("strict_limit"), "1");
    }
}
