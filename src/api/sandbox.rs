//! The options and replies of the requests for sandboxes and their commands.

use std::{ffi::OsString, fmt, path::PathBuf};

use sandfs_core::{Globs, Timestamp};
use serde::{Deserialize, Serialize};

use super::ProgressId;

/// A way to show a workspace to a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Via {
    /// A mount that the workspace has already
    Nfs,
    /// The kernel's overlayfs, over layers that forks share: at the disk's own speed, with no root
    Overlay,
    /// A copy of all files
    Copy,
}

impl Via {
    /// All ways, in the order in which they are tried.
    pub const ALL: [Self; 3] = [Self::Nfs, Self::Overlay, Self::Copy];

    /// Returns the word that users type for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nfs => "nfs",
            Self::Overlay => "overlay",
            Self::Copy => "copy",
        }
    }
}

/// How a sandbox sets a command apart from the rest of the machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Isolation {
    /// The absolute path at which the workspace appears. By default that is its source folder's.
    pub at: Option<OsString>,
    /// Absolute host paths that the command may write to.
    pub binds: Vec<OsString>,
    /// Gives the command only a loopback network of its own.
    pub no_network: bool,
    /// Makes the command see itself as root, with no more rights on the machine.
    pub as_root: bool,
}

/// What a sandbox is wanted for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// A command that its caller waits for. A sandbox that is made for it ends with it.
    #[default]
    Command,
    /// A command that goes on by itself. The sandbox lasts until it is stopped.
    Detached,
    /// No command. The sandbox lasts until it is stopped.
    Start,
    /// No command. The sandbox lasts until the [`Prepared`](crate::exec::Prepared) is finished or
    /// dropped.
    Hold,
    /// Like `Command`, for a helper that reads or writes a file as the sandbox's programs see it.
    /// Neither `ps` nor the review page shows it.
    FileCall,
}

/// How to get a sandbox for a [`Job`](crate::exec::Job).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Start {
    /// What the sandbox is for.
    pub purpose: Purpose,
    /// The [id](crate::exec::Prepared::sandbox) of a sandbox to join, whatever its isolation is.
    pub sandbox: Option<String>,
    /// The words that the audit log shows in place of the command's own.
    pub label: Option<Vec<OsString>>,
    /// First refreshes the directories in which the source folder has new files.
    pub refreshes_new_files: bool,
    /// The id under which the host reports the progress of copying files.
    pub meter: ProgressId,
}

/// What the host needs to know of a [`Job`](crate::exec::Job) to find a sandbox for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SandboxOptions {
    /// The command's id, which is also the name of its folder in the home.
    pub(crate) id: String,
    /// The command line, as `ps` and the audit log show it.
    pub(crate) command: String,
    pub(crate) start: Start,
    pub(crate) via: Option<Via>,
    pub(crate) is_ephemeral: bool,
    /// A policy that holds beside the workspace's own.
    pub(crate) limits: Globs,
    /// The job's isolation, with the binds from the user's configuration added.
    pub(crate) isolation: Isolation,
    /// Whether the job itself differs from the default isolation.
    pub(crate) has_own_isolation: bool,
    pub(crate) user: UserDirs,
    /// Identifies the client's user and process namespaces. The client can join a sandbox only if
    /// the host is in the same ones.
    pub(crate) namespaces: String,
}

/// The user's paths that a sandbox makes copy-on-write or keeps reachable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct UserDirs {
    pub home: Option<HostPath>,
    /// The folders of tools that variables have moved out of the home directory.
    pub tool_dirs: Vec<HostPath>,
    /// The socket of the ssh agent.
    pub agent: Option<HostPath>,
}

/// A sandbox that is ready for a command, with all that a client needs to start one in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadySandbox {
    /// The sandbox's folder in the home.
    pub(crate) folder: HostPath,
    pub(crate) via: Via,
    /// The path at which programs find the workspace.
    pub(crate) root: HostPath,
    /// The source folder's path, or `/workspace`. It equals `root` unless that was moved.
    pub(crate) usual_root: HostPath,
    /// The process that holds the sandbox's namespaces, or the reason why it has none.
    pub(crate) init: Result<InitInfo, String>,
    pub(crate) binds: Vec<OsString>,
    /// The host paths to hide, because the command could get around a policy through them.
    pub(crate) hidden: Vec<HostPath>,
    /// The folder for the caches of tools, where the home directory cannot be made private.
    pub(crate) caches: HostPath,
    /// The first of the workspace's ten ports.
    pub(crate) port: Option<u16>,
    /// Whether the processes that a command leaves running stay.
    pub(crate) is_lasting: bool,
    /// Whether its processes go on after the host has died, as they do for a saved workspace.
    pub(crate) outlives_host: bool,
    /// What the user should know before the command starts.
    pub(crate) notes: Vec<String>,
}

