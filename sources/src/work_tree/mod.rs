//! A folder in a git work tree, frozen as it was when it was mapped, with a `.git` of its own.

mod capture;
mod clean_files;
mod copy;
mod plan;
mod snapshot;

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use sandfs_core::{
    Destination, Freezable, FreezePlan, IgnoreSettings, Name, Source, SourceMeta, SourceSpec,
    WorkspacePath,
};
use serde::{Deserialize, Serialize};

pub(crate) use self::snapshot::{Snapshot, remove_unused};
use self::{capture::Capture, clean_files::CleanFiles, plan::Plan};
use crate::{
    FolderSource, NullClassifier, Opener,
    blocking::run_blocking,
    cache::Key,
    error::other_error,
    git::{Location, Settings, staged},
    range::clamp_range,
    registry::SourceKind,
    spec,
    warnings::Warnings,
};

pub(crate) const REGISTRATION: SourceKind = SourceKind {
    name: WorkTreeSource::KIND,
    restore: |spec, opener| Ok(Arc::new(WorkTreeSource::restore(spec, opener)?)),
    addressing: None,
    offer_credentials: None,
};

/// How long a capture waits for a git command that is writing the work tree.
const BUSY_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone, Serialize, Deserialize)]
struct Saved {
    /// The folder's absolute path.
    root: OsString,
    snapshot: String,
    follows: bool,
    /// The repository's common git directory, if the folder is the top of a work tree.
    common_dir: Option<OsString>,
}

/// A folder in a git work tree that its user goes on working in.
///
/// A workspace shows it as it was when it was mapped, until a refresh. Only what git ignores
/// follows the folder. Each repository in it has a private `.git`, so nothing that is done in the
/// workspace reaches the real one, and nothing that is done there reaches the workspace.
#[derive(Clone)]
pub struct WorkTreeSource(Arc<Inner>);

struct Inner {
    folder: FolderSource,
    snapshot: Snapshot,
    /// The snapshot's folder for the root, as a source.
    private: FolderSource,
    follows: bool,
    common_dir: Option<OsString>,
    opener: Opener,
    /// The folders whose `.git` the snapshot is known to have.
    captured: Mutex<HashSet<WorkspacePath>>,
    /// Held while a repository is captured.
    capturing: Mutex<()>,
    clean: Mutex<HashMap<WorkspacePath, Arc<CleanFiles>>>,
    warnings: Warnings,
}

fn is_dot_git(name: &Name) -> bool {
    name.as_bytes() == b".git"
}

/// The folder that has the first `.git` on a path.
fn top_of(path: &WorkspacePath) -> Option<WorkspacePath> {
    if !path.as_bytes().windows(5).any(|part| part == b"/.git") {
        return None;
    }
    let depth = path.names().position(|name| is_dot_git(&name))?;
    Some(path.names().take(depth).collect())
}

/// Whether git ignores the subfolder that `found` was asked about.
fn is_ignored(found: &Location, opener: &Opener) -> io::Result<bool> {
    let settings = Settings::read(&opener.environment(), Some(found));
    let index = || staged::read(&found.git_dir.join("index"), settings.hash(), &found.prefix);
    Ok(settings.ignore_settings(Some(found)).ignores_all && index()?.entries().is_empty())
}

