//! The contract between a workspace and the read-only trees that it maps.

use std::{any::Any, fs::File, io, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Destination, Freezable, Kind, Name, Owner, Timestamp, Version, WorkspacePath};

/// A read-only tree, read only where it is touched.
///
/// Paths start at the source's own root, and no method follows a symlink in one. A missing path
/// is [`io::ErrorKind::NotFound`]. The workspace keeps listings, joins concurrent calls for one
/// directory and enforces [`Source::time_limit`], so an implementation need do none of that. It
/// must not block the thread that polls it.
#[async_trait]
pub trait Source: Send + Sync + 'static {
    /// How users name this source, such as a folder's path. Holds no secret.
    fn label(&self) -> String;

    /// How users name one of its paths. For a file of this machine that is its absolute path.
    fn address(&self, path: &WorkspacePath) -> Vec<u8> {
        [self.label().as_bytes(), b":", path.as_bytes()].concat()
    }

    /// What a [`SourceOpener`] needs to open this source again. With `None`, the default, the
    /// source lives in this process alone and a saved workspace refuses it.
    fn spec(&self) -> Option<SourceSpec> {
        None
    }

    /// Whether files can change while they are mapped. If so, the workspace asks
    /// [`Source::stat`] again before it reports on a file, and pins what it writes to.
    fn is_mutable(&self) -> bool {
        false
    }

    /// Whether what it has listed could be lost or replaced, though it is not mutable. If so, the
    /// workspace keeps to the listed versions until a refresh, and pins what it writes to.
    fn is_perishable(&self) -> bool {
        false
    }

    /// How long one call may take. A minute by default.
    fn time_limit(&self) -> Duration {
        Duration::from_secs(60)
    }

    /// Describes one path as a listing would. The root is a directory or a single file.
    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta>;

    /// Every entry of a directory, once, in any order.
    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>>;

    /// `len` bytes of a file from `offset`, fewer only at its end, with the description of the
    /// one version that all of them belong to.
    async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)>;

    /// Like [`Source::read`], of the version that was listed. `None` if that is gone.
    async fn read_listed(
        &self,
        path: &WorkspacePath,
        listed: &SourceMeta,
        offset: u64,
        len: usize,
    ) -> io::Result<Option<Bytes>> {
        let (bytes, meta) = self.read(path, offset, len).await?;
        Ok((meta.version == listed.version).then_some(bytes))
    }

    /// Says that all under `path` is about to be read, for a source that can fetch it at once.
    async fn expect_reads(&self, _path: &WorkspacePath) -> io::Result<()> {
        Ok(())
    }

    /// What users should know of the entries described since the last call, such as those that
    /// were left out.
    fn take_warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// The open file, if it is on this machine's disks and so might be pinned by reflink.
    async fn host_file(&self, _path: &WorkspacePath) -> Option<File> {
        None
    }

    /// For a source that is one file: the file beside it whose name has `suffix` added, if there is
    /// one. That is how the log of a SQLite database is found.
    async fn sibling(&self, _suffix: &str) -> io::Result<Option<Arc<dyn Source>>> {
        Ok(None)
    }

    /// What git reads from outside the source to ignore paths under `top`. `has_dot_git` says
    /// whether the workspace has or had a `.git` there.
    async fn ignore_settings(
        &self,
        _top: &WorkspacePath,
        _has_dot_git: bool,
    ) -> io::Result<IgnoreSettings> {
        Ok(IgnoreSettings::default())
    }

    /// How to freeze a part of it, if it is mutable and keeps a snapshot of its own.
    fn freezable(&self) -> Option<&dyn Freezable> {
        None
    }

    /// How to write where this source reads, if changes can be applied there.
    fn destination(&self) -> Option<&dyn Destination> {
        None
    }
}

/// A source's description of one entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceMeta {
    /// Its type.
    pub kind: Kind,
    /// Permission bits.
    pub mode: u32,
    /// `None` stands for whoever owns the workspace.
    pub owner: Option<Owner>,
    /// A file's exact length.
    pub size: u64,
    /// A mutable source may leave a file's size out, as 0, from a listing and from a read of a
    /// part. Its [`Source::stat`] must then find it.
    pub is_unsized: bool,
    /// The last change of content.
    pub mtime: Timestamp,
    /// The last change of any kind.
    pub ctime: Timestamp,
    /// A fingerprint. Files with the same one have the same content, across all sources. A
    /// directory of a perishable source may have one for all that is under it.
    pub version: Version,
    /// Where a symlink points.
    pub target: Option<Arc<[u8]>>,
    /// The major and minor number of a device.
    pub device: (u32, u32),
}

impl SourceMeta {
    /// A file with mode 0644.
    pub fn file(size: u64, version: Version, time: Timestamp) -> Self {
        Self { kind: Kind::File, mode: 0o644, size, version, ..Self::dir(time) }
    }

    /// A directory with mode 0755.
    pub fn dir(time: Timestamp) -> Self {
        Self {
            kind: Kind::Dir,
            mode: 0o755,
            owner: None,
            size: 0,
            is_unsized: false,
            mtime: time,
            ctime: time,
            version: Version::default(),
            target: None,
            device: (0, 0),
        }
    }
}

/// The part of a repository's ignore rule that a source finds outside the mapped files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct IgnoreSettings {
    /// Patterns that apply from the repository's top, such as those of the user's excludes file.
    /// The workspace's own ignore files override them.
    pub excludes: Vec<u8>,
    /// Whether patterns match in any letter case, as with `core.ignoreCase`.
    pub ignores_case: bool,
    /// Whether the top is a subfolder that a pattern from above matches, so that all in it does.
    pub ignores_all: bool,
    /// Whether the source is a commit, so that each file which it supplies is tracked.
    pub is_commit: bool,
}

/// A source in the form in which it is saved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceSpec {
    /// Which implementation reads `data`, such as `folder`.
    pub kind: String,
    /// Private to that implementation.
    pub data: Bytes,
}

/// Opens the sources of saved workspaces.
pub trait SourceOpener: Send + Sync + 'static {
    /// The source that `spec` came from. Does no I/O: a source that has gone fails when read.
    fn open(&self, spec: &SourceSpec) -> io::Result<Arc<dyn Source>>;
}

/// When the files of a mutable or perishable source are copied into the store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pinning {
    /// At the first write or copy.
    #[default]
    OnWrite,
    /// Never. Should a written file change in the source, its unwritten ranges are lost.
    Never,
    /// All of them at once, for a view that moves only when it is refreshed.
    Frozen,
}

/// What a front end tells its own sources about the operation that needs them.
pub type Caller = Arc<dyn Any + Send + Sync>;

tokio::task_local! {
    static CALLER: Option<Caller>;
}

/// Runs an operation so that [`caller`] gives `value` in every call that it makes to a source.
pub fn with_caller<F: Future>(value: Option<Caller>, work: F) -> impl Future<Output = F::Output> {
    CALLER.scope(value, work)
}

/// See [`with_caller`].
pub fn caller() -> Option<Caller> {
    CALLER.try_with(Clone::clone).ok().flatten()
}
