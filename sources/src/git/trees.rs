//! Compares, edits and merges git's trees, and writes commits.

use std::{
    collections::{BTreeMap, HashMap},
    io,
};

use gix::{
    ObjectId, Repository,
    bstr::BStr,
    objs::{self, CommitRef, Kind as ObjectKind, TreeRefIter, Write, tree::EntryKind},
};
use sandfs_core::{Name, WorkspacePath, merge_text};

use super::commit::TreeEntry;
use crate::error::other_error;

/// What each path is to hold. `None` removes it.
pub(super) type Edits = BTreeMap<WorkspacePath, Option<TreeEntry>>;
/// What each path holds before and after.
pub(super) type Differences = BTreeMap<WorkspacePath, [Option<TreeEntry>; 2]>;

pub(super) fn read_commit(repo: &Repository, id: ObjectId) -> io::Result<objs::Commit> {
    let object = repo.find_object(id).map_err(other_error)?;
    CommitRef::from_bytes(&object.data, id.kind())
        .map_err(other_error)?
        .into_owned()
        .map_err(other_error)
}

/// Writes a commit again with another tree and other parents. Its signature would no longer be
/// valid, and is left out.
pub(super) fn rewrite_commit(
    to: &impl Write,
    mut commit: objs::Commit,
    tree: ObjectId,
    parents: &[ObjectId],
) -> io::Result<ObjectId> {
    commit.tree = tree;
    commit.parents = parents.into();
    commit.extra_headers.retain(|(name, _)| !name.starts_with(b"gpgsig") && name != "mergetag");
    to.write(&commit).map_err(other_error)
}

/// Writes a new commit. `identities` are the lines for its author and its committer.
pub(super) fn write_commit(
    repo: &Repository,
    tree: ObjectId,
    parents: &[ObjectId],
    [author, committer]: [String; 2],
    message: &str,
) -> io::Result<ObjectId> {
    let parents = String::from_iter(parents.iter().map(|id| format!("parent {id}\n")));
    let message = message.trim();
    let text =
        format!("tree {tree}\n{parents}author {author}\ncommitter {committer}\n\n{message}\n");
    repo.objects.write_buf(ObjectKind::Commit, text.as_bytes()).map_err(other_error)
}

/// Returns the tree of a commit, or the empty tree for `None`.
pub(super) fn tree_of(repo: &Repository, commit: Option<ObjectId>) -> io::Result<ObjectId> {
    match commit {
        Some(id) => Ok(read_commit(repo, id)?.tree),
        None => Ok(ObjectId::empty_tree(repo.object_hash())),
    }
}

pub(super) fn blob(repo: &Repository, id: ObjectId) -> io::Result<Vec<u8>> {
    Ok(repo.find_object(id).map_err(other_error)?.detach().data)
}

fn entries(repo: &Repository, tree: ObjectId) -> io::Result<Vec<(Name, TreeEntry)>> {
    let mut all = Vec::new();
    for entry in
        TreeRefIter::from_bytes(&repo.find_object(tree).map_err(other_error)?.data, tree.kind())
    {
        let entry = entry.map_err(other_error)?;
        let found = TreeEntry { kind: entry.mode.kind(), id: entry.oid.to_owned() };
        all.extend(Name::new(entry.filename).ok().map(|name| (name, found)));
    }
    Ok(all)
}

/// Returns the entry that a tree has at `path`.
pub(super) fn find(
    repo: &Repository,
    tree: ObjectId,
    path: &WorkspacePath,
) -> io::Result<Option<TreeEntry>> {
    let mut found = TreeEntry { kind: EntryKind::Tree, id: tree };
    for name in path.names() {
        if found.kind != EntryKind::Tree {
            return Ok(None);
        }
        let dir = repo.find_tree(found.id).map_err(other_error)?;
        let Some(entry) = dir.find_entry(name.as_bytes()) else { return Ok(None) };
        found = TreeEntry { kind: entry.mode().kind(), id: entry.object_id() };
    }
    Ok(Some(found))
}

