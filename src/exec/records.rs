//! What sandboxes and commands keep in their folders, so that a later daemon can take them over.
//!
//! That daemon may be a newer build, so these layouts are part of the format on disk. They do not
//! contain a type of [`api`](crate::api) that may still change: each such type has a copy here.

use std::ffi::OsString;

use sandfs_core::{Actor, Error, ErrorKind, Globs, Timestamp, Unobserved, WorkspacePath};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::api::{HostPath, InitInfo, Isolation, Purpose, ReadySandbox, Termination, Via};

/// All that a later daemon needs to recover a sandbox.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SandboxRecord {
    #[serde(with = "ReadySandboxOnDisk")]
    pub ready: ReadySandbox,
    /// The id of the workspace, if it is saved.
    pub saved: Option<u64>,
    pub actor: Actor,
    /// A policy that applies in addition to the workspace's own.
    pub limits: Globs,
    pub isolation: Isolation,
    pub user_home: Option<HostPath>,
    pub is_ephemeral: bool,
    /// Set if the sandbox's lowest layer is the source folder itself.
    pub unobserved: Option<Unobserved>,
    pub began: Timestamp,
    /// Identifies the boot of the machine in which the sandbox was made.
    pub boot_id: String,
}

/// One command of a sandbox.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct CommandRecord {
    /// The id of the sandbox.
    pub sandbox: String,
    /// Whether the workspace is saved.
    pub is_saved: bool,
    /// The command line, as `ps` shows it.
    pub line: String,
    #[serde(with = "PurposeOnDisk")]
    pub purpose: Purpose,
    pub actor: Actor,
    pub began: Timestamp,
}

/// What a supervisor writes when its command has ended.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Ended(Termination),
    /// The command was not started.
    Failed(#[serde(with = "ErrorOnDisk")] Error),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Purpose")]
enum PurposeOnDisk {
    Command,
    Detached,
    Start,
    Hold,
    FileCall,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ReadySandbox")]
struct ReadySandboxOnDisk {
    folder: HostPath,
    via: Via,
    root: HostPath,
    usual_root: HostPath,
    #[serde(serialize_with = "save_init", deserialize_with = "load_init")]
    init: Result<InitInfo, String>,
    binds: Vec<OsString>,
    hidden: Vec<HostPath>,
    caches: HostPath,
    port: Option<u16>,
    is_lasting: bool,
    outlives_host: bool,
    notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "InitInfo")]
struct InitInfoOnDisk {
    pid: u32,
    start_time: Option<String>,
    root: HostPath,
    has_own_proc: bool,
    has_own_network: bool,
    private_home: Option<HostPath>,
    covered: Vec<(HostPath, i32)>,
}

/// serde's `with` does not reach into a `Result`, so this wraps the value inside it.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct SavedInit(#[serde(with = "InitInfoOnDisk")] InitInfo);

fn save_init<S: Serializer>(init: &Result<InitInfo, String>, to: S) -> Result<S::Ok, S::Error> {
    init.clone().map(SavedInit).serialize(to)
}

fn load_init<'de, D: Deserializer<'de>>(from: D) -> Result<Result<InitInfo, String>, D::Error> {
    Ok(Result::<SavedInit, String>::deserialize(from)?.map(|saved| saved.0))
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Error")]
struct ErrorOnDisk {
    #[serde(getter = "Error::kind")]
    kind: ErrorKind,
    #[serde(getter = "path_of")]
    path: Option<WorkspacePath>,
    #[serde(getter = "message_of")]
    message: Option<String>,
}

fn path_of(error: &Error) -> Option<WorkspacePath> {
    error.path().cloned()
}

fn message_of(error: &Error) -> Option<String> {
    Some(error.problem())
}

impl From<ErrorOnDisk> for Error {
    fn from(ErrorOnDisk { kind, path, message }: ErrorOnDisk) -> Self {
        let error = message.map_or_else(|| kind.into(), |message| Self::new(kind, message));
        match path {
            Some(path) => error.at(&path),
            None => error,
        }
    }
}

#[cfg(unix)]
#[test]
fn the_layout_of_the_records_is_that_of_earlier_builds() {
    type Records = (SandboxRecord, CommandRecord, Report);
    crate::api::schema::assert_layout_on_disk::<Records>("src/exec/records.txt");
}
