//! Counts the commits that were made in a repository which came from a remote.
//!
//! Its older history would have to be fetched, and git refuses refs whose commits are missing. So
//! this reads the refs itself, and walks only the commits that the workspace has added.

use std::collections::BTreeSet;

use gix::{ObjectId, Repository, bstr::ByteSlice};
use sandfs_core::{Error, ErrorKind, Result, WorkspacePath};

use super::{
    Commits,
    pair::RepositoryPair,
    workspace_files::{ObjectScope, wait},
};

/// Returns the refs in one file of a git directory, each with its name.
fn refs_in<'a>(path: &'a [u8], text: &'a [u8]) -> impl Iterator<Item = (&'a [u8], ObjectId)> {
    text.lines().filter(move |_| path != b"shallow").filter_map(move |line| {
        let (id, name) = line.split_once_str(" ").unwrap_or((line, path));
        Some((name, ObjectId::from_hex(id).ok()?))
    })
}

/// Returns the commits that `repo` has and that `tips` lead to, without passing one of `known`.
fn reachable<'a>(
    repo: &'a Repository,
    mut tips: Vec<ObjectId>,
    known: &[gix::Commit<'_>],
) -> Vec<gix::Commit<'a>> {
    let mut seen = BTreeSet::from_iter(known.iter().map(|commit| commit.id));
    let mut found = Vec::new();
    while let Some(id) = tips.pop() {
        let commit = repo.find_object(id).ok().and_then(|it| it.peel_to_commit().ok());
        if let Some(commit) = commit.filter(|commit| seen.insert(commit.id)) {
            tips.extend(commit.parent_ids().map(gix::Id::detach));
            found.push(commit);
        }
    }
    found
}

/// Returns the counts, and the short id and the subject of up to `limit` commits, newest first.
pub(super) fn count(
    pair: &mut RepositoryPair,
    git_dir: &WorkspacePath,
    limit: usize,
) -> Result<(Commits, Vec<String>)> {
    let repo = pair.load(ObjectScope::History)?;
    let (mut tips, mut original) = (Vec::new(), Vec::new());
    let mut stash = None;
    for (path, text) in &pair.loaded_files {
        if path.relative().starts_with(b"reftable/") {
            let message = "its refs are in a reftable, so its commits cannot be counted";
            return Err(Error::new(ErrorKind::Invalid, message).at(git_dir));
        }
        for (name, id) in refs_in(path.relative(), text) {
            match name {
                b"refs/stash" => stash = Some(id),
                _ if name.starts_with(b"refs/remotes/") => original.push(id),
                _ => tips.push(id),
            }
        }
        if let Some((text, ..)) = wait(pair.cx.state.read_original(&git_dir.append(path)))? {
            original.extend(refs_in(path.relative(), &text).map(|(_, id)| id));
        }
    }
    let has_stash = stash.is_some_and(|id| repo.has_object(id) && !original.contains(&id));
    let mut own = reachable(&repo, tips, &reachable(&repo, original, &[]));
    let unlanded = own.len() as u64;
    own.retain(|commit| commit.parent_ids().count() < 2);
    own.sort_by_cached_key(|commit| std::cmp::Reverse(commit.time().ok().map(|it| it.seconds)));
    let describe = |commit: &gix::Commit<'_>| {
        let subject = commit.message().map(|it| it.summary().to_string()).unwrap_or_default();
        format!("{} {subject}", commit.id.to_hex_with_len(7))
    };
    let commits = Commits { made: own.len() as u64, unlanded, behind: 0, has_stash };
    Ok((commits, own.iter().take(limit).map(describe).collect()))
}
