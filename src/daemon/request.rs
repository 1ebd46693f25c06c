//! What a [`Client`](super::Client) can ask. A `name` is that of a saved workspace, or where it
//! is only read also `NAME@SNAPSHOT`.

use std::{ffi::OsString, net::SocketAddr};

use bytes::Bytes;
use sandfs_core::{
    Applied, Attr, Changes, Collected, Comparison, Conflict, Diff, DiffOptions, LogEntry, Mapping,
    Merged, Origin, Pinning, RefreshOptions, Refreshed, Resolution, Result, Scope, Snapshot,
    Strategy, Timestamp, Transferred, Version, WorkspacePath, WriteOptions,
};
use sandfs_nfs::ShareOptions;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{frame, service::Service};

/// Something that the daemon does.
pub trait Request {
    /// What it answers.
    type Reply: Serialize + DeserializeOwned;

    #[doc(hidden)]
    fn into_any(self) -> AnyRequest;
}

/// Declares each request with its fields, the method of [`Service`] for it, and its reply.
macro_rules! requests {
    ($(
        $(#[$doc:meta])*
        $name:ident { $($field:ident: $type:ty),* $(,)? } => $method:ident -> $reply:ty;
    )*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Debug, Serialize, Deserialize)]
            #[allow(missing_docs, reason = "the request's own text describes its fields")]
            pub struct $name { $(pub $field: $type),* }

            impl Request for $name {
                type Reply = $reply;
                fn into_any(self) -> AnyRequest {
                    AnyRequest::$name(self)
                }
            }
        )*

        #[doc(hidden)]
        #[derive(Serialize, Deserialize)]
        pub enum AnyRequest { $($name($name)),* }

        impl AnyRequest {
            /// Carries the request out, and encodes its reply.
            pub(super) async fn run(self, service: &Service) -> std::io::Result<Vec<u8>> {
                match self {
                    $(Self::$name(request) => {
                        let reply: Result<$reply> = service.$method(request).await;
                        frame::encode(&reply)
                    })*
                }
            }
        }
    };
}

