//! What a [`Client`](super::Client) can ask. A `name` is that of a saved workspace, or where it
//! is only read also `NAME@SNAPSHOT`. A request that a session carries out itself also takes an
//! [exact name](Summary::exact_name), or that of a workspace that was [lent](Session::lend).

use std::{ffi::OsString, net::SocketAddr, path::Path, time::Duration};

use bytes::Bytes;
use sandfs_core::{
    Actor, Applied, Attr, Changes, CheckoutResult, Collected, Comparison, Conflict, Diff,
    DiffOptions, DirEntry, Entries, FileOp, FileStat, Globs, Grep, GrepQuery, Log, LogEntry,
    LogQuery, Mapping, Merged, Origin, Pinning, Prefetched, RefreshOptions, Refreshed, Resolution,
    Restored, Result, Scope, Snapshot, SourceSpec, Strategy, Timestamp, Transferred, TreeQuery,
    Version, WorkspacePath,
};
use sandfs_mcp::{Profile, Script, ScriptOutput, ToolCall, ToolResult};
use sandfs_nfs::ShareOptions;
use sandfs_sources::{
    Branch, BranchOptions, BranchReport, Commits, Environment, FolderSource, Moved,
    RepositoryRefresh,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Session, frame,
    run::{Output, SandboxInfo, Stage, Stopped, Terms, Unfit},
};

pub use super::live::copies::CopyOptions;

/// Something that the daemon does.
pub trait Request: Send + 'static {
    /// What it answers.
    type Reply: Serialize + DeserializeOwned + Send + 'static;

    /// Carries it out in this process.
    fn run(self, session: &mut Session) -> impl Future<Output = Result<Self::Reply>> + Send;

    #[doc(hidden)]
    fn into_any(self) -> AnyRequest;
}

/// Declares each request with its fields, its reply, and the method for it: one of the daemon's
/// service after `home`, and one of the session after `own`.
macro_rules! requests {
    ($(
        $(#[$doc:meta])*
        $name:ident { $($field:ident: $type:ty),* $(,)? }
            => $place:ident.$method:ident -> $reply:ty;
    )*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Debug, Serialize, Deserialize)]
            #[allow(missing_docs, reason = "the request's own text describes its fields")]
            pub struct $name { $(pub $field: $type),* }

            impl Request for $name {
                type Reply = $reply;
                async fn run(self, session: &mut Session) -> Result<$reply> {
                    session.$place()?.$method(self).await
                }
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
            pub(super) async fn run(self, session: &mut Session) -> std::io::Result<Vec<u8>> {
                match self {
                    $(Self::$name(request) => frame::encode(&Box::pin(request.run(session)).await),)*
                }
            }
        }
    };
}

