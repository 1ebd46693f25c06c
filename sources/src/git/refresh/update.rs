//! Plans the update of one git directory: its refs, its `HEAD`, its index and the new objects.

use std::{collections::HashSet, fs, io, path::Path};

use gix::{ObjectId, bstr::ByteSlice, index::State};
use sandfs_core::{
    Amendment, ChangeQuery, Error, ErrorKind, Result, Scope, Workspace, WorkspacePath,
};

use super::{
    RepositoryRefresh,
    head::{HeadMove, NewHead, RefStates},
    index,
};
use crate::{
    error::{other_error, source_error},
    git::{
        SourceState, SubtreeSplit,
        history::rev_list,
        index_file,
        pair::{GitContext, RepositoryPair},
        scratch::ScratchRepository,
        trees,
        workspace_files::{ObjectScope, join_path, wait},
    },
};

/// The entries of a git directory that show that an operation is under way, each with the
/// operation's name.
const OPERATIONS: [(&str, &str); 6] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("BISECT_LOG", "bisect"),
    ("MERGE_HEAD", "merge"),
];

/// The planned update of one git directory.
pub(super) struct Update {
    /// The checkpoint from which it was worked out.
    pub planned_on: Workspace,
    pub git_dir: WorkspacePath,
    pub amendments: Vec<Amendment>,
    pub report: RepositoryRefresh,
    /// Whether the source has begun to track a path that the workspace ignores.
    pub tracks_ignored: bool,
    /// Keeps the host files of the amendments from being deleted.
    pub _scratch: ScratchRepository,
}

/// Adds the files under the host folder `dir` to `found`, by their paths from `top`.
fn host_files(top: &Path, dir: &Path, found: &mut Vec<WorkspacePath>) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.is_dir() {
            host_files(top, &path, found)?;
        } else {
            found.push(
                WorkspacePath::from_host(path.strip_prefix(top).unwrap_or(&path))
                    .map_err(other_error)?,
            );
        }
    }
    Ok(())
}

/// Returns an amendment for each file that differs between the scratch git directory and what was
/// loaded into it.
fn amendments(pair: &RepositoryPair, git_dir: &WorkspacePath) -> io::Result<Vec<Amendment>> {
    let dir = pair.workspace_git_dir();
    let mut files = Vec::new();
    fs::remove_file(dir.join("config"))?;
    host_files(&dir, &dir, &mut files)?;
    let amendment = |path: &WorkspacePath, file| Amendment {
        path: git_dir.append(path),
        file,
        is_base_only: false,
    };
    let mut all = Vec::new();
    for path in
        pair.loaded_files.keys().filter(|it| it.under(&dir).is_ok_and(|file| !file.is_file()))
    {
        all.push(amendment(path, None));
    }
    for path in files {
        let file = path.under(&dir)?;
        if pair
            .loaded_files
            .get(&path)
            .is_none_or(|old| fs::read(&file).ok().as_deref() != Some(old))
        {
            all.push(amendment(&path, Some(file)));
        }
    }
    Ok(all)
}

/// Decides where `HEAD` goes. Fails if it would have to move during an operation that git has
/// begun.
fn decide_head(states: &RefStates<'_>, git_dir: &WorkspacePath, index: &State) -> Result<NewHead> {
    let RefStates { pair, old, new, .. } = states;
    let exists = |name: &str| wait(pair.cx.state.lstat(join_path(git_dir, name))).is_ok();
    let operation = OPERATIONS.iter().find(|it| exists(it.0)).map(|it| it.1);
    let operation = operation.or(index_file::first_unmerged(index).map(|_| "merge"));
    let Some(operation) = operation else { return states.new_head().map_err(source_error) };
    if old.head == new.head {
        return Ok(NewHead { how: HeadMove::None, commit: states.own.head, index_change: None });
    }
    if let Some((old, new)) = old.head.zip(new.head)
        && pair.is_merge_from_refresh()
        && pair.merge_head() == Some(old)
        && states.contains(new, old).map_err(source_error)?
    {
        return states.unfinished_merge().map_err(source_error);
    }
    let message = format!(
        "a git {operation} is under way in the workspace, and the source has another commit now; \
         finish or abort the {operation} there, and refresh again"
    );
    let error = Error::new(ErrorKind::Busy, message);
    Err(if pair.top.is_root() { error } else { error.at(&pair.top) })
}

/// Returns whether an unattended refresh may move `HEAD`. Such a refresh merges no file that the
/// workspace has changed, so that file would seem to revert the source's commit.
fn is_safe_unattended(states: &RefStates<'_>, head: &NewHead) -> Result<bool> {
    if !matches!(head.how, HeadMove::None | HeadMove::Followed | HeadMove::Merged) {
        return Ok(false);
    }
    let Some(trees) = head.index_change else { return Ok(true) };
    let moved = trees::differences(states.repo, trees).map_err(source_error)?;
    let query = ChangeQuery { scope: Scope::WithIgnored, ..ChangeQuery::default() };
    let changes = wait(states.pair.cx.state.changes(&query))?.changes;
    Ok(!changes
        .iter()
        .filter_map(|it| it.path.strip_prefix(&states.pair.top))
        .any(|it| moved.contains_key(&it)))
}

