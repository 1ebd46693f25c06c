//! Works out what a commit has to change so that it holds the workspace's own edits of files.

use std::{collections::BTreeSet, io};

use bytes::Bytes;
use gix::{
    ObjectId, Repository,
    objs::{Kind as ObjectKind, Write, tree::EntryKind},
};
use sandfs_core::{ConflictKind, Error, ErrorKind, Kind, Result, Workspace, WorkspacePath};

use super::clean::Cleaner;
use crate::{
    error::{other_error, source_error},
    git::{
        GitConfig,
        commit::TreeEntry,
        index_file::StagedEntries,
        pair::RepositoryPair,
        read_regular,
        trees::{self, Edits},
        workspace_files::{if_present, wait},
    },
};

/// A file's content or a symlink's target, with its kind and its mode.
type FileContent = (Bytes, Kind, u32);

/// Reads what the workspace has at a path, if git could store it.
fn read_content(workspace: &Workspace, path: &WorkspacePath) -> Result<Option<FileContent>> {
    for dir in path.ancestors().skip(1) {
        // git would not go through a symlink either.
        if wait(workspace.lstat(&dir)).is_ok_and(|attr| attr.kind != Kind::Dir) {
            return Ok(None);
        }
    }
    let Some(attr) = if_present(wait(workspace.lstat(path)))? else { return Ok(None) };
    let bytes = match attr.kind {
        Kind::File => wait(workspace.read(path))?,
        Kind::Symlink => Bytes::copy_from_slice(&wait(workspace.read_link(path))?),
        _ => return Ok(None),
    };
    Ok(Some((bytes, attr.kind, attr.mode)))
}

/// Fails for a path with a name that git would take for `.git`.
fn check_name(path: &WorkspacePath) -> Result<()> {
    let is_refused = |name: sandfs_core::Name| {
        gix::validate::path::component(name.as_bytes().into(), None, <_>::default()).is_err()
            && name.as_bytes().to_ascii_lowercase().starts_with(b".git")
    };
    match path.names().any(is_refused) {
        true => Err(Error::new(ErrorKind::Invalid, "git cannot hold that name; rename it")),
        false => Ok(()),
    }
}

/// Returns the id of an entry that is a file or a symlink.
pub(super) fn blob_id(entry: Option<TreeEntry>) -> Option<ObjectId> {
    entry.filter(TreeEntry::is_blob).map(|it| it.id)
}

/// Collects the edits of files for one repository's new commit. All paths start at its top.
pub(super) struct FileEdits<'a> {
    pair: &'a RepositoryPair,
    repo: &'a Repository,
    cleaner: Cleaner<'a>,
    /// The tree of the commit that the new one builds on.
    parent: ObjectId,
    /// The workspace's index, if `core.fileMode` is off. It then says which files are executable.
    modes: Option<&'a StagedEntries>,
    pub edits: Edits,
    /// The paths at which the workspace's edit cannot be separated from one that the user has not
    /// committed.
    pub conflicts: Vec<(WorkspacePath, ConflictKind)>,
}

impl<'a> FileEdits<'a> {
    pub fn new(
        pair: &'a RepositoryPair,
        repo: &'a Repository,
        parent: ObjectId,
        staged: &'a StagedEntries,
        paths: &BTreeSet<WorkspacePath>,
    ) -> Result<Self> {
        let settings =
            GitConfig::read(&pair.cx.environment, pair.source.as_ref().map(|it| &it.location));
        let trusts_modes =
            settings.text("core.fileMode").is_none() || settings.is_on("core.fileMode");
        Ok(Self {
            pair,
            repo,
            cleaner: Cleaner::new(pair, repo, paths)?,
            parent,
            modes: (!trusts_modes).then_some(staged),
            edits: Edits::new(),
            conflicts: Vec::new(),
        })
    }

    /// Returns whether `core.fileMode` is off.
    pub fn ignores_modes(&self) -> bool {
        self.modes.is_some()
    }

    /// Returns the parent commit's entry at a path, unless that is a directory.
    pub fn in_parent(&self, path: &WorkspacePath) -> Result<Option<TreeEntry>> {
        let found = trees::find(self.repo, self.parent, path).map_err(source_error)?;
        Ok(found.filter(|it| it.kind != EntryKind::Tree))
    }

