//! A sandbox's init process, which on Linux holds its namespaces for commands to join.
//!
//! The host starts it, and hears on its stdout whether the namespaces could be made. It then sends
//! the [`Layout`] on stdin, and hears whether that could be mounted. When stdin ends, the host has
//! died.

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

/// What a sandbox shows.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Layout {
    /// The sandbox's folder.
    pub folder: HostPath,
    pub sandfs_home: HostPath,
    /// Where the workspace is to appear.
    pub at: HostPath,
    /// The folder that shows it, or takes what is written to the overlay.
    pub files: HostPath,
    /// The overlay's layers, from the top.
    pub lower: Vec<HostPath>,
    pub hidden: Vec<HostPath>,
    pub binds: Vec<OsString>,
    pub user: UserDirs,
    /// What earlier commands wrote in the home directory, from the top.
    pub tool_layers: Vec<HostPath>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Refusal {
    /// The workspace cannot be shown in this way.
    Unsupported(String),
    Failed(Error),
}

impl InitInfo {
    pub fn is_alive(&self) -> bool {
        self.birth.is_some() && system::birth(self.pid) == self.birth
    }

    /// The workspace's root as the sandbox's programs see it.
    pub fn open_root(&self) -> io::Result<File> {
        let inside = self.root.strip_prefix("/").unwrap_or(&self.root);
        File::open(PathBuf::from(format!("/proc/{}/root", self.pid)).join(inside))
    }
}

/// An init process that has its namespaces, and waits for a layout.
pub(super) struct Starting {
    child: Option<Child>,
    replies: BufReader<ChildStdout>,
}

impl Drop for Starting {
    fn drop(&mut self) {
        // It ends as soon as its stdin does, which waiting closes.
        if let Some(mut child) = self.child.take() {
            let _ = child.wait();
        }
    }
}

/// Starts an init process, or says why this machine has none to give. Blocks.
pub(super) fn start(bounds: &Isolation) -> Result<Starting, String> {
    if !cfg!(target_os = "linux") {
        return Err("only Linux has namespaces".into());
    }
    let mut command = Command::new(program());
    command.args(["daemon", "init"]).current_dir("/");
    command
        .args(bounds.as_root.then_some("--as-root"))
        .args(bounds.no_network.then_some("--no-network"));
    let spawned =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut child = spawned.map_err(|cause| format!("cannot start sandfs: {cause}"))?;
    let replies = BufReader::new(child.stdout.take().ok_or("it has no output")?);
    let mut starting = Starting { child: Some(child), replies };
    let reply: Result<(), String> =
        frame::receive(&mut starting.replies).map_err(|_| "its first process died")?;
    reply.map(|()| starting).map_err(|why| format!("{why}; see \"sandfs check\""))
}

impl Starting {
    /// Has it mount `layout`. Blocks.
    pub fn arrange(mut self, layout: &Layout) -> Result<Init, Refusal> {
        let mut exchange = || {
            let requests = self.child.as_mut().and_then(|it| it.stdin.as_mut());
            frame::send(requests.ok_or(io::ErrorKind::BrokenPipe)?, layout)?;
            frame::receive::<Result<InitInfo, Refusal>>(&mut self.replies)
        };
        let ready = exchange()
            .map_err(|cause| Refusal::Failed(cannot::<io::Error>("start the sandbox")(cause)))??;
        Ok(Init { ready, child: self.child.take() })
    }
}

/// A running init process.
pub(super) struct Init {
    pub ready: InitInfo,
    /// Its parent, which ends with it. An earlier daemon's is no child of this process.
    child: Option<Child>,
}

impl Init {
    pub fn adopt(ready: InitInfo) -> Self {
        Self { ready, child: None }
    }

    /// Kills it, and with it all processes in the sandbox. Blocks until none can write any more.
    pub fn end(mut self) {
        if self.ready.is_alive() {
            system::kill(self.ready.pid);
        }
        let began = Instant::now();
        let mut has_ended = || match &mut self.child {
            Some(child) => !matches!(child.try_wait(), Ok(None)),
            None => !self.ready.is_alive(),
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
