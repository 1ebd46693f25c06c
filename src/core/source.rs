//! The contract between a workspace and the read-only trees that it maps.

use std::{any::Any, fs::File, io, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    Destination, Freezable, Kind, Name, Owner, PublishedTree, Timestamp, Version, WorkspacePath,
};

/// A read-only tree that a workspace maps. It is read only where it is touched.
///
/// Paths start at the source's own root, and no method follows a symlink in one. A missing path is
/// [`io::ErrorKind::NotFound`]. The workspace keeps listings, joins concurrent calls for one
/// directory and enforces [`Source::time_limit`], so an implementation need do none of that. It
/// must not block the thread that polls it.
///
/// ```
/// use std::io;
/// use bytes::Bytes;
/// use sandfs_core::{Name, Source, SourceMeta, Timestamp, Version, Workspace, WorkspacePath};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> sandfs_core::Result<()> {
/// /// A source that is one file.
/// struct Greeting(Bytes);
///
/// #[async_trait::async_trait]
/// impl Source for Greeting {
///     fn label(&self) -> String {
///         "greeting".into()
///     }
///
///     async fn stat(&self, _: &WorkspacePath) -> io::Result<SourceMeta> {
///         Ok(SourceMeta::file(self.0.len() as u64, Version(1), Timestamp(0)))
///     }
///
///     async fn list(&self, _: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
///         Err(io::ErrorKind::NotADirectory.into())
///     }
///
///     async fn read(
///         &self,
///         path: &WorkspacePath,
///         offset: u64,
///         len: usize,
///     ) -> io::Result<(Bytes, SourceMeta)> {
///         let rest = self.0.slice(self.0.len().min(offset as usize)..);
///         Ok((rest.slice(..rest.len().min(len)), self.stat(path).await?))
///     }
/// }
///
/// let workspace = Workspace::new();
/// workspace.map("hello.txt", Greeting("hello".into())).await?;
/// assert_eq!(workspace.read("hello.txt").await?, "hello");
/// # Ok(())
/// # }
/// ```
#[async_trait]
pub trait Source: Send + Sync + 'static {
    /// Returns the name by which users know this source, such as a folder's path. It holds no
    /// secret.
    fn label(&self) -> String;

    /// Returns the name by which users know one of its paths. For a host file that is its absolute
    /// path.
    fn address(&self, path: &WorkspacePath) -> Vec<u8> {
        [self.label().as_bytes(), b":", path.as_bytes()].concat()
    }

    /// Returns what a [`SourceOpener`] needs to open this source again. With `None`, the default,
    /// the source lives in this process alone and a saved workspace refuses it.
    fn spec(&self) -> Option<SourceSpec> {
        None
    }

    /// Returns whether files can change while they are mapped. If so, the workspace asks
    /// [`Source::stat`] again before it reports on a file, and pins what it writes to.
    fn is_mutable(&self) -> bool {
        false
    }

    /// Returns whether listed files could be lost or replaced, although the source is not mutable.
    /// If so, the workspace keeps to the listed versions until a refresh, and pins what it writes
    /// to.
    fn is_perishable(&self) -> bool {
        false
    }

    /// Returns whether this is a git commit, whose changes are applied to a branch.
    fn is_commit(&self) -> bool {
        false
    }

    /// Returns how long one call may take. A minute by default.
    fn time_limit(&self) -> Duration {
        Duration::from_secs(60)
    }

    /// Describes one path as a listing would. The root is a directory or a single file.
    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta>;

    /// Like [`Source::stat`], for a source that remembers its answers and must not use them now. An
    /// apply looks for conflicts with it.
    async fn stat_uncached(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        self.stat(path).await
    }

    /// Lists every entry of a directory once, in any order.
    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>>;

    /// Reads `len` bytes of a file from `offset`, or fewer at its end. Also returns the description
    /// of the one version that all of those bytes belong to.
    async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)>;

    /// Like [`Source::read`], but reads the version that was listed. Returns `None` if that is
    /// gone.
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

    /// Announces that everything under `path` is about to be read, so that a source can fetch it in
    /// one go.
    async fn expect_reads(&self, _path: &WorkspacePath) -> io::Result<()> {
        Ok(())
    }

    /// Returns the warnings about the entries that were described since the last call, such as
    /// which were left out.
    fn take_warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// Opens the file if it is on the host's disks, so that it might be pinned by reflink.
    async fn host_file(&self, _path: &WorkspacePath) -> Option<File> {
        None
    }

    /// For a source that is one file, opens the file beside it whose name has `suffix` added, if
    /// there is one. That is how the log of a SQLite database is found.
    async fn sibling(&self, _suffix: &str) -> io::Result<Option<Arc<dyn Source>>> {
        Ok(None)
    }

    /// Returns the settings that git reads from outside the source to ignore paths under `top`.
    /// `has_dot_git` says whether the workspace has or had a `.git` there.
    async fn ignore_settings(
        &self,
        _top: &WorkspacePath,
        _has_dot_git: bool,
    ) -> io::Result<IgnoreSettings> {
        Ok(IgnoreSettings::default())
    }

    /// Returns the means to freeze a part of this source, if it is mutable and keeps an unchanging
    /// copy of its own.
    fn freezable(&self) -> Option<&dyn Freezable> {
        None
    }

    /// Returns the rest of a published workspace, if this source is one.
    #[doc(hidden)]
    fn published(&self) -> Option<&dyn PublishedTree> {
        None
    }

    /// Tells the source to keep what it has stored for as long as
    /// [`Store::families`](crate::Store::families) contains this number. It is called when a saved
    /// workspace maps the source.
    async fn keep_for(&self, _family: u64) -> io::Result<()> {
        Ok(())
    }

    /// Returns the means to write where this source reads, if changes can be applied there.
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
    /// The owner. `None` stands for whoever owns the workspace.
    pub owner: Option<Owner>,
    /// A file's exact length.
    pub size: u64,
    /// Whether `size` is 0 only because it is not known. A mutable source may leave a file's size
    /// out of a listing and of a partial read. Its [`Source::stat`] must then find it.
    pub is_unsized: bool,
    /// The last change of content.
    pub mtime: Timestamp,
    /// The last change of any kind.
    pub ctime: Timestamp,
    /// A fingerprint. Files with the same one have the same content, across all sources. In a
    /// perishable source, a directory's fingerprint may cover everything under it.
    pub version: Version,
    /// Where a symlink points.
    pub target: Option<Arc<[u8]>>,
    /// The major and minor number of a device.
    pub device: (u32, u32),
}

