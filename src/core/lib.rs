//! Copy-on-write workspaces over read-only sources.
//!
//! A [`Workspace`] places [`Source`]s at paths and keeps every write to itself, so a
//! [fork](Workspace::fork) costs the same whatever it holds. [`Workspace::new`] makes one that
//! lives in this process alone, and a [`Store`] saves workspaces in a folder. Both need a tokio
//! runtime with timers.
//!
//! ```
//! use sandfs_core::{Scope, Workspace};
//! use sandfs_sources::MemorySource;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> sandfs_core::Result<()> {
//! let workspace = Workspace::new();
//! workspace.map("/", MemorySource::new([("plan.txt", "draft")])?).await?;
//!
//! let attempt = workspace.fork().await?;
//! attempt.write("plan.txt", "final").await?;
//! assert_eq!(workspace.read("plan.txt").await?, "draft");
//!
//! workspace.merge(&attempt, Scope::Reviewable).await?;
//! assert_eq!(workspace.read("plan.txt").await?, "final");
//! # Ok(())
//! # }
//! ```
//!
//! # Tour
//!
//! | to | use |
//! |---|---|
//! | supply files | [`Source`], [`Workspace::map`] |
//! | read and write by path | [`Workspace::read`], [`Workspace::write`], [`Transaction`] |
//! | serve files by node number | [`Nodes`] |
//! | search | [`Workspace::tree`], [`Workspace::grep`] |
//! | restrict paths | [`Policy`], [`Workspace::set_policy`], [`Workspace::for_guest`] |
//! | review | [`Workspace::changes`], [`Workspace::diff`], [`Workspace::log`] |
//! | pick files and hunks | [`ChangeSet`], [`Workspace::merge_with`], [`Workspace::apply_chosen`] |
//! | go back | [`Workspace::snapshot`], [`Workspace::restore`], [`Workspace::revert`], [`Workspace::undo`] |
//! | combine work | [`Workspace::merge`], [`Workspace::refresh`], [`Workspace::resolve`] |
//! | write to a folder | [`Workspace::apply`], [`Workspace::pull`] |
//!
//! # Layers
//!
//! A module imports only from its own row and from the rows above it. The test
//! `tests/core/layers.rs` reads this table and checks that.
//!
//! | layer | modules |
//! |---|---|
//! | paths, attributes and errors | `attr`, `error`, `path`, `quote` |
//! | helpers | `blocking`, `buffer`, `file_format`, `host`, `progress`, `sparse`, `text` |
//! | shared values | `access`, `change`, `conflict`, `git_index`, `sqlite_files` |
//! | contracts with other crates | `destination`, `file_merger`, `freeze`, `published`, `source` |
//! | the files on disk | `storage` |
//! | what was read of the sources | `index` |
//! | states and their mutations | `tree` |
//! | looking into a state | `probe`, `sqlite` |
//! | comparing two states | `delta`, `published_state` |
//! | loaded workspaces | `audit_log`, `history`, `store`, `workspace` |
//! | ignore rules and policies | `git`, `policy` |
//! | reading operations | `review`, `search`, `touched_paths` |
//! | the three-way merge, and picking its input | `change_set`, `merge` |
//! | going back to the sources | `put_back`, `refresh` |
//! | exchange with the host and with remotes | `checkout`, `publishing`, `write_back` |
//! | earlier names | `deprecated` |
//!
//! The four modules of loaded workspaces import each other, because every commit records an undo
//! step, adds to the audit log and reports to the store. Each later module adds its operations to
//! [`Workspace`] in an `impl` block of its own.

mod access;
mod attr;
mod audit_log;
mod blocking;
mod buffer;
mod change;
mod change_set;
mod checkout;
mod conflict;
mod delta;
mod deprecated;
mod destination;
mod error;
mod file_format;
mod file_merger;
mod freeze;
mod git;
mod git_index;
mod history;
mod host;
mod index;
mod merge;
mod path;
mod policy;
mod probe;
mod progress;
mod published;
mod published_state;
mod publishing;
mod put_back;
mod quote;
mod refresh;
mod review;
mod search;
mod source;
mod sparse;
mod sqlite;
mod sqlite_files;
mod storage;
mod store;
mod text;
mod touched_paths;
mod tree;
mod workspace;
mod write_back;

