//! Running a real program in a workspace.
//!
//! The client makes a [folder](folder) for the run, and has whoever keeps the workspace
//! [stage](stage) it there in one of three [ways](ways). A [keeper](keeper) process then starts
//! the command, and sees to it that nothing outlives it. At the end, or once the client has died,
//! the changes are taken back.

mod execute;
mod folder;
pub(crate) mod keeper;
mod layers;
mod scan;
mod stage;
mod ways;
mod write_out;

use std::{ffi::OsString, fmt, path::PathBuf, time::Duration};

use bytes::Bytes;
use sandfs_core::{Globs, Returned, WorkspacePath};
use serde::{Deserialize, Serialize};

pub use self::execute::{Venue, execute};
pub(crate) use self::{
    execute::attempt,
    folder::remove_tree,
    stage::{Runs, is_anchor},
};

/// A way to show a workspace to a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Via {
    /// A mount that the workspace has already: fully live
    Nfs,
    /// The kernel's overlayfs, over the source folder: at the disk's own speed, with no root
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
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
    /// What the workspace took back. With [`Via::Nfs`] it has had all at once.
    pub returned: Returned,
    /// What its user should know of the run.
    pub notes: Vec<String>,
}

/// What staging needs of a [`Job`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Terms {
    id: String,
    label: String,
    via: Via,
    is_ephemeral: bool,
    limits: Globs,
}

/// A workspace that is ready for a command.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stage {
    /// The folder that shows it, or takes what is written to the overlay.
    files: HostPath,
    /// The overlay's layers, from the top.
    lower: Vec<HostPath>,
    /// The folder at its root, or else a path that is the same for every fork.
    at: HostPath,
    /// Where the command would get round a policy.
    hidden: Vec<HostPath>,
    notes: Vec<String>,
}

/// Why a way will not do here.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unfit(pub(crate) String);

/// A path that can be sent whatever its bytes are.
#[derive(Clone, Default, Serialize, Deserialize)]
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
