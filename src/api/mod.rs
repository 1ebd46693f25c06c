//! The requests that a [host](crate::host) carries out, and their replies.
//!
//! Every operation on a workspace is one [`Request`]. The command and the Python package only
//! translate their arguments into a request, and its reply into their own results.
//!
//! A request names a workspace by the text of a [`WorkspaceRef`]. The types here travel over the
//! control socket. None of them defines a format on disk.

pub(crate) mod json;
mod merge;
pub(crate) mod protocol;
mod reference;
mod request;
mod review;
mod sandbox;
#[cfg(test)]
pub(crate) mod schema;
mod share;
mod source;
pub(crate) mod supply;
mod table;
mod workspace;

pub use self::{
    merge::MergeReport,
    protocol::Greeting,
    reference::WorkspaceRef,
    request::{Handler, Request},
    review::{Activity, ChangesOf, FileView, LastCommand, Survey},
    sandbox::{
        Isolation, Output, ProcessInfo, ProcessState, Purpose, ReadySandbox, SandboxInfo,
        SandboxOptions, Start, Stopped, Termination, Unsupported, Via,
    },
    share::{CopyOptions, ExportOptions, Share},
    source::{SourceAt, SourceName},
    table::*,
    workspace::{Details, DiffPart, HomeUsage, ProgressId, Query, Status, Summary, WorkCount},
};
pub(crate) use self::{
    reference::{name_after, numbered_name},
    request::{BoxFuture, Handles, reply_to},
    sandbox::{HostPath, InitInfo, UserDirs},
};
