//! The table of all requests.
//!
//! A `name` is the text of a [`WorkspaceRef`]. A request that only reads also takes a snapshot, or
//! a published workspace as `remote:PLACE#NAME`. A released request cannot get a new field, so a
//! new option is a new request that wraps the old one.

use std::{ffi::OsString, time::Duration};

use bytes::Bytes;
use sandfs_core::{
    Actor, Applied, Attr, Changes, CheckoutResult, Collected, Comparison, Conflict, Diff,
    DiffOptions, DirEntry, Entries, FileChange, FileOp, Globs, Grep, GrepQuery, Hunk, IfOpen, Log,
    LogEntry, LogQuery, MergeOptions, Merged, Origin, Pick, Pinning, Prefetched, RefreshOptions,
    Refreshed, Resolution, Restored, Result, Scope, Snapshot, Strategy, TouchedPaths, Transferred,
    TreeQuery, Version, WorkspacePath,
};
use sandfs_formats::{FileMerge, RichFile, RichOptions};
use sandfs_mcp::{Profile, Script, ScriptOutput, ToolCall, ToolResult};
use sandfs_sources::{
    Branch, BranchOptions, BranchReport, Commits, Environment, ListedRef, Moved, PublishOptions,
    Published, RemoteCollected, RepositoryRefresh,
};
use serde::{Deserialize, Serialize};

use super::{request::requests, *};

