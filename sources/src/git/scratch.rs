//! Temporary repositories in which git can run.

use std::{fs, io, path::Path};

use gix::{Repository, hash::Kind as Hash};
use tempfile::TempDir;

use crate::{Opener, error::other_error};

/// A temporary bare repository. It starts empty, and is deleted when it is dropped.
pub(super) struct ScratchRepository(TempDir);

impl ScratchRepository {
    pub fn new(opener: &Opener, hash: Hash) -> io::Result<Self> {
        let dir = opener.cache().scratch()?;
        let fill = || {
            ["objects/info", "objects/pack", "refs"]
                .iter()
                .try_for_each(|it| fs::create_dir_all(dir.path().join(it)))?;
            fs::write(dir.path().join("HEAD"), "ref: refs/heads/none\n")?;
            fs::write(
                dir.path().join("config"),
                super::dot_git::format_settings(hash) + "[core]\n\tbare = true\n",
            )
        };
        fill().map_err(other_error)?;
        Ok(Self(dir))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn open(&self) -> io::Result<Repository> {
        let mut repository = super::objects::open(self.0.path())?.to_thread_local();
        repository.objects.refresh_never();
        Ok(repository)
    }
}