requests! {
    /// Makes a workspace. With `reuse`, one that has this name and these sources is found instead.
    /// Answers whether it is new.
    Create { name: String, sources: Vec<SourceAt>, pinning: Option<Pinning>, reuse: bool }
        => create -> bool;
    /// Forks a workspace under each of `names`, or under none if one is taken.
    Fork { name: String, names: Vec<String> } => fork -> ();
    /// Fails if a workspace has changes that deleting it would lose.
    CheckUnchanged { name: String } => check_unchanged -> ();
    /// Deletes a workspace; one that has changes only with `force`.
    Delete { name: String, force: bool } => delete -> ();
    /// Every workspace, sorted by name.
    List {} => list -> Vec<Summary>;
    /// One workspace.
    Describe { name: String } => describe -> Summary;
    /// What a workspace is made of, and what waits to be done in it.
    Examine { name: String } => examine -> Condition;
    /// Frees the space that no workspace needs, with `drops_undo` not even for `undo`.
    Collect { drops_undo: bool } => collect -> Collected;

    /// Offers a workspace over NFS, or with no name the share `/`. Options add to those that the
    /// share has. With `for_mount` they last only until it is next mounted afresh.
    Export { name: Option<String>, offer: Offer, for_mount: bool } => export -> Share;
    /// Ends a share, and makes its handles stale.
    Unexport { name: String } => unexport -> ();
    /// Ends a ticket and all that was mounted with it. Answers whether it had been used.
    Revoke { name: Option<String>, ticket: String } => revoke -> bool;
    /// Says that these workspaces were mounted or unmounted. Returns once all is on the disk.
    MountsChanged { names: Vec<String> } => mounts_changed -> ();

    /// The paths that differ.
    ListChanges { query: Query } => changes -> Changes;
    /// The same, as a patch.
    MakeDiff { query: Query, options: DiffOptions } => diff -> Diff;
    /// Several workspaces side by side.
    Compare { names: Vec<String>, scope: Scope } => compare -> Comparison;
    /// The originals of the files at or under `paths`.
    Origins { name: String, paths: Vec<WorkspacePath> } => origins -> Vec<Origin>;

    /// Merges `others` in turn, as one step. Stops at one that earlier conflicts block.
    Merge { name: String, others: Vec<String>, scope: Scope } => merge -> Vec<Merged>;
    /// Ends conflicts.
    Resolve { name: String, paths: Vec<WorkspacePath>, how: Resolution }
        => resolve -> Vec<Conflict>;
    /// Writes the changes to the sources, or to the folder `to`.
    Apply {
        name: String,
        to: Option<SourceName>,
        paths: Vec<WorkspacePath>,
        with_ignored: bool,
        dry_run: bool,
        meter: Meter,
    } => apply -> Applied;
    /// Takes the last apply back.
    UndoApply { name: String, dry_run: bool, meter: Meter } => undo_apply -> Applied;
    /// Takes in what the sources have done.
    Refresh { name: String, options: RefreshOptions } => refresh -> Refreshed;
    /// Places sources, all or none.
    Map { name: String, sources: Vec<SourceAt>, pinning: Pinning } => map -> ();
    /// Takes sources away.
    Unmap { name: String, paths: Vec<WorkspacePath> } => unmap -> ();
    /// Copies `path` out, to the path `to` of `folder`.
    Pull {
        name: String,
        path: WorkspacePath,
        folder: SourceName,
        to: WorkspacePath,
        strategy: Strategy,
        overwrite: bool,
        meter: Meter,
    } => pull -> Transferred;
    /// Copies a file or a folder in, to `path`.
    Push { name: String, source: SourceName, path: WorkspacePath, meter: Meter }
        => push -> Transferred;
    /// The bytes that the request with this meter has done and has in all, while it runs.
    ReadMeter { meter: Meter } => read_meter -> Option<(u64, u64)>;

    /// Keeps the present state, under `label` if one is given.
    TakeSnapshot { name: String, label: Option<String> } => snapshot -> Snapshot;
    /// The snapshots, oldest first.
    Snapshots { name: String } => snapshots -> Vec<Snapshot>;
    /// Goes back to the snapshot with this name or number.
    Restore { name: String, label: String } => restore -> Snapshot;
    /// Takes back the last `count` steps.
    Undo { name: String, count: usize } => undo -> Snapshot;
    /// The latest steps, newest first.
    Log { name: String, limit: usize } => log -> Vec<LogEntry>;

    /// What `path` leads to; `None` if nothing.
    Stat { name: String, path: WorkspacePath } => stat -> Option<Attr>;
    /// Up to `len` bytes of a file from `offset`.
    ReadFile { name: String, path: WorkspacePath, offset: u64, len: u64 }
        => read_file -> (Bytes, Attr);
    /// Writes a file in one step.
    WriteFile { name: String, path: WorkspacePath, bytes: Bytes, options: WriteOptions }
        => write_file -> Version;
    /// Removes an entry; a directory that holds something only if `recursive`.
    Remove { name: String, path: WorkspacePath, recursive: bool } => remove -> ();
    /// Moves an entry.
    Rename { name: String, from: WorkspacePath, to: WorkspacePath } => rename -> ();
}

/// A source, as a user names it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum SourceName {
    /// A folder or a file of this machine, by its absolute path.
    Folder(OsString),
}

/// A source and the path at which a workspace shows it.
pub type SourceAt = (WorkspacePath, SourceName);

/// A number of the client's choosing, by which another connection can follow a long request.
pub type Meter = u64;

/// What differs in a workspace from its mappings, or from the workspace `since`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs, reason = "as in the core's `ChangeQuery`")]
pub struct Query {
    pub name: String,
    pub since: Option<String>,
    pub paths: Vec<WorkspacePath>,
    pub scope: Scope,
}

/// What only loading a workspace tells.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Condition {
    /// Its mappings.
    pub mappings: Vec<Mapping>,
    /// The conflicts that wait to be resolved.
    pub conflicts: Vec<Conflict>,
    /// Whether an apply was cut off.
    pub is_applying: bool,
}

/// How and where a share is offered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    /// How it treats its clients.
    pub options: ShareOptions,
    /// An address beside the loopback one, for clients with a ticket. Port 0 picks a free one.
    pub listen: Option<SocketAddr>,
    /// Whether port 111 tells clients the port.
    pub portmap: bool,
}

/// What is known of a workspace without loading it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// Its name.
    pub name: String,
    /// The workspace that it was forked from.
    pub parent: Option<String>,
    /// The labels of its sources.
    pub sources: Vec<String>,
    /// How it is exported, if it is.
    pub offer: Option<Offer>,
    /// The size of its content in the store, shared with forks or not.
    pub bytes: u64,
    /// When it was made.
    pub created: Timestamp,
}

/// All that a client needs to mount a share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Share {
    /// The workspace; `None` for the share `/`.
    pub name: Option<String>,
    /// Where it is served.
    pub address: SocketAddr,
    /// How it is offered.
    pub offer: Offer,
    /// Lets one mount in, if that is needed.
    pub ticket: Option<String>,
}