// Paths, attributes and errors.
pub use self::{
    attr::{Attr, Ino, Kind, Owner, SetAttr, SetTime, Timestamp, Transition, Version},
    error::{Error, ErrorKind, Remedy, Result},
    host::{os_str, quote_path},
    path::{IntoPath, MAX_DEPTH, MAX_NAME, Name, WorkspacePath},
    quote::{quote, unquote},
};

// Sources, and writing to them.
pub use self::{
    blocking::{blocking, boxed, send_and_sync},
    buffer::ReadBuffer,
    destination::{Destination, DirCapabilities, FinalAttrs, TempFile, WriteOp},
    freeze::{Freezable, Freeze, FreezePlan, MAX_FROZEN_BYTES, MAX_FROZEN_FILES},
    index::MAX_WARNINGS,
    source::{
        Caller, IgnoreSettings, Pinning, Source, SourceMeta, SourceOpener, SourceSpec, caller,
        with_caller,
    },
};

// Workspaces and their files.
pub use self::{
    access::{Globs, Policy, Protection},
    tree::{MAX_FILE_SIZE, MAX_LINKS, MAX_TARGET, NewNode, NewNodeKind, WriteOptions},
    workspace::{
        DirEntry, DirPage, FileOp, KernelCache, Mapping, NewMapping, Nodes, OpenFile, Transaction,
        Workspace,
    },
};

// Saved workspaces.
pub use self::{
    storage::{Disk, DiskFile, FORMAT_VERSION, Space, check_format},
    store::{Collected, Store, StoreOptions, WorkspaceInfo, check_workspace_name},
};

// Snapshots, undo and the audit log.
pub use self::{
    audit_log::{Feed, Log, LogEntry, LogQuery},
    history::{MAX_STEP_BYTES, MAX_STEPS, OpenStep, Restored},
    tree::Snapshot,
    workspace::{Actor, Interface},
};

// Searching and text.
pub use self::{
    search::{Entries, Grep, GrepQuery, Hit, TreeEntry, TreeQuery},
    text::{Decoder, Encoding, TextStyle},
};

// Reviewing changes.
pub use self::{
    change::{Change, ChangeKind},
    change_set::{ChangeSet, FileChange, FileInfo, Hunk, HunkId, LineDiff, LineHunk, Pick},
    review::{
        Attempt, ChangeQuery, Changes, Comparison, Diff, DiffOptions, DiffReader, FileDiff,
        FileStat, Origin, Overlap, Scope,
    },
};

// Merging, refreshing and write-back.
pub use self::{
    conflict::{Conflict, ConflictKind},
    file_merger::{FileLocation, FileMerger, Versions},
    merge::{MergeOptions, Merged, Resolution, merge_text},
    progress::Progress,
    refresh::{Prefetched, RefreshOptions, Refreshed},
    write_back::{Applied, ApplyChoice, ApplyOptions, IfOpen, PullOptions, Strategy, Transferred},
};

// Checkouts: a workspace as real files on the host.
pub use self::checkout::{Checkout, CheckoutResult, Manifest, ManifestEntry, ScannedEntry};

// Public only for the other crates of sandfs.
#[doc(hidden)]
pub use self::{
    checkout::{Baseline, ContentChange, FrozenPart, Imported, Recheck, Scan, Unobserved, Update},
    file_format::binary_media_type,
    git::{Amendment, IgnoreRules},
    published::{Ancestry, CommitInfo, CommitRef, Fingerprint, NodeId, PublishedTree, TreeDetails},
    publishing::{
        Export, ExportTarget, ExportedBody, ExportedDir, ExportedFile, ExportedNode, FileState,
        MovedToCommit, Original,
    },
    sparse::{DataRanges, is_all_zero},
    sqlite_files::sqlite_main_file,
    touched_paths::TouchedPaths,
    tree::PreparedWrite,
    workspace::{AttrPurpose, FollowedFile, LiveDirectories, StateHold},
};

// The earlier names of renamed items.
pub use self::deprecated::*;
