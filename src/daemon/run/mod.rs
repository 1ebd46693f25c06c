//! Running real programs in a workspace.
//!
//! A command runs in a [sandbox](sandbox): a view of the workspace with its own `/tmp`, which on
//! Linux an [init](init) process keeps in namespaces. The client makes a [folder](folder) for the
//! command, asks the workspace's [host](sandboxes) for a sandbox, and starts a
//! [supervisor](supervisor) that joins it. The sandbox's files are a [live directory](super::live).

mod builder;
mod config;
mod execute;
pub(crate) mod folder;
pub(crate) mod init;
mod output;
mod ports;
mod processes;
mod recover;
mod sandbox;
mod sandboxes;
mod staging;
pub(crate) mod supervisor;
mod tool_state;

use std::{ffi::OsString, fmt, path::PathBuf, time::Duration};

use bytes::Bytes;
use sandfs_core::{CheckoutResult, Globs, WorkspacePath};
use serde::{Deserialize, Serialize};

pub use self::{
    config::bind_path,
    execute::{Prepared, Purpose, Start, Venue, execute, prepare},
    output::Output,
    processes::{ProcessInfo, ProcessState, SandboxInfo, Stopped},
};
pub(crate) use self::{
    execute::Confinement,
    sandboxes::{Runs, is_anchor},
};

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
    /// In the order in which they are tried.
    pub const ALL: [Self; 3] = [Self::Nfs, Self::Overlay, Self::Copy];

    /// What users call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nfs => "nfs",
            Self::Overlay => "overlay",
            Self::Copy => "copy",
        }
    }
}

/// What a command may reach beside its workspace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    /// Where the workspace appears, if not at its source folder's path. Absolute.
    pub at: Option<OsString>,
    /// Absolute paths of this machine that it may write to.
    pub binds: Vec<OsString>,
    /// Leaves it only a loopback network of its own.
    pub no_network: bool,
    /// Has it take itself for root.
    pub as_root: bool,
}

/// Where a command's input comes from and its output goes.
#[derive(Clone, Debug, Default)]
pub enum Streams {
    /// It has this process's own, its terminal, and the signals that are sent to it.
    #[default]
    Shared,
    /// Output is gathered: of each stream at most `limit` bytes, half of them from its end.
    Gathered {
        /// All of its input.
        stdin: Bytes,
        /// See above.
        limit: usize,
    },
}

/// A command, and how to run it.
#[derive(Clone, Debug, Default)]
pub struct Job {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// All of its variables, unless those are this process's.
    pub environment: Option<Vec<(OsString, OsString)>>,
    /// The directory of the workspace that it starts in; by default the root.
    pub cwd: Option<WorkspacePath>,
    /// By default the first that works.
    pub via: Option<Via>,
    /// Throws its changes away.
    pub is_ephemeral: bool,
    /// Then it is asked to end, and two seconds later killed.
    pub time_limit: Option<Duration>,
    /// What it may reach.
    pub bounds: Bounds,
    /// A policy that holds beside the workspace's own.
    pub limits: Globs,
    /// Its input and output.
    pub streams: Streams,
    /// Its umask, unless that is this process's.
    pub umask: Option<u32>,
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// With this status.
    Exit(i32),
    /// By this signal.
    Signal(i32),
    /// By its time limit.
    TimedOut,
}

impl Ending {
    /// As a shell and `timeout` give it.
    pub fn status(self) -> i32 {
        match self {
            Self::Exit(status) => status,
            Self::Signal(signal) => 128 + signal,
            Self::TimedOut => 124,
        }
    }
}

/// What came of a [`Job`].
#[derive(Clone, Debug)]
pub struct Outcome {
    /// How the command ended. One that could not be started has 126 or 127, and says why on stderr.
    pub ending: Ending,
    /// What was gathered of stdout and stderr.
    pub output: [Vec<u8>; 2],
    /// The way that was taken.
    pub via: Via,
    /// What became of its changes. With [`Via::Nfs`] nothing is counted.
    pub returned: CheckoutResult,
    /// What its user should know of the run.
    pub notes: Vec<String>,
}

/// What the host needs to know of a [`Job`] to find it a sandbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Terms {
    /// The name of the command's folder.
    id: String,
    command: String,
    start: Start,
    via: Option<Via>,
    is_ephemeral: bool,
    limits: Globs,
    /// With the binds of the user's configuration.
    bounds: Bounds,
    /// Whether the job itself asked for any bounds.
    has_own_bounds: bool,
    user: UserDirs,
    /// The client's user and process namespaces. It can join a sandbox only if the host has the
    /// same.
    namespaces: String,
}

impl Terms {
    pub(crate) fn meter(&self) -> u64 {
        self.start.meter
    }
}

/// The user's paths that a sandbox makes copy-on-write or keeps reachable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct UserDirs {
    home: Option<HostPath>,
    /// Folders of tools that variables have moved out of the home directory.
    tool_dirs: Vec<HostPath>,
    /// The socket of ssh's agent.
    agent: Option<HostPath>,
}

/// A sandbox that is ready for a command.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stage {
    /// The sandbox's folder.
    folder: HostPath,
    via: Via,
    /// Where programs find the workspace.
    root: HostPath,
    /// The source folder's path or `/workspace`, which is `root` too unless that was moved.
    usual_root: HostPath,
    /// Its namespaces, or why it has none.
    init: Result<init::Ready, String>,
    binds: Vec<OsString>,
    /// Where the command would get round a policy.
    hidden: Vec<HostPath>,
    /// Takes the tools' caches where the home directory cannot be made private.
    caches: HostPath,
    /// The first of its ten ports.
    port: Option<u16>,
    /// Whether what a command leaves running stays.
    is_lasting: bool,
    /// Whether its processes go on when the host has died, as they do for a saved workspace.
    outlives_host: bool,
    notes: Vec<String>,
}

/// The reason why this machine cannot give a command the sandbox that it asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unfit(pub(crate) String);

/// A path that can be sent whatever its bytes are.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct HostPath(OsString);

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
