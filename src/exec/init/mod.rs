//! A sandbox's init process, which on Linux holds the namespaces that commands join.
//!
//! The host starts the process, and reads from its stdout whether the namespaces could be created.
//! It then sends the [`MountLayout`] on stdin, and reads whether that could be mounted. The end of
//! stdin tells the process that the host has died.

#[cfg(target_os = "linux")]
mod home;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub(super) mod mounts;

use std::{
    ffi::OsString,
    fs::File,
    io::{self, BufReader},
    path::PathBuf,
    process::{Child, ChildStdout, Command, Stdio},
    time::{Duration, Instant},
};

use sandfs_core::Error;
use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
pub(crate) use self::linux::run;
use crate::{
    api::{HostPath, InitInfo, Isolation, UserDirs},
    platform::{cannot, frame, program, system},
};

/// What the init process is to mount.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct MountLayout {
    /// The sandbox's folder.
    pub folder: HostPath,
    pub sandfs_home: HostPath,
    /// Where the workspace is to appear.
    pub at: HostPath,
    /// The folder that holds the workspace's files, or the upper folder of the overlay.
    pub files: HostPath,
    /// The overlay's layers, from the top.
    pub lower: Vec<HostPath>,
    /// The host paths to cover with empty folders.
    pub hidden: Vec<HostPath>,
    pub binds: Vec<OsString>,
    pub user: UserDirs,
    /// The layers of what earlier commands wrote in the home directory, from the top.
    pub tool_layers: Vec<HostPath>,
}

/// Why the init process could not mount a layout.
#[derive(Serialize, Deserialize)]
pub(super) enum MountError {
    /// The workspace cannot be shown in this way, but another way may work.
    Unsupported(String),
    Failed(Error),
}

impl InitInfo {
    pub fn is_alive(&self) -> bool {
        self.start_time.is_some() && system::process_start_time(self.pid) == self.start_time
    }

    /// Opens the workspace's root as the sandbox's programs see it.
    pub fn open_root(&self) -> io::Result<File> {
        let inside = self.root.strip_prefix("/").unwrap_or(&self.root);
        File::open(PathBuf::from(format!("/proc/{}/root", self.pid)).join(inside))
    }
}

/// An init process that has its namespaces, and waits for a layout.
pub(super) struct PendingInit {
    child: Option<Child>,
    replies: BufReader<ChildStdout>,
}

impl Drop for PendingInit {
    fn drop(&mut self) {
        // The process exits at the end of its stdin, which `wait` closes.
        if let Some(mut child) = self.child.take() {
            let _ = child.wait();
        }
    }
}

/// Starts an init process, or returns why this machine can have none. Blocks.
pub(super) fn start(isolation: &Isolation) -> Result<PendingInit, String> {
    if !cfg!(target_os = "linux") {
        return Err("only Linux has namespaces".into());
    }
    let mut command = Command::new(program());
    command.args(["daemon", "init"]).current_dir("/");
    command
        .args(isolation.as_root.then_some("--as-root"))
        .args(isolation.no_network.then_some("--no-network"));
    let spawned =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut child = spawned.map_err(|cause| format!("cannot start sandfs: {cause}"))?;
    let replies = BufReader::new(child.stdout.take().ok_or("it has no output")?);
    let mut pending = PendingInit { child: Some(child), replies };
    let reply: Result<(), String> =
        frame::receive(&mut pending.replies).map_err(|_| "its first process died")?;
    reply.map(|()| pending).map_err(|why| format!("{why}; see \"sandfs check\""))
}

impl PendingInit {
    /// Has the init process mount `layout`. Blocks.
    pub fn mount_layout(mut self, layout: &MountLayout) -> Result<Init, MountError> {
        let mut exchange = || {
            let requests = self.child.as_mut().and_then(|it| it.stdin.as_mut());
            frame::send(requests.ok_or(io::ErrorKind::BrokenPipe)?, layout)?;
            frame::receive::<Result<InitInfo, MountError>>(&mut self.replies)
        };
        let info = exchange().map_err(|cause| {
            MountError::Failed(cannot::<io::Error>("start the sandbox")(cause))
        })??;
        Ok(Init { info, child: self.child.take() })
    }
}

/// A running init process.
pub(super) struct Init {
    pub info: InitInfo,
    /// The init process's parent, which ends with it. It is `None` if an earlier daemon started it.
    child: Option<Child>,
}

impl Init {
    /// Takes over an init process that an earlier daemon started.
    pub fn adopt(info: InitInfo) -> Self {
        Self { info, child: None }
    }

    /// Kills the init process, and with it all processes in the sandbox. It blocks until they have
    /// ended, for at most two seconds.
    pub fn end(mut self) {
        if self.info.is_alive() {
            system::kill(self.info.pid);
        }
        let began = Instant::now();
        let mut has_ended = || match &mut self.child {
            Some(child) => !matches!(child.try_wait(), Ok(None)),
            None => !self.info.is_alive(),
        };
        while !has_ended() && began.elapsed() < Duration::from_secs(2) {
            std::thread::sleep((began.elapsed() / 8).max(Duration::from_micros(200)));
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn run(_: bool, _: bool) -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