impl SourceMeta {
    /// Describes a file with mode 0644.
    pub fn file(size: u64, version: Version, time: Timestamp) -> Self {
        Self { kind: Kind::File, mode: 0o644, size, version, ..Self::dir(time) }
    }

    /// Describes a directory with mode 0755.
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
    /// Whether the top is a subfolder that a pattern from above matches, so that everything in it
    /// does.
    pub ignores_all: bool,
    /// Whether the source is a commit, so that each file which it supplies is tracked.
    pub is_commit: bool,
}

/// A source in the form in which it is saved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceSpec {
    /// Which implementation reads `data`, such as `folder`.
    pub kind: String,
    /// The settings, in a format that is private to that implementation.
    pub data: Bytes,
}

/// Opens the sources of saved workspaces.
pub trait SourceOpener: Send + Sync + 'static {
    /// Opens the source that `spec` came from. It does no I/O, so a source that has gone fails only
    /// when it is read.
    fn open(&self, spec: &SourceSpec) -> io::Result<Arc<dyn Source>>;
}

/// When the files of a mutable or perishable source are copied into the store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pinning {
    /// At the first write or copy.
    #[default]
    OnWrite,
    /// Never. If a written file changes in the source, its unwritten ranges are lost.
    Never,
    /// All of them at once, for a view that moves only when it is refreshed.
    Frozen,
}

/// A value that an interface passes to its own sources, about the operation that needs them.
pub type Caller = Arc<dyn Any + Send + Sync>;

tokio::task_local! {
    static CALLER: Option<Caller>;
}

/// Runs an operation so that [`caller`] gives `value` in every call that it makes to a source.
pub fn with_caller<F: Future>(value: Option<Caller>, work: F) -> impl Future<Output = F::Output> {
    CALLER.scope(value, work)
}

/// Returns the value that [`with_caller`] set for the running operation.
pub fn caller() -> Option<Caller> {
    CALLER.try_with(Clone::clone).ok().flatten()
}