    /// Writes the blob that `git add` would. If `core.fileMode` is off, `known` says whether the
    /// file is executable.
    fn store(
        &self,
        path: &WorkspacePath,
        (bytes, kind, mode): FileContent,
        known: Option<TreeEntry>,
    ) -> Result<TreeEntry> {
        let old = self.in_parent(path)?.filter(TreeEntry::is_blob);
        let committed = || {
            let id = old?.id;
            let own = trees::blob(self.repo, id).map(Bytes::from);
            own.or_else(|_| {
                self.pair.commit.as_ref().ok_or(io::ErrorKind::NotFound)?.objects.blob(id)
            })
            .ok()
        };
        let is_executable = match self.modes {
            Some(_) => known.or(old).is_some_and(|it| it.kind == EntryKind::BlobExecutable),
            None => mode & 0o100 != 0,
        };
        let (kind, id) = match kind {
            Kind::Symlink => (
                EntryKind::Link,
                self.repo.objects.write_buf(ObjectKind::Blob, &bytes).map_err(other_error),
            ),
            _ if is_executable => {
                (EntryKind::BlobExecutable, self.cleaner.blob(path, bytes, committed))
            }
            _ => (EntryKind::Blob, self.cleaner.blob(path, bytes, committed)),
        };
        Ok(TreeEntry { kind, id: id.map_err(source_error)? })
    }

    /// Returns what the user's folder had at a path before the workspace changed it.
    pub fn original(&self, path: &WorkspacePath) -> Result<Option<TreeEntry>> {
        let node = wait(self.pair.cx.state.read_original(&self.pair.top.append(path)))?;
        node.map(|node| self.store(path, node, None)).transpose()
    }

    /// Returns the regular file that the user's folder has at a path now, unless the tree `head`
    /// has the same content.
    pub fn edited_in_folder(
        &self,
        path: &WorkspacePath,
        head: ObjectId,
    ) -> Result<Option<TreeEntry>> {
        let Some(source) = self.pair.source.as_ref().map(|it| &it.location) else {
            return Ok(None);
        };
        let file = source.prefix.append(path).under(&source.top).map_err(source_error)?;
        if !file.symlink_metadata().is_ok_and(|it| it.is_file()) {
            return Ok(None);
        }
        let now = self.store(path, (read_regular(&file).into(), Kind::File, 0), None)?;
        let committed =
            trees::find(self.repo, head, &source.prefix.append(path)).map_err(source_error)?;
        Ok(committed.is_none_or(|it| it.id != now.id).then_some(now))
    }

    /// Returns what the workspace has at a path.
    pub fn present(&self, path: &WorkspacePath) -> Result<Option<TreeEntry>> {
        let node = read_content(&self.pair.cx.state, &self.pair.top.append(path))?;
        let known = self.modes.and_then(|staged| staged.get(path).copied());
        node.map(|node| check_name(path).and_then(|()| self.store(path, node, known))).transpose()
    }

    /// Returns whether `version` contains the edit from `before` to `after`. The result is `None`
    /// if it has another edit of the same lines. Modes are not compared.
    pub fn has_edit(
        &self,
        version: Option<TreeEntry>,
        [before, after]: [Option<TreeEntry>; 2],
    ) -> Result<Option<bool>> {
        let merged =
            trees::merge_entry(self.repo, [before, version, after]).map_err(source_error)?;
        Ok(merged.map(|merged| merged.map(|it| it.id) == version.map(|it| it.id)))
    }

    /// Applies the edit from `original` to `new` to `onto` instead. The result lacks whatever else
    /// `original` has. It is `None` if that cannot be separated from the edit.
    pub fn transplant(
        &self,
        [original, new]: [Option<TreeEntry>; 2],
        onto: Option<TreeEntry>,
    ) -> Result<Option<Option<TreeEntry>>> {
        trees::merge_entry(self.repo, [original, new, onto]).map_err(source_error)
    }

    /// Gives `path` an entry in the new commit, or removes it.
    pub fn set(&mut self, path: &WorkspacePath, entry: Option<TreeEntry>) -> Result<()> {
        let old = self.in_parent(path)?;
        if entry != old && (entry.is_some() || old.is_some_and(|it| it.is_blob())) {
            self.edits.insert(path.clone(), entry);
        }
        Ok(())
    }

    /// Returns what the new commit has at a path.
    pub fn result(&self, path: &WorkspacePath) -> Result<Option<TreeEntry>> {
        self.edits.get(path).map_or_else(|| self.in_parent(path), |entry| Ok(*entry))
    }
}
