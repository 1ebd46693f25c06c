//! Reads files of a workspace from blocking code, and copies the parts of a git directory out of
//! it. All functions block.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    path::Path,
};

use bytes::Bytes;
use gix::{bstr::ByteSlice, hash::Kind as Hash};
use sandfs_core::{
    Change, ChangeKind, ChangeQuery, ErrorKind, Kind, Result, Scope, Workspace, WorkspacePath,
};

use crate::error::source_error;

/// How many bytes of a file are copied at a time.
const COPY_CHUNK: u64 = 8 << 20;
/// The largest loose object that [`ObjectScope::History`] copies. In an ordinary repository, only
/// blobs are larger.
const MAX_HISTORY_OBJECT: u64 = 4 << 20;

/// The contents of files, by their paths in a git directory.
pub(super) type Files = BTreeMap<WorkspacePath, Bytes>;

/// Which objects an operation needs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ObjectScope {
    /// Enough objects to walk the commits.
    History,
    All,
}

/// Blocks on a call of the workspace. The thread must be one that may block.
pub(super) fn wait<F: Future>(future: F) -> F::Output {
    tokio::runtime::Handle::current().block_on(future)
}

/// Joins a relative path to `dir`. An invalid one gives `dir` itself.
pub(super) fn join_path(dir: &WorkspacePath, relative: &str) -> WorkspacePath {
    WorkspacePath::new(relative).map_or_else(|_| dir.clone(), |below| dir.append(&below))
}

/// Turns the errors for a missing path into `None`.
pub(super) fn if_present<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotDir) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Returns all changes at or under a path, which may be missing.
pub(super) fn changes_under(workspace: &Workspace, path: &WorkspacePath) -> Result<Vec<Change>> {
    let query = ChangeQuery { paths: vec![path.clone()], scope: Scope::Everything, since: None };
    Ok(if_present(wait(workspace.changes(&query)))?.unwrap_or_default().changes)
}

pub(super) fn has_changed(workspace: &Workspace, path: &WorkspacePath) -> Result<bool> {
    Ok(!changes_under(workspace, path)?.is_empty())
}

/// Returns the hash function that the `config` of a workspace's git directory names.
pub(super) fn hash_kind(workspace: &Workspace, git_dir: &WorkspacePath) -> Hash {
    let config = wait(workspace.read(join_path(git_dir, "config"))).unwrap_or_default();
    if config.contains_str("objectformat = sha256") { Hash::Sha256 } else { Hash::Sha1 }
}

/// Returns the regular files at or under a path.
fn files_under(workspace: &Workspace, top: WorkspacePath) -> Result<Vec<WorkspacePath>> {
    let Some(attr) = if_present(wait(workspace.lstat(&top)))? else { return Ok(Vec::new()) };
    let mut pending = vec![(top, attr.kind)];
    let mut files = Vec::new();
    while let Some((path, kind)) = pending.pop() {
        if kind == Kind::Dir {
            let entries = wait(workspace.list(&path))?.into_iter();
            pending.extend(entries.map(|entry| (path.join(&entry.name), entry.attr.kind)));
        } else if kind == Kind::File {
            files.push(path);
        }
    }
    Ok(files)
}

/// Reads the files that hold the refs. With `with_index`, it also reads the index and the reflogs.
pub(super) fn read_refs(
    workspace: &Workspace,
    git_dir: &WorkspacePath,
    with_index: bool,
) -> Result<Files> {
    let mut files = Files::new();
    for entry in wait(workspace.list(git_dir))? {
        let name = entry.name.as_bytes();
        let is_wanted =
            matches!(name, b"HEAD" | b"packed-refs" | b"refs" | b"reftable" | b"shallow")
                || (with_index
                    && (matches!(name, b"index" | b"logs") || name.starts_with(b"sharedindex.")));
        if !is_wanted {
            continue;
        }
        for path in files_under(workspace, git_dir.join(&entry.name))? {
            // In a workspace that follows the real `.git`, a listed file may have gone.
            match wait(workspace.read(&path)) {
                Err(error) if error.kind() == ErrorKind::SourceChanged => {}
                bytes => files.extend(path.strip_prefix(git_dir).zip(Some(bytes?))),
            }
        }
    }
    Ok(files)
}

/// Copies a file of the workspace to a new host file.
pub(super) fn copy_file(workspace: &Workspace, path: &WorkspacePath, to: &Path) -> Result<()> {
    let create =
        || fs::create_dir_all(to.parent().unwrap_or(to)).and_then(|()| fs::File::create(to));
    let mut file = create().map_err(source_error)?;
    for offset in (0..wait(workspace.stat(path))?.size).step_by(COPY_CHUNK as usize) {
        file.write_all(&wait(workspace.read_range(path, offset, COPY_CHUNK))?.0)
            .map_err(source_error)?;
    }
    Ok(())
}

/// Returns whether a path in an object directory is a loose object or part of a pack.
fn is_object_file(below: &WorkspacePath) -> bool {
    let Some((dir, name)) = below.relative().split_once_str("/") else { return false };
    let is_plain = name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(byte));
    let is_pack = dir == b"pack" && (name.ends_with(b".pack") || name.ends_with(b".idx"));
    is_plain && (dir.len() == 2 || is_pack)
}

/// Copies the objects that the source does not supply into the object directory `to`.
///
/// `original_objects` is the object directory of the repository copy. Returns whether the workspace
/// still has all of those objects. If it does not, the ones that it has are linked into `to`.
pub(super) fn copy_objects(
    workspace: &Workspace,
    git_dir: &WorkspacePath,
    original_objects: Option<&Path>,
    to: &Path,
    object_scope: ObjectScope,
) -> Result<bool> {
    let top = join_path(git_dir, "objects");
    let changes = changes_under(workspace, &top)?;
    let has_all_originals = changes.iter().all(|change| change.kind != ChangeKind::Deleted);
    let written = changes
        .into_iter()
        .filter(|it| it.kind != ChangeKind::Deleted && it.file_type == Kind::File);
    let mut paths = Vec::from_iter(written.map(|change| change.path));
    if original_objects.is_some() {
        // A refresh adds packs to the base layer, where they do not count as changes.
        paths.extend(files_under(
            workspace,
            if has_all_originals { join_path(&top, "pack") } else { top.clone() },
        )?);
    }
    for path in paths {
        let Some(below) = path.strip_prefix(&top).filter(is_object_file) else { continue };
        let file = below.under(to).map_err(source_error)?;
        let original =
            original_objects.and_then(|dir| below.under(dir).ok()).filter(|it| it.is_file());
        let link = |original: &Path| -> io::Result<()> {
            fs::create_dir_all(file.parent().unwrap_or(to))?;
            fs::hard_link(original, &file)
        };
        if file.exists() || original.is_some_and(|it| has_all_originals || link(&it).is_ok()) {
            continue;
        }
        let is_loose = !below.relative().starts_with(b"pack/");
        if object_scope == ObjectScope::All
            || !is_loose
            || wait(workspace.stat(&path))?.size <= MAX_HISTORY_OBJECT
        {
            copy_file(workspace, &path, &file)?;
        }
    }
    Ok(has_all_originals)
}