/// A placeholder that names no sandbox.
impl Default for ReadySandbox {
    fn default() -> Self {
        Self {
            folder: HostPath::default(),
            via: Via::Copy,
            root: HostPath::default(),
            usual_root: HostPath::default(),
            init: Err("there is no sandbox".into()),
            binds: Vec::new(),
            hidden: Vec::new(),
            caches: HostPath::default(),
            port: None,
            is_lasting: false,
            outlives_host: false,
            notes: Vec::new(),
        }
    }
}

/// What a supervisor must know of a sandbox's init process to join its namespaces.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct InitInfo {
    /// The process id, as the host sees it.
    pub pid: u32,
    /// The start time of the process, which tells it from a later one with the same id.
    pub start_time: Option<String>,
    /// The path of the workspace inside the sandbox.
    pub root: HostPath,
    /// Whether it has a `/proc` for its own process namespace. If not, commands do not join that
    /// namespace.
    pub has_own_proc: bool,
    pub has_own_network: bool,
    /// The home directory, if writes to it are private.
    pub private_home: Option<HostPath>,
    /// Each temporary folder that a private one covers, with the descriptor by which the init
    /// process keeps the machine's own.
    pub covered: Vec<(HostPath, i32)>,
}

/// The reason why this machine cannot give a command the sandbox that it asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unsupported(pub(crate) String);

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Termination {
    /// It exited with this status.
    Exit(i32),
    /// This signal killed it.
    Signal(i32),
    /// It reached its time limit.
    TimedOut,
}

impl Termination {
    /// Returns the status that a shell, or `timeout`, would report.
    pub fn status(self) -> i32 {
        match self {
            Self::Exit(status) => status,
            Self::Signal(signal) => 128 + signal,
            Self::TimedOut => 124,
        }
    }
}

/// What a command in a sandbox is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProcessState {
    /// It has not ended.
    Running,
    /// It has ended, and processes that it started are still running.
    LeftRunning,
    /// It has ended, with all that it started.
    Ended(Termination),
}

impl ProcessState {
    /// Returns its name in JSON and in Python.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::LeftRunning => "left_running",
            Self::Ended(_) => "ended",
        }
    }

    /// Returns the status that a shell would report, once every process has ended.
    pub fn status(self) -> Option<i32> {
        if let Self::Ended(ending) = self { Some(ending.status()) } else { None }
    }
}

/// A command in a sandbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProcessInfo {
    /// The id that `stop` and `output` take.
    pub id: String,
    /// Its words, quoted for a terminal.
    pub command: String,
    /// What it is doing.
    pub state: ProcessState,
    /// When it was started.
    pub started: Timestamp,
    /// Whether its output is kept for `output`.
    pub is_detached: bool,
}

/// A sandbox and its commands.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SandboxInfo {
    /// The name of its workspace, if that is saved.
    pub workspace: Option<String>,
    /// How it shows the workspace.
    pub via: Via,
    /// Where programs find the workspace.
    pub root: OsString,
    /// The first of the workspace's ten ports.
    pub port: Option<u16>,
    /// Whether it lasts when no command runs.
    pub is_lasting: bool,
    /// Its commands, the oldest first.
    pub processes: Vec<ProcessInfo>,
}

/// What a request to stop has ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stopped {
    /// How many sandboxes it ended.
    pub sandboxes: u64,
    /// The ids of the commands that were still running.
    pub processes: Vec<String>,
    /// For each change that was lost with a sandbox, the reason why a policy refused it.
    pub refused: Vec<String>,
}

/// A part of what a detached command has printed, on stdout and stderr together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    /// How many bytes between the offset that was asked for and `bytes` are no longer kept.
    pub skipped: u64,
    /// The output that is kept from there on.
    pub bytes: Vec<u8>,
    /// The offset at which later output begins.
    pub next: u64,
    /// What the command was doing just before this was read.
    pub state: ProcessState,
}

/// A host path. Unlike a `PathBuf`, it can be serialized even if it is not UTF-8.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct HostPath(pub OsString);

impl<T: Into<PathBuf>> From<T> for HostPath {
    fn from(path: T) -> Self {
        Self(path.into().into())
    }
}

impl std::ops::Deref for HostPath {
    type Target = std::path::Path;

    fn deref(&self) -> &Self::Target {
        self.0.as_ref()
    }
}

impl fmt::Debug for HostPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
