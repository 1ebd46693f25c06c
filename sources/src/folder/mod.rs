//! A source that shows a host folder, or one host file.

mod destination;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod host;
#[cfg_attr(unix, path = "unix_locks.rs")]
#[cfg_attr(windows, path = "windows_locks.rs")]
mod locks;
#[cfg(unix)]
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod platform;
mod read;
pub(crate) mod resolve;
#[cfg_attr(unix, path = "unix_write.rs")]
#[cfg_attr(windows, path = "windows_write.rs")]
mod write;

use std::{
    fmt,
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use bytes::Bytes;
use sandfs_core::{
    Destination, Error, ErrorKind, IgnoreSettings, Kind, Name, Result, Source, SourceMeta,
    SourceSpec, Timestamp, Version, WorkspacePath, os_str, quote_path,
};
use siphasher::sip::SipHasher13;

pub(crate) use self::read::read_version;
use crate::{
    NullClassifier, PathClass, PathClassifier, WorkTreeSource,
    environment::Keyring,
    git::{GitConfig, RepositoryLocation},
    registry::SourceKind,
};

pub(crate) const REGISTRATION: SourceKind = SourceKind {
    name: FolderSource::KIND,
    restore: |spec, opener| Ok(Arc::new(opener.saved_folder(&spec.data)?)),
    addressing: None,
    offer_credentials: None,
};

/// A host folder, or one host file, that its user may go on editing.
///
/// It holds no descriptor, so the folder's disk can be unmounted. It follows no symlink, so
/// replacing a directory with one gives no access to other paths. A file's version is derived from
/// its inode number, size, mtime and ctime. Owners are reported only when this process is root.
/// Otherwise everything belongs to the workspace's owner, who may then edit it there.
#[derive(Clone)]
pub struct FolderSource {
    root: PathBuf,
    classifier: Arc<dyn PathClassifier>,
    keyring: Arc<Keyring>,
}

impl FolderSource {
    /// Returns the version of a Unix file from its inode number, size, mtime and ctime. It leaves out
    /// the device number, which can differ after a reboot.
    #[doc(hidden)]
    pub fn version_of(inode: u64, size: u64, [mtime, ctime]: [Timestamp; 2]) -> Version {
        let identity = [inode, size, mtime.0 as u64, ctime.0 as u64].map(u64::to_le_bytes);
        Version(SipHasher13::new_with_keys(0, 1).hash(identity.as_flattened()))
    }

    pub(crate) const KIND: &str = "folder";

    /// Opens the folder or file at `path`, with [`NullClassifier`]. Blocks while it resolves the
    /// path.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_in(path, Arc::new(NullClassifier))
    }

    /// Opens the folder or file at `path`, without the paths that `classifier` skips. Symlinks in
    /// `path` itself are resolved now, which blocks. Nothing is listed.
    pub fn open_in(path: impl AsRef<Path>, classifier: Arc<dyn PathClassifier>) -> Result<Self> {
        let path = path.as_ref();
        let refuse = |kind, cause: &dyn fmt::Display| {
            Error::new(kind, format!("cannot use {} as a source: {cause}", quote_path(path)))
        };
        let found = resolve::canonical(path, &*classifier)
            .and_then(|root| Ok((host::stat(&root)?.kind, root)));
        match found {
            Ok((Kind::Dir | Kind::File, root)) => {
                Ok(Self { root, classifier, keyring: Arc::default() })
            }
            Ok(_) => Err(refuse(ErrorKind::Invalid, &"it is neither a folder nor a regular file")),
            Err(cause) => Err(match cause.kind() {
                io::ErrorKind::NotFound => refuse(ErrorKind::NotFound, &ErrorKind::NotFound),
                io::ErrorKind::NotADirectory => refuse(ErrorKind::NotDir, &ErrorKind::NotDir),
                io::ErrorKind::PermissionDenied => {
                    let message = format!("{}{}", ErrorKind::Denied, privacy_advice(&cause));
                    refuse(ErrorKind::Denied, &message)
                }
                io::ErrorKind::InvalidInput => refuse(ErrorKind::Invalid, &cause),
                _ => refuse(ErrorKind::Source, &cause),
            }),
        }
    }

    /// Restores a source from its saved path, without any I/O.
    pub(crate) fn restore(saved: &[u8], classifier: Arc<dyn PathClassifier>) -> io::Result<Self> {
        let root = host_path_of(saved);
        if !root.is_absolute() {
            let message = format!("the saved folder {} is not an absolute path", quote_path(&root));
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        Ok(Self { root, classifier, keyring: Arc::default() })
    }

    pub(crate) fn with_keyring(self, keyring: &Arc<Keyring>) -> Self {
        Self { keyring: keyring.clone(), ..self }
    }

    /// Returns the saved form of the folder or file at an absolute path.
    pub fn spec_of(path: &Path) -> SourceSpec {
        let data = Bytes::copy_from_slice(path.as_os_str().as_encoded_bytes());
        SourceSpec { kind: Self::KIND.into(), data }
    }

    /// Returns the host path of a saved source, if it is a folder, a work tree or a file.
    pub fn path_in(spec: &SourceSpec) -> Option<PathBuf> {
        (spec.kind == Self::KIND)
            .then(|| host_path_of(&spec.data))
            .or_else(|| WorkTreeSource::path_in(spec))
    }

    /// Returns the absolute path of the source, without symlinks.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Returns the host path of `path`, and whether it is on a local disk. A skipped path is
    /// reported as not found.
    fn locate(&self, path: &WorkspacePath) -> io::Result<(PathBuf, bool)> {
        let host_path = path.under(&self.root)?;
        match self.classifier.at(&host_path) {
            PathClass::Skipped => Err(with_path(&host_path, io::ErrorKind::NotFound.into())),
            class => Ok((host_path, class == PathClass::Local)),
        }
    }
}

impl fmt::Debug for FolderSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FolderSource").field(&self.root).finish()
    }
}