/// Returns the files, symlinks and submodules at which two trees differ.
pub(super) fn differences(repo: &Repository, trees: [ObjectId; 2]) -> io::Result<Differences> {
    let mut found = Differences::new();
    let mut pending = vec![(WorkspacePath::root(), trees.map(Some))];
    while let Some((dir, trees)) = pending.pop() {
        let mut sides = HashMap::<Name, [Option<TreeEntry>; 2]>::new();
        for (side, tree) in trees.into_iter().enumerate() {
            for (name, entry) in tree.map(|id| entries(repo, id)).transpose()?.unwrap_or_default() {
                sides.entry(name).or_default()[side] = Some(entry);
            }
        }
        for (name, sides) in sides.into_iter().filter(|(_, [old, new])| old != new) {
            let leaves = sides.map(|side| side.filter(|it| it.kind != EntryKind::Tree));
            let trees =
                sides.map(|side| side.filter(|it| it.kind == EntryKind::Tree).map(|it| it.id));
            if leaves != [None, None] {
                found.insert(dir.join(&name), leaves);
            }
            if trees != [None, None] {
                pending.push((dir.join(&name), trees));
            }
        }
    }
    Ok(found)
}

/// Writes `tree` with `edits` made to it.
pub(super) fn edit(repo: &Repository, tree: ObjectId, edits: &Edits) -> io::Result<ObjectId> {
    fn names(path: &WorkspacePath) -> impl Iterator<Item = &BStr> {
        path.relative().split(|&byte| byte == b'/').map(BStr::new)
    }
    let mut editor = repo.edit_tree(tree).map_err(other_error)?.detach();
    // Removals come first, since a file may take the place of a directory.
    for (path, _) in edits.iter().filter(|(_, entry)| entry.is_none()) {
        editor.remove(names(path)).map_err(other_error)?;
    }
    for (path, entry) in edits.iter().filter_map(|(path, entry)| Some((path, (*entry)?))) {
        editor.upsert(names(path), entry.kind, entry.id).map_err(other_error)?;
    }
    editor.write(|tree| repo.objects.write(tree)).map_err(other_error)
}

/// Does a three-way merge of one path. The outer `None` is a conflict, and the inner one a removal.
pub(super) fn merge_entry(
    repo: &Repository,
    [base, ours, theirs]: [Option<TreeEntry>; 3],
) -> io::Result<Option<Option<TreeEntry>>> {
    if ours == base || ours == theirs {
        return Ok(Some(theirs));
    }
    if theirs == base {
        return Ok(Some(ours));
    }
    let is_file = |it: &TreeEntry| matches!(it.kind, EntryKind::Blob | EntryKind::BlobExecutable);
    let [Some(base), Some(ours), Some(theirs)] = [base, ours, theirs].map(|it| it.filter(is_file))
    else {
        return Ok(None);
    };
    let kind = if ours.kind == base.kind { theirs.kind } else { ours.kind };
    let id = if ours.id == base.id || ours.id == theirs.id {
        theirs.id
    } else if theirs.id == base.id {
        ours.id
    } else {
        let merged =
            merge_text(&blob(repo, base.id)?, &blob(repo, ours.id)?, &blob(repo, theirs.id)?);
        let Some(Ok(text)) = merged else { return Ok(None) };
        repo.objects.write_buf(ObjectKind::Blob, &text).map_err(other_error)?
    };
    Ok(Some(Some(TreeEntry { kind, id })))
}

/// The result of [`merge`].
pub(super) struct MergedTree {
    /// The merged tree. It has the side "ours" wherever there is a conflict.
    pub tree: ObjectId,
    pub conflicts: Vec<WorkspacePath>,
}

/// Applies the changes between `base` and `theirs` to `ours`. It detects no renames.
pub(super) fn merge(
    repo: &Repository,
    [base, ours, theirs]: [ObjectId; 3],
) -> io::Result<MergedTree> {
    let own = differences(repo, [base, ours])?;
    let mut edits = Edits::new();
    let mut conflicts = Vec::new();
    for (path, [before, after]) in differences(repo, [base, theirs])? {
        let has_file = |other: &WorkspacePath| own.get(other).is_some_and(|[_, it]| it.is_some());
        let is_blocked = after.is_some()
            && (path.ancestors().skip(1).any(|dir| has_file(&dir))
                || own.range(path.below()).any(|(inner, _)| has_file(inner)));
        let present = own.get(&path).map_or(before, |[_, changed]| *changed);
        let merged = if is_blocked { None } else { merge_entry(repo, [before, present, after])? };
        match merged {
            Some(merged) if merged != present => drop(edits.insert(path, merged)),
            Some(_) => {}
            None => conflicts.push(path),
        }
    }
    Ok(MergedTree { tree: edit(repo, ours, &edits)?, conflicts })
}