requests! {
    // The connection

    /// Sets the actor whom the audit log names for the connection's later requests.
    SetActor { actor: Actor } -> ();
    /// Offers credentials to the sources that lack their own, as all do after a restart. The
    /// connection's later requests reach remotes with them.
    OfferCredentials { environment: Environment } -> ();
    /// Returns the bytes done and the bytes in all of the running request with this progress id.
    ReadProgress { meter: ProgressId } -> Option<(u64, u64)>;

    // Saved workspaces

    /// Makes a workspace, and returns whether it is new. With `reuse`, a workspace that has this
    /// name and these sources is used instead, and is refreshed if it maps a git work tree.
    Create { name: String, sources: Vec<SourceAt>, pinning: Option<Pinning>, reuse: bool } -> bool;
    /// Forks a workspace under each of `names`. If one name is taken, it makes no fork.
    Fork { name: String, names: Vec<String> } -> ();
    /// Forks a workspace under the name `to`, or else under the first free name like `NAME-1`.
    ForkOne { name: String, to: Option<String> } -> Summary;
    /// Gives a workspace the free name `to`. Its forks, shares, copy directories and exact names
    /// stay valid. Fails while it has an NFS mount or a sandbox.
    Rename { name: String, to: String } -> Summary;
    /// Lists the workspaces, sorted by name.
    List {} -> Vec<Summary>;
    /// Describes the workspace that has this name now.
    Describe { name: String } -> Summary;
    /// Describes the workspace with this exact name, which may have been renamed since.
    DescribeExact { name: String } -> Summary;

    // Deleting

    /// Fails if a workspace has changes that deleting it would lose.
    CheckUnchanged { name: String } -> ();
    /// Deletes a workspace or a snapshot. A workspace that has changes needs `force`.
    Delete { name: String, force: bool } -> ();
    /// Fails, with the reason, unless the sources have all of a workspace's changes and commits.
    /// Changes to ignored paths do not count, and the reply is their number.
    CheckLanded { name: String } -> u64;
    /// Deletes a workspace that passes [`CheckLanded`].
    DeleteLanded { name: String } -> ();
    /// Deletes a workspace with its changes when this connection ends, however it ends.
    DeleteLater { name: String } -> ();

    // The home

    /// Frees the space that no workspace needs. With `drops_undo`, it also frees what only `undo`
    /// needs.
    Collect { drops_undo: bool } -> Collected;
    /// Removes what commands have written in the user's home directory, such as package downloads.
    DropToolState {} -> ();
    /// Measures how much the home holds.
    MeasureHome {} -> HomeUsage;

    // Copy directories

    /// Makes `dir` a copy of a workspace that is kept in step with it, and returns warnings. The
    /// path is absolute and has no symlinks.
    MountCopy { name: String, dir: OsString, options: CopyOptions, meter: ProgressId }
        -> Vec<String>;
    /// Imports the changes of a copy directory, removes it, and returns notes for the user. With
    /// `even_if_busy`, programs that use it do not prevent that. With `force`, neither do changes
    /// that a policy refused.
    UnmountCopy { dir: OsString, force: bool, even_if_busy: bool } -> Vec<String>;
    /// Detaches the copy directories that were deleted, moved or replaced.
    CheckCopies {} -> ();

    // NFS shares

    /// Shares a saved workspace over NFS. With no name it sets up the share `/`, which has a folder
    /// for each other share. The options add to those that the share has. With `for_mount`, they
    /// last only until the share is mounted again after its last mount has ended.
    Export { name: Option<String>, offer: ExportOptions, for_mount: bool } -> Share;
    /// Ends a share, and makes its file handles stale.
    Unexport { name: String } -> ();
    /// Ends a ticket and every mount that was made with it. Returns whether it had been used.
    Revoke { name: Option<String>, ticket: String } -> bool;
    /// Announces an NFS mount of a workspace, or with no name of the share `/`. Returns whether it is
    /// to have the option `nocto`, under which `open` trusts the cache. That is as `nocto` says, and
    /// by default so if all sources are frozen. It is never so outside the host's mount namespace.
    PrepareMount { name: Option<String>, nocto: Option<bool>, namespace: Option<OsString> } -> bool;
    /// Returns the paths under `top` that may have changed since the reply that had `token`.
    ListTouched { name: String, token: Option<u64>, top: WorkspacePath } -> TouchedPaths;
    /// Reports that these workspaces were mounted or unmounted. Returns once the store is durable.
    MountsChanged { names: Vec<String> } -> ();

    // Review

    /// Returns a workspace's mappings, conflicts, policy and warnings.
    Inspect { name: String } -> Details;
    /// Returns all that a status shows: the same details, and the changes and commits.
    GetStatus { name: String } -> Status;
    /// Counts a workspace's changes and commits, and gives up if that takes long.
    CountWork { name: String } -> WorkCount;
    /// Counts the commits that were made in a workspace.
    CountCommits { name: String } -> Commits;
    /// Lists the paths that differ.
    ListChanges { query: Query } -> Changes;
    /// Returns the whole patch for the paths that differ.
    MakeDiff { query: Query, options: DiffOptions } -> Diff;
    /// Begins a patch that [`ContinueDiff`] then reads, and returns its changes. Without
    /// `with_patch`, only the line counts of each file follow.
    BeginDiff { query: Query, options: DiffOptions, with_patch: bool } -> Changes;
    /// Returns the next parts of the connection's patch, about 1 MiB at a time, and none at its
    /// end.
    ContinueDiff {} -> Vec<DiffPart>;
    /// Compares the changes of several workspaces.
    Compare { names: Vec<String>, scope: Scope } -> Comparison;
    /// Returns the source file that each file at or under `paths` began as.
    Origins { name: String, paths: Vec<WorkspacePath> } -> Vec<Origin>;

    /// Begins a comparison of each file in its own format, which [`ContinueRichDiff`] then reads.
    BeginRichDiff { of: ChangesOf, options: RichOptions } -> Changes;
    /// Returns the next files of the connection's rich diff, and none at its end.
    ContinueRichDiff {} -> Vec<RichFile>;
    /// Lists the changed files. A rename is one file, and so is a database.
    ListFiles { of: ChangesOf } -> Vec<FileChange>;
    /// Lists the hunks that can be picked.
    ListHunks { of: ChangesOf } -> Vec<Hunk>;
    /// Returns all that can be shown of the changed file at `path`.
    ViewFile { of: ChangesOf, path: WorkspacePath, options: RichOptions } -> FileView;
    /// Returns an attempt's changed files, conflicts and commits.
    SurveyWork { name: String } -> Survey;
    /// Returns what shows whether a workspace has changed. It imports nothing, so it can be polled.
    ReadActivity { name: String } -> Activity;
    /// Returns the comments that the review page has saved with a workspace, as JSON.
    ReadComments { name: String } -> Option<Bytes>;
    /// Replaces those comments.
    SaveComments { name: String, json: Bytes } -> ();

    // Merging

    /// Merges `others` in turn, as one step, and stops at one that earlier conflicts block.
    /// [`MergeReport`] sums the reply up.
    Merge { name: String, others: Vec<String>, scope: Scope } -> Vec<Merged>;
    /// Like [`Merge`], for some paths or hunks. Also reports the files whose lines conflicted and
    /// that were tried in another way.
    MergeChosen { name: String, others: Vec<String>, options: MergeOptions }
        -> (Vec<Merged>, Vec<FileMerge>);
    /// Resolves the conflicts at or under `paths`, and returns them.
    Resolve { name: String, paths: Vec<WorkspacePath>, how: Resolution } -> Vec<Conflict>;

    // Moving files between a workspace and folders

    /// Writes the changes to the sources, or to the folder `to`.
    Apply {
        name: String,
        to: Option<SourceName>,
        paths: Vec<WorkspacePath>,
        with_ignored: bool,
        dry_run: bool,
        meter: ProgressId,
    } -> Applied;
    /// Like [`Apply`], but also replaces databases and documents that are open.
    ForceApply { request: Apply } -> Applied;
    /// Like [`Apply`], with the choices of [`ApplyChoice`](sandfs_core::ApplyChoice). `reviewed`
    /// names a snapshot. The reply reports files as that of [`MergeChosen`] does.
    ApplyChosen {
        request: Apply,
        picks: Option<Vec<Pick>>,
        reviewed: Option<String>,
        if_open: IfOpen,
        saves_conflicts: bool,
    } -> (Applied, Vec<FileMerge>);
    /// Takes the last apply back.
    UndoApply { name: String, dry_run: bool, meter: ProgressId } -> Applied;
    /// Like [`UndoApply`], but also replaces databases and documents that are open.
    ForceUndoApply { request: UndoApply } -> Applied;
    /// Commits the changes to a branch of the repository that is mapped at the root.
    CommitToBranch { name: String, options: BranchOptions, environment: Environment }
        -> BranchReport;
    /// Like [`CommitToBranch`], with only the main part of the report.
    ApplyToBranch { name: String, options: BranchOptions, environment: Environment } -> Branch;
    /// Copies `path` out of the workspace, to the path `to` of `folder`.
    Pull {
        name: String,
        path: WorkspacePath,
        folder: SourceName,
        to: WorkspacePath,
        strategy: Strategy,
        overwrite: bool,
        meter: ProgressId,
    } -> Transferred;
    /// Like [`Pull`], but also replaces databases and documents that are open.
    ForcePull { request: Pull } -> Transferred;
    /// Copies a file or a folder into the workspace, to `path`.
    Push { name: String, source: SourceName, path: WorkspacePath, meter: ProgressId }
        -> Transferred;

    // Sources

    /// Maps sources into a workspace, all of them or none.
    Map { name: String, sources: Vec<SourceAt>, pinning: Pinning } -> ();
    /// Like [`Map`], but each mapping is read-only until it is unmapped.
    MapReadOnly { request: Map } -> ();
    /// Removes the mappings at `paths`.
    Unmap { name: String, paths: Vec<WorkspacePath> } -> ();
    /// Brings in what has changed in the sources, and reports on files and on git repositories.
    RefreshWithGit { name: String, options: RefreshOptions }
        -> (Refreshed, Vec<RepositoryRefresh>);
    /// Like [`RefreshWithGit`], and reports files as [`MergeChosen`] does.
    RefreshWithMerges { request: RefreshWithGit }
        -> (Refreshed, Vec<RepositoryRefresh>, Vec<FileMerge>);
    /// Like [`RefreshWithGit`], with only the report on files.
    Refresh { name: String, options: RefreshOptions } -> Refreshed;
    /// Moves a workspace's git source to another commit.
    MoveToRevision { name: String, revision: String, environment: Environment } -> Moved;
    /// Reads what the sources supply under `paths` into their cache. The number in the reply is the
    /// cache's limit in bytes.
    Prefetch { name: String, paths: Vec<WorkspacePath>, meter: ProgressId } -> (Prefetched, u64);

    // Remotes

    /// Publishes a workspace as `to`, which is written `remote:PLACE#NAME`. It stops if the client
    /// goes away.
    Publish { name: String, to: String, options: PublishOptions, meter: ProgressId } -> Published;
    /// Lists what is published in a remote, which is written `remote:PLACE`.
    ListRemote { remote: String } -> Vec<ListedRef>;
    /// Deletes what no name of a remote has needed for `grace`.
    CollectRemote { remote: String, grace: Duration } -> RemoteCollected;
    /// Returns the exact reference to a published workspace, and its message.
    ResolveRemote { name: String } -> (String, String);
    /// Moves the fork of a published workspace to the commit of `to`, and keeps its own changes.
    MoveToPublished { name: String, to: String } -> (Refreshed, Vec<RepositoryRefresh>);
    /// Returns a saved workspace that has a published one's changes, and makes it if there is none.
    /// If this home has published what that one builds on, the changes can be applied from there.
    ImportPublished { name: String } -> Summary;

    // Snapshots, steps and the audit log

    /// Keeps the present state as a snapshot, under `label` if one is given.
    TakeSnapshot { name: String, label: Option<String> } -> Snapshot;
    /// Deletes the snapshot with this name or number. For a saved workspace, [`Delete`] also ends
    /// the snapshot's share.
    DropSnapshot { name: String, label: String } -> ();
    /// Lists the snapshots, oldest first.
    Snapshots { name: String } -> Vec<Snapshot>;
    /// Goes back to the snapshot with this name or number.
    Restore { name: String, label: String } -> Restored;
    /// Like [`Restore`], for what is at or under `paths`. Returns what that changed.
    RestorePaths { name: String, label: String, paths: Vec<WorkspacePath>, scope: Scope } -> Changes;
    /// Takes back the changes at or under `paths`. Returns what that changed.
    Revert { name: String, paths: Vec<WorkspacePath>, scope: Scope } -> Changes;
    /// Takes back the last `count` steps.
    Undo { name: String, count: usize } -> Restored;
    /// Makes all changes one step, until [`EndStep`] or the end of the connection.
    BeginStep { name: String, label: String } -> ();
    /// Like [`BeginStep`], but also saves the state from before the step. Returns an id for
    /// [`EndLostStep`], unless the workspace is unsaved or the disk is full.
    BeginSavedStep { name: String, label: String } -> Option<String>;
    /// Ends the connection's step. Unless `keeps` is set, another step takes its changes back.
    EndStep { keeps: bool } -> ();
    /// Like [`EndStep`], for a step that began in an earlier daemon. Returns whether the state from
    /// before it was still saved.
    EndLostStep { name: String, id: String, label: String, keeps: bool } -> bool;
    /// Reads the audit log. With `follows`, [`NextLogEntries`] then returns the later entries.
    ReadLog { name: String, query: LogQuery, follows: bool } -> Log;
    /// Makes [`NextLogEntries`] return each change from now on.
    Watch { name: String } -> ();
    /// Waits for new entries. With `patience`, it returns none once that time has passed.
    NextLogEntries { patience: Option<Duration> } -> Vec<LogEntry>;

    // Files

    /// Describes what is at `path`. With `follows`, it describes what a symlink there leads to.
    Stat { name: String, path: WorkspacePath, follows: bool } -> Attr;
    /// Reads up to `len` bytes of a file from `offset`.
    ReadFile { name: String, path: WorkspacePath, offset: u64, len: u64 } -> (Bytes, Attr);
    /// Opens the present version of a file, for [`ReadOpenFile`] on this connection.
    OpenForReading { name: String, path: WorkspacePath } -> ();
    /// Reads up to `len` bytes of the connection's file from `offset`. A short read closes it.
    ReadOpenFile { offset: u64, len: u64 } -> (Bytes, Attr);
    /// Returns a symlink's target.
    ReadLink { name: String, path: WorkspacePath } -> Vec<u8>;
    /// Lists a directory.
    ListDir { name: String, path: WorkspacePath } -> Vec<DirEntry>;
    /// Lists the entries under a directory that match a query.
    Find { name: String, query: TreeQuery } -> Entries;
    /// Finds the lines that match a pattern.
    Search { name: String, query: GrepQuery } -> Grep;
    /// Changes files, all of them or none. Returns the new version of each file that it wrote.
    Perform { name: String, ops: Vec<FileOp> } -> Vec<Version>;
    /// Returns once all that was written would survive a power cut.
    Flush { name: String } -> ();

    // Agents

    /// Removes the globs in `lift` from the policy, or with `clears` all globs. It then adds those
    /// in `add`, and returns the new policy.
    ChangePolicy { name: String, clears: bool, lift: Globs, add: Globs } -> Globs;
    /// Replaces the policy, and returns the new one. Read-only mappings stay read-only.
    ReplacePolicy { name: String, policy: Globs } -> Globs;
    /// Carries out an agent's call of an MCP tool.
    CallTool { name: String, profile: Profile, call: ToolCall } -> ToolResult;
    /// Runs a script in the built-in shell. With `goes_on`, it starts with the variables and the
    /// directory that the connection's last script left.
    RunScript { name: String, script: Script, goes_on: bool } -> ScriptOutput;

    // Sandboxes

    /// Finds or makes a sandbox for a command. [`prepare`](crate::exec::prepare) sends this.
    BeginRun { name: String, terms: SandboxOptions } -> Result<ReadySandbox, Unsupported>;
    /// Imports what that command wrote, and ends its sandbox if nothing else needs it.
    EndRun { id: String } -> CheckoutResult;
    /// Lists the sandboxes of a workspace, or of all workspaces, with their commands.
    ListSandboxes { name: Option<String> } -> Vec<SandboxInfo>;
    /// Ends the sandboxes of a workspace. With `discards`, their last changes are not imported.
    StopSandboxes { name: String, discards: bool } -> Stopped;
    /// Ends one command. If `name` is given, the command must belong to that workspace.
    StopProcess { name: Option<String>, id: String } -> Stopped;
    /// Returns what a detached command has printed from `offset` on.
    ReadOutput { name: Option<String>, id: String, offset: u64 } -> Output;
}
