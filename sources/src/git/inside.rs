//! The repository inside a workspace: its `HEAD`, and the objects that were made there.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fs, io,
    path::Path,
};

use gix::{
    ObjectId, Repository,
    objs::{CommitRef, Kind as ObjectKind, TreeRefIter, Write},
};
use sandfs_core::{
    ChangeKind, ChangeQuery, Error, ErrorKind, Kind, Result, Scope, Workspace, WorkspacePath,
    blocking,
};

use super::{remote::Scratch, revision::failed};
use crate::contract::trouble;

/// How much of a pack is copied at a time.
const PIECE: u64 = 8 << 20;

async fn text(workspace: &Workspace, name: &str) -> Result<Option<String>> {
    match workspace.read(format!(".git/{name}")).await {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotDir) => Ok(None),
        bytes => Ok(Some(String::from_utf8_lossy(&bytes?).trim().into())),
    }
}

/// The commit that the workspace's own `HEAD` leads to, if it has one.
pub(super) async fn head(workspace: &Workspace) -> Result<Option<ObjectId>> {
    let Some(mut value) = text(workspace, "HEAD").await? else { return Ok(None) };
    if let Some(name) = value.clone().strip_prefix("ref: ") {
        value = match text(workspace, name).await? {
            Some(value) => value,
            None => {
                let packed = text(workspace, "packed-refs").await?.unwrap_or_default();
                let found =
                    packed.lines().find_map(|line| line.strip_suffix(name)?.strip_suffix(' '));
                found.unwrap_or_default().into()
            }
        };
    }
    Ok(ObjectId::from_hex(value.as_bytes()).ok())
}

/// Copies the loose objects and packs that were written in the workspace, and no other file.
pub(super) async fn copy_objects(workspace: &Workspace, to: &Scratch) -> Result<()> {
    let top = WorkspacePath::new(".git/objects")?;
    if !workspace.lstat(&top).await.is_ok_and(|attr| attr.kind == Kind::Dir) {
        return Ok(());
    }
    let query = ChangeQuery { paths: vec![top.clone()], scope: Scope::Everything, since: None };
    for change in workspace.changes(&query).await?.changes {
        let below = change
            .path
            .strip_prefix(&top)
            .map(|it| String::from_utf8_lossy(it.relative()).into_owned());
        let Some((dir, name)) = below.as_deref().and_then(|it| it.split_once('/')) else {
            continue;
        };
        let is_plain =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
        let is_object = dir.len() == 2
            || (dir == "pack" && (name.ends_with(".pack") || name.ends_with(".idx")));
        if change.kind == ChangeKind::Deleted
            || change.file_type != Kind::File
            || !is_plain
            || !is_object
        {
            continue;
        }
        let file = to.0.path().join("objects").join(dir).join(name);
        for offset in (0..workspace.stat(&change.path).await?.size).step_by(PIECE as usize) {
            let (bytes, file) =
                (workspace.read_range(&change.path, offset, PIECE).await?.0, file.clone());
            let append = move || {
                fs::create_dir_all(file.parent().unwrap_or(Path::new(".")))?;
                io::Write::write_all(
                    &mut fs::File::options().create(true).append(true).open(file)?,
                    &bytes,
                )
            };
            blocking(move || append().map_err(failed)).await?;
        }
    }
    Ok(())
}

pub(super) fn unborn() -> Error {
    Error::new(
        ErrorKind::Invalid,
        "the repository has no commit for a branch to start at; make one first",
    )
}

/// What `tip` needs and `is_known` rejects, each object after those that it names. A blob that
/// `work` lacks was in the first commit, if `is_partial`.
pub(super) fn new_objects(
    work: &Repository,
    tip: ObjectId,
    is_partial: bool,
    is_known: impl Fn(ObjectId) -> bool,
) -> io::Result<Vec<(ObjectId, ObjectKind)>> {
    let (mut ahead, mut seen, mut all) =
        (vec![(tip, ObjectKind::Commit, false)], HashSet::new(), Vec::new());
    while let Some((id, kind, is_done)) = ahead.pop() {
        if is_done {
            all.push((id, kind));
            continue;
        }
        if is_known(id)
            || !seen.insert(id)
            || (is_partial && kind == ObjectKind::Blob && !work.has_object(id))
        {
            continue;
        }
        let broken = |why| {
            io::Error::other(format!(
                "the object {id} in the workspace's .git {why}; mend it with git"
            ))
        };
        let object = work.try_find_object(id).ok().flatten().ok_or_else(|| broken("is missing"))?;
        if gix::objs::compute_hash(id.kind(), kind, &object.data).ok() != Some(id) {
            return Err(broken("is damaged"));
        }
        ahead.push((id, kind, true));
        if kind == ObjectKind::Commit {
            let commit = CommitRef::from_bytes(&object.data, id.kind()).map_err(trouble)?;
            ahead.extend(commit.parents().map(|id| (id, ObjectKind::Commit, false)));
            ahead.push((commit.tree(), ObjectKind::Tree, false));
        } else if kind == ObjectKind::Tree {
            for entry in TreeRefIter::from_bytes(&object.data, id.kind()) {
                let entry = entry.map_err(trouble)?;
                let kind = if entry.mode.is_tree() { ObjectKind::Tree } else { ObjectKind::Blob };
                ahead
                    .extend((!entry.mode.is_commit()).then(|| (entry.oid.to_owned(), kind, false)));
            }
        }
    }
    Ok(all)
}

pub(super) fn copy(
    objects: &[(ObjectId, ObjectKind)],
    from: &Repository,
    to: &Repository,
) -> io::Result<()> {
    for &(id, kind) in objects {
        to.objects
            .write_buf(kind, &from.find_object(id).map_err(trouble)?.data)
            .map_err(trouble)?;
    }
    Ok(())
}

/// The paths of the files that a commit changes from `since`, or else from its first parent.
pub(super) fn touched(
    work: &Repository,
    since: Option<ObjectId>,
    commit: ObjectId,
    paths: &mut BTreeSet<WorkspacePath>,
) -> io::Result<()> {
    let tree_of = |id| {
        work.find_commit(id).map_err(trouble)?.tree_id().map(|id| id.detach()).map_err(trouble)
    };
    let parent =
        work.find_commit(commit).map_err(trouble)?.parent_ids().next().map(|id| id.detach());
    let mut ahead = vec![(
        WorkspacePath::root(),
        [since.or(parent).map(tree_of).transpose()?, Some(tree_of(commit)?)],
    )];
    while let Some((dir, trees)) = ahead.pop() {
        let mut entries = HashMap::<_, [Option<_>; 2]>::new();
        for (side, id) in trees.iter().enumerate().filter_map(|(side, id)| Some((side, (*id)?))) {
            for entry in
                TreeRefIter::from_bytes(&work.find_object(id).map_err(trouble)?.data, id.kind())
            {
                let entry = entry.map_err(trouble)?;
                if let Ok(name) = sandfs_core::Name::new(entry.filename) {
                    entries.entry(name).or_default()[side] =
                        Some((entry.mode, entry.oid.to_owned()));
                }
            }
        }
        for (name, sides) in entries.into_iter().filter(|(_, [old, new])| old != new) {
            if sides.iter().flatten().any(|it| it.0.is_blob_or_symlink()) {
                paths.insert(dir.join(&name));
            }
            let trees = sides.map(|side| side.filter(|it| it.0.is_tree()).map(|it| it.1));
            ahead.extend(trees.iter().any(Option::is_some).then(|| (dir.join(&name), trees)));
        }
    }
    Ok(())
}
