//! Copy-on-write workspaces over read-only sources.
//!
//! A [`Workspace`] places [`Source`]s at paths and keeps every write in an overlay, so a
//! [fork](Workspace::fork) costs the same whatever it holds. [`Workspace::new`] lives in this
//! process alone; a [`Store`] saves workspaces in a folder. Both need a tokio runtime with timers.

mod attr;
mod buffer;
mod checkout;
mod deprecated;
mod error;
mod file_format;
mod follow;
mod freeze;
mod git;
mod history;
mod host;
mod index;
mod land;
mod merge;
mod path;
mod policy;
mod quote;
mod review;
mod search;
mod source;
mod sqlite;
mod storage;
mod store;
mod text;
mod trail;
mod tree;
mod workspace;

pub use attr::{Attr, Ino, Kind, Owner, SetAttr, SetTime, Timestamp, Transition, Version};
pub use buffer::ReadBuffer;
pub use checkout::{
    Baseline, Checkout, CheckoutResult, ContentChange, FrozenPart, Imported, Manifest,
    ManifestEntry, Recheck, Scan, ScannedEntry, Unobserved, Update,
};
pub use deprecated::*;
pub use error::{Error, ErrorKind, Remedy, Result};
pub use file_format::binary_media_type;
pub use follow::{Prefetched, RefreshOptions, Refreshed};
pub use freeze::{Freezable, Freeze, FreezePlan, MAX_FROZEN_BYTES, MAX_FROZEN_FILES};
pub use git::{Amendment, IgnoreRules, IgnoreSettings};
pub use history::{MAX_STEP_BYTES, MAX_STEPS, OpenStep, Restored, Snapshot};
pub use host::{os_str, quote_path};
pub use index::MAX_WARNINGS;
pub use land::{
    Applied, ApplyOptions, Destination, DirCapabilities, FinalAttrs, IfOpen, Progress, PullOptions,
    Strategy, TempFile, Transferred, WriteOp,
};
pub use merge::{Conflict, ConflictKind, Merged, Resolution, merge_text};
pub use path::{IntoPath, MAX_DEPTH, MAX_NAME, Name, WorkspacePath};
pub use policy::{Globs, Policy, Protection};
pub use quote::{quote, unquote};
pub use review::{
    Attempt, Change, ChangeKind, ChangeQuery, Changes, Comparison, Diff, DiffOptions, DiffReader,
    FileDiff, FileStat, Origin, Overlap, Scope,
};
pub use search::{Entries, Grep, GrepQuery, Hit, TreeEntry, TreeQuery};
pub use source::{
    Caller, Pinning, Source, SourceMeta, SourceOpener, SourceSpec, caller, with_caller,
};
pub use sqlite::sqlite_main_file;
pub use storage::{Disk, DiskFile, FORMAT_VERSION, Space, check_format};
pub use store::{Collected, Store, StoreOptions, WorkspaceInfo, check_workspace_name};
pub use text::{Decoder, Encoding, TextStyle};
pub use trail::{Feed, Log, LogEntry, LogQuery};
pub use tree::{MAX_FILE_SIZE, MAX_LINKS, MAX_TARGET, NewNode, NewNodeKind};
pub use workspace::{
    Actor, DirEntry, DirPage, FileOp, Interface, KernelCache, LiveDirectories, Mapping, NewMapping,
    Nodes, OpenFile, Transaction, Workspace, WriteOptions,
};

/// Runs work that waits for the disk on a thread that may block.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|cause| Error::new(ErrorKind::Io, format!("a background task ended: {cause}")))?
}
