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
        Settings,
        commit::Entry,
        inside::{if_present, wait},
        pair::Pair,
        read_regular,
        staged::Staged,
        trees::{self, Edits},
    },
};

/// A file's content or a symlink's target, with its kind and its mode.
type Node = (Bytes, Kind, u32);

/// What the workspace has at a path, if git could store it.
fn present(workspace: &Workspace, path: &WorkspacePath) -> Result<Option<Node>> {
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

/// The edits for one repository. All paths start at its top.
pub(super) struct FileEdits<'a> {
    pair: &'a Pair,
    work: &'a Repository,
    cleaner: Cleaner<'a>,
    /// The tree of the commit that the new one builds on.
    parent: ObjectId,
    /// The workspace's index, if `core.fileMode` is off. It then says which files are executable.
    modes: Option<&'a Staged>,
    pub edits: Edits,
    /// Where the workspace's edit cannot be told from one that the user has not committed.
    pub conflicts: Vec<(WorkspacePath, ConflictKind)>,
}

impl<'a> FileEdits<'a> {
    pub fn new(
        pair: &'a Pair,
        work: &'a Repository,
        parent: ObjectId,
        staged: &'a Staged,
        paths: &BTreeSet<WorkspacePath>,
    ) -> Result<Self> {
        let settings =
            Settings::read(&pair.cx.environment, pair.real.as_ref().map(|it| &it.location));
        let trusts_modes =
            settings.text("core.fileMode").is_none() || settings.is_on("core.fileMode");
        Ok(Self {
            pair,
            work,
            cleaner: Cleaner::new(pair, work, paths)?,
            parent,
            modes: (!trusts_modes).then_some(staged),
            edits: Edits::new(),
            conflicts: Vec::new(),
        })
    }

    /// Whether `core.fileMode` is off.
    pub fn ignores_modes(&self) -> bool {
        self.modes.is_some()
    }

    /// The parent commit's entry at a path, unless that is a directory.
    pub fn in_parent(&self, path: &WorkspacePath) -> Result<Option<Entry>> {
        let found = trees::find(self.work, self.parent, path).map_err(source_error)?;
        Ok(found.filter(|it| it.kind != EntryKind::Tree))
    }

    /// Writes the blob that `git add` would. `known` gives the mode where files have none.
    fn store(
        &self,
        path: &WorkspacePath,
        (bytes, kind, mode): Node,
        known: Option<Entry>,
    ) -> Result<Entry> {
        let old = self.in_parent(path)?.filter(Entry::is_blob);
        let committed = || {
            let id = old?.id;
            let own = trees::blob(self.work, id).map(Bytes::from);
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
                self.work.objects.write_buf(ObjectKind::Blob, &bytes).map_err(other_error),
            ),
            _ if is_executable => {
                (EntryKind::BlobExecutable, self.cleaner.blob(path, bytes, committed))
            }
            _ => (EntryKind::Blob, self.cleaner.blob(path, bytes, committed)),
        };
        Ok(Entry { kind, id: id.map_err(source_error)? })
    }

    /// What the user's folder had at a path when the workspace took it in.
    pub fn original(&self, path: &WorkspacePath) -> Result<Option<Entry>> {
        let node = wait(self.pair.cx.state.read_original(&self.pair.top.append(path)))?;
        node.map(|node| self.store(path, node, None)).transpose()
    }

    /// The regular file that the user's folder has at a path now, unless the tree `head` has it.
    pub fn edited_in_folder(&self, path: &WorkspacePath, head: ObjectId) -> Result<Option<Entry>> {
        let Some(real) = self.pair.real.as_ref().map(|it| &it.location) else { return Ok(None) };
        let file = real.prefix.append(path).under(&real.top).map_err(source_error)?;
        if !file.symlink_metadata().is_ok_and(|it| it.is_file()) {
            return Ok(None);
        }
        let now = self.store(path, (read_regular(&file).into(), Kind::File, 0), None)?;
        let committed =
            trees::find(self.work, head, &real.prefix.append(path)).map_err(source_error)?;
        Ok(committed.is_none_or(|it| it.id != now.id).then_some(now))
    }

    /// What the workspace has at a path.
    pub fn present(&self, path: &WorkspacePath) -> Result<Option<Entry>> {
        let node = present(&self.pair.cx.state, &self.pair.top.append(path))?;
        let known = self.modes.and_then(|staged| staged.get(path).copied());
        node.map(|node| check_name(path).and_then(|()| self.store(path, node, known))).transpose()
    }

    /// Whether `version` has the edit from `before` to `after`. The result is `None` if it has
    /// another edit of the same lines. Modes are not compared.
    pub fn has_edit(
        &self,
        version: Option<Entry>,
        [before, after]: [Option<Entry>; 2],
    ) -> Result<Option<bool>> {
        let merged =
            trees::merge_entry(self.work, [before, version, after]).map_err(source_error)?;
        Ok(merged.map(|merged| merged.map(|it| it.id) == version.map(|it| it.id)))
    }

    /// Makes the edit from `original` to `new` to `onto` instead, which leaves out whatever else
    /// `original` has. The result is `None` if that cannot be told from the edit.
    pub fn transplant(
        &self,
        [original, new]: [Option<Entry>; 2],
        onto: Option<Entry>,
    ) -> Result<Option<Option<Entry>>> {
        trees::merge_entry(self.work, [original, new, onto]).map_err(source_error)
    }

    /// Gives `path` an entry in the new commit, or removes it.
    pub fn set(&mut self, path: &WorkspacePath, entry: Option<Entry>) -> Result<()> {
        let old = self.in_parent(path)?;
        if entry != old && (entry.is_some() || old.is_some_and(|it| it.is_blob())) {
            self.edits.insert(path.clone(), entry);
        }
        Ok(())
    }

    /// What the new commit has at a path.
    pub fn result(&self, path: &WorkspacePath) -> Result<Option<Entry>> {
        self.edits.get(path).map_or_else(|| self.in_parent(path), |entry| Ok(*entry))
    }
}
