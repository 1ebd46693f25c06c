//! The messages between the worker, which runs a script, and the host, which has the workspace.
//!
//! The worker sends one [`Request`] at a time and waits for its reply, which is a `Result`. Paths
//! are absolute and [escaped](super::escape), and may contain `..` and symlinks.

use std::io::{self, Read, Write};

use bytes::Bytes;
use sandfs_core::{Result, SetAttr};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{MAX_FILE, Script, ScriptOutput};

/// Room for a script's largest output on both streams, and for its variables.
const MAX_MESSAGE: u64 = 4 * MAX_FILE;

/// The first message, from the host.
#[derive(Serialize, Deserialize)]
pub(super) struct Start {
    pub script: Script,
    /// The path at which the script sees the workspace's root.
    pub home: String,
    /// What the previous script of an interactive shell left.
    pub state: Option<SavedState>,
}

/// The interpreter's variables, functions and directory, as JSON that only the worker reads.
pub(super) type SavedState = String;

/// A request from the worker. Each variant's comment names the value of its reply.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// An `Attr`. Its `device` distinguishes the workspace from the scratch space.
    Stat { path: String, last: LastSymlink },
    /// A directory's entries in the order of their names, as `Vec<(String, Attr)>`.
    List { path: String },
    /// A whole file, as `Bytes`.
    Read { path: String },
    /// A symlink's target, as a `String`.
    ReadLink { path: String },
    /// The path without `..` and symlinks, as a `String`. It need not exist.
    Resolve { path: String },
    /// `()`
    Change(Change),
    /// What the command prints, as `Bytes`.
    Workspace(WorkspaceCommand),
    /// Ends the script, and has no reply. After an error none of its changes are kept.
    Finish(Result<(ScriptOutput, Option<SavedState>)>),
}

/// What to do if the last name of a path is a symlink.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum LastSymlink {
    Follow,
    Keep,
}

/// An operation that changes files.
#[derive(Serialize, Deserialize)]
pub(super) enum Change {
    Write {
        path: String,
        bytes: Bytes,
        append: bool,
    },
    Mkdir {
        path: String,
        parents: bool,
    },
    Remove {
        path: String,
        recursive: bool,
    },
    Rename {
        from: String,
        to: String,
    },
    /// Copies one regular file. A new file gets the mode of the original.
    Copy {
        from: String,
        to: String,
    },
    Symlink {
        target: String,
        path: String,
    },
    HardLink {
        existing: String,
        new: String,
    },
    SetAttr {
        path: String,
        set: SetAttr,
    },
}

/// The commands that need the workspace itself, and not only its files.
#[derive(Serialize, Deserialize)]
pub(super) enum WorkspaceCommand {
    Status,
    Snapshot { name: Option<String> },
    Snapshots,
    Restore { name: String },
    DiffSnap { from: Option<String>, to: Option<String>, paths: Vec<String> },
    Patch(PatchRequest),
}

#[derive(Serialize, Deserialize)]
/// The arguments of the command `patch`.
pub(super) struct PatchRequest {
    pub diff: Bytes,
    /// The directory that the diff's file names are relative to.
    pub dir: String,
    /// The one file to patch, whatever the diff calls it.
    pub target: Option<String>,
    pub strip: Option<usize>,
    pub reverse: bool,
    pub dry_run: bool,
}

/// Writes a message as its length in eight bytes, followed by its postcard encoding.
pub(super) fn send(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 8]).map_err(io::Error::other)?;
    let len = frame.len() as u64 - 8;
    frame[..8].copy_from_slice(&len.to_le_bytes());
    to.write_all(&frame)?;
    to.flush()
}

pub(super) fn receive<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<T> {
    let mut len = [0; 8];
    from.read_exact(&mut len)?;
    let len = u64::from_le_bytes(len);
    if len > MAX_MESSAGE {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut body = vec![0; len as usize];
    from.read_exact(&mut body)?;
    postcard::from_bytes(&body).map_err(io::Error::other)
}
