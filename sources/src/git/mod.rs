//! Everything that uses git: a commit as a source, and the commits that are made in a workspace.

mod branch;
mod command;
mod commit;
mod commit_count;
mod config;
mod dot_git;
mod drivers;
mod history;
mod index_encoder;
pub(crate) mod index_file;
mod location;
mod objects;
mod outside;
mod pair;
pub(crate) mod patterns;
mod published_commits;
mod refresh;
mod refs;
mod registration;
mod remote;
mod revision;
mod scratch;
mod subtree;
mod trees;
mod uncommitted;
mod version;
mod workspace_files;

use std::{
    ffi::{OsStr, OsString},
    io,
    path::Path,
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use gix::ObjectId;
use parking_lot::Mutex;
use sandfs_core::{
    IgnoreSettings, Name, Source, SourceMeta, SourceSpec, Timestamp, WorkspacePath, quote,
};
use serde::{Deserialize, Serialize};

pub use self::{
    branch::{Branch, BranchOptions, BranchReport, apply_to_branch, commit_to_branch},
    commit_count::{Commits, commits, commits_with_subjects},
    dot_git::git_config_value,
    drivers::{GitDriver, GitDrivers},
    refresh::{HeadMove, RepositoryRefresh, refresh_with_git},
    remote::is_url,
    revision::{Moved, move_to_revision},
    uncommitted::{Uncommitted, uncommitted},
};
pub(crate) use self::{
    command::GitCommand,
    config::{GitConfig, read_regular},
    location::{RepositoryLocation, read_pointer},
    objects::{ObjectReader, open_objects},
    refs::{Refs, SourceState},
    registration::REGISTRATION,
    subtree::SubtreeSplit,
};
use self::{
    commit::{CommitTree, LFS_WARNING},
    dot_git::DotGit,
    remote::Remote,
};
use crate::{
    Environment, Opener,
    blocking::run_blocking,
    error::{check_dir, check_file, other_error},
    folder::resolve::canonical,
    range::clamp_range,
    spec,
    warnings::Warnings,
};

/// The saved form of a [`GitSource`].
#[derive(Clone, Serialize, Deserialize)]
struct GitSpec {
    /// An absolute path, or a URL without its password.
    repository: OsString,
    /// The commit's full id.
    commit: String,
    /// The text that its `.git/config` adds to the fixed settings, or `None` if it has no `.git`.
    dot_git: Option<String>,
}

/// A source that shows one commit of a local or remote repository.
#[derive(Clone)]
pub struct GitSource(Arc<GitInner>);

/// The state that all clones of a [`GitSource`] share.
struct GitInner {
    saved: GitSpec,
    opener: Opener,
    dot_git: Option<DotGit>,
    commit: Mutex<Option<Arc<CommitTree>>>,
    warnings: Arc<Warnings>,
}

fn url_of(repository: &OsStr) -> Option<&str> {
    repository.to_str().filter(|text| is_url(text))
}

/// Returns the settings for the remote `origin`, followed by the heading for the user's.
fn origin_settings(origin: &str) -> String {
    format!(
        "[remote \"origin\"]\n\turl = {}\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n[user]\n",
        git_config_value(origin)
    )
}

/// Returns the settings for the source's `.git`: the remote `origin`, and the user's name and
/// address if the original repository's own settings give them.
fn dot_git_settings(origin: &str, objects: &ObjectReader) -> String {
    let mut text = origin_settings(origin);
    for key in ["name", "email"] {
        let local = objects.local.as_ref().map(|it| it.to_thread_local());
        let value = local.and_then(|it| {
            Some(it.config_snapshot().string(format!("user.{key}").as_str())?.to_string())
        });
        text.extend(value.map(|value| format!("\t{key} = {}\n", git_config_value(&value))));
    }
    text
}

impl GitInner {
    /// Returns the commit's tree. A restored source opens its repository on the first call.
    fn commit(&self) -> io::Result<Arc<CommitTree>> {
        let mut known = self.commit.lock();
        let GitSpec { repository, commit, .. } = &self.saved;
        if let Some(commit) = &*known {
            return Ok(commit.clone());
        }
        let objects = match url_of(repository) {
            Some(url) => {
                let id = ObjectId::from_hex(commit.as_bytes()).map_err(other_error)?;
                ObjectReader::of_remote(Remote::new(url, None, &self.opener), id, &self.opener)
            }
            None => ObjectReader::of_local(repository.as_ref(), commit, None, &self.opener)?,
        };
        Ok(known.insert(Arc::new(CommitTree::new(objects, self.warnings.clone())?)).clone())
    }

    /// Returns the generated `.git`, if `path` is in it.
    fn dot_git(&self, path: &WorkspacePath) -> Option<&DotGit> {
        let top = path.relative().split(|&byte| byte == b'/').next();
        if top == Some(dot_git::NAME.as_bytes()) { self.dot_git.as_ref() } else { None }
    }

    fn stat(&self, commit: &CommitTree, path: &WorkspacePath) -> io::Result<SourceMeta> {
        if let Some(dot_git) = self.dot_git(path) {
            return dot_git.stat(commit, path);
        }
        let entry = commit.find(path)?;
        commit.describe(entry, &commit.sizes([entry].iter())?)
    }

    fn list(
        &self,
        commit: &CommitTree,
        dir: &WorkspacePath,
    ) -> io::Result<Vec<(Name, SourceMeta)>> {
        if let Some(dot_git) = self.dot_git(dir) {
            return dot_git.list(commit, dir);
        }
        check_dir(dir, self.stat(commit, dir)?.kind)?;
        let mut entries = commit.list(commit.find(dir)?)?;
        if dir.is_root() && self.dot_git.is_some() {
            let name = Name::new(dot_git::NAME).map_err(other_error)?;
            entries.push((name.clone(), self.stat(commit, &dir.join(&name))?));
        }
        Ok(entries)
    }

    fn read(
        &self,
        commit: &CommitTree,
        path: &WorkspacePath,
        size: u64,
        offset: u64,
        len: usize,
    ) -> io::Result<Bytes> {
        match self.dot_git(path) {
            Some(dot_git) => dot_git.read(commit, path, clamp_range(size, offset, len)),
            None => {
                commit.objects.read(commit.find(path)?.id, size, clamp_range(size, offset, len))
            }
        }
    }
}

impl GitSource {
    pub(crate) const KIND: &str = "git";

    /// Opens the commit that `revision` now stands for in `repository`, which is a path or a URL.
    /// `with_dot_git` adds a `.git` in which git works.
    ///
    /// It blocks, and for a URL it fetches the commit's trees.
    pub fn open(
        repository: &OsStr,
        revision: &str,
        with_dot_git: bool,
        environment: &Environment,
        opener: &Opener,
    ) -> io::Result<Self> {
        if revision.is_empty() || revision.starts_with('-') || revision.contains(char::is_control) {
            return Err(io::Error::other(format!(
                "'{}' is no revision; give a branch, a tag or a commit's id",
                quote(revision.as_bytes())
            )));
        }
        let (repository, objects) = match url_of(repository) {
            Some(url) => {
                let remote = Remote::new(url, Some(environment), opener);
                (OsString::from(&remote.url), ObjectReader::of_revision(remote, revision, opener)?)
            }
            None => {
                let named = |cause| {
                    let shown = quote(repository.as_encoded_bytes());
                    let hint = if shown.contains('@') {
                        "; a revision with a \"/\" goes after \"#\""
                    } else {
                        ""
                    };
                    io::Error::other(format!("{shown}: {cause}{hint}"))
                };
                let path = canonical(Path::new(repository), opener.classifier()).map_err(named)?;
                (
                    path.clone().into(),
                    ObjectReader::of_local(&path, revision, Some(environment), opener)?,
                )
            }
        };
        let dot_git =
            with_dot_git.then(|| dot_git_settings(&repository.to_string_lossy(), &objects));
        let source =
            Self::new(GitSpec { repository, commit: objects.commit.to_string(), dot_git }, opener);
        let commit = CommitTree::new(objects, source.0.warnings.clone())?;
        if commit.objects.remote.is_none()
            && let Ok(attributes) =
                commit.find(&WorkspacePath::new(".gitattributes").map_err(other_error)?)
            && attributes.is_blob()
            && String::from_utf8_lossy(&commit.objects.blob(attributes.id)?).contains("filter=lfs")
        {
            commit.warnings.add(LFS_WARNING);
        }
        // git detects an edit by a file's size and the second of its mtime. So no edit may happen
        // within the second of the commit, which is the mtime of every file.
        let age = Timestamp::now().0.saturating_sub(commit.time.0);
        if with_dot_git && (0..1_000_000_000).contains(&age) {
            std::thread::sleep(Duration::from_nanos(1_000_000_000 - age as u64));
        }
        *source.0.commit.lock() = Some(Arc::new(commit));
        Ok(source)
    }

    pub(crate) fn restore(spec: &SourceSpec, opener: &Opener) -> io::Result<Self> {
        Ok(Self::new(spec::decode(spec)?, opener))
    }

    fn new(saved: GitSpec, opener: &Opener) -> Self {
        let dot_git = saved.dot_git.clone().map(DotGit::new);
        Self(Arc::new(GitInner {
            saved,
            opener: opener.clone(),
            dot_git,
            commit: Mutex::default(),
            warnings: Arc::default(),
        }))
    }

    /// Runs `work` on a blocking thread, with the commit's tree.
    async fn with_commit<T: Send + 'static>(
        &self,
        path: &WorkspacePath,
        work: impl FnOnce(&GitInner, &CommitTree, &WorkspacePath) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let inner = self.0.clone();
        let path = path.clone();
        run_blocking(move || work(&inner, &*inner.commit()?, &path)).await
    }
}

