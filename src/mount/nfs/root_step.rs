//! The one part of mounting that needs root on Linux. Other users run it, and nothing else, through sudo.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use sandfs_core::{Error, ErrorKind, Result};

use super::{
    guard::Guard,
    os,
    support::{WITHOUT_MOUNT, find_program},
};
use crate::platform::{cannot, child_error, shown, system};

/// Whether this process lacks the right to mount. Only Linux asks for one.
pub(crate) fn needs_sudo() -> bool {
    cfg!(target_os = "linux") && !system::is_root()
}

/// What an unmount does about programs that still use the mount.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Force {
    None,
    /// They keep what they have open.
    Detach,
    /// Their calls fail, and so do those of every mount that shares the connection.
    Abort,
}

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
        if needs_sudo() { self.take_apart(program, true) } else { self.run() }
    }

    /// Takes the step in a process of its own, under sudo if it `needs_root` and this is not.
    pub fn take_apart(&self, program: &Path, needs_root: bool) -> Result<()> {
        let needs_sudo = needs_root && needs_sudo();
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
        let error = child_error(&output.stderr, output.status);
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
                os::mount(device, dir, options, *read_only)
            }
            Self::Guard(guard) => guard.run(),
            Self::Bind { from, dir } => os::bind(from, dir),
            Self::Unmount { force, dir } => {
                os::unmount(dir, if *force { Force::Detach } else { Force::None })
                    .map_err(cannot(format!("unmount {}", shown(dir))))
            }
        }
    }
}