requests! {
    /// Says whom the log is to name for later requests.
    Introduce { actor: Actor } => own.introduce -> ();
    /// Offers credentials to sources that lack their own, as all do after a restart.
    Lend { environment: Environment } => own.lend_keys -> ();

    /// Makes a workspace. With `reuse`, one that has this name and these sources is found instead.
    /// It is then refreshed if it shows a git work tree. Answers whether it is new.
    Create { name: String, sources: Vec<SourceAt>, pinning: Option<Pinning>, reuse: bool }
        => home.create -> bool;
    /// Forks a workspace under each of `names`, or under none if one is taken.
    Fork { name: String, names: Vec<String> } => home.fork -> ();
    /// Forks a workspace under the name `to`, or else under the first free one like `NAME-1`.
    ForkOne { name: String, to: Option<String> } => home.fork_one -> Summary;
    /// Fails if a workspace has changes that deleting it would lose.
    CheckUnchanged { name: String } => home.check_unchanged -> ();
    /// Deletes a workspace; one that has changes only with `force`.
    Delete { name: String, force: bool } => home.delete -> ();
    /// Gives a workspace, which may be named exactly, the free name `to`. Its forks, shares, copy
    /// directories and exact names follow. Fails while it has an NFS mount or a sandbox.
    Rename { name: String, to: String } => home.rename -> Summary;
    /// Fails, with the reason, unless the sources have all of a workspace's changes and commits.
    /// Answers with the number of its changes to ignored paths, which do not count.
    CheckLanded { name: String } => home.check_landed -> u64;
    /// Deletes a workspace that passes [`CheckLanded`].
    DeleteLanded { name: String } => home.delete_landed -> ();
    /// Counts a workspace's changes and commits, and gives up if that takes long.
    TallyWork { name: String } => home.tally_work -> Tally;
    /// Counts the commits that were made in a workspace.
    CountCommits { name: String } => own.count_commits -> Commits;
    /// Deletes a workspace with its changes when this connection ends, however that ends.
    DeleteLater { name: String } => own.delete_later -> ();
    /// Every workspace, sorted by name.
    List {} => home.list -> Vec<Summary>;
    /// One workspace.
    Describe { name: String } => home.describe -> Summary;
    /// The workspace with this exact name, which may have been renamed since.
    DescribeExact { name: String } => home.describe_exact -> Summary;
    /// What a workspace is made of, and what waits to be done in it.
    Examine { name: String } => own.examine -> Condition;
    /// Frees the space that no workspace needs, with `drops_undo` not even for `undo`.
    Collect { drops_undo: bool } => home.collect -> Collected;

    /// Removes what commands have written in the user's home directory, such as package downloads.
    DropToolState {} => home.drop_tool_state -> ();
    /// How much the home holds.
    MeasureHome {} => home.measure -> HomeUsage;

    /// Makes `dir` a copy of a workspace that is kept in step with it. The path is absolute and has
    /// no symlinks. Answers with warnings.
    MountCopy { name: String, dir: OsString, options: CopyOptions, meter: Meter } => own.mount_copy -> Vec<String>;
    /// Takes in the changes of a copy directory, and removes it. With `force`, neither programs in
    /// it nor changes that a policy refused hold that up. Answers with notes.
    UnmountCopy { dir: OsString, force: bool, even_if_busy: bool } => own.unmount_copy -> Vec<String>;
    /// Detaches the copy directories that were deleted, moved or replaced.
    CheckCopies {} => own.check_copies -> ();

    /// Offers a workspace over NFS, or with no name the share `/`. Options add to those that the
    /// share has. With `for_mount` they last only until it is next mounted afresh.
    Export { name: Option<String>, offer: Offer, for_mount: bool } => home.export -> Share;
    /// Ends a share, and makes its handles stale.
    Unexport { name: String } => home.unexport -> ();
    /// Ends a ticket and all that was mounted with it. Answers whether it had been used.
    Revoke { name: Option<String>, ticket: String } => home.revoke -> bool;
    /// Says that these workspaces were mounted or unmounted. Returns once all is on the disk.
    MountsChanged { names: Vec<String> } => home.mounts_changed -> ();

    /// The paths that differ.
    ListChanges { query: Query } => own.changes -> Changes;
    /// The same, as a patch.
    MakeDiff { query: Query, options: DiffOptions } => own.diff -> Diff;
    /// Begins to read that patch, or only the counts of its files. Answers with its changes.
    BeginDiff { query: Query, options: DiffOptions, with_patch: bool } => own.begin_diff -> Changes;
    /// The next parts of the connection's patch, about 1 MiB at a time. There are none at its end.
    ContinueDiff {} => own.continue_diff -> Vec<DiffPart>;
    /// Several workspaces side by side.
    Compare { names: Vec<String>, scope: Scope } => own.compare -> Comparison;
    /// The originals of the files at or under `paths`.
    Origins { name: String, paths: Vec<WorkspacePath> } => own.origins -> Vec<Origin>;

    /// Merges `others` in turn, as one step. Stops at one that earlier conflicts block.
    Merge { name: String, others: Vec<String>, scope: Scope } => own.merge -> Vec<Merged>;
    /// Ends conflicts.
    Resolve { name: String, paths: Vec<WorkspacePath>, how: Resolution }
        => own.resolve -> Vec<Conflict>;
    /// Writes the changes to the sources, or to the folder `to`.
    Apply {
        name: String,
        to: Option<SourceName>,
        paths: Vec<WorkspacePath>,
        with_ignored: bool,
        dry_run: bool,
        meter: Meter,
    } => own.apply -> Applied;
    /// The same, even over databases and documents that are open.
    ForceApply { request: Apply } => own.force_apply -> Applied;
    /// Commits the changes to a branch of the repository at the root.
    CommitToBranch { name: String, options: BranchOptions, environment: Environment }
        => own.commit_to_branch -> BranchReport;
    /// The same, with only the main part of the report.
    ApplyToBranch { name: String, options: BranchOptions, environment: Environment }
        => own.apply_to_branch -> Branch;
    /// Takes the last apply back.
    UndoApply { name: String, dry_run: bool, meter: Meter } => own.undo_apply -> Applied;
    /// The same, even over databases and documents that are open.
    ForceUndoApply { request: UndoApply } => own.force_undo_apply -> Applied;
    /// Takes in what the sources have done, and says what that did to each git repository.
    RefreshWithGit { name: String, options: RefreshOptions }
        => own.refresh_with_git -> (Refreshed, Vec<RepositoryRefresh>);
    /// The same, with only the part about files.
    Refresh { name: String, options: RefreshOptions } => own.refresh -> Refreshed;
    /// Moves its git source to another commit.
    MoveToRevision { name: String, revision: String, environment: Environment }
        => own.move_to_revision -> Moved;
    /// Reads what the sources supply under `paths` into their cache. Answers with its limit too.
    Prefetch { name: String, paths: Vec<WorkspacePath>, meter: Meter }
        => own.prefetch -> (Prefetched, u64);
    /// Places sources, all or none.
    Map { name: String, sources: Vec<SourceAt>, pinning: Pinning } => own.map -> ();
    /// Takes sources away.
    Unmap { name: String, paths: Vec<WorkspacePath> } => own.unmap -> ();
    /// Copies `path` out, to the path `to` of `folder`.
    Pull {
        name: String,
        path: WorkspacePath,
        folder: SourceName,
        to: WorkspacePath,
        strategy: Strategy,
        overwrite: bool,
        meter: Meter,
    } => own.pull -> Transferred;
    /// The same, even over databases and documents that are open.
    ForcePull { request: Pull } => own.force_pull -> Transferred;
    /// Copies a file or a folder in, to `path`.
    Push { name: String, source: SourceName, path: WorkspacePath, meter: Meter }
        => own.push -> Transferred;
    /// The bytes that the request with this meter has done and has in all, while it runs.
    ReadMeter { meter: Meter } => home.read_meter -> Option<(u64, u64)>;

    /// Keeps the present state, under `label` if one is given.
    TakeSnapshot { name: String, label: Option<String> } => own.snapshot -> Snapshot;
    /// Deletes the snapshot with this name or number, in an unsaved workspace.
    DropSnapshot { name: String, label: String } => own.drop_snapshot -> ();
    /// Returns once all that was written would survive a power cut.
    Flush { name: String } => own.flush -> ();
    /// The snapshots, oldest first.
    Snapshots { name: String } => own.snapshots -> Vec<Snapshot>;
    /// Goes back to the snapshot with this name or number.
    Restore { name: String, label: String } => own.restore -> Restored;
    /// Takes back the last `count` steps.
    Undo { name: String, count: usize } => own.undo -> Restored;
    /// Makes all changes one step, until [`EndStep`] or the end of the connection.
    BeginStep { name: String, label: String } => own.begin_step -> ();
    /// The same, and saves the state from before it. Answers with an id for [`EndLostStep`], unless
    /// the workspace is unsaved or the disk is full.
    BeginSavedStep { name: String, label: String } => own.begin_saved_step -> Option<String>;
    /// Like [`EndStep`], for a step whose daemon has ended. Answers whether its start was still saved.
    EndLostStep { name: String, id: String, label: String, keeps: bool } => own.end_lost_step -> bool;
    /// Ends the connection's step. Unless it `keeps` the changes, another step takes them back.
    EndStep { keeps: bool } => own.end_step -> ();
    /// What was done. With `follows`, [`Next`] gives the later entries.
    ReadLog { name: String, query: LogQuery, follows: bool } => own.log -> Log;
    /// Has [`Next`] give each change from now on.
    Watch { name: String } => own.watch -> ();
    /// Waits for entries, with `patience` no longer than that.
    Next { patience: Option<Duration> } => own.next -> Vec<LogEntry>;

    /// Describes what is at `path`, or if it `follows` symlinks what that leads to.
    Stat { name: String, path: WorkspacePath, follows: bool } => own.stat -> Attr;
    /// Up to `len` bytes of a file from `offset`.
    ReadFile { name: String, path: WorkspacePath, offset: u64, len: u64 }
        => own.read_file -> (Bytes, Attr);
    /// Keeps a file as it is now, for [`ReadOpenFile`] on this connection.
    OpenForReading { name: String, path: WorkspacePath } => own.open_for_reading -> ();
    /// Up to `len` bytes of that file from `offset`. Fewer than that close it.
    ReadOpenFile { offset: u64, len: u64 } => own.read_open_file -> (Bytes, Attr);
    /// A symlink's target.
    ReadLink { name: String, path: WorkspacePath } => own.read_link -> Vec<u8>;
    /// A directory's entries.
    ListDir { name: String, path: WorkspacePath } => own.list_dir -> Vec<DirEntry>;
    /// The entries under a directory.
    Find { name: String, query: TreeQuery } => own.find -> Entries;
    /// The lines that match.
    Search { name: String, query: GrepQuery } => own.search -> Grep;
    /// Changes files, all or none. Answers with the version after each write.
    Perform { name: String, ops: Vec<FileOp> } => own.perform -> Vec<Version>;

    /// Takes the globs in `lift`, or if it `clears` all, from the policy, and adds those in `add`.
    ChangePolicy { name: String, clears: bool, lift: Globs, add: Globs }
        => own.change_policy -> Globs;
    /// Carries out an agent's call.
    CallTool { name: String, profile: Profile, call: ToolCall } => own.call_tool -> ToolResult;
    /// Finds a sandbox for a command, as part of [`prepare`](super::run::prepare).
    BeginRun { name: String, terms: Terms } => own.begin_run -> Result<Stage, Unfit>;
    /// Takes in what that command wrote, and ends its sandbox if nothing else needs that.
    EndRun { id: String } => own.end_run -> CheckoutResult;
    /// The sandboxes of a workspace, or of all, with their commands.
    ListSandboxes { name: Option<String> } => own.list_sandboxes -> Vec<SandboxInfo>;
    /// Ends the sandboxes of a workspace. If it `discards`, their last changes are not taken in.
    StopSandboxes { name: String, discards: bool } => own.stop_sandboxes -> Stopped;
    /// Ends one command, of the workspace `name` if that is given.
    StopProcess { name: Option<String>, id: String } => own.stop_process -> Stopped;
    /// What a detached command has printed from `offset` on.
    ReadOutput { name: Option<String>, id: String, offset: u64 } => own.read_output -> Output;
    /// Runs the built-in shell. If it `goes_on`, it starts where the connection's last one ended.
    RunScript { name: String, script: Script, goes_on: bool } => own.run_script -> ScriptOutput;
}

