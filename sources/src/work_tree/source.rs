//! Serves a work tree as a [`Source`]: each `.git` from the repository copy, and all else from the
//! folder.

use std::{fs::File, io, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use sandfs_core::{
    Destination, Freezable, FreezePlan, IgnoreSettings, Name, Source, SourceMeta, SourceSpec,
    WorkspacePath,
};

use super::{
    WorkTreeSource, WorkTreeSpec,
    freeze_plan::WorkTreeFreezePlan,
    state::{WorkTree, is_dot_git, top_of},
};
use crate::{FolderSource, blocking::run_blocking, error::other_error, git::GitConfig, spec};

impl WorkTreeSource {
    /// Describes a private file that must exist.
    async fn stat_private(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        let meta = self.0.private.stat(path).await.map_err(damaged)?;
        Ok(self.0.as_private(path, meta, &self.owner().await?))
    }

    /// Returns the metadata of the source's folder, whose owner the private files show as theirs.
    async fn owner(&self) -> io::Result<SourceMeta> {
        let root = WorkspacePath::root();
        match self.0.folder.stat(&root).await {
            Err(_) => self.0.private.stat(&root).await.map_err(damaged),
            found => found,
        }
    }
}

/// Reports a failure to read a private file as damage. Nothing deletes such a file, so a missing
/// one must not look like a deletion.
fn damaged(cause: io::Error) -> io::Error {
    io::Error::other(format!("the private copy of its repository is damaged: {cause}"))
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
        let WorkTree { folder, repository_copy, follows, common_dir, .. } = &*self.0;
        let saved = WorkTreeSpec {
            root: folder.root().into(),
            repository_copy: repository_copy.id.clone(),
            follows: *follows,
            common_dir: common_dir.clone(),
        };
        spec::encode(Self::KIND, &saved)
    }

    fn is_mutable(&self) -> bool {
        true
    }

    /// Allows for copying the objects of a nested repository from another disk, which a listing can
    /// start.
    fn time_limit(&self) -> Duration {
        Duration::from_secs(10 * 60)
    }

    async fn stat(&self, path: &WorkspacePath) -> io::Result<SourceMeta> {
        match self.0.is_private(path) {
            true => {
                // The workspace may ask for any path, so a missing one is not damage.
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
            let settings = GitConfig::read(&inner.opener.environment(), found.as_ref());
            Ok(settings.ignore_settings(found.as_ref()))
        })
        .await
    }

    async fn keep_for(&self, family: u64) -> io::Result<()> {
        let inner = self.0.clone();
        run_blocking(move || inner.repository_copy.keep_for(family)).await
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
        Box::new(WorkTreeFreezePlan::new(self.0.clone()))
    }
}