/// Waits a little while git holds the lock of the index, as it does during a checkout. A lock that
/// is older than that is held for an editor, or was left behind.
fn await_git(found: &Location) {
    let began = Instant::now();
    let is_busy = || {
        let time = fs::metadata(found.git_dir.join("index.lock")).and_then(|it| it.modified());
        time.is_ok_and(|time| time.elapsed().unwrap_or_default() < BUSY_WAIT)
    };
    while is_busy() && began.elapsed() < BUSY_WAIT {
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl Inner {
    fn new(
        folder: FolderSource,
        snapshot: Snapshot,
        follows: bool,
        common_dir: Option<OsString>,
        opener: &Opener,
    ) -> io::Result<Self> {
        let private = FolderSource::restore(
            snapshot.tree().as_os_str().as_encoded_bytes(),
            Arc::new(NullClassifier),
        )?;
        Ok(Self {
            folder,
            snapshot,
            private,
            follows,
            common_dir,
            opener: opener.clone(),
            captured: Mutex::default(),
            capturing: Mutex::default(),
            clean: Mutex::default(),
            warnings: Warnings::default(),
        })
    }

    /// The real repository whose private `.git` is in the source's folder `top`.
    fn location(&self, top: &WorkspacePath) -> Option<Location> {
        locate(self.folder.root(), top, &self.opener)
    }

    fn has_private_dot_git(&self, top: &WorkspacePath) -> bool {
        // The root's is private even if the snapshot is damaged, so that the real one never shows.
        if top.is_root() || self.captured.lock().contains(top) {
            return true;
        }
        let is_there = top.under(&self.snapshot.tree()).is_ok_and(|it| it.join(".git").exists());
        if is_there {
            self.captured.lock().insert(top.clone());
        }
        is_there
    }

    fn is_private(&self, path: &WorkspacePath) -> bool {
        top_of(path).is_some_and(|top| self.has_private_dot_git(&top))
    }

    fn capture(&self, top: &WorkspacePath, found: &Location) -> io::Result<()> {
        let root = self.folder.root();
        let snapshot = &self.snapshot;
        let opener = &self.opener;
        await_git(found);
        Capture { root, snapshot, environment: opener.environment(), opener }.repository(top, found)
    }

    /// Captures the nested repository at `top`, if it is one. Returns whether its `.git` may show.
    fn capture_nested(&self, top: &WorkspacePath) -> bool {
        let _alone = self.capturing.lock();
        if self.has_private_dot_git(top) {
            return true;
        }
        let Some(Err(cause)) = self.location(top).map(|found| self.capture(top, &found)) else {
            return true;
        };
        self.warnings.add(format!("left out {top}/.git, which cannot be copied: {cause}"));
        false
    }

    fn clean_files(&self, top: &WorkspacePath) -> io::Result<Arc<CleanFiles>> {
        let mut all = self.clean.lock();
        if !all.contains_key(top) {
            let opened = CleanFiles::open(&top.under(&self.snapshot.tree())?, &self.opener)?;
            all.insert(top.clone(), Arc::new(opened));
        }
        Ok(all[top].clone())
    }

    /// A range of a retained file, from git's objects.
    fn read_blob(
        &self,
        path: &WorkspacePath,
        size: u64,
        offset: u64,
        len: usize,
    ) -> io::Result<Option<Bytes>> {
        // The file may have been frozen before a repository was made around it.
        for top in path.ancestors().skip(1).filter(|dir| self.has_private_dot_git(dir)) {
            let below = path.strip_prefix(&top).ok_or(io::ErrorKind::InvalidInput)?;
            let found =
                self.clean_files(&top)?.read(&below, size, clamp_range(size, offset, len))?;
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// Gives a private file a constant version. Its ctime cannot serve, because the file may be a
    /// hard link to one in the real repository, which git touches.
    fn as_private(&self, path: &WorkspacePath, meta: SourceMeta, owner: &SourceMeta) -> SourceMeta {
        let version =
            Key::of(&[b"snapshot", self.snapshot.id.as_bytes(), path.as_bytes()]).version();
        SourceMeta { version, ctime: meta.mtime, owner: owner.owner, ..meta }
    }
}

/// The real repository for the folder `top` of the source whose folder is `root`.
pub(crate) fn locate(root: &Path, top: &WorkspacePath, opener: &Opener) -> Option<Location> {
    match top.is_root() {
        true => Location::around(root, opener.classifier()),
        false => Location::at(&top.under(root).ok()?, opener.classifier()),
    }
}

impl WorkTreeSource {
    pub(crate) const KIND: &str = "work-tree";

    /// Takes a snapshot of the repository that `folder` is in. With `follows`, only `.git` is kept as
    /// it is now, and all other files follow the folder. Blocks.
    ///
    /// The result is `None` if the folder is in no work tree, or if git ignores it there. The
    /// opener needs a [folder for snapshots](Opener::with_snapshots).
    pub fn open(folder: &FolderSource, follows: bool, opener: &Opener) -> io::Result<Option<Self>> {
        let Some(found) = Self::repository_of(folder, opener)? else { return Ok(None) };
        let snapshot = Snapshot::create(opener.repository_copies()?)?;
        let common_dir = (!found.is_subfolder()).then(|| found.common_dir.clone().into());
        let source = Inner::new(folder.clone(), snapshot, follows, common_dir, opener)?;
        source.capture(&WorkspacePath::root(), &found)?;
        Ok(Some(Self(Arc::new(source))))
    }

    fn repository_of(folder: &FolderSource, opener: &Opener) -> io::Result<Option<Location>> {
        if !folder.root().is_dir() {
            return Ok(None);
        }
        let Some(found) = Location::around(folder.root(), opener.classifier()) else {
            return Ok(None);
        };
        Ok((!found.is_subfolder() || !is_ignored(&found, opener)?).then_some(found))
    }

    pub(crate) fn restore(spec: &SourceSpec, opener: &Opener) -> io::Result<Self> {
        let Saved { root, snapshot, follows, common_dir } = spec::decode(spec)?;
        let folder = opener.saved_folder(root.as_encoded_bytes())?;
        let snapshot = Snapshot::saved(opener.repository_copies()?, &snapshot);
        Ok(Self(Arc::new(Inner::new(folder, snapshot, follows, common_dir, opener)?)))
    }

    fn saved(spec: &SourceSpec) -> Option<Saved> {
        spec::decode(Some(spec).filter(|it| it.kind == Self::KIND)?).ok()
    }

    pub(crate) fn path_in(spec: &SourceSpec) -> Option<PathBuf> {
        Some(Self::saved(spec)?.root.into())
    }

    pub(crate) fn common_dir_in(spec: &SourceSpec) -> Option<PathBuf> {
        Some(Self::saved(spec)?.common_dir?.into())
    }

    /// The snapshot of a saved source, if it is a work tree.
    pub(crate) fn snapshot_in(spec: &SourceSpec, opener: &Opener) -> Option<Snapshot> {
        Some(Snapshot::saved(opener.repository_copies().ok()?, &Self::saved(spec)?.snapshot))
    }

    /// Whether a saved source is a work tree that does not follow its folder.
    pub fn is_frozen(spec: &SourceSpec) -> bool {
        Self::saved(spec).is_some_and(|it| !it.follows)
    }

    /// Whether a saved source is a work tree, frozen or not.
    pub fn has_private_git(spec: &SourceSpec) -> bool {
        spec.kind == Self::KIND
    }

    /// Whether git has changed the index or `HEAD` of a saved source's repository since `time`. It
    /// first waits a little for a git command that is at work there. Blocks.
    pub fn was_changed_since(spec: &SourceSpec, time: SystemTime, opener: &Opener) -> bool {
        let found = Self::path_in(spec).and_then(|it| Location::around(&it, opener.classifier()));
        let Some(found) = found else { return false };
        await_git(&found);
        ["index", "HEAD"].into_iter().any(|name| {
            let modified = fs::metadata(found.git_dir.join(name)).and_then(|it| it.modified());
            modified.is_ok_and(|modified| modified >= time)
        })
    }

    /// The common git directory of the repository around `dir`, which all its work trees share.
    /// Blocks.
    pub fn repository_around(dir: &Path) -> Option<PathBuf> {
        Some(Location::around(dir, &NullClassifier)?.common_dir)
    }

    async fn stat_private(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        let meta = self.0.private.stat(path).await.map_err(damaged)?;
        Ok(self.0.as_private(path, meta, &self.owner().await?))
    }

    /// The metadata of the source's folder. The private files show its owner as theirs.
    async fn owner(&self) -> io::Result<SourceMeta> {
        let root = WorkspacePath::root();
        match self.0.folder.stat(&root).await {
            Err(_) => self.0.private.stat(&root).await.map_err(damaged),
            found => found,
        }
    }
}

/// Nothing deletes a private file, so a missing one is reported as damage and not as a deletion.
fn damaged(cause: io::Error) -> io::Error {
    io::Error::other(format!("the snapshot of its repository is damaged: {cause}"))
}

#[async_trait]
impl Source for WorkTreeSource {
    fn label(&self) -> String {
        self.0.folder.label()
    }

    fn address(&self, path: &WorkspacePath) -> Vec<u8> {
        self.0.folder.address(path)
    }

    fn spec(&self) -> Option<SourceSpec> {
        let Inner { folder, snapshot, follows, common_dir, .. } = &*self.0;
        let saved = Saved {
            root: folder.root().into(),
            snapshot: snapshot.id.clone(),
            follows: *follows,
            common_dir: common_dir.clone(),
        };
        spec::encode(Self::KIND, &saved)
    }

    fn is_mutable(&self) -> bool {
        true
    }

    /// Listing a directory can copy the objects of a nested repository from another disk.
    fn time_limit(&self) -> Duration {
        Duration::from_secs(10 * 60)
    }

    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        match self.0.is_private(path) {
            true => {
                // The path may be one that the workspace made up, so a missing one is no damage.
                let meta = self.0.private.stat(path).await?;
                Ok(self.0.as_private(path, meta, &self.owner().await?))
            }
            false => self.0.folder.stat(path).await,
        }
    }

    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        if self.0.is_private(dir) {
            let owner = self.owner().await?;
            let entries = self.0.private.list(dir).await.map_err(damaged)?.into_iter();
            let describe = |(name, meta): (Name, _)| {
                (name.clone(), self.0.as_private(&dir.join(&name), meta, &owner))
            };
            return Ok(entries.map(describe).collect());
        }
        let mut entries = self.0.folder.list(dir).await?;
        let has_dot_git = dir.is_root() || entries.iter().any(|(name, _)| is_dot_git(name));
        if !has_dot_git || top_of(dir).is_some() {
            return Ok(entries);
        }
        let inner = self.0.clone();
        let top = dir.clone();
        let may_show = run_blocking(move || Ok(inner.capture_nested(&top))).await?;
        let is_private = self.0.has_private_dot_git(dir);
        if is_private || !may_show {
            entries.retain(|(name, _)| !is_dot_git(name));
        }
        if is_private {
            let name = Name::new(".git").map_err(other_error)?;
            entries.push((name.clone(), self.stat_private(&dir.join(&name)).await?));
        }
        Ok(entries)
    }

    async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)> {
        if !self.0.is_private(path) {
            return self.0.folder.read(path, offset, len).await;
        }
        let (bytes, meta) = self.0.private.read(path, offset, len).await?;
        Ok((bytes, self.0.as_private(path, meta, &self.owner().await?)))
    }

    async fn read_listed(
        &self,
        path: &WorkspacePath,
        listed: &SourceMeta,
        offset: u64,
        len: usize,
    ) -> io::Result<Option<Bytes>> {
        if self.0.is_private(path) {
            return Ok(Some(self.0.private.read(path, offset, len).await.map_err(damaged)?.0));
        }
        if let Ok(Some(bytes)) = self.0.folder.read_listed(path, listed, offset, len).await {
            return Ok(Some(bytes));
        }
        let inner = self.0.clone();
        let path = path.clone();
        let size = listed.size;
        run_blocking(move || inner.read_blob(&path, size, offset, len)).await
    }

    fn take_warnings(&self) -> Vec<String> {
        self.0.warnings.take()
    }

    async fn host_file(&self, path: &WorkspacePath) -> Option<File> {
        if self.0.is_private(path) { &self.0.private } else { &self.0.folder }.host_file(path).await
    }

    async fn ignore_settings(&self, top: &WorkspacePath, _: bool) -> io::Result<IgnoreSettings> {
        let inner = self.0.clone();
        let top = top.clone();
        run_blocking(move || {
            let found = inner.location(&top);
            let settings = Settings::read(&inner.opener.environment(), found.as_ref());
            Ok(settings.ignore_settings(found.as_ref()))
        })
        .await
    }

    fn freezable(&self) -> Option<&dyn Freezable> {
        Some(self)
    }

    fn destination(&self) -> Option<&dyn Destination> {
        self.0.folder.destination()
    }
}

#[async_trait]
impl Freezable for WorkTreeSource {
    fn is_private(&self, path: &WorkspacePath) -> bool {
        self.0.is_private(path)
    }

    async fn private_file(&self, path: &WorkspacePath) -> io::Result<(Vec<u8>, SourceMeta)> {
        Ok((self.0.private.address(path), self.0.private.stat(path).await?))
    }

    fn unfrozen_spec(&self) -> SourceSpec {
        FolderSource::spec_of(self.0.folder.root())
    }

    fn is_frozen(&self) -> bool {
        !self.0.follows
    }

    fn begin(&self) -> Box<dyn FreezePlan> {
        Box::new(Plan::new(self.0.clone()))
    }

    async fn keep_for(&self, family: u64) -> io::Result<()> {
        let inner = self.0.clone();
        run_blocking(move || inner.snapshot.keep_for(family)).await
    }
}
