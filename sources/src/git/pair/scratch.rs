//! Fills the scratch repository of a pair, and builds the git commands that run there and in the
//! source.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use gix::{
    Repository,
    objs::{Kind as ObjectKind, Write, tree::EntryKind},
};
use sandfs_core::Result;

use super::RepositoryPair;
use crate::{
    error::{other_error, source_error},
    git::{
        GitCommand, Refs,
        dot_git::format_settings,
        read_regular,
        workspace_files::{self, ObjectScope, join_path},
    },
};

impl RepositoryPair {
    /// Returns the scratch repository's object directory.
    fn objects_dir(&self) -> PathBuf {
        self.scratch.path().join("objects")
    }

    /// Returns the git directory, inside the scratch repository, that has the workspace's refs and
    /// index.
    pub fn workspace_git_dir(&self) -> PathBuf {
        self.scratch.path().join("inside")
    }

    /// Copies the workspace's repository into the scratch one, and opens that. The source's objects
    /// can be read through it too.
    pub fn load(&mut self, object_scope: ObjectScope) -> Result<Repository> {
        let mut alternates = Vec::new();
        if let Some(git_dir) = &self.git_dir {
            let originals = self.repository_copy.as_ref().map(|it| it.join("objects"));
            let state = &self.cx.state;
            let has_all_originals = workspace_files::copy_objects(
                state,
                git_dir,
                originals.as_deref(),
                &self.objects_dir(),
                object_scope,
            )?;
            if has_all_originals {
                alternates.extend(originals);
            }
            let with_index = object_scope == ObjectScope::All
                && (self.commit.is_none()
                    || workspace_files::has_changed(state, &join_path(git_dir, "index"))?);
            self.loaded_files = workspace_files::read_refs(state, git_dir, with_index)?;
        }
        alternates.extend(self.source.as_ref().map(|it| it.location.common_dir.join("objects")));
        self.write_scratch(&alternates).and_then(|()| self.scratch.open()).map_err(source_error)
    }

    /// Writes the loaded refs and the settings into the scratch repository.
    fn write_scratch(&self, alternates: &[PathBuf]) -> io::Result<()> {
        let lines = alternates.iter().map(|it| [it.as_os_str().as_encoded_bytes(), b"\n"].concat());
        fs::write(self.objects_dir().join("info/alternates"), Vec::from_iter(lines.flatten()))?;
        let dir = self.workspace_git_dir();
        let repo = self.scratch.open()?;
        fs::create_dir_all(dir.join("refs"))?;
        fs::write(dir.join("HEAD"), Refs::default().head_file())?;
        for (path, bytes) in &self.loaded_files {
            let file = path.under(&dir)?;
            fs::create_dir_all(file.parent().unwrap_or(&dir))?;
            fs::write(file, bytes)?;
        }
        let mut config = format_settings(repo.object_hash())
            + "[core]\n\tbare = true\n\tlogAllRefUpdates = true\n";
        if dir.join("reftable").is_dir() {
            config += "\trepositoryformatversion = 1\n[extensions]\n\trefstorage = reftable\n";
        }
        fs::write(dir.join("config"), config)?;

        // A local git source has its history in the source's repository, so the workspace's
        // `shallow` file does not apply.
        let has_history = self.commit.is_some() && self.source.is_some();
        let mut shallow = if has_history { Vec::new() } else { read_regular(&dir.join("shallow")) };
        shallow.extend(
            self.source.iter().flat_map(|it| read_regular(&it.location.common_dir.join("shallow"))),
        );
        if let Some(commit) = self.commit.as_ref().filter(|it| it.objects.remote.is_some()) {
            shallow.extend(format!("{}\n", commit.objects.commit).as_bytes());
            let trees =
                commit.walk(commit.root)?.into_iter().filter(|it| it.1.kind == EntryKind::Tree);
            let trees = trees.map(|it| (it.1.id, ObjectKind::Tree));
            for (id, kind) in trees.chain([(commit.objects.commit, ObjectKind::Commit)]) {
                if !repo.has_object(id) {
                    repo.objects
                        .write_buf(kind, &commit.objects.commit_or_tree(id)?)
                        .map_err(other_error)?;
                }
            }
        }
        let _ = fs::remove_file(dir.join("shallow"));
        if !shallow.is_empty() {
            fs::write(dir.join("shallow"), &shallow)?;
            fs::write(self.scratch.path().join("shallow"), &shallow)?;
        }
        Ok(())
    }

    pub(super) fn git(&self, git_dir: &Path) -> GitCommand {
        GitCommand::local(git_dir, &self.cx.environment, self.cx.opener.classifier())
    }

    /// Returns a git command that sees the workspace's refs and all objects. Call [`Self::load`]
    /// first.
    pub fn git_on_workspace_refs(&self) -> GitCommand {
        self.git(&self.workspace_git_dir()).env("GIT_OBJECT_DIRECTORY", self.objects_dir())
    }

    /// Returns a git command that runs in the source's repository, or in the scratch one if the
    /// source's is not on this machine.
    pub fn git_in_source(&self) -> GitCommand {
        self.git(self.source.as_ref().map_or(self.scratch.path(), |it| &it.location.git_dir))
    }

    /// Like [`Self::git_in_source`], but the command reads all objects and writes none to the
    /// source.
    pub fn git_on_source_refs(&self) -> GitCommand {
        self.git_in_source().env("GIT_OBJECT_DIRECTORY", self.objects_dir())
    }
}