#[async_trait]
impl Source for FolderSource {
    fn label(&self) -> String {
        quote_path(&self.root)
    }

    fn spec(&self) -> Option<SourceSpec> {
        Some(Self::spec_of(&self.root))
    }

    fn address(&self, path: &WorkspacePath) -> Vec<u8> {
        let as_given = |_| self.root.join(os_str(path.relative()));
        path.under(&self.root).unwrap_or_else(as_given).into_os_string().into_encoded_bytes()
    }

    fn destination(&self) -> Option<&dyn Destination> {
        Some(self)
    }

    fn is_mutable(&self) -> bool {
        true
    }

    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        let (path, is_local) = self.locate(path)?;
        if is_local && let Some(outcome) = host::stat_cached(&path) {
            return outcome.map_err(|cause| with_path(&path, cause));
        }
        run_on_path(path, host::stat).await
    }

    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        let classifier = self.classifier.clone();
        run_on_path(self.locate(dir)?.0, move |dir| {
            host::list(dir, |entry| classifier.at(entry) != PathClass::Skipped)
        })
        .await
    }

    async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)> {
        let (path, is_local) = self.locate(path)?;
        if is_local && let Some(found) = read::cached(&path, offset, len) {
            return Ok(found);
        }
        run_on_path(path, move |path| read::blocking(path, offset, len)).await
    }

    async fn ignore_settings(
        &self,
        top: &WorkspacePath,
        has_dot_git: bool,
    ) -> io::Result<IgnoreSettings> {
        if !has_dot_git {
            return Ok(IgnoreSettings::default());
        }
        let classifier = self.classifier.clone();
        let environment = self.keyring.for_git();
        run_on_path(top.under(&self.root)?, move |top| {
            let found = RepositoryLocation::at(top, &*classifier);
            Ok(GitConfig::read(&environment, found.as_ref()).ignore_settings(found.as_ref()))
        })
        .await
    }

    async fn sibling(&self, suffix: &str) -> io::Result<Option<Arc<dyn Source>>> {
        let mut root = self.root.clone();
        root.as_mut_os_string().push(suffix);
        let sibling = Self { root, ..self.clone() };
        match sibling.stat(&WorkspacePath::root()).await {
            Ok(meta) if meta.kind == Kind::File => Ok(Some(Arc::new(sibling))),
            Ok(_) => Ok(None),
            Err(cause) => match cause.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::InvalidFilename => Ok(None),
                _ => Err(cause),
            },
        }
    }

    async fn host_file(&self, path: &WorkspacePath) -> Option<File> {
        let (file, _) = run_on_path(self.locate(path).ok()?.0, host::open_file).await.ok()?;
        Some(file)
    }
}

/// Runs `work` on a blocking thread, and adds `path` to its error.
async fn run_on_path<T: Send + 'static>(
    path: PathBuf,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(move || work(&path).map_err(|cause| with_path(&path, cause)))
        .await?
}

/// Treats "not found" as success.
fn ignore_not_found(outcome: io::Result<()>) -> io::Result<()> {
    outcome
        .or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}

/// Adds a host path to an error's message, and keeps its kind.
pub(crate) fn with_path(path: &Path, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("{}: {cause}{}", quote_path(path), privacy_advice(&cause)))
}

/// Returns advice for the bare EPERM that macOS gives for a folder that its privacy settings
/// protect. It is empty for any other error.
fn privacy_advice(cause: &io::Error) -> &'static str {
    const EPERM: i32 = 1;
    if cfg!(target_os = "macos") && cause.raw_os_error() == Some(EPERM) {
        "; if macOS protects this folder, allow your terminal to use it under Privacy & Security in \
         System Settings, and run \"sandfs daemon stop\""
    } else {
        ""
    }
}

/// Returns the host path that a folder source's [address](Source::address) stands for.
pub(crate) fn host_path_of(address: &[u8]) -> PathBuf {
    os_str(address).into_owned().into()
}

/// Describes a host file as a folder source does, but follows symlinks in its parent directories.
/// Blocks.
pub fn describe_host(path: &Path) -> io::Result<SourceMeta> {
    host::describe_path(path)
}

/// Returns whether another process holds SQLite's lock on the main file at `path`. Blocks.
///
/// On Unix, the check drops the locks that this process has on the file.
pub fn is_database_locked(path: &Path) -> bool {
    locks::is_database_locked(path)
}
