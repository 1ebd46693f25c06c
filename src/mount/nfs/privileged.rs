//! The actions that need root on Linux. For other users, only these run through sudo, as the hidden
//! subcommand `sandfs root-step`.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use sandfs_core::{Error, ErrorKind, Result};

use super::{
    guard::UnmountGuard,
    os,
    programs::{WITHOUT_MOUNT, find_program},
};
use crate::platform::{cannot, child_error, quote_path, system};

/// Returns whether this process lacks the right to mount. Only Linux requires root for that.
pub(crate) fn needs_sudo() -> bool {
    cfg!(target_os = "linux") && !system::is_root()
}

/// How an unmount treats programs that still use the mount.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Force {
    /// The unmount fails.
    None,
    /// The programs keep what they have open.
    Detach,
    /// The programs' calls fail, and so do those on every mount that shares the connection.
    Abort,
}

/// One action that needs root on Linux.
#[derive(clap::Subcommand)]
pub(crate) enum PrivilegedAction {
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
    Guard(UnmountGuard),
}

impl PrivilegedAction {
    /// Runs the action in this process if that has the right, and otherwise under sudo in the
    /// `sandfs` command at `program`.
    pub fn run_as_root(&self, program: &Path) -> Result<()> {
        if needs_sudo() { self.run_in_child(program, true) } else { self.run() }
    }

    /// Runs the action in a child process. That runs under sudo if the action `needs_root` and this
    /// process lacks the right.
    pub fn run_in_child(&self, program: &Path, needs_root: bool) -> Result<()> {
        let needs_sudo = needs_root && needs_sudo();
        let executable = if needs_sudo { find_program("sudo") } else { Some(program.into()) };
        let Some(executable) = executable else {
            let message =
                format!("this step needs root, and sudo is not installed. {WITHOUT_MOUNT}");
            return Err(Error::new(ErrorKind::Denied, message));
        };
        let mut command = Command::new(&executable);
        command.args(needs_sudo.then_some(program)).arg("root-step").args(self.args());
        let output = command.current_dir("/").stdin(Stdio::inherit()).output();
        let output = output.map_err(cannot(format!("run {}", quote_path(&executable))))?;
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

    /// Returns the arguments that follow `root-step` for this action.
    fn args(&self) -> Vec<OsString> {
        let (verb, flag, words): (_, _, Vec<OsString>) = match self {
            Self::Mount { read_only, device, dir, options } => {
                let words = vec![device.into(), dir.into(), options.into()];
                ("mount", read_only.then_some("--read-only"), words)
            }
            Self::Guard(guard) => return guard.args(),
            Self::Bind { from, dir } => ("bind", None, vec![from.into(), dir.into()]),
            Self::Unmount { force, dir } => {
                ("unmount", force.then_some("--force"), vec![dir.into()])
            }
        };
        [verb].into_iter().chain(flag).chain(["--"]).map(OsString::from).chain(words).collect()
    }

    /// Runs the action in this process, with the rights that it has.
    pub fn run(&self) -> Result<()> {
        match self {
            Self::Mount { read_only, device, dir, options } => {
                os::mount(device, dir, options, *read_only)
            }
            Self::Guard(guard) => guard.run(),
            Self::Bind { from, dir } => os::bind(from, dir),
            Self::Unmount { force, dir } => {
                os::unmount(dir, if *force { Force::Detach } else { Force::None })
                    .map_err(cannot(format!("unmount {}", quote_path(dir))))
            }
        }
    }
}