/// Writes the workspace's new index, unless it stays as it is. Returns the blobs that are new in
/// it. `old_index_digest` is the digest of the source's index at the last refresh.
fn update_index(
    states: &RefStates<'_>,
    head: &NewHead,
    [own, source]: [State; 2],
    old_index_digest: ObjectId,
) -> io::Result<Vec<ObjectId>> {
    let known = HashSet::<ObjectId>::from_iter(own.entries().iter().map(|it| it.id));
    let is_as_source = index_file::digest(&own)? == old_index_digest
        && (states.own.head, head.commit) == (states.old.head, states.new.head);
    let index = match head.index_change {
        _ if is_as_source && index_file::first_unmerged(&source).is_none() => source,
        Some(trees) => {
            let marks_conflicts = head.how == HeadMove::MergeUnfinished;
            index::carry_over(states.repo, own, &source, trees, marks_conflicts)?
        }
        None => return Ok(Vec::new()),
    };
    let blobs =
        index.entries().iter().filter(|it| !it.mode.is_submodule() && !known.contains(&it.id));
    let blobs = blobs.map(|it| it.id).collect();
    index_file::write(index, &states.pair.workspace_git_dir().join("index")).map(|()| blobs)
}

/// Works out the update of the repository at `top`. The result is `None` if it needs none. Blocks.
pub(super) fn plan(
    cx: &GitContext,
    top: &WorkspacePath,
    is_unattended: bool,
) -> Result<Option<Update>> {
    let mut pair = RepositoryPair::open(cx, top)?;
    let location = pair.source.as_ref().map(|it| (it.location.clone(), it.repo.object_hash()));
    let Some(((location, hash), git_dir)) = location.zip(pair.git_dir.clone()) else {
        return Ok(None);
    };
    // A linked work tree inside the source has its refs and objects from the outer repository. A
    // source that is no work tree any longer has no `HEAD` of its own.
    if pair.read_git_file("commondir").is_some()
        || (top.is_root() && location.top == location.git_dir)
    {
        return Ok(None);
    }
    let Some(old) = pair.source_state()? else { return Ok(None) };
    let source_refs = pair.read_source_refs().map_err(source_error)?;
    let source_index = index_file::read(&location.git_dir.join("index"), hash, &location.prefix)
        .map_err(source_error)?;
    let digest = index_file::digest(&source_index).map_err(source_error)?;
    if (&old.source_refs, old.index_digest) == (&source_refs, digest) {
        return Ok(None);
    }

    let mut repo = pair.load(ObjectScope::All)?;
    repo.object_cache_size(16 << 20);
    let workspace_refs = match pair.subfolder() {
        Some(prefix) => {
            SubtreeSplit::new(&repo, &repo.objects, &source_refs, prefix)
                .map_err(source_error)?
                .refs
        }
        None => source_refs.clone(),
    };
    let new = SourceState { workspace_refs, source_refs, index_digest: digest };
    let dir = pair.workspace_git_dir();
    let own = pair.workspace_refs().map_err(source_error)?;
    let own_index =
        index_file::read(&dir.join("index"), hash, &WorkspacePath::root()).map_err(source_error)?;
    let states = RefStates {
        pair: &pair,
        repo: &repo,
        old: &old.workspace_refs,
        new: &new.workspace_refs,
        own: &own,
    };
    let head = match decide_head(&states, &git_dir, &own_index) {
        Err(error) if is_unattended && error.kind() == ErrorKind::Busy => return Ok(None),
        head => head?,
    };
    if is_unattended && !is_safe_unattended(&states, &head)? {
        return Ok(None);
    }
    let paths = source_index.entries().iter().map(|it| it.path(&source_index));
    let new_paths = paths.filter(|path| own_index.entry_index_by_path(path).is_err());
    let new_paths = new_paths.filter_map(|path| Some(top.append(&WorkspacePath::new(path).ok()?)));
    let tracks_ignored = !wait(cx.state.ignored(new_paths.collect()))?.is_empty();
    let write = || {
        // The base gets the source's index, which says what is tracked there.
        let base_index = pair.scratch.path().join("source-index");
        index_file::write(source_index.clone(), &base_index)?;
        let blobs = update_index(&states, &head, [own_index, source_index], old.index_digest)?;
        let edits = states.ref_edits(&head)?;
        states.update_refs(&edits, &head)?;
        if let Some(id) = new.workspace_refs.head
            && head.how == HeadMove::MergeUnfinished
        {
            fs::write(dir.join("MERGE_HEAD"), format!("{id}\n"))?;
            fs::write(dir.join("MERGE_MSG"), states.merge_message())?;
        }
        let tips =
            edits.values().flatten().copied().chain(head.commit).chain(new.workspace_refs.head);
        states.pack(tips.collect(), blobs, &dir)?;
        fs::write(dir.join(SourceState::FILE), new.encode())?;
        let mut all = amendments(&pair, &git_dir)?;
        all.push(Amendment {
            path: join_path(&git_dir, "index"),
            file: Some(base_index),
            is_base_only: true,
        });
        let commits = rev_list(
            pair.git_on_workspace_refs(),
            &[],
            new.workspace_refs.head,
            own.head.into_iter().chain(old.workspace_refs.head),
        );
        let refs = edits.keys().map(|name| name.to_str_lossy().into()).collect();
        Ok((
            all,
            RepositoryRefresh {
                top: top.clone(),
                commits: commits?.len() as u64,
                head: head.how.clone(),
                refs,
            },
        ))
    };
    let (amendments, report) = write().map_err(source_error)?;
    Ok(Some(Update {
        planned_on: cx.state.clone(),
        git_dir,
        amendments,
        report,
        tracks_ignored,
        _scratch: pair.scratch,
    }))
}