/// A workspace's own name, from a name in a request.
pub fn plain_name(name: &str) -> &str {
    name.split(['#', '@']).next().unwrap_or(name)
}

/// A source, as a user names it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's text describes its fields")]
pub enum SourceName {
    /// A folder or a file of this machine, by its absolute path. A folder in a git work tree is
    /// mapped frozen; see also [`Self::following`].
    Folder(OsString),
    /// Any source, in the form in which it is saved.
    Saved(SourceSpec),
    /// A commit of the repository at an absolute path or a URL.
    Git { repository: OsString, revision: String, environment: Environment },
    /// A prefix of a bucket.
    Bucket { url: String, environment: Environment },
    /// A zip or tar file, by its absolute path.
    Archive(OsString),
}

impl SourceName {
    /// The same source, but if it is a folder its files follow it even in a git work tree.
    pub fn following(self) -> Self {
        match self {
            Self::Folder(path) => Self::Saved(FolderSource::spec_of(path.as_ref())),
            other => other,
        }
    }
}

/// A part of a patch that is read in batches.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DiffPart {
    /// The next file begins.
    File(FileStat),
    /// The next bytes of that file's patch.
    Patch(Bytes),
}

/// How much work a workspace holds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tally {
    /// The changed paths that git would not ignore.
    pub changes: u64,
    /// The commits that were made in it.
    pub commits: Commits,
}

