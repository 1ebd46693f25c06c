//! A command to run, and its outcome.

use std::{ffi::OsString, time::Duration};

use bytes::Bytes;
use sandfs_core::{CheckoutResult, Globs, WorkspacePath};

use crate::api::{Isolation, Termination, Via};

/// Where a command's input comes from and its output goes.
#[derive(Clone, Debug, Default)]
pub enum Streams {
    /// The command shares this process's streams and terminal, and gets the signals that are sent
    /// to this process.
    #[default]
    Shared,
    /// The command's output is captured.
    Gathered {
        /// All of the command's input.
        stdin: Bytes,
        /// The most bytes that are kept of each stream. Half are from its start and half from its
        /// end.
        limit: usize,
    },
}

/// A command, and how to run it.
#[derive(Clone, Debug, Default)]
pub struct Job {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// The command's whole environment. By default it inherits this process's.
    pub environment: Option<Vec<(OsString, OsString)>>,
    /// The directory of the workspace in which the command starts. By default that is the root.
    pub cwd: Option<WorkspacePath>,
    /// How to show the workspace. By default the first way that works is used.
    pub via: Option<Via>,
    /// Whether the command's changes are discarded.
    pub is_ephemeral: bool,
    /// The time after which the command is asked to end. Two seconds later it is killed.
    pub time_limit: Option<Duration>,
    /// How the command is isolated from the rest of the machine.
    pub bounds: Isolation,
    /// A policy that applies in addition to the workspace's own.
    pub limits: Globs,
    /// The command's input and output.
    pub streams: Streams,
    /// The command's umask. By default it inherits this process's.
    pub umask: Option<u32>,
}

/// The result of running a [`Job`].
#[derive(Clone, Debug)]
pub struct Outcome {
    /// How the command ended. One that could not be started has status 126 or 127, and the reason
    /// is on stderr.
    pub ending: Termination,
    /// The captured stdout and stderr.
    pub output: [Vec<u8>; 2],
    /// How the workspace was shown.
    pub via: Via,
    /// The result of importing the command's changes. It is empty with [`Via::Nfs`], where writes
    /// reach the workspace directly.
    pub returned: CheckoutResult,
    /// Messages for the user about the command.
    pub notes: Vec<String>,
}