#[async_trait]
impl Source for GitSource {
    fn label(&self) -> String {
        format!("git:{}@{}", self.0.saved.repository.display(), self.0.saved.commit)
    }

    fn spec(&self) -> Option<SourceSpec> {
        spec::encode(Self::KIND, &self.0.saved)
    }

    fn is_commit(&self) -> bool {
        true
    }

    fn is_perishable(&self) -> bool {
        true
    }

    /// Allows for fetching all files. A silent server times out much sooner.
    fn time_limit(&self) -> Duration {
        Duration::from_secs(30 * 60)
    }

    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        self.with_commit(path, GitInner::stat).await
    }

    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        self.with_commit(dir, GitInner::list).await
    }

    async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)> {
        self.with_commit(path, move |inner, commit, path| {
            let meta = inner.stat(commit, path)?;
            check_file(path, meta.kind)?;
            Ok((inner.read(commit, path, meta.size, offset, len)?, meta))
        })
        .await
    }

    async fn read_listed(
        &self,
        path: &WorkspacePath,
        listed: &SourceMeta,
        offset: u64,
        len: usize,
    ) -> io::Result<Option<Bytes>> {
        let size = listed.size;
        self.with_commit(path, move |inner, commit, path| {
            inner.read(commit, path, size, offset, len).map(Some)
        })
        .await
    }

    async fn expect_reads(&self, path: &WorkspacePath) -> io::Result<()> {
        self.with_commit(path, |inner, commit, path| {
            if commit.objects.remote.is_some() && inner.dot_git(path).is_none() {
                commit.sizes(commit.walk(commit.find(path)?)?.iter().map(|it| &it.1))?;
            }
            Ok(())
        })
        .await
    }

    async fn ignore_settings(&self, top: &WorkspacePath, _: bool) -> io::Result<IgnoreSettings> {
        let inner = self.0.clone();
        let is_top = top.is_root();
        run_blocking(move || {
            let GitInner { saved, opener, .. } = &*inner;
            let path = Path::new(&saved.repository);
            let is_local = is_top && url_of(&saved.repository).is_none();
            let found =
                is_local.then(|| RepositoryLocation::at(path, opener.classifier())).flatten();
            let settings = GitConfig::read(&opener.environment(), found.as_ref());
            let mut settings = settings.ignore_settings(found.as_ref());
            settings.is_commit = is_top;
            Ok(settings)
        })
        .await
    }

    fn take_warnings(&self) -> Vec<String> {
        self.0.warnings.take()
    }
}
