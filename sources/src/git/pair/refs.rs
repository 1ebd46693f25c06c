//! Reads the refs of both repositories of a pair, as they are now and as they were earlier.

use std::io;

use sandfs_core::{Error, ErrorKind, Result, WorkspacePath};

use super::RepositoryPair;
use crate::{
    error::source_error,
    git::{
        Refs, SourceState, index_file,
        workspace_files::{join_path, wait},
    },
};

impl RepositoryPair {
    /// Reads the workspace's refs. Call [`Self::load`] first.
    pub fn workspace_refs(&self) -> io::Result<Refs> {
        Refs::read(|| self.git_on_workspace_refs())
    }

    /// Reads the refs that the source's repository has now. They are empty if it is not on this
    /// machine.
    pub fn read_source_refs(&self) -> io::Result<Refs> {
        match self.source {
            Some(_) => Refs::read(|| self.git_in_source()),
            None => Ok(Refs::default()),
        }
    }

    /// Returns the source's refs as the first call found them. A check before a write to the source
    /// needs [`Self::read_source_refs`] instead.
    pub fn source_refs(&self) -> io::Result<&Refs> {
        if let Some(refs) = self.cached_source_refs.get() {
            return Ok(refs);
        }
        let refs = self.read_source_refs()?;
        Ok(self.cached_source_refs.get_or_init(|| refs))
    }

    /// Returns the state of the source's repository at the last refresh, or else when it was
    /// copied. The result is `None` if there is no repository copy.
    pub fn source_state(&self) -> Result<Option<SourceState>> {
        let Some((git_dir, repository_copy)) =
            self.git_dir.as_ref().zip(self.repository_copy.as_ref())
        else {
            return Ok(None);
        };
        let path = join_path(git_dir, SourceState::FILE);
        if let Some((text, ..)) = wait(self.cx.state.read_original(&path))? {
            let unknown =
                || Error::new(ErrorKind::NewerFormat, "it cannot be read; upgrade sandfs");
            return SourceState::decode(&text).map(Some).ok_or_else(|| unknown().at(&path));
        }
        let from_copy = || {
            let refs = Refs::read(|| self.git(repository_copy))?;
            let hash = self.scratch.open()?.object_hash();
            let index =
                index_file::read(&repository_copy.join("index"), hash, &WorkspacePath::root())?;
            Ok(SourceState {
                workspace_refs: refs.clone(),
                source_refs: refs,
                index_digest: index_file::digest(&index)?,
            })
        };
        from_copy().map(Some).map_err(source_error)
    }

    /// Returns the refs that the workspace had when it was made.
    pub fn initial_refs(&self) -> Result<Refs> {
        match &self.repository_copy {
            Some(repository_copy) => Refs::read(|| self.git(repository_copy)).map_err(source_error),
            None => self.start_refs(),
        }
    }

    /// Returns the refs from which the workspace's own commits start.
    pub fn start_refs(&self) -> Result<Refs> {
        if let Some(commit) = &self.commit {
            return Ok(Refs { head: Some(commit.objects.commit), ..Refs::default() });
        }
        match self.source_state()? {
            Some(state) => Ok(state.workspace_refs),
            None if self.is_from_source => self.source_refs().cloned().map_err(source_error),
            None => Ok(Refs::default()),
        }
    }
}
