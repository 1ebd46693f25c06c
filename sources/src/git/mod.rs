//! git repositories: a commit as a source, and the commits that are made in a workspace.

mod branch;
mod commit;
mod dot_git;
mod index;
mod inside;
mod landed;
mod location;
mod objects;
mod pair;
pub(crate) mod patterns;
mod program;
mod refresh;
mod refs;
mod registration;
mod remote;
mod revision;
mod settings;
pub(crate) mod staged;
mod subtree;
mod trees;
mod version;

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
    landed::{Commits, Uncommitted, commits, uncommitted},
    refresh::{HeadMove, RepositoryRefresh, refresh_with_git},
    remote::is_url,
    revision::{Moved, move_to_revision},
};
use self::{
    commit::{Commit, LFS_NOTE},
    dot_git::DotGit,
    remote::Remote,
};
pub(crate) use self::{
    dot_git::quoted,
    location::{Location, pointer},
    objects::{Objects, open_objects},
    program::Git,
    refs::{Refs, SourceState},
    registration::REGISTRATION,
    settings::{Settings, read_regular},
    subtree::Split,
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

#[derive(Clone, Serialize, Deserialize)]
struct Saved {
    /// An absolute path, or a URL without its password.
    repository: OsString,
    commit: String,
    /// If it has a `.git`: the settings that are particular to that.
    dot_git: Option<String>,
}

/// One commit of a repository.
#[derive(Clone)]
pub struct GitSource(Arc<Inner>);

struct Inner {
    saved: Saved,
    opener: Opener,
    dot_git: Option<DotGit>,
    commit: Mutex<Option<Arc<Commit>>>,
    warnings: Arc<Warnings>,
}

fn url_of(repository: &OsStr) -> Option<&str> {
    repository.to_str().filter(|text| is_url(text))
}

/// Where `git fetch` inside goes, and who commits there if only the original says so.
fn own_settings(origin: &str, objects: &Objects) -> String {
    let mut text = format!(
        "[remote \"origin\"]\n\turl = {}\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n[user]\n",
        quoted(origin)
    );
    for key in ["name", "email"] {
        let local = objects.local.as_ref().map(|it| it.to_thread_local());
        let value = local.and_then(|it| {
            Some(it.config_snapshot().string(format!("user.{key}").as_str())?.to_string())
        });
        text.extend(value.map(|value| format!("\t{key} = {}\n", quoted(&value))));
    }
    text
}

impl Inner {
    fn commit(&self) -> io::Result<Arc<Commit>> {
        let mut known = self.commit.lock();
        let Saved { repository, commit, .. } = &self.saved;
        if let Some(commit) = &*known {
            return Ok(commit.clone());
        }
        let objects = match url_of(repository) {
            Some(url) => {
                let id = ObjectId::from_hex(commit.as_bytes()).map_err(other_error)?;
                Objects::of_remote(Remote::new(url, None, &self.opener), id, &self.opener)
            }
            None => Objects::of_local(repository.as_ref(), commit, None, &self.opener)?,
        };
        Ok(known.insert(Arc::new(Commit::new(objects, self.warnings.clone())?)).clone())
    }

    fn dot_git(&self, path: &WorkspacePath) -> Option<&DotGit> {
        let top = path.relative().split(|&byte| byte == b'/').next();
        self.dot_git.as_ref().filter(|_| top == Some(dot_git::NAME.as_bytes()))
    }

    fn stat(&self, commit: &Commit, path: &WorkspacePath) -> io::Result<SourceMeta> {
        if let Some(dot_git) = self.dot_git(path) {
            return dot_git.stat(commit, path);
        }
        let entry = commit.find(path)?;
        commit.describe(entry, &commit.sizes([entry].iter())?)
    }

    fn list(&self, commit: &Commit, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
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
        commit: &Commit,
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

    /// The commit that `revision` stands for now in `repository`, a path or a URL. `with_dot_git`
    /// adds a `.git` in which git works. Blocks, and for a URL fetches the commit's trees.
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
                (OsString::from(&remote.url), Objects::of_revision(remote, revision, opener)?)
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
                    Objects::of_local(&path, revision, Some(environment), opener)?,
                )
            }
        };
        let dot_git = with_dot_git.then(|| own_settings(&repository.to_string_lossy(), &objects));
        let source =
            Self::at(Saved { repository, commit: objects.commit.to_string(), dot_git }, opener);
        let commit = Commit::new(objects, source.0.warnings.clone())?;
        if commit.objects.remote.is_none()
            && let Ok(attributes) =
                commit.find(&WorkspacePath::new(".gitattributes").map_err(other_error)?)
            && attributes.is_blob()
            && String::from_utf8_lossy(&commit.objects.blob(attributes.id)?).contains("filter=lfs")
        {
            commit.warnings.add(LFS_NOTE);
        }
        // git tells an edit by its size and its second, which so must not be the commit's.
        let age = Timestamp::now().0.saturating_sub(commit.time.0);
        if with_dot_git && (0..1_000_000_000).contains(&age) {
            std::thread::sleep(Duration::from_nanos(1_000_000_000 - age as u64));
        }
        *source.0.commit.lock() = Some(Arc::new(commit));
        Ok(source)
    }

    pub(crate) fn restore(spec: &SourceSpec, opener: &Opener) -> io::Result<Self> {
        Ok(Self::at(spec::decode(spec)?, opener))
    }

    fn at(saved: Saved, opener: &Opener) -> Self {
        let dot_git = saved.dot_git.clone().map(DotGit::new);
        let (commit, warnings) = Default::default();
        Self(Arc::new(Inner { saved, opener: opener.clone(), dot_git, commit, warnings }))
    }

    async fn with<T: Send + 'static>(
        &self,
        path: &WorkspacePath,
        work: impl FnOnce(&Inner, &Commit, &WorkspacePath) -> io::Result<T> + Send + 'static,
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

    fn is_perishable(&self) -> bool {
        true
    }

    /// A server that is silent is given up much sooner. This is for fetching all files.
    fn time_limit(&self) -> Duration {
        Duration::from_secs(30 * 60)
    }

    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        self.with(path, Inner::stat).await
    }

    async fn list(&self, dir: &WorkspacePath) -> io::Result<Vec<(Name, SourceMeta)>> {
        self.with(dir, Inner::list).await
    }

    async fn read(
        &self,
        path: &WorkspacePath,
        offset: u64,
        len: usize,
    ) -> io::Result<(Bytes, SourceMeta)> {
        self.with(path, move |inner, commit, path| {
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
        self.with(path, move |inner, commit, path| {
            inner.read(commit, path, size, offset, len).map(Some)
        })
        .await
    }

    async fn expect_reads(&self, path: &WorkspacePath) -> io::Result<()> {
        self.with(path, |inner, commit, path| {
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
            let Inner { saved, opener, .. } = &*inner;
            let path = Path::new(&saved.repository);
            let is_local = is_top && url_of(&saved.repository).is_none();
            let found = is_local.then(|| Location::at(path, opener.classifier())).flatten();
            let settings = Settings::read(&opener.environment(), found.as_ref());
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
