//! A command to run, and its outcome.

use std::{ffi::OsString, time::Duration};

use bytes::Bytes;
use sandfs_core::{CheckoutResult, Globs, WorkspacePath};

use crate::api::{Isolation, Termination, Via};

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
    pub bounds: Isolation,
    /// A policy that holds beside the workspace's own.
    pub limits: Globs,
    /// Its input and output.
    pub streams: Streams,
    /// Its umask, unless that is this process's.
    pub umask: Option<u32>,
}

/// What came of a [`Job`].
#[derive(Clone, Debug)]
pub struct Outcome {
    /// How the command ended. One that could not be started has 126 or 127, and says why on stderr.
    pub ending: Termination,
    /// What was gathered of stdout and stderr.
    pub output: [Vec<u8>; 2],
    /// The way that was taken.
    pub via: Via,
    /// What became of its changes. With [`Via::Nfs`] nothing is counted.
    pub returned: CheckoutResult,
    /// What its user should know of the run.
    pub notes: Vec<String>,
}