/// The nearest folder that exists on the way to `dest`, and the rest of the way. That is never
/// empty, unless `dest` may be the folder itself.
pub fn split_destination(
    dest: &Path,
    may_be_folder: bool,
) -> Result<(std::path::PathBuf, WorkspacePath)> {
    let whole = std::path::absolute(dest).map_err(super::cannot("find the destination"))?;
    let above = whole.ancestors().skip(usize::from(!may_be_folder)).find(|dir| dir.is_dir());
    let above = above.unwrap_or(Path::new("/"));
    Ok((above.into(), WorkspacePath::from_host(whole.strip_prefix(above).unwrap_or(&whole))?))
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

/// The bytes that a home holds, by what they are for.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HomeUsage {
    /// The workspaces and their history.
    pub store: u64,
    /// The private git directories of work trees, without what they share with the real ones.
    pub repositories: u64,
    /// What was fetched from repositories, buckets and archives.
    pub cache: u64,
    /// The layers of overlays.
    pub layers: u64,
    /// The files of sandboxes, and the output of detached commands.
    pub sandboxes: u64,
    /// What commands have written in the user's home directory.
    pub tools: u64,
    /// Logs, records, and the room that is set aside for a full disk.
    pub other: u64,
}

impl HomeUsage {
    /// Each part with its name.
    pub fn parts(&self) -> [(&'static str, u64); 7] {
        let Self { store, repositories, cache, layers, sandboxes, tools, other } = *self;
        [
            ("store", store),
            ("repositories", repositories),
            ("cache", cache),
            ("layers", layers),
            ("sandboxes", sandboxes),
            ("tools", tools),
            ("other", other),
        ]
    }

    /// All parts together.
    pub fn total(&self) -> u64 {
        self.parts().iter().map(|it| it.1).sum()
    }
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
    /// Its policy.
    pub policy: Globs,
    /// The size of its content in the store, shared with forks or not.
    pub bytes: u64,
    /// What its sources have had to leave out so far.
    pub warnings: Vec<String>,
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
    /// Never given to another workspace of the home.
    pub id: u64,
    /// Its name.
    pub name: String,
    /// The workspace that it was forked from.
    pub parent: Option<String>,
    /// The labels of its sources.
    pub sources: Vec<String>,
    /// Its policy.
    pub policy: Globs,
    /// How it is exported, if it is.
    pub offer: Option<Offer>,
    /// The size of its content in the store, shared with forks or not.
    pub bytes: u64,
    /// When it was made.
    pub created: Timestamp,
}

impl Summary {
    /// A name that no later workspace answers to, should this one be deleted. It stays valid
    /// when the workspace is renamed.
    pub fn exact_name(&self) -> String {
        format!("{}#{}", self.name, self.id)
    }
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
